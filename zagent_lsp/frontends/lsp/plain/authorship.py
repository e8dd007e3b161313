"""Tracks which lines the agent wrote, and for which prompt.

Lines are known by a hash of their text, so typing around them does no harm, and a line that the user changes
becomes theirs.
"""

from array import array
from collections import deque
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.api import events
from zagent_lsp.api.events import Event
from zagent_lsp.app.application import App
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.frontends.background import Spawn
from zagent_lsp.frontends.lsp.documents import DocumentStore
from zagent_lsp.ports.editor import Buffer

MAX_CHANGES = 200
"""For each file."""
MAX_BYTES, BYTES_PER_CHANGE, BYTES_PER_LINE = 2 << 20, 1000, 16
"""For all files, roughly. The file that has been left alone longest loses its changes first."""
TURNS_RESTORED = 20
PROMPT_CHARACTERS = 500


class Author(NamedTuple):
    session_id: str
    turn_id: str
    prompt: str


class Change(NamedTuple):
    author: Author
    lines: Sequence[int]
    """The hash of each added line."""
    contexts: Sequence[int]
    """The hash of each together with the lines before and after it."""

    @property
    def size(self) -> int:
        return BYTES_PER_CHANGE + BYTES_PER_LINE * len(self.lines)


class Authorship:
    """The lines that the agent added to each file, for hover and for the code action that undoes a turn."""

    def __init__(self, app: App, documents: DocumentStore, spawn: Spawn) -> None:
        self._app, self._documents, self._spawn = app, documents, spawn
        self._changes: dict[Path, deque[Change]] = {}
        """The file that changed last comes last."""
        self._size = 0
        self._authors: dict[str, Author] = {}
        """By session, the turn that is running or ran last."""

    def on_event(self, event: Event) -> None:
        match payload := event.payload:
            case events.TurnInputReceived():
                self._authors[event.session_id] = _author(event.session_id, event.turn_id or "", payload.text)
            case events.FileChanged():
                author = self._authors.get(event.session_id)
                if author and author.turn_id == event.turn_id:
                    self._note(Path(payload.path), payload.diff, author)
            case events.RewindTriggered():
                self._forget_undone(event, payload)
            case events.SessionEnded():
                self._authors.pop(event.session_id, None)
            case events.SessionResumed():
                self._spawn(partial(self._restore, event.session_id))
            case _:
                pass

    def of(self, buffer: Buffer, number: int) -> Author | None:
        """A line that occurs more than once has to have its neighbours too."""
        if buffer.path not in self._changes:
            return None
        line = self._documents.line(buffer, number)
        candidates = [change for change in reversed(self._changes[buffer.path]) if hash(line) in change.lines]
        if not candidates:
            return None
        before = self._documents.line(buffer, number - 1) if number else ""
        context = hash((before, line, self._documents.line(buffer, number + 1)))
        if exact := next((change for change in candidates if context in change.contexts), None):
            return exact.author
        return candidates[0].author if _is_unique(line, buffer.text) else None

    def _note(self, path: Path, diff: str, author: Author) -> None:
        rows = ["@", *(row.removesuffix("\r") for row in diff.split("\n")[2:] if row[:1] in ("+", " ", "@")), "@"]
        lines, contexts = array("q"), array("q")
        for before, row, after in zip(rows, rows[1:], rows[2:], strict=False):
            if row.startswith("+") and row[1:].strip():
                lines.append(hash(row[1:]))
                contexts.append(hash((_text(before), row[1:], _text(after))))
        if lines:
            self._remember(path.resolve(), Change(author, lines, contexts))

    def _remember(self, path: Path, change: Change) -> None:
        self._changes[path] = changes = self._changes.pop(path, deque())
        changes.append(change)
        self._size += change.size
        if len(changes) > MAX_CHANGES:
            self._forget(path, changes[0])
        while self._size > max(MAX_BYTES, change.size):
            oldest = next(iter(self._changes))
            self._forget(oldest, self._changes[oldest][0])

    def _forget(self, path: Path, change: Change) -> None:
        self._changes[path].remove(change)
        self._size -= change.size
        if not self._changes[path]:
            del self._changes[path]

    def _forget_undone(self, event: Event, rewind: events.RewindTriggered) -> None:
        turns = self._app.session(event.session_id).turn_ids
        # What `/undo` itself writes back is the user's old text, not the agent's.
        undone = {rewind.target_turn_id, event.turn_id}
        if rewind.scope != "undo" and rewind.target_turn_id in turns:
            undone.update(turns[turns.index(rewind.target_turn_id) :])
        for path in (Path(name).resolve() for name in rewind.files):
            for change in list(self._changes.get(path, ())):
                if change.author.turn_id in undone:
                    self._forget(path, change)

    async def _restore(self, session_id: str) -> None:
        if (session := self._app.sessions.get(session_id)) is None:
            return
        prompts = session.prompts
        for turn_id in session.undoable_turn_ids[-TURNS_RESTORED:]:
            author = _author(session_id, turn_id, prompts.get(turn_id, ""))
            for file in await session.changes(turn_id):
                self._note(Path(file.path), file.diff, author)


def _author(session_id: str, turn_id: str, prompt: str) -> Author:
    return Author(session_id, turn_id, head_and_tail(prompt, PROMPT_CHARACTERS))


def _text(row: str) -> str:
    return "" if row.startswith("@") else row[1:]


def _is_unique(line: str, text: str) -> bool:
    padded, whole = f"\n{text}\n", f"\n{line}\r" if "\r" in text else f"\n{line}\n"
    return padded.find(whole) == padded.rfind(whole)
