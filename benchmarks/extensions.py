"""Subagents, memory, skills and MCP."""

import asyncio
import random
import sys
import time
import timeit

from benchmarks.figure import Figure, at_most
from benchmarks.rig import UNASKED, bench, median_ms, over_lsp, seconds
from tests.support.lsp_client import Editor
from tests.support.model_server import Recorded, Step, call, calls, say
from zagent_lsp.memory.folder import MemoryFolder


async def children() -> Figure:
    def slowly(_: Recorded) -> Step:
        time.sleep(2)
        return say("report")

    async with over_lsp() as editor:
        editor.model.script(calls(*[call("Agent", description="d", prompt="p")] * 8))
        editor.model.always(slowly, "subagent")
        took = await seconds(editor.run())
        assert editor.model.last.results == ["report"] * 8
    return at_most("8 subagents of 2 s each", took, "s", 3)


def recall() -> list[Figure]:
    """Words are drawn by Zipf's law, so a prompt's commonest match most of the memories."""
    chance, words = random.Random(0), [f"word{number}" for number in range(5000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]
    with bench() as (scratch, _):
        scratch.write(
            "notes.md", "".join(f"- {' '.join(chance.choices(words, weights, k=12))}\n" for _ in range(10_000))
        )
        folder = MemoryFolder(scratch.root)
        times = timeit.repeat(
            lambda: folder.search(" ".join(chance.choices(words, weights, k=15)), 3), number=1, repeat=50
        )
    return [
        at_most("Recall over 10,000 memories", median_ms(times[1:]), "ms", 20),
        Figure("… the first, which builds the index", times[0] * 1000, "ms"),
    ]


async def first_prompt(editor: Editor) -> float:
    """Milliseconds from `session/new` to the model's request."""
    began = time.perf_counter()
    await editor.session(mode="plan")
    await editor.run()
    return (editor.model.last.arrived - began) * 1000


async def skills() -> Figure:
    async with over_lsp() as editor:
        without = await first_prompt(editor)
        for number in range(500):
            text = (
                f"---\nname: skill-{number}\ndescription: Does task {number}, when asked\nallowed-tools: Read "
                f"Grep\n---\n{'Body. ' * 300}"
            )
            editor.scratch.write(f".claude/skills/skill-{number}/SKILL.md", text)
        added = await first_prompt(editor) - without
        assert "skill-499" in editor.model.last.text
    return at_most("What 500 skills add to the first prompt", added, "ms", 200)


async def hung_server() -> list[Figure]:
    async with over_lsp() as editor:
        editor.scratch.configure(
            f"{UNASKED}[mcp_servers.hung]\ncommand = '{sys.executable}'\nargs = ['-c', 'import time; time.sleep(99)']"
        )
        first, second = await first_prompt(editor), await seconds(editor.run())
    return [
        at_most("The first prompt with a hung MCP server", first, "ms", 2000),
        at_most("… the next turn", second * 1000, "ms", 100, "no wait"),
    ]


def measure() -> list[Figure]:
    return [asyncio.run(children()), *recall(), asyncio.run(skills()), *asyncio.run(hung_server())]
