"""Takes out of a reply the lines around the selection, which models repeat although they are told not to."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple

from zagent_lsp.base.regions import Region

COMPARED_LINES = 400
MAX_CLOSERS = 20
REPEATED_PER_CHANGED_LINE = 2
"""With fewer, the lines are taken for new code that only resembles its neighbour."""
CLOSERS = frozenset({"end", "fi", "done", "esac", "endif", "pass"})


class Trimmed(NamedTuple):
    lines: list[str]
    dropped_changes: bool
    """The model had changed some of the lines that were taken out."""


def without_echo(lines: list[str], selection: Region) -> Trimmed:
    before, after = (
        [line for line in side[:COMPARED_LINES] if line.strip()] for side in (selection.before[::-1], selection.after)
    )
    above = _cut_end(lines[::-1], selection.inside[::-1], before, _opens_nothing)
    below = _cut_end(above.lines[::-1], selection.inside, after, _has_words)
    return Trimmed(_cut_closers(below.lines, selection.inside, after), above.dropped_changes or below.dropped_changes)


def _cut_end(
    lines: list[str], selected: Sequence[str], following: Sequence[str], is_proof: Callable[[str], bool]
) -> Trimmed:
    """Cuts where the first line of `following` recurs and most of what comes after it is from there too.

    `is_proof` says whether a line that recurs cannot be the model's own by chance.
    """
    best, best_score = Trimmed(lines, dropped_changes=False), 0
    # A line that the selection has too is only repeated if the reply has it once more.
    spare = (_count(lines) - _count(selected)) & _count(following)
    repeated = changed = 0
    has_proof = False
    for at in reversed(range(len(lines))):
        if not (text := lines[at].strip()):
            continue
        if spare[text] > 0:
            spare[text] -= 1
            repeated += 1
            has_proof = has_proof or is_proof(text)
        else:
            changed += 1
        is_echo = has_proof and text == following[0].strip() and repeated >= REPEATED_PER_CHANGED_LINE * changed
        if is_echo and repeated - changed > best_score:
            best, best_score = Trimmed(lines[:at], changed > 0), repeated - changed
    return best


def _cut_closers(lines: list[str], selected: Sequence[str], following: Sequence[str]) -> list[str]:
    """Cuts the brackets or `end`s that close the blocks around the selection."""
    filled = [at for at, line in enumerate(lines) if line.strip()]
    closers = list(takewhile(lambda text: not _has_words(text), map(str.strip, following[:MAX_CLOSERS])))
    for count in range(min(len(closers), len(filled)), 0, -1):
        is_repeated = [lines[at].strip() for at in filled[-count:]] == closers[:count]
        if is_repeated and _closes_too_much(lines, filled[-count], selected, following[0]):
            return lines[: filled[-count]]
    return lines


def _count(lines: Sequence[str]) -> Counter[str]:
    return Counter(map(str.strip, lines))


def _opens_nothing(text: str) -> bool:
    return text not in ("{", "(", "[")


def _has_words(text: str) -> bool:
    """A lone bracket or `end` may as well belong to a block that the model has added."""
    return text not in CLOSERS and any(map(str.isalnum, text))


def _closes_too_much(lines: Sequence[str], at: int, selected: Sequence[str], neighbour: str) -> bool:
    """Whether the brackets or `end`s from `at` on are the neighbour's: no line of the reply's own pairs with them."""
    if any(bracket in neighbour for bracket in "()[]{}"):
        return _open_brackets(lines) != _open_brackets(selected) == _open_brackets(lines[:at])
    indent = neighbour.removesuffix(neighbour.lstrip())
    return lines[at] == neighbour and all(line.removeprefix(indent)[:1].isspace() for line in lines[:at] if line)


def _open_brackets(lines: Sequence[str]) -> int:
    text = "".join(lines)
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))
