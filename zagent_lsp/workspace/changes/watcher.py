"""Finds what other programs change in the workspace while they run for the agent: a scan before, and a scan after.

There is one watcher a process. The time in which a program runs is a `Window`. Whatever changes in it is that
program's, except what this process writes itself and what the user saves in the editor.
"""

import logging
import os
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio
import anyio.to_thread

from zagent_lsp.base.storage import stamp
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.ports.editor import Buffer, BufferEvent
from zagent_lsp.workspace.buffer_state import plain_text
from zagent_lsp.workspace.changes.commits import Commits
from zagent_lsp.workspace.changes.copies import read_entry
from zagent_lsp.workspace.changes.recording import Recording, Save
from zagent_lsp.workspace.changes.store import Snapshots
from zagent_lsp.workspace.changes.tree import COARSE_UNSETTLED_NANOSECONDS, Difference, TreeTooLargeError
from zagent_lsp.workspace.changes.watched_tree import WatchedTree
from zagent_lsp.workspace.workspace import Workspace

logger = logging.getLogger(__name__)

READ_ATTEMPTS, REPORT_SECONDS = 10, 0.01
MOVE = re.compile(r"(?<![a-z])(mv|move|rename)(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True, slots=True, eq=False)
class Window:
    """One program that runs for a session."""

    roots: Sequence[Path]
    command: str
    is_background: bool
    snapshots: Snapshots
    commits: Commits
    name: Callable[[Path], str]
    report: Callable[[Recording], Awaitable[None]]
    opened_at: int = field(default_factory=time.time_ns)

    @property
    def moved_if_older_than(self) -> int | None:
        """A file that is new here and has an older mtime was moved in or unpacked. Only the command can tell which."""
        return self.opened_at - COARSE_UNSETTLED_NANOSECONDS if MOVE.search(self.command) else None


class Watcher:
    """Scans the roots that have an open window, and gives each change to the window that it belongs to."""

    def __init__(self, workspace: Workspace, dirs: AppDirs) -> None:
        self.declined: set[Path] = set()
        """The roots that are not watched: a home folder, or a huge tree."""
        self._workspace, self._dirs = workspace, dirs
        self._trees: dict[Path, WatchedTree] = {}
        self._windows: list[Window] = []
        self._opening = 0
        """How many windows wait for their first scan."""
        self._user_commands: list[str] = []
        self._own_writes: Counter[Path] = Counter()
        self._typed_from: dict[str, str | None] = {}
        """For each buffer with unsaved text, the file's text that it began from."""
        self._agreed_texts: dict[str, tuple[str | None, str | None]] = {}
        """For each buffer, the last two texts that it had in common with its file."""
        self._saves: dict[str, list[Save]] = {}
        self._lock = anyio.Lock()
        workspace.around_writes = self._writing
        workspace.listeners.append(self._on_buffer_event)

    async def prepare(self, roots: Sequence[Path], commits: Commits) -> None:
        """Takes the first snapshot of each root ahead of time."""
        async with self._lock:
            await self._add_trees(roots, commits)

    async def open(self, window: Window) -> None:
        if not self._is_active:
            states = self._workspace.buffer_states()
            self._typed_from = {str(state.buffer.path): state.base for state in states if state.is_modified}
            self._agreed_texts, self._saves = {}, {}
        self._opening += 1
        try:
            async with self._lock:
                if not self._windows:
                    self._drop(root for root, tree in self._trees.items() if tree.copies.is_mostly_outdated)
                await self._settle({*window.roots, *self._open_roots()})
                await self._add_trees(window.roots, window.commits)
                self._windows.append(window)
        finally:
            self._opening -= 1

    async def close(self, window: Window) -> None:
        """It cannot be cancelled: an interrupted command has made changes too."""
        with anyio.CancelScope(shield=True):
            async with self._lock:
                if window in self._windows:
                    try:
                        await self._settle(self._open_roots())
                    finally:
                        self._windows.remove(window)

    async def settle(self, within: Collection[Path] | None = None) -> None:
        """Reports what the programs that are still running have changed so far."""
        if self._windows:
            async with self._lock:
                await self._settle(self._open_roots(), within)

    @asynccontextmanager
    async def crediting_user(self, command: str) -> AsyncIterator[None]:
        """The user's own command takes part like a window whose changes nobody records. Alone, it costs no scan."""
        await self.settle()
        self._user_commands.append(command)
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await self.settle()
            self._user_commands.remove(command)

    def shut_down(self) -> None:
        self._drop(self._trees)

    @asynccontextmanager
    async def _writing(self, paths: Sequence[Path]) -> AsyncIterator[None]:
        await self.settle(paths)
        self._own_writes += Counter(paths)
        try:
            yield
        finally:
            with anyio.CancelScope(shield=True):
                # A window that is just opening may have scanned these files before they were written.
                if self._is_active:
                    async with self._lock:
                        await self._settle(self._open_roots(), paths)
            self._own_writes -= Counter(paths)

    @property
    def _is_active(self) -> bool:
        return bool(self._windows or self._opening)

    def _open_roots(self) -> set[Path]:
        return {root for window in self._windows for root in window.roots}

    async def _add_trees(self, roots: Sequence[Path], commits: Commits) -> None:
        for root in roots:
            if root.parent == root or self._dirs.home.resolve().is_relative_to(root):
                self.declined.add(root)
            if root not in self._trees and root not in self.declined:
                try:
                    self._trees[root] = await anyio.to_thread.run_sync(
                        WatchedTree, root, self._dirs, commits, abandon_on_cancel=True
                    )
                except TreeTooLargeError:
                    self.declined.add(root)

    def _drop(self, roots: Iterable[Path]) -> None:
        for root in list(roots):
            self._trees.pop(root).copies.close()

    async def _settle(self, roots: Collection[Path], within: Collection[Path] | None = None) -> None:
        # A scan moves the tree on, so what it finds must not be lost to a cancellation.
        with anyio.CancelScope(shield=True):
            for root in [root for root in roots if root in self._trees]:
                tree = self._trees[root]
                try:
                    differences = await anyio.to_thread.run_sync(tree.scan, within)
                    await self._share_out(root, tree, differences)
                    if within is None:
                        await anyio.to_thread.run_sync(tree.copies.end_unsafe_loans)
                except (TreeTooLargeError, OSError) as error:
                    logger.debug("%s: no longer watched: %r", root, error)
                    self.declined.add(root)
                    self._drop([root])

    async def _share_out(self, root: Path, tree: WatchedTree, differences: Sequence[Difference]) -> None:
        shares: dict[Window | None, list[Difference]] = {}
        for found in differences:
            owner = self._owner(found.path)
            # Where two sessions' roots overlap, both trees see the change, and the owner's reports it.
            shares.setdefault(owner if owner and root in owner.roots else None, []).append(found)
        for window, share in shares.items():
            if window is None:
                self._take_saves(share)
                await anyio.to_thread.run_sync(tree.accept, share)
                continue
            open_files = await self._read_open_files(share)
            recording = Recording(window.snapshots, tree.copies, open_files, self._take_saves(share), window.name)
            await anyio.to_thread.run_sync(recording.add, share, window.moved_if_older_than)
            logger.debug("%s: a program changed %d file(s)", root, len(recording.files))
            await window.report(recording)

    def _owner(self, path: str) -> Window | None:
        """Programs that run at once cannot be told apart for certain.

        One that names the file comes first, then one in the foreground, then the user's, then the latest.
        """
        if _is_below(path, self._own_writes):
            return None
        name = os.path.basename(path)
        candidates = [window for window in reversed(self._windows) if _is_below(path, window.roots)]
        claims: list[tuple[tuple[bool, bool], Window | None]] = [
            *(((name in command, True), None) for command in self._user_commands),
            *(((name in window.command, not window.is_background), window) for window in candidates),
        ]
        return max(claims, key=lambda claim: claim[0])[1] if claims else None

    async def _read_open_files(self, differences: Sequence[Difference]) -> dict[str, bytes | None]:
        """Returns at a moment when the editor has had time to report each save that their bytes hold."""
        open_paths = {str(state.buffer.path) for state in self._workspace.buffer_states()}
        changed = {found.path: found.new for found in differences if found.new and found.path in open_paths}
        contents: dict[str, bytes | None] = {}
        for _ in range(READ_ATTEMPTS if changed else 0):
            stamps = list(map(stamp, changed))
            contents = await anyio.to_thread.run_sync(
                lambda: {path: read_entry(path, changed[path]) for path in changed}
            )
            await anyio.sleep(REPORT_SECONDS)
            # An empty file may be in the middle of its save.
            if stamps == list(map(stamp, changed)) and b"" not in contents.values():
                break
        return contents

    def _take_saves(self, differences: Sequence[Difference]) -> Mapping[str, Sequence[Save]]:
        saves = {found.path: self._saves.pop(found.path) for found in differences if found.path in self._saves}
        for path, base in self._typed_from.items():
            if state := self._workspace.buffer_state(Path(path)):
                saves.setdefault(path, []).append(Save(base, state.buffer.text, state.buffer.text, is_confirmed=False))
        return saves

    def _on_buffer_event(self, event: BufferEvent, buffer: Buffer) -> None:
        if not self._is_active:
            return
        path, state = str(buffer.path), self._workspace.buffer_state(buffer.path)
        if event == "changed" and state and state.is_modified:
            self._typed_from.setdefault(path, state.base)
            return
        base = self._typed_from.pop(path, None)
        earlier, latest = self._agreed_texts.pop(path, (None, None))
        if state is None:
            return
        self._agreed_texts[path] = (base or latest if event == "changed" else state.base, state.base)
        saves = [save for save in self._saves.get(path, ()) if save.is_confirmed]
        # One during our own write counts too: the scan that follows that write may have passed already.
        if event == "saved":
            # Typing that is reported after the file was written looks like a reload, until its save is reported.
            # An empty file is in the middle of its next save.
            text = state.on_disk or plain_text(buffer.text)
            self._saves[path] = [*saves, Save(earlier if base is None else base, text, buffer.text)]
        elif event == "changed" and base is not None:
            # Unsaved text has come to agree with the file, so the report of its save is probably on its way.
            self._saves[path] = [*saves, Save(base, buffer.text, buffer.text, is_confirmed=False)]


def _is_below(path: str, tops: Iterable[Path]) -> bool:
    return any(f"{path}{os.sep}".startswith(os.path.join(top, "")) for top in tops)
