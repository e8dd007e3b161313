"""Whether looking at a repository could run a program. A clone brings no config, but an unpacked archive can."""

import re
from pathlib import Path

from zagent_lsp.config.text import read_bytes
from zagent_lsp.messages import UserError

PROGRAM_SETTING = re.compile(
    rb"\[\s*(filter|include|gpg)|\b(fsmonitor|textconv|external|command|alternateRefsCommand|worktree|uploadpack|"
    rb"sshCommand|promisor|partialclone)\s*=",
    re.IGNORECASE,
)
HOOKS_PATH = re.compile(rb'hooksPath\s*=\s*"?([^"\r\n]+)', re.IGNORECASE)
LARGEST_CONFIG = 1 << 20


def git_folder(cwd: Path) -> Path | None:
    for folder in (cwd, *cwd.parents):
        if (folder / ".git").exists():
            return folder / ".git"
        if (folder / "HEAD").is_file() and ((folder / "objects").is_dir() or (folder / "commondir").is_file()):
            return folder
    return None


def runs_programs(cwd: Path) -> bool:
    if (found := git_folder(cwd)) is None:
        return False
    # A bare repository in a subfolder does survive a clone.
    if found.name != ".git":
        return True
    try:
        folders = [found.parent / _line(found).removeprefix("gitdir:").strip() if found.is_file() else found]
        if (folders[0] / "commondir").is_file():
            folders.append(folders[0] / _line(folders[0] / "commondir"))
        files = [folder / name for folder in folders for name in ("config", "config.worktree")]
        config = b"\n".join(read_bytes(each, LARGEST_CONFIG) for each in files if each.exists())
        hooks = [folder / "hooks" for folder in folders]
        hooks += (found.parent / each.decode(errors="replace").strip() for each in HOOKS_PATH.findall(config))
        return bool(PROGRAM_SETTING.search(config)) or any((each / "post-index-change").exists() for each in hooks)
    except (OSError, ValueError, UserError):
        return True


def _line(path: Path) -> str:
    return read_bytes(path, LARGEST_CONFIG).decode(errors="replace").strip()
