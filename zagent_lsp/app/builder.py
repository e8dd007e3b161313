"""Equips one session. A feature that is off gets no extension: no tool, no section, no file read, no process."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread

from zagent_lsp.agent.approval import ask_user
from zagent_lsp.agent.core import SessionCore
from zagent_lsp.agent.subagents.child import OpenChild
from zagent_lsp.agent.subagents.extension import Subagents
from zagent_lsp.agent.subagents.types import role
from zagent_lsp.agent.turn_config import TurnConfig
from zagent_lsp.api.events import PermissionRequested, Warned
from zagent_lsp.api.results import Focus
from zagent_lsp.app.project import Project
from zagent_lsp.base.text import clean_text
from zagent_lsp.config import trust
from zagent_lsp.config.app_dirs import AppDirs, project_root
from zagent_lsp.config.settings import Configuration, McpServerSetting, Problem, Settings, TrustRequest
from zagent_lsp.context.focus import EditorFocus
from zagent_lsp.context.git_state import GitState
from zagent_lsp.context.instructions import Instructions
from zagent_lsp.context.sections import Guidance
from zagent_lsp.context.tokenizer import Tokenizer
from zagent_lsp.hooks.runner import HookEnvironment, Hooks
from zagent_lsp.mcp.extension import Mcp
from zagent_lsp.mcp.hub import ServerPool
from zagent_lsp.memory.extension import Memory
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.permissions.policy import PermissionPolicy
from zagent_lsp.ports.access import Answer, ApprovalRequest, Approver
from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.model import Model
from zagent_lsp.process.environment import ShellContext, base_environment, project_environment
from zagent_lsp.process.login import LoginPath
from zagent_lsp.process.sandbox import Sandbox
from zagent_lsp.process.system import find_program
from zagent_lsp.providers.catalogue import Providers
from zagent_lsp.providers.endpoint import key_variables
from zagent_lsp.skills.extension import Skills
from zagent_lsp.skills.library import skill_folders
from zagent_lsp.textmode.extension import TextMode
from zagent_lsp.tools.files import FileTools
from zagent_lsp.tools.planning import Planning
from zagent_lsp.tools.recall import RecallTools
from zagent_lsp.tools.shell import ShellTools
from zagent_lsp.tools.web import Web
from zagent_lsp.workspace.files import SessionFiles
from zagent_lsp.workspace.workspace import Workspace

TRUST_WAIT_SECONDS = 0.3
MAX_WARNINGS = 20


@dataclass(slots=True)
class Services:
    """What all sessions of a process have in common."""

    workspace: Workspace
    approver: Approver
    environ: Mapping[str, str]
    dirs: AppDirs
    providers: Providers
    tokenizer: Tokenizer
    sandbox: Sandbox
    mcp_servers: ServerPool
    asks_for_trust: bool
    flags: Mapping[str, Any]
    editor_settings: Mapping[str, Any]
    focus: Focus | None = None
    projects: dict[Path, Project] = field(default_factory=dict)
    login_path: LoginPath = field(init=False)

    def __post_init__(self) -> None:
        self.login_path = LoginPath(self.environ)

    def project(self, cwd: Path) -> Project:
        root = project_root(cwd, self.dirs.home)
        if root not in self.projects:
            self.projects[root] = Project(root, self.dirs, self.environ)
        return self.projects[root]

    def configuration(self, project: Project) -> Configuration:
        return project.configuration(self.editor_settings, self.flags)

    def environment(self, settings: Settings) -> dict[str, str]:
        """A variable that holds a model's key under another name is left out too."""
        names = key_variables(settings) | {name for name in self.environ if name.startswith("ZAGENT_KEY_")}
        keys = {value for name in names if len(value := self.environ.get(name, "")) >= 16}
        hidden = names | {name for name, value in self.environ.items() if value in keys}
        return base_environment(self.environ, hidden, settings.shell.pass_env)

    def server_environment(self, settings: Settings, cwd: Path, server: McpServerSetting) -> dict[str, str]:
        """An MCP server gets the user's whole PATH: it is often installed beside us."""
        folders = filter(os.path.isabs, self.environ.get("PATH", os.defpath).split(os.pathsep))
        base = self.environment(settings) | {"PATH": os.pathsep.join(folders) or os.defpath}
        return project_environment(base, cwd, settings.shell, server.in_project)


