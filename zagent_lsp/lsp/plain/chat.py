"""One chat file. The session's events stream into it, one versioned edit at a time, while the user goes on typing."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio

from zagent_lsp.config.store import write_private
from zagent_lsp.config.text import plain_lines, read_text
from zagent_lsp.events import payloads as events
from zagent_lsp.events.payloads import Event
from zagent_lsp.lsp.editor import LspEditor
from zagent_lsp.lsp.plain import chat_text
from zagent_lsp.lsp.plain.chat_text import Stream, remark
from zagent_lsp.messages import UserError
from zagent_lsp.workspace.diff import Splice

EDIT_SECONDS = 0.25
"""Editors keep up with about four edits a second while the user types."""
ATTEMPTS = 40
FAILURES = 3
MARKS = {"pending": " ", "in_progress": "~", "completed": "x"}


class Chat:
    def __init__(self, path: Path, editor: LspEditor, spawn: Callable[[Callable[[], Awaitable[None]]], None]) -> None:
        self.path = path
        self.session_id: str | None = None
        self.was_open = False
        """Until the editor opens it, it is written on disk.

        Once closed it is left alone: the log has what it misses.
        """
        self.turnstile = anyio.Lock()
        """Held by whatever sends, so that two quick Sends do not take one draft twice."""
        self._editor, self._spawn = editor, spawn
        self._editing = anyio.Lock()
        self._pending = ""
        self._flushed: anyio.Event | None = None
        self._stream: Stream | None = None
        self._shown_diff: str | None = None
        self._titles: dict[str, str] = {}
        self._last_call = ""

    @property
    def text(self) -> str:
        buffer = self._editor.buffer(self.path)
        return buffer.text if buffer else ""

    def add(self, text: str) -> None:
        if self._stream:
            text, self._stream = self._stream.close() + text, None
        self._queue(text)

    async def flush(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            if self._flushed:
                await self._flushed.wait()

    async def edit(self, compute: Callable[[str], Sequence[Splice]]) -> bool:
        """`compute` runs again whenever the user has typed first."""
        async with self._editing:
            for _ in range(ATTEMPTS):
                if buffer := self._editor.buffer(self.path):
                    if not (changes := compute(buffer.text)) or await self._editor.splice(buffer, changes):
                        return True
                elif self.was_open:
                    return False
                else:
                    text = read_text(self.path, 64 << 20) if self.path.exists() else chat_text.NEW_FILE
                    for start, end, new in reversed(compute(text)):
                        text = text[:start] + new + text[end:]
                    write_private(self.path, text.encode(errors="replace"))
                    return True
        return False

    async def take_draft(self) -> str:
        """Empties the draft, and leaves the user's cursor under their heading."""
        taken = ""

        def cut(text: str) -> Sequence[Splice]:
            nonlocal taken
            start, end = chat_text.draft(text)
            taken = plain_lines(text[start:end])
            return [Splice(start, end, "")] if taken else []

        if not await self.edit(cut):
            raise UserError("The chat file is closed, or keeps changing. Send again.")
        return taken

    async def give_back(self, words: str) -> None:
        """Puts text at the end of the draft."""

        def append(text: str) -> Sequence[Splice]:
            eol = "\r\n" if "\r\n" in text else "\n"
            start, end = chat_text.draft(text)
            heading = "" if chat_text.input_heading(text) or start < end else f"\n\n{chat_text.YOU}"
            at = len(text.rstrip())
            return [Splice(at, len(text), f"{heading}\n\n{chat_text.defused(words)}\n".replace("\n", eol))]

        await self.edit(append)

    def hear(self, event: Event) -> None:
        match payload := event.payload:
            case events.TextDelta():
                start, self._stream = "" if self._stream else "\n\n", self._stream or Stream()
                self._queue(start + self._stream.feed(payload.text.lstrip("\n") if start else payload.text))
            case events.TurnInputReceived() | events.TurnSteerDrained():
                self.add(chat_text.prompt_block(payload.text))
            case events.TurnSteerDiscarded():
                self.add(remark("Your queued message was not sent. It is back in your draft."))
                self._spawn(lambda: self.give_back(payload.text))
            case events.TurnSteerQueued():
                if self._stream is None:
                    self.add(remark("Your message is queued for the next step."))
            case events.ToolStarted():
                self._titles[payload.tool_call_id], self._last_call = payload.title, payload.tool_call_id
                self.add(chat_text.call_line(payload.title))
            case events.ToolFinished():
                self._add_result(payload)
            case events.PermissionRequested():
                self._shown_diff = payload.diff
                self.add(chat_text.question_block(payload))
            case events.PermissionResolved():
                self.add(
                    remark(
                        "No longer asked."
                        if payload.withdrawn
                        else "Denied."
                        if payload.decision == "deny"
                        else "Allowed."
                    )
                )
            case events.TodosChanged(todos=[_, *_]):
                self.add("\n\n" + "\n".join(f"- [{MARKS[todo.status]}] {todo.content}" for todo in payload.todos))
            case events.TurnCompleted():
                self.add(
                    remark(f"Turn {payload.status}. {payload.error.message if payload.error else ''}")
                    * (payload.status != "completed")
                )
            case _:
                if words := _remark_on(payload, streaming=self._stream is not None):
                    self.add(remark(words))

    def _add_result(self, result: events.ToolFinished) -> None:
        title = self._titles.pop(result.tool_call_id, result.tool_name)
        if result.diff is None or result.diff != self._shown_diff:
            block = chat_text.result_block(result.tool_name, result.output, result.diff, is_error=result.is_error)
            self.add(chat_text.call_line(title) * bool(block and result.tool_call_id != self._last_call) + block)

    def _queue(self, text: str) -> None:
        self._pending += text
        if self._pending and self._flushed is None:
            self._flushed = anyio.Event()
            self._spawn(self._write_out)

    async def _write_out(self) -> None:
        failures = 0
        try:
            while self._pending and failures < FAILURES:
                sent, began = self._pending, anyio.current_time()
                failures += 1
                with suppress(UserError, OSError):
                    if await self.edit(partial(_inserting, sent)) or not self._editor.buffer(self.path):
                        self._pending, failures = self._pending[len(sent) :], 0
                if self._pending:
                    await anyio.sleep_until(began + EDIT_SECONDS)
        finally:
            flushed, self._flushed = self._flushed, None
            if flushed:
                flushed.set()


def _inserting(addition: str, text: str) -> Sequence[Splice]:
    return [chat_text.insertion(text, addition)]


def _remark_on(payload: events.Payload, *, streaming: bool) -> str:
    match payload:
        case events.Warned():
            return payload.message
        case events.ModelRetry():
            return f"{'The text above is withdrawn. ' * streaming}Retry {payload.attempt}: {payload.message}"
        case events.CompactionResult(state="completed"):
            return f"Compacted: {payload.pre_compact_token_count:,} tokens to {payload.post_compact_token_count:,}."
        case events.CompactFailed():
            return f"Compaction {payload.state}: {payload.reason}"
        case events.SubagentStopped():
            return f"A subagent ended: {payload.status}."
        case events.SubagentMessage():
            return f"From a subagent: {payload.text}"
        case _:
            return ""
