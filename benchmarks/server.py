"""The language server: start-up, large logs, many sessions, keystrokes, streams and rest."""

import asyncio
import statistics
import subprocess
import sys
import time
from itertools import pairwise

from benchmarks.figure import Figure, at_most, tenfold
from benchmarks.peers.client import send
from benchmarks.rig import UNASKED, bench, cpu_seconds, filler, median_ms, over_lsp, seconds, status_mib
from tests.support import wires
from tests.support.lsp_client import Editor
from tests.support.model_server import Raw, Step, call, delta, hold, stream, until
from zagent_lsp.base.messages import AssistantMessage, ToolCall
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.history.entries import AssistantEntry, ResultEntry, UserEntry
from zagent_lsp.history.store import Store

BARE = "from pygls.lsp.server import LanguageServer; LanguageServer('bare', '0').start_io()"
CHUNKS = 20_000


def initialize() -> Figure:
    times: dict[str, list[float]] = {"-m": [], "-c": []}
    with bench() as (scratch, _):
        for flag, target in [("-m", "zagent_lsp"), ("-c", BARE)] * 7:
            began = time.perf_counter()
            with subprocess.Popen(
                [sys.executable, flag, target], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=scratch.env
            ) as server:
                send(server, id=1, method="initialize", params={"capabilities": {}})
                server.stdout.readline()
                times[flag].append(time.perf_counter() - began)
                server.kill()
    bare = median_ms(times["-c"])
    return at_most(
        "Launch to the answer to `initialize`",
        median_ms(times["-m"]),
        "ms",
        1.5 * bare,
        f"1.5× bare pygls's {bare:.0f}",
    )


async def warm() -> list[Figure]:
    async with over_lsp() as editor:
        size, waits = len(editor.model.last.raw), []
        editor.scratch.git("init")
        for _ in range(20):
            began = time.perf_counter()
            await editor.run()
            waits.append(editor.model.last.arrived - began)
        await asyncio.sleep(1)
        before = cpu_seconds(editor.process.pid)
        await asyncio.sleep(5)
        idle = max(0, cpu_seconds(editor.process.pid) - before) * 1000
    return [
        at_most("The first request", size, "bytes", 10_000),
        at_most("A warm server in a git repository: `turn/run` to first request", median_ms(waits), "ms", 20),
        at_most("CPU in 5 idle seconds", idle, "ms", 1, "none"),
    ]


def stored(editor: Editor, steps: int) -> str:
    history = Store(AppDirs.of(editor.scratch.env)).create(editor.scratch.root)
    history.append(UserEntry("A prompt"))
    text = filler(2048)
    for number in range(steps):
        history.append(AssistantEntry(AssistantMessage("", (ToolCall(str(number), "Read", '{"file_path": "f"}'),))))
        history.append(ResultEntry(str(number), "Read", text))
    history.close()
    return history.path.stem


