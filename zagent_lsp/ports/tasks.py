"""Work that goes on in the background of a session: shell commands and subagents."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from zagent_lsp.api.transcript import TaskKind

SUBAGENT_TASK = "agent"
"""How the id of a subagent's task begins."""


def kind_of(task_id: str) -> TaskKind:
    return "agent" if task_id.startswith(SUBAGENT_TASK) else "command"


class Task(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def outcome(self) -> str | None:
        """How it ended; None while it runs."""

    def read(self) -> str:
        """Its output since the last read."""

    async def wait(self) -> None: ...


class Tasks(Protocol):
    def start(self, task_id: str, description: str, run: Callable[[], Awaitable[str]], read: Callable[[], str]) -> Task:
        """`run` returns the outcome, which the model is told at its next step. Past a limit, raises `ToolError`."""

    def get(self, task_id: str) -> Task | None: ...

    async def stop(self, task_id: str) -> None:
        """Ends it without telling the model, which asked for that."""

    async def stop_for_user(self, task_id: str) -> bool:
        """False if it is not running. The model is told who stopped it, so that it does not simply start it again."""

    def running(self) -> Sequence[Task]: ...
