"""Reads from the user's git repositories: which commit is checked out, and what files hold in a commit.

Nothing here writes to a repository or applies its filters, and one whose config names a program is not read at all.
Everything blocks.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from zagent_lsp.process.git import GitError, config_runs_programs, git_output
from zagent_lsp.process.repository import Repository, find_repository, read_small
from zagent_lsp.workspace.disk import MAX_FILE_BYTES

COMMIT_ID = re.compile(r"[0-9a-f]{40,64}")
BLOB_HEADER = re.compile(r"([0-9a-f]{40,64}) blob (\d+)")
MAX_BATCH_BYTES = 32 << 20


class Commits:
    """Runs git for the questions that its files cannot answer directly."""

    def __init__(self, environment: Callable[[], Mapping[str, str]]) -> None:
        self._environment = environment

    def run(self, top: Path, *arguments: str, stdin: str = "") -> str:
        """Raises `GitError`. Ask `is_safe` first."""
        return os.fsdecode(self._output(top, *arguments, stdin=stdin))

    def is_safe(self, top: Path) -> bool:
        return not config_runs_programs(top, self._environment())

    def head(self, repository: Repository | None) -> str | None:
        """The commit that is checked out. None outside a repository, and before its first commit."""
        if repository is None:
            return None
        if (repository.common_dir / "reftable").is_dir():
            with suppress(GitError):
                return self.run(repository.top, "rev-parse", "HEAD").strip() if self.is_safe(repository.top) else None
        head = read_small(repository.git_dir / "HEAD").strip()
        if (branch := head.removeprefix("ref: ")) != head:
            head = read_small(repository.common_dir / branch).strip() or _packed(repository, branch)
        return head if COMMIT_ID.fullmatch(head) else None

    def head_of(self, folder: Path) -> str | None:
        return self.head(find_repository(folder))

    def blobs(self, top: Path, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Each is named by its id, or as `COMMIT:PATH`. One that is missing or too large is left out."""
        names = [name for name in names if "\n" not in name]
        if not names or not self.is_safe(top):
            return
        with suppress(GitError):
            headers = self.run(top, "cat-file", "--batch-check", stdin=_one_a_line(names)).split("\n")
            batch: list[tuple[str, str, int]] = []
            total = 0
            for name, found in zip(names, map(BLOB_HEADER.fullmatch, headers), strict=False):
                if found and (size := int(found[2])) <= MAX_FILE_BYTES:
                    batch.append((name, found[1], size))
                    total += size
                if total > MAX_BATCH_BYTES:
                    yield from self._read(top, batch)
                    batch, total = [], 0
            yield from self._read(top, batch)

    def _output(self, top: Path, *arguments: str, stdin: str) -> bytes:
        return git_output(["--no-replace-objects", *arguments], top, self._environment(), stdin=stdin)

    def _read(self, top: Path, batch: Sequence[tuple[str, str, int]]) -> Iterator[tuple[str, bytes]]:
        if not batch:
            return
        output = self._output(top, "cat-file", "--batch", stdin=_one_a_line([blob for _, blob, _ in batch]))
        at = 0
        for name, blob, size in batch:
            header = f"{blob} blob {size}\n".encode()
            if not output.startswith(header, at):
                raise GitError("an object went missing")
            at += len(header) + size + 1
            yield name, output[at - size - 1 : at - 1]


def _one_a_line(names: Sequence[str]) -> str:
    return "".join(f"{name}\n" for name in names)


def _packed(repository: Repository, branch: str) -> str:
    with suppress(OSError):
        refs = (repository.common_dir / "packed-refs").read_bytes()
        if (end := refs.find(b" %s\n" % os.fsencode(branch))) >= 0:
            return os.fsdecode(refs[refs.rfind(b"\n", 0, end) + 1 : end])
    return ""
