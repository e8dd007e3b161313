"""Reads one response from a provider into a `Reader`, within the model's timeouts.

The timeouts run from the last time that the reply grew, so keep-alives and empty events cannot hold a turn for ever.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio

from zagent_lsp.config.settings import Timeouts
from zagent_lsp.providers.errors import ConnectionBrokenError, ProviderError, classify
from zagent_lsp.providers.reader import MAX_EVENT_BYTES, Reader, SseParser, as_dict, decode

USAGE_SECONDS = 2.0
"""How long a finished reply waits for its usage."""
EVENTS_AT_ONCE, PAUSE_SECONDS = 150, 0.001
"""A burst pauses for real: a loop that only yields keeps the interpreter's lock from the threads on stdio."""
HANG_UP_SECONDS = 0.05
"""A stream that is read to its end leaves the connection fit for the next request."""
DEADLINE_SLACK_SECONDS = 0.01
MAX_REPLY_SECONDS = 4 * 3600
"""Enough for a long reply from a model on a slow CPU."""


class Watchdog:
    """Says by when a stream must next make progress."""

    def __init__(self, reader: Reader, timeouts: Timeouts) -> None:
        self._reader, self._timeouts = reader, timeouts
        self._began = self._progressed = self._kept_alive = anyio.current_time()
        self._state = (reader.size, reader.finished, reader.closed)
        self._keep_alives = self._idle_bytes = 0

    def observe(self, chunk_bytes: int, keep_alives: int) -> None:
        """Call it after each chunk, with the number of keep-alives so far."""
        reader, now = self._reader, anyio.current_time()
        if (state := (reader.size, reader.finished, reader.closed)) != self._state:
            self._state, self._idle_bytes = state, 0
            self._progressed = self._kept_alive = now
        else:
            self._idle_bytes += chunk_bytes
        if keep_alives != self._keep_alives:
            self._keep_alives, self._kept_alive = keep_alives, now
        if reader.finished or reader.closed:
            return
        if self._idle_bytes > MAX_EVENT_BYTES:
            raise ProviderError("fatal", f"The server sent {MAX_EVENT_BYTES >> 20} MB that add nothing to the reply.")
        if now - self._began > max(MAX_REPLY_SECONDS, 2 * self._timeouts.first_byte):
            raise ProviderError("fatal", "The reply has gone on for hours, and was stopped. Set max_output_tokens.")

    @property
    def deadline(self) -> float:
        if self._reader.closed:
            return self._progressed + HANG_UP_SECONDS
        if self._reader.finished:
            return self._progressed + USAGE_SECONDS
        return self._timeout()[0]

    def error(self) -> ProviderError:
        _, name, seconds = self._timeout()
        came = "Nothing but keep-alives or empty events came" if self._idle_bytes else "Nothing came"
        return ProviderError("transient", f"{came} for {seconds:g} s (timeouts.{name}).", max_retries=2)

    def _timeout(self) -> tuple[float, str, float]:
        """The deadline, with the name and the value of the setting behind it."""
        idle, first_byte = self._timeouts.idle, self._timeouts.first_byte
        long = (self._progressed + first_byte, "first_byte", first_byte)
        short = (self._progressed + idle, "idle", idle)
        if not self._reader.started:
            return long
        if self._reader.may_hold_back:
            return max(short, min(long, (self._kept_alive + idle, "idle", idle)))
        return short


async def read_stream(
    response: AbstractAsyncContextManager[AsyncIterator[bytes]],
    reader: Reader,
    timeouts: Timeouts,
    on_first_event: Callable[[], object],
) -> None:
    """Opens `response` and feeds its events to `reader`. Raises `ProviderError`."""
    events, watchdog = SseParser(), Watchdog(reader, timeouts)
    count = pings = 0
    try:
        with anyio.CancelScope(deadline=watchdog.deadline) as scope:
            async with response as chunks:
                async for chunk in chunks:
                    for event in events.feed(chunk):
                        if count == 0:
                            on_first_event()
                        if as_dict(event).get("type") in ("ping", "keepalive"):
                            pings += 1
                        _dispatch_event(event, reader)
                        if (count := count + 1) % EVENTS_AT_ONCE == 0:
                            await anyio.sleep(PAUSE_SECONDS)
                    watchdog.observe(len(chunk), pings + events.comments)
                    # Moving a timer costs as much as reading an event, so it waits until the move matters.
                    if abs((deadline := watchdog.deadline) - scope.deadline) > DEADLINE_SLACK_SECONDS:
                        scope.deadline = deadline
    except ConnectionBrokenError:
        if not reader.finished:
            raise
    if scope.cancelled_caught and not (reader.finished or reader.closed):
        raise watchdog.error()
    for event in events.feed(b"\n"):
        _dispatch_event(event, reader)
    if events.is_torn and (reader.closed or not reader.finished):
        raise ProviderError("transient", "The stream holds something that is not JSON.")
    if count == 0 and events.other:
        _dispatch_document(bytes(events.other), reader)


def _dispatch_event(event: Any, reader: Reader) -> None:
    if event is None:
        reader.closed = True
    else:
        reader.handle_event(as_dict(event[0] if isinstance(event, list) and event else event))


def _dispatch_document(data: bytes, reader: Reader) -> None:
    try:
        document = decode(data)
    except (ValueError, RecursionError):
        error = classify(None, data[:2000].decode(errors="replace"))
        if error.kind != "transient":
            raise error from None
        raise ProviderError("fatal", f"The answer is not a model's: {str(error)[:120]}. Check the base URL.") from None
    if not isinstance(document, dict):
        raise classify(None, document)
    reader.handle_document(document)
