"""Runs one subagent to its report. Its failure is a result; the parent's stream gets only what the user must see."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from msgspec.structs import replace

from zagent_lsp.agent.session import Session
from zagent_lsp.agent.subagents.spec import SubagentSpec
from zagent_lsp.api import events
from zagent_lsp.api.events import Event, TurnCompleted, TurnError
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import NO_USAGE
from zagent_lsp.ports.session import SessionHandle

OpenChild = Callable[[SubagentSpec, Callable[[Event], None]], AbstractAsyncContextManager[Session]]

FORWARDED = (
    events.FileChanged,
    events.PermissionDenied,
    events.HookRunStarted,
    events.HookRunFinished,
    events.Warned,
    events.SubagentProgress,
    events.SubagentMessage,
    events.SubagentStopped,
)
MAX_RECENT_CALLS = 20


class Child:
    """One subagent, as its parent sees it."""

    def __init__(
        self, parent: SessionHandle, open_child: OpenChild, spec: SubagentSpec, call_id: str, description: str
    ) -> None:
        self.task_id, self.description = spec.task_id, description
        self._parent, self._open_child, self._spec, self._call_id = parent, open_child, spec, call_id
        self._titles: dict[str, str] = {}
        self._recent: list[str] = []

    def read(self) -> str:
        """What it has done since the last read."""
        recent, self._recent = self._recent, []
        return "\n".join(recent)

    async def run(self, prompt: str, *, background: bool) -> TurnCompleted:
        parent, task_id = self._parent, self.task_id
        result = TurnCompleted("", "cancelled", "", NO_USAGE)
        session = None
        try:
            async with self._open_child(self._spec, self._on_event) as session:
                name = self._spec.agent.name
                parent.publish(
                    events.SubagentSpawned(task_id, self._call_id, session.id, name, self.description, background)
                )
                try:
                    result = await session.start_turn(prompt).result()
                except UserError as error:
                    result = TurnCompleted("", "failed", "", NO_USAGE, TurnError("refused", str(error)))
        finally:
            if session:
                text = result.text or (result.error.message if result.error else "")
                parent.publish(events.SubagentStopped(task_id, result.status, text, session.usage))
        return result

    def _on_event(self, event: Event) -> None:
        payload, parent, task_id = event.payload, self._parent, self.task_id
        if isinstance(payload, events.SubagentSpawned):
            parent.publish(replace(payload, parent_task_id=payload.parent_task_id or task_id))
        elif isinstance(payload, FORWARDED):
            parent.publish(payload)
        elif isinstance(payload, events.ToolStarted):
            self._titles[payload.tool_call_id] = payload.title
            self._recent = [*self._recent[-MAX_RECENT_CALLS:], payload.title]
            progress = events.SubagentProgress(
                task_id, payload.tool_call_id, payload.tool_name, payload.title, "running"
            )
            parent.publish(progress)
        elif isinstance(payload, events.ToolFinished):
            title = self._titles.pop(payload.tool_call_id, "")
            parent.publish(
                events.SubagentProgress(
                    task_id, payload.tool_call_id, payload.tool_name, title, "error" if payload.is_error else "done"
                )
            )


def report(result: TurnCompleted) -> str:
    if result.status == "completed":
        return result.text
    why = f": {result.error.message}" if result.error else "."
    last = f"\nIts last message:\n{result.text}" if result.text else ""
    return f"The subagent ended as {result.status}{why}{last}"
