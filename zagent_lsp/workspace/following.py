"""Carries a place, or a change, from one version of a text to a later one in which the user has typed."""

from zagent_lsp.base.regions import Region
from zagent_lsp.workspace.changes.hunks import differences
from zagent_lsp.workspace.changes.user_edits import line_steps
from zagent_lsp.workspace.diff import merge, merge_words


def follow(region: Region, lines: list[str]) -> Region:
    """The region in the later text `lines`. A line that was added at its edge stays outside it."""
    start, end = region.start, region.end
    for difference in differences(region.lines, lines):
        if difference.start > region.end:
            break
        for step in line_steps(difference, region.lines, lines) if difference.end >= region.start else [difference]:
            shift = step.new_end - step.end
            if step.end <= region.start:
                start, end = region.start + shift, region.end + shift
            elif step.start < region.end:
                end = region.end + shift
    followed = Region(lines, start, end)
    return followed if followed.inside == region.inside else _moved(region, lines) or followed


def _moved(region: Region, lines: list[str]) -> Region | None:
    """Where the user has cut and pasted it, if its lines occur just once in both texts."""
    wanted, old, new = f"\n{region.text}", *("\n".join(["", *text, ""]) for text in (region.lines, lines))
    if not region.text.strip() or old.count(wanted) != 1 or new.count(wanted) != 1:
        return None
    start = new.count("\n", 0, new.index(wanted))
    return Region(lines, start, start + len(region.inside))


def merge_typing(base: str, ours: str, theirs: str) -> str | None:
    """Both sides' changes to a plain text, by lines or else by words. None if they touch the same words."""
    merged = merge(base, ours, theirs)
    return merge_words(base, ours, theirs) if merged is None else merged
