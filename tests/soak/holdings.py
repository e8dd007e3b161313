"""What a server holds while it has no work: processes, descriptors, threads, memory and files."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tests.soak.run import STORE_MB
from tests.support.model_server import until

MAX_SOCKETS, MAX_THREADS, MAX_GROWTH_MIB = 20, 50, 20


class Holdings(NamedTuple):
    descriptors: int
    sockets: int
    threads: int
    memory_mib: int
    unnamed_kib: int
    """In temporary files that have no name, such as the copies for commands."""


async def holdings_of(pid):
    process = Path(f"/proc/{pid}")

    def only_the_watchdog_is_left():
        with suppress(OSError):
            return sum(len(listing.read_text().split()) for listing in process.glob("task/*/children")) <= 1

    def descriptors():
        with suppress(FileNotFoundError):
            return {path: os.readlink(path) for path in (process / "fd").iterdir()}

    await until(only_the_watchdog_is_left)
    # The pipes of a child that has just ended close a moment later.
    earlier, files = None, descriptors()
    while files is None or files != earlier:
        await asyncio.sleep(0.3)
        earlier, files = files, descriptors()
    sockets = sum(target.startswith("socket") for target in files.values())
    unnamed = sum(path.stat().st_size for path, target in files.items() if target.endswith("(deleted)"))
    status = dict(line.split(":", 1) for line in (process / "status").read_text().splitlines())
    memory = int(status["VmRSS"].split()[0]) // 1024
    holdings = Holdings(len(files) - sockets, sockets, int(status["Threads"]), memory, unnamed // 1024)
    print(holdings, flush=True)
    return holdings


def check_no_growth(samples):
    first, last = samples[0], samples[-1]
    assert len(samples) > 1 and last.descriptors <= first.descriptors, "no descriptor leaks"
    assert last.sockets < MAX_SOCKETS and last.threads < MAX_THREADS, "no socket or thread leaks"
    assert last.memory_mib < first.memory_mib + MAX_GROWTH_MIB, "no memory leaks"
    assert last.unnamed_kib < first.unnamed_kib + MAX_GROWTH_MIB * 1024, "the copies for commands do not pile up"


def check_no_litter(scratch):
    """For a server that has no work, or has ended."""
    assert [*_drafts_in(scratch.folder), *(scratch.folder / "tmp").iterdir()] == [], "no temporary file is left"


def remove_drafts(folder):
    """A kill in the middle of a write leaves its draft, until that file is written again or its store expires."""
    for path in _drafts_in(folder):
        path.unlink()


def _drafts_in(folder):
    return [*folder.rglob(".zagent_*"), *folder.rglob(".draft_*")]


def check_store(scratch):
    stored = sum(path.stat().st_size for path in scratch.home.rglob("contents/*"))
    assert stored <= STORE_MB * 2**20 * 1.25, "the store keeps to its limit"


async def check_no_orphan(scratch):
    """Once the server has ended, or been killed."""

    def is_in_scratch(folder):
        with suppress(OSError):
            return folder.readlink().is_relative_to(scratch.folder)

    await until(lambda: not any(map(is_in_scratch, Path("/proc").glob("[0-9]*/cwd"))), 10)
