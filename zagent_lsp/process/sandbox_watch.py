"""Notices what the sandbox cannot prevent. Only a path that exists can be read-only, so a new one can be created."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from zagent_lsp.process.git import config_runs_programs
from zagent_lsp.process.mounts import GuardedPaths
from zagent_lsp.process.repository import find_repository
from zagent_lsp.process.sandbox_git import git_folders

Identity = tuple[Path, int, str]
"""A path, its inode and, for a link, its target."""


class Watch:
    """Compares the guarded paths with those from before a command. It blocks."""

    def __init__(self, before: GuardedPaths, env: Mapping[str, str]) -> None:
        self._known, self._repositories, self._env = set(_identities(before)), set(before.repositories), env

    def new_paths(self, now: GuardedPaths) -> list[Path]:
        """Those that were created or replaced. Each is returned once."""
        found = set(_identities(now)) - self._known
        self._known |= found
        configured = {top for top in now.repositories - self._repositories if config_runs_programs(top, self._env)}
        self._repositories |= configured
        return sorted({path for path, _, _ in found} | {top / ".git" / "config" for top in configured})


def _identities(guarded: GuardedPaths) -> Iterator[Identity]:
    paths = guarded.autorun | guarded.denied_edits
    paths.update(top / ".git" for top in guarded.repositories if os.path.islink(top / ".git"))
    for folder in git_folders(filter(None, map(find_repository, guarded.repositories))):
        paths.discard(folder / "hooks")
        paths.add(folder / "config.worktree")
        with suppress(OSError):
            paths.update(hook for hook in (folder / "hooks").iterdir() if hook.suffix != ".sample")
    for path in paths:
        with suppress(OSError):
            # An empty folder is a placeholder.
            if not path.is_dir() or any(path.iterdir()):
                yield path, path.lstat().st_ino, os.readlink(path) if path.is_symlink() else ""
