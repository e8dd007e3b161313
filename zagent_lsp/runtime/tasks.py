"""A session's background tasks. The model hears of each one's end exactly once."""

from collections.abc import Awaitable, Callable, Sequence

import anyio

from zagent_lsp.ports.tasks import Task
from zagent_lsp.ports.tool import ToolError

MOST_RUNNING = 16
MOST_KEPT = 100


class _Task:
    def __init__(self, task_id: str, description: str, read: Callable[[], str]) -> None:
        self.id, self.description, self._read = task_id, description, read
        self.outcome: str | None = None
        self.scope = anyio.CancelScope()
        self.done = anyio.Event()
        self.watchers = 0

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
    def __init__(
        self, spawn: Callable[[Callable[[], Awaitable[None]]], None], finished: Callable[[Task], None]
    ) -> None:
        """`finished` is not called for a task whose end a tool is waiting to report."""
        self._spawn, self._finished = spawn, finished
        self._tasks: dict[str, _Task] = {}

    def start(self, task_id: str, description: str, run: Callable[[], Awaitable[str]], read: Callable[[], str]) -> Task:
        if len(self.running()) >= MOST_RUNNING:
            raise ToolError(f"{MOST_RUNNING} background tasks are running already. End one with TaskStop first.")
        for old in [each for each in self._tasks.values() if each.outcome is not None][:-MOST_KEPT]:
            del self._tasks[old.id]
        task = self._tasks[task_id] = _Task(task_id, description, read)

        async def work() -> None:
            outcome = "stopped"
            try:
                with task.scope:
                    outcome = await run()
            except Exception as error:
                outcome = f"failed: {error}"
            finally:
                task.outcome = outcome
                task.done.set()
            if not task.watchers:
                self._finished(task)

        self._spawn(work)
        return task

    def get(self, task_id: str) -> Task | None:
        return self._tasks.get(task_id)

    def running(self) -> Sequence[Task]:
        return [task for task in self._tasks.values() if task.outcome is None]

    async def stop(self, task_id: str) -> None:
        """For the model's own TaskStop, which needs no report."""
        self._tasks[task_id].scope.cancel()
        await self._tasks[task_id].wait()

    async def stop_all(self) -> None:
        async with anyio.create_task_group() as stopping:
            for task in self.running():
                stopping.start_soon(task.stop)
