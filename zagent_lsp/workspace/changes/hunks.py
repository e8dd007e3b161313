"""The unreviewed hunks of one text, as pure functions. Taking all of them back gives the baseline.

Texts are lists of lines here, without their ends.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from zagent_lsp.workspace.diff import Hunk, hunks


class PendingHunk(NamedTuple):
    """Lines that the agent changed, and that the user has neither kept nor rejected."""

    id: str
    start: int
    """In the present text, counted from 0."""
    before: tuple[str, ...]
    after: tuple[str, ...]
    turn_ids: tuple[str, ...]
    """The turns that have a part in it, the latest last."""
    edited: bool = False
    """`after` holds typing of the user's that `before` has no place for."""

    @property
    def end(self) -> int:
        return self.start + len(self.after)


def lines_of(text: str | None) -> list[str]:
    """Whether the text has a final newline is not kept."""
    return text.removesuffix("\n").split("\n") if text else []


def text_of(lines: Sequence[str]) -> str:
    return "\n".join(lines) + "\n" if lines else ""


def hunk_id(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="replace")).hexdigest()[:12]


def differences(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """A block that could be placed in several ways is placed last, so that two diffs of it agree."""
    found: list[Hunk] = []
    for start, end, new_start, new_end in reversed(list(hunks(old, new))):
        room = (found[-1].start - 1 if found else len(old)) - end
        lines, first, last = (new, new_start, new_end) if start == end else (old, start, end)
        slide = 0
        if start == end or new_start == new_end:
            while slide < room and lines[first + slide] == lines[last + slide]:
                slide += 1
        found.append(Hunk(start + slide, end + slide, new_start + slide, new_end + slide))
    return found[::-1]


def without(lines: Sequence[str], rejected: Iterable[PendingHunk]) -> list[str]:
    """The text with those hunks taken back."""
    result: list[str] = []
    at = 0
    for hunk in rejected:
        result += lines[at : hunk.start]
        result += hunk.before
        at = hunk.end
    return [*result, *lines[at:]]


def follow_agent(
    pending: Sequence[PendingHunk], old: Sequence[str], new: Sequence[str], seed: str, turn_id: str | None
) -> list[PendingHunk]:
    """The hunks after the agent has changed `old` into `new`. One that is unchanged keeps its id.

    With no `turn_id` the change is an undo: it can shrink or remove hunks, and starts none.
    """
    baseline = without(old, pending)
    earlier = list(zip(_baseline_starts(pending), pending, strict=True))
    followed: list[PendingHunk] = []
    first = 0
    for start, end, new_start, new_end in differences(baseline, new):
        while first < len(earlier) and earlier[first][0] + len(earlier[first][1].before) < start:
            first += 1
        last = first
        while last < len(earlier) and earlier[last][0] <= end:
            last += 1
        touched = [hunk for _, hunk in earlier[first:last]]
        before, after = tuple(baseline[start:end]), tuple(new[new_start:new_end])
        if same := next((hunk for hunk in touched if (hunk.before, hunk.after) == (before, after)), None):
            followed.append(same._replace(start=new_start))
        elif touched or turn_id is not None:
            turn_ids = [turn for hunk in touched for turn in hunk.turn_ids if turn != turn_id]
            turn_ids += [] if turn_id is None else [turn_id]
            edited = any(hunk.edited for hunk in touched)
            name = hunk_id(seed, new_start)
            followed.append(PendingHunk(name, new_start, before, after, tuple(dict.fromkeys(turn_ids)), edited))
    return followed


def without_turns(pending: Iterable[PendingHunk], undone: Collection[str]) -> list[PendingHunk]:
    """A hunk of no other turns is what undoing these has left, so it is not the agent's."""
    remaining = (hunk._replace(turn_ids=tuple(t for t in hunk.turn_ids if t not in undone)) for hunk in pending)
    return [hunk for hunk in remaining if hunk.turn_ids]


def not_in(committed: Sequence[str], pending: Sequence[PendingHunk], lines: Sequence[str]) -> list[PendingHunk]:
    """The hunks at which `lines` still differs from the text of a commit."""
    changed: set[int] = set()
    gaps: set[int] = set()
    for difference in differences(committed, lines):
        changed.update(range(difference.new_start, difference.new_end))
        if difference.end > difference.start:
            gaps.update(range(difference.new_start, difference.new_end + 1))
    return [
        hunk
        for hunk in pending
        if not changed.isdisjoint(range(hunk.start, hunk.end)) or (not hunk.after and hunk.start in gaps)
    ]


def _baseline_starts(pending: Iterable[PendingHunk]) -> Iterator[int]:
    shift = 0
    for hunk in pending:
        yield hunk.start + shift
        shift += len(hunk.before) - len(hunk.after)
