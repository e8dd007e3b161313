"""Sets up the log that a user can attach to a bug report. It holds no key and no text of a file or a conversation.

Our own lines name things and never quote them. Libraries and exceptions do quote, so their words are left out.
"""

import logging
import os
import platform
import queue
import re
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TextIO

from zagent_lsp import __version__

LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
LEVEL_VARIABLE, FILE_VARIABLE = "ZAGENT_LOG", "ZAGENT_LOG_FILE"
OWN_LOGGER = "zagent_lsp"
SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
MIN_SECRET_CHARACTERS = 8
MAX_WAITING_LINES = 10_000
FLUSH_SECONDS = 1


@contextmanager
def logging_enabled(level_name: str | None, environ: Mapping[str, str]) -> Iterator[None]:
    """`level_name` is the flag's value, which wins over the variable."""
    level = _level_of(level_name or environ.get(LEVEL_VARIABLE, ""))
    handler = _BackgroundHandler(_open_stream(environ.get(FILE_VARIABLE)))
    handler.setFormatter(_SafeFormatter(environ))
    handler.addFilter(_is_wanted)
    logging.basicConfig(level=logging.ERROR, handlers=[handler])
    logger = logging.getLogger(OWN_LOGGER)
    logger.setLevel(level)
    logger.info("zagent-lsp %s, Python %s, %s", __version__, platform.python_version(), sys.platform)
    try:
        yield
    finally:
        handler.finish()


class _SafeFormatter(logging.Formatter):
    """Leaves out what a library or an exception says, and masks the environment's secrets as a second guard."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        super().__init__()
        secrets = (value for name, value in environ.items() if SECRET_NAME.search(name))
        self._secrets = [value for value in secrets if len(value) >= MIN_SECRET_CHARACTERS]

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage() if _is_own(record) else f"an error at {record.filename}:{record.lineno}"
        for secret in self._secrets:
            message = message.replace(secret, "[secret]")
        message = message if message.isprintable() else repr(message)
        line = f"{self.formatTime(record)} {record.levelname} {record.name}: {message}"
        error = record.exc_info[1] if record.exc_info else None
        return f"{line}\n{_traceback_of(error)}" if error else line


class _BackgroundHandler(logging.Handler):
    """Writes in a thread, since an editor that does not read our stderr would otherwise stall the event loop."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream
        self._lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write_lines, daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if self._lines.qsize() < MAX_WAITING_LINES:
                self._lines.put(self.format(record))
        except (TypeError, ValueError):
            # Its arguments do not fit its format. `handleError` would print them.
            self._lines.put(f"A log call at {record.filename}:{record.lineno} is malformed.")

    def finish(self) -> None:
        self._lines.put(None)
        self._thread.join(FLUSH_SECONDS)

    def _write_lines(self) -> None:
        try:
            while (line := self._lines.get()) is not None:
                # Not through the stream's buffer, whose lock would block the exit while the pipe is full.
                os.write(self._stream.fileno(), f"{line}\n".encode(errors="replace"))
        except (OSError, ValueError):
            return


def _level_of(name: str) -> int:
    if name and name.lower() not in LEVELS:
        print(f"zagent-lsp: {LEVEL_VARIABLE} is ignored. It must be one of: {', '.join(LEVELS)}.", file=sys.stderr)
    return LEVELS.get(name.lower(), logging.ERROR)


def _open_stream(path: str | None) -> TextIO:
    if not path:
        return sys.stderr
    try:
        return open(path, "a", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600))
    except OSError as error:
        print(f"zagent-lsp: cannot write {FILE_VARIABLE} {path}: {error.strerror}. Logging to stderr.", file=sys.stderr)
        return sys.stderr


def _is_own(record: logging.LogRecord) -> bool:
    return record.name.partition(".")[0] == OWN_LOGGER


def _is_wanted(record: logging.LogRecord) -> bool:
    """An SDK turns its own loggers up when OPENAI_LOG is set. pygls calls every refused request an error."""
    return _is_own(record) or (record.levelno >= logging.ERROR and not record.name.startswith("pygls"))


def _traceback_of(error: BaseException) -> str:
    text = f"{''.join(traceback.format_tb(error.__traceback__))}{type(error).__qualname__}"
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return "\n".join([text, *map(_traceback_of, members)])
