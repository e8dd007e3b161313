"""Shows each subagent as a child session, to a client that has announced it can draw one."""

from typing import Any

from acp import schema

from zagent_lsp.api.transcript import SubagentRun, ToolItem
from zagent_lsp.frontends.acp.calls import STATUSES
from zagent_lsp.frontends.acp.client import Client, text_block

STATES: dict[str, dict[str, Any]] = {
    "running": {"state": "running"},
    "completed": {"state": "idle", "stopReason": "end_turn"},
    "cancelled": {"state": "idle", "stopReason": "cancelled"},
    "limit": {"state": "idle", "stopReason": "max_turn_requests"},
    "blocked": {"state": "idle", "stopReason": "refusal"},
    "failed": {"state": "idle", "stopReason": "error"},
}


class SubagentUpdates:
    """The child sessions of one session. A child's id is its task's."""

    def __init__(self, client: Client, session_id: str) -> None:
        self.shown: dict[str, SubagentRun] = {}
        self._client, self._session_id = client, session_id

    def show(self, call: ToolItem) -> None:
        # One that has stopped is listed before its parent, which must be announced first.
        runs = {run.task_id: run for run in call.subagents}
        for run in sorted(call.subagents, key=lambda run: _depth(run, runs)):
            if run != (before := self.shown.get(run.task_id)):
                self.shown[run.task_id] = run
                self._show_run(run, before, call)

    def _show_run(self, run: SubagentRun, before: SubagentRun | None, call: ToolItem) -> None:
        parent_id = run.parent_task_id if run.parent_task_id in self.shown else self._session_id
        if before is None:
            self._announce(parent_id, run, "running")
            if call.subject and run.parent_task_id is None:
                self._message(parent_id, run.task_id, f"{run.task_id}:task", call.subject.text)
        self._show_steps(run, before)
        for index in range(len(before.messages) if before else 0, len(run.messages)):
            self._message(run.task_id, parent_id, f"{run.task_id}:message{index}", run.messages[index])
        if run.status != "running":
            if run.report:
                self._client.update(run.task_id, schema.AgentMessageChunk(content=text_block(run.report)))
            self._announce(parent_id, run, run.status)

    def _announce(self, parent_id: str, run: SubagentRun, status: str) -> None:
        """Only one in the session's own table of tasks can be stopped by itself."""
        can_stop = status == "running" and run.background and run.parent_task_id is None
        # The SDK's classes for a state have only generated names.
        fields = {
            "sessionId": run.task_id,
            "title": run.description,
            "description": f"The {run.name} subagent",
            "capabilities": {"cancel": {}} if can_stop else {},
            "state": STATES[status],
        }
        self._client.update(parent_id, schema.SessionUpdateSubagentUpdate.model_validate(fields))

    def _show_steps(self, run: SubagentRun, before: SubagentRun | None) -> None:
        known = {step.tool_call_id: step for step in before.steps} if before else {}
        for step in run.steps:
            call_id, status = step.tool_call_id, STATUSES[step.status]
            if call_id not in known:
                self._client.update(
                    run.task_id, schema.ToolCallStart(tool_call_id=call_id, title=step.title, status=status)
                )
            elif step != known[call_id]:
                self._client.update(run.task_id, schema.ToolCallProgress(tool_call_id=call_id, status=status))

    def _message(self, sender: str, recipient: str, message_id: str, text: str) -> None:
        message = schema.SessionUpdateSessionMessage(
            message_id=message_id, sender_session_id=sender, recipient_session_id=recipient, content=[text_block(text)]
        )
        for session_id in (sender, recipient):
            self._client.update(session_id, message)


def _depth(run: SubagentRun, runs: dict[str, SubagentRun]) -> int:
    return 1 + _depth(runs[run.parent_task_id], runs) if run.parent_task_id in runs else 0
