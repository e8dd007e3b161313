"""Fits a block into a file line by line: an excerpt of it, a diff, or pairs of search and replace."""

import heapq
import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from zagent_lsp.ports.tool import ToolError
from zagent_lsp.textmode.outline import indent_of
from zagent_lsp.workspace import matching
from zagent_lsp.workspace.diff import hunks

MAX_LOST_SHARE = 0.2
"""Of the lines that an excerpt spans. More would look like lines left out, not like lines removed."""
MAX_SEARCHED_LINES = 5000
MAX_SIMILAR_LINES = 20
MAX_CHANGES = 200
SEARCH, DIVIDER, REPLACE = (
    re.compile(marker, re.MULTILINE) for marker in (r"^<{5,9} SEARCH *\n", r"^={5,9} *\n", r"^>{5,9} REPLACE")
)
DIFF_HEADER = re.compile(r"(?:diff --git|index [0-9a-f]+\.\.|--- \S+(?:\t.*)?$|\+\+\+ \S+(?:\t.*)?$|\\ No newline)")
USE_A_DIFF = "Give the whole function or file, or a diff block with - and + lines."


def is_diff(block: str, language: str) -> bool:
    return language in ("diff", "patch", "udiff") or block.startswith(("--- a/", "@@ ", "<<<<<<< SEARCH"))


def apply_diff(text: str, block: str) -> str:
    """Line numbers are ignored, since models get them wrong. Each change is found by its text, as an Edit is."""
    changes = list(_marked_changes(block)) or list(_diff_changes(block))
    if sum(old != new for old, new in changes) > MAX_CHANGES:
        raise ToolError(f"The block has over {MAX_CHANGES} changes. Send fewer at a time.")
    for old, new in changes:
        if old != new:
            try:
                padded = text if text.endswith("\n") or not text else text + "\n"
                replaced = matching.replace(padded, old, new)
            except ToolError as error:
                raise ToolError(str(error).replace("old_string", "The text to replace")) from None
            text = replaced if padded == text else replaced.removesuffix("\n")
    return text


def _marked_changes(block: str) -> Iterator[tuple[str, str]]:
    at = 0
    while search := SEARCH.search(block, at):
        divider = DIVIDER.search(block, search.end())
        if not divider or not (end := REPLACE.search(block, divider.end())):
            return
        yield block[search.end() : divider.start()], block[divider.end() : end.start()]
        at = end.end()


def _diff_changes(block: str) -> Iterator[tuple[str, str]]:
    for hunk in re.split(r"^@@.*\n", block, flags=re.MULTILINE):
        lines = [line for line in hunk.rstrip("\n").split("\n") if not DIFF_HEADER.match(line)]
        # Models often leave out the space before an unchanged line.
        unmarked = any(line[:1] not in ("", " ", "+", "-") for line in lines)
        marked = [line if line.startswith(("+", "-")) or (line and not unmarked) else f" {line}" for line in lines]
        old, new = ("".join(f"{line[1:]}\n" for line in marked if line[0] != sign) for sign in "+-")
        yield old, new


def merge_excerpt(text: str, block: str) -> str:
    """The block replaces the stretch of the file that it matches. The lines before and after that stretch stay."""
    old, new = text.removesuffix("\n").split("\n"), block.strip("\n").split("\n")
    anchors = _anchors(old, new)
    if anchors:
        (first, first_new), (last, last_new) = anchors[0], anchors[-1]
        start = first - _lines_replaced(old[:first][::-1], new[:first_new][::-1])
        end = last + 1 + _lines_replaced(old[last + 1 :], new[last_new + 1 :])
        new = _indented_like(new, indent_of(new[first_new]), indent_of(old[first]))
    elif len(new) == 1 and len(old) > 1 and (place := _only_similar_line(old, new[0])) is not None:
        start, end, new = place, place + 1, [indent_of(old[place]) + new[0].lstrip()]
    else:
        start, end = 0, len(old)
    if _filled(old[start:end]) - _filled(new) > _filled(old[start:end]) * MAX_LOST_SHARE:
        raise ToolError(f"The block does not show where it goes, or which lines are to be removed. {USE_A_DIFF}")
    return "\n".join([*old[:start], *new, *old[end:]]) + ("\n" if text.endswith("\n") else "")


def _filled(lines: Sequence[str]) -> int:
    return sum(1 for line in lines if line.strip())


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The pairs of lines that are the same in both, in order. A blank line or a lone bracket says too little."""
    old, new = ([line.strip() for line in lines] for lines in (old, new))
    pairs: list[tuple[int, int]] = []
    at = new_at = 0
    for start, end, _, new_end in (*hunks(old, new), (len(old), 0, 0, 0)):
        pairs += ((index, new_at + index - at) for index in range(at, start))
        at, new_at = end, new_end
    return [(index, new_index) for index, new_index in pairs if any(map(str.isalnum, old[index]))]


def _lines_replaced(old: Sequence[str], new: Sequence[str]) -> int:
    """How many of the file's lines beside the matched stretch the block's own lines there stand for.

    Both run outwards from the stretch. A line that is like nothing in the file is an addition.
    """
    count = 0
    for line in new:
        nearby = [known.strip() for known in old[count : count + 1]]
        if nearby and (line.strip() == nearby[0] or get_close_matches(line.strip()[:400], nearby, cutoff=0.5)):
            count += 1
    return count


def _only_similar_line(old: Sequence[str], line: str) -> int | None:
    from rapidfuzz.distance import Indel

    wanted, stripped = line.strip()[:400], [known.strip()[:400] for known in old[:MAX_SEARCHED_LINES]]
    likely = heapq.nlargest(MAX_SIMILAR_LINES, stripped, key=lambda known: Indel.normalized_similarity(known, wanted))
    similar = get_close_matches(wanted, likely, n=2, cutoff=0.75)
    return stripped.index(similar[0]) if len(similar) == 1 else None


def _indented_like(lines: list[str], given: str, wanted: str) -> list[str]:
    """An excerpt from inside a function is often written without its indentation."""
    missing = wanted.removesuffix(given) if wanted.endswith(given) and not indent_of(lines[0]) else ""
    return [missing + line if line.strip() else line for line in lines]
