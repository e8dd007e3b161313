"""Draws a turn's transcript on a terminal, and puts its questions there."""

import sys
from itertools import takewhile
from pathlib import Path

import anyio

from zagent_lsp.api import transcript as t
from zagent_lsp.api.diffs import join_diffs
from zagent_lsp.api.events import PermissionRequested, TurnCompleted
from zagent_lsp.api.questions import question_item
from zagent_lsp.api.wording import todo_line
from zagent_lsp.frontends.cli import questions
from zagent_lsp.frontends.cli.terminal import Terminal
from zagent_lsp.ports.access import Answer, Unanswered

DIFF_LINES = 40
OUTPUT_LINES, OUTPUT_COLUMNS = 6, 300
NOBODY_TO_ASK = "nobody can be asked in this run. It needs an allow rule, or --mode acceptEdits or bypassPermissions."


class Progress:
    """Shows one turn. A terminal gets the reply as it streams. A pipe gets only the last, which no retry repeats."""

    def __init__(self) -> None:
        self.reply, self._notes = Terminal(sys.stdout), Terminal(sys.stderr)
        self._status: t.Status | None = None
        self._reply_id, self._reply_text = "", ""
        self._last_title_id = ""
        self._started_ids: set[str] = set()
        self._finished_ids: set[str] = set()
        self._step_counts: dict[str, int] = {}
        self._asked_call_ids: set[str] = set()
        """The calls whose diffs a question has shown."""
        self._asking = anyio.Lock()

    def start(self, snapshot: t.Snapshot) -> None:
        """Of what is there already, only the warnings since the last turn are news."""
        self._status = snapshot.status
        recent = list(takewhile(lambda item: item.turn_id is None, reversed(snapshot.items)))
        for item in reversed(recent):
            if isinstance(item, t.NoticeItem) and item.level != "info":
                self._show_item(item)

    def show(self, changed: t.TranscriptChanged) -> None:
        for change in changed.changes:
            match change:
                case t.AddItem(item=item) | t.UpdateItem(item=item):
                    self._show_item(item)
                case t.AppendText() if change.id == self._reply_id:
                    self._extend_reply(change.text)
                case t.RemoveItem() if change.id == self._reply_id:
                    self._reply_id, self._reply_text = "", ""
                case t.SetStatus():
                    self._show_status(change.status)
                case _:
                    pass

    def finish(self, end: TurnCompleted, session_id: str) -> None:
        if not self.reply.is_live and end.text:
            sys.stdout.write(end.text if end.text.endswith("\n") else f"{end.text}\n")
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

    async def ask(self, request: PermissionRequested) -> Answer:
        if not questions.has_user():
            return Unanswered("deny", NOBODY_TO_ASK)
        async with self._asking:
            self.reply.end_line()
            if request.diff:
                self._asked_call_ids.update(request.tool_call_ids or [request.tool_call_id])
            return await questions.ask(self._notes, question_item(request, Path.cwd()))

    def note(self, text: str, style: str = "") -> None:
        if text:
            self.reply.end_line()
            self._notes.line(text, style)

    def _show_item(self, item: t.Item) -> None:
        match item:
            case t.TextItem():
                if item.id != self._reply_id:
                    self.reply.end_line()
                    self._reply_id, self._reply_text = item.id, ""
                self._extend_reply(item.text[len(self._reply_text) :])
            case t.ToolItem():
                self._show_call(item)
            case t.NoticeItem():
                self.note(item.text, "dim" if item.level == "info" else "yellow")
            case t.MarkerItem(tokens_after=int()):
                self.note(f"{item.title}.", "dim")
            case _:
                pass

    def _extend_reply(self, text: str) -> None:
        self._reply_text += text
        if self.reply.is_live:
            self.reply.write(text)

    def _show_call(self, call: t.ToolItem) -> None:
        if call.id not in self._started_ids:
            self._started_ids.add(call.id)
            if not self.reply.is_live:
                self.note(self._reply_text.strip())
                self._reply_text = ""
            self._show_title(call)
        for run in call.subagents:
            if run.step_count > self._step_counts.get(run.task_id, 0):
                self._step_counts[run.task_id] = run.step_count
                self.note(f"  ○ {run.steps[-1].title}", "dim")
        if call.status != "running" and call.id not in self._finished_ids:
            self._finished_ids.add(call.id)
            self._show_result(call)

    def _show_title(self, call: t.ToolItem) -> None:
        """Calls that run together end in any order, so a result may need its title again."""
        if call.id != self._last_title_id:
            self._last_title_id = call.id
            self.note(f"● {call.title}", "bold")

    def _show_result(self, call: t.ToolItem) -> None:
        if call.diffs and call.tool_call_id not in self._asked_call_ids:
            self._show_title(call)
            self._notes.diff(join_diffs(call.diffs), DIFF_LINES)
        elif call.status != "done" or call.tool_kind == "execute":
            self._show_title(call)
            lines = (f"  {line[:OUTPUT_COLUMNS]}" for line in call.text.rstrip().split("\n")[-OUTPUT_LINES:] if line)
            self.note("\n".join(lines), "dim" if call.status == "done" else "red")

    def _show_status(self, status: t.Status) -> None:
        old, self._status = self._status or status, status
        if status.todos != old.todos:
            self.note("\n".join(f"  {todo_line(todo)}" for todo in status.todos), "dim")
        if (retry := status.retry) and retry != old.retry:
            self.note(f"Retry {retry.attempt} in {retry.delay_ms / 1000:.1f} s: {retry.message}", "yellow")
