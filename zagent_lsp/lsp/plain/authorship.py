"""Which lines the agent wrote, and for which prompt.

Lines are known by their text, so typing around them does no harm.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

MOST_CHANGES = 200
"""For each file."""


class Author(NamedTuple):
    session_id: str
    turn_id: str
    prompt: str


class Authorship:
    def __init__(self) -> None:
        self._changes: dict[Path, list[tuple[Author, dict[str, list[tuple[str, str]]]]]] = {}

    def note(self, path: Path, diff: str, author: Author) -> None:
        """Keeps each added line with the lines before and after it."""
        rows = ["@", *(row for row in diff.split("\n")[2:] if row[:1] in ("+", " ", "@")), "@"]
        written: dict[str, list[tuple[str, str]]] = {}
        for before, row, after in zip(rows, rows[1:], rows[2:], strict=False):
            if row.startswith("+") and row[1:].strip():
                written.setdefault(row[1:], []).append((_text(before), _text(after)))
        if written:
            self._changes[path] = [*self._changes.get(path, [])[-MOST_CHANGES:], (author, written)]

    def drop(self, paths: Iterable[str], turn_ids: Iterable[str]) -> None:
        gone = set(turn_ids)
        for path in map(Path, paths):
            self._changes[path] = [each for each in self._changes.get(path, []) if each[0].turn_id not in gone]

    def knows(self, path: Path) -> bool:
        return bool(self._changes.get(path))

    def of(self, path: Path, before: str, line: str, after: str, *, unique: bool) -> Author | None:
        """A line that occurs more than once has to have its neighbours too."""
        for author, written in reversed(self._changes.get(path, [])):
            if line in written and (unique or (before, after) in written[line]):
                return author
        return None


def _text(row: str) -> str:
    return "" if row.startswith("@") else row[1:]
