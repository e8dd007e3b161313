"""One chat file. The session's events stream into it, one versioned edit at a time, while the user goes on typing.

Until the editor opens it, it is written on disk. Once closed it is left alone: the log has what it misses.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread

from zagent_lsp.api import events
from zagent_lsp.base.decoding import plain_lines, read_text
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.storage import write_private
from zagent_lsp.frontends.lsp.editor import LspEditor
from zagent_lsp.frontends.lsp.plain import chat_text, markdown
from zagent_lsp.frontends.lsp.plain.narration import Narrator, remark
from zagent_lsp.history.entries import Entry
from zagent_lsp.ports.editor import Buffer
from zagent_lsp.workspace.diff import Splice

Spawn = Callable[[Callable[[], Awaitable[None]]], None]

EDIT_SECONDS = 0.25
"""Editors keep up with about four edits a second while the user types."""
FLUSH_SECONDS = 8
ATTEMPTS = 40
"""At one edit, when the user keeps typing first."""
REFUSALS = 3
"""In a row. Then the text waits until there is more of it."""
MAX_FILE_BYTES = 64 << 20


class Chat:
    def __init__(self, path: Path, editor: LspEditor, spawn: Spawn) -> None:
        self.path = path
        self.session_id: str | None = None
        self.was_open = False
        self.turnstile = anyio.Lock()
        """Held by whatever sends, so that two quick Sends do not take one draft twice."""
        self._editor, self._spawn = editor, spawn
        self._narrator = Narrator()
        self._editing = anyio.Lock()
        self._pending: list[str] = []
        self._is_writing = False
        self._flushed: anyio.Event | None = None

    @property
    def buffer(self) -> Buffer | None:
        return self._editor.buffer(self.path)

    @property
    def text(self) -> str:
        return self.buffer.text if self.buffer else ""

    def text_on_disk(self) -> str:
        return read_text(self.path, MAX_FILE_BYTES) if self.path.exists() else chat_text.NEW_FILE

    def on_event(self, payload: events.Payload) -> None:
        self._queue(self._narrator.tell(payload))
        if isinstance(payload, events.TurnSteerDiscarded):
            self._spawn(partial(self.add_to_draft, payload.text))
        elif isinstance(payload, events.TurnCompleted) and self._editor.capabilities.save:
            self._spawn(self._save)

    def remark(self, text: str) -> None:
        self._queue(self._narrator.interject(remark(text)))

    def catch_up(self, entries: Sequence[Entry]) -> None:
        self._queue(self._narrator.missed_by(plain_lines(chat_text.transcript(self.text)), entries))

    def forget_pending(self) -> None:
        self._pending.clear()

    async def flush(self) -> None:
        with anyio.move_on_after(FLUSH_SECONDS):
            if self._flushed:
                await self._flushed.wait()

    async def take_draft(self) -> str:
        """Empties the draft, and leaves the user's cursor under their heading."""
        taken = ""

        def cut(text: str) -> Splice | None:
            nonlocal taken
            start, end = chat_text.draft(text)
            taken = plain_lines(text[start:end])
            return Splice(start, end, "") if taken else None

        if not await self._edit(cut):
            raise UserError("The chat file is closed, or keeps changing. Send again.")
        return taken

    async def add_to_draft(self, words: str) -> None:
        if not await self._edit(lambda text: chat_text.add_to_draft(text, markdown.defused(words))):
            raise UserError(f"The chat file is closed, so this was not put in your draft: {words}")

    async def bind(self, session_id: str) -> None:
        self.session_id = session_id
        await self._edit(lambda text: chat_text.mark_session(text, session_id))

    def _queue(self, text: str) -> None:
        if not text or (self.was_open and not self.buffer):
            return
        self._pending.append(text)
        self._flushed = self._flushed or anyio.Event()
        if not self._is_writing:
            self._is_writing = True
            self._spawn(self._write_out)

    async def _write_out(self) -> None:
        refusals = 0
        try:
            while self._pending and refusals < REFUSALS:
                began = anyio.current_time()
                refusals = 0 if await self._write_pending() else refusals + 1
                if not self._pending:
                    self._note_flushed()
                await anyio.sleep_until(began + EDIT_SECONDS)
        finally:
            self._is_writing = False
            self._note_flushed()

    async def _write_pending(self) -> bool:
        buffer, addition = self.buffer, "".join(self._pending)
        self._pending.clear()

        def add(text: str) -> Splice | None:
            # A file that was closed and opened meanwhile has caught up from the log.
            return chat_text.add_to_transcript(text, addition) if buffer in (None, self.buffer) else None

        with suppress(UserError, OSError):
            if await self._edit(add):
                return True
        if buffer is self.buffer:
            self._pending.insert(0, addition)
        return False

    def _note_flushed(self) -> None:
        if flushed := self._flushed:
            self._flushed = None
            flushed.set()

    async def _edit(self, compute: Callable[[str], Splice | None]) -> bool:
        """`compute` runs again whenever the user has typed first."""
        async with self._editing:
            if not self.was_open and await self._edit_on_disk(compute):
                return True
            for _ in range(ATTEMPTS):
                if (buffer := self.buffer) is None:
                    break
                if (change := compute(buffer.text)) is None or await self._editor.splice(buffer, [change]):
                    return True
        return False

    async def _edit_on_disk(self, compute: Callable[[str], Splice | None]) -> bool:
        """False if the editor has opened the file meanwhile."""
        text = await anyio.to_thread.run_sync(self.text_on_disk)
        if self.was_open:
            return False
        if change := compute(text):
            data = (text[: change.start] + change.text + text[change.end :]).encode(errors="replace")
            await anyio.to_thread.run_sync(write_private, self.path, data)
        return True

    async def _save(self) -> None:
        """So that the editor does not ask about the chat when the user quits."""
        await self.flush()
        async with self._editing:
            if self.buffer:
                await self._editor.save(self.path)
