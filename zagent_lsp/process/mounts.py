"""The sandbox's view of the disk: which paths are writable, read-only or hidden, as arguments for bubblewrap."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from zagent_lsp.base.paths import real_path

Access = Literal["writable", "read_only", "hidden"]
PRIVATE_FOLDERS = frozenset(map(Path, ("/dev", "/proc", "/tmp", "/run", "/var/tmp")))
"""The sandbox gets new ones, so it does not see what the host keeps there."""


@dataclass(slots=True)
class GuardedPaths:
    """What the permission rules ask of the sandbox."""

    hidden: set[Path] = field(default_factory=set)
    denied_edits: set[Path] = field(default_factory=set)
    autorun: set[Path] = field(default_factory=set)
    """What a shell, git, an editor or an agent runs by itself."""
    pinned: set[Path] = field(default_factory=set)
    """Folders that must not be renamed, since a rule names a path through them."""
    repositories: set[Path] = field(default_factory=set)
    """The folders in the workspace that hold a `.git`."""


class Mounts:
    """The nearest mount at or above a path decides its access. Add the writable folders first."""

    def __init__(self) -> None:
        self._access: dict[Path, Access] = {}
        self._sources: dict[Path, Path] = {}

    def access(self, path: Path) -> Access:
        chain = (path, *path.parents)
        if any(self._access.get(folder) == "hidden" for folder in chain):
            return "hidden"
        for folder in chain:
            if folder in self._access:
                return self._access[folder]
            if folder in PRIVATE_FOLDERS:
                return "hidden"
        return "read_only"

    def allow_writing(self, folders: Iterable[Path]) -> None:
        self._access |= dict.fromkeys(_existing(folders), "writable")

    def show(self, folders: Iterable[Path]) -> None:
        """Brings back folders that lie in a private one, such as a repository in `/tmp`."""
        for folder in _existing(folders):
            if self.access(folder) == "hidden" and folder not in PRIVATE_FOLDERS:
                self._access[folder] = "read_only"

    def protect(self, paths: Iterable[Path]) -> None:
        for path in _existing(paths):
            if self.access(path) == "writable":
                self._access[path] = "read_only"

    def pin(self, folders: Iterable[Path]) -> None:
        """A mount point cannot be renamed, so these and the folders above them cannot be swapped for others."""
        for folder in _existing(folders):
            self.allow_writing([path for path in (folder, *folder.parents) if self.access(path) == "writable"])

    def hide(self, paths: Iterable[Path]) -> list[Path]:
        """Returns the outermost of those that the sandbox would otherwise show."""
        hidden = []
        for path in _existing(paths):
            if self.access(path) != "hidden":
                self._access[path] = "hidden"
                hidden.append(path)
        return hidden

    def substitute(self, path: Path, source: Path) -> None:
        """Shows `source`, read-only, in place of `path`."""
        path = real_path(path)
        self._sources[path] = source
        if self._access.get(path) != "hidden":
            self._access[path] = "read_only"

    def arguments(self) -> Iterator[str]:
        for path, access in sorted(self._access.items()):
            if any(self._access.get(folder) == "hidden" for folder in path.parents):
                continue
            name = str(path)
            if path in self._sources:
                yield from ("--ro-bind", str(self._sources[path]), name)
            elif access != "hidden":
                yield from ("--bind-try" if access == "writable" else "--ro-bind-try", name, name)
            elif path.is_dir():
                yield from ("--tmpfs", name, "--remount-ro", name)
            else:
                yield from ("--ro-bind", os.devnull, name)


def _existing(paths: Iterable[Path]) -> list[Path]:
    """With links resolved, and a folder before what it holds."""
    return sorted({real_path(path) for path in paths if os.path.exists(path)})
