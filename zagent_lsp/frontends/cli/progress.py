"""A turn as it looks on a terminal, and the questions that it puts there."""

import sys

import anyio
import anyio.to_thread

from zagent_lsp.api import events
from zagent_lsp.api.events import Event, PermissionRequested
from zagent_lsp.api.wording import subject_of, todo_line
from zagent_lsp.frontends.cli.terminal import Terminal
from zagent_lsp.ports.access import Answer, Unanswered

DIFF_LINES = 40
OUTPUT_LINES = 6
NOBODY_TO_ASK = "nobody can be asked in this run. It needs an allow rule, or --mode acceptEdits or bypassPermissions."


class Progress:
    """The reply streams to a terminal. A pipe gets only the final one, so that a retry never repeats text there."""

    def __init__(self) -> None:
        self.reply, self._notes = Terminal(sys.stdout), Terminal(sys.stderr)
        self._said = ""
        self._diff_shown: str | None = None
        self._asking = anyio.Lock()

    def show(self, event: Event) -> None:
        match payload := event.payload:
            case events.TextDelta() if self.reply.is_live:
                self.reply.write(payload.text)
            case events.TextDelta():
                self._said += payload.text
            case events.ToolStarted():
                self.note(self._said.strip())
                self._said = ""
                self.note(f"● {payload.title}", "bold")
            case events.ToolFinished():
                self._show_result(payload)
            case events.TodosChanged():
                self.note("\n".join(f"  {todo_line(todo)}" for todo in payload.todos), "dim")
            case events.SubagentProgress(status="running"):
                self.note(f"  ○ {payload.title}", "dim")
            case events.ModelRetry():
                self._said = ""
                self.note(f"Retry {payload.attempt} in {payload.delay_ms / 1000:.1f} s: {payload.message}", "yellow")
            case events.Warned():
                self.note(payload.message, "yellow")
            case events.CompactionResult(state="completed"):
                self.note(
                    f"Compacted: {payload.pre_compact_token_count:,} tokens to {payload.post_compact_token_count:,}.",
                    "dim",
                )
            case events.CompactFailed():
                self.note(f"Compaction {payload.state}: {payload.reason}", "yellow")
            case events.TurnCompleted():
                self._finish(payload, event.session_id)
            case _:
                pass

    async def ask(self, request: PermissionRequested) -> Answer:
        if not (sys.stdin and sys.stdin.isatty()):
            return Unanswered("deny", NOBODY_TO_ASK)
        async with self._asking:
            who = f"{request.agent_name} asks: " if request.agent_name else ""
            self.note(f"  {who}{request.reason} ({request.risk_level} risk)", "yellow")
            if request.diff:
                self._notes.diff(request.diff)
                self._diff_shown = request.diff
            else:
                self.note("\n".join(f"  {line}" for line in subject_of(request).split("\n")))
            always = f", [a]lways ({'; '.join(request.suggested_rule.splitlines())})" if request.suggested_rule else ""
            self._notes.write(f"  Allow? [y]es{always}, [N]o, or say what to do instead: ", "bold")
            try:
                said = await anyio.to_thread.run_sync(self._notes.read_line, abandon_on_cancel=True)
            except anyio.get_cancelled_exc_class():
                self._notes.write("\n")
                raise
        if said.lower() in ("a", "always") and request.suggested_rule:
            return Answer("allowAlways")
        if said.lower() in ("y", "yes", "a", "always"):
            return Answer("allow")
        return Answer("deny", None if said.lower() in ("", "n", "no") else said)

    def note(self, text: str, style: str = "") -> None:
        if text:
            self.reply.end_line()
            self._notes.line(text, style)

    def _show_result(self, result: events.ToolFinished) -> None:
        if result.diff and result.diff != self._diff_shown:
            self._notes.diff(result.diff, DIFF_LINES)
        elif result.is_error or result.tool_name == "Bash":
            lines = result.output.rstrip().split("\n")[-OUTPUT_LINES:]
            self.note("\n".join(f"  {line[:300]}" for line in lines if line), "red" if result.is_error else "dim")

    def _finish(self, end: events.TurnCompleted, session_id: str) -> None:
        if not self.reply.is_live and end.text:
            sys.stdout.write(end.text + "\n" * (not end.text.endswith("\n")))
            sys.stdout.flush()
        self.reply.end_line()
        if end.status != "completed":
            self.note(f"{end.status.capitalize()}{': ' + end.error.message if end.error else '.'}", "red")
        if self._notes.is_live and end.usage.input_tokens:
            usage = end.usage
            cost = "" if usage.cost is None else f", ${usage.cost:.4f}"
            self.note(
                f"{usage.input_tokens:,} tokens in ({usage.cached_tokens:,} cached), "
                f"{usage.output_tokens:,} out{cost} · {session_id}",
                "dim",
            )
