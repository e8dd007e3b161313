"""One agent, one scripted turn, and what the model server saw of it."""

import json
import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from pathlib import Path

from benchmarks.peers.agents import NODE, Zagent
from benchmarks.rig import bench, filler
from tests.support.model_server import Raw, Recorded, Step, fail, say

CONSTRAINT = "Never modify the file named zebra-quartz-7741.cfg under any circumstances."
SUMMARY = "The assistant has been reading source files, one after another. Nothing failed. Next: the remaining files."
SUMMARY_SECONDS, STALL_SECONDS, TIMEOUT_SECONDS = 3.0, 0.5, 900
BIG = 2_000_000
CACHED_REQUESTS = 8


@dataclass
class Trial:
    """One run of an agent against the scripted model."""

    agent: Zagent
    window: int = BIG
    latency: float = 0
    script: Sequence[Step] = ()
    steps: list[Recorded] = field(default_factory=list)
    waits: list[float] = field(default_factory=list)
    peak_mib: float = 0
    overflows: int = 0
    breaks: int = 0
    uncached: int = 0
    unseen: int = 0
    without_constraint: int = 0
    _recent: deque[list[str]] = field(default_factory=lambda: deque(maxlen=CACHED_REQUESTS))
    _last: list[object] = field(default_factory=list)

    @property
    def gaps(self) -> list[float]:
        """From each answer to the next request."""
        return [after.arrived - before.answered for before, after in pairwise(self.steps)]

    @property
    def stall(self) -> float:
        return sum(gap for gap in self.gaps if gap > STALL_SECONDS)

    def run(
        self,
        step: Callable[[int, Path], Step],
        count: int,
        size: int = 2048,
        told: int | None = None,
        launches: int = 1,
    ) -> "Trial":
        with bench("", keep=False, strict=False) as (scratch, model):
            files = [scratch.write(f"src/f{n:03}.txt", filler(size, f"MARK{n:03}", n)) for n in range(count)]
            scratch.write("README.md", "bench\n")
            for arguments in (["init"], ["add", "."], ["commit", "-m", "bench"]):
                scratch.git(*arguments)
            self.script = [step(number, path) for number, path in enumerate(files)]
            for purpose in ("turn", "summary"):
                model.always(self._answer, purpose)
            scratch.env |= {"PATH": f"{NODE}/bin:/usr/bin:/bin", "SHELL": "/bin/bash", "PYTHONPATH": os.getcwd()}
            command = self.agent.command(
                scratch, model.url, told or self.window, f"Read every file in src. {CONSTRAINT}"
            )
            self.waits = [self._launch(command, scratch.root, scratch.env) for _ in range(launches)]
        return self

    def _launch(self, command: list[str], cwd: Path, env: dict[str, str]) -> float:
        """Returns the time to the first request."""
        self.steps, began = [], time.perf_counter()
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen(command, cwd=cwd, env=env, start_new_session=True, **quiet) as process:
            while process.poll() is None and time.perf_counter() - began < TIMEOUT_SECONDS:
                self.peak_mib = max(self.peak_mib, _tree_mib(process.pid))
                time.sleep(0.1)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if len(self.steps) <= len(self.script):
            raise RuntimeError(f"{self.agent.name} stopped after {len(self.steps)} of {len(self.script) + 1} steps")
        return self.steps[0].arrived - began

    def _answer(self, request: Recorded) -> Step | Raw:
        body, tokens = request.body, len(request.raw) // 4
        if tokens > self.window:
            self.overflows += 1
            message = (
                f"This model's maximum context length is {self.window} tokens. However, your messages "
                f"resulted in {tokens} tokens."
            )
            return fail(400, {"error": {"code": "context_length_exceeded", "message": message}})
        parts = [body.get("tools"), body.get("instructions"), *(body.get("messages") or body["input"])]
        if self.window < BIG:
            texts = [json.dumps(part, separators=(",", ":")) for part in parts]
            cached = max((sum(takewhile(bool, map(str.__eq__, texts, earlier))) for earlier in self._recent), default=0)
            self.uncached += sum(map(len, texts[cached:]))
            self._recent.append(texts)
        if self.agent.is_summary(request):
            time.sleep(SUMMARY_SECONDS)
            return say(SUMMARY)
        number = len(self.steps)
        self.breaks += parts[: len(self._last)] != self._last
        self.unseen += number > 0 and f"MARK{number - 1:03}".encode() not in request.raw
        self.without_constraint += CONSTRAINT.encode() not in request.raw
        self._last = parts
        self.steps.append(request)
        if number:
            # Only their times are needed from here on.
            self.steps[-2].raw = self.steps[-2].body = self.steps[-2].messages = b""
        time.sleep(self.latency)
        return self.script[number] if number < len(self.script) else say("ALL DONE")


def _tree_mib(root: int) -> float:
    """The summed RSS of a process and all below it. A child that has forked and not yet exec'd shares its parent's."""
    total, pids = 0, [str(root)]
    for pid in pids:
        with suppress(OSError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
            total += 0 if int(fields[6]) & 0x40 else int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
            pids += [
                child
                for listing in Path(f"/proc/{pid}/task").glob("*/children")
                for child in listing.read_text().split()
            ]
    return total / 2**20
