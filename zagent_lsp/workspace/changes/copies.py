"""The content that each file of a tree had at its last scan, kept in case a command changes the file.

In a large repository, a file that is byte for byte in HEAD is borrowed: only its object's id is kept. Every other file
is copied to a temporary file with no name, which the system deletes when the process ends. Everything here blocks.
"""

import os
import re
import stat
import tempfile
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from zagent_lsp.base.decoding import read_bytes
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.storage import make_private_folder
from zagent_lsp.process.git import GitError
from zagent_lsp.process.repository import Repository, find_repository
from zagent_lsp.workspace.changes.commits import Commits
from zagent_lsp.workspace.changes.tree import Signature
from zagent_lsp.workspace.disk import MAX_FILE_BYTES

MAX_COPIED_BYTES = 500 << 20
"""The smallest files are copied first."""
MIN_BORROWED_FILES, MIN_BORROWED_BYTES = 1000, 16 << 20
"""Less than both is copied in no time, and a copy outlives even the repository."""

UNCONVERTED = ":(attr:!filter !ident !working-tree-encoding)"
"""Files that git stores as they are, line ends aside. A change to those shows in the size."""
INDEX_ENTRY = re.compile(r"\d+ (\w+) 0\t([^\0]+)\0  ctime: (\d+):(\d+)\n  mtime: (\d+):(\d+)\n")
TREE_ENTRY = re.compile(r"\d+ blob (\w+) +(\d+)\t([^\0]+)\0")


class Checkout(NamedTuple):
    """What git knows of the files below one folder. Paths are absolute."""

    folder: Path
    repository: Repository
    head: str | None
    committed: Mapping[str, tuple[str, int]]
    """The object and the size of each file in HEAD."""
    staged: Mapping[str, tuple[str, int, int]]
    """The object of each file in the index, with the ctime and mtime that the file had then."""

    def tracked(self) -> set[str]:
        """The files, and the folders above them."""
        paths = {*self.committed, *self.staged}
        folders = {path.rpartition(os.sep)[0] for path in paths}
        while folders := folders - paths:
            paths |= folders
            folders = {folder.rpartition(os.sep)[0] for folder in folders}
        return paths


def read_checkout(folder: Path, commits: Commits) -> Checkout | None:
    """None outside a repository, and in one that git must not be run in."""
    repository = find_repository(folder)
    if repository is None or not commits.is_safe(folder):
        return None
    head, prefix = commits.head(repository), os.path.join(folder, "")
    try:
        written_at = (repository.git_dir / "index").stat().st_mtime_ns
        with ThreadPoolExecutor(1) as pool:
            index = pool.submit(commits.run, folder, "ls-files", "--stage", "--debug", "-z", "--", UNCONVERTED)
            tree = commits.run(folder, "ls-tree", "-r", "-l", "-z", head) if head else ""
            committed = {
                prefix + name.replace("/", os.sep): (blob, int(size)) for blob, size, name in TREE_ENTRY.findall(tree)
            }
            entries = INDEX_ENTRY.findall(index.result())
    except (GitError, OSError):
        return None
    staged = {}
    for blob, name, ctime, ctime_part, mtime, mtime_part in entries:
        modified_at = int(mtime) * 10**9 + int(mtime_part)
        # A file that is as new as the index may have changed since, within one tick of the clock.
        vouched_for = blob if modified_at < written_at else ""
        staged[prefix + name.replace("/", os.sep)] = (vouched_for, int(ctime) * 10**9 + int(ctime_part), modified_at)
    return Checkout(folder, repository, head, committed, staged)


@dataclass(slots=True)
class _Loan:
    repository: Repository
    head: str | None
    blobs: dict[str, str]
    """By path."""


class _Copy(NamedTuple):
    offset: int
    size: int


