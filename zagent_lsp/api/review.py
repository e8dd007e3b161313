"""The unreviewed changes of a session, as a front end gets them. These values go over the protocol as they are."""

from typing import Literal

from zagent_lsp.base.value import Value

FileStatus = Literal["created", "modified", "deleted"]


class LineStart(Value):
    """An LSP position. `line` counts from 0, and `character` is always 0."""

    line: int
    character: int


class ReviewRange(Value):
    """An LSP range of whole lines. It is empty where lines were only removed."""

    start: LineStart
    end: LineStart


class ReviewHunk(Value):
    id: str
    """It holds until the hunk's own text changes."""
    turn_id: str
    """The last turn that changed it."""
    range: ReviewRange
    """In the present text."""
    before: str
    """The removed lines, each ending in LF."""
    after: str
    edited: bool = False
    """The user has typed in it, and a reject would drop that. Only a reject that names its id takes it back."""
    summary: str = ""
    """Set for a change that has no lines to show, such as "Mode 644 to 755". It is then the file's only hunk."""


class ReviewFile(Value):
    path: str
    uri: str
    status: FileStatus
    hunks: tuple[ReviewHunk, ...]


class Selection(Value):
    """Hunks to keep or reject: those with these ids, and those of these files. With neither list, all."""

    hunk_ids: tuple[str, ...] | None = None
    paths: tuple[str, ...] | None = None
    turn_id: str | None = None
    """Narrows the selection to one turn's hunks."""


def change_kind(*, existed: bool, exists: bool) -> FileStatus:
    if not exists:
        return "deleted"
    return "modified" if existed else "created"
