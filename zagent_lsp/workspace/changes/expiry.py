"""Keeps the snapshots of all sessions within a size and an age, by deleting the oldest. Everything here blocks.

Snapshots in the first release's format are only counted: they go when their session is deleted.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.config.settings import SnapshotSettings
from zagent_lsp.history.store import CONTENTS_FOLDER, RAW_CONTENTS_FOLDER

DAY_SECONDS = 86_400
SWEEP_SHARE = 1 / 20
"""A sweep follows each time that this share of the cap has been written, and leaves as much room."""


class _Stored(NamedTuple):
    """One content. A fork has it under another path, as a hard link."""

    used_at: int
    size: int
    paths: list[str]


class Expiry:
    """Sweeps once a day, and whenever much has been stored."""

    def __init__(self, sessions: Path) -> None:
        self.limits = SnapshotSettings()
        self._sessions = sessions
        self._marker = sessions.with_name("snapshots-swept")
        self._written_bytes = 0

    def make_room(self, size: int) -> None:
        """Call it before that many bytes are stored."""
        self._written_bytes += size
        try:
            is_recent = abs(time.time() - self._marker.stat().st_mtime) < DAY_SECONDS
        except OSError:
            is_recent = False
        if not is_recent or self._written_bytes > self._max_bytes * SWEEP_SHARE:
            self._written_bytes = 0
            self.sweep()

    def sweep(self) -> None:
        with suppress(OSError):
            self._marker.touch(0o600)
        stored = sorted(self._stored(CONTENTS_FOLDER))
        excess = sum(content.size for content in stored) - self._max_bytes * (1 - SWEEP_SHARE)
        cutoff = (time.time() - self.limits.keep_days * DAY_SECONDS) * 1e9
        for content in stored:
            if excess <= 0 and content.used_at >= cutoff:
                break
            excess -= content.size
            for path in content.paths:
                with suppress(OSError):
                    os.unlink(path)

    def sizes(self) -> tuple[int, int]:
        """The bytes that can expire, and those in the first release's format."""
        return (
            sum(content.size for content in self._stored(CONTENTS_FOLDER)),
            sum(content.size for content in self._stored(RAW_CONTENTS_FOLDER)),
        )

    @property
    def _max_bytes(self) -> float:
        return self.limits.max_mb * (1 << 20)

    def _stored(self, name: str) -> Iterator[_Stored]:
        by_inode: dict[tuple[int, int], _Stored] = {}
        for file in self._sessions.glob(f"*/*/{name}/*"):
            with suppress(OSError):
                status = file.stat()
                content = _Stored(status.st_mtime_ns, status.st_size, [])
                by_inode.setdefault((status.st_dev, status.st_ino), content).paths.append(str(file))
        return iter(by_inode.values())
