"""Our copy of the editor's buffers, in any of the three position encodings. Only LF, CRLF and CR end a line."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from zagent_lsp.base.paths import real_path
from zagent_lsp.base.value import Value
from zagent_lsp.frontends.lsp.protocol import Position, Range
from zagent_lsp.frontends.uris import path_of
from zagent_lsp.ports.editor import Buffer, BufferEvent

LINE_END = re.compile(r"\r\n|\r|\n")
NEWLINE = re.compile(r"\r?\n")
LONE_RETURN = re.compile(r"\r(?!\n)")
STRIDE = 16_384


class Change(Value):
    text: str
    range: Range | None = None


def real_path_of(uri: str) -> Path | None:
    return real_path(path) if (path := path_of(uri)) else None


def selected_lines(where: Range | None) -> tuple[int, int] | None:
    """Counted from 1. A selection that ends at the start of a line does not hold that line."""
    if where is None or where.start == where.end:
        return None
    first, last = sorted((where.start, where.end), key=lambda position: (position.line, position.character))
    return max(0, first.line) + 1, max(0, first.line, last.line - (last.character == 0)) + 1


class DocumentStore:
    """The open buffers, and the conversion between LSP positions and offsets in their text."""

    def __init__(self, encoding: str = "utf-16") -> None:
        self.encoding = encoding
        self.has_returns_in_lines = False
        """Against the protocol, Neovim counts a CR that it shows as ^M as a character of its line."""
        self.by_uri: dict[str, Buffer] = {}
        self._by_path: dict[Path, Buffer] = {}
        self._lone_returns: set[Buffer] = set()
        self._listeners: list[Callable[[BufferEvent, Buffer], None]] = []

    def watch(self, listener: Callable[[BufferEvent, Buffer], None]) -> None:
        self._listeners.append(listener)

    def at(self, path: Path) -> Buffer | None:
        return self._by_path.get(path)

    def find(self, uri: str) -> Buffer | None:
        return self.by_uri.get(uri) or ((path := real_path_of(uri)) and self.at(path)) or None

    def open(self, uri: str, version: int, text: str) -> None:
        if path := real_path_of(uri):
            self.close(uri)
            buffer = self.by_uri[uri] = self._by_path[path] = Buffer(path, uri, version, text)
            if LONE_RETURN.search(text):
                self._lone_returns.add(buffer)
            self._notify("opened", buffer)

    def change(self, uri: str, version: int | None, changes: Sequence[Change]) -> None:
        """A change after the close, which VS Code can send, is dropped."""
        if (buffer := self.by_uri.get(uri)) is None:
            return
        # One file can be open under two names. The one being typed in counts.
        self._by_path[buffer.path] = buffer
        buffer.version = buffer.version + 1 if version is None else version
        for change in changes:
            start, end = self.span(buffer, change.range) if change.range else (0, len(buffer.text))
            buffer.text = text = "".join((buffer.text[:start], change.text, buffer.text[end:]))
            stop = start + len(change.text)
            if (lone := LONE_RETURN.search(text, max(0, start - 1), stop + 1)) and lone.start() < stop:
                self._lone_returns.add(buffer)
            self._notify("changed", buffer)
        if not changes:
            self._notify("changed", buffer)

    def save(self, uri: str) -> None:
        if buffer := self.by_uri.get(uri):
            self._notify("saved", buffer)

    def close(self, uri: str) -> None:
        if buffer := self.by_uri.pop(uri, None):
            self._lone_returns.discard(buffer)
            del self._by_path[buffer.path]
            self._by_path |= {other.path: other for other in self.by_uri.values() if other.path == buffer.path}
            self._notify("closed", buffer)

    def span(self, buffer: Buffer, where: Range) -> tuple[int, int]:
        """Offsets. A column past its line's end means that end, and a line past the last means the end of the text."""
        first, last = sorted((where.start, where.end), key=lambda position: (position.line, position.character))
        start = self._skip_lines(buffer, 0, first.line)
        end = self._skip_lines(buffer, start, last.line - max(0, first.line))
        return self._offset(buffer.text, start, first.character), self._offset(buffer.text, end, last.character)

    def line(self, buffer: Buffer, number: int) -> str:
        start = self._skip_lines(buffer, 0, number)
        return buffer.text[start : self._offset(buffer.text, start, 1 << 40)]

    def positions(self, text: str, offsets: Sequence[int]) -> Iterator[Position]:
        """`offsets` ascend."""
        line = at = 0
        for offset in offsets:
            line += text.count("\n", at, offset)
            start = text.rfind("\n", 0, offset) + 1
            if self._line_end(text) is LINE_END:
                line += text.count("\r", at, offset) - text.count("\r\n", at, offset)
                start = max(start, text.rfind("\r", start, offset) + 1)
            at = offset
            yield Position(line, self.width(text[start:offset]))

    def width(self, text: str) -> int:
        if self.encoding == "utf-32" or text.isascii():
            return len(text)
        if self.encoding == "utf-16":
            return len(text.encode("utf-16-le", "surrogatepass")) // 2
        return len(text.encode(errors="replace"))

    def _line_end(self, text: str) -> re.Pattern[str]:
        return NEWLINE if self.has_returns_in_lines and "\n" in text else LINE_END

    def _skip_lines(self, buffer: Buffer, at: int, count: int) -> int:
        text = buffer.text
        if count > len(text):
            return len(text)
        if count > 0 and buffer in self._lone_returns and self._line_end(text) is LINE_END:
            return next((found.end() for found in islice(LINE_END.finditer(text, at), count - 1, None)), len(text))
        while count > 100 and at < len(text) and (here := text.count("\n", at, at + STRIDE)) < count:
            at, count = at + STRIDE, count - here
        for _ in range(count):
            if not (at := text.find("\n", at) + 1):
                return len(text)
        return at

    def _offset(self, text: str, start: int, column: int) -> int:
        """A column inside a character means its start."""
        stop = start + max(0, column)
        end = self._line_end(text).search(text, start, stop + 1)
        line = text[start : end.start() if end else stop]
        if self.has_returns_in_lines and end and end[0] == "\r\n" and column == self.width(line) + 1:
            return end.start() + 1
        if self.encoding == "utf-32" or line.isascii():
            return start + len(line)
        low, high = 0, len(line)
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self.width(line[:middle]) <= column else (low, middle - 1)
        return start + low

    def _notify(self, event: BufferEvent, buffer: Buffer) -> None:
        for listener in self._listeners:
            listener(event, buffer)
