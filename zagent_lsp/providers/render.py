"""The three APIs side by side. A body is a pure function of the profile, the messages and the tools."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from zagent_lsp.messages import Message, ToolSpec
from zagent_lsp.ports.model import ModelListener, Profile
from zagent_lsp.providers import anthropic, chat, responses
from zagent_lsp.providers.endpoint import Api
from zagent_lsp.providers.reader import Reader
from zagent_lsp.providers.shape import Once, Shape


class Wire(NamedTuple):
    path: str
    render: Callable[[Shape, Sequence[Message], Sequence[ToolSpec], Once[Any]], bytes]
    reader: Callable[[ModelListener], Reader]


WIRES: dict[Api, Wire] = {
    "chat": Wire(chat.PATH, chat.render, chat.ChatReader),
    "responses": Wire(responses.PATH, responses.render, responses.ResponsesReader),
    "anthropic": Wire(anthropic.PATH, anthropic.render, anthropic.AnthropicReader),
}


def render_request(profile: Profile, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> bytes:
    shape = msgspec.convert(profile, Shape)
    return WIRES[shape.api].render(shape, messages, tools, Once())
