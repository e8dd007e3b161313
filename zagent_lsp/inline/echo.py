"""Takes out of a reply the lines around the selection, which models repeat although they are told not to."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from zagent_lsp.base.regions import Region

COMPARED_LINES = 400
REPEATED_PER_CHANGED_LINE = 2
"""With fewer, the lines are taken for new code that only resembles its neighbour."""
CLOSERS = frozenset({"end", "fi", "done", "esac", "endif", "pass"})


class Trimmed(NamedTuple):
    lines: list[str]
    dropped_changes: bool
    """The model had changed some of the lines that were taken out."""


def without_echo(lines: list[str], selection: Region) -> Trimmed:
    above = _cut_end(lines[::-1], selection.inside[::-1], selection.before[::-1][:COMPARED_LINES], _opens_nothing)
    below = _cut_end(above.lines[::-1], selection.inside, selection.after[:COMPARED_LINES], _has_words)
    return Trimmed(below.lines, above.dropped_changes or below.dropped_changes)


def _cut_end(
    lines: list[str], selected: Sequence[str], following: Sequence[str], is_proof: Callable[[str], bool]
) -> Trimmed:
    """Cuts where the first line of `following` recurs and most of what comes after it is from there too.

    `is_proof` says whether a line that recurs cannot be the model's own by chance.
    """
    context = [line for line in following if line.strip()]
    best, best_score = Trimmed(lines, dropped_changes=False), 0
    if not context:
        return best
    # A line that the selection has too is only repeated if the reply has it once more.
    spare = (_count(lines) - _count(selected)) & _count(context)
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
        if text != context[0].strip() or repeated < REPEATED_PER_CHANGED_LINE * changed:
            continue
        if repeated - changed > best_score and (has_proof or _closes_too_much(lines, at, selected, context[0])):
            best, best_score = Trimmed(lines[:at], changed > 0), repeated - changed
    return best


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
