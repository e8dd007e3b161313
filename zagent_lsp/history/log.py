"""The JSONL file of one session. It only grows, has one writer, and a damaged line costs that line alone."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.storage import make_private_folder
from zagent_lsp.base.text import clean_data
from zagent_lsp.history.entries import FORMAT_VERSION, Entry, Header

_DECODER = msgspec.json.Decoder(Entry | Header)
_ENCODER = msgspec.json.Encoder()


class LogError(UserError):
    """The log cannot be written, so the session must not go on."""


class Contents(NamedTuple):
    header: Header | None
    entries: list[Entry]
    damaged: list[int]
    """The numbers of the lines that could not be read."""


def read_log(path: Path) -> Contents:
    header = None
    entries: list[Entry] = []
    damaged = []
    for number, record in _records(path):
        if isinstance(record, Header):
            header = header or record
        elif record is None:
            damaged.append(number)
        else:
            entries.append(record)
    return Contents(header, entries, damaged)


def read_entries(path: Path) -> Iterator[Entry]:
    """One at a time, for a log that may be too large to hold."""
    return (record for _, record in _records(path) if record is not None and not isinstance(record, Header))


def _records(path: Path) -> Iterator[tuple[int, Entry | Header | None]]:
    """With their line numbers; None for a damaged line."""
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if number == 1:
                    _refuse_newer(line, path)
                # A crash can leave a run of NULs in the place of a line's end, or of whole lines.
                if b"\0" in line:
                    yield number, None
                    if record := decode_line(line.rpartition(b"\0")[2]):
                        yield number, record
                elif not line.isspace():
                    yield number, decode_line(line)
    except OSError as error:
        raise UserError(f"Cannot read the session log {path}: {error.strerror}.") from None


def _refuse_newer(first_line: bytes, path: Path) -> None:
    """By the version alone, since the rest of a newer header may not decode."""
    found = re.search(rb'"version": ?(\d{1,9})', first_line[:1000])
    if found and int(found[1]) > FORMAT_VERSION:
        raise UserError(f"{path} has format {int(found[1])}, from a newer zagent-lsp. Upgrade to open it.")


def decode_line(line: bytes) -> Entry | Header | None:
    try:
        record: Entry | Header = _DECODER.decode(line.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        return None
    return record


def encode_line(record: Entry | Header) -> bytes:
    try:
        return _ENCODER.encode(record) + b"\n"
    except UnicodeEncodeError:
        return _ENCODER.encode(clean_data(msgspec.to_builtins(record))) + b"\n"


class Log:
    """A log that is open for appending. It holds the file's lock until `close`."""

    def __init__(self, path: Path) -> None:
        from filelock import FileLock, Timeout

        self.path = path
        self.unsynced = False
        self._lock = FileLock(path.with_suffix(".lock"), timeout=0, mode=0o600, thread_local=False)
        try:
            make_private_folder(path.parent)
            self._lock.acquire()
            self._file = open(path, "a+b", buffering=0, opener=_open_private)  # noqa: SIM115
            self._torn = self._ends_in_mid_line()
        except Timeout:
            raise UserError(
                f"Session {path.stem} is open in another window or process. Close it there, or fork it."
            ) from None
        except OSError as error:
            self._lock.release()
            raise self._failure(error) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def append(self, record: Entry | Header) -> None:
        if not self.path.exists():
            # The open file would still take entries, and nobody could ever read them.
            raise LogError(f"The session log {self.path} was deleted or moved while it was open. Start a new session.")
        data = memoryview((b"\n" if self._torn else b"") + encode_line(record))
        self._torn = self.unsynced = True
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise self._failure(error) from None
        self._torn = False

    def sync(self) -> None:
        """Blocks until the disk has it."""
        self.unsynced = False
        try:
            os.fsync(self._file.fileno())
        except OSError as error:
            raise self._failure(error) from None

    def close(self) -> None:
        self._file.close()
        self._lock.release()

    def _ends_in_mid_line(self) -> bool:
        if not self._file.seek(0, os.SEEK_END):
            return False
        self._file.seek(-1, os.SEEK_END)
        return self._file.read(1) != b"\n"

    def _failure(self, error: OSError) -> LogError:
        return LogError(
            f"Cannot write the session log {self.path}: {error.strerror}. "
            "Free some space, or set XDG_DATA_HOME to a folder that can be written."
        )


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
