"""A lock between zagent-lsp processes, held from the last look at a file until it is written.

It leaves no file in the workspace, and the system releases it if its holder is killed.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio

TIMEOUT_SECONDS = 10
POLL_SECONDS = 0.003


@asynccontextmanager
async def folder_lock(folder: Path) -> AsyncIterator[None]:
    """The work goes ahead unlocked if the file system has no locks, or another program keeps this one too long."""
    with ExitStack() as held:
        with anyio.move_on_after(TIMEOUT_SECONDS), suppress(OSError):
            while not _try_lock(folder, held):
                await anyio.sleep(POLL_SECONDS)
        yield


if sys.platform == "win32":

    def _try_lock(folder: Path, held: ExitStack) -> bool:
        """Windows cannot lock a folder, so a file in the user's temporary folder stands for it."""
        from filelock import FileLock, Timeout

        digest = hashlib.sha256(os.fsencode(os.path.normcase(folder))).hexdigest()[:16]
        lock = FileLock(Path(tempfile.gettempdir(), f"zagent-{digest}.lock"), timeout=0, thread_local=False)
        try:
            held.enter_context(lock)
        except Timeout:
            return False
        return True

else:
    import fcntl

    def _try_lock(folder: Path, held: ExitStack) -> bool:
        with ExitStack() as attempt:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            attempt.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            held.push(attempt.pop_all())
        return True
