"""What the sandbox adds to a command in a large repository."""

import asyncio
import os
import statistics

from benchmarks.figure import Figure, at_most
from benchmarks.rig import UNASKED, in_process
from tests.support.harness import Agent

FILES, FILES_PER_FOLDER, RUNS = 100_000, 10, 5
RULES = '[permissions]\ndeny = ["Read(secrets/**)", "Read(*.secret)", "Edit(**/generated/**)"]\n'


def cpu_seconds() -> float:
    """Of this process and of the children that have ended."""
    return sum(os.times()[:4])


async def command_cpu(agent: Agent, *, sandbox: bool) -> tuple[float, float]:
    """Of a session's first command, which lists every folder, and the median of the next ones."""
    agent.scratch.configure(f"{UNASKED}{RULES}[sandbox]\nenabled = {str(sandbox).lower()}")
    await agent.start(mode="bypassPermissions")
    await agent.run()
    times = []
    for _ in range(1 + RUNS):
        began = cpu_seconds()
        result = await agent.use("Bash", command="test -r $(echo .env.test)")
        times.append(cpu_seconds() - began)
        assert result.is_error == sandbox and not agent.asked
    return times[0], statistics.median(times[1:])


async def overhead() -> list[Figure]:
    async with in_process() as agent:
        scratch = agent.scratch
        for number in range(FILES):
            folder = number // FILES_PER_FOLDER
            scratch.write(f"package{folder // 100}/module{folder}/source_file_{number}.py", "")
        for name in (".env.test", "secrets/token", "package1/a.secret", "package2/generated/a.py"):
            scratch.write(name, "text")
        scratch.git("init")
        scratch.git("add", ".")
        scratch.git("commit", "-qm", "all")
        first, later = await command_cpu(agent, sandbox=True)
        _, bare = await command_cpu(agent, sandbox=False)
    return [
        at_most("CPU that the sandbox adds to a command: 100,000 files, three deny rules", later - bare, "s", 0.5),
        at_most("The same for a session's first command", first - bare, "s", 0.5),
    ]


def measure() -> list[Figure]:
    return asyncio.run(overhead())
