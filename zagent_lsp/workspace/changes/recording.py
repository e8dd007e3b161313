"""Turns the differences that a scan found into `FileChange` records, with both contents stored. It blocks."""

import os
import stat
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.base.text import clean_text
from zagent_lsp.ports.facts import FileChange, Gap, NotCovered
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.buffer_state import normalize_text
from zagent_lsp.workspace.changes.copies import Copies, read_entry
from zagent_lsp.workspace.changes.store import Snapshots
from zagent_lsp.workspace.changes.tree import Difference, Signature
from zagent_lsp.workspace.changes.versions import Version, text_change
from zagent_lsp.workspace.diff import unified
from zagent_lsp.workspace.disk import MAX_FILE_BYTES, DiskFile, shared_identity

MAX_CHANGED_FILES, MAX_CREATED_FILES = 20_000, 2000
MAX_STORED_BYTES = 500 << 20
MAX_DIFFS = 200
MAX_NAMED_PATHS = 20


class Save(NamedTuple):
    """The user saved a file while a command ran."""

    base: str | None
    """The text that they had started from. None if it is not known."""
    text: str
    shown: str
    """The buffer's text. `text` is read from the file, which may have changed again by then."""
    is_confirmed: bool = True
    """False for a modified buffer that the editor has not reported as saved. It counts if the file has its text."""


class Recorded(NamedTuple):
    """What happened to one file."""

    path: Path
    existed: bool
    exists: bool
    changes: Sequence[FileChange]
    diff: str


