"""The trials, and zagent's figures against the peers'."""

import json
import os
import socket
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.figure import Figure, at_most
from benchmarks.peers.agents import Bare, Codex, OverLsp, Pi, Zagent
from benchmarks.peers.trial import Trial
from benchmarks.rig import median_ms

STEPS, READS, WINDOW = 300, 150, 32_000
ROUNDS = 5
"""The agents take turns, since a machine's speed drifts by more than the margin."""
SPANS = {"1-20": slice(0, 20), "281-300": slice(280, 300)}


def against(name: str, ours: float, unit: str, factor: float, peer: str, theirs: float) -> Figure:
    return at_most(name, ours, unit, factor * theirs, f"{factor:g}× {peer}'s {theirs:,.3g}")


def stepping(agent: Zagent, kind: str) -> Trial:
    trial = Trial(agent).run(
        lambda number, path: (
            agent.read(path) if kind == "Read" else agent.shell(f"cat {path}" if number == STEPS else f"true {number}")
        ),
        STEPS + 1,
    )
    if trial.unseen != (0 if kind == "Read" else STEPS):
        raise RuntimeError(f"{agent.name} did not really run its tools")
    return trial


def steps(kind: str) -> Iterator[Figure]:
    ways = {"`run`": Zagent(), "pi": Pi(), "LSP": OverLsp(), "floor": Bare()}
    rounds = [{way: stepping(agent, kind).gaps for way, agent in ways.items()} for _ in range(ROUNDS)]
    for label, span in SPANS.items():
        taken = {way: median_ms(gap for trials in rounds for gap in trials[way][span]) for way in ways}
        yield against(f"A {kind} step, steps {label}, `run`", taken["`run`"], "ms", 0.5, "pi", taken["pi"])
        yield against("… over LSP", taken["LSP"], "ms", 0.5, "pi", taken["pi"])
        yield Figure("… the floor", taken["floor"], "ms")


def speed() -> Iterator[Figure]:
    ours, pi, codex = Zagent(), Pi(), Codex()
    launches: dict[str, list[float]] = defaultdict(list)
    for peer in (ours, pi, codex, Bare()) * ROUNDS:
        launches[peer.name] += Trial(peer).run(peer.read, 0, launches=4).waits[1:]
    waits = {name: median_ms(times) for name, times in launches.items()}
    yield against(
        f"`run`: launch to first request (Codex: {waits['Codex']:.0f} ms)",
        waits["zagent"],
        "ms",
        1.5,
        "pi",
        waits["pi"],
    )
    yield Figure("… the floor", waits[Bare.name], "ms")
    for kind in ("Read", "shell"):
        yield from steps(kind)
    own, theirs = (stepping(peer, "Read").peak_mib for peer in (ours, codex))
    yield against("Peak memory over 300 steps", own, "MiB", 0.5, "Codex", theirs)
    if os.environ.get("TIKTOKEN_CACHE_DIR"):
        loaded = Trial(ours, 128_000, latency=0.01).run(lambda _, path: ours.read(path), STEPS)
        yield against(
            "The same in a 128k window, with the tokenizer loaded", loaded.peak_mib, "MiB", 1, "Codex", theirs
        )


def long_turn(agent: Zagent, latency: float = 0, told: int | None = None) -> Trial:
    return Trial(agent, WINDOW, latency).run(lambda _, path: agent.read(path), READS, 8192, told)


def context() -> Iterator[Figure]:
    """The slow turns mostly sleep, so they run side by side."""
    ours = long_turn(Zagent())
    with ThreadPoolExecutor(4) as pool:
        masking, summarising, *peers = pool.map(
            long_turn, (Zagent(), Zagent("microcompact = false"), Pi(), Codex()), [1] * 4
        )
    uncached = ", ".join(f"{trial.agent.name}: {trial.uncached / 1e6:.2f}" for trial in peers)
    yield at_most("150 reads of 8 KB in 32k: overflows", ours.overflows, "", 0)
    yield at_most("… requests without the user's constraint", ours.without_constraint, "", 0)
    yield at_most("… results never seen", ours.unseen, "", 0)
    yield at_most("… prefix breaks", ours.breaks, "", 30)
    yield at_most(f"… uncached input ({uncached})", ours.uncached / 1e6, "MB", 3.0)
    best = min(peers, key=lambda trial: trial.stall)
    for label, trial in (("with", masking), ("without", summarising)):
        yield against(
            f"… total stall at 1 s a step, {label} microcompaction", trial.stall, "s", 0.1, best.agent.name, best.stall
        )
    yield at_most("… told 128k and served 32k: overflows", long_turn(Zagent(), told=128_000).overflows, "", 1)


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("This has to run where there is only loopback. Use `python -m benchmarks peers`.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    print(
        json.dumps(
            [
                figure
                for part in (speed, context)
                if part.__name__ in (sys.argv[1:] or [part.__name__])
                for figure in part()
            ]
        )
    )
