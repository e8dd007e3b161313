"""Turns a block under a file's name into the arguments of an ordinary edit."""

from pathlib import PurePath

from zagent_lsp.textmode.definitions import merge_definitions
from zagent_lsp.textmode.excerpts import apply_diff, is_diff, merge_excerpt
from zagent_lsp.workspace.diff import hunks, split_lines

NOT_CODE = frozenset(".md .markdown .rst .txt .json .toml .yaml .yml .ini .cfg .csv .html .xml .css .env".split())
MAX_REPLACEMENTS = 50


def with_block(text: str, block: str, language: str, path: PurePath) -> str:
    """The file's text with the block worked into it. Raises `ToolError` if its place cannot be told."""
    if is_diff(block, language) and path.suffix not in (".diff", ".patch"):
        return apply_diff(text, block)
    if not text.strip():
        return block
    if not block.strip() or block.strip() in text:
        return text
    merged = None if path.suffix.lower() in NOT_CODE else merge_definitions(text, block)
    return merge_excerpt(text, block) if merged is None else merged


def replacements(before: str, after: str) -> list[dict[str, str]]:
    """Edits that make `before` into `after`, one after another.

    Each quotes as little as will do, so that it still applies if the user has typed elsewhere in the file meanwhile.
    """
    lines, new_lines = split_lines(before), split_lines(after)
    changes = list(hunks(lines, new_lines))
    if len(changes) > MAX_REPLACEMENTS:
        return [{"old_string": before, "new_string": after}]
    found = []
    # From the bottom up, so that the line numbers of the changes still to come stay true.
    for start, end, new_start, new_end in reversed(changes):
        margin = 0
        while not _is_unique("".join(lines[max(0, start - margin) : end + margin]), "".join(lines)):
            margin = margin * 2 or 1
        above, below = lines[max(0, start - margin) : start], lines[end : end + margin]
        old, new = [*above, *lines[start:end], *below], [*above, *new_lines[new_start:new_end], *below]
        found.append({"old_string": "".join(old), "new_string": "".join(new)})
        lines[start:end] = new_lines[new_start:new_end]
    return found


def _is_unique(quote: str, text: str) -> bool:
    return quote == text or (bool(quote.strip()) and text.find(quote) == text.rfind(quote))
