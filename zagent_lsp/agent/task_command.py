"""The `/tasks` command: lists the background tasks, and stops them."""

from datetime import UTC, datetime

from zagent_lsp.api.transcript import RunningTask
from zagent_lsp.api.wording import duration, inline_code
from zagent_lsp.base.errors import UserError
from zagent_lsp.history.state import SessionState
from zagent_lsp.ports.tasks import Tasks

USAGE = "`/tasks stop N` stops one, and `/tasks stop all` all of them."


async def run_tasks_command(table: Tasks, state: SessionState, arguments: str) -> str:
    tasks = list(state.tasks.values())
    match arguments.split():
        case [] | ["stop", *_] if not tasks:
            return "Nothing is running in the background."
        case []:
            return "\n".join([*(f"{number}. {_describe(task)}" for number, task in enumerate(tasks, 1)), "", USAGE])
        case ["stop", "all"]:
            chosen = tasks
        case ["stop"] if len(tasks) == 1:
            chosen = tasks
        case ["stop", *names] if names:
            chosen = [_find(tasks, name) for name in names]
        case _:
            raise UserError(f"/tasks lists the background tasks. {USAGE}")
    stopped = [task for task in chosen if await table.stop_for_user(task.task_id)]
    return "\n".join(f"- Stopped {inline_code(task.description)}" for task in stopped) or "It had ended already."


def _describe(task: RunningTask) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(task.started_at)).total_seconds()
    kind = "subagent" if task.kind == "agent" else "command"
    return f"{inline_code(task.description)}: a {kind}, running for {duration(seconds)}"


def _find(tasks: list[RunningTask], name: str) -> RunningTask:
    for number, task in enumerate(tasks, 1):
        if name in (str(number), task.task_id):
            return task
    raise UserError(f"There is no task {name[:80]!r}, so nothing was stopped. /tasks lists them.")
