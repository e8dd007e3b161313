"""What the agent needs of a call that changes files, to show several such calls as one change."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

Overlay = dict[Path, Any]
"""The files as earlier dry runs have left them. The agent copies it, and never looks inside."""


class StepPreview(NamedTuple):
    """What one step of a call would do to one file or folder."""

    diff: str
    total: str
    """The same, together with the writes to that file that the overlay already held."""
    replaces: str | None = None
    """The `total` of the last of those writes."""


class FileEdit(NamedTuple):
    dry_run: Callable[[Overlay], Awaitable[Sequence[StepPreview]]]
    """Makes the call's steps in the overlay. Raises `ToolError` if one would fail."""
    without: Callable[[Collection[int]], Mapping[str, Any]] | None = None
    """For a call with several steps: the arguments of the same call without those steps."""
