"""What the three stream readers share: splitting server-sent events, and building one whole reply from the pieces."""

import json
import os
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from zagent_lsp.base.messages import AssistantMessage, ToolCall, Usage
from zagent_lsp.base.text import clean_data, clean_text
from zagent_lsp.ports.model import ModelListener
from zagent_lsp.providers.errors import ProviderError
from zagent_lsp.providers.layout import LAYOUT, Slot, is_usual
from zagent_lsp.providers.profile import is_whole_object

MAX_STREAM_BYTES = 256 << 20
MAX_EVENT_BYTES = 16 << 20
MAX_REPLY_CHARACTERS = 4_000_000
"""Text, reasoning and arguments together: some times what any model can write at once."""
MIN_PIECE_CHARACTERS = 8
"""What a piece counts for at least, so that their number is bounded too."""
MAX_REPARSED_BYTES = 32 << 20
"""An event that spans lines is parsed again at each of them."""
JSON_STRUCTURE = re.compile(r'["{}\\]')
MIN_HIDDEN_TOKENS = 16
"""A reply that shows nothing but took more than this was spent on hidden reasoning."""
MAX_CALLS = 256
MAX_NAME_CHARACTERS = 64


def decode(data: bytes) -> Any:
    try:
        return msgspec.json.decode(data)
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        # The standard parser also takes half a surrogate pair, which a later chunk may complete.
        return json.loads(data.decode(errors="replace"), strict=False)


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_dicts(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_str(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 <= value < 1 << 40 else 0


class SseParser:
    """Splits bytes into server-sent events. Only CR and LF end a line: U+2028 and NEL are text."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._data = b""
        self._total = 0
        self.other = bytearray()
        """What is not an event: a server may answer a streaming request with one plain document."""
        self.comments = 0
        """How many comment lines have come. Servers send them as keep-alives."""

    def feed(self, chunk: bytes) -> Iterator[Any]:
        """Yields each event's JSON, and None for `[DONE]`."""
        self._total += len(chunk)
        if self._total > MAX_STREAM_BYTES or len(self._rest) + len(self._data) + len(self.other) > MAX_EVENT_BYTES:
            raise ProviderError("fatal", "The reply is too large to be real.")
        self._rest += chunk
        if b"\n" not in chunk and b"\r" not in chunk:
            return
        lines = bytes(self._rest).splitlines()
        self._rest = bytearray(b"" if chunk.endswith((b"\n", b"\r")) else lines.pop())
        for line in lines:
            line = line.removeprefix(b"\xef\xbb\xbf")
            if line.startswith(b"data:"):
                yield from self._parse_data(line[5:].strip())
            elif line.startswith(b"error:"):
                yield {"error": line[6:].decode(errors="replace")}
            elif line.startswith(b":"):
                self.comments += 1
            elif line and not line.startswith((b"event:", b"id:", b"retry:")):
                self.other += line + b"\n"

    @property
    def is_torn(self) -> bool:
        return bool(self._data)

    def _parse_data(self, data: bytes) -> Iterator[Any]:
        """An event may span several lines, and some servers leave out the blank line between two."""
        if data == b"[DONE]":
            yield None
        elif data:
            self._data += data
            try:
                event = decode(self._data)
            except (ValueError, RecursionError):
                reparsed = self._data.count(b"\n") * len(self._data)
                if reparsed > MAX_REPARSED_BYTES or not self._data.startswith((b"{", b"[")):
                    raise ProviderError("transient", "The stream holds something that is not JSON.") from None
                self._data += b"\n"
                return
            self._data = b""
            if event is not None:
                yield event


class ObjectScanner:
    """Tells whether streamed pieces make a whole JSON object yet, and looks at each piece only once."""

    def __init__(self) -> None:
        self._scanned = self._depth = 0
        self._in_string = False
        self._escaped_at = -1
        """The position in the next piece of a character that follows a backslash."""
        self._verdict: bool | None = None

    def is_whole(self, pieces: list[str]) -> bool:
        while self._verdict is None and self._scanned < len(pieces):
            self._scanned += 1
            if self._closes_object(pieces[self._scanned - 1]):
                self._verdict = is_whole_object("".join(pieces))
        return bool(self._verdict)

    def _closes_object(self, piece: str) -> bool:
        for mark in JSON_STRUCTURE.finditer(piece):
            if mark.start() == self._escaped_at:
                continue
            if mark[0] == "\\":
                self._escaped_at = mark.end()
            elif mark[0] == '"':
                self._in_string = not self._in_string
            elif not self._in_string:
                self._depth += 1 if mark[0] == "{" else -1
                if self._depth == 0:
                    return True
        self._escaped_at -= len(piece)
        return False


@dataclass(slots=True)
class DraftCall:
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    opaque: dict[str, Any] = field(default_factory=dict)
    scanner: ObjectScanner = field(default_factory=ObjectScanner)

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    @property
    def is_whole(self) -> bool:
        return self.scanner.is_whole(self.pieces)


class Reader:
    """Builds one reply from a stream. A subclass for each API maps its events to `add_text`, `begin_call` and so on."""

    def __init__(self, listener: ModelListener) -> None:
        self.started = False
        """From here on, silence is held to the shorter time-out."""
        self.finished = False
        """The provider has said why it stopped."""
        self.closed = False
        """Nothing more will come."""
        self.cut_off = False
        self.size = 0
        """About how many characters the reply has so far. Only its growth counts as progress."""
        self.usage: Usage | None = None
        self.calls: list[DraftCall] = []
        self.opaque: dict[str, Any] = {}
        self._listener = listener
        self._text: list[str] = []
        self._text_length = 0
        self._text_block: str | None = None
        self._text_slot: Slot = {}
        self._layout: list[Slot] = []
        self._reasoning: list[str] = []
        self._pending_surrogate = ""

    @property
    def has_output(self) -> bool:
        return bool(self._text or self._reasoning)

    @property
    def may_hold_back(self) -> bool:
        """The server may be at work on something that it sends only when it is whole, such as a long argument."""
        return bool(self.calls)

    @property
    def may_be_empty(self) -> bool:
        """Whether a reply with nothing in it is the model's doing, which the same request would only repeat."""
        return self.usage is not None and self.usage.output_tokens > MIN_HIDDEN_TOKENS

    def handle_event(self, event: dict[str, Any]) -> None:
        raise NotImplementedError

    def handle_document(self, document: dict[str, Any]) -> None:
        """A whole reply that was not streamed."""
        raise NotImplementedError

    def grow(self, characters: int) -> None:
        """Counts something that is kept."""
        self.size += max(characters, MIN_PIECE_CHARACTERS)
        if self.size > MAX_REPLY_CHARACTERS:
            raise ProviderError(
                "fatal",
                "The reply is too large to be real, and was stopped: the model seems to be in a loop. "
                "Try again, or set max_output_tokens.",
            )

    def add_text(self, delta: str) -> None:
        if delta := self._join_surrogates(delta):
            self.grow(len(delta))
            self._text.append(delta)
            self._text_length += len(delta)
            self._listener.text(delta)

    def add_block_text(self, block: str, delta: str) -> None:
        """For the APIs whose replies are lists of blocks. Each block's text is a paragraph of the message."""
        if not delta:
            return
        if block != self._text_block:
            self.add_text("\n\n" if self._text else "")
            self._text_block, self._text_slot = block, {"kind": "text", "start": self._text_length}
            self._layout.append(self._text_slot)
        self.add_text(delta)
        self._text_slot["end"] = self._text_length

    def add_reasoning(self, delta: str) -> None:
        if delta := self._join_surrogates(delta):
            self.grow(len(delta))
            self._reasoning.append(delta)
            self._listener.reasoning(delta)

    def begin_call(self, call_id: str = "", name: str = "") -> DraftCall:
        if len(self.calls) >= MAX_CALLS:
            raise ProviderError("fatal", f"The model made more than {MAX_CALLS} calls in one reply.")
        self.grow(len(call_id) + len(name))
        self.calls.append(DraftCall(call_id, name))
        self._layout.append({"kind": "call"})
        return self.calls[-1]

    def extend_call(self, call: DraftCall, piece: str) -> None:
        if piece:
            self.grow(len(piece))
            call.pieces.append(piece)

    def message(self, source: str, used_ids: Container[str]) -> AssistantMessage:
        whole = all(call.name and is_whole_object(call.arguments) for call in self.calls)
        if not self.finished and not (self.closed and whole):
            raise ProviderError("transient", "The stream ended before the reply did.")
        calls: dict[str, ToolCall] = {}
        distinct = {(call.id or index, call.name, call.arguments): call for index, call in enumerate(self.calls)}
        for draft in distinct.values():
            if draft.name or draft.pieces:
                call_id = clean_text(draft.id)
                if not call_id or call_id in used_ids or call_id in calls:
                    call_id = os.urandom(5).hex()[:9]
                # Cut off before its arguments began, it must not pass for a call that has none.
                arguments = clean_text(draft.arguments) or ("{" if self.cut_off and draft is self.calls[-1] else "{}")
                # Providers check the names of past calls too, so a garbled one would fail every later request.
                name = re.sub(r"[^A-Za-z0-9_-]", "_", draft.name[:MAX_NAME_CHARACTERS]) or "unnamed"
                calls[call_id] = ToolCall(call_id, name, arguments, clean_data(draft.opaque) or None)
        text, reasoning = "".join(self._text), "".join(self._reasoning)
        if not (text.strip() or reasoning.strip() or calls or self.may_be_empty):
            raise ProviderError("transient", "The model sent an empty reply.", unexplained=True, max_retries=2)
        if not is_usual(self._layout):
            self.opaque[LAYOUT] = self._layout
        return AssistantMessage(text, tuple(calls.values()), reasoning, source, clean_data(self.opaque) or None)

    def _join_surrogates(self, delta: str) -> str:
        """Holds back the first half of a surrogate pair."""
        if delta.isascii() and not self._pending_surrogate:
            return delta
        if not delta:
            return ""
        delta, self._pending_surrogate = self._pending_surrogate + delta, ""
        if "\ud800" <= delta[-1] <= "\udbff":
            delta, self._pending_surrogate = delta[:-1], delta[-1]
        return clean_text(delta)