class Outfit:
    """The `Supplier` of one session."""

    def __init__(self, shared: Services, core: SessionCore, open_child: OpenChild) -> None:
        parent = core.subagent.parent.supplier if core.subagent else None
        self._parent = parent if isinstance(parent, Outfit) else None
        self._shared, self._core, self._open_child = shared, core, open_child
        self._project: Project = self._parent._project if self._parent else shared.project(core.cwd)
        self.grants: Grants = self._parent.grants if self._parent else Grants(shared.dirs, core.cwd)
        self._subagents: set[str] = self._parent._subagents if self._parent else set()
        self.tokenizer = shared.tokenizer
        self.files = SessionFiles(shared.workspace, core, lambda: find_program("rg", self._system_env))
        self._extensions: dict[str, Extension] = {}
        self._configuration = Configuration()
        self._base: dict[str, str] = {}
        self._system_env: dict[str, str] = {}
        self._roots: Sequence[Path] = ()
        self._kit: TurnConfig | None = None
        self._reported: set[Problem] = set()

    def kit(self) -> TurnConfig:
        configuration, roots = self._shared.configuration(self._project), tuple(self._shared.workspace.roots)
        if self._kit is None or configuration is not self._configuration or roots != self._roots:
            self._configuration, self._roots = configuration, roots
            self._base = self._shared.environment(configuration.settings)
            self._system_env = self._shell().system_environment()
            self._kit = self._make_kit()
        return self._kit

    def report_problems(self) -> None:
        self._report([*self._configuration.problems, *self._core.policy.problems])

    async def seek_trust(self) -> None:
        project, configuration = self._project, self._shared.configuration(self._project)
        request = configuration.untrusted
        if request is None or self._parent:
            return
        if project.trust_question is None or project.trust_question[0] != request:
            project.trust_question = (request, over := anyio.Event())
            self._core.spawn(lambda: self._ask_for_trust(request, over))
            with anyio.move_on_after(TRUST_WAIT_SECONDS):
                await over.wait()
        has_model = self._core.history.state.model or configuration.settings.model
        if request.names_model and not has_model and self._core.bus.turn_id and project.trust_question:
            await project.trust_question[1].wait()

    async def model(self, name: str | None, settings: Settings) -> Model:
        return await self._shared.providers.open(name, settings)

    async def models(self, settings: Settings) -> tuple[str, ...]:
        return await self._shared.providers.choices(settings)

    async def ask(self, request: PermissionRequested) -> Answer:
        return await self._shared.approver.ask(request)

    async def _ask_for_trust(self, request: TrustRequest, over: anyio.Event) -> None:
        try:
            if (
                self._shared.asks_for_trust
                and (await ask_user(self._core, "trust", _query(request))).decision != "deny"
            ):
                await anyio.to_thread.run_sync(trust.grant, self._shared.dirs, request)
                if self._core.bus.turn_id is None:
                    self._core.reload()
            else:
                some = "1 setting is" if len(request.items) == 1 else f"{len(request.items)} settings are"
                self._core.publish(Warned(f"{some} not trusted, and so not used. See `zagent-lsp trust`."))
        except anyio.get_cancelled_exc_class():
            self._project.trust_question = None
            raise
        finally:
            over.set()

    def _make_kit(self) -> TurnConfig:
        core, shared, configuration = self._core, self._shared, self._configuration
        skills = skill_folders(self._project.root, shared.dirs) if configuration.settings.features.skill else []
        readable = [core.folder, *skills]
        policy = PermissionPolicy(
            configuration,
            cwd=core.cwd,
            roots=self._roots,
            dirs=shared.dirs,
            grants=self.grants,
            environ=self._base,
            readable=readable,
        )
        around = HookEnvironment(
            lambda: self._shell().program(),
            lambda trusted: self._shell().project_environment(trusted),
            self._project.root,
            core.history.path,
            core.root.id,
            core.subagent.agent.name if core.subagent else None,
            lambda rule, tool_name, access: policy.touches([rule], tool_name, access),
        )
        extensions = []
        for name, wanted, make in self._parts():
            if wanted:
                extensions.append(self._extensions.get(name) or self._extensions.setdefault(name, make()))
            elif name == "mcp" and name in self._extensions:
                self._extensions[name].start(core)
        return TurnConfig(configuration.settings, policy, Hooks(configuration.hooks, core, around), extensions)

    def _parts(self) -> Iterable[tuple[str, bool, Callable[[], Extension]]]:
        """In the order of their sections and tools."""
        core, shared, project, features = self._core, self._shared, self._project, self._configuration.settings.features
        own_role = role(core.subagent.agent) if core.subagent else ""

        def roots() -> Sequence[Path]:
            return self._roots

        def shell_tools() -> Extension:
            return ShellTools(self._shell, shared.sandbox, shared.login_path)

        def subagents() -> Extension:
            return Subagents(core, self._open_child, project.library, self._subagents, self._report)

        yield "guidance", True, lambda: Guidance(roots, own_role)
        yield "git", True, lambda: GitState(lambda: self._system_env)
        yield "instructions", True, lambda: Instructions(shared.dirs, roots, lambda: core.history.view.told)
        yield "focus", not core.depth, lambda: EditorFocus(lambda: shared.focus)
        yield "files", True, lambda: FileTools(self.files)
        yield "text mode", True, lambda: TextMode(self.files, lambda: shared.focus)
        yield "shell", True, shell_tools
        yield "web", True, lambda: Web(shared.environ)
        yield "planning", True, lambda: Planning(lambda mode: core.configure(mode=mode))
        yield "recall", True, lambda: RecallTools(lambda: core.history.entries)
        yield "skills", features.skill, lambda: Skills(project.library, self._report)
        yield "subagents", features.subagent, subagents
        yield "memory", features.memory, lambda: Memory(project.memory)
        yield (
            "mcp",
            features.mcp,
            lambda: Mcp(shared.mcp_servers, project.root, self._mcp_servers, self._server_environment),
        )

    def _mcp_servers(self) -> Sequence[McpServerSetting]:
        return self._configuration.mcp_servers if self._configuration.settings.features.mcp else ()

    def _shell(self) -> ShellContext:
        settings = self._configuration.settings.shell
        return ShellContext(self._base, self._core.cwd, self._roots, self._shared.dirs.home, settings)

    def _server_environment(self, server: McpServerSetting) -> Mapping[str, str]:
        return self._shared.server_environment(self._configuration.settings, self._core.cwd, server)

    def _report(self, problems: Iterable[Problem]) -> None:
        if self._parent:
            return
        fresh = [each for each in dict.fromkeys(problems) if not each.minor and each not in self._reported]
        self._reported.update(fresh)
        for problem in fresh[:MAX_WARNINGS]:
            self._core.publish(Warned(clean_text(str(problem))))
        if len(fresh) > MAX_WARNINGS:
            self._core.publish(Warned(f"There are {len(fresh) - MAX_WARNINGS} more. `zagent-lsp doctor` lists them."))


def _query(request: TrustRequest) -> ApprovalRequest:
    listed = "\n".join(f"- {item}" for item in request.items)
    reason = f"These settings need your trust, once. Until then they are not used:\n{listed}"
    about: dict[str, object] = {"folder": str(request.root), "items": list(request.items)}
    return ApprovalRequest("Trust", f"Trust {request.root.name}", reason, about, "high")
