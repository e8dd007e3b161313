"""Where the user's own settings and data live. The XDG layout is used on every system, so one manual serves all."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from zagent_lsp.base.paths import real_path
from zagent_lsp.base.value import Value


class AppDirs(Value):
    """The user's home folder, and our folders for settings, data and caches."""

    home: Path
    config: Path
    data: Path
    cache: Path
    claude: Path
    """Claude Code's folder."""
    claude_state: Path
    """Its `.claude.json`."""

    @property
    def credentials(self) -> Path:
        """Holds the tokens for MCP servers. No tool may read it."""
        return self.data / "credentials"

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> Self:
        home = Path(environ.get("HOME") or Path.home())

        def folder(variable: str, default: str) -> Path:
            named = Path(environ.get(variable, ""))
            return (named if named.is_absolute() else home / default) / "zagent"

        claude = Path(environ.get("CLAUDE_CONFIG_DIR", ""))
        return cls(
            home,
            folder("XDG_CONFIG_HOME", ".config"),
            folder("XDG_DATA_HOME", ".local/share"),
            folder("XDG_CACHE_HOME", ".cache"),
            claude if claude.is_absolute() else home / ".claude",
            (claude if claude.is_absolute() else home) / ".claude.json",
        )


def project_key(root: Path) -> str:
    """A readable folder name that stands for one path. `identity.storage_key` gives the one to store data under."""
    digest = hashlib.sha256(bytes(root)).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', root.name)[:40]}-{digest}"


def repository_chain(cwd: Path) -> list[Path]:
    """From `cwd` up to the top of its repository; outside a repository, `cwd` alone. Links are resolved first."""
    folder, depth = os.path.realpath(cwd), 0
    cwd = Path(folder)
    while not os.access(os.path.join(folder, ".git"), os.F_OK):
        if folder == (folder := os.path.dirname(folder)):
            return [cwd]
        depth += 1
    return [cwd, *cwd.parents[:depth]]


def project_root(cwd: Path, home: Path) -> Path:
    """The nearest folder with settings of its own, else the top of the repository. A home under git is no project."""
    start, *above = repository_chain(cwd)
    home = real_path(home)
    chain = [start, *(folder for folder in above if not home.is_relative_to(folder))]
    marks = (".zagent/config.toml", ".claude/settings.json", ".claude/settings.local.json", ".mcp.json")
    marked = (folder for folder in chain if any(os.path.isfile(folder / mark) for mark in marks))
    return next(marked, chain[-1] if os.path.exists(chain[-1] / ".git") else start)