class Copies:
    """Keeps and returns the contents of the files of one tree."""

    def __init__(self, folder: Path, commits: Commits) -> None:
        """The temporary file goes in `folder`."""
        self._folder, self._commits = folder, commits
        self._file: IO[bytes] | None = None
        self._copies: dict[str, _Copy] = {}
        self._loans: list[_Loan] = []
        self._written_bytes = self._outdated_bytes = 0

    @property
    def is_mostly_outdated(self) -> bool:
        """The temporary file only grows, so it is then time to start afresh."""
        return self._outdated_bytes > MAX_COPIED_BYTES // 4

    def borrow(self, checkout: Checkout, files: dict[str, Signature]) -> None:
        """Takes the files that it can borrow out of `files`."""
        sizes = (size for _, size in checkout.committed.values())
        if len(checkout.committed) < MIN_BORROWED_FILES and sum(sizes) < MIN_BORROWED_BYTES:
            return
        blobs = {}
        for path, (blob, size) in checkout.committed.items():
            found = files.get(path)
            if found and found.size == size and checkout.staged.get(path) == (blob, found.ctime, found.mtime):
                blobs[path] = blob
                del files[path]
        self._loans.append(_Loan(checkout.repository, checkout.head, blobs))

    def copy_all(self, files: Mapping[str, Signature]) -> None:
        for path, signature in sorted(files.items(), key=lambda item: item[1].size):
            has_room = self._written_bytes + signature.size <= MAX_COPIED_BYTES
            self.replace(path, read_entry(path, signature) if has_room else None)

    def replace(self, path: str, data: bytes | None) -> None:
        """With no `data`, the file is only forgotten."""
        for loan in self._loans:
            loan.blobs.pop(path, None)
        if outdated := self._copies.pop(path, None):
            self._outdated_bytes += outdated.size
        if data is not None and self._written_bytes + len(data) <= MAX_COPIED_BYTES:
            with suppress(OSError):
                file = self._opened()
                offset = file.seek(0, os.SEEK_END)
                if file.write(data) == len(data):
                    self._copies[path] = _Copy(offset, len(data))
                self._written_bytes += len(data)

    def read(self, paths: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Leaves out those that it does not have."""
        for path in paths:
            if self._file and (copy := self._copies.get(path)):
                self._file.seek(copy.offset)
                yield path, self._file.read(copy.size)
        for loan in self._loans:
            holders: dict[str, list[str]] = {}
            for path in paths:
                if blob := loan.blobs.get(path):
                    holders.setdefault(blob, []).append(path)
            for blob, data in self._commits.blobs(loan.repository.top, holders):
                yield from ((path, data) for path in holders[blob])

    def end_unsafe_loans(self) -> None:
        """Copies each borrowed file that has left HEAD, since `git gc` may now delete its object.

        Call it right after a scan, while the files are known to be unchanged.
        """
        for loan in self._loans:
            if (head := self._commits.head(loan.repository)) != loan.head:
                for path in self._left_head(loan, head):
                    with suppress(OSError):
                        status = os.lstat(path)
                        self.replace(path, read_entry(path, Signature(0, 0, status.st_size, status.st_mode, 0)))
                loan.head = head

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _left_head(self, loan: _Loan, head: str | None) -> list[str]:
        top = loan.repository.top
        if head and loan.head and self._commits.is_safe(top):
            with suppress(GitError):
                names = self._commits.run(top, "diff-tree", "-r", "--name-only", "-z", loan.head, head).split("\0")
                return [path for name in names if (path := str(top / name)) in loan.blobs]
        return list(loan.blobs)

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            make_private_folder(self._folder)
            self._file = tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
        return self._file


def read_entry(path: str, signature: Signature) -> bytes | None:
    """A file's bytes or a link's target. None if it is too large, or cannot be read."""
    try:
        if stat.S_ISLNK(signature.mode):
            return os.fsencode(os.readlink(path))
        return read_bytes(path, MAX_FILE_BYTES)
    except (OSError, UserError):
        return None
