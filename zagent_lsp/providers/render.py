"""The three APIs side by side. A body is a pure function of the profile, the messages and the tools."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from zagent_lsp.base.messages import Message, ToolSpec
from zagent_lsp.ports.model import ModelListener, Profile
from zagent_lsp.providers import anthropic, chat, responses
from zagent_lsp.providers.endpoint import Api
from zagent_lsp.providers.profile import RequestProfile, SerializationCache
from zagent_lsp.providers.reader import Reader
from zagent_lsp.providers.text_only import without_tool_messages


class Wire(NamedTuple):
    path: str
    render: Callable[[RequestProfile, Sequence[Message], Sequence[ToolSpec], SerializationCache[Any]], bytes]
    reader: Callable[[ModelListener], Reader]


WIRES: dict[Api, Wire] = {
    "chat": Wire(chat.PATH, chat.render, chat.ChatReader),
    "responses": Wire(responses.PATH, responses.render, responses.ResponsesReader),
    "anthropic": Wire(anthropic.PATH, anthropic.render, anthropic.AnthropicReader),
}


def render_body(
    profile: RequestProfile, messages: Sequence[Message], tools: Sequence[ToolSpec], cache: SerializationCache[Any]
) -> bytes:
    if profile.text_mode:
        messages, tools = without_tool_messages(messages), ()
    return WIRES[profile.api].render(profile, messages, tools, cache)


def render_request(profile: Profile, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> bytes:
    return render_body(msgspec.convert(profile, RequestProfile), messages, tools, SerializationCache())
