"""What the benchmarks share: the tests' scratch project and scripted model, and ways to measure."""

import ctypes
import os
import random
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from tests.support.harness import Agent
from tests.support.lsp_client import Editor
from tests.support.model_server import ModelServer
from tests.support.scratch import Scratch

WORDS = "value result index buffer config return total name item count".split()
UNASKED = 'mode = "bypassPermissions"\n'
BIG_WINDOW = f"{UNASKED}[context]\nwindow = 2000000\n"


@contextmanager
def bench(settings: str = UNASKED, **options: Any) -> Iterator[tuple[Scratch, ModelServer]]:
    with tempfile.TemporaryDirectory() as folder, ModelServer(**options) as model:
        scratch = Scratch(folder)
        scratch.use_model(model.url)
        scratch.configure(settings)
        if vocabulary := os.environ.get("TIKTOKEN_CACHE_DIR"):
            scratch.env["TIKTOKEN_CACHE_DIR"] = vocabulary
        yield scratch, model


@asynccontextmanager
async def in_process(settings: str = UNASKED, **options: Any) -> AsyncIterator[Agent]:
    with bench(settings, **options) as parts:
        agent = Agent(*parts)
        try:
            yield agent
        finally:
            await agent.close()


@asynccontextmanager
async def over_lsp(settings: str = UNASKED, **options: Any) -> AsyncIterator[Editor]:
    """The server has run one turn, so it is warm."""
    with bench(settings, **options) as parts:
        editor = await Editor(*parts).start()
        try:
            await editor.run()
            yield editor
        finally:
            await editor.close()


def filler(size: int, mark: str = "", seed: int = 0) -> str:
    """Lines of 64 characters."""
    chance = random.Random(seed)
    lines = (f"{mark} {' '.join(chance.choices(WORDS, k=14))}"[:63] + "\n" for _ in range(size // 64 + 1))
    return "".join(lines)[:size]


def make_tree(scratch: Scratch, count: int) -> None:
    """Source files of 1.5 KB, 20 to a folder."""
    for number in range(count):
        folder = number // 20
        scratch.write(f"p{folder // 30}/m{folder}/f{number}.py", filler(1500, str(number), number % 50))


async def seconds(work: Awaitable[object]) -> float:
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


def median_ms(times: Iterable[float]) -> float:
    return round(statistics.median(times) * 1000, 2)


def status_mib(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def cpu_seconds(pid: int) -> float:
    """Of all its threads, living or ended, to the nanosecond."""
    clock = ctypes.c_int()
    if error := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value)
