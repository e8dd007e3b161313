"""Finds which files of a folder have changed since the last scan, from their `lstat` alone.

A folder is listed again only if its own stamp has changed. Whether an entry is ignored is decided when it is first
seen, so a change to `.gitignore` never makes a file look created or deleted. Everything here blocks.
"""

import os
import re
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.workspace import listing
from zagent_lsp.workspace.listing import Ignores

MAX_FILES = 100_000
MAX_SCAN_SECONDS = 10
UNSETTLED_NANOSECONDS, COARSE_UNSETTLED_NANOSECONDS = 50_000_000, 2_000_000_000
"""A file that is newer than this may change again and keep its stamp. Some file systems count in whole seconds."""

SKIPPED = re.compile(r"__pycache__|\.(mypy|pytest|ruff)_cache|.*\.zagent\.md|\.zagent_\w{12}|\..*\.sw[a-p]|\.#.*|#.*#")
"""Caches, our own chat files and temporary files, and editors' swap files. Nobody is told of them."""
ALWAYS_IGNORED = re.compile(r"node_modules|\.tox|\.DS_Store|.*~")
IGNORED_FOLDER_MARKS = frozenset({"pyvenv.cfg", "CACHEDIR.TAG"})


class Signature(NamedTuple):
    mtime: int
    ctime: int
    size: int
    mode: int
    inode: int

    @property
    def identity(self) -> tuple[int, int, int]:
        """What a rename leaves as it is."""
        return self.inode, self.mtime, self.size


_RawSignature = tuple[int, int, int, int, int]
_signature_of = attrgetter("st_mtime_ns", "st_ctime_ns", "st_size", "st_mode", "st_ino")


class Difference(NamedTuple):
    """An entry that may have changed. None is no entry."""

    path: str
    old: Signature | None
    new: Signature | None
    is_ignored: bool
    new_folders: int = 0
    """How many of the folders above it are new."""


class TreeTooLargeError(Exception):
    """The folder has too many files, or takes too long to scan."""


@dataclass(slots=True)
class _Folder:
    stamp: _RawSignature | None = None
    """None if it has to be listed again."""
    entries: dict[str, _RawSignature | None] = field(default_factory=dict)
    """Its files and links, and the ignored folders, which are not entered. None for one that is new."""
    ignored: set[str] = field(default_factory=set)
    subfolders: dict[str, "_Folder"] = field(default_factory=dict)
    new_depth: int = 0
    """How many folders, from this one upwards, the present scan has found."""


