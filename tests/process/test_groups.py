"""What a program starts ends with it, on every system. No shell is needed."""

import subprocess
import sys

import anyio
import pytest

from tests.support.model_server import until
from tests.support.scratch import is_alive
from zagent_lsp.process.run import capture

PARENT = """
import subprocess, sys, time
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(90)"])
open("pid", "w").write(str(child.pid))
print(flush=True)
time.sleep(int(sys.argv[1]))
"""
SERVER = f"""
import anyio, os, sys
from zagent_lsp.process.run import stream
argv, printed = [sys.executable, "-c", {PARENT!r}, "90"], lambda _: open("printed", "w").close()
anyio.run(lambda: stream(argv, cwd=".", env=os.environ, timeout=90, stdout=printed))
"""


def start(scratch, seconds):
    return capture([sys.executable, "-c", PARENT, str(seconds)], cwd=scratch.root, env=scratch.env, timeout=90)


async def child_of(scratch):
    return int(await until(lambda: (scratch.root / "pid").exists() and scratch.read("pid")))


@pytest.mark.parametrize("how", ["exit", "cancel", "kill"])
async def test_a_child_does_not_outlive_its_command(scratch, how):
    if how == "exit":
        assert (await start(scratch, 0)).exit_code == 0
    elif how == "cancel":
        async with anyio.create_task_group() as group:
            group.start_soon(start, scratch, 90)
            assert is_alive(await child_of(scratch))
            group.cancel_scope.cancel()
    else:
        with subprocess.Popen([sys.executable, "-c", SERVER], cwd=scratch.root, env=scratch.env) as server:
            assert is_alive(await child_of(scratch))
            await until((scratch.root / "printed").exists)
            server.kill()
    pid = await child_of(scratch)
    await until(lambda: not is_alive(pid))
