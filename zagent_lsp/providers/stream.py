"""Reads one response from a provider into a `Reader`, within the model's timeouts."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio

from zagent_lsp.config.settings import Timeouts
from zagent_lsp.providers.errors import Rejection, classify
from zagent_lsp.providers.reader import Events, Reader, decode, table

USAGE_SECONDS = 2.0
"""How long a finished reply waits for its usage."""
EVENTS_AT_ONCE, PAUSE_SECONDS = 150, 0.001
"""A burst pauses for real: a loop that only yields keeps the interpreter's lock from the threads on stdio."""
HANG_UP_SECONDS = 0.05
"""A stream that is read to its end leaves the connection fit for the next request."""
DEADLINE_SLACK_SECONDS = 0.01


async def read_stream(
    response: AbstractAsyncContextManager[AsyncIterator[bytes]],
    reader: Reader,
    timeouts: Timeouts,
    on_first_event: Callable[[], object],
) -> None:
    """Opens `response` and feeds its events to `reader`. Raises `Rejection`."""
    events = Events()
    heard, count = False, 0
    try:
        with anyio.move_on_after(timeouts.first_byte) as scope:
            async with response as chunks:
                async for chunk in chunks:
                    for event in events.feed(chunk):
                        if not heard:
                            heard = True
                            on_first_event()
                        _take_event(event, reader)
                        if (count := count + 1) % EVENTS_AT_ONCE == 0:
                            await anyio.sleep(PAUSE_SECONDS)
                    # Moving a timer costs as much as reading an event, so it waits until the move matters.
                    deadline = anyio.current_time() + _next_timeout(reader, timeouts)
                    if heard and abs(deadline - scope.deadline) > DEADLINE_SLACK_SECONDS:
                        scope.deadline = deadline
    except Rejection as rejection:
        if not (reader.finished and str(rejection).startswith("The connection broke")):
            raise
    if scope.cancelled_caught and not (reader.finished or reader.closed):
        name, seconds = ("idle", timeouts.idle) if reader.started else ("first_byte", timeouts.first_byte)
        raise Rejection("transient", f"Nothing came for {seconds:g} s (timeouts.{name}).", most_retries=2)
    for event in events.feed(b"\n"):
        _take_event(event, reader)
    if events.is_torn and (reader.closed or not reader.finished):
        raise Rejection("transient", "The stream holds something that is not JSON.")
    if not heard and events.other:
        _take_document(bytes(events.other), reader)


def _next_timeout(reader: Reader, timeouts: Timeouts) -> float:
    """How long to wait for the next chunk."""
    if reader.closed:
        return HANG_UP_SECONDS
    if reader.finished:
        return USAGE_SECONDS
    return timeouts.idle if reader.started else timeouts.first_byte


def _take_event(event: Any, reader: Reader) -> None:
    if event is None:
        reader.closed = True
    else:
        reader.take(table(event[0] if isinstance(event, list) and event else event))


def _take_document(data: bytes, reader: Reader) -> None:
    try:
        document = decode(data)
    except (ValueError, RecursionError):
        rejection = classify(None, data[:2000].decode(errors="replace"))
        if rejection.kind != "transient":
            raise rejection from None
        raise Rejection("fatal", f"The answer is not a model's: {str(rejection)[:120]}. Check the base URL.") from None
    if not isinstance(document, dict):
        raise classify(None, document)
    reader.take_document(document)
