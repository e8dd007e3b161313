"""The three APIs side by side. A body is a pure function of the profile, the messages and the tools."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from zagent_lsp.base.messages import Message, ToolSpec
from zagent_lsp.ports.model import ModelListener, Profile
from zagent_lsp.providers import anthropic, chat, responses
from zagent_lsp.providers.images import limit_images
from zagent_lsp.providers.presets import Api
from zagent_lsp.providers.profile import RequestProfile, SerializationCache
from zagent_lsp.providers.reader import Reader
from zagent_lsp.providers.text_only import without_tool_messages
from zagent_lsp.providers.thinking import drop_stale_reasoning


class Wire(NamedTuple):
    path: str
    render: Callable[[RequestProfile, Sequence[Message], Sequence[ToolSpec], SerializationCache[Any]], bytes]
    reader: Callable[[ModelListener], Reader]


WIRES: dict[Api, Wire] = {
    "chat": Wire(chat.PATH, chat.render, chat.ChatReader),
    "responses": Wire(responses.PATH, responses.render, responses.ResponsesReader),
    "anthropic": Wire(anthropic.PATH, anthropic.render, anthropic.AnthropicReader),
}


class RenderedRequest(NamedTuple):
    body: bytes
    profile: RequestProfile
    messages: Sequence[Message]
    """Without the images and the reasoning that were left out."""
    prefix: str
    """The stamp for the reply's reasoning."""


def render(
    profile: RequestProfile, messages: Sequence[Message], tools: Sequence[ToolSpec], cache: SerializationCache[Any]
) -> RenderedRequest:
    tools = () if profile.text_mode else tools
    messages, prefix = drop_stale_reasoning(profile, limit_images(profile, messages), tools)
    on_wire = without_tool_messages(messages) if profile.text_mode else messages
    return RenderedRequest(WIRES[profile.api].render(profile, on_wire, tools, cache), profile, messages, prefix)


def render_request(profile: Profile, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> bytes:
    return render(msgspec.convert(profile, RequestProfile), messages, tools, SerializationCache()).body
