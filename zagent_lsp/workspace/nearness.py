"""Decides which of two texts a third was typed from: whether an edit landed, when keystrokes came in with it."""

from zagent_lsp.workspace.diff import splices

MAX_EXACT_DISTANCE = 100
"""Up to this many typed or deleted characters, the answer is exact."""
MAX_COMPARED_CHARACTERS = 4000


def is_nearer(text: str, first: str, second: str) -> bool:
    """Whether `text` is fewer insertions and deletions away from `first` than from `second`."""
    from rapidfuzz.distance import Indel

    to_first, to_second = (Indel.distance(other, text, score_cutoff=MAX_EXACT_DISTANCE) for other in (first, second))
    if min(to_first, to_second) <= MAX_EXACT_DISTANCE:
        return to_first < to_second
    return _rough_distance(first, text) < _rough_distance(second, text)


def _rough_distance(old: str, new: str) -> int:
    """Compares only the lines that differ, since the exact distance takes quadratic time."""
    from rapidfuzz.distance import Indel

    total = 0
    for start, end, text in splices(old, new):
        is_small = max(end - start, len(text)) <= MAX_COMPARED_CHARACTERS
        total += Indel.distance(old[start:end], text) if is_small else end - start + len(text)
    return total
