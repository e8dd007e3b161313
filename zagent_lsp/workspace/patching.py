"""Applies the hunks of a patch to one text. Lines of context keep the file's own characters."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from zagent_lsp.base.patches import Line, PatchHunk
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.matching import LOOK_ALIKES, NotFoundError, nearest_lines

COMPARISONS: tuple[Callable[[str], str], ...] = (
    str,
    str.rstrip,
    str.strip,
    lambda line: line.translate(LOOK_ALIKES).strip(),
)
"""The forms in which lines are compared, strictest first."""


class _Change(NamedTuple):
    start: int
    end: int
    lines: list[str]


class _Index:
    """A text's lines in one form, joined so that a run of them can be found in linear time."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._text = "\n".join(["", *lines, ""])
        self._offsets = list(accumulate((len(line) + 1 for line in lines), initial=0))
        self._last = {line: index for index, line in enumerate(lines)}
        self._first = {lines[index]: index for index in reversed(range(len(lines)))}

    def runs(self, wanted: Sequence[str], start: int) -> list[int]:
        """The first two from line `start` on."""
        if not wanted:
            return [start]
        # Each wanted line bounds where the run can be, so most hunks need no search of the whole text.
        start = max(start, *(self._first.get(line, 0) - at for at, line in enumerate(wanted)))
        end = min(self._last.get(line, -1) - at for at, line in enumerate(wanted))
        if end < start:
            return []
        needle, stop = "\n".join(["", *wanted, ""]), self._offsets[end + len(wanted)] + 1
        first = self._text.find(needle, self._offsets[start], stop)
        found = (first, self._text.find(needle, first + 1, stop)) if first >= 0 else ()
        return [bisect_left(self._offsets, at) for at in found if at >= 0]

    def line_starting_with(self, prefix: str, start: int) -> int | None:
        found = self._text.find(f"\n{prefix}", self._offsets[start])
        return bisect_left(self._offsets, found) if found >= 0 else None


class _Finder:
    """Finds lines in a text, by the strictest comparison that finds any."""

    def __init__(self, lines: Sequence[str]) -> None:
        self.lines = lines
        self._indexes: dict[Callable[[str], str], _Index] = {}

    def places(self, wanted: Sequence[str], start: int) -> list[int]:
        """The first two from line `start` on."""
        found = (self._index(form).runs(list(map(form, wanted)), start) for form in COMPARISONS)
        return next(filter(None, found), [])

    def anchor(self, anchor: str, start: int) -> int | None:
        """The line that an `@@` names, in full or by its start."""
        whole = self.places([anchor], start)
        return whole[0] if whole else self._index(str.strip).line_starting_with(anchor, start)

    def _index(self, form: Callable[[str], str]) -> _Index:
        if form not in self._indexes:
            self._indexes[form] = _Index(list(map(form, self.lines)))
        return self._indexes[form]


def apply_hunks(text: str, hunks: Sequence[PatchHunk]) -> str:
    """Each hunk is looked for after the one before it. Raises `ToolError`."""
    lines = text.removesuffix("\n").split("\n") if text else []
    finder = _Finder(lines)
    changes: list[_Change] = []
    cursor = 0
    for number, given in enumerate(hunks, 1):
        label = f"Hunk {number} of {len(hunks)}" if len(hunks) > 1 else "The hunk"
        for hunk in (given, _without_blank_end(given)):
            if places := _possible_starts(finder, hunk, cursor):
                break
        else:
            summary = f"{label} was not found: its context and `-` lines must be in the file, in order."
            raise NotFoundError(summary, nearest_lines(text, "\n".join(given.old_lines or given.anchors)))
        if len(places) > 1:
            raise ToolError(
                f"{label} matches several places (lines {places[0] + 1}, {places[1] + 1}). Add lines of context, or "
                "name the function or class above it after `@@`."
            )
        changes += _changes(hunk, places[0])
        cursor = places[0] + len(hunk.old_lines)
    result: list[str] = []
    at = 0
    for change in sorted(changes, key=lambda change: (change.start, change.end)):
        if change.start < at:
            raise ToolError(f"Two hunks change line {change.start + 1}. Join them into one.")
        result += lines[at : change.start] + change.lines
        at = change.end
    result += lines[at:]
    return "\n".join(result) + ("\n" if result and (not text or text.endswith("\n")) else "")


def _possible_starts(finder: _Finder, hunk: PatchHunk, cursor: int) -> list[int]:
    """Where the hunk may start. More than one place means that the patch does not say which."""
    old, count = hunk.old_lines, len(finder.lines)
    if hunk.at_end_of_file and len(old) <= count and (last := finder.places(old, count - len(old))):
        return last[:1]
    start, anchored = cursor, False
    for anchor in hunk.anchors:
        if (found := finder.anchor(anchor, start)) is not None:
            start, anchored = found + 1, True
        elif not anchored and not old:
            return []
    if not old:
        return [start if anchored and not hunk.at_end_of_file else count]
    # A hunk may repeat its anchor as its first line.
    if anchored and old[0].strip() == finder.lines[start - 1].strip():
        start -= 1
    if places := finder.places(old, start):
        return places[:1] if anchored or (cursor and not hunk.anchors) else places
    # The hunks are out of order, or share context. An anchor that was found is never overruled.
    earlier = finder.anchor(hunk.anchors[0], 0) if hunk.anchors else None
    if anchored and earlier is not None and earlier >= cursor:
        return []
    return finder.places(old, earlier or 0)


def _without_blank_end(hunk: PatchHunk) -> PatchHunk:
    """Blank lines may only part a hunk from the next, or stand for the final newline."""
    lines = list(hunk.lines)
    while len(lines) > 1 and lines[-1] == Line(" ", ""):
        lines.pop()
    return replace(hunk, lines=lines)


def _changes(hunk: PatchHunk, start: int) -> list[_Change]:
    changes = []
    at = start
    for mark, text in hunk.lines:
        if mark == "+":
            changes.append(_Change(at, at, [text]))
        else:
            if mark == "-":
                changes.append(_Change(at, at + 1, []))
            at += 1
    return changes
