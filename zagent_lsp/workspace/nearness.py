"""Which of two texts a third was typed from. It tells whether an edit landed when keystrokes came in with it."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import count, islice

from zagent_lsp.workspace.diff import SMALL, splices

MAX_EXACT_DISTANCE = 100
"""Up to this many typed or deleted characters, the answer is exact."""


def is_nearer(text: str, first: str, second: str) -> bool:
    """Whether fewer characters part `text` from `first` than from `second`."""
    for from_first, from_second in islice(
        zip(_reaches(first, text), _reaches(second, text), strict=True), MAX_EXACT_DISTANCE
    ):
        if from_first or from_second:
            return not from_second
    return _rough_distance(first, text) < _rough_distance(second, text)


def _reaches(old: str, new: str) -> Iterator[bool]:
    """For 0, 1, 2... insertions and deletions, whether that many make `old` into `new`. This is Myers's search."""
    furthest = {1: 0}
    for edits in count():
        for diagonal in range(-edits, edits + 1, 2):
            at = max(furthest.get(diagonal + 1, -1), furthest.get(diagonal - 1, -1) + 1)
            furthest[diagonal] = at + _agreement(old, at, new, at - diagonal)
        yield furthest.get(len(old) - len(new), -1) >= len(old)


def _agreement(old: str, at: int, new: str, new_at: int) -> int:
    """For how many characters they are the same from there on."""
    length, step = 0, 1
    while step:
        piece = old[at + length : at + length + step]
        if len(piece) == step and new.startswith(piece, new_at + length):
            length, step = length + step, step * 2
        else:
            step //= 2
    return length


def _rough_distance(old: str, new: str) -> int:
    total = 0
    for start, end, text in splices(old, new):
        total += end - start + len(text)
        if 0 < (end - start) * len(text) <= SMALL:
            blocks = SequenceMatcher(None, old[start:end], text, autojunk=False).get_matching_blocks()
            total -= 2 * sum(block.size for block in blocks)
    return total
