"""The read policy: the one check that a file's text or name passes on its way to the model.

A tool call is judged for the paths that it names. Whatever else puts a file into a request (a search hit, a note, a
section, a hint) asks this policy. Its answers are the same in every mode, since nobody asked for such a read.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Protocol


class Visibility(Enum):
    """How much of a file the model may get without a question, and why."""

    OPEN = auto()
    OUTSIDE = auto()
    SECRET = auto()
    ASK_RULE = auto()
    DENIED = auto()

    @property
    def shows_text(self) -> bool:
        return self is Visibility.OPEN

    @property
    def shows_name(self) -> bool:
        return self is not Visibility.DENIED

    @property
    def reason(self) -> str:
        """Why the text is withheld."""
        return _REASONS[self]


_REASONS = {
    Visibility.OPEN: "",
    Visibility.OUTSIDE: "it lies outside the project, and no Read rule allows it",
    Visibility.SECRET: "it may hold secrets, so reading it needs permission",
    Visibility.ASK_RULE: "an ask rule covers it, so reading it needs permission",
    Visibility.DENIED: "a deny rule covers it",
}


class ReadPolicy(Protocol):
    """`visibility` is the check. The other methods apply it, to one file or to many."""

    def visibility(self, path: Path, *, chosen: Sequence[Path] = (), approved: Sequence[Path] = ()) -> Visibility:
        """With neither argument, a file is open exactly if Read would return it unasked in the default mode.

        Give `path` as it was named, with links not resolved: a rule may cover the link or its target.

        `chosen` are files and folders that the user has picked for this use, as by attaching one. They count as part
        of the workspace. `approved` are those for which a read has just been permitted: such a file is open, and so
        is what lies in such a folder, unless it would raise a question that the folder did not.
        """

    def read_text(self, path: Path, max_bytes: int, *, chosen: Sequence[Path] = ()) -> str:
        """An open file's text on disk. It blocks. Raises `UserError` with the reason, or `OSError`."""

    def visible_names(self, paths: Iterable[str]) -> list[str]:
        """Those absolute paths of a listing whose names may be shown. Their folders' links are already resolved."""

    def text_filter(self, approved: Sequence[Path] = ()) -> Callable[[str], bool]:
        """A fast test of `shows_text` for the many files that a search finds. All paths are real."""
