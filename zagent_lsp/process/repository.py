"""Where a git repository keeps its files. This reads a few small files and starts no program."""

import os
import re
from contextlib import suppress
from pathlib import Path

from zagent_lsp.base.decoding import read_bytes
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.paths import real_path
from zagent_lsp.base.value import Value

MAX_CONFIG_BYTES = 1 << 20
CONFIG_PATH = re.compile(
    r'(?:^|\])[ \t]*(hookspath|path|worktree)[ \t]*=[ \t]*"?([^"\r\n#;]+)', re.IGNORECASE | re.MULTILINE
)


class Repository(Value):
    """A working tree and its git folders, all with their links resolved."""

    top: Path
    git_dir: Path
    """Holds the index and HEAD."""
    common_dir: Path
    """Holds the objects, config and hooks. In a linked worktree it is the main checkout's `.git`."""

    def owns_git_dir(self) -> bool:
        """A `.git` file can point anywhere. A real worktree's or submodule's git folder points back."""
        if self.git_dir != self.common_dir:
            back = _resolve(self.git_dir / read_small(self.git_dir / "gitdir").strip())
            return self.git_dir.parent.parent == self.common_dir and back == self.top / ".git"
        named = [_resolve(self.git_dir / value) for key, value in self._config_paths() if key == "worktree"]
        return self.git_dir == self.top / ".git" or self.top in named

    def files_that_git_runs(self) -> list[Path]:
        """The hook folders, the scripts that hooks link to, and the files that the config includes."""
        named = self._config_paths()
        folders = [self.common_dir / "hooks", *(self.top / value for key, value in named if key == "hookspath")]
        found = [*folders, *(self.common_dir / value for key, value in named if key == "path")]
        for folder in folders:
            with suppress(OSError, ValueError), os.scandir(folder) as entries:
                found += [Path(entry.path) for entry in entries if entry.is_symlink()]
        return [path for path in map(_resolve, found) if not self.top.is_relative_to(path)]

    def _config_paths(self) -> list[tuple[str, str]]:
        found = CONFIG_PATH.findall(read_small(self.common_dir / "config"))
        return [(key.lower(), os.path.expanduser(value.strip())) for key, value in found]


def git_folder(cwd: Path) -> Path | None:
    """The nearest `.git`, or bare repository, at or above `cwd`."""
    for folder in (cwd, *cwd.parents):
        if os.path.exists(folder / ".git"):
            return folder / ".git"
        has_objects = os.path.isdir(folder / "objects") or os.path.isfile(folder / "commondir")
        if has_objects and os.path.isfile(folder / "HEAD"):
            return folder
    return None


def find_repository(folder: Path) -> Repository | None:
    """The one whose working tree holds `folder`."""
    marker = git_folder(folder)
    if marker is None or marker.name != ".git":
        return None
    git_dir = marker.parent / read_small(marker).removeprefix("gitdir:").strip() if marker.is_file() else marker
    common_dir = git_dir / read_small(git_dir / "commondir").strip()
    return Repository(_resolve(marker.parent), _resolve(git_dir), _resolve(common_dir))


def read_small(path: Path) -> str:
    """A small text file, such as one of git's own. One that is missing or cannot be read is empty."""
    try:
        return os.fsdecode(read_bytes(path, MAX_CONFIG_BYTES)).replace("\0", "")
    except (OSError, ValueError, UserError):
        return ""


def _resolve(path: Path) -> Path:
    return real_path(path)
