"""An event loop on which waiting takes no time."""

import asyncio
import selectors


class _Timeless(selectors.DefaultSelector):
    """Instead of sleeping, it moves the clock on."""

    now = 0.0

    def select(self, timeout=None):
        self.now += timeout or 0
        return super().select(0)


def virtual_time_loop():
    clock = _Timeless()
    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    return loop
