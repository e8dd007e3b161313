"""A command's output, in bounded memory: its start and its end here, and up to a limit all of it in a file."""

import codecs
import re
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import anyio.to_thread

from zagent_lsp.base.storage import make_private_folder
from zagent_lsp.base.text import head_and_tail

OUTPUT_FOLDER, RESULTS_FOLDER = "output", "results"
"""In a session's folder: what commands printed, and the results that were too long for the log."""
KEPT_BYTES = 32 << 10
"""Of the start, and again of the end."""
MAX_FILES, MAX_AGE_DAYS = 20, 7
LIVE_BYTES, LIVE_SECONDS = 8 << 10, 0.05
ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0e-\x1f]")


class Output:
    """Collects one command's output, and streams a throttled copy to the user."""

    def __init__(self, spill: Path, spill_limit: int, live: Callable[[str], None] | None = None) -> None:
        self._spill, self._spill_limit, self._live = spill, spill_limit, live
        self._bytes_in_file: int | None = None
        self._head, self._tail = bytearray(), bytearray()
        self._unread = self._total = 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._live_until, self._live_left = 0.0, 0

    @property
    def has_file(self) -> bool:
        return self._bytes_in_file is not None

    def write(self, chunk: bytes) -> bool:
        if self._unread + len(chunk) > 2 * KEPT_BYTES or self._bytes_in_file is not None:
            self._write_to_file(chunk)
        self._total += len(chunk)
        self._unread += len(chunk)
        room = KEPT_BYTES - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[:-KEPT_BYTES]
        self._show(chunk)
        return self._total < self._spill_limit

    def read(self, limit: int) -> str:
        """At most about `limit` characters of what has come since the last read."""
        missing = self._unread - len(self._head) - len(self._tail)
        text = _readable(self._head + self._tail) if not missing else ""
        if missing or len(text) > limit:
            self._write_to_file(b"")
            kept = "all of it is" if self._total <= self._spill_limit else f"the first {self._bytes_in_file:,} are"
            note = f"{self._total:,} bytes in all" + (f"; {kept} in {self._spill}" if self._bytes_in_file else "")
            if missing:
                start, end = _readable(self._head)[: limit * 2 // 5], _readable(self._tail)[-limit * 3 // 5 :]
                text = f"{start}\n[... output left out; {note} ...]\n{end}"
            else:
                text = head_and_tail(text, limit, note)
        self._head, self._tail, self._unread = bytearray(), bytearray(), 0
        return text

    def _write_to_file(self, chunk: bytes) -> None:
        with suppress(OSError, ValueError):
            if self._bytes_in_file is None:
                self._bytes_in_file, chunk = 0, bytes(self._head + self._tail) + chunk
                make_private_folder(self._spill.parent)
                self._spill.touch(0o600)
            if chunk := chunk[: self._spill_limit - self._bytes_in_file]:
                with self._spill.open("ab") as file:
                    self._bytes_in_file += file.write(chunk)

    def _show(self, chunk: bytes) -> None:
        if self._live is None:
            return
        if (now := time.monotonic()) >= self._live_until:
            self._live_until, self._live_left = now + LIVE_SECONDS, LIVE_BYTES
        if self._live_left > 0:
            text = ESCAPES.sub("", self._decoder.decode(chunk[: self._live_left]))
            self._live(f"{text}\n[...]\n" if len(chunk) > self._live_left else text)
            self._live_left -= len(chunk)


async def delete_old_output(latest: Output, session_folder: Path) -> None:
    if latest.has_file:
        every = session_folder.parent.glob(f"*/{OUTPUT_FOLDER}")
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(_sweep, session_folder / OUTPUT_FOLDER, every)


def _sweep(own: Path, every: Iterable[Path]) -> None:
    """Deletes all but the newest files in one session's folder of output, and the old ones in any session's."""
    with suppress(OSError):
        for file in sorted(own.iterdir(), key=lambda file: -file.stat().st_mtime)[MAX_FILES:]:
            file.unlink()
    oldest = time.time() - MAX_AGE_DAYS * 86_400
    for folder in every:
        with suppress(OSError):
            for file in folder.iterdir():
                if file.stat().st_mtime < oldest:
                    file.unlink()


def _readable(data: bytearray) -> str:
    """The text as a terminal would show it: no colours, and only the last state of a progress bar."""
    text = ESCAPES.sub("", data.decode(errors="replace"))
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