async def resume(entries: int) -> tuple[float, float]:
    async with over_lsp() as editor:
        session_id, before = stored(editor, entries // 2), status_mib(editor.process.pid, "VmRSS")
        took = await seconds(editor.request("zagent/session/resume", sessionId=session_id))
        return took * 1000, status_mib(editor.process.pid, "VmRSS") - before


async def listing(sessions: int) -> float:
    async with over_lsp() as editor:
        for _ in range(sessions):
            stored(editor, 1)

        async def every_page() -> None:
            page = {}
            while (page := await editor.request("zagent/session/list", cursor=page.get("cursor"))).get("cursor"):
                pass

        return median_ms([await seconds(every_page()) for _ in range(3)])


async def scaling() -> list[Figure]:
    (small, small_mib), (large, large_mib), few, many = (
        await resume(10_000),
        await resume(100_000),
        await listing(1000),
        await listing(10_000),
    )
    return [
        at_most("Resume of 10,000 entries", small, "ms", 500),
        tenfold("… of 100,000", large, "ms", small),
        tenfold(f"… its memory (10,000: {small_mib:.0f} MiB)", large_mib, "MiB", small_mib),
        at_most("List of 1,000 sessions, all pages", few, "ms", 100),
        tenfold("… of 10,000", many, "ms", few),
    ]


async def long_turn(steps: int) -> tuple[float, float]:
    """The CPU time of one of its last steps, and the memory that it adds. Nothing is ever compacted."""
    async with over_lsp(
        f"{UNASKED}[context]\nwindow = 20000000\n[tools]\nmax_steps = 9999", keep=False, strict=False
    ) as editor:
        pid, times = editor.process.pid, []
        paths = iter([editor.scratch.write(f"src/f{number}", filler(2048)) for number in range(steps)])

        def answer(_: object) -> Step:
            times.append(cpu_seconds(pid))
            return call("Read", file_path=str(next(paths)))

        editor.model.script(*[answer] * steps)
        before = status_mib(pid, "VmRSS")
        await editor.run()
        return median_ms(b - a for a, b in pairwise(times[-21:])), status_mib(pid, "VmHWM") - before


async def long_turns() -> list[Figure]:
    (short, short_mib), (long, long_mib) = await long_turn(300), await long_turn(3000)
    return [
        tenfold(f"CPU for the 3,000th Read step of an uncompacted turn (the 300th: {short:.2g} ms)", long, "ms", short),
        tenfold(f"… the memory that the turn adds (300 steps: {short_mib:.2g} MiB)", long_mib, "MiB", short_mib),
    ]


async def crowded(count: int) -> tuple[float, float]:
    """The 99th percentile of another request's wait, and the memory added. Each stream has a chunk every 5 ms."""
    async with over_lsp() as editor:
        editor.model.always(
            Raw(chunks=[*[wires.event(delta(content="word "))] * 800, delta("stop"), "[DONE]"], pause=0.005)
        )
        before = status_mib(editor.process.pid, "VmRSS")
        sessions = [await editor.session(mode="plan") for _ in range(count)]
        turns = asyncio.gather(*(editor.request("zagent/turn/run", sessionId=name, text="go") for name in sessions))
        waits = []
        while not turns.done():
            waits.append(await seconds(editor.ask("turn/withdraw", pendingInputId="none")))
            await asyncio.sleep(0.005)
        p99 = statistics.quantiles(waits, n=100, method="inclusive")[-1] * 1000
        return p99, status_mib(editor.process.pid, "VmHWM") - before


async def crowds() -> list[Figure]:
    (few, few_mib), (many, many_mib) = await crowded(20), await crowded(200)
    return [
        at_most("20 sessions streaming: another request, p99", few, "ms", 50),
        at_most("… with 200", many, "ms", 500),
        tenfold(f"… their memory (20: {few_mib:.2g} MiB)", many_mib, "MiB", few_mib),
    ]


async def streams() -> list[Figure]:
    async with over_lsp() as editor:
        editor.model.script(stream(*[wires.event(delta(content="word "))] * CHUNKS, delta("stop"), "[DONE]"))
        before, batches = cpu_seconds(editor.process.pid), len(editor.seen("text_delta"))
        took = await seconds(editor.run())
        cpu, rate = cpu_seconds(editor.process.pid) - before, (len(editor.seen("text_delta")) - batches - 2) / took
        waits = []
        await editor.session(mode="plan")
        for _ in range(9):
            editor.model.script(held := hold(after="So"))
            turn = asyncio.ensure_future(editor.run())
            await held.reached()
            cancelling = editor.request("zagent/turn/cancel", sessionId=editor.session_id)
            waits.append(await seconds(until(held.hung_up.is_set)))
            await asyncio.gather(turn, cancelling)
    return [
        at_most("CPU for each streamed chunk", cpu / CHUNKS * 1e6, "µs", 60),
        at_most("Batches of deltas between the first and the last", rate, "a second", 30),
        at_most("A cancel closes the connection, worst of 9", max(waits) * 1000, "ms", 50),
    ]


async def keystrokes() -> Figure:
    async with over_lsp() as editor:
        editor.scratch.write("big.py", filler(64 * 20_000))
        uri = editor.open("big.py")
        await editor.ask("turn/cancel")
        before = cpu_seconds(editor.process.pid)
        for number in range(1000):
            place = {"line": number * 20, "character": 5}
            change = {"range": {"start": place, "end": place}, "text": "x"}
            editor.notify(
                "textDocument/didChange", textDocument={"uri": uri, "version": number + 2}, contentChanges=[change]
            )
        await editor.ask("turn/cancel")
        return at_most("CPU for a keystroke in a 20,000-line buffer", cpu_seconds(editor.process.pid) - before, "ms", 1)


def measure() -> list[Figure]:
    return [
        initialize(),
        *asyncio.run(warm()),
        *asyncio.run(scaling()),
        *asyncio.run(long_turns()),
        *asyncio.run(crowds()),
        *asyncio.run(streams()),
        asyncio.run(keystrokes()),
    ]
