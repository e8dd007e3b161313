"""Review for an editor with no plugin: hunks are hint diagnostics, with code actions and the old text on hover."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from zagent_lsp.api import events
from zagent_lsp.api.review import ReviewFile, ReviewHunk
from zagent_lsp.api.wording import fenced
from zagent_lsp.app.application import App
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.frontends.background import Spawn
from zagent_lsp.frontends.lsp.documents import DocumentStore
from zagent_lsp.frontends.lsp.plain.actions import ActionOffer
from zagent_lsp.frontends.lsp.plain.diagnostics import SOURCE, DiagnosticPublisher
from zagent_lsp.frontends.lsp.protocol import Position, Range
from zagent_lsp.ports.editor import Buffer, BufferEvent
from zagent_lsp.workspace.workspace import Workspace

HINT = 4
MAX_HINTS = 2000
MAX_HOVER_CHARACTERS = 4000
EVERYTHING = "all"
RELOAD = "The agent has changed this file on disk. Reload it to review the changes."


class HunkHints:
    """Keeps the unreviewed hunks of all open sessions at hand, so that few requests have to wait for them."""

    def __init__(
        self,
        app: App,
        workspace: Workspace,
        documents: DocumentStore,
        publisher: DiagnosticPublisher,
        uri_of: Callable[[Path], str],
        spawn: Spawn,
    ) -> None:
        self._app, self._workspace, self._documents, self._publisher = app, workspace, documents, publisher
        self._uri_of, self._spawn = uri_of, spawn
        self._by_session: dict[str, Sequence[ReviewFile]] = {}
        self._by_path: dict[Path, list[ReviewHunk]] = {}
        self._outdated_sessions: set[str] = set()
        self._is_listing = False
        self._typed_in: set[Path] = set()
        self._behind: set[Path] = set()
        """The files whose buffer shows older text than the hunks refer to."""
        workspace.listeners.append(self._on_buffer_event)

    def on_event(self, event: events.Event) -> None:
        triggers = events.ReviewChanged | events.SessionResumed | events.SessionEnded
        # A commit in a terminal sends no event, so the end of a turn is a time to look again too.
        if isinstance(event.payload, triggers | events.TurnCompleted):
            self._outdated_sessions.add(event.session_id)
            if not self._is_listing:
                self._is_listing = True
                self._spawn(self._list)

    async def catch_up(self, buffer: Buffer) -> None:
        """`review_changed` waits for a pause in typing. Until then, a line number could mean another hunk."""
        if buffer.path not in self._typed_in:
            return
        version = buffer.version
        for session_id, files in list(self._by_session.items()):
            if any(Path(file.path) == buffer.path for file in files):
                await self._list_session(session_id)
        self._index()
        if buffer.version == version:
            self._typed_in.discard(buffer.path)

    def actions(self, buffer: Buffer, where: Range) -> Iterator[ActionOffer]:
        if not (here := self._at(buffer, where.start.line, where.end.line - _ends_before_line(where))):
            return
        ids, these = (
            ",".join(hunk.id for hunk in here),
            "this change" if len(here) == 1 else f"these {len(here)} changes",
        )
        targets = [(these, ids)]
        if len(self._by_path[buffer.path]) > len(here):
            targets.append(("all changes in this file", buffer.uri))
        if len(self._by_path) > 1:
            targets.append((f"all changes in {len(self._by_path)} files", EVERYTHING))
        for what, target in targets:
            yield ActionOffer(f"Keep {what}", "zagent.keep", (target,))
            yield ActionOffer(f"Reject {what}", "zagent.reject", (target,))

    def hover(self, buffer: Buffer, line: int) -> str:
        """Markdown. Empty outside a hunk."""
        parts = []
        for hunk in self._at(buffer, line, line):
            old = fenced(head_and_tail(hunk.before, MAX_HOVER_CHARACTERS), buffer.path.suffix.removeprefix("."))
            parts.append(f"{_summary(hunk)}. It was:\n\n{old}" if hunk.before else f"{_summary(hunk)}.")
        return "\n\n".join(parts)

    def _at(self, buffer: Buffer, first: int, last: int) -> list[ReviewHunk]:
        if buffer.path in self._behind:
            return []
        last_line = buffer.text.count("\n", 0, len(buffer.text) - 1)
        return [
            hunk
            for hunk in self._by_path.get(buffer.path, ())
            # Lines that were removed from the end show on the last line.
            if min(hunk.range.start.line, last_line) <= last
            and first < max(hunk.range.end.line, hunk.range.start.line + 1)
        ]

    async def _list(self) -> None:
        try:
            while self._outdated_sessions:
                await self._list_session(self._outdated_sessions.pop())
        finally:
            self._is_listing = False
        self._index()

    async def _list_session(self, session_id: str) -> None:
        session = self._app.sessions.get(session_id)
        self._by_session[session_id] = await session.review() if session else ()
        if session_id not in self._app.sessions:
            del self._by_session[session_id]

    def _index(self) -> None:
        # A fork has the hunks of its original, under the same ids.
        unique: dict[Path, dict[str, ReviewHunk]] = {}
        for files in self._by_session.values():
            for file in files:
                unique.setdefault(Path(file.path), {}).update({hunk.id: hunk for hunk in file.hunks})
        self._by_path = {path: list(hunks.values()) for path, hunks in unique.items()}
        self._publish()

    def _on_buffer_event(self, event: BufferEvent, buffer: Buffer) -> None:
        if buffer.path in self._by_path and event == "changed":
            self._typed_in.add(buffer.path)
        if buffer.path in self._by_path and (event != "changed" or buffer.path in self._behind):
            self._publish()

    def _publish(self) -> None:
        states = (self._workspace.buffer_state(path) for path in self._by_path)
        self._behind = {
            state.buffer.path for state in states if state and state.state == "behind" and state.on_disk is not None
        }
        hints: dict[str, list[dict[str, Any]]] = {}
        room = MAX_HINTS
        for path, hunks in self._by_path.items():
            if path in self._behind:
                hints[self._uri_of(path)] = [_hint(Range(Position(0, 0), Position(1, 0)), RELOAD)]
            elif room > 0:
                hints[self._uri_of(path)] = [_hint(self._range_of(hunk), _summary(hunk)) for hunk in hunks[:room]]
                room -= len(hunks)
        self._publisher.show("hunks", hints)

    def _range_of(self, hunk: ReviewHunk) -> Range:
        start = Position(hunk.range.start.line, 0)
        last_line = hunk.after.removesuffix("\n").rpartition("\n")[2]
        return Range(
            start, Position(hunk.range.end.line - 1, self._documents.width(last_line)) if hunk.after else start
        )


def _ends_before_line(where: Range) -> int:
    """1 for a selection that ends at the start of a line, and so does not hold it."""
    return int(where.end.character == 0 and where.end.line > where.start.line)


def _hint(where: Range, message: str) -> dict[str, Any]:
    return {"range": where, "severity": HINT, "source": SOURCE, "message": message}


def _summary(hunk: ReviewHunk) -> str:
    added, removed = hunk.after.count("\n"), hunk.before.count("\n")
    return f"Unreviewed change: {hunk.summary or f'+{added} -{removed}'}"
