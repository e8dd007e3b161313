"""Files, the shell, the scheduler and the rules."""

import asyncio
import subprocess
import time
import timeit

from benchmarks.figure import Figure, at_most
from benchmarks.rig import UNASKED, bench, filler, in_process, median_ms, over_lsp, seconds, status_mib
from tests.support.model_server import Raw, call, calls
from tests.support.policies import make_policy
from zagent_lsp.ports.access import Edits, RunsCommand


async def parallel() -> Figure:
    async with in_process(f'{UNASKED}[permissions]\nallow = ["WebFetch(domain:127.0.0.1)"]') as agent:
        agent.model.documents["/v1/slow"] = Raw(chunks=[b"a", b"page"], pause=0.5)
        fetch, took = call("WebFetch", url=f"{agent.model.url}/slow"), {}
        for count in (1, 1, 8):
            agent.model.script(calls(*[fetch] * count))
            took[count] = await seconds(agent.run())
        assert agent.model.last.results[-8:] == ["apage"] * 8
    return at_most(
        "Eight parallel calls of a slow read-only tool", took[8], "s", 1.25 * took[1], f"about one's {took[1]:.2f}"
    )


async def grep() -> Figure:
    async with in_process() as agent:
        text = filler(2048)
        for number in range(50_000):
            agent.scratch.write(f"d{number // 100}/f{number}.py", text + "needle\n" * (number % 1000 == 0))
        ours, bare = [], []
        for _ in range(7):
            ours.append((await agent.use("Grep", pattern="needle")).duration_ms / 1000)
            began = time.perf_counter()
            subprocess.run(["rg", "-n", "needle", "."], cwd=agent.scratch.root, capture_output=True, check=True)
            bare.append(time.perf_counter() - began)
    return at_most(
        "Grep over 50,000 files", median_ms(ours), "ms", 1.3 * median_ms(bare), f"1.3× ripgrep's {median_ms(bare):.0f}"
    )


async def large_edit(*, is_open: bool) -> Figure:
    async with over_lsp() as editor:
        editor.scratch.write("big", filler(2_500_000) + "\nstep 0.\n" + filler(2_500_000))
        if is_open:
            editor.open("big")
        edits = [
            await editor.use("Edit", file_path="big", old_string=f"step {n}.", new_string=f"step {n + 1}.")
            for n in range(5)
        ]
        assert not any(edit["isError"] for edit in edits)
    return at_most(
        f"An edit in a 5 MB {'buffer' if is_open else 'file'}",
        median_ms(edit["durationMs"] / 1000 for edit in edits),
        "ms",
        200,
    )


async def flood() -> Figure:
    async with over_lsp() as editor:
        before = status_mib(editor.process.pid, "VmRSS")
        await editor.use("Bash", command="yes", timeout=10_000)
        return at_most(
            "Memory that `yes` adds in 10 s", status_mib(editor.process.pid, "VmHWM") - before, "MiB", 19, "< 20 MB"
        )


def decisions() -> list[Figure]:
    rules = [rule for n in range(167) for rule in (f"Bash(tool{n} run *)", f"Edit(/area{n}/**/*.py)")]
    with bench() as (scratch, _):
        policy = make_policy(
            scratch,
            allow=rules,
            ask=[rule.replace("(", "(a") for rule in rules],
            deny=[rule.replace("(", "(d") for rule in rules],
        )
        cases = {
            "a pipeline": ("Bash", RunsCommand("cd src && tool99 run -q 2>&1 | tail -5")),
            "an edit": ("Edit", Edits((scratch.root / "area99/deep/a.py",))),
        }
        took = {
            name: median_ms(timeit.repeat(lambda case=case: policy.judge(*case, "default"), number=1, repeat=200))
            for name, case in cases.items()
        }
    return [at_most(f"A decision on {name} with 1,000 rules", elapsed, "ms", 1) for name, elapsed in took.items()]


def measure() -> list[Figure]:
    return [
        *map(asyncio.run, (parallel(), grep(), large_edit(is_open=False), large_edit(is_open=True), flood())),
        *decisions(),
    ]
