"""Reads and writes files on disk. A write keeps the file's encoding, line ends, mode and links."""

import hashlib
import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import anyio.to_thread

from zagent_lsp.base.decoding import (
    IsFolderError,
    TooLargeError,
    declared_encoding,
    detect_encoding,
    plain_lines,
    read_bytes,
)
from zagent_lsp.base.errors import UserError, reason_of
from zagent_lsp.base.storage import Stamp, stamp
from zagent_lsp.ports.tool import ToolError
from zagent_lsp.workspace.diff import common_ends, with_line_ends
from zagent_lsp.workspace.locks import folder_lock

MAX_FILE_BYTES = 20 << 20
MAX_EDITOR_BYTES = 1 << 20
ON_LOOP_BYTES = 256 << 10
"""Less than this is handled faster than a thread can be woken."""
DECLARATION = re.compile(r"(?:[ \t]*(?:#.*)?\n)??[ \t]*#.*coding[:=].*|<\?xml[^>]*")
"""Where Python, Ruby and XML look for a file's encoding. Elsewhere the word may be about something else."""


class DiskFile(NamedTuple):
    """A file's bytes, and the text that they decode to."""

    data: bytes
    mark: bytes
    encoding: str | None
    """None for a binary file."""
    text: str
    """With its own line ends. Stray bytes in UTF-8 are lone surrogates, so that they are written back as they were."""
    stamp: Stamp = None

    @classmethod
    def of(cls, data: bytes, taken_at: Stamp = None) -> Self:
        mark, encoding = detect_encoding(data)
        errors = "surrogateescape" if encoding == "utf-8" else "replace"
        text = data[len(mark) :].decode(encoding, errors) if encoding else ""
        return cls(data, mark, encoding, text, taken_at)

    @property
    def plain(self) -> str:
        return plain_lines(self.text)

    @property
    def round_trips(self) -> bool:
        """Every editor would save it again byte for byte."""
        lines, returns = self.text.count("\n"), self.text.count("\r")
        uniform = self.text.endswith("\n") and (returns == 0 or returns == lines == self.text.count("\r\n"))
        clean = self.encoding == "utf-8" and (
            self.text.isascii() or len(self.text.encode(errors="ignore")) == len(self.data) - len(self.mark)
        )
        return uniform and clean and len(self.data) <= MAX_EDITOR_BYTES and "\0" not in self.text

    def encode(self, plain: str, name: str) -> bytes:
        if self.encoding is None:
            raise ToolError(f"{name} is a binary file, which cannot be edited as text.")
        # ASCII reads as UTF-8, whatever encoding its first other character is meant to have.
        if self.encoding == "utf-8" and (found := DECLARATION.match(plain[:400])) and self.data.isascii():
            if declared := declared_encoding(found[0].encode("ascii", "ignore")):
                return self._replace(encoding=declared).encode(plain, name)
        errors = "surrogateescape" if self.encoding == "utf-8" else "strict"
        if self.encoding != "utf-8" and self.mark + self.text.encode(self.encoding, "replace") != self.data:
            raise ToolError(
                f"{name} does not read back the same as {self.encoding}, so an edit would damage it. It is unchanged."
            )
        if self.encoding != "utf-8" and (missing := _unencodable(self.encoding, plain)):
            hint = "Use an escape or another character."
            raise ToolError(f"{name} is in {self.encoding}, which has no {missing!r}. It is unchanged. {hint}")
        return self.mark + with_line_ends(self.text, plain).encode(self.encoding, errors)


def _unencodable(encoding: str, text: str) -> str | None:
    """A character that would not read back the same. Some codecs put a look-alike in its place without an error."""
    read_back = text.encode(encoding, "replace").decode(encoding, "replace")
    return None if read_back == text else text[min(common_ends(text, read_back)[0], len(text) - 1)]


