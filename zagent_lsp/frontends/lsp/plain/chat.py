"""One chat file. Its session's transcript streams into it, one versioned edit at a time, while the user goes on typing.

Until the editor opens it, it is written on disk. Once closed it is left alone, and catches up when it is opened.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread

from zagent_lsp.agent.session import Session
from zagent_lsp.api.transcript import AddItem, Draft, ReturnDraft, Status, TranscriptChanged, TurnEndItem
from zagent_lsp.base.decoding import plain_lines, read_text
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.storage import write_private
from zagent_lsp.frontends.background import Spawn
from zagent_lsp.frontends.lsp.editor import LspEditor, spliced
from zagent_lsp.frontends.lsp.plain import chat_text, markdown
from zagent_lsp.frontends.lsp.plain.draft_guard import DraftGuard
from zagent_lsp.frontends.lsp.plain.narration import Narrator
from zagent_lsp.ports.editor import Buffer
from zagent_lsp.workspace.diff import Splice

EDIT_SECONDS = 0.25
"""Editors keep up with about four edits a second while the user types."""
FLUSH_SECONDS = 8
MAX_ATTEMPTS = 40
"""At one edit, when the user keeps typing first."""
MAX_REFUSALS = 3
"""In a row. Then the text waits until there is more of it."""
MAX_FILE_BYTES = 64 << 20


class Chat:
    """A chat file, the session that it shows, and the text that waits to be written into it."""

    def __init__(self, path: Path, editor: LspEditor, spawn: Spawn) -> None:
        self.path = path
        self.session_id: str | None = None
        self.was_open = False
        self.guard = DraftGuard(path)
        self.send_lock = anyio.Lock()
        """Held by whatever sends, so that two quick Sends do not take one draft twice."""
        self._editor, self._spawn = editor, spawn
        self._session: Session | None = None
        self._narrator: Narrator | None = None
        """None until there is a session, and while the file is closed."""
        self._editing = anyio.Lock()
        self._pending: list[str] = []
        """An empty string stands for a change of the bookmark alone."""
        self._is_writing = False
        self._flushed: anyio.Event | None = None

    @property
    def buffer(self) -> Buffer | None:
        return self._editor.buffer(self.path)

    @property
    def text(self) -> str:
        return self.buffer.text if self.buffer else ""

    @property
    def status(self) -> Status | None:
        session = self._session
        return session.transcript.status if session and session.state != "ended" else None

    def text_on_disk(self) -> str:
        return read_text(self.path, MAX_FILE_BYTES) if self.path.exists() else chat_text.NEW_FILE

    async def follow(self, session: Session) -> None:
        """Shows that session from now on, starting with what the file lacks."""
        if session is self._session:
            return
        if self._session:
            self._session.transcript.unsubscribe(self._on_changes)
        self._narrator = None
        snapshot = await session.transcript.subscribe(self._on_changes)
        self._session, self.session_id = session, session.id
        self.catch_up()
        for draft in snapshot.drafts:
            self._hand_back(draft)

    def catch_up(self) -> None:
        """Starts again from the file's bookmark."""
        self.pause()
        if self._session and (self.buffer or not self.was_open):
            transcript, text = self._session.transcript, self.text
            self._narrator = Narrator(transcript.status)
            if missed := self._narrator.catch_up(transcript.items, chat_text.bookmark_of(text), text):
                self._queue(missed)

    def pause(self) -> None:
        self._narrator = None
        self._pending.clear()

    def remark(self, text: str) -> None:
        if self._narrator:
            self._queue(self._narrator.remark(text))

    async def flush(self) -> None:
        with anyio.move_on_after(FLUSH_SECONDS):
            if self._flushed:
                await self._flushed.wait()

    async def take_draft(self) -> str:
        """Empties the draft, and leaves the user's cursor under their heading."""
        taken = ""

        def cut(text: str) -> list[Splice]:
            nonlocal taken
            start, end = chat_text.draft(text)
            taken = plain_lines(text[start:end])
            return [Splice(start, end, "")] if taken else []

        if not await self._edit(cut):
            raise UserError("The chat file is closed, or keeps changing. Send again.")
        return taken

    async def add_to_draft(self, words: str) -> None:
        if not await self._edit(lambda text: [chat_text.add_to_draft(text, markdown.escaped(words))]):
            raise UserError(f"The chat file is closed, so this was not put in your draft: {words}")

    async def bind(self, session: Session) -> None:
        """For a file whose name or first line gives no session, or another."""
        await self.follow(session)
        await self._edit(lambda text: [chat_text.mark_session(text, session.id)])

    def _on_changes(self, changed: TranscriptChanged) -> None:
        if narrator := self._narrator:
            before = narrator.bookmark
            if (text := narrator.narrate(changed.changes)) or narrator.bookmark != before:
                self._queue(text)
        for change in changed.changes:
            match change:
                case ReturnDraft(draft=draft):
                    self._hand_back(draft)
                case AddItem(item=TurnEndItem()) if self._editor.capabilities.save:
                    self._spawn(self._save)
                case _:
                    pass

    def _hand_back(self, draft: Draft) -> None:
        if draft.text:
            self._spawn(partial(self.add_to_draft, draft.text))

    def _queue(self, text: str) -> None:
        self._pending.append(text)
        self._flushed = self._flushed or anyio.Event()
        if not self._is_writing:
            self._is_writing = True
            self._spawn(self._write_out)

    async def _write_out(self) -> None:
        refusals = 0
        try:
            while self._pending and refusals < MAX_REFUSALS:
                began = anyio.current_time()
                refusals = 0 if await self._write_pending() else refusals + 1
                if not self._pending:
                    self._note_flushed()
                await anyio.sleep_until(began + EDIT_SECONDS)
        finally:
            self._is_writing = False
            self._note_flushed()

    async def _write_pending(self) -> bool:
        if (narrator := self._narrator) is None:
            return True
        addition, bookmark = "".join(self._pending), narrator.bookmark
        self._pending.clear()

        def add(text: str) -> list[Splice]:
            # A file that was opened meanwhile has caught up by itself.
            return chat_text.add_to_transcript(text, addition, bookmark) if narrator is self._narrator else []

        with suppress(UserError, OSError):
            if await self._edit(add):
                return True
        if narrator is self._narrator:
            self._pending.insert(0, addition)
        return False

    def _note_flushed(self) -> None:
        if flushed := self._flushed:
            self._flushed = None
            flushed.set()

    async def _edit(self, compute: Callable[[str], Sequence[Splice]]) -> bool:
        """`compute` runs again whenever the user has typed first."""
        async with self._editing:
            if not self.was_open and await self._edit_on_disk(compute):
                return True
            for _ in range(MAX_ATTEMPTS):
                if (buffer := self.buffer) is None:
                    break
                if not (splices := compute(buffer.text)) or await self._editor.splice(buffer, splices):
                    return True
        return False

    async def _edit_on_disk(self, compute: Callable[[str], Sequence[Splice]]) -> bool:
        """False if the editor has opened the file meanwhile."""
        text = await anyio.to_thread.run_sync(self.text_on_disk)
        if self.was_open:
            return False
        if splices := compute(text):
            await anyio.to_thread.run_sync(write_private, self.path, spliced(text, splices).encode(errors="replace"))
        return True

    async def _save(self) -> None:
        """So that the editor does not ask about the chat when the user quits."""
        await self.flush()
        async with self._editing:
            if self.buffer:
                await self._editor.save(self.path)
