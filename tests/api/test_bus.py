"""The event bus, and how it batches deltas."""

import itertools
import time

import anyio

from tests.support.model_server import until
from zagent_lsp.api.bus import BATCH_SECONDS, Bus
from zagent_lsp.api.events import Cancelled, TextDelta


async def test_held_deltas_go_out_before_another_event_or_by_themselves_however_late_the_loop_is():
    events = []
    bus = Bus("session", events.append, itertools.count(1))
    async with anyio.create_task_group() as group:
        group.start_soon(bus.pump)
        for payload in (TextDelta("a"), TextDelta("b"), Cancelled(), TextDelta("c")):
            bus.publish(payload)
        time.sleep(2 * BATCH_SECONDS)
        await until(lambda: len(events) == 4)
        group.cancel_scope.cancel()
    assert [getattr(event.payload, "text", None) for event in events] == ["a", "b", None, "c"]