class Tree:
    """The state of one folder and all below it, as of the last scan."""

    def __init__(self, root: Path, tracked: Collection[str], excluded: Collection[Path]) -> None:
        """`tracked` are the files and folders that git tracks, which no pattern ignores."""
        self.repositories: set[str] = set()
        """The folders that have a `.git`."""
        self._root, self._tracked, self._excluded = str(root), tracked, set(map(str, excluded))
        self._top = _Folder()
        self._unsettled: set[str] = set()
        self._ignored_identities: set[tuple[int, int, int]] = set()
        self._ignored_inodes: set[int] = set()
        self._scanned_at = 0
        """When the last full scan began."""
        self._patterns: dict[str, Ignores] = {}

    def scan(self, within: Collection[Path] | None = None) -> list[Difference]:
        """With `within`, only the folders above and below those paths are looked at. Raises `TreeTooLargeError`."""
        began, deadline = time.time_ns(), time.monotonic() + MAX_SCAN_SECONDS
        wanted = None if within is None else [os.path.join(path, "") for path in within]
        self._patterns = {}
        found: list[Difference] = []
        folders: dict[str, _Folder] = {}
        pending, count = [(self._root, self._top)], 0
        # Listing is far quicker than `lstat`, so all is listed first and a huge tree is declined early.
        while pending:
            path, folder = pending.pop()
            found += self._list_if_changed(path, folder, began)
            folders[path] = folder
            count += len(folder.entries) + 1
            if count > MAX_FILES or time.monotonic() > deadline:
                raise TreeTooLargeError
            pending += (item for item in folder.subfolders.items() if wanted is None or _is_related(item[0], wanted))
        unsettled_folders = set(map(os.path.dirname, self._unsettled))
        for path, folder in folders.items():
            if time.monotonic() > deadline:
                raise TreeTooLargeError
            found += self._compare(folder, began, is_unsettled=path in unsettled_folders)
            folder.new_depth = 0
        if within is None:
            self._scanned_at = began
        return found

    def _compare(self, folder: _Folder, began: int, *, is_unsettled: bool) -> Iterator[Difference]:
        entries = folder.entries
        try:
            signatures: list[_RawSignature | None] = list(map(_signature_of, map(os.lstat, entries)))
        except OSError:
            signatures = [_look_at(path, old) for path, old in entries.items()]
        if not is_unsettled and signatures == list(entries.values()):
            return
        for (path, old), new in zip(list(entries.items()), signatures, strict=True):
            if new != old or path in self._unsettled:
                entries[path] = new
                sides = (old and Signature(*old), new and Signature(*new))
                difference = Difference(path, *sides, path in folder.ignored, folder.new_depth)
                self._unsettled.discard(path)
                if difference.new and difference.is_ignored:
                    self._ignored_identities.add(difference.new.identity)
                    self._ignored_inodes.add(difference.new.inode)
                elif new and _is_unsettled(new, began):
                    self._unsettled.add(path)
                yield difference

    def _list_if_changed(self, path: str, folder: _Folder, began: int) -> list[Difference]:
        """Returns what is gone. A folder that cannot be listed stays as it was known."""
        try:
            stamp = _signature_of(os.stat(path))
            if stamp == folder.stamp:
                return []
            with os.scandir(path) as scan:
                listed = list(scan)
        except OSError:
            return []
        old = _Folder(None, folder.entries, folder.ignored, folder.subfolders)
        folder.stamp = None if _is_unsettled(stamp, began) else stamp
        folder.entries, folder.ignored, folder.subfolders = {}, set(), {}
        for entry in listed:
            name, is_folder = entry.path, entry.is_dir(follow_symlinks=False)
            if is_folder and name in old.subfolders:
                folder.subfolders[name] = old.subfolders.pop(name)
            elif name in old.entries and (name in old.ignored or not is_folder):
                folder.entries[name] = old.entries.pop(name)
                if name in old.ignored:
                    folder.ignored.add(name)
            else:
                self._add(path, folder, entry, is_folder=is_folder)
        return list(self._gone(old))

    def _add(self, parent: str, folder: _Folder, entry: os.DirEntry[str], *, is_folder: bool) -> None:
        path = entry.path
        if path not in self._tracked:
            if SKIPPED.fullmatch(entry.name) or path in self._excluded:
                return
            if entry.name == ".git":
                self.repositories.add(parent)
            if self._is_ignored(parent, entry, is_folder=is_folder):
                folder.entries[path] = None
                folder.ignored.add(path)
                return
        if is_folder:
            folder.subfolders[path] = _Folder(new_depth=folder.new_depth + 1)
        elif entry.is_symlink() or entry.is_file():
            folder.entries[path] = None

    def _is_ignored(self, parent: str, entry: os.DirEntry[str], *, is_folder: bool) -> bool:
        if entry.name == ".git" or ALWAYS_IGNORED.fullmatch(entry.name):
            return True
        if listing.is_ignored(self._patterns_in(parent), entry.path, is_folder=is_folder):
            return True
        if not is_folder:
            return False
        # The files of a folder that was renamed, or could not be read, must not look new later on.
        signature = _look_at(entry.path, None)
        if signature is None or self._was_ignored(entry.path, Signature(*signature)):
            return True
        is_marked = any(os.access(os.path.join(entry.path, mark), os.F_OK) for mark in IGNORED_FOLDER_MARKS)
        return is_marked or not os.access(entry.path, os.R_OK | os.X_OK)

    def _was_ignored(self, folder: str, signature: Signature) -> bool:
        """Under another name. A new folder may reuse an inode, but has no entry from before the last scan."""
        if signature.identity in self._ignored_identities:
            return True
        if signature.inode not in self._ignored_inodes:
            return False
        try:
            with os.scandir(folder) as entries:
                return any(entry.stat(follow_symlinks=False).st_ctime_ns < self._scanned_at for entry in entries)
        except OSError:
            return True

    def _patterns_in(self, folder: str) -> Ignores:
        if folder not in self._patterns:
            if folder == self._root:
                rules, inherited = listing.ignore_rules(Path(folder))
                self._patterns[folder] = () if rules == "none" else listing.with_own_patterns(inherited, folder)
            else:
                self._patterns[folder] = listing.with_own_patterns(self._patterns_in(os.path.dirname(folder)), folder)
        return self._patterns[folder]

    def _gone(self, top: _Folder) -> Iterator[Difference]:
        pending = [top]
        while pending:
            folder = pending.pop()
            pending += folder.subfolders.values()
            for path, old in folder.entries.items():
                self._unsettled.discard(path)
                if old:
                    yield Difference(path, Signature(*old), None, path in folder.ignored)


def _look_at(path: str, known: _RawSignature | None) -> _RawSignature | None:
    """A file that is there and cannot be looked at counts as unchanged."""
    try:
        signature: _RawSignature = _signature_of(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:
        return known
    return signature


def _is_unsettled(signature: _RawSignature, now: int) -> bool:
    changed_at = max(signature[:2])
    return now - changed_at < (UNSETTLED_NANOSECONDS if changed_at % 10**9 else COARSE_UNSETTLED_NANOSECONDS)


def _is_related(folder: str, wanted: Collection[str]) -> bool:
    folder += os.sep
    return any(path.startswith(folder) or folder.startswith(path) for path in wanted)
