"""TaskOutput and TaskStop, the tools for background tasks. They serve commands and subagents alike."""

from typing import Annotated

import anyio
from msgspec import Meta

from zagent_lsp.ports.tasks import Task
from zagent_lsp.ports.tool import UNLISTED, Action, Arguments, CallContext, ToolError, ToolResult, Traits, TypedTool

DEFAULT_WAIT_MS, MAX_WAIT_MS = 30_000, 3_600_000
ID_ALIASES = dict.fromkeys(("id", "shell_id", "bash_id", "agent_id"), "task_id")


class TaskOutput(Arguments):
    aliases = ID_ALIASES | {"timeout_ms": "timeout"}

    task_id: str
    timeout: Annotated[float, Meta(ge=0, description="Milliseconds to wait for its end")] = 0
    block: Annotated[bool | None, UNLISTED] = None

    @property
    def wait_ms(self) -> float:
        if self.block is False:
            return 0
        return min(self.timeout or (DEFAULT_WAIT_MS if self.block else 0), MAX_WAIT_MS)


class TaskStop(Arguments):
    aliases = ID_ALIASES

    task_id: str


def task_tools() -> tuple[TypedTool[TaskOutput], TypedTool[TaskStop]]:
    return (
        TypedTool("TaskOutput", "A background task's state and new output.", TaskOutput, _task_output),
        TypedTool("TaskStop", "End a background task.", TaskStop, _task_stop),
    )


def unit_hint(timeout_ms: float) -> str:
    """For a time-out so short that the model probably meant seconds."""
    return (
        f"timeout is in milliseconds: for {timeout_ms:g} s, send {timeout_ms * 1000:.0f}"
        if 0 < timeout_ms < 1000
        else ""
    )


def _task(task_id: str, context: CallContext) -> Task:
    tasks = context.session.tasks
    if task := tasks.get(task_id):
        return task
    running = ", ".join(task.id for task in tasks.running()) or "none"
    raise ToolError(f"There is no task {task_id[:80]!r}; tasks do not outlive a restart. Running: {running}.")


def _task_output(arguments: TaskOutput, context: CallContext) -> Action:
    async def run() -> ToolResult:
        task = _task(arguments.task_id, context)
        with anyio.move_on_after(arguments.wait_ms / 1000):
            await task.wait()
        state = task.outcome or "; ".join(filter(None, ["Still running", unit_hint(arguments.wait_ms)]))
        return ToolResult(f"[{state}]\n{task.read()}".rstrip())

    return Action(f"TaskOutput {arguments.task_id[:80]}", run)


def _task_stop(arguments: TaskStop, context: CallContext) -> Action:
    async def run() -> ToolResult:
        task = _task(arguments.task_id, context)
        await context.session.tasks.stop(task.id)
        return ToolResult(f"[{task.outcome}]\n{task.read()}".rstrip())

    return Action(f"TaskStop {arguments.task_id[:80]}", run, Traits())
