"""Anthropic's Messages API, with cache breakpoints from the sections' hints and signed thinking replayed as it came."""

import re
from collections.abc import Sequence
from typing import Any

from zagent_lsp.base.messages import (
    AssistantMessage,
    Image,
    Message,
    SystemMessage,
    ToolCall,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from zagent_lsp.ports.model import ModelListener
from zagent_lsp.providers.errors import TOO_LONG, ProviderError, classify
from zagent_lsp.providers.layout import Part, Text, parts_in_order
from zagent_lsp.providers.profile import (
    NO_IMAGES,
    RequestProfile,
    SerializationCache,
    arguments_object,
    body,
    encode,
    join,
    short_id,
    tools_field,
)
from zagent_lsp.providers.reader import DraftCall, Reader, as_count, as_dict, as_dicts, as_str

PATH = "/v1/messages"
BREAKPOINT = b',"cache_control":{"type":"ephemeral"}}'
THINKING_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 6000, "high": 12_000, "xhigh": 24_000, "max": 48_000}
PLAIN_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)


def render(
    profile: RequestProfile, messages: Sequence[Message], tools: Sequence[ToolSpec], cache: SerializationCache[Any]
) -> bytes:
    """The four cache breakpoints follow the stable system text, the instructions, the last step and the end."""

    def make(message: Message) -> list[bytes]:
        return [encode(block) for block in _blocks(message, profile)]

    system: list[bytes] = []
    turns: list[tuple[bytes, list[bytes]]] = []
    marks: dict[str, tuple[list[bytes], int]] = {}
    for message in messages:
        blocks = cache.get(message, profile.quirks, make)
        if isinstance(message, SystemMessage):
            system = list(blocks)
            marks["system"] = (system, max(0, sum(part.cache == "stable" for part in message.parts) - 1))
            continue
        role = b"assistant" if isinstance(message, AssistantMessage) else b"user"
        if not turns or turns[-1][0] != role:
            turns.append((role, []))
        turns[-1][1].extend(blocks)
        if isinstance(message, UserMessage) and message.cache_point:
            marks["instructions"] = (turns[-1][1], len(turns[-1][1]) - 1)
    ends = [(blocks, len(blocks) - 1) for role, blocks in turns[-3:] if role == b"user"]
    for blocks, index in [*marks.values(), *ends] if "no_cache_control" not in profile.quirks else ():
        if blocks and not blocks[index].endswith(BREAKPOINT):
            blocks[index] = blocks[index][:-1] + BREAKPOINT
    fields = {
        "model": profile.model,
        "stream": True,
        "max_tokens": profile.max_tokens,
        **_thinking(profile),
        "tools": tools_field(tools, profile, cache, _tool),
        "system": join(system) if system else None,
    }
    encoded = [b'{"role":"%b","content":[%b]}' % (role, b",".join(blocks)) for role, blocks in turns]
    return body(fields, profile, "messages", encoded)


