"""A real client, acpx, drives a turn, a denial, a cancel and a load. All that it is sent is checked by the schema."""

import asyncio
import json
import shlex
import shutil
import sys
from pathlib import Path

from tests.support.acp_client import need_tool, schema_errors
from tests.support.model_server import call, hold, say, until
from tests.support.scratch import need_program

TAP = str(Path(__file__).parents[2] / "support/acp_tap.py")


def node():
    """acpx needs Node 22, and code-server brings its own."""
    beside = shutil.which("code-server")
    return (beside and shutil.which("node", path=str(Path(beside).parent))) or need_program("node")


async def acpx(scratch, *arguments):
    """What it prints for its user."""
    agent = shlex.join([sys.executable, TAP, str(scratch.folder / "record")])
    command = (node(), need_tool("acpx/dist/cli.js"), "--agent", agent, "--ttl", "0.2", *arguments)
    process = await asyncio.create_subprocess_exec(
        *command, cwd=scratch.root, env=scratch.env, stdin=asyncio.subprocess.DEVNULL, stdout=asyncio.subprocess.PIPE
    )
    return (await process.communicate())[0].decode()


async def recorded(scratch):
    """Each message with its sender, once the agent has ended."""
    record = scratch.folder / "record"
    await until(lambda: record.read_bytes().endswith(b'["agent", null]\n'))
    return [(sender, message) for sender, message in map(json.loads, record.read_bytes().splitlines()) if message]


async def test_a_turn_a_load_a_denial_and_a_cancel(scratch, model):
    scratch.write("a.txt", "one\r\n")
    await acpx(scratch, "sessions", "new")
    model.script(call("Edit", file_path="a.txt", old_string="one", new_string="1"), say("It is edited."))
    printed = await acpx(scratch, "--approve-all", "prompt", "Edit the file")
    assert "It is edited." in printed and "end_turn" in printed and scratch.read("a.txt") == b"1\r\n"
    before_load = len(await recorded(scratch))

    model.script(call("Bash", command="touch made"), waiting := hold())
    second = asyncio.create_task(acpx(scratch, "--deny-all", "prompt", "Make a file"))
    await until(waiting.arrived.is_set, 90)
    await acpx(scratch, "cancel")
    assert "cancelled" in await second
    assert "It is edited." in model.last.text and "declined" in model.last.results[-1]
    assert not (scratch.root / "made").exists()

    messages, methods, replayed = await recorded(scratch), {}, []
    for index, (sender, message) in enumerate(messages):
        if sender == "agent":
            assert schema_errors(message, methods.get(message.get("id"))) == []
        elif "method" in message and "id" in message:
            methods[message["id"]] = last_request = message["method"]
        if index > before_load and last_request == "session/load" and message.get("method") == "session/update":
            replayed.append(message["params"]["update"]["sessionUpdate"])
    assert replayed[:3] == ["user_message_chunk", "tool_call", "agent_message_chunk"]
