"""TodoWrite and ExitPlanMode."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal

from msgspec import field

from zagent_lsp.api.events import TodosChanged
from zagent_lsp.base.messages import Mode, Todo
from zagent_lsp.ports.access import ApprovalRequest
from zagent_lsp.ports.extension import Extension
from zagent_lsp.ports.facts import TodoList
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
from zagent_lsp.workspace.buffer_state import plain_text

MAX_TODOS = 100


class Item(Arguments):
    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"
    # Other agents' lists have these. They say nothing that the content and the order do not.
    active_form: Annotated[str, UNLISTED] = field(default="", name="activeForm")
    id: Annotated[str | int, UNLISTED] = ""
    priority: Annotated[str, UNLISTED] = ""

    aliases: ClassVar = {"step": "content"}


class TodoWrite(Arguments):
    todos: list[Item]

    aliases: ClassVar = {"plan": "todos"}


class ExitPlanMode(Arguments):
    plan: str
    allowed_prompts: Annotated[tuple[Any, ...], UNLISTED] = field(default=(), name="allowedPrompts")


class Planning(Extension):
    """Offers TodoWrite and ExitPlanMode."""

    def __init__(self, switch_mode: Callable[[Mode], None]) -> None:
        self._switch_mode = switch_mode
        self._tools: Sequence[Tool] = (
            TypedTool(
                "TodoWrite",
                "Replace your to-do list, which the user sees. Keep one item in_progress, and update it as you go.",
                TodoWrite,
                _write_todos,
            ),
            TypedTool(
                "ExitPlanMode", "In plan mode only: ask the user to approve a Markdown plan.", ExitPlanMode, self._exit
            ),
        )

    def tools(self, session: SessionHandle) -> Sequence[Tool]:
        return self._tools[:1] if session.depth else self._tools

    def _exit(self, arguments: ExitPlanMode, context: CallContext) -> Action:
        async def run() -> ToolResult:
            mode = context.session.mode
            if mode != "plan":
                raise ToolError("Plan mode is off. Go ahead with the work.")
            reason = "Allow starts the work. Always also accepts its edits without asking."
            query = ApprovalRequest(
                "ExitPlanMode", "Approve the plan", reason, {"plan": arguments.plan}, "medium", None, "acceptEdits"
            )
            answer = await context.ask(query)
            said = f" They said: {answer.feedback}" if answer.feedback else ""
            edited = _edits_to(arguments.plan, answer.plan)
            # A mode that the user chose while the plan waited is kept.
            mode = context.session.mode
            if answer.decision == "deny":
                state = "plan mode stays on" if mode == "plan" else "has left plan mode"
                return ToolResult(f"The user did not approve the plan, and {state}.{said}{edited}", is_error=True)
            if arguments.allowed_prompts:
                said += "\n`allowedPrompts` is refused: commands are judged by the user's rules, as before."
            if answer.decision != "allow" and mode != "bypassPermissions":
                self._switch_mode("acceptEdits")
            elif mode == "plan":
                self._switch_mode("default")
            return ToolResult(f"The user approved the plan, and plan mode is off. Carry it out now.{said}{edited}")

        return Action("Propose a plan", run, Traits())


def _edits_to(proposed: str, returned: str | None) -> str:
    """What to tell the model of the user's edits. What an editor does to line ends is none."""
    plan = plain_text(returned or "").strip()
    if not plan or _trimmed_lines(plan) == _trimmed_lines(proposed):
        return ""
    return f"\n\nThe user edited the plan. This version replaces yours:\n\n{plan}"


def _trimmed_lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.strip().splitlines()]


def _write_todos(arguments: TodoWrite, context: CallContext) -> Action:
    if len(arguments.todos) > MAX_TODOS:
        raise ToolError(f"A list has at most {MAX_TODOS} items. Group them.")
    todos = tuple(Todo(" ".join(todo.content.split())[:500], todo.status) for todo in arguments.todos)
    done = sum(todo.status == "completed" for todo in todos)

    async def run() -> ToolResult:
        context.session.record(TodoList(todos))
        context.session.publish(TodosChanged(todos))
        return ToolResult(f"Noted: {done} of {len(todos)} done.")

    return Action(f"To-do list: {done} of {len(todos)} done", run)
