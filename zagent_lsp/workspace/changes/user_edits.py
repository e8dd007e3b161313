"""Carries hunks over the user's own edits. What the user types goes into the baseline too, so it is never a hunk.

A line that is typed inside a hunk splits it. Typing inside one of a hunk's lines is merged, word by word, into the line
that it replaced. Where that cannot be, as in a line that the agent added, the hunk is marked as edited.
"""

from collections import deque
from collections.abc import Iterator, Sequence

from zagent_lsp.workspace.changes.hunks import PendingHunk, differences, hunk_id, without
from zagent_lsp.workspace.diff import Hunk, merge_words

MIN_SIMILARITY = 0.5
MAX_COMPARED_PAIRS = 2500
MAX_COMPARED_CHARACTERS = 1000


def follow_user(pending: Sequence[PendingHunk], old: Sequence[str], new: Sequence[str]) -> list[PendingHunk]:
    """The hunks after the user has changed `old` into `new`."""
    baseline_length = len(old) + sum(len(hunk.before) - len(hunk.after) for hunk in pending)
    if len(new) == baseline_length and new == without(old, pending):
        return []
    edits = deque(step for edit in differences(old, new) for step in line_steps(edit, old, new))
    followed: list[PendingHunk] = []
    shift = 0
    for hunk in pending:
        while edits and edits[0].start < hunk.start:
            shift = _shift(edits.popleft())
        start, inside = hunk.start + shift, []
        while edits and edits[0].end <= hunk.end:
            inside.append(edits.popleft())
            shift = _shift(inside[-1])
        if inside:
            followed += _apply(hunk, start, inside, new)
        else:
            followed.append(hunk._replace(start=start) if shift else hunk)
    return followed


def _shift(edit: Hunk) -> int:
    return edit.new_end - edit.end


def line_steps(edit: Hunk, old: Sequence[str], new: Sequence[str]) -> Iterator[Hunk]:
    """Splits an edit into steps that each insert lines, or change or delete one."""
    similar = _similar_lines(old[edit.start : edit.end], new[edit.new_start : edit.new_end])
    a, b = edit.start, edit.new_start
    for next_a, next_b in [*((a + i, b + j) for i, j in similar.items()), (edit.end, edit.new_end)]:
        while a < next_a:
            is_rewritten = b < next_b
            yield Hunk(a, a + 1, b, b + 1 if is_rewritten else b)
            a, b = a + 1, b + 1 if is_rewritten else b
        if b < next_b:
            yield Hunk(a, a, b, next_b)
        if next_a < edit.end:
            yield Hunk(next_a, next_a + 1, next_b, next_b + 1)
        a, b = next_a + 1, next_b + 1


def _similar_lines(old: Sequence[str], new: Sequence[str]) -> dict[int, int]:
    """Pairs lines of `old` with those of `new` that they have become, in order, the most alike first."""
    if not old or not new:
        return {}
    from rapidfuzz.distance import Indel

    def similarity(first: str, second: str) -> float:
        first, second = first.strip()[:MAX_COMPARED_CHARACTERS], second.strip()[:MAX_COMPARED_CHARACTERS]
        score: float = Indel.normalized_similarity(first, second)
        return max(score, MIN_SIMILARITY) if first and first in second else score

    if len(old) * len(new) > MAX_COMPARED_PAIRS:
        return {i: i for i in range(min(len(old), len(new))) if similarity(old[i], new[i]) >= MIN_SIMILARITY}
    scores = sorted((-similarity(first, second), i, j) for i, first in enumerate(old) for j, second in enumerate(new))
    pairs: dict[int, int] = {}
    for score, i, j in scores:
        if -score >= MIN_SIMILARITY and all((i - a) * (j - b) > 0 for a, b in pairs.items()):
            pairs[i] = j
    return dict(sorted(pairs.items()))


def _apply(hunk: PendingHunk, start: int, steps: Sequence[Hunk], new: Sequence[str]) -> list[PendingHunk]:
    """What is left of a hunk after the steps within it. `start` is its first line in `new`."""
    end = hunk.end + _shift(steps[-1])
    if tuple(new[start:end]) == hunk.before:
        return []
    replaced = _similar_lines(hunk.after, hunk.before)
    before: list[str | None] = list(hunk.before)
    edited_lines: set[int] = set()
    starts, ends = [(0, start)], []
    for step in steps:
        index, typed = step.start - hunk.start, new[step.new_start : step.new_end]
        if any(typed) and set(typed) <= set(hunk.before):
            continue  # The user is putting the old text back.
        if step.start == step.end:
            cut = max(starts[-1][0], _place_in_before(hunk, index, replaced))
            ends.append((cut, step.new_start))
            starts.append((cut, step.new_end))
        elif not typed:
            if index in replaced and hunk.before[replaced[index]] not in new[start:end]:
                before[replaced[index]] = None
        elif index in replaced and (line := _merge_line(hunk.after[index], typed[0], hunk.before[replaced[index]])):
            before[replaced[index]] = line
        else:
            edited_lines.add(step.new_start)
    ends.append((len(before), end))
    pieces: list[PendingHunk] = []
    for (first, new_first), (last, new_last) in zip(starts, ends, strict=True):
        old_lines, new_lines = [line for line in before[first:last] if line is not None], new[new_first:new_last]
        for a, b, c, d in differences(old_lines, new_lines):
            edited = hunk.edited or not edited_lines.isdisjoint(range(new_first + c, new_first + d))
            piece = PendingHunk(
                hunk.id, new_first + c, tuple(old_lines[a:b]), tuple(new_lines[c:d]), hunk.turn_ids, edited
            )
            if (piece.before, piece.after) != (hunk.before, hunk.after):
                piece = piece._replace(id=hunk_id(hunk.id, len(pieces), piece.before, piece.after))
            pieces.append(piece)
    return pieces


def _place_in_before(hunk: PendingHunk, index: int, replaced: dict[int, int]) -> int:
    """Where a line belongs among the old lines, if it was typed above the hunk's new line `index`."""
    if index in (0, len(hunk.after)):
        return len(hunk.before) if index else 0
    earliest = max((old + 1 for line, old in replaced.items() if line < index), default=0)
    latest = min((old for line, old in replaced.items() if line >= index), default=len(hunk.before))
    return max(earliest, min(index, latest))


def _merge_line(base: str, ours: str, theirs: str) -> str | None:
    """A three-way merge within one line."""
    return merge_words(base, ours, theirs) if max(map(len, (base, ours, theirs))) <= MAX_COMPARED_CHARACTERS else None
