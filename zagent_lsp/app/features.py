"""Which extensions a session has. A feature that is off gets none: no tool, no section, no file read, no process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from zagent_lsp.agent.approvals import Approvals
from zagent_lsp.agent.handle import Handle
from zagent_lsp.agent.options import SessionOptions
from zagent_lsp.agent.subagents.send_message import ParentMessages
from zagent_lsp.agent.subagents.types import role
from zagent_lsp.app.config_loader import ConfigLoader
from zagent_lsp.app.services import Services
from zagent_lsp.app.spec import SessionSpec
from zagent_lsp.code_review.extension import CodeReview
from zagent_lsp.config.settings import Exclusion, McpServerSetting
from zagent_lsp.context.focus import EditorFocus
from zagent_lsp.context.git_state import GitState
from zagent_lsp.context.instructions import Instructions
from zagent_lsp.context.sections import Guidance
from zagent_lsp.history.history import History
from zagent_lsp.mcp.extension import Mcp
from zagent_lsp.memory.extension import Memory
from zagent_lsp.ports.access import Answer, ApprovalRequest
from zagent_lsp.ports.changes import Watch
from zagent_lsp.ports.extension import Extension
from zagent_lsp.skills.extension import Skills
from zagent_lsp.skills.init import Init
from zagent_lsp.textmode.extension import TextMode
from zagent_lsp.tools.files import FileTools
from zagent_lsp.tools.planning import Planning
from zagent_lsp.tools.questions import UserQuestions
from zagent_lsp.tools.recall import RecallTools
from zagent_lsp.tools.shell import ShellTools
from zagent_lsp.tools.web import Web
from zagent_lsp.workspace.files import SessionFiles


@dataclass
class Features:
    """Makes each extension when it is first wanted, and keeps it when the settings change."""

    _services: Services
    _spec: SessionSpec
    _history: History
    _config: ConfigLoader
    _options: SessionOptions
    _session: Handle
    _files: SessionFiles
    _watch: Watch
    _subagents: Extension
    _approvals: Approvals
    _made: dict[str, Extension] = field(default_factory=dict)

    def enabled(self) -> list[Extension]:
        extensions = []
        for name, make in self._wanted():
            if name not in self._made:
                self._made[name] = make()
            extensions.append(self._made[name])
        # Started with no servers, it lets go of those that it had.
        if "mcp" in self._made and self._made["mcp"] not in extensions:
            self._made["mcp"].start(self._session)
        return extensions

    def _wanted(self) -> Iterator[tuple[str, Callable[[], Extension]]]:
        """In the order of their sections and tools."""
        services, config, history = self._services, self._config, self._history
        project, subagent, features = self._spec.project, self._spec.subagent, config.current.settings.features
        ask = self._ask if services.asks_for_trust and not subagent else None
        yield "guidance", lambda: Guidance(self._roots, role(subagent.agent) if subagent else "")
        yield "git", lambda: GitState(lambda: config.system_environment)
        yield "instructions", lambda: Instructions(services.dirs, lambda: history.view.told, self._instruction_excludes)
        if not subagent:
            yield "focus", lambda: EditorFocus(lambda: services.focus, self._files)
        yield "files", lambda: FileTools(self._files)
        yield "text mode", lambda: TextMode(self._files, lambda: services.focus)
        yield "shell", lambda: ShellTools(config.command_shell, services.sandbox, services.login_path, self._watch)
        yield "web", lambda: Web(services.environ)
        yield "planning", lambda: Planning(lambda mode: self._options.choose(mode=mode))
        yield "questions", lambda: UserQuestions(lambda: self._approvals.support.choices)
        yield "recall", lambda: RecallTools(lambda: history.entries)
        if features.skill:
            yield "skills", lambda: Skills(project.library, config.report, ask)
        if features.subagent:
            yield "subagents", lambda: self._subagents
        if features.subagent and subagent:
            yield "messages", lambda: ParentMessages(subagent.send_to_parent)
        if features.memory:
            yield "memory", lambda: Memory(project.memory)
        if features.mcp:
            yield (
                "mcp",
                lambda: Mcp(services.mcp_servers, project.root, self._mcp_servers, self._server_environment, ask),
            )
        # These come last, so that the user's own commands of the same names win.
        if not subagent:
            yield "init", lambda: Init(self._files)
            yield "review", lambda: CodeReview(self._files, lambda: history.entries, services.findings)

    def _roots(self) -> Sequence[Path]:
        return self._session.roots

    async def _ask(self, question: ApprovalRequest) -> Answer:
        """For a question that belongs to no tool call."""
        return await self._approvals.ask_user(question.tool_name.lower(), question)

    def _instruction_excludes(self) -> Sequence[Exclusion]:
        return self._config.configuration.instruction_excludes

    def _mcp_servers(self) -> Sequence[McpServerSetting]:
        if not self._session.settings.features.mcp:
            return ()
        servers = (*self._config.configuration.mcp_servers, *self._spec.mcp_servers)
        return tuple({server.name: server for server in servers}.values())

    def _server_environment(self, server: McpServerSetting) -> Mapping[str, str]:
        return self._services.server_environment(self._session.settings, self._spec.cwd, server)
