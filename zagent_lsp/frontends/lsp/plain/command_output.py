"""Writes the output of the user's own command into a chat file as it comes, a whole line at a time.

It is an indented code block, which needs no closing, so the file is whole wherever the writing stops.
"""

from zagent_lsp.api.transcript import ToolItem
from zagent_lsp.frontends.lsp.plain import markdown

MAX_STREAMED_CHARACTERS = 6000
"""Up to here, a result that is cut in the middle still begins like the live output. The rest is written at the end."""


def lines_so_far(call: ToolItem) -> list[str]:
    """A later call for the same item gives the same first lines, or none."""
    text = call.text
    if call.status == "running":
        text = text.rpartition("\n")[0] if len(text) <= MAX_STREAMED_CHARACTERS else ""
    # Of a progress bar, only the last state.
    return [line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n")] if text.strip() else []


def new_output(call: ToolItem, lines_written: int) -> str:
    lines = lines_so_far(call)[lines_written:]
    if not lines and not lines_written and call.status != "running":
        return "\n\n    (no output)"
    gap = "\n" if lines and not lines_written else ""
    return gap + "".join(f"\n{markdown.escaped(f'    {line}'.rstrip())}" for line in lines)
