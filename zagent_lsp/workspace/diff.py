"""Differences between texts: minimal edits, unified diffs and three-way merges, all from one line diff.

It is a patience diff. Texts are split at lines that occur once on both sides, and rapidfuzz aligns what lies between.
rapidfuzz alone takes quadratic time and memory.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from zagent_lsp.base.decoding import plain_lines
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.ports.tool import ToolError

MAX_ALIGNED_LINES = 4000
"""rapidfuzz aligns this many lines with as many others in a few milliseconds."""
MAX_SPLIT_DEPTH = 8
MIN_HALVED_LINES = 500
CONTEXT = 3
MAX_DIFF_CHARACTERS = 200_000
MAX_APPROVAL_CHARACTERS = 16_000_000
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
WORD = re.compile(r"\d+(?:\.\d+)+\w*|\w+|[^\S\n]+|.", re.DOTALL)
"""A number such as 0.25 is one word, since a merge of its parts would be a value that nobody wrote."""


class Hunk(NamedTuple):
    """`old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def split_lines(text: str) -> list[str]:
    """With their ends. Only LF, CRLF and CR end a line."""
    if "\r" in text:
        return LINE.findall(text)
    lines = [line + "\n" for line in text.split("\n")]
    lines[-1:] = [lines[-1][:-1]] if lines[-1] != "\n" else []
    return lines


def common_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """The lengths of the common start and the common end, which do not overlap."""
    shorter = min(len(old), len(new))
    start, step = 0, 1 << 16
    while step:
        if start + step <= shorter and old[start : start + step] == new[start : start + step]:
            start += step
        else:
            step //= 2
    end, step = 0, 1 << 16
    while step:
        a, b = len(old) - end, len(new) - end
        if start + end + step <= shorter and old[a - step : a] == new[b - step : b]:
            end += step
        else:
            step //= 2
    return start, end


def hunks(old: Sequence[str], new: Sequence[str], at: int = 0, new_at: int = 0, depth: int = 0) -> Iterator[Hunk]:
    start, end = common_ends(old, new) if old[:1] == new[:1] or old[-1:] == new[-1:] else (0, 0)
    old, new, at, new_at = old[start : len(old) - end], new[start : len(new) - end], at + start, new_at + start
    if not old and not new:
        return
    if not old or not new or len(old) == len(new) == 1:
        yield Hunk(at, at + len(old), new_at, new_at + len(new))
    elif middle := _middle_anchor(old, new):
        a, b = middle
        yield from hunks(old[:a], new[:b], at, new_at, depth)
        yield from hunks(old[a:], new[b:], at + a, new_at + b, depth)
    elif depth < MAX_SPLIT_DEPTH and (anchors := _anchors(old, new)):
        a = b = 0
        for next_a, next_b in [*anchors, (len(old), len(new))]:
            if next_a > a or next_b > b:
                yield from hunks(old[a:next_a], new[b:next_b], at + a, new_at + b, depth + 1)
            a, b = next_a + 1, next_b + 1
    else:
        a = b = 0
        for old_line, new_line, length in [*_common_runs(old, new), (len(old), len(new), 0)]:
            if old_line > a or new_line > b:
                yield Hunk(at + a, at + old_line, new_at + b, new_at + new_line)
            a, b = old_line + length, new_line + length


def _common_runs(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Where the two agree: a line of each, and a length. Long texts are aligned one window at a time."""
    from rapidfuzz.distance import Indel

    a = b = 0
    while a < len(old) and b < len(new):
        old_window, new_window = old[a : a + MAX_ALIGNED_LINES], new[b : b + MAX_ALIGNED_LINES]
        is_last = a + len(old_window) == len(old) and b + len(new_window) == len(new)
        # The end of a window is forced into line with the other's, so only its first half is trusted.
        trusted = MAX_ALIGNED_LINES if is_last else MAX_ALIGNED_LINES // 2
        step = trusted, trusted
        for run in Indel.editops(old_window, new_window).as_matching_blocks():
            if run.size and max(run.a, run.b) < trusted:
                yield a + run.a, b + run.b, run.size
                step = run.a + run.size, run.b + run.size
        if is_last:
            return
        a, b = a + step[0], b + step[1]


def _middle_anchor(old: Sequence[str], new: Sequence[str]) -> tuple[int, int] | None:
    """A line near the middle of two long texts that are mostly the same. It is far quicker to find than all anchors."""
    if len(old) > MIN_HALVED_LINES:
        for a in range(len(old) // 2, len(old) // 2 + 4):
            if new.count(old[a]) == 1 == old.count(old[a]):
                b = new.index(old[a])
                has_moved = abs(a - b) > abs(len(old) - len(new)) + 50
                return None if has_moved or old[a : a + 8] != new[b : b + 8] else (a, b)
    return None


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The longest run of lines that are unique on both sides and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: index for index, line in enumerate(new) if in_new[line] == 1}
    pairs = [(index, places[line]) for index, line in enumerate(old) if in_old[line] == 1 and line in places]
    tails: list[int] = []
    lengths = []
    for _, place in pairs:
        lengths.append(length := bisect_left(tails, place))
        tails[length : length + 1] = [place]
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tails) - len(run) - 1:
            run.append(pair)
    return run[::-1]


def _middle(old: str, new: str, margin: int = 0) -> tuple[int, list[str], list[str]]:
    """Where the whole lines that differ begin, and those lines, with `margin` more on each side."""
    start, end = common_ends(old, new)
    end = len(old) - end
    for _ in range(margin + 1):
        start, end = old.rfind("\n", 0, max(0, start)), old.find("\n", end) + 1 or len(old)
    return start + 1, split_lines(old[start + 1 : end]), split_lines(new[start + 1 : end + len(new) - len(old)])


def changed_lines(before: str, after: str, max_characters: int | None = None) -> list[Hunk]:
    """Lines count from 0. A changed stretch longer than `max_characters` is one hunk, which saves comparing it."""
    if before == after:
        return []
    offset, old, new = _middle(before, after)
    first = before.count("\n", 0, offset)
    if max_characters is not None and sum(map(len, old)) > max_characters:
        return [Hunk(first, first + len(old), first, first + len(new))]
    return list(hunks(old, new, first, first))


def count_changes(before: str, after: str) -> tuple[int, int]:
    """The numbers of lines added and removed."""
    changes = changed_lines(before, after)
    return sum(hunk.new_end - hunk.new_start for hunk in changes), sum(hunk.end - hunk.start for hunk in changes)


def splices(old: str, new: str) -> list[Splice]:
    """The smallest replacements, in order, that make `old` into `new`. None of them splits a CRLF."""
    offset, old_lines, new_lines = _middle(old, new)
    starts = list(accumulate(map(len, old_lines), initial=offset))
    found = []
    for hunk in hunks(old_lines, new_lines):
        before, after = "".join(old_lines[hunk.start : hunk.end]), "".join(new_lines[hunk.new_start : hunk.new_end])
        start, end = common_ends(before, after)
        start -= before[:start].endswith("\r")
        end -= end > 0 and before[-end] == "\n" and "\r" in (before[-end - 1 : -end], after[-end - 1 : -end])
        found.append(Splice(starts[hunk.start] + start, starts[hunk.end] - end, after[start : len(after) - end]))
    return found


def with_line_ends(original: str, plain: str) -> str:
    """`plain` with the line ends of `original`. Untouched lines keep their own, and new ones take their neighbour's."""
    if "\r" not in original:
        return plain
    if original.count("\r\n") == original.count("\n") == original.count("\r"):
        return plain.replace("\n", "\r\n")
    lines, new_lines = split_lines(original), split_lines(plain)
    ends = [line[len(line.rstrip("\r\n")) :] for line in lines]
    result, at = [], 0
    for hunk in hunks(split_lines(plain_lines(original)), new_lines):
        result += lines[at : hunk.start]
        for index, line in enumerate(new_lines[hunk.new_start : hunk.new_end], hunk.start):
            near = max(0, min(index, hunk.end - 1))
            result.append(line.replace("\n", ends[near] or ends[near - 1]))
        at = hunk.end
    result += lines[at:]
    # A lone CR before an empty LF line would read as one CRLF.
    return "".join(
        f"\r{line}" if line == "\n" and last.endswith("\r") else line
        for last, line in zip(["", *result], result, strict=False)
    )


def unified(old: str | None, new: str | None, name: str, context: int = CONTEXT) -> str:
    """Of plain texts. None is no file. The middle of a very long diff is left out."""
    return head_and_tail(_whole_diff(old, new, name, context), MAX_DIFF_CHARACTERS)


def unified_for_approval(old: str | None, new: str | None, name: str) -> str:
    """The whole diff, since the user must be able to see all that they approve."""
    diff = _whole_diff(old, new, name, CONTEXT)
    if len(diff) > MAX_APPROVAL_CHARACTERS:
        raise ToolError(
            f"The change to {name} is too large to show for approval: its diff has {len(diff):,} characters, and the "
            f"limit is {MAX_APPROVAL_CHARACTERS:,}. Make it in smaller steps, or with a command."
        )
    return diff


def rename_diff(name: str, new_name: str) -> str:
    """A move, as git's diff shows it."""
    return f"rename from {name}\nrename to {new_name}\n"


def _whole_diff(old: str | None, new: str | None, name: str, context: int) -> str:
    offset, old_lines, new_lines = _middle(old or "", new or "", context)
    first = (old or "").count("\n", 0, offset)
    groups: list[list[Hunk]] = []
    for hunk in hunks(old_lines, new_lines):
        if not groups or hunk.start - groups[-1][-1].end > 2 * context:
            groups.append([])
        groups[-1].append(hunk)
    out = [
        f"--- {'/dev/null' if old is None else 'a/' + name}\n",
        f"+++ {'/dev/null' if new is None else 'b/' + name}\n",
    ]
    for group in groups:
        at, end = max(0, group[0].start - context), min(len(old_lines), group[-1].end + context)
        new_at, new_end = at + group[0].new_start - group[0].start, end + group[-1].new_end - group[-1].end
        out.append(
            f"@@ -{first + at + (end > at)},{end - at} +{first + new_at + (new_end > new_at)},{new_end - new_at} @@\n"
        )
        for hunk in group:
            out += _marked(" ", old_lines[at : hunk.start]) + _marked("-", old_lines[hunk.start : hunk.end])
            out += _marked("+", new_lines[hunk.new_start : hunk.new_end])
            at = hunk.end
        out += _marked(" ", old_lines[at:end])
    return "".join(out) if old != new else ""


def _marked(mark: str, lines: Sequence[str]) -> list[str]:
    return [mark + line if line.endswith("\n") else f"{mark}{line}\n\\ No newline at end of file\n" for line in lines]


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Both sides' changes to `base`, or None where they touch the same lines in different ways."""
    if base in (ours, theirs) or ours == theirs:
        return theirs if base == ours else ours
    lines = split_lines(base)
    sides = (split_lines(ours), split_lines(theirs))
    changes = sorted(
        {(h.start, h.end, "".join(side[h.new_start : h.new_end])) for side in sides for h in hunks(lines, side)}
    )
    merged: list[str] = []
    at, last = 0, None
    for start, end, text in changes:
        if start < at or (start, end) == last:
            return None
        merged += filter(None, [*lines[at:start], text])
        at, last = end, (start, end)
    merged += lines[at:]
    return "".join(merged) if all(piece.endswith("\n") for piece in merged[:-1]) else None


def merge_words(base: str, ours: str, theirs: str) -> str | None:
    """Like `merge`, for plain texts, but None only where both sides touch the same words."""
    # Each word becomes a line. No word is empty, so an empty line can stand for a real line end.
    sides = (WORD.findall(text) for text in (base, ours, theirs))
    merged = merge(*("".join(word.removesuffix("\n") + "\n" for word in words) for words in sides))
    return merged and "".join(word or "\n" for word in merged.removesuffix("\n").split("\n"))
