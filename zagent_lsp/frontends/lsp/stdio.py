"""Reads and writes LSP frames on stdio."""

import json
import re
from collections.abc import Iterator

from zagent_lsp.base.text import clean_data
from zagent_lsp.frontends.pipes import MAX_FRAME_BYTES, BadFrame, Pipes

MAX_HEADER_BYTES = 8192
LENGTH = re.compile(rb"content-length[ \t]*:[ \t]*(\d{1,18})[ \t]*\r?$", re.IGNORECASE | re.MULTILINE)
HEADER_END = re.compile(rb"\r?\n\r?\n")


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


class Stdio(Pipes):
    """Pipes that carry messages behind a Content-Length header."""

    def __init__(self) -> None:
        super().__init__(Frames().feed)

    def write(self, data: bytes) -> None:
        """Frames one message of JSON."""
        # Half a surrogate pair, from a file's name or a buffer, would make some editors drop the whole message.
        if b"\\ud" in data:
            data = json.dumps(clean_data(json.loads(data)), ensure_ascii=False).encode()
        self.send(b"Content-Length: %d\r\n\r\n%b" % (len(data), data))
