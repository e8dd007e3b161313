"""Keeps the order of a reply's texts, calls and reasoning, so that the reply can be sent back as it came.

A message holds one text and a list of calls. Most replies are reasoning, then text, then calls, and store no layout.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from zagent_lsp.base.messages import AssistantMessage, ToolCall

LAYOUT = "layout"
"""Its key in a message's opaque parts."""
USUAL_ORDER = ("thought", "text", "call")

Slot = dict[str, Any]
"""A `kind` of `USUAL_ORDER`. A text has its `start` and `end` in the message's text, and may have a `phase`."""


class Text(NamedTuple):
    text: str
    phase: str | None


Part = Text | ToolCall | dict[str, Any]
"""A dict is a block of reasoning, in its provider's own form."""


def is_usual(layout: Sequence[Slot]) -> bool:
    kinds = [slot["kind"] for slot in layout]
    return kinds.count("text") <= 1 and kinds == sorted(kinds, key=USUAL_ORDER.index)


def parts_in_order(message: AssistantMessage, thoughts: Sequence[dict[str, Any]]) -> list[Part] | None:
    """None if the message has no layout, or one that does not match its calls and `thoughts`."""
    layout = (message.opaque or {}).get(LAYOUT, ())
    kinds = [slot["kind"] for slot in layout]
    if not layout or (kinds.count("call"), kinds.count("thought")) != (len(message.tool_calls), len(thoughts)):
        return None
    calls, reasoning = iter(message.tool_calls), iter(thoughts)
    parts: list[Part] = []
    for slot in layout:
        if slot["kind"] == "text":
            parts.append(Text(message.text[slot["start"] : slot["end"]], slot.get("phase")))
        else:
            parts.append(next(calls) if slot["kind"] == "call" else next(reasoning))
    return parts
