"""A session's background tasks. The model is told of each one's end exactly once."""

from collections.abc import Awaitable, Callable, Sequence

import anyio

from zagent_lsp.agent.inbox import Inbox
from zagent_lsp.agent.recorder import Spawn
from zagent_lsp.base.text import clean_text
from zagent_lsp.history.entries import FactEntry
from zagent_lsp.history.history import History
from zagent_lsp.history.view import known_tasks
from zagent_lsp.ports.facts import TaskChange
from zagent_lsp.ports.tasks import Task, kind_of
from zagent_lsp.ports.tool import ToolError

MAX_RUNNING_TASKS = 16
MAX_KEPT_TASKS = 100
LEFT_BEHIND = "it belongs to the session that this one was copied from, and no report will come here."
LOST = "it was cut off when zagent-lsp stopped, and may have done part of its work."


class _Task:
    def __init__(self, task_id: str, description: str, read: Callable[[], str]) -> None:
        self.id, self.description, self._read = task_id, description, read
        self.outcome: str | None = None
        self.scope = anyio.CancelScope()
        self.done = anyio.Event()
        self.watchers = 0
        self.outcome_if_stopped = "stopped"

    def read(self) -> str:
        return self._read()

    async def wait(self) -> None:
        self.watchers += 1
        try:
            await self.done.wait()
        finally:
            self.watchers -= 1

    async def stop(self) -> None:
        self.scope.cancel()
        await self.done.wait()


class TaskTable:
    """Starts, lists and stops the tasks, and logs each one's start and end."""

    def __init__(self, history: History, inbox: Inbox, spawn: Spawn) -> None:
        self._history, self._inbox, self._spawn = history, inbox, spawn
        self._tasks: dict[str, _Task] = {}

    def start(self, task_id: str, description: str, run: Callable[[], Awaitable[str]], read: Callable[[], str]) -> Task:
        if len(self.running()) >= MAX_RUNNING_TASKS:
            raise ToolError(f"{MAX_RUNNING_TASKS} background tasks are running already. End one with TaskStop first.")
        ended = [task for task in self._tasks.values() if task.outcome is not None]
        for old in ended[:-MAX_KEPT_TASKS]:
            del self._tasks[old.id]
        begun = TaskChange(task_id, clean_text(description), running=True)
        self._history.append(FactEntry(begun, origin="tool"))
        task = self._tasks[task_id] = _Task(task_id, description, read)

        async def work() -> None:
            outcome = None
            try:
                with task.scope:
                    outcome = await run()
            except Exception as error:
                outcome = f"failed: {error}"
            finally:
                task.outcome = task.outcome_if_stopped if outcome is None else outcome
                task.done.set()
            # A tool that waits for it gives the outcome as its own result.
            self._end(task_id, begun.description, None if task.watchers else task.outcome)

        self._spawn(work)
        return task

    def get(self, task_id: str) -> Task | None:
        return self._tasks.get(task_id)

    def running(self) -> Sequence[_Task]:
        return [task for task in self._tasks.values() if task.outcome is None]

    async def stop(self, task_id: str) -> None:
        """For the model's own TaskStop, which needs no report."""
        self._tasks[task_id].scope.cancel()
        await self._tasks[task_id].wait()

    async def stop_for_user(self, task_id: str) -> bool:
        task = self._tasks.get(task_id)
        if task is None or task.outcome is not None:
            return False
        task.outcome_if_stopped = "the user stopped it"
        await task.stop()
        return True

    async def stop_all(self) -> None:
        async with anyio.create_task_group() as stopping:
            for task in self.running():
                stopping.start_soon(task.stop)

    async def stop_subagents(self) -> None:
        """Background commands, such as a dev server, are left running."""
        for task in self.running():
            if kind_of(task.id) == "agent":
                await task.stop()

    def end_orphans(self, *, is_fork: bool) -> None:
        """Ends the tasks that are running only according to the log, as after a crash or in a copy."""
        for begun in list(self._history.state.tasks.values()):
            self._end(begun.task_id, begun.description, LEFT_BEHIND if is_fork else LOST)

    def _end(self, task_id: str, description: str, outcome: str | None) -> None:
        if outcome is not None and task_id in known_tasks(self._history.entries):
            self._inbox.report(task_id, f"Background task {task_id} ({description}) ended: {outcome}")
        self._history.append(FactEntry(TaskChange(task_id, description, running=False), origin="tool"))
