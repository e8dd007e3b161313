"""Reads what is piped into `run`. A stdin that stays open and silent, as under many task runners, is given up on."""

import os
import queue
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from zagent_lsp.base.decoding import decode_text
from zagent_lsp.base.errors import UserError

WAIT_VARIABLE = "ZAGENT_STDIN_WAIT"
MAX_BYTES = 5_000_000
FIRST_BYTE_SECONDS = 3.0
PAUSE_SECONDS = 30.0
"""How long a producer that has begun may fall silent."""
CHUNK_BYTES = 1 << 16


def read_prompt() -> str:
    """All of stdin, however long it takes."""
    return _decode(sys.stdin.buffer.read(MAX_BYTES + 1)) if sys.stdin else ""


def read_piped(wait_seconds: float | None, warn: Callable[[str], None]) -> str:
    """Empty if stdin is a terminal. `wait_seconds` replaces both default timeouts, and 0 leaves stdin alone."""
    if wait_seconds == 0 or not sys.stdin or sys.stdin.isatty():
        return ""
    # Windows cannot wait on a pipe with a timeout, so a thread does the reading.
    chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_pump, args=(sys.stdin.fileno(), chunks), daemon=True).start()
    data = bytearray()
    while True:
        timeout = wait_seconds or (PAUSE_SECONDS if data else FIRST_BYTE_SECONDS)
        try:
            chunk = chunks.get(timeout=timeout)
        except queue.Empty:
            outcome = f"only its first {len(data):,} bytes are attached" if data else "nothing is attached"
            warn(
                f"stdin is open but sent nothing for {timeout:g} s, so {outcome}. "
                f"Set {WAIT_VARIABLE}=SECONDS to wait longer, or 0 not to read it."
            )
            return _decode(bytes(data)) + ("\n[The input had not ended; more may follow.]" if data else "")
        if not chunk:
            return _decode(bytes(data))
        data += chunk


def _pump(descriptor: int, chunks: "queue.SimpleQueue[bytes]") -> None:
    """An empty chunk marks the end. A stdin that cannot be read, as under nohup, is empty."""
    total = 0
    with suppress(OSError):
        while total <= MAX_BYTES and (chunk := os.read(descriptor, CHUNK_BYTES)):
            total += len(chunk)
            chunks.put(chunk)
    chunks.put(b"")


def _decode(data: bytes) -> str:
    if len(data) > MAX_BYTES:
        raise UserError(f"stdin has more than {MAX_BYTES // 1_000_000} MB. Pipe less, or save it and name the file.")
    try:
        return decode_text(data)
    except UserError:
        raise UserError("stdin is not text. Save it to a file, and name that as @path in the prompt.") from None
