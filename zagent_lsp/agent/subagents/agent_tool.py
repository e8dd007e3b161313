"""The Agent tool, which starts a subagent. A child's rights never exceed its parent's."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Protocol

from msgspec import Meta

from zagent_lsp.agent.inbox import Inbox
from zagent_lsp.agent.options import SessionOptions
from zagent_lsp.agent.restrictions import Restriction, Restrictions
from zagent_lsp.agent.subagents.child import Child, OpenChild, report
from zagent_lsp.agent.subagents.spec import SubagentSpec
from zagent_lsp.agent.subagents.types import FOREIGN_MODELS, OTHER_NAMES, built_in, other_names
from zagent_lsp.api.events import SubagentMessage
from zagent_lsp.base.ids import new_id
from zagent_lsp.config.settings import Problem, Settings
from zagent_lsp.ports.access import NoAccess
from zagent_lsp.ports.extension import AgentType, Extension, Section
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tasks import SUBAGENT_TASK
from zagent_lsp.ports.tool import (
    UNLISTED,
    Action,
    Arguments,
    CallContext,
    Tool,
    ToolError,
    ToolResult,
    Traits,
    TypedTool,
)

MAX_DEPTH = 2
MAX_RUNNING_AGENTS = 16
"""Below one session of the user's, at all depths together."""
MAX_LISTED_AGENTS = 100
DESCRIPTION = (
    "Hand a self-contained task to a subagent with a fresh context, and get its report. It sees only your "
    "prompt. Use it for wide searches; several calls run in parallel."
)
SIDE_BY_SIDE = Traits(read_only=True, concurrent_safe=True, side_effect_scope="workspace")
"""Children run side by side. The workspace's locks order their writes."""


class AgentLibrary(Protocol):
    async def agent_types(self, policy: ReadPolicy) -> tuple[Mapping[str, AgentType], Sequence[Problem]]:
        """The types that agent files define, by name, and what is wrong with those files."""


class Agent(Arguments):
    description: Annotated[str, Meta(description="A few words")] = ""
    prompt: str = ""
    subagent_type: Annotated[str, Meta(description="general, explore (read-only), or one listed")] = "general"
    background: bool = False
    model: Annotated[str, UNLISTED] = ""

    aliases: ClassVar = {"run_in_background": "background", "message": "prompt", "agent_type": "subagent_type"}


@dataclass(eq=False)
class Subagents(Extension):
    """Lists the agent types, and runs a child session of one of them in the foreground or the background."""

    _session: SessionHandle
    _options: SessionOptions
    _inbox: Inbox
    _restrictions: Restrictions
    _library: AgentLibrary
    _report_problems: Callable[[Iterable[Problem]], None]
    _find_model: Callable[[str, str | None, Settings], Awaitable[str | None]]
    """Gets an agent file's model and the session's. Returns the name to open the first by, if it can be used."""
    _open_child: OpenChild
    _running: set[str]
    """The task ids of all subagents below the user's session, which they share."""
    _custom_types: dict[str, AgentType] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._tool = TypedTool("Agent", DESCRIPTION, Agent, self._plan)
        self._tool.spec.parameters["required"] = ["description", "prompt"]

    async def prepare(self, session: SessionHandle) -> None:
        types, problems = await self._library.agent_types(session.policy.reads)
        self._custom_types = dict(sorted(types.items()))
        self._report_problems(problems)

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return (self._tool,) if session.depth < MAX_DEPTH else ()

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        agents = list(self._custom_types.values())
        if not agents or session.depth >= MAX_DEPTH or session.limits.text_mode:
            return ()
        length = max(60, session.window // 8 // len(agents))
        lines = [f"- {agent.name}: {agent.description[:length]}" for agent in agents[:MAX_LISTED_AGENTS]]
        return (Section("agents", "\n".join(["More subagent types, for the Agent tool:", *lines])),)

    def _plan(self, arguments: Agent, context: CallContext) -> Action:
        types, wanted = built_in() | self._custom_types, arguments.subagent_type or "general"
        agent = types.get(wanted) or types.get(OTHER_NAMES.get(wanted.lower(), wanted.lower()))
        if agent is None:
            raise ToolError(f"There is no subagent type {wanted[:80]!r}. The types are: {', '.join(types)}.")
        if not arguments.prompt.strip():
            raise ToolError("`prompt` is missing. Give the whole task: the subagent sees nothing else.")
        requested = self._requested_model(arguments.model) if arguments.model else None
        description = " ".join((arguments.description or arguments.prompt).split())[:100]

        async def run() -> ToolResult:
            model = requested if arguments.model else await self._model_for(agent)
            child = Child(self._session, self._open_child, self._spec(agent, model), context.call_id, description)
            return await self._run(child, arguments.prompt, background=arguments.background or agent.background)

        return Action(
            f"Agent {agent.name}: {description}", run, SIDE_BY_SIDE, NoAccess(agent.name, other_names(agent, types))
        )

    def _spec(self, agent: AgentType, model: str | None) -> SubagentSpec:
        task_id = new_id(SUBAGENT_TASK)
        own = Restriction(f"the {agent.name} agent", agent.tools, agent.disallowed_tools, agent.read_only)

        def receive(text: str) -> None:
            self._session.publish(SubagentMessage(task_id, text))
            self._inbox.report(task_id, f"A message from your {agent.name} subagent: {text}")

        restrictions = (*self._restrictions.active, own)
        return SubagentSpec(
            agent=agent, task_id=task_id, model=model, restrictions=restrictions, send_to_parent=receive
        )

    async def _run(self, child: Child, prompt: str, *, background: bool) -> ToolResult:
        if len(self._running) >= MAX_RUNNING_AGENTS:
            raise ToolError(
                f"{MAX_RUNNING_AGENTS} subagents are running already. Wait for one, or do the work yourself."
            )

        async def work() -> ToolResult:
            try:
                result = await child.run(prompt, background=background)
            finally:
                self._running.discard(child.task_id)
            return ToolResult(report(result), is_error=result.status != "completed")

        async def work_unattended() -> str:
            result = await work()
            return result.text if result.is_error else f"completed. Its report:\n{result.text}"

        if not background:
            self._running.add(child.task_id)
            return await work()
        self._session.tasks.start(child.task_id, child.description, work_unattended, child.read)
        self._running.add(child.task_id)
        return ToolResult(f"Started as task {child.task_id}. Its report will reach you; go on meanwhile.")

    def _requested_model(self, name: str) -> str | None:
        """Only a model that the user has set up: any other could send their code to another provider."""
        settings, current = self._session.settings, self._options.model_name
        if name in settings.models:
            return name
        if name == "inherit":
            return current
        in_use = [model for model in (current, settings.model, settings.subagent_model) if model]
        for model in in_use:
            if name == model or (name in FOREIGN_MODELS and name in model):
                return model
        known = ", ".join(dict.fromkeys([*in_use, *settings.models]))
        raise ToolError(f"`model` {name[:80]!r} is not set up. Leave it out, or name one of: {known}.")

    async def _model_for(self, agent: AgentType) -> str | None:
        """A model that is not to be had, such as one of Claude Code's elsewhere, means the usual one."""
        settings, current = self._session.settings, self._options.model_name
        if agent.model == "inherit" and agent.model not in settings.models:
            return current
        found = await self._find_model(agent.model, current, settings) if agent.model else None
        return found or settings.subagent_model or current
