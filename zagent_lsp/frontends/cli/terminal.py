"""Writing to a terminal. What a model or a file says stays text: it cannot move the cursor or hide a line."""

import io
import os
import sys
from typing import TextIO

from zagent_lsp.frontends.escaping import visible

STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}
DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


class Terminal:
    """One output stream, with colours if it is a terminal, and with control characters spelled out."""

    def __init__(self, stream: TextIO) -> None:
        if isinstance(stream, io.TextIOWrapper):
            # On Windows a pipe would get the legacy code page, which loses most scripts.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
        self.is_live = stream.isatty()
        self._stream = stream
        self._colours = self.is_live and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._in_line = False

    def write(self, text: str, style: str = "") -> None:
        if text:
            text, self._in_line = visible(text), not text.endswith("\n")
            self._stream.write(f"\x1b[{STYLES[style]}m{text}\x1b[0m" if style and self._colours else text)
            self._stream.flush()

    def end_line(self) -> None:
        if self._in_line:
            self.write("\n")

    def line(self, text: str = "", style: str = "") -> None:
        self.end_line()
        self.write(text, style)
        self.write("\n")

    def diff(self, diff: str, max_lines: int | None = None) -> None:
        lines = diff.rstrip("\n").split("\n")
        for line in lines[:max_lines]:
            self.line(f"  {line}", "dim" if line.startswith(("--- ", "+++ ")) else DIFF_STYLES.get(line[:1], ""))
        if max_lines and len(lines) > max_lines:
            self.line(f"  ... {len(lines) - max_lines} more lines", "dim")

    def read_line(self) -> str:
        """Blocks."""
        self._in_line = False
        return sys.stdin.readline().strip()
