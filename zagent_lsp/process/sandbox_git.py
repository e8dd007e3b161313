"""Keeps git working in the sandbox, where some files of its working tree are hidden or cannot be removed.

An untracked one is added to the sandbox's copy of `info/exclude`, so `git add -A` and `git stash -u` pass it by.
A tracked one is hidden behind a stand-in with the size and time that the index records, so git takes it for
unchanged. A stand-in cannot be read: where git does open one, it fails, and commits nothing.
"""

import os
import re
import tempfile
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.process.git import GitError, config_runs_programs, run_git
from zagent_lsp.process.mounts import Mounts
from zagent_lsp.process.repository import Repository, find_repository, read_small

CONTROL_FILES = ("config", "config.worktree", "hooks", "commondir", "gitdir")
"""What in a git folder decides which programs git runs."""
MAX_EXCLUDED = 200
COMPARE_SIZE_AND_TIME = "\n[core]\n\tcheckStat = minimal\n\ttrustctime = false\n"
INDEX_ENTRY = re.compile(r"(\d+) \w+ \d\t([^\0]+)\0.*\n\s*mtime: (\d+):(\d+)\n.*\n.*\n\s*size: (\d+).*\n")
LINK, SUBMODULE, EXECUTABLE = "120000", "160000", "100755"


class IndexEntry(NamedTuple):
    path: Path
    mode: str
    mtime_ns: int
    size: int


def git_folders(repositories: Iterable[Repository]) -> set[Path]:
    """The git folders of the repositories, and of all their worktrees and submodules, checked out or not."""
    pending = [folder for repository in repositories for folder in (repository.git_dir, repository.common_dir)]
    found = set()
    while pending:
        folder = pending.pop()
        if os.path.isfile(folder / "HEAD"):
            found.add(folder)
            children = [folder / "modules", folder / "worktrees"]
        else:
            children = [folder / name for name in next(os.walk(folder), ("", [], []))[1]]
        pending += (child for child in children if not os.path.islink(child))
    return found


def untracked_outside(mounts: Mounts, repositories: Iterable[Repository], env: Mapping[str, str]) -> Iterator[Path]:
    """Where the workspace is a subfolder: the untracked files in the rest of the repository."""
    for repository in repositories:
        if mounts.access(repository.top) == "read_only" and mounts.access(repository.git_dir) == "writable":
            with suppress(GitError):
                listing = run_git(["ls-files", "-z", "--others", "--exclude-standard"], repository.top, env)
                paths = (repository.top / name for name in listing.split("\0") if name)
                yield from islice((path for path in paths if mounts.access(path) == "read_only"), MAX_EXCLUDED)


def adapt_repositories(
    mounts: Mounts, hidden: Collection[Path], read_only: Collection[Path], scratch: Path, env: Mapping[str, str]
) -> None:
    """Adds the stand-ins and the copies of git's files to `mounts`. They are made in the folder `scratch`."""
    by_repository: dict[Repository, list[Path]] = defaultdict(list)
    for path in (*hidden, *read_only):
        if repository := find_repository(path.parent):
            by_repository[repository].append(path)
    patterns: dict[Path, list[str]] = defaultdict(list)
    for repository, paths in by_repository.items():
        if mounts.access(repository.common_dir) == "hidden":
            continue
        # A repository that git cannot read has nothing to keep working.
        with suppress(GitError):
            tracked = _tracked(repository, paths, env)
            excluded = (path for path in paths if path in hidden or not tracked[path])
            patterns[repository.common_dir] += (_pattern(path.relative_to(repository.top)) for path in excluded)
            if masked := {path: tracked[path] for path in paths if path in hidden and tracked[path]}:
                _settle_index(repository, [entry for entries in masked.values() for entry in entries], env)
                for path, entries in masked.items():
                    mounts.substitute(path, _stand_in(path, entries, scratch))
                _append(mounts, repository.common_dir / "config", COMPARE_SIZE_AND_TIME, scratch)
    for folder, lines in patterns.items():
        _append(mounts, folder / "info" / "exclude", "\n" + "\n".join(lines) + "\n", scratch)


def _tracked(repository: Repository, paths: Sequence[Path], env: Mapping[str, str]) -> dict[Path, list[IndexEntry]]:
    """The index's entries at or below each path."""
    found: dict[Path, list[IndexEntry]] = {path: [] for path in paths}
    for entry in _index_entries(repository, paths, env):
        for path in (entry.path, *entry.path.parents):
            if path in found:
                found[path].append(entry)
    return found


def _index_entries(repository: Repository, paths: Sequence[Path], env: Mapping[str, str]) -> Iterator[IndexEntry]:
    names = [str(path.relative_to(repository.top)) for path in paths]
    listing = run_git(
        ["--literal-pathspecs", "ls-files", "--stage", "--debug", "-z", "--", *names], repository.top, env
    )
    for mode, name, seconds, nanoseconds, size in INDEX_ENTRY.findall(listing):
        if ".." not in name.split("/"):
            yield IndexEntry(repository.top / name, mode, int(seconds) * 10**9 + int(nanoseconds), int(size))


def _settle_index(repository: Repository, entries: Sequence[IndexEntry], env: Mapping[str, str]) -> None:
    """git distrusts the time of a file that is as new as the index, and reads it. A later refresh ends that."""
    newest = max(entry.mtime_ns for entry in entries) // 10**9
    wait = newest + 1.02 - time.time()
    is_racy = newest >= int((repository.git_dir / "index").stat().st_mtime)
    if is_racy and wait < 2 and not config_runs_programs(repository.top, env):
        time.sleep(max(wait, 0))
        with suppress(GitError):
            run_git(
                ["update-index", "-q", "--ignore-submodules", "--refresh", "--force-write-index"], repository.top, env
            )


def _stand_in(path: Path, entries: Sequence[IndexEntry], scratch: Path) -> Path:
    """A file or a folder to show in place of `path`."""
    top = Path(tempfile.mkdtemp(dir=scratch), "stand-in")
    if path.is_dir():
        top.mkdir()
    # Links come last, so that nothing is created by way of one.
    for entry in sorted(entries, key=lambda entry: entry.mode == LINK):
        target = top / entry.path.relative_to(path)
        with suppress(OSError):
            if path.is_dir():
                target.parent.mkdir(parents=True, exist_ok=True)
            if entry.mode == SUBMODULE and path.is_dir():
                target.mkdir()
            elif entry.mode == LINK and target != top:
                # A link cannot be made unreadable, so it keeps its own target.
                target.symlink_to(os.readlink(entry.path))
            else:
                with target.open("xb") as file:
                    file.truncate(entry.size)
                target.chmod(0o100 if entry.mode == EXECUTABLE else 0)
            os.utime(target, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)
    if not top.exists():
        top.touch(0)
    return top


def _append(mounts: Mounts, path: Path, text: str, scratch: Path) -> None:
    """Has the sandbox show the file with `text` at its end. The real file stays as it is."""
    if path.is_file() and mounts.access(path.resolve()) != "hidden":
        copy = Path(tempfile.mkdtemp(dir=scratch), path.name)
        copy.write_bytes(os.fsencode(read_small(path) + text))
        mounts.substitute(path, copy)


def _pattern(relative: Path) -> str:
    return "/" + re.sub(r"[\r\n]", "?", re.sub(r"[\\*?\[ ]", r"\\\g<0>", relative.as_posix()))
