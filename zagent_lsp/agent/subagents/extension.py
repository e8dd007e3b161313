"""The Agent tool, and SendMessage for the children. A child's rights never exceed its parent's."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, ClassVar

from msgspec import Meta

from zagent_lsp.agent.core import SessionCore, SubagentContext
from zagent_lsp.agent.inbox import SUBAGENT_TASK
from zagent_lsp.agent.subagents.child import Child, OpenChild, report
from zagent_lsp.agent.subagents.types import FOREIGN_MODELS, OTHER_NAMES, built_in
from zagent_lsp.agent.turn_config import Restriction
from zagent_lsp.api.events import SubagentMessage
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.config.settings import Problem
from zagent_lsp.ports.access import NoAccess
from zagent_lsp.ports.extension import AgentType, Extension, Section
from zagent_lsp.ports.session import SessionHandle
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
from zagent_lsp.skills.library import Library

MAX_DEPTH = 2
MAX_RUNNING_AGENTS = 16
"""Below one session of the user's, at all depths together."""
MAX_MESSAGES = 50
MAX_MESSAGE_CHARACTERS = 10_000
MAX_LISTED_AGENTS = 100


class Agent(Arguments):
    description: Annotated[str, Meta(description="A few words")] = ""
    prompt: str = ""
    subagent_type: Annotated[str, Meta(description="general, explore (read-only), or one listed")] = "general"
    background: bool = False
    model: Annotated[str, UNLISTED] = ""

    aliases: ClassVar = {"run_in_background": "background", "message": "prompt", "agent_type": "subagent_type"}


class SendMessage(Arguments):
    text: str

    aliases: ClassVar = {"message": "text"}


class Subagents(Extension):
    def __init__(
        self,
        core: SessionCore,
        open_child: OpenChild,
        library: Library,
        running: set[str],
        complain: Callable[[Iterable[Problem]], None],
    ) -> None:
        """`running` is shared by all sessions below one root."""
        self._core, self._open_child, self._library = core, open_child, library
        self._running, self._complain = running, complain
        self._own: dict[str, AgentType] = {}
        self._messages = 0
        about = (
            "Hand a self-contained task to a subagent with a fresh context, and get its report. It sees only your "
            "prompt. Use it for wide searches; several calls run in parallel."
        )
        self._agent = TypedTool("Agent", about, Agent, self._plan)
        self._agent.spec.parameters["required"] = ["description", "prompt"]
        self._send = TypedTool(
            "SendMessage", "Tell the agent that started you something now, and go on.", SendMessage, self._plan_message
        )

    async def prepare(self, session: SessionHandle) -> None:
        found = await self._library.load(("agent", "both"), session.policy.reads)
        self._own = dict(sorted(found.agents.items()))
        self._complain(found.problems)

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return [self._agent] * (session.depth < MAX_DEPTH) + [self._send] * (session.depth > 0)

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        length = max(60, session.window // 8 // max(1, len(self._own)))
        lines = [f"- {each.name}: {each.description[:length]}" for each in list(self._own.values())[:MAX_LISTED_AGENTS]]
        offered = lines and session.depth < MAX_DEPTH and not session.limits.text_mode
        return (Section("agents", "\n".join(["More subagent types, for the Agent tool:", *lines])),) if offered else ()

    def _plan(self, arguments: Agent, context: CallContext) -> Action:
        types, wanted = built_in() | self._own, arguments.subagent_type or "general"
        agent = types.get(wanted) or types.get(OTHER_NAMES.get(wanted.lower(), wanted.lower()))
        if agent is None:
            raise ToolError(f"There is no subagent type {wanted[:80]!r}. The types are: {', '.join(types)}.")
        if not arguments.prompt.strip():
            raise ToolError("`prompt` is missing. Give the whole task: the subagent sees nothing else.")
        model = self._requested_model(arguments.model) if arguments.model else self._model_for(agent)
        description = " ".join((arguments.description or arguments.prompt).split())[:100]

        async def run() -> ToolResult:
            return await self._start(agent, model, arguments, description, context.call_id)

        # Children run side by side; the workspace's locks order their writes.
        return Action(
            f"Agent {agent.name}: {description}", run, Traits(True, False, True, "workspace"), NoAccess(agent.name)
        )

    async def _start(
        self, agent: AgentType, model: str | None, arguments: Agent, description: str, call_id: str
    ) -> ToolResult:
        core, task_id = self._core, new_id(SUBAGENT_TASK)
        if len(self._running) >= MAX_RUNNING_AGENTS:
            raise ToolError(
                f"{MAX_RUNNING_AGENTS} subagents are running already. Wait for one, or do the work yourself."
            )
        own = Restriction(f"the {agent.name} agent", agent.tools, agent.disallowed_tools, agent.read_only)
        turn_id = core.subagent.root_turn_id if core.subagent else core.bus.turn_id
        child = Child(
            self._open_child,
            SubagentContext(core, agent, task_id, turn_id, (*core.restrictions, own)),
            call_id,
            description,
        )
        background = arguments.background or agent.background

        async def work() -> ToolResult:
            try:
                result = await child.run(arguments.prompt, model, background=background)
            finally:
                self._running.discard(task_id)
            return ToolResult(report(result), result.status != "completed")

        async def work_unattended() -> str:
            result = await work()
            return result.text if result.is_error else f"completed. Its report:\n{result.text}"

        if not background:
            self._running.add(task_id)
            return await work()
        core.tasks.start(task_id, description, work_unattended, child.read)
        self._running.add(task_id)
        return ToolResult(f"Started as task {task_id}. Its report will reach you; go on meanwhile.")

    def _requested_model(self, name: str) -> str | None:
        """Only a model that the user has set up: any other could send their code to another provider."""
        settings, current = self._core.settings, self._core.model_name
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

    def _model_for(self, agent: AgentType) -> str | None:
        settings = self._core.settings
        if agent.model and (agent.model in settings.models or agent.model.lower() not in (*FOREIGN_MODELS, "inherit")):
            return agent.model
        return self._core.model_name if agent.model == "inherit" else settings.subagent_model or self._core.model_name

    def _plan_message(self, arguments: SendMessage, _: CallContext) -> Action:
        async def run() -> ToolResult:
            subagent, text = self._core.subagent, head_and_tail(arguments.text, MAX_MESSAGE_CHARACTERS)
            assert subagent
            if self._messages >= MAX_MESSAGES:
                raise ToolError(f"You have sent {MAX_MESSAGES} messages. Put the rest in your report.")
            self._messages += 1
            subagent.parent.publish(SubagentMessage(subagent.task_id, text))
            subagent.parent.inbox.report(
                subagent.task_id, f"A message from your {subagent.agent.name} subagent: {text}"
            )
            return ToolResult("Sent.")

        return Action("Message to the parent", run)
