"""Gives a reply's code the indentation and the blank lines of its place, which weak models drop."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile

from zagent_lsp.base.regions import Region
from zagent_lsp.base.text import indentation

OPENS_BLOCK = re.compile(r"(?:[:{(\[]|=>|\b(?:do|then))\s*$")
NEARBY_LINES = 100
DEFAULT_STEP = "    "


def reindented(lines: list[str], selection: Region) -> list[str]:
    nearby = selection.lines[max(0, selection.start - NEARBY_LINES) : selection.end + NEARBY_LINES]
    lines = _in_style_of(nearby, lines, selection.inside)
    selected = _filled(selection.inside)
    # A line at the margin that comes back as it was, as in a long string, says nothing about the others.
    starts_indented = selected and indentation(selected[0])
    at_margin = {line for line in selected[1:] if not indentation(line)} if starts_indented else set()
    at_margin &= set(lines)
    code = [line for line in _filled(lines) if line not in at_margin]
    if not code:
        return lines
    wanted = (
        _margin([line for line in selected if line not in at_margin]) if selected else _margin_at(selection, nearby)
    )
    first_indent = indentation(selected[0]) if selected else wanted
    if indentation(code[0]) == first_indent:
        return lines
    missing = wanted[len(_margin(code)) :]
    shifted = [missing + line if line.strip() and line not in at_margin else line for line in lines]
    if indentation(code[0]):
        return shifted
    at = lines.index(code[0])
    first_only = [*lines[:at], first_indent + code[0], *lines[at + 1 :]]
    # The first line alone loses its indentation when a reply is stripped. Lines that have not changed tell which it is.
    if selected and code[0].split()[0][:3] == selected[0].split()[0][:3]:
        known = set(selected)
        if votes := sum(line in known for line in first_only) - sum(line in known for line in shifted):
            return first_only if votes > 0 else shifted
    return first_only if missing and _later_lines_fit(code, wanted) else shifted


def with_blank_edges(lines: list[str], selected: Sequence[str]) -> list[str]:
    """With the blank lines that the selection has at its edges. Where only those differ, they are the change."""
    code = _without_blank_edges(lines)
    if not code or not _filled(selected):
        return code
    if code == _without_blank_edges(selected) and len(lines) > len(selected):
        return lines
    return [*_leading_blanks(selected), *code, *_leading_blanks(selected[::-1])[::-1]]


def _without_blank_edges(lines: Sequence[str]) -> list[str]:
    return list(lines[len(_leading_blanks(lines)) : len(lines) - len(_leading_blanks(lines[::-1]))])


def _leading_blanks(lines: Sequence[str]) -> list[str]:
    return list(takewhile(lambda line: not line.strip(), lines))


def _filled(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if line.strip()]


def _margin(lines: Sequence[str]) -> str:
    return min(map(indentation, lines), key=len, default="")


def _margin_at(blank: Region, nearby: Sequence[str]) -> str:
    """For code on a blank line: the indentation typed there, or else that of its neighbours."""
    if typed := "".join(blank.inside[:1]):
        return indentation(typed)
    above, below = "".join(_filled(blank.before)[-1:]), "".join(_filled(blank.after)[:1])
    if OPENS_BLOCK.search(above[-20:]) and len(indentation(below)) <= len(indentation(above)):
        return indentation(above) + _step(nearby)
    return indentation(above) if below.lstrip()[:1] in ("}", ")", "]") else indentation(below)


def _later_lines_fit(code: Sequence[str], wanted: str) -> bool:
    if len(code) < 2 or len(_margin(code[1:])) < len(wanted):
        return False
    return len(indentation(code[1])) > len(wanted) or not OPENS_BLOCK.search(code[0][-20:])


def _step(lines: Sequence[str]) -> str:
    """One level of indentation. A single space only aligns a comment."""
    indents = [indentation(line) for line in _filled(lines)]
    steps = [deeper[len(outer) :] for outer, deeper in pairwise(indents) if deeper.startswith(outer)]
    counts = Counter(step for step in steps if step not in ("", " "))
    return max(counts, key=counts.__getitem__, default=_margin(list(filter(None, indents))) or DEFAULT_STEP)


def _in_style_of(nearby: Sequence[str], lines: list[str], selected: Sequence[str]) -> list[str]:
    """Spaces become tabs in a file that is indented with tabs, and the other way round."""
    ours, theirs = ({line[0] for line in _filled(text) if line.startswith(("\t", "  "))} for text in (nearby, lines))
    if len(ours) != 1 or len(theirs) != 1 or ours == theirs:
        return lines
    old, new, known = _step(lines), _step(nearby), set(selected)
    return [line if line in known else indentation(line).replace(old, new) + line.lstrip(" \t") for line in lines]
