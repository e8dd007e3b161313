"""A session's access to files. Every change that it makes is published as an event and logged for undo."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import anyio
import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.api.events import FileChanged, ReviewChanged, Warned
from zagent_lsp.api.results import ChangedFile
from zagent_lsp.base.messages import Image
from zagent_lsp.base.paths import real_path
from zagent_lsp.base.text import clean_text
from zagent_lsp.history.log import LogError
from zagent_lsp.ports.changes import Restored
from zagent_lsp.ports.facts import FileChange
from zagent_lsp.ports.files import Ask
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace import disk, listing, viewing
from zagent_lsp.workspace.buffer_state import BufferState, normalize_text, plain_text
from zagent_lsp.workspace.changes import undo, versions
from zagent_lsp.workspace.changes.commits import Commits
from zagent_lsp.workspace.changes.store import Snapshots
from zagent_lsp.workspace.diff import unified
from zagent_lsp.workspace.read_tracker import ReadTracker
from zagent_lsp.workspace.saving import BufferSaver, looks_typed
from zagent_lsp.workspace.unsaved import UnsavedEdits
from zagent_lsp.workspace.workspace import Changed, Rewrite, UserActionRequiredError, Workspace, sized

T = TypeVar("T")

GRACE_SECONDS = 2
ROLLBACK_TIMEOUT_SECONDS = 20


class Edited(NamedTuple):
    created: bool
    diff: str
    external_changes: str
    """What had changed in the file before the edit, unseen by the model."""
    before: str | None
    """The text that was edited, with LF line ends and no byte order mark. None if the file is new."""
    after: str


async def run_shielded(work: Callable[[], Awaitable[T]]) -> T:
    """Runs `work`, and lets it go on for a moment after a cancel, so that a change under way is recorded for undo."""
    outcome: list[T | Exception] = []
    scope, done = anyio.CancelScope(shield=True), anyio.Event()

    async def run() -> None:
        with scope:
            try:
                outcome.append(await work())
            except Exception as error:
                outcome.append(error)
        done.set()

    await anyio.lowlevel.checkpoint_if_cancelled()
    async with anyio.create_task_group() as group:
        group.start_soon(run)
        try:
            await done.wait()
        finally:
            scope.deadline = anyio.current_time() + GRACE_SECONDS
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    return outcome[0]


class SessionFiles:
    """Reads, edits and saves files for one session or subagent. It implements the `Files` port."""

    def __init__(
        self,
        workspace: Workspace,
        session: SessionHandle,
        ripgrep: Callable[[], str | None],
        snapshots: Snapshots,
        commits: Commits,
        parent: "SessionFiles | None" = None,
    ) -> None:
        self.workspace, self.session, self.ripgrep = workspace, session, ripgrep
        self.reads = ReadTracker(workspace, lambda path: session.policy.reads.visibility(path))
        self.snapshots, self.commits = snapshots, commits
        self.unsaved: UnsavedEdits = (
            parent.unsaved if parent else UnsavedEdits(workspace, self.snapshots, session.folder, session.id)
        )
        self.saving = BufferSaver(workspace, session, self.unsaved, self.name, self._record_format_on_save)
        self._stale_buffers: WeakKeyDictionary[BufferState, str | None] = WeakKeyDictionary()
        self._home = session.cwd.resolve()
        self._finder = listing.Finder()

    @property
    def roots(self) -> list[Path]:
        return listing.outermost([self._home, *(root.resolve() for root in self.session.roots)], self._home)

    def locate(self, given: str) -> Path:
        """Absolute, with links not resolved, as permissions want it."""
        if not given.strip() or "\0" in given or len(given) > 4096:
            raise ToolError("That is not a path. Give one that is absolute, or relative to the working folder.")
        return self.session.cwd / os.path.expanduser(given)

    def name(self, path: Path) -> str:
        """For people and for the model."""
        base = next((folder for folder in (self._home, self.session.cwd) if path.is_relative_to(folder)), None)
        return clean_text(path.relative_to(base).as_posix() if base else str(path))

    def may_quote(self, path: Path) -> bool:
        return self.reads.may_quote(path)

    def exists(self, path: Path) -> bool:
        if os.path.exists(path):
            return True
        buffer_state = self.workspace.buffer_state(real_path(path))
        return buffer_state is not None and buffer_state.is_modified

    async def attach(self, path: Path, lines: tuple[int, int] | None = None, *, approved: bool = False) -> str | Image:
        return await viewing.attach(self, path, lines, [path] if approved else [])

    async def check_editable(self, path: Path) -> None:
        """Raises `ToolError` if the file's buffer cannot take an edit. `path` is real."""
        if buffer_state := self.workspace.buffer_state(path):
            with self._warn_if_blocked():
                await self.workspace.check_editable(buffer_state, self.name(path))

    async def edit(self, given: Path, rewrite: Rewrite, journal: list[FileChange] | None = None) -> Edited:
        """Changes or creates one file. Its undo record is also added to `journal`."""
        path = real_path(given)
        async with self.changing([path], journal) as made:
            edited = await run_shielded(lambda: self._edit(path, rewrite, made))
        if edited.diff:
            await self._reload_or_warn(path)
        return edited

    @asynccontextmanager
    async def changing(
        self, paths: Iterable[Path], journal: list[FileChange] | None
    ) -> AsyncIterator[list[FileChange]]:
        """Locks the paths, and gives the list to pass to `record`. What cannot be logged for undo is taken back."""
        made: list[FileChange] = []
        try:
            async with self.workspace.locked(paths):
                with self._warn_if_blocked():
                    yield made
        except LogError:
            await self.roll_back(made)
            made.clear()
            raise
        finally:
            if journal is not None:
                journal += made

    def record(self, changes: Sequence[FileChange], made: list[FileChange]) -> None:
        """Logs changes for undo."""
        made += changes
        for change in changes:
            self.session.record(change)
        self.session.root.publish(ReviewChanged())

    async def roll_back(self, changes: Sequence[FileChange]) -> set[str]:
        """Takes back the changes of a call that failed or was cancelled. Returns the paths that stay changed."""
        with anyio.move_on_after(ROLLBACK_TIMEOUT_SECONDS, shield=True):
            return set((await self.revert(changes, dry_run=False)).conflicts)
        return {change.path for change in changes}

    def announce(
        self,
        path: Path,
        kind: Literal["created", "modified", "deleted", "moved"],
        diff: str,
        origin: Path | None = None,
    ) -> None:
        moved_from = clean_text(str(origin)) if origin else None
        self.session.publish(FileChanged(clean_text(str(path)), path.as_uri(), kind, clean_text(diff), moved_from))

    async def external_changes(self) -> Sequence[str]:
        await self.workspace.refresh()
        return [*await self.saving.notes(), *await self.reads.external_changes()]

    async def save(self) -> None:
        await self.saving.before_disk_use(None)

    @asynccontextmanager
    async def on_disk(self, ask: Ask | None = None) -> AsyncIterator[Sequence[str]]:
        notes = await self.saving.before_disk_use(ask)
        try:
            yield notes
        finally:
            for buffer_state in self.workspace.buffer_states():
                await self.workspace.reload_if_behind(buffer_state)

    async def revert(self, changes: Sequence[FileChange], *, dry_run: bool) -> Restored:
        unsaved = await self.unsaved.pending()
        undoing = undo.Undo(self.workspace, self.snapshots, self.name, self.announce, self.saving.track)
        reverted = await undoing.revert(changes, dry_run=dry_run)
        if not dry_run:
            taken_back = [edit for edit in unsaved if str(edit.path) in reverted.files]
            await self.unsaved.remove([edit for edit in taken_back if not self.unsaved.holder(edit)])
            for path in reverted.files:
                self.reads.set_change_cause(Path(path), "through an undo or a redo")
                await self._reload_or_warn(Path(path))
        return reverted

    async def compare(self, changes: Sequence[FileChange]) -> Sequence[ChangedFile]:
        return await anyio.to_thread.run_sync(undo.compare, self.snapshots, changes, self.name)

    async def find(self, query: str) -> Sequence[str]:
        found = await self._finder.find(self.roots, self._home, query, self.ripgrep())
        return [name for name in found if self.session.policy.reads.visibility(self._home / name).shows_name]

    def forget(self) -> None:
        self.reads.forget()
        self.saving.forget()

    async def _edit(self, path: Path, rewrite: Rewrite, made: list[FileChange]) -> Edited:
        name, new_folders = self.name(path), disk.missing_folders(path)
        change, diff = FileChange(str(path), None, None), ""

        def snapshot(planned: Changed) -> None:
            """All that can fail or take long comes before the write."""
            nonlocal change, diff
            change = versions.planned_change(self.snapshots, path, planned, new_folders)
            change = replace(change, head=self.commits.head_of(path.parent))
            diff = unified(planned.before.plain if planned.before else None, planned.after, name)

        async def prepare(planned: Changed) -> None:
            await anyio.to_thread.run_sync(snapshot, planned)

        via_editor = self.session.settings.edits.via == "editor"
        before, after, _, unsaved = await self.workspace.change(path, name, rewrite, prepare, via_editor=via_editor)
        old = before.plain if before else None
        if old == after:
            return Edited(False, "", "", old, after)
        self.record([change], made)
        self.announce(path, "modified" if before else "created", diff)
        if unsaved:
            await self.saving.track(unsaved)
        external_changes = self.reads.edited(path, name, old, after)
        if self.workspace.saves_edits:
            saved = await self.workspace.read(path, name)
            if saved and normalize_text(saved.plain) != normalize_text(after):
                await self._record_format_on_save(path, after, saved.plain)
        return Edited(before is None, diff, external_changes, old, after)

    async def _reload_or_warn(self, path: Path) -> None:
        """After a write under an outdated buffer: has the editor reload it, or else tells the user, once."""
        if buffer_state := self.workspace.buffer_state(path):
            await self.workspace.reload_if_behind(buffer_state)
        buffer_state = self.workspace.buffer_state(path)
        if buffer_state and await buffer_state.refresh() == "behind" and buffer_state.on_disk is not None:
            if buffer_state not in self._stale_buffers or self._stale_buffers[buffer_state] != buffer_state.base:
                self._stale_buffers[buffer_state] = buffer_state.base
                self._warn(f"The agent changed {self.name(path)} on disk, and the editor shows older text. Reload it.")

    def _warn(self, message: str) -> None:
        self.session.root.publish(Warned(message))

    async def _record_format_on_save(self, path: Path, before: str, after: str) -> None:
        """What saving did is part of the agent's change, so an undo takes it back too.

        Keystrokes can come in with the save too, and only their look tells them apart.
        """
        if await sized(len(after), lambda: looks_typed(before, after)):
            self.reads.set_change_cause(path, "while the editor saved it (the user's typing, or format on save)")
            return
        self.reads.set_change_cause(path, "when the editor saved it (format on save)")

        def snapshot() -> FileChange:
            change = versions.text_change(self.snapshots, path, plain_text(before), plain_text(after))
            return replace(change, head=self.commits.head_of(path.parent))

        try:
            change = await anyio.to_thread.run_sync(snapshot)
        except ToolError as error:
            self._warn(f"An undo will not take back what format-on-save did to {self.name(path)}. {error}")
        else:
            self.record([change], [])

    @contextmanager
    def _warn_if_blocked(self) -> Iterator[None]:
        try:
            yield
        except UserActionRequiredError as error:
            self._warn(error.for_user)
            raise
