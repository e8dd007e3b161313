"""Reads and writes LSP frames on stdio, with a thread and a private descriptor for each direction.

So neither a client that stops reading, nor a stray `print`, nor a child that reads stdin, can disturb the stream.
"""

import asyncio
import json
import os
import queue
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress

from zagent_lsp.base.text import clean_data

MAX_FRAME_BYTES = 128 << 20
MAX_HEADER_BYTES = 8192
FRAMES_AHEAD = 256
LENGTH = re.compile(rb"content-length[ \t]*:[ \t]*(\d{1,18})[ \t]*\r?$", re.IGNORECASE | re.MULTILINE)
HEADER_END = re.compile(rb"\r?\n\r?\n")


class BadFrame(Exception):
    pass


class Frames:
    """Splits incoming bytes into frames. After a malformed one, it goes on at the next good header."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._length: int | None = None

    def feed(self, chunk: bytes) -> Iterator[bytes | BadFrame]:
        self._data += chunk
        end = None
        while self._length is not None or (end := HEADER_END.search(self._data)):
            if self._length is None:
                assert end
                header = bytes(self._data[: end.start()])
                del self._data[: end.end()]
                yield from self._take_header(header)
            elif len(self._data) >= self._length:
                body = bytes(self._data[: self._length])
                del self._data[: self._length]
                self._length = None
                yield body
            else:
                return
        del self._data[:-MAX_HEADER_BYTES]

    def _take_header(self, header: bytes) -> Iterator[BadFrame]:
        lengths = LENGTH.findall(header[-MAX_HEADER_BYTES:])
        if not lengths:
            if header.strip():
                yield BadFrame("A frame has no valid Content-Length header.")
        elif (length := int(lengths[-1])) > MAX_FRAME_BYTES:
            yield BadFrame(f"A frame of {length:,} bytes is over the limit of {MAX_FRAME_BYTES:,}.")
            # Its body is passed over by the search for the next header: JSON holds no blank line.
        else:
            self._length = length


class Stdio:
    """The server's end of the connection. Writing never blocks: what the client has not read waits in a queue."""

    def __init__(self) -> None:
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
            frames = Frames()
            with suppress(RuntimeError):
                with suppress(OSError):
                    while chunk := os.read(self._input, 1 << 16):
                        for frame in frames.feed(chunk):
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

    def write(self, data: bytes) -> None:
        """Frames one message of JSON.

        What one pass of the loop writes goes together: each waking of the thread takes the interpreter's lock.
        """
        # Half a surrogate pair, from a file's name or a buffer, would make some editors drop the whole message.
        if b"\\ud" in data:
            data = json.dumps(clean_data(json.loads(data)), ensure_ascii=False).encode()
        data = b"Content-Length: %d\r\n\r\n%b" % (len(data), data)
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