class Recording:
    """The changes of one command to one tree, since the last scan."""

    def __init__(
        self,
        snapshots: Snapshots,
        copies: Copies,
        open_files: Mapping[str, bytes | None],
        saves: Mapping[str, Sequence[Save]],
        name: Callable[[Path], str],
    ) -> None:
        """`open_files` has the bytes of the files that have a buffer, as they were when `saves` was taken."""
        self._open_files = open_files
        self.files: list[Recorded] = []
        self._snapshots, self._copies, self._saves, self._name = snapshots, copies, saves, name
        self._gaps: dict[Gap, list[str]] = {}
        self._lost: set[tuple[int, int, int]] = set()
        """The identities of the files that are gone, and that no undo can bring back."""
        self._stored_bytes = 0

    @property
    def not_covered(self) -> list[NotCovered]:
        return [
            NotCovered(gap, tuple(map(clean_text, sorted(paths)[:MAX_NAMED_PATHS])), len(paths))
            for gap, paths in self._gaps.items()
        ]

    def add(self, differences: Sequence[Difference], moved_if_older_than: int | None) -> None:
        """Also brings their copies up to date."""
        changed = {found.path: found for found in differences if found.old and not found.is_ignored}
        created = {found.path: found for found in differences if not found.old and found.new and not found.is_ignored}
        known = {found.old.identity for found in changed.values() if found.old}
        # Both names lead to one file, which an undo of the creation would delete. It counts as changed in place.
        for old_path, new_path in _renames_of_case(changed, created).items():
            changed[old_path] = created.pop(new_path)._replace(old=changed[old_path].old)
            self._gaps.setdefault("case", []).append(new_path)
        for found in differences:
            if found.is_ignored:
                self._skip(found, "git" if os.path.basename(found.path) == ".git" else "ignored")
        for path, before in self._copies.read(list(changed)[:MAX_CHANGED_FILES]):
            found = changed.pop(path)
            if found.path != path:
                self._copies.replace(path, None)
                self._copies.replace(found.path, before)
            self._add(found, before)
        for found in changed.values():
            is_large = found.old is not None and found.old.size > MAX_FILE_BYTES
            self._skip(found, "too_large" if is_large else "no_copy")
        for found in created.values():
            if found.new and found.new.identity in self._lost:
                # An undo would delete the only copy of a file that was merely renamed.
                self._skip(found, "no_copy")
            elif found.new and found.new.identity not in known and _is_older(found.new, moved_if_older_than):
                self._skip(found, "moved_in")
            elif len(created) > MAX_CREATED_FILES:
                self._skip(found, "too_many")
            else:
                self._add(found, None)

    def _skip(self, found: Difference, gap: Gap) -> None:
        if found.old != found.new:
            self._gaps.setdefault(gap, []).append(found.path)
        if found.old and not found.new:
            self._lost.add(found.old.identity)
        if not found.is_ignored:
            self._copies.replace(found.path, read_entry(found.path, found.new) if found.new else None)

    def _add(self, found: Difference, before: bytes | None) -> None:
        after = self._open_files.get(found.path)
        if after is None and found.new:
            after = read_entry(found.path, found.new)
        if found.new and after is None:
            self._skip(found, "too_large" if found.new.size > MAX_FILE_BYTES else "no_copy")
            return
        if found.old and found.new and (before, found.old.mode) == (after, found.new.mode):
            return
        self._stored_bytes += len(before or b"") + len(after or b"")
        if self._stored_bytes > MAX_STORED_BYTES or clean_text(found.path) != found.path:
            self._skip(found, "too_many" if self._stored_bytes > MAX_STORED_BYTES else "no_copy")
            return
        try:
            changes = list(self._changes(found, before, after))
        except ToolError:
            self._skip(found, "no_copy")
            return
        self._copies.replace(found.path, after)
        if changes:
            diff = _diff(self._name(Path(found.path)), before, after) if len(self.files) < MAX_DIFFS else ""
            self.files.append(Recorded(Path(found.path), before is not None, after is not None, changes, diff))

    def _changes(self, found: Difference, before: bytes | None, after: bytes | None) -> Iterator[FileChange]:
        path, old, new = Path(found.path), found.old, found.new
        if saves := self._saves.get(found.path):
            old_text, new_text = (None if data is None else Version.of_bytes(data).text for data in (before, after))
            saves = [save for save in saves if save.is_confirmed or _is_same(save.text, new_text)]
            if saves := _not_yet_scanned(saves, old_text):
                yield from self._around_saves(path, old_text, saves, new_text)
                if after is None:
                    yield self._removal(found, before, saves[-1].text)
                return
        old_digest, new_digest = (
            None if data is None else self._snapshots.put(data, path, sync=False) for data in (before, after)
        )
        old_link = os.fsdecode(before or b"") if old and stat.S_ISLNK(old.mode) else None
        new_link = os.fsdecode(after or b"") if new and stat.S_ISLNK(new.mode) else None
        old_mode = stat.S_IMODE(old.mode) if old and old_link is None else None
        is_new_hard_link = old and new and old.inode != new.inode and shared_identity(path)
        if old and new and old_link is None and new_link is None and not is_new_hard_link:
            modes = (old_mode, stat.S_IMODE(new.mode)) if old.mode != new.mode else (None, None)
            yield FileChange(found.path, old_digest, new_digest, modes[0], new_mode=modes[1])
            return
        # A record has room for one link, and an undo must write through none. So this is a removal and a creation.
        if old:
            yield FileChange(found.path, old_digest, None, old_mode, old_link)
        if new:
            yield FileChange(found.path, None, new_digest, link=new_link, new_folders=found.new_folders)

    def _around_saves(
        self, path: Path, before: str | None, saves: Sequence[Save], after: str | None
    ) -> Iterator[FileChange]:
        """The command's changes are those before, between and after the user's saves."""
        for save in saves:
            # Editors empty a file to save it, and either text may have been read just then.
            if save.base and before != "" and not _is_same(before, save.base):
                yield text_change(self._snapshots, path, before, save.base)
            before = save.text
        if after is not None and not _is_same(before, after):
            yield text_change(self._snapshots, path, before, after)

    def _removal(self, found: Difference, before: bytes | None, saved: str) -> FileChange:
        """Of a file that the user has saved since the last scan, which knew its encoding, line ends and mode."""
        path = Path(found.path)
        if found.old and before is not None and stat.S_ISREG(found.old.mode):
            with suppress(ToolError):
                data = DiskFile.of(before).encode(saved, self._name(path))
                return FileChange(found.path, self._snapshots.put(data, path), None, stat.S_IMODE(found.old.mode))
        return text_change(self._snapshots, path, saved, None)


def _not_yet_scanned(saves: Sequence[Save], scanned: str | None) -> Sequence[Save]:
    """The last scan may have found a save on disk before the editor reported it."""
    for index, save in reversed(list(enumerate(saves))):
        if _is_same(scanned, save.text) or _is_same(scanned, save.shown):
            return saves[index + 1 :]
    return saves


def _renames_of_case(changed: Mapping[str, Difference], created: Iterable[str]) -> dict[str, str]:
    """The new name for each old one that still finds its file, as on macOS and Windows."""
    gone = {_folded(path): path for path, found in changed.items() if found.new is None}
    renames = {gone[_folded(path)]: path for path in created if _folded(path) in gone} if gone else {}
    return {old: new for old, new in renames.items() if os.path.lexists(old) and not os.path.isdir(old)}


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()


def _is_older(signature: Signature, time: int | None) -> bool:
    return time is not None and signature.mtime < time


def _is_same(first: str | None, second: str | None) -> bool:
    return first is not None and second is not None and normalize_text(first) == normalize_text(second)


def _diff(name: str, before: bytes | None, after: bytes | None) -> str:
    old, new = (None if data is None else Version.of_bytes(data).text or "" for data in (before, after))
    return unified(old, new, name)