def load(path: Path, name: str) -> DiskFile | None:
    taken_at = stamp(path)
    try:
        return DiskFile.of(read_bytes(path, MAX_FILE_BYTES), taken_at)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except TooLargeError as error:
        raise ToolError(f"Cannot read {name}: {error}. Use Grep, or a command such as `head`.") from None
    except IsFolderError as error:
        raise ToolError(f"Cannot read {name}: {error}. Use Glob.") from None
    except (OSError, UserError) as error:
        raise ToolError(f"Cannot read {name}: {reason_of(error)}.") from None


def missing_folders(path: Path) -> int:
    """How many would have to be made above it."""
    return next((index for index, folder in enumerate(path.parents) if os.path.lexists(folder)), 0)


def shared_identity(path: Path) -> str | None:
    """What all the names of a file with hard links have in common. None for any other file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_dev}:{status.st_ino}" if status.st_nlink > 1 and stat.S_ISREG(status.st_mode) else None


async def store(path: Path, data: bytes, expected: DiskFile | None, mode: int | None = None) -> bool:
    """Writes `data` in place of `expected`, or as a new file. `path` is a real one.

    Returns False, with nothing written, if the file has changed since `expected` was loaded.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    async with folder_lock(path.parent):
        return await anyio.to_thread.run_sync(_store, path, data, expected, mode)


async def replace(path: Path, content: bytes | str, expected: Stamp, mode: int | None) -> bool:
    """Puts a new file in the place of a file or link, in one step. A `str` is the target of a new link.

    Returns False, with nothing written, if the stamp is no longer `expected`.
    """
    async with folder_lock(path.parent):
        if isinstance(content, bytes):
            return await anyio.to_thread.run_sync(_swap, path, content, None, expected, mode)
        with _draft_of(path) as temporary:
            temporary.symlink_to(content)
            if is_unchanged := stamp(path) == expected:
                temporary.replace(path)
            return is_unchanged


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A file's drafts have one name, so that the next write clears away one that a kill has left."""
    temporary = path.with_name(f".zagent_{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:12]}")
    temporary.unlink(missing_ok=True)
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def _store(path: Path, data: bytes, loaded: DiskFile | None, mode: int | None) -> bool:
    expected = loaded.stamp if loaded else None
    # Two writes within one tick of the file system's clock can leave the same stamp.
    if stamp(path) != expected or (loaded and path.read_bytes() != loaded.data):
        return False
    status = path.stat() if expected else None
    if status and not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(13, "the file is read-only")
    if status and (status.st_nlink > 1 or not os.access(path.parent, os.W_OK)):
        _overwrite(path, data)
    elif not _swap(path, data, status, expected, mode):
        return False
    if status and path.suffix == ".py" and len(data) == status.st_size:
        _outdate_bytecode(path, status)
    return True


def _outdate_bytecode(path: Path, before: os.stat_result) -> None:
    """Python trusts a cached .pyc if the size and the second are the same."""
    with suppress(OSError):
        if int(path.stat().st_mtime) <= int(before.st_mtime):
            os.utime(path, (before.st_atime, int(before.st_mtime) + 1))


def _swap(path: Path, data: bytes, status: os.stat_result | None, expected: Stamp, mode: int | None) -> bool:
    temporary_mode = 0o600 if status or mode else 0o666
    with _draft_of(path) as temporary:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, temporary_mode)) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if status:
            if (temporary.stat().st_uid, temporary.stat().st_gid) != (status.st_uid, status.st_gid):
                try:
                    shutil.chown(temporary, status.st_uid, status.st_gid)
                except OSError:
                    _overwrite(path, data)
                    return True
            shutil.copystat(path, temporary)
            os.utime(temporary)
        if mode is not None:
            temporary.chmod(stat.S_IMODE(mode))
        if stamp(path) != expected:
            return False
        temporary.replace(path)
        return True


def _overwrite(path: Path, data: bytes) -> None:
    """In place. The file grows first, so that a full disk fails before any of the old bytes are touched."""
    with open(path, "r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        try:
            if file.write(data[size:]) < len(data) - size:
                raise OSError(28, "No space left on device")
        except OSError:
            file.truncate(size)
            raise
    with open(path, "r+b") as file:
        file.write(data)
        file.truncate()
        os.fsync(file.fileno())
