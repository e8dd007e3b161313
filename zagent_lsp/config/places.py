"""Where the user's own settings and data live. The XDG layout is used on every system, so one manual serves all."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from zagent_lsp.messages import Value


class Places(Value):
    home: Path
    config: Path
    data: Path
    cache: Path

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> Self:
        home = Path(environ.get("HOME") or Path.home())

        def folder(variable: str, default: str) -> Path:
            named = Path(environ.get(variable, ""))
            return (named if named.is_absolute() else home / default) / "zagent"

        return cls(
            home,
            folder("XDG_CONFIG_HOME", ".config"),
            folder("XDG_DATA_HOME", ".local/share"),
            folder("XDG_CACHE_HOME", ".cache"),
        )


def project_key(root: Path) -> str:
    """A readable folder name that stands for one project."""
    digest = hashlib.sha256(bytes(root)).hexdigest()[:12]
    return f"{re.sub(r'[^A-Za-z0-9_-]+', '-', root.name)[:40]}-{digest}"