def _thinking(profile: RequestProfile) -> dict[str, Any]:
    quirks = profile.quirks
    effort = None if "no_effort" in quirks else profile.effort
    if "thinking_budget" in quirks:
        budget = min(THINKING_BUDGETS.get(effort or "none", 0), (profile.max_tokens or 0) * 3 // 4)
        is_enough = budget >= THINKING_BUDGETS["minimal"]
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if is_enough else {}
    if effort in (None, "none") and "thinks_by_default" not in quirks:
        return {}
    # Without `display`, current models hide their thinking, and with it their remarks between calls.
    thinking = {"type": "adaptive"} | ({"display": "summarized"} if "thinking_display" in quirks else {})
    level = "low" if effort in ("none", "minimal") else effort
    return {"thinking": thinking, "output_config": {"effort": level} if level else None}


def _tool(tool: ToolSpec) -> bytes:
    return encode({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})


def _wire_name(name: str) -> str:
    return name if PLAIN_NAME.fullmatch(name) else short_id(name)


def _text(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text if text.strip() else "…"}


def _content(text: str, images: Sequence[Image], profile: RequestProfile) -> list[dict[str, Any]]:
    if images and "no_images" in profile.quirks:
        return [_text(f"{text}\n{NO_IMAGES}")]
    sources = ({"type": "base64", "media_type": image.media_type, "data": image.data} for image in images)
    return [*({"type": "image", "source": source} for source in sources), _text(text)]


def _blocks(message: Message, profile: RequestProfile) -> list[dict[str, Any]]:
    match message:
        case SystemMessage():
            return [_text(part.text) for part in message.parts]
        case UserMessage():
            return _content(message.text, message.images, profile)
        case ToolMessage():
            content = _content(message.text, message.images, profile) if message.images else message.text
            result = {"type": "tool_result", "tool_use_id": _wire_name(message.call_id), "content": content}
            return [result | ({"is_error": True} if message.is_error else {})]
        case AssistantMessage():
            return _assistant_blocks(message, profile)


def _assistant_blocks(message: AssistantMessage, profile: RequestProfile) -> list[dict[str, Any]]:
    is_replayed = message.source == profile.source and "no_reasoning" not in profile.quirks
    thoughts = (message.opaque or {}).get("thinking", ()) if is_replayed else ()
    if parts := parts_in_order(message, [block for _, block in thoughts]):
        blocks = [_block(part) for part in parts if not isinstance(part, Text) or part.text.strip()]
        # A message can neither be empty nor end in thinking.
        return blocks if blocks and blocks[-1].get("type") in ("text", "tool_use") else [*blocks, _text("")]
    blocks = [_text(message.text)] if message.text.strip() or not message.tool_calls else []
    blocks += map(_block, message.tool_calls)
    for position, block in reversed(thoughts):
        blocks.insert(min(position, len(blocks) - 1), block)
    return blocks


def _block(part: Part) -> dict[str, Any]:
    match part:
        case Text():
            return _text(part.text)
        case ToolCall():
            names = {"id": _wire_name(part.id), "name": _wire_name(part.name)}
            return {"type": "tool_use", **names, "input": arguments_object(part.arguments)}
        case _:
            return part


class DraftThought:
    """A thinking block whose text and signature come in pieces."""

    def __init__(self, position: int, start: dict[str, Any]) -> None:
        self.position, self.start = position, start
        self.pieces: dict[str, list[str]] = {}

    def block(self) -> dict[str, Any]:
        return self.start | {key: as_str(self.start.get(key)) + "".join(pieces) for key, pieces in self.pieces.items()}


class AnthropicReader(Reader):
    """Reads a Messages API stream: content blocks of text, thinking and tool use."""

    def __init__(self, listener: ModelListener) -> None:
        super().__init__(listener)
        self._blocks: dict[str, DraftCall | DraftThought] = {}
        self._thoughts: list[DraftThought] = []
        self._is_thinking = False
        self._counts: dict[str, int] = {}

    @property
    def may_hold_back(self) -> bool:
        """Thinking that is not displayed sends nothing but pings."""
        return self._is_thinking or super().may_hold_back

    @property
    def may_be_empty(self) -> bool:
        """Anthropic documents the empty `end_turn`, and says to prompt the model rather than retry."""
        return self.finished

    def handle_event(self, event: dict[str, Any]) -> None:
        kind, index, delta = event.get("type"), str(event.get("index")), as_dict(event.get("delta"))
        if kind == "error" or event.get("error"):
            raise classify(None, event)
        if kind == "content_block_delta":
            self._extend(index, delta)
            self.started = self.size > 0
        elif kind == "content_block_start":
            self._begin(index, as_dict(event.get("content_block")))
        elif kind == "message_start":
            self._count(as_dict(as_dict(event.get("message")).get("usage")))
        elif kind == "message_delta":
            self._count(as_dict(event.get("usage")))
            self._finish(as_str(delta.get("stop_reason")))
        elif kind == "message_stop":
            self._finish("" if self.finished else "end_turn")
            self.closed = True

    def handle_document(self, document: dict[str, Any]) -> None:
        if document.get("type") != "message":
            raise classify(None, document)
        for index, block in enumerate(as_dicts(document.get("content"))):
            self._begin(str(index), block)
        self._count(as_dict(document.get("usage")))
        self._finish(as_str(document.get("stop_reason")) or "end_turn")

    def _begin(self, index: str, block: dict[str, Any]) -> None:
        self._is_thinking = block.get("type") in ("thinking", "redacted_thinking")
        if block.get("type") == "tool_use":
            call = self._blocks[index] = self.begin_call(as_str(block.get("id")), as_str(block.get("name")))
            self.extend_call(call, encode(block["input"]).decode() if block.get("input") else "")
        elif self._is_thinking:
            self.grow(len(encode(block)))
            thought = self._blocks[index] = DraftThought(bool(self._text) + len(self.calls), block)
            self._thoughts.append(thought)
            self._layout.append({"kind": "thought"})
            self.add_reasoning(as_str(block.get("thinking")))
        else:
            self.add_block_text(index, as_str(block.get("text")))

    def _extend(self, index: str, delta: dict[str, Any]) -> None:
        block = self._blocks.get(index)
        if isinstance(block, DraftCall):
            self.extend_call(block, as_str(delta.get("partial_json")))
        elif block is None:
            self.add_block_text(index, as_str(delta.get("text")))
        else:
            if thinking := as_str(delta.get("thinking")):
                self.add_reasoning(thinking)
                block.pieces.setdefault("thinking", []).append(thinking)
            if signature := as_str(delta.get("signature")):
                self.grow(len(signature))
                block.pieces.setdefault("signature", []).append(signature)

    def _count(self, usage: dict[str, Any]) -> None:
        self._counts |= {key: as_count(value) for key, value in usage.items() if as_count(value)}
        read, written = (self._counts.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
        if self._counts:
            sent = self._counts.get("input_tokens", 0) + read + written
            self.usage = Usage(sent, self._counts.get("output_tokens", 0), read, written)

    def _finish(self, reason: str) -> None:
        if reason == "model_context_window_exceeded":
            raise ProviderError("overflow", TOO_LONG)
        if reason == "refusal":
            raise ProviderError("fatal", "The model refused to go on. Rephrase, or change the model.")
        if reason:
            self.finished, self.cut_off = True, reason == "max_tokens"
            blocks = ((thought.position, thought.block()) for thought in self._thoughts)
            if signed := [[at, block] for at, block in blocks if block.get("signature") or block.get("data")]:
                self.opaque["thinking"] = signed
