"""Which lines of a text an edit changed, and how many."""

from zagent_lsp.workspace.diff import Hunk, common_ends, hunks, split_lines


def changed_lines(before: str, after: str, max_characters: int | None = None) -> list[Hunk]:
    """Lines count from 0. A changed stretch longer than `max_characters` is one hunk, which saves comparing it."""
    if before == after:
        return []
    same_start, same_end = common_ends(before, after)
    start = before.rfind("\n", 0, same_start) + 1
    end = before.find("\n", len(before) - same_end) + 1 or len(before)
    old, new = split_lines(before[start:end]), split_lines(after[start : end + len(after) - len(before)])
    first = before.count("\n", 0, start)
    if max_characters is not None and end - start > max_characters:
        return [Hunk(first, first + len(old), first, first + len(new))]
    return list(hunks(old, new, first, first))


def count_changes(before: str, after: str) -> tuple[int, int]:
    """The numbers of lines added and removed."""
    changes = changed_lines(before, after)
    return sum(hunk.new_end - hunk.new_start for hunk in changes), sum(hunk.end - hunk.start for hunk in changes)
