"""Renders log entries as model messages. A change here breaks the cached prefixes of old logs."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from zagent_lsp.base.messages import (
    AssistantMessage,
    Message,
    SystemMessage,
    SystemPart,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.history.entries import AssistantEntry, NoteEntry, ResultEntry, UserEntry
from zagent_lsp.ports.extension import Section

MessageEntry = UserEntry | NoteEntry | AssistantEntry | ResultEntry

BULKY_ARGUMENT_CHARACTERS = 400
"""Shorter strings in a masked call stay, so that it still says what it did."""


def render(entry: MessageEntry, shown: int | None) -> Message:
    """`shown` is how many characters stay: None for all, 0 for a placeholder."""
    match entry:
        case UserEntry():
            return UserMessage(entry.text, entry.images)
        case NoteEntry():
            text = _cut(entry.text or "This no longer applies.", shown, entry.id)
            return UserMessage(frame(entry.name, text), () if shown == 0 else entry.images)
        case AssistantEntry():
            if shown is None:
                return entry.message
            return replace(entry.message, tool_calls=tuple(_mask(call, entry.id) for call in entry.message.tool_calls))
        case ResultEntry():
            text = _cut(entry.text or "(no output)", shown, entry.id)
            images = () if shown == 0 else entry.images
            return ToolMessage(entry.tool_call_id, entry.tool_name, text, entry.is_error, images)


def render_sections(sections: Sequence[Section]) -> list[Message]:
    system = tuple(SystemPart(section.text, section.cache) for section in sections if section.target == "system")
    framed = "\n\n".join(frame(section.name, section.text) for section in sections if section.target == "meta_user")
    messages: list[Message] = [SystemMessage(system)]
    messages += (UserMessage(section.text) for section in sections if section.target == "example_prompt")
    messages += (AssistantMessage(section.text) for section in sections if section.target == "example_reply")
    return [*messages, UserMessage(framed, cache_point=True)] if framed else messages


def render_compaction(summary: str, carried: str) -> Message:
    opening = "Earlier messages were compacted. Recall searches them in full."
    parts = [frame("summary", f"{opening}\n\n{summary}".rstrip()), frame("carried", carried) if carried else ""]
    return UserMessage("\n\n".join(filter(None, parts)), cache_point=True)


def frame(name: str, text: str) -> str:
    """Marks text as not typed by the user. Nothing inside can end the frame."""
    name = " ".join(name.replace('"', "'").replace(">", ")").split())
    inside = text.replace("</context>", "<\\/context>")
    return f'<context name="{name}">\n{inside}\n</context>'


def _placeholder(entry_id: str) -> str:
    return f"[masked: Recall {entry_id}]"


def _cut(text: str, shown: int | None, entry_id: str) -> str:
    if shown is None:
        return text
    return head_and_tail(text, shown, f"Recall {entry_id} has them") if shown else _placeholder(entry_id)


def _mask(call: ToolCall, entry_id: str) -> ToolCall:
    def shorten(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: shorten(member) for key, member in value.items()}
        size = len(value) if isinstance(value, str) else len(msgspec.json.encode(value))
        return _placeholder(entry_id) if size > BULKY_ARGUMENT_CHARACTERS else value

    if len(call.arguments) <= BULKY_ARGUMENT_CHARACTERS:
        return call
    try:
        arguments = shorten(msgspec.json.decode(call.arguments, type=dict))
    except (msgspec.MsgspecError, RecursionError):
        arguments = {}
    return replace(call, arguments=msgspec.json.encode(arguments).decode())
