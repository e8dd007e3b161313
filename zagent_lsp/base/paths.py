"""What several layers need to know about a path."""

import os
from pathlib import Path

CHAT_SUFFIX = ".zagent.md"
"""Ends the name of a chat file."""


def real_path(path: Path | str) -> Path:
    """The path with its links resolved, even if it does not exist, or a link dangles or loops."""
    return Path(os.path.realpath(path))
