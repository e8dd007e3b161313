"""The request profile, and the JSON helpers that the three APIs share to build a body from it."""

import hashlib
import json
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Generic, TypeVar

import msgspec

from zagent_lsp.base.messages import Effort, Image, Message, ToolSpec
from zagent_lsp.base.schemas import simplify
from zagent_lsp.base.text import clean_data
from zagent_lsp.base.value import Value
from zagent_lsp.providers.presets import Api

T = TypeVar("T")

NO_IMAGES = "[An image is left out: this model takes none.]"


class RequestProfile(Value):
    """All that decides a request's body besides its messages and tools. It is logged, so its fields must stay."""

    api: Api
    model: str
    source: str
    """Stands for the endpoint and the model. Reasoning and signatures go back only to where they came from."""
    max_tokens: int | None = None
    effort: Effort | None = None
    extra_body: dict[str, Any] = msgspec.field(default_factory=dict)
    quirks: tuple[str, ...] = ()
    """Named departures from the plain request. A new default is a new quirk, so old logs still give the same bytes."""
    text_mode: bool = False
    refused_images: tuple[str, ...] = ()
    """Their digests."""
    max_images: int | None = None
    max_image_bytes: int | None = None
    refused_reasoning: tuple[str, ...] = ()
    """The digests of messages up to which reasoning is left out."""


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.json.encode(clean_data(value))


def digest(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()[:16]


def prompt_cache_key(profile: RequestProfile, messages: Sequence[Message]) -> str | None:
    """Sends requests that begin alike to the same cache at the provider."""
    return digest([message.text for message in messages[:2]]) if "prompt_cache_key" in profile.quirks else None


def join(parts: Iterable[bytes]) -> msgspec.Raw:
    return msgspec.Raw(b"[%b]" % b",".join(parts))


def body(fields: Mapping[str, Any], profile: RequestProfile, key: str, messages: Sequence[bytes]) -> bytes:
    """The messages come last, so that one request is a prefix of the next up to its closing brackets."""
    given = {**fields, **profile.extra_body}
    merged = {name: value for name, value in given.items() if value is not None and name != key}
    return b'%b,"%b":[%b]}' % (encode(merged).removesuffix(b"}"), key.encode(), b",".join(messages))


def offered_tools(tools: Sequence[ToolSpec], profile: RequestProfile) -> list[ToolSpec]:
    kept = [tool for tool in tools if f"without:{tool.name}" not in profile.quirks]
    if "plain_schemas" not in profile.quirks:
        return kept
    return [_simplified.get(tool, None, _simplify) if tool.name.startswith("mcp__") else tool for tool in kept]


def tools_field(
    tools: Sequence[ToolSpec],
    profile: RequestProfile,
    cache: "SerializationCache[Any]",
    encode_tool: Callable[[ToolSpec], bytes],
) -> msgspec.Raw | None:
    """The `tools` of a body. None, which leaves the field out, if no tool is offered."""
    offered = offered_tools(tools, profile)
    return join(cache.get(tool, None, encode_tool) for tool in offered) if offered else None


def _simplify(tool: ToolSpec) -> ToolSpec:
    return ToolSpec(tool.name, tool.description, simplify(tool.parameters))


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def arguments_object(arguments: str) -> dict[str, Any]:
    """Providers parse past calls, so one that the model botched is replayed as an empty object."""
    try:
        parsed = json.loads(arguments, strict=False, parse_constant=str)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}


def arguments_text(arguments: str) -> str:
    return arguments if is_whole_object(arguments) else encode(arguments_object(arguments)).decode()


def is_whole_object(text: str) -> bool:
    try:
        msgspec.json.decode(text, type=dict)
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        return False
    return True


def short_id(call_id: str) -> str:
    """Nine letters and digits, which every provider takes, and the same each time."""
    plain = len(call_id) == 9 and call_id.isascii() and call_id.isalnum()
    return call_id if plain else hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]


class SerializationCache(Generic[T]):
    """Remembers how each message was serialised, for as long as the message lives."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[weakref.ref[Any], object, T]] = {}

    def get(self, thing: Any, variant: object, make: Callable[[Any], T]) -> T:
        key = id(thing)
        known = self._known.get(key)
        if known is None or known[1] != variant:
            known = self._known[key] = (weakref.ref(thing, lambda _: self._known.pop(key, None)), variant, make(thing))
        return known[2]


_simplified = SerializationCache[ToolSpec]()
