"""Chat Completions: the request, and one reader for all the servers that speak it, each in its own way."""

from collections.abc import Container, Sequence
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
from zagent_lsp.providers.errors import FILTERED, TOO_LONG, ProviderError, classify
from zagent_lsp.providers.profile import (
    NO_IMAGES,
    RequestProfile,
    SerializationCache,
    arguments_text,
    body,
    data_url,
    encode,
    prompt_cache_key,
    short_id,
    tools_field,
)
from zagent_lsp.providers.reader import (
    MAX_NAME_CHARACTERS,
    DraftCall,
    ObjectScanner,
    Reader,
    as_count,
    as_dict,
    as_dicts,
    as_str,
)
from zagent_lsp.providers.thinking import PREFIX

PATH = "/chat/completions"
BRIDGE = encode({"role": "assistant", "content": "I have the results."})
BORROWED_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini documents for a call that another model made."""
THINK, END_THINK = "<think>", "</think>"
MAX_HELD_CHARACTERS = 1000
"""Of blank text, while it may still turn out to precede a <think>."""


def render(
    profile: RequestProfile, messages: Sequence[Message], tools: Sequence[ToolSpec], cache: SerializationCache[Any]
) -> bytes:
    quirks = profile.quirks
    always = "always_reasoning" in quirks or _has_sent_reasoning_content(profile, messages)
    variant = (quirks, always)
    bridged = "bridge" in quirks or "alternate" in quirks

    def make(message: Message) -> bytes:
        return encode(_message(message, profile, always_reasoning=always))

    parts, after_result = [], False
    for message in _rearrange(messages, profile):
        if bridged and after_result and type(message) is UserMessage:
            parts.append(BRIDGE)
        after_result = type(message) is ToolMessage
        parts.append(cache.get(message, variant, make))
    newer = ("max_completion_tokens" in quirks) != ("other_max_tokens" in quirks)
    fields = {
        "model": profile.model,
        "stream": True,
        "stream_options": None if "no_stream_options" in quirks else {"include_usage": True},
        "max_completion_tokens" if newer else "max_tokens": profile.max_tokens,
        "reasoning_effort": _effort(profile),
        "tool_stream": True if "tool_stream" in quirks and tools else None,
        "cache_control": {"type": "ephemeral"} if "cache_control" in quirks else None,
        "prompt_cache_key": prompt_cache_key(profile, messages),
        "tools": tools_field(tools, profile, cache, _tool),
    }
    return body(fields, profile, "messages", parts)


def _effort(profile: RequestProfile) -> str | None:
    if "effort_none" in profile.quirks:
        return "none"
    return None if "no_effort" in profile.quirks else profile.effort


def _has_sent_reasoning_content(profile: RequestProfile, messages: Sequence[Message]) -> bool:
    """A provider that sends `reasoning_content` wants the field back on every assistant message."""
    own = (message for message in messages if type(message) is AssistantMessage and message.source == profile.source)
    return any(message.opaque and message.opaque.get("field") == "reasoning_content" for message in own)


def _tool(tool: ToolSpec) -> bytes:
    return encode({"type": "function", "function": tool})


def _rearrange(messages: Sequence[Message], profile: RequestProfile) -> list[Message]:
    """A tool message cannot hold an image, so a user message after the results does."""
    arranged: list[Message] = []
    images: tuple[Image, ...] = ()
    merge = "alternate" in profile.quirks
    for index, message in enumerate(messages):
        arranged.append(message)
        if isinstance(message, ToolMessage):
            images += message.images
            if images and (index + 1 == len(messages) or not isinstance(messages[index + 1], ToolMessage)):
                arranged.append(UserMessage("The images of the results above:", images))
                images = ()
        elif merge and isinstance(message, UserMessage) and index and isinstance(before := arranged[-2], UserMessage):
            arranged[-2:] = [UserMessage(f"{before.text}\n\n{message.text}", before.images + message.images)]
    return arranged


def _message(message: Message, profile: RequestProfile, *, always_reasoning: bool) -> dict[str, Any]:
    match message:
        case SystemMessage():
            return {"role": "system", "content": message.text}
        case UserMessage() if message.images and "no_images" not in profile.quirks:
            images = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in message.images]
            return {"role": "user", "content": [{"type": "text", "text": message.text or "See the image."}, *images]}
        case UserMessage():
            text = f"{message.text}\n{NO_IMAGES}" if message.images else message.text
            return {"role": "user", "content": text or "."}
        case ToolMessage():
            return {"role": "tool", "tool_call_id": _wire_id(message.call_id, profile), "content": message.text}
        case AssistantMessage():
            return _assistant(message, profile, always_reasoning=always_reasoning)


def _assistant(message: AssistantMessage, profile: RequestProfile, *, always_reasoning: bool) -> dict[str, Any]:
    takes_reasoning = "no_reasoning" not in profile.quirks
    echo = takes_reasoning and message.source == profile.source
    no_text = "" if "text_content" in profile.quirks else None
    wire: dict[str, Any] = {"role": "assistant", "content": message.text or (no_text if message.tool_calls else "…")}
    opaque = dict(message.opaque or {}) if echo else {}
    opaque.pop(PREFIX, None)
    field = as_str(opaque.pop("field", None))
    if field == "content":
        # Mistral's reasoning is a part of the content.
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": message.reasoning}]}
        wire["content"] = [thinking, {"type": "text", "text": wire["content"]}] if wire["content"] else [thinking]
    elif field:
        wire[field] = message.reasoning
    if always_reasoning and takes_reasoning:
        wire.setdefault("reasoning_content", message.reasoning if echo else "")
    calls = [_call(call, profile, echo=echo) for call in message.tool_calls]
    if calls and "borrowed_signature" in profile.quirks:
        calls[0].setdefault("extra_content", BORROWED_SIGNATURE)
    return wire | opaque | ({"tool_calls": calls} if calls else {})


def _call(call: ToolCall, profile: RequestProfile, *, echo: bool) -> dict[str, Any]:
    function = {"name": call.name, "arguments": arguments_text(call.arguments)}
    opaque = call.opaque if echo else None
    return {"id": _wire_id(call.id, profile), "type": "function", "function": function, **(opaque or {})}


def _wire_id(call_id: str, profile: RequestProfile) -> str:
    return short_id(call_id) if "short_ids" in profile.quirks else call_id


class ChatReader(Reader):
    """Reads a Chat Completions stream, in any of the dialects that compatible servers send."""

    def __init__(self, listener: ModelListener) -> None:
        super().__init__(listener)
        self._by_index: dict[object, DraftCall] = {}
        self._thinking: bool | None = None
        """Whether the text is inside a leading <think>; None until that can be told."""
        self._held = ""
        self._details: list[dict[str, Any]] = []
        self._detail_texts: dict[tuple[int, str], list[str]] = {}

    def handle_event(self, event: dict[str, Any]) -> None:
        if event.get("error") or event.get("object") == "error":
            raise classify(None, event)
        choices = event.get("choices")
        if not choices and any(as_str(event.get(key)) for key in ("message", "msg", "detail")):
            raise classify(None, event)
        choice = as_dict(choices[0]) if choices and isinstance(choices, list) else {}
        if usage := event.get("usage") or choice.get("usage") or as_dict(event.get("x_groq")).get("usage"):
            self.usage = _usage(as_dict(usage)) or self.usage
        if delta := as_dict(choice.get("delta") or (None if self._text or self.calls else choice.get("message"))):
            self._handle_delta(delta)
            self.started = self.size > 0
        if choice.get("error"):
            raise classify(None, choice)
        if reason := choice.get("finish_reason"):
            self._finish(str(reason))

    def handle_document(self, document: dict[str, Any]) -> None:
        if not document.get("choices"):
            raise classify(None, document)
        self.handle_event(document)
        self.closed = True

    def message(self, source: str, used_ids: Container[str]) -> AssistantMessage:
        (self.add_reasoning if self._thinking else self.add_text)(self._held)
        for (index, key), pieces in self._detail_texts.items():
            self._details[index][key] = "".join(pieces)
        if self._details:
            self.opaque["reasoning_details"] = self._details
        return super().message(source, used_ids)

    def _handle_delta(self, delta: dict[str, Any]) -> None:
        for field in ("reasoning_content", "reasoning"):
            if thought := as_str(delta.get(field)):
                self.opaque.setdefault("field", field)
                self.add_reasoning(thought)
                break
        content = delta.get("content") or delta.get("refusal")
        if isinstance(content, str):
            self._content(content)
        elif content:
            for part in as_dicts(content):
                if thought := "".join(as_str(chunk.get("text")) for chunk in as_dicts(part.get("thinking"))):
                    self.opaque.setdefault("field", "content")
                    self.add_reasoning(thought)
                self._content(as_str(part.get("text")))
        if details := delta.get("reasoning_details"):
            for piece in as_dicts(details):
                self._handle_detail(piece)
        if extra := delta.get("extra_content"):
            self.opaque["extra_content"] = extra
        if calls := delta.get("tool_calls"):
            for call in as_dicts(calls):
                self._handle_call(call)

    def _handle_detail(self, piece: dict[str, Any]) -> None:
        """OpenRouter streams each block of reasoning in pieces, and wants it back whole."""
        last = self._details[-1] if self._details else None
        if last is None or "data" in piece or any(last.get(name) != piece.get(name) for name in ("type", "index")):
            self.grow(len(encode(piece)))
            self._details.append(dict(piece))
            return
        key = "summary" if "summary" in piece else "text"
        pieces = self._detail_texts.setdefault((len(self._details) - 1, key), [as_str(last.get(key))])
        last |= {name: value for name, value in piece.items() if value}
        if text := as_str(piece.get(key)):
            self.grow(len(text))
            pieces.append(text)

    def _content(self, text: str) -> None:
        """Local servers without a reasoning parser leave the thoughts at the start of the text."""
        if self._thinking is False:
            self.add_text(text)
            return
        text, self._held = self._held + text, ""
        if self._thinking is None:
            if THINK.startswith(text.lstrip()) and text.lstrip() != THINK and len(text) < MAX_HELD_CHARACTERS:
                self._held = text
                return
            self._thinking = text.lstrip().startswith(THINK)
            text = text.lstrip().removeprefix(THINK) if self._thinking else text
        if self._thinking:
            thought, end, text = text.partition(END_THINK)
            self._thinking = not end
            if not end and (tag := thought.rfind("<")) >= 0 and END_THINK.startswith(thought[tag:]):
                thought, self._held = thought[:tag], thought[tag:]
            self.add_reasoning(thought)
        self.add_text(text)

    def _handle_call(self, delta: dict[str, Any]) -> None:
        function = as_dict(delta.get("function"))
        call_id, name, arguments = str(delta.get("id") or ""), as_str(function.get("name")), function.get("arguments")
        index = str(delta["index"]) if delta.get("index") is not None else None
        call = self._by_index.get(index)
        if index is None and call_id and not name:
            call = next((draft for draft in reversed(self.calls) if draft.id == call_id), call)
        if call is None and not (call_id or name) and self.calls:
            call = self.calls[-1]
        if call is None or _begins_another(call, call_id, name, arguments):
            call = self._by_index[index] = self._by_index[None] = self.begin_call()
        call.id = call.id or call_id
        if name != call.name and not (call.name and call.pieces):
            call.name = (call.name + name)[:MAX_NAME_CHARACTERS]
        if piece := arguments if isinstance(arguments, str) or arguments is None else encode(arguments).decode():
            if call.pieces == ["{}"] and piece.startswith("{"):
                call.pieces, call.scanner = [], ObjectScanner()
            self.extend_call(call, piece)
        if extra := delta.get("extra_content"):
            call.opaque["extra_content"] = extra

    def _finish(self, reason: str) -> None:
        if reason == "model_context_window_exceeded":
            raise ProviderError("overflow", TOO_LONG)
        if reason in ("error", "network_error", "insufficient_system_resource", "abort"):
            raise ProviderError("transient", f"The provider broke off its reply ({reason}).")
        if reason in ("content_filter", "sensitive"):
            raise ProviderError("fatal", FILTERED)
        self.finished, self.cut_off = True, reason in ("length", "max_tokens", "model_length")


def _begins_another(call: DraftCall, call_id: str, name: str, arguments: object) -> bool:
    """Servers repeat an index, repeat or drop an id, or send a fresh id with every piece."""
    if call_id and call.id and call_id != call.id:
        return bool(name) or call.is_whole
    return bool(name and call.name and (arguments or name != call.name)) and call.is_whole


def _usage(usage: dict[str, Any]) -> Usage | None:
    sent, written = as_dict(usage.get("prompt_tokens_details")), as_dict(usage.get("completion_tokens_details"))
    cached = sent.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens")
    cost = usage.get("cost")
    counted = Usage(
        as_count(usage.get("prompt_tokens")),
        as_count(usage.get("completion_tokens")),
        as_count(cached),
        as_count(sent.get("cache_write_tokens")),
        as_count(written.get("reasoning_tokens")),
        float(cost) if isinstance(cost, int | float) and 0 <= cost < 1e6 else None,
    )
    return counted if counted.input_tokens or counted.output_tokens else None
