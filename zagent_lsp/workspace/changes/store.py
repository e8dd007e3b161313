"""A session's store of file contents, named by their SHA-256. It is what makes undo and review outlive a restart.

Each content is one file: a zstd frame, either whole or as a delta against a whole one. A delta never builds on a delta,
and its base is always at least as new as it is, so `expiry` can delete the oldest files first and break no other.
"""

import hashlib
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from zagent_lsp.base import compression
from zagent_lsp.base.storage import write_private
from zagent_lsp.history.store import CONTENTS_FOLDER, RAW_CONTENTS_FOLDER
from zagent_lsp.ports.tool import ToolError

DIGEST = re.compile(r"[0-9a-f]{64}")
WHOLE, DELTA = b"W", b"D"
"""A file's first byte. After `DELTA` come the 64 characters of its base's digest."""
DELTA_HEADER_BYTES = 65
MIN_DELTA_BYTES = 8 << 10
MAX_DELTA_SHARE = 1 / 16
"""Of the content's size. A content that has drifted further becomes the next base."""


class MissingSnapshotError(OSError):
    """A content has expired, or its file is damaged."""


class Snapshots:
    """Stores and loads contents. Every method blocks on the disk."""

    def __init__(self, session_folder: Path, make_room: Callable[[int], None] = lambda _: None) -> None:
        self._make_room = make_room
        self._folder = session_folder / CONTENTS_FOLDER
        self._raw_folder = session_folder / RAW_CONTENTS_FOLDER
        self._bases: dict[Path, str] = {}
        """For each path, its latest content that was stored whole."""

    def put(self, data: bytes, path: Path | None = None, *, sync: bool = True) -> str:
        """Returns the digest. Contents that are given with the same `path` are stored as deltas."""
        digest = hashlib.sha256(data).hexdigest()
        try:
            base = self._renew(digest) or self._write(digest, data, self._bases.get(path) if path else None, sync=sync)
        except OSError as error:
            raise ToolError(
                f"Cannot keep a copy for undo in {self._folder}: {error.strerror}. "
                "The user has to free some space there first."
            ) from None
        if path:
            self._bases[path] = base
        return digest

    def get(self, digest: str) -> bytes:
        """Raises `MissingSnapshotError`."""
        for read in (self._decode, lambda name: (self._raw_folder / name).read_bytes()):
            with suppress(OSError, ValueError):
                if DIGEST.fullmatch(digest) and hashlib.sha256(data := read(digest)).hexdigest() == digest:
                    return data
        raise MissingSnapshotError(f"the snapshot {digest[:12]} has expired or is damaged")

    def _write(self, digest: str, data: bytes, base: str | None, *, sync: bool) -> str:
        """Returns the digest of the whole content that the new file is, or builds on."""
        if base and len(data) >= MIN_DELTA_BYTES:
            with suppress(MissingSnapshotError, FileNotFoundError):
                delta = compression.compress(data, self.get(base))
                if len(delta) <= len(data) * MAX_DELTA_SHARE:
                    self._make_room(len(delta))
                    write_private(self._folder / digest, DELTA + base.encode() + delta, sync=sync)
                    os.utime(self._folder / base)
                    return base
        whole = WHOLE + compression.compress(data)
        self._make_room(len(whole))
        write_private(self._folder / digest, whole, sync=sync)
        return digest

    def _renew(self, digest: str) -> str | None:
        """Marks a stored content as new, and returns its base as `_write` does. None if it is not stored soundly."""
        try:
            if hashlib.sha256(self._decode(digest)).hexdigest() != digest:
                return None
            with (self._folder / digest).open("rb") as file:
                base = _base_of(file.read(DELTA_HEADER_BYTES)) or digest
            os.utime(self._folder / digest)
            os.utime(self._folder / base)
        except (OSError, ValueError):
            return None
        return base

    def _decode(self, digest: str) -> bytes:
        stored = (self._folder / digest).read_bytes()
        if base := _base_of(stored):
            whole = compression.decompress((self._folder / base).read_bytes()[1:])
            return compression.decompress(stored[DELTA_HEADER_BYTES:], whole)
        return compression.decompress(stored[1:])


def _base_of(stored: bytes) -> str | None:
    base = stored[1:DELTA_HEADER_BYTES].decode(errors="replace")
    return base if stored.startswith(DELTA) and DIGEST.fullmatch(base) else None
