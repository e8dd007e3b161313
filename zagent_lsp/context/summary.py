"""Gets a summary of the head of a view from a model. It reads an immutable copy and changes nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import anyio

from zagent_lsp.base.messages import (
    AssistantMessage,
    Message,
    SystemMessage,
    SystemPart,
    ToolMessage,
    ToolSpec,
    Usage,
    UserMessage,
)
from zagent_lsp.context.meter import TokenMeter, fit_text
from zagent_lsp.context.prompting import prompt
from zagent_lsp.context.tokenizer import rough_count
from zagent_lsp.history.entries import NoteEntry
from zagent_lsp.history.render import frame
from zagent_lsp.history.view import Item
from zagent_lsp.ports.model import Model, ModelError, ModelListener, ModelRequest

MAX_SUMMARY_TOKENS = 3000
MIN_REQUEST_TOKENS = 1000
LARGE_REQUEST_TOKENS = 4000
"""An unexplained rejection of a smaller request is not taken for an overflow."""
SAFE_SHARE = 0.9
MAX_TRANSCRIPT_PART_TOKENS = 2000
"""Tokens of one result or call in a flattened transcript."""


class SummaryError(Exception):
    """No usable summary was produced."""

    def __init__(self, reason: str, *, permanent: bool = False, slow: bool = False, at_any_size: bool = False) -> None:
        super().__init__(reason)
        self.permanent = permanent
        """Another attempt would fail the same way."""
        self.slow = slow
        self.at_any_size = at_any_size
        """Even a small request was rejected, in no known wording."""


@dataclass(frozen=True, slots=True)
class Head:
    """The older part of a view, which is to be summarised."""

    front: Sequence[Message]
    items: Sequence[Item]
    tools: Sequence[ToolSpec]
    previous: str


@dataclass(slots=True)
class Summariser:
    """Asks a model for a summary, in one request or in pieces that fit its window."""

    model: Model
    meter: TokenMeter
    ceiling: int
    """The largest request that the model takes. It comes down when the model rejects one."""
    length: int
    """The most tokens that the summary may take."""
    timeout: float
    instructions: str | None
    spend: Callable[[Usage], None]
    learn_window: Callable[[int], None]
    report: Callable[[float, str], None]
    _last_size: int = field(default=0, init=False)

    async def summarise(self, head: Head, *, extend_prefix: bool) -> str:
        """Extending the conversation's own prefix is cheap where it is cached; a transcript works everywhere."""
        while True:
            try:
                if extend_prefix:
                    extend_prefix = False
                    messages = [*head.front, *(item.message for item in head.items), UserMessage(self._request_text())]
                    if self._size(messages, head.tools) <= self.ceiling:
                        return await self._request_summary(messages, head.tools, 0, 1, "Summarising")
                return await self._in_pieces(head)
            except ModelError as error:
                if not self._lower_ceiling(error):
                    permanent = error.kind in ("auth", "quota", "overflow")
                    raise SummaryError(str(error), permanent=permanent, at_any_size=error.unexplained) from None

    def _lower_ceiling(self, error: ModelError) -> bool:
        """False if a smaller request would fare no better."""
        size = min(self.ceiling, self._last_size)
        may_be_overflow = error.unexplained and size >= LARGE_REQUEST_TOKENS
        if size <= MIN_REQUEST_TOKENS or not (error.kind == "overflow" or may_be_overflow):
            return False
        if error.window:
            self.learn_window(error.window)
        self.ceiling = error.window * 3 // 4 if error.window and error.window < size else size // 2
        return True

    def _size(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> int:
        return int(self.meter.undercount * (sum(map(self.meter.size, messages)) + sum(map(self.meter.size, tools))))

    async def _in_pieces(self, head: Head) -> str:
        """Each piece is summarised together with the summary so far."""
        room = int(self.ceiling * SAFE_SHARE / self.meter.undercount)
        self.length = min(self.length, room // 4)
        system = SystemMessage((SystemPart(prompt("summariser")),))
        room -= self.length + rough_count(system.text + self._request_text())
        pieces = _split([_transcribe(item) for item in head.items], max(room, MIN_REQUEST_TOKENS // 4))
        summary = fit_text(head.previous, self.length)
        for index, piece in enumerate(pieces):
            parts = [
                frame("earlier summary", summary) if summary else "",
                frame("transcript", piece),
                self._request_text(),
            ]
            request: list[Message] = [system, UserMessage("\n\n".join(filter(None, parts)))]
            label = f"Summarising part {index + 1} of {len(pieces)}" if len(pieces) > 1 else "Summarising"
            summary = await self._request_summary(request, (), index / len(pieces), 1 / len(pieces), label)
        return summary

    def _request_text(self) -> str:
        text = prompt("summarise").format(words=max(50, self.length // 3))
        return f"{text}\n\nThe user asks of this summary: {self.instructions}" if self.instructions else text

    async def _request_summary(
        self, messages: Sequence[Message], tools: Sequence[ToolSpec], start: float, span: float, label: str
    ) -> str:
        listener = _Progress(self.length, lambda done: self.report(start + span * done, label))
        self.report(start, label)
        self._last_size = self._size(messages, tools)
        with anyio.move_on_after(self.timeout):
            reply = await self.model.complete(ModelRequest(messages, tools, "summary", retry=False), listener)
            if reply.usage:
                self.spend(reply.usage)
            if reply.message.tool_calls:
                raise SummaryError("the model called a tool instead of summarising")
            if reply.cut_off:
                self.length = max(100, self.length // 2)
                raise SummaryError("the summary was cut off by the output limit")
            if not reply.message.text.strip():
                raise SummaryError("the summary was empty")
            return fit_text(reply.message.text.strip(), self.length)
        raise SummaryError(f"no summary came within {self.timeout:g} s (context.summary_timeout)", slow=True)


class _Progress(ModelListener):
    """How much of the length that was asked for has been written."""

    def __init__(self, length: int, report: Callable[[float], None]) -> None:
        self._expected = max(1, length * 2)
        self._written = 0
        self._report = report

    def text(self, delta: str) -> None:
        self._written += len(delta)
        self._report(min(1.0, self._written / self._expected))


def _transcribe(item: Item) -> str:
    match message := item.message:
        case AssistantMessage():
            calls = (
                f"\n[call {call.name}] {fit_text(call.arguments, MAX_TRANSCRIPT_PART_TOKENS)}"
                for call in message.tool_calls
            )
            return f"[assistant] {message.text}{''.join(calls)}"
        case ToolMessage():
            return f"[{'error' if message.is_error else 'result'}] {fit_text(message.text, MAX_TRANSCRIPT_PART_TOKENS)}"
        case _ if isinstance(item.entry, NoteEntry):
            return f"[note: {item.entry.name}] {fit_text(item.entry.text, MAX_TRANSCRIPT_PART_TOKENS)}"
        case _:
            return f"[user] {message.text}"


def _split(parts: Sequence[str], tokens: int) -> list[str]:
    pieces: list[list[str]] = [[]]
    used = 0
    for part in parts:
        stride = len(part) if rough_count(part) <= tokens else tokens * (3 if part.isascii() else 1)
        for start in range(0, len(part), stride):
            size = rough_count(text := part[start : start + stride]) + 1
            if used + size > tokens and pieces[-1]:
                pieces.append([])
                used = 0
            pieces[-1].append(text)
            used += size
    return ["\n\n".join(piece) for piece in pieces]
