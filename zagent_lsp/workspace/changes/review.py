"""Lists a session's unreviewed hunks, and plans how to keep or reject some of them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.api.events import ReviewChanged
from zagent_lsp.api.review import FileStatus, LineStart, ReviewFile, ReviewHunk, ReviewRange, Selection, change_kind
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.text import clean_text
from zagent_lsp.ports.changes import FileEvent, FileEvents, Made, Rejection
from zagent_lsp.ports.editor import Buffer, BufferEvent
from zagent_lsp.ports.facts import FileChange, KeptHunks
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.process.repository import Repository, find_repository
from zagent_lsp.workspace.changes import hunks, versions
from zagent_lsp.workspace.changes.baseline import Fold, Unreviewed
from zagent_lsp.workspace.changes.hunks import PendingHunk, text_of
from zagent_lsp.workspace.changes.versions import Version
from zagent_lsp.workspace.files import SessionFiles

TYPING_PAUSE_SECONDS = 0.25


@dataclass(eq=False, slots=True)
class _File:
    """One changed file, and what was last worked out for it."""

    path: Path
    fold: Fold
    repository: Repository | None
    events: Sequence[FileEvent] = ()
    head: str | None = None
    now: Version | None = None
    computed_for: object = None
    state: Unreviewed | None = None
    listed: ReviewFile | None = None


class Review:
    """The `Reviewer` of one session. A file is worked out again only if its events, its text or HEAD have changed."""

    def __init__(self, files: SessionFiles, events: FileEvents) -> None:
        self._workspace, self._snapshots, self._commits = files.workspace, files.snapshots, files.commits
        self._session, self._events = files.session, events
        self._files: dict[str, _File] = {}
        self._lock = anyio.Lock()
        self._last_listed: Sequence[ReviewFile] | None = None
        self._buffer_changed = anyio.Event()

    async def files(self) -> Sequence[ReviewFile]:
        if self._last_listed is None:
            self._last_listed = []
            self._session.spawn(self._follow_buffers)
        async with self._lock:
            await self._refresh()
            self._last_listed = [file.listed for _, file in sorted(self._files.items()) if file.listed]
            return self._last_listed

    async def plan_keep(self, selection: Selection) -> Sequence[KeptHunks]:
        async with self._lock:
            while True:
                await self._refresh()
                chosen = list(self._select(selection))
                kept = await anyio.to_thread.run_sync(self._keep_all, chosen)
                # A change that was logged meanwhile would be kept unseen.
                if all(len(file.events) == len(self._events[str(file.path)]) for file, _, _ in chosen):
                    return kept

    async def plan_reject(self, selection: Selection) -> tuple[Sequence[Rejection], Sequence[str]]:
        async with self._lock:
            await self._refresh()
            named, conflicts, chosen = set(selection.hunk_ids or ()), [], []
            for file, state, ids in self._select(selection):
                if blocked := {hunk.id for hunk in state.hunks if _is_entangled(hunk, selection)} & (ids - named):
                    conflicts.append(str(file.path))
                if ids - blocked:
                    chosen.append((file, state, ids - blocked))
            return await anyio.to_thread.run_sync(lambda: [self._reject(*choice) for choice in chosen]), conflicts

    async def _follow_buffers(self) -> None:
        """Once the list has been asked for: reports, at each pause in the typing, that it has changed."""
        self._workspace.listeners.append(self._on_buffer_event)
        try:
            while True:
                await self._buffer_changed.wait()
                while self._buffer_changed.is_set():
                    self._buffer_changed = anyio.Event()
                    await anyio.sleep(TYPING_PAUSE_SECONDS)
                known = self._last_listed
                if await self.files() != known:
                    self._session.publish(ReviewChanged())
        finally:
            self._workspace.listeners.remove(self._on_buffer_event)

    def _on_buffer_event(self, _: BufferEvent, buffer: Buffer) -> None:
        if (file := self._files.get(str(buffer.path))) and file.fold.state:
            self._buffer_changed.set()

    async def _refresh(self) -> None:
        counted = {path: tuple(file_events) for path, file_events in self._events.items()}
        stale = await anyio.to_thread.run_sync(self._find_stale, counted)
        for file, _ in stale:
            try:
                file.now, _ = await versions.read_present(self._workspace, file.path, "")
            except (ToolError, OSError):
                file.now = Version(None)
        if stale:
            await anyio.to_thread.run_sync(self._compute, stale)

    def _find_stale(self, events: FileEvents) -> list[tuple[_File, object]]:
        heads: dict[Repository | None, str | None] = {}
        repositories: dict[Path, Repository | None] = {}
        stale: list[tuple[_File, object]] = []
        for name, file_events in events.items():
            file = self._files.get(name) or _File(Path(name), Fold(self._snapshots), None)
            self._files[name], file.events = file, file_events
            if file.fold.state is None and file.fold.count == len(file_events):
                continue
            if file.repository is None:
                if file.path.parent not in repositories:
                    repositories[file.path.parent] = find_repository(file.path.parent)
                file.repository = repositories[file.path.parent]
            if file.repository not in heads:
                heads[file.repository] = self._commits.head(file.repository)
            file.head = heads[file.repository]
            key = (len(file_events), file.head, self._workspace.version_of(file.path), versions.mode_of(file.path))
            if key != file.computed_for:
                stale.append((file, key))
        return stale

    def _compute(self, stale: Sequence[tuple[_File, object]]) -> None:
        blobs = self._read_commits([file for file, _ in stale])
        for file, key in stale:

            def committed(head: str | None, file: _File = file) -> Version | None:
                return Version.of_bytes(blobs[file, head]) if (file, head) in blobs else None

            file.fold.advance(file.events, committed)
            state = file.fold.state and file.fold.state.after_user(file.now)
            state = state and state.after_commit(file.head, committed)
            if state and not state.hunks and state.modes and state.modes[1] != versions.mode_of(file.path):
                state = None
            file.listed = self._listed(file, state) if state else None
            file.state, file.computed_for = state, key

    def _listed(self, file: _File, state: Unreviewed) -> ReviewFile:
        buffer = self._workspace.editor.buffer(file.path) if self._workspace.editor else None
        status = change_kind(existed=bool(state.original), exists=bool(state.latest))
        # Most typing moves no hunk.
        if file.listed and file.state and state.hunks and state.hunks == file.state.hunks:
            listed = file.listed.hunks
        else:
            listed = tuple(map(_listed_hunk, state.hunks)) or (_whole_file_hunk(file.path, state, status),)
        return ReviewFile(clean_text(str(file.path)), buffer.uri if buffer else file.path.as_uri(), status, listed)

    def _read_commits(self, files: Sequence[_File]) -> dict[tuple[_File, str | None], bytes]:
        """Each file in each commit that its fold will meet. git runs only where HEAD has moved."""
        wanted: dict[Path, dict[str, tuple[_File, str]]] = {}
        for file in files:
            heads = {event.fact.head for event in file.fold.pending(file.events) if isinstance(event, Made)}
            heads |= {file.head, file.fold.state.head} if file.fold.state else {file.head}
            if file.repository and len(heads) > 1 and file.path.is_relative_to(top := file.repository.top):
                inside = file.path.relative_to(top).as_posix()
                wanted.setdefault(top, {}).update({f"{head}:{inside}": (file, head) for head in heads if head})
        return {names[name]: data for top, names in wanted.items() for name, data in self._commits.blobs(top, names)}

    def _select(self, selection: Selection) -> Iterator[tuple[_File, Unreviewed, set[str]]]:
        """Each file that has selected hunks, with their ids."""
        known = {hunk.id for file in self._files.values() if file.listed for hunk in file.listed.hunks}
        named, paths = set(selection.hunk_ids or ()), set(map(_as_logged, selection.paths or ()))
        if unknown := named - known:
            raise UserError(
                f"Hunk {min(unknown)[:40]!r} has changed, or has already been reviewed. Nothing was done: look again."
            )
        selects_all = selection.hunk_ids is None and selection.paths is None
        for name, file in sorted(self._files.items()):
            if file.listed and file.state:
                ids = {hunk.id for hunk in file.listed.hunks if selection.turn_id in (None, hunk.turn_id)}
                if ids := ids if selects_all or name in paths else ids & named:
                    yield file, file.state, ids

    def _keep_all(self, chosen: Sequence[tuple[_File, Unreviewed, set[str]]]) -> list[KeptHunks]:
        return [self._keep(*choice) for choice in chosen]

    def _keep(self, file: _File, state: Unreviewed, ids: set[str]) -> KeptHunks:
        if len(ids) >= len(state.hunks):
            return KeptHunks(str(file.path))
        text = self._snapshots.put(text_of(state.lines).encode(errors="replace"), file.path)
        return KeptHunks(str(file.path), text, tuple((hunk.start, hunk.end) for hunk in state.hunks if hunk.id in ids))

    def _reject(self, file: _File, state: Unreviewed, ids: set[str]) -> Rejection:
        assert file.listed
        listed = replace(file.listed, hunks=tuple(hunk for hunk in file.listed.hunks if hunk.id in ids))
        rejected = [hunk for hunk in state.hunks if hunk.id in ids]
        is_whole = len(rejected) == len(state.hunks)
        lines = hunks.without(state.lines, rejected)
        restores_original = lines == hunks.lines_of(state.original.text if state.original else None)
        if not state.is_text or (is_whole and restores_original and not state.has_user_edits):
            # The logged changes know the bytes, the mode and the folders too.
            changes = state.changes
        else:
            changes = tuple(self._changes_from(file.path, state, lines, is_whole=is_whole))
        return Rejection(listed, changes, state.change_ids if is_whole else ())

    def _changes_from(self, path: Path, state: Unreviewed, lines: list[str], *, is_whole: bool) -> Iterator[FileChange]:
        """Changes that would have led from `lines` to the present file."""
        removal = state.changes[-1] if state.latest is None else None
        now = versions.stored_version(self._snapshots, removal, removal.before) if removal else state.latest
        present = (now.text if now else None) or ""
        if is_whole and state.original is None and not lines:
            change = versions.text_change(self._snapshots, path, None, present)
            yield replace(change, new_folders=state.changes[0].new_folders)
            return
        changes_end = is_whole or lines[-1:] != hunks.lines_of(present)[-1:]
        model = (state.original.text if changes_end and state.original else None) or present or "\n"
        text = text_of(lines) if model.endswith("\n") else text_of(lines).removesuffix("\n")
        change = versions.text_change(self._snapshots, path, text, present)
        mode, new_mode = state.modes if is_whole and state.modes else (None, None)
        yield replace(change, mode=mode, new_mode=new_mode)
        if removal:
            yield removal


def _as_logged(path: str) -> str:
    """The log names a file by its real folder. A link is itself a file that can change."""
    with suppress(ValueError):
        return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return path


def _is_entangled(hunk: PendingHunk, selection: Selection) -> bool:
    """Rejecting it would also drop the user's typing, or the work of a turn that is not selected."""
    return hunk.edited or (selection.turn_id is not None and len(hunk.turn_ids) > 1)


def _listed_hunk(hunk: PendingHunk) -> ReviewHunk:
    lines = ReviewRange(LineStart(hunk.start, 0), LineStart(hunk.end, 0))
    before, after = clean_text(text_of(hunk.before)), clean_text(text_of(hunk.after))
    return ReviewHunk(hunk.id, hunk.turn_ids[-1], lines, before, after, hunk.edited)


def _whole_file_hunk(path: Path, state: Unreviewed, status: FileStatus) -> ReviewHunk:
    shown = state.latest or state.original
    if shown and shown.link is not None:
        summary = f"Link to {clean_text(shown.link)} {status}"
    elif not state.is_text and state.original != state.latest:
        summary = f"{'Binary file' if shown and shown.text is None else 'File'} {status}"
    elif status != "modified":
        summary = f"Empty file {status}"
    elif state.modes:
        summary = "Mode {:o} to {:o}".format(*state.modes)
    else:
        summary = "Line ends, encoding or final newline changed"
    start = LineStart(0, 0)
    name = hunks.hunk_id(str(path), state.change_ids, state.changes[-1].after)
    return ReviewHunk(name, state.turn_ids[-1], ReviewRange(start, start), "", "", summary=summary)
