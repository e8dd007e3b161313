"""What watching commands costs in a large tree, and what reviewing costs in a large buffer."""

import asyncio
import resource
import statistics
import time
from collections.abc import Awaitable, Callable

from benchmarks.figure import Figure, at_most
from benchmarks.rig import BIG_WINDOW, cpu_seconds, filler, in_process, make_tree, median_ms, over_lsp
from tests.support.model_server import call, calls

FILES = 20_000
LINES, HUNKS = 20_000, 1000


def cpu() -> float:
    """Of this process and the children that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


async def cpu_ms(work: Callable[[], Awaitable[object]], times: int) -> float:
    spent = []
    for _ in range(times):
        began = cpu()
        await work()
        spent.append(cpu() - began)
    return median_ms(spent)


async def commands(*, repository: bool) -> list[Figure]:
    async with in_process() as agent:
        scratch = agent.scratch
        make_tree(scratch, FILES)
        # git looks twice at a file that is as new as its index.
        await asyncio.sleep(1.1)
        if repository:
            scratch.git("init", "-q"), scratch.git("add", "-A")
            scratch.git("-c", "gc.auto=0", "commit", "-qm", "all"), scratch.git("repack", "-adq", "--window=0")

        def bash(command: str) -> Callable[[], Awaitable[object]]:
            return lambda: agent.use("Bash", command=command)

        scratch.configure('mode = "bypassPermissions"\n[snapshots]\ncommands = false')
        unwatched, read_only = await cpu_ms(bash("date >> log"), 7), await cpu_ms(bash("ls"), 7)
        scratch.configure('mode = "bypassPermissions"')
        read_only = await cpu_ms(bash("ls"), 7) - read_only
        first = await cpu_ms(bash("date >> log"), 1) - unwatched
        later = await cpu_ms(bash("date >> log"), 7) - unwatched
        # The scan after the command is half of what a later one pays, and does not delay it.
        delay = first - later / 2
        if not repository:
            return [at_most("The first snapshot, outside a repository, CPU", delay, "ms", 500)]
        status = await cpu_ms(lambda: asyncio.to_thread(scratch.git, "status", "--short"), 7)
        return [
            at_most(
                f"A read-only command in {FILES:,} files, added CPU", max(0, read_only), "ms", 5, "0 (5 for noise)"
            ),
            at_most(f"Any other, in times `git status` ({status:.0f} ms), CPU", later / status, "×", 3),
            at_most("The first snapshot, CPU", delay, "ms", 500),
        ]


async def storage() -> Figure:
    async with in_process(BIG_WINDOW) as agent:
        text = "".join(f"{number:06} {line}\n" for number, line in enumerate(filler(1_400_000).splitlines()))
        agent.scratch.write("big.txt", text[:1_400_000])
        for number in range(50):
            await agent.use("Edit", file_path="big.txt", old_string=f"{number * 300:06} ", new_string=f"edit {number} ")
        size = sum(path.stat().st_size for path in agent.services.dirs.data.rglob("*") if path.is_file())
        return at_most("Stored for 50 edits of a 1.4 MB file", size / 1e6, "MB", 8)


async def reviewing() -> list[Figure]:
    async with over_lsp(BIG_WINDOW) as editor:
        editor.scratch.write("big.txt", "".join(f"line {number} of the file\n" for number in range(LINES)))
        editor.open("big.txt")
        editor.model.script(calls(call("Bash", command=f"sed -i '0~{LINES // HUNKS}s/of/in/' big.txt")))
        await editor.run()
        pid = editor.process.pid

        async def list_ms() -> float:
            began = cpu_seconds(pid)
            assert len((await editor.ask("review/list"))["files"][0]["hunks"]) == HUNKS
            return (cpu_seconds(pid) - began) * 1000

        first, after_typing = await list_ms(), []
        for _ in range(5):
            editor.type("big.txt", "\n", 0)
            after_typing.append(await list_ms())
        await asyncio.sleep(1)
        began, middle = cpu_seconds(pid), len(editor.text("big.txt")) // 2
        for key in range(200):
            editor.type("big.txt", "\n" if key % 40 == 39 else "x", middle + key)
            await asyncio.sleep(0.5 if key % 10 == 9 else 0.03)
        keystroke = (cpu_seconds(pid) - began) / 200 * 1000
        return [
            at_most(f"Listing {HUNKS:,} hunks, the first time, CPU", first, "ms", 100),
            at_most("After typing, CPU", statistics.median(after_typing), "ms", 100),
            at_most(f"A keystroke in that {LINES:,}-line buffer, pausing at every tenth, CPU", keystroke, "ms", 2),
        ]


def measure() -> list[Figure]:
    async def run() -> list[Figure]:
        return [
            *await commands(repository=True),
            *await commands(repository=False),
            await storage(),
            *await reviewing(),
        ]

    return asyncio.run(run())
