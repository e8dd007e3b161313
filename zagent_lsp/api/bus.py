"""One session's event stream. Numbers have no gaps, and deltas are batched without ever passing another event."""

import logging
import time
from collections.abc import Callable, Iterator

import anyio
from msgspec.structs import replace

from zagent_lsp.api.events import Event, Payload, ReasoningDelta, TextDelta, ToolOutput
from zagent_lsp.base.ids import new_id, timestamp
from zagent_lsp.base.text import head_and_tail

logger = logging.getLogger(__name__)

Delta = TextDelta | ReasoningDelta | ToolOutput

BATCH_SECONDS = 1 / 30
LIVE_OUTPUT_CHARACTERS = 16_000
"""Of one tool, in one batch. The call's result is not cut by this."""


class Bus:
    """Puts payloads in envelopes, and passes them to its observers and then to the listener."""

    def __init__(self, session_id: str, listen: Callable[[Event], None], numbers: Iterator[int]) -> None:
        self.turn_id: str | None = None
        self.trace_id = new_id("trace")
        self.observers: list[Callable[[Event], None]] = []
        self._session_id = session_id
        self._listen = listen
        self._numbers = numbers
        self._held: dict[tuple[str, str], tuple[Delta, list[str]]] = {}
        self._holding = anyio.Event()
        self._next_batch = 0.0

    def publish(self, payload: Payload) -> None:
        if not isinstance(payload, Delta):
            self.flush()
            logger.debug("%s: %s", self._session_id, payload.type)
            self._send(payload)
            return
        stream = (payload.type, payload.tool_call_id if isinstance(payload, ToolOutput) else "")
        self._held.setdefault(stream, (payload, []))[1].append(payload.text)
        if time.monotonic() >= self._next_batch:
            self.flush()
        else:
            self._holding.set()

    async def pump(self) -> None:
        """Sends the last deltas of a burst, which no later event would push out. It sleeps while none are held."""
        while True:
            await self._holding.wait()
            while (wait := self._next_batch - time.monotonic()) > 0:
                await anyio.sleep(wait)
            self._holding = anyio.Event()
            self.flush()

    def flush(self) -> None:
        if not self._held:
            return
        held, self._held = self._held, {}
        self._next_batch = time.monotonic() + BATCH_SECONDS
        for first, texts in held.values():
            text = "".join(texts)
            if isinstance(first, ToolOutput):
                text = head_and_tail(text, LIVE_OUTPUT_CHARACTERS)
            self._send(replace(first, text=text))

    def _send(self, payload: Payload) -> None:
        number = next(self._numbers)
        event = Event(self._session_id, payload.type, number, self.trace_id, timestamp(), payload, self.turn_id)
        for observe in self.observers:
            observe(event)
        self._listen(event)
