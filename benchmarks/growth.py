"""How a server's time and memory grow with ten times the files that it watches, and the hunks that it reviews."""

import asyncio
import statistics
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from benchmarks.figure import Figure, tenfold
from benchmarks.rig import BIG_WINDOW, cpu_seconds, make_tree, over_lsp, status_mib
from tests.support.lsp_client import Editor
from tests.support.model_server import call, calls

FILES, HUNKS, LINES_A_HUNK = 5000, 1000, 10


class Cost(NamedTuple):
    cpu_ms: float
    peak_mib: float


async def cost_of(editor: Editor, work: Callable[[], Awaitable[None]]) -> Cost:
    """The median time of five runs, and the most memory that they add."""
    pid, times = editor.process.pid, []
    resting = status_mib(pid, "VmRSS")
    for _ in range(5):
        began = cpu_seconds(pid)
        await work()
        times.append(cpu_seconds(pid) - began)
    return Cost(statistics.median(times) * 1000, status_mib(pid, "VmHWM") - resting)


async def run_command(editor: Editor, command: str) -> None:
    editor.model.script(calls(call("Bash", command=command)))
    await editor.run()


async def watching(files: int) -> Cost:
    async with over_lsp(BIG_WINDOW) as editor:
        await run_command(editor, "date >> log")
        make_tree(editor.scratch, files)
        await editor.session()
        return await cost_of(editor, lambda: run_command(editor, "date >> log"))


async def reviewing(hunks: int) -> Cost:
    async with over_lsp(BIG_WINDOW) as editor:
        await run_command(editor, "date >> log")
        await editor.ask("review/keep")
        editor.scratch.write("big.txt", "".join(f"line {number} of it\n" for number in range(hunks * LINES_A_HUNK)))

        async def change_list_and_reject() -> None:
            await run_command(editor, f"sed -i '0~{LINES_A_HUNK}s/of/in/' big.txt")
            assert len((await editor.ask("review/list"))["files"][0]["hunks"]) == hunks
            assert not (await editor.ask("review/reject"))["conflicts"]

        return await cost_of(editor, change_list_and_reject)


def growth(name: str, count: int, work: Callable[[int], Awaitable[Cost]]) -> list[Figure]:
    small, large = asyncio.run(work(count)), asyncio.run(work(10 * count))
    return [
        tenfold(f"{name.format(10 * count)} ({count:,}: {small.cpu_ms:.0f} ms)", large.cpu_ms, "ms", small.cpu_ms),
        tenfold(f"… its memory ({count:,}: {small.peak_mib:.1f} MiB)", large.peak_mib, "MiB", small.peak_mib),
    ]


def measure() -> list[Figure]:
    return [
        *growth("CPU for a turn whose command writes among {:,} files", FILES, watching),
        *growth("CPU to record, list and reject {:,} hunks", HUNKS, reviewing),
    ]
