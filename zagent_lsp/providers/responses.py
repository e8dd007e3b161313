"""The Responses API, stateless: nothing is stored at the provider, and reasoning goes back encrypted."""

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
from zagent_lsp.providers.errors import FILTERED, ProviderError, classify
from zagent_lsp.providers.layout import Part, Text, parts_in_order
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
from zagent_lsp.providers.reader import DraftCall, Reader, as_count, as_dict, as_dicts, as_str

PATH = "/responses"
MAX_ID_CHARACTERS = 64


def render(
    profile: RequestProfile, messages: Sequence[Message], tools: Sequence[ToolSpec], cache: SerializationCache[Any]
) -> bytes:
    def make(message: Message) -> bytes:
        return encode(_items(message, profile))[1:-1]

    fields = {
        "model": profile.model,
        "stream": True,
        "store": False,
        "include": None if "no_reasoning" in profile.quirks else ["reasoning.encrypted_content"],
        "max_output_tokens": profile.max_tokens,
        "reasoning": _reasoning(profile) or None,
        "prompt_cache_key": prompt_cache_key(profile, messages),
        "instructions": messages[0].text if messages and isinstance(messages[0], SystemMessage) else None,
        "tools": tools_field(tools, profile, cache, _tool),
    }
    return body(
        fields, profile, "input", [part for message in messages if (part := cache.get(message, profile.quirks, make))]
    )


def _reasoning(profile: RequestProfile) -> dict[str, str]:
    options: dict[str, str] = {"effort": profile.effort} if profile.effort and "no_effort" not in profile.quirks else {}
    if (options or "reasoning_summary" in profile.quirks) and "no_summary" not in profile.quirks:
        options["summary"] = "auto"
    return options


def _tool(tool: ToolSpec) -> bytes:
    # Strict is this API's default, and would make every optional field required.
    fields = {"name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": False}
    return encode({"type": "function", **fields})


def _wire_id(call_id: str) -> str:
    return call_id if len(call_id) <= MAX_ID_CHARACTERS else short_id(call_id)


