"""The context engine on a real conversation's shape, its estimates, and the cost of a step as the log grows."""

import argparse
import asyncio
import json
import os
from collections.abc import Iterator
from itertools import count, pairwise
from pathlib import Path
from pydoc_data.topics import topics

from benchmarks.figure import Figure, at_most
from benchmarks.rig import UNASKED, filler, in_process, median_ms, over_lsp
from tests.support.model_server import Step, call, calls, say
from tests.support.scratch import Scratch
from zagent_lsp.base.messages import UserMessage
from zagent_lsp.context.meter import TokenMeter
from zagent_lsp.context.tokenizer import Tokenizer, load_o200k

DATA = Path(__file__).parent / "data"
LONG_RUN = 5000


def replayed(scratch: Scratch, number: int, tool: str, argument_size: int, result_size: int) -> Step:
    """A real call with arguments, or a result, of that size."""
    if argument_size > max(result_size, 300):
        return call("Write", file_path=f"written/{number}", content=filler(argument_size, seed=number))
    path = scratch.write(f"read/{number}", filler(result_size, seed=number))
    return call("Bash", command=f"cat {path}") if tool == "bash" else call("Read", file_path=str(path))


async def conversation(window: int) -> list[Figure]:
    numbers, failed = count(), 0
    async with in_process(f"{UNASKED}[context]\nwindow = {window}", window=window) as agent:
        agent.model.always(say(filler(2500)), "summary")
        for line in (DATA / "long-conversation.jsonl").read_text().splitlines():
            shape = json.loads(line)
            working = [step for step in shape["steps"] if step["calls"]]
            for step in working:
                made = (replayed(agent.scratch, next(numbers), *shape) for shape in step["calls"])
                agent.model.script(calls(*made, text=filler(step["text"])))
            agent.model.script(say(filler(sum(step["text"] for step in shape["steps"] if not step["calls"])) + "."))
            failed += (await agent.run(filler(shape["prompt"], seed=next(numbers)) + ".")).status != "completed"
        sent, rejections = [request.raw for request in agent.model.requests], agent.model.rejections
    repeated = sum(
        max(_shared(raw, earlier) for earlier in sent[max(0, index - 8) : index])
        for index, raw in enumerate(sent)
        if index
    )
    share, name = 100 * repeated / sum(map(len, sent)), f"A real conversation's shape in {window // 1000}k"
    return [
        at_most(f"{name}: overflows, invalid requests and failed turns", len(rejections) + failed, "", 0),
        Figure(
            "… input that repeats a cached prefix", share, "%", *(("≥ 90", share >= 90) if window > 100_000 else ())
        ),
    ]


def _shared(first: bytes, second: bytes) -> int:
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low


def estimates() -> Iterator[Figure]:
    rough, exact = (Tokenizer({**os.environ, "ZAGENT_OFFLINE": "1"}) for _ in range(2))
    exact.start_loading()
    exact.wait(60)
    if not exact.exact:
        yield Figure("The estimate against o200k", "not measured: set TIKTOKEN_CACHE_DIR", "")
        return
    encode = load_o200k(exact.folder)
    samples = {
        "English": "".join(topics.values())[:100_000],
        "code": Path(argparse.__file__).read_text(),
        "Chinese": (DATA / "chinese.txt").read_text("utf-8"),
    }
    for name, text in samples.items():
        with_it, without = (
            100 * (TokenMeter(tokenizer).size(UserMessage(text)) / len(encode(text)) - 1)
            for tokenizer in (exact, rough)
        )
        yield Figure(f"The estimate against o200k, {name}, with tiktoken", with_it, "%", "within 5", abs(with_it) <= 5)
        yield Figure("… without it", without, "%", "≥ -15", without >= -15)


async def long_run() -> Figure:
    times = []
    async with over_lsp(f"{UNASKED}[context]\nwindow = 32000\n[tools]\nmax_steps = 9999", keep=False) as editor:
        path = str(editor.scratch.write("f", filler(2048)))

        def answer(request):
            times.append(request)
            request.raw, request.body, request.messages = request.raw[:8000], None, None
            # The same call again and again would be stopped as a loop.
            return call("Read", file_path=path, limit=100 + len(times))

        editor.model.script(*[answer] * LONG_RUN)
        await editor.run()
    gaps = [after.arrived - before.answered for before, after in pairwise(times)]
    early, late = median_ms(gaps[500:1000]), median_ms(gaps[-500:])
    return at_most(
        f"A step near the 5,000th, in 32k (steps 500-1,000: {early:.2g} ms)",
        late,
        "ms",
        early * 1.2,
        "no growth (20% for noise)",
    )


def measure() -> list[Figure]:
    return [
        *asyncio.run(conversation(32_000)),
        *asyncio.run(conversation(128_000)),
        *estimates(),
        asyncio.run(long_run()),
    ]
