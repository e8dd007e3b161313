"""A server's stdin and stdout, with a thread and a private descriptor for each direction.

So neither a client that stops reading, nor a stray `print`, nor a child that reads stdin, can disturb the stream.
"""

import asyncio
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

MAX_FRAME_BYTES = 128 << 20
MAX_BACKLOG_BYTES = 64 << 20
FRAMES_AHEAD = 256
EXIT_TIMEOUT_SECONDS = 8


class BadFrame(Exception):
    pass


def on_exit_signal(stop: Callable[[], None]) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        with suppress(AttributeError, NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(getattr(signal, name), stop)


def exit_soon_regardless() -> None:
    """However the closing goes, the process does not outlive its editor for long."""
    timer = threading.Timer(EXIT_TIMEOUT_SECONDS, os._exit, [1])
    timer.daemon = True
    timer.start()


class Pipes:
    """The server's end of the connection. Writing never blocks: what the client has not read waits in a queue."""

    def __init__(self, split: Callable[[bytes], Iterator[bytes | BadFrame]]) -> None:
        """`split` takes the next bytes, and yields the frames that they complete."""
        self._split = split
        self._input, self._output = os.dup(0), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        if sys.platform != "win32":
            for descriptor in (self._input, self._output):
                with suppress(OSError):
                    os.set_blocking(descriptor, True)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._held: list[bytes] = []
        self._queued = self._sent = 0
        self._writer = threading.Thread(target=self._write_all, name="stdout", daemon=True)
        self._gone: Callable[[], object] = lambda: None

    @property
    def backlog(self) -> int:
        """Bytes that the client has yet to read."""
        return self._queued - self._sent

    async def pump(self, receive: Callable[[bytes | BadFrame], None]) -> None:
        """Returns when the client has gone."""
        loop, room = asyncio.get_running_loop(), threading.Semaphore(FRAMES_AHEAD)
        inbox: asyncio.Queue[bytes | BadFrame | None] = asyncio.Queue()
        self._gone = lambda: loop.call_soon_threadsafe(inbox.put_nowait, None)

        def read_all() -> None:
            with suppress(RuntimeError):
                with suppress(OSError):
                    while chunk := os.read(self._input, 1 << 16):
                        for frame in self._split(chunk):
                            room.acquire()
                            loop.call_soon_threadsafe(inbox.put_nowait, frame)
                self._gone()

        threading.Thread(target=read_all, name="stdin", daemon=True).start()
        self._writer.start()
        while (frame := await inbox.get()) is not None:
            room.release()
            receive(frame)
            # A request's handler begins before the next message is looked at.
            await asyncio.sleep(0)

    def send(self, data: bytes) -> None:
        """What one pass of the loop sends goes together: each waking of the thread takes the interpreter's lock."""
        if not self._held:
            asyncio.get_running_loop().call_soon(self._hand_over)
        self._held.append(data)
        self._queued += len(data)

    def close(self) -> None:
        """Gives the client a moment to read what is left."""
        self._hand_over()
        self._outbox.put(None)
        self._writer.join(1)

    def _hand_over(self) -> None:
        self._outbox.put(b"".join(self._held))
        self._held.clear()

    def _write_all(self) -> None:
        try:
            while (data := self._outbox.get()) is not None:
                rest = memoryview(data)
                while rest:
                    rest = rest[os.write(self._output, rest) :]
                self._sent += len(data)
        except OSError:
            with suppress(RuntimeError):
                self._gone()