def _content(text: str, images: Sequence[Image], profile: RequestProfile) -> str | list[dict[str, str]]:
    if not images or "no_images" in profile.quirks:
        return f"{text}\n{NO_IMAGES}" if images else text
    parts = ({"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in images)
    return [{"type": "input_text", "text": text}, *parts]


def _items(message: Message, profile: RequestProfile) -> list[dict[str, Any]]:
    match message:
        case SystemMessage():
            return []
        case UserMessage():
            return [{"role": "user", "content": _content(message.text, message.images, profile)}]
        case ToolMessage():
            output = _content(message.text, message.images, profile)
            return [{"type": "function_call_output", "call_id": _wire_id(message.call_id), "output": output}]
        case AssistantMessage():
            return [_item(part) for part in _assistant_parts(message, profile)]


def _assistant_parts(message: AssistantMessage, profile: RequestProfile) -> list[Part]:
    is_own = message.source == profile.source
    opaque = (message.opaque or {}) if is_own else {}
    thoughts = () if "no_reasoning" in profile.quirks else opaque.get("reasoning", ())
    texts = [Text(message.text, opaque.get("phase"))] if message.text else []
    parts = (parts_in_order(message, thoughts) if is_own else None) or [*thoughts, *texts, *message.tool_calls]
    # Reasoning with nothing after it is rejected.
    while parts and isinstance(parts[-1], dict):
        parts.pop()
    return parts


def _item(part: Part) -> dict[str, Any]:
    match part:
        case Text():
            return {"role": "assistant", "content": part.text} | ({"phase": part.phase} if part.phase else {})
        case ToolCall():
            names = {"call_id": _wire_id(part.id), "name": part.name}
            return {"type": "function_call", **names, "arguments": arguments_text(part.arguments)}
        case _:
            return part


class ResponsesReader(Reader):
    """Reads a Responses API stream: output items of text, reasoning and function calls."""

    def __init__(self, listener: ModelListener) -> None:
        super().__init__(listener)
        self._calls: dict[str, DraftCall] = {}
        self._added_items: set[str] = set()
        self._streamed_text = False
        self._saw_items = False

    def handle_event(self, event: dict[str, Any]) -> None:
        kind, item = as_str(event.get("type")).removeprefix("response."), as_dict(event.get("item"))
        position = str(event.get("output_index", event.get("item_id") or item.get("id")))
        # A reasoning model may be silent for minutes before and between its thoughts.
        if kind in ("output_text.delta", "function_call_arguments.delta") and event.get("delta"):
            self.started = True
        elif kind.startswith(("output_item.", "reasoning")):
            self.started = False
        if kind == "output_item.added" and position not in self._added_items:
            self._added_items.add(position)
            self.grow(len(position))
        match kind:
            case "output_text.delta" | "refusal.delta":
                self._streamed_text = True
                self.add_block_text(position, as_str(event.get("delta")))
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self.add_reasoning(as_str(event.get("delta")))
            case "reasoning_summary_part.added" if self._reasoning:
                self.add_reasoning("\n\n")
            case "output_item.added" if item.get("type") == "function_call":
                self._call(position, item)
            case "function_call_arguments.delta" if position in self._calls:
                self.extend_call(self._calls[position], as_str(event.get("delta")))
            case "output_item.done":
                self._saw_items = True
                self._handle_item(position, item)
            case "completed" | "incomplete" | "failed" | "done":
                self.handle_document(as_dict(event.get("response")))
            case _ if kind == "error" or event.get("error"):
                raise classify(None, event)
            case _:
                pass

    def handle_document(self, document: dict[str, Any]) -> None:
        if document.get("error") or document.get("status") == "failed":
            raise classify(None, {"error": document.get("error") or "The response failed."})
        reason = as_dict(document.get("incomplete_details")).get("reason")
        if reason == "content_filter":
            raise ProviderError("fatal", FILTERED)
        if not self._saw_items:
            for index, item in enumerate(as_dicts(document.get("output"))):
                self._handle_item(str(index), item)
        if usage := as_dict(document.get("usage")):
            details = as_dict(usage.get("input_tokens_details"))
            cached, cache_written = as_count(details.get("cached_tokens")), as_count(details.get("cache_write_tokens"))
            thought = as_count(as_dict(usage.get("output_tokens_details")).get("reasoning_tokens"))
            sent, written = as_count(usage.get("input_tokens")), as_count(usage.get("output_tokens"))
            self.usage = Usage(sent, written, cached, cache_written, thought)
        self.finished = self.closed = True
        self.cut_off = reason is not None

    def _handle_item(self, position: str, item: dict[str, Any]) -> None:
        match as_str(item.get("type")):
            case "function_call":
                call = self._call(position, item)
                if arguments := as_str(item.get("arguments")):
                    if (added := len(arguments) - len(call.arguments)) > 0:
                        self.grow(added)
                    call.pieces = [arguments]
            case "reasoning" if item.get("encrypted_content"):
                kept = {key: item[key] for key in ("type", "id", "encrypted_content") if key in item}
                self.grow(len(encode(item)))
                self.opaque.setdefault("reasoning", []).append(kept | {"summary": as_dicts(item.get("summary"))})
                self._layout.append({"kind": "thought"})
            case "message":
                if not self._streamed_text:
                    for part in as_dicts(item.get("content")):
                        self.add_block_text(position, as_str(part.get("text") or part.get("refusal")))
                if phase := as_str(item.get("phase")):
                    self.opaque["phase"] = phase
                    self._text_slot.setdefault("phase", phase)
            case _:
                pass

    def _call(self, position: str, item: dict[str, Any]) -> DraftCall:
        call_id = as_str(item.get("call_id"))
        if position not in self._calls or (call_id and self._calls[position].id != call_id):
            self._calls[position] = self.begin_call(call_id, as_str(item.get("name")))
        return self._calls[position]
