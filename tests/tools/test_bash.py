"""Bash and background tasks, with real shells."""

import asyncio
import os
import signal
import sys
import time

import anyio
import pytest

from tests.support.model_server import call, calls, hold, until
from tests.support.scratch import is_alive

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
SLEEPER = "echo partial; timeout 100 sh -c 'echo $$ > pid; exec sleep 90' | cat"


@pytest.fixture(autouse=True)
def unasked(scratch):
    scratch.configure('mode = "bypassPermissions"\n[shell]\nmax_output_mb = 1')


async def sleeper(scratch):
    return int(await until(lambda: (scratch.root / "pid").exists() and scratch.read("pid")))


async def test_output_streams_and_the_exit_code_is_told(agent):
    result = await agent.use("Bash", command=r"echo out; printf '\033[31m10%%\r99%%\n\377' >&2; exit 3")
    assert (result.output, result.is_error) == ("out\n99%\n\ufffd\n[Exit code 3]", True)
    assert "".join(event.text for event in agent.seen("tool_output")).startswith("out\n")


@pytest.mark.parametrize(
    "command",
    [
        "cat",
        "read x </dev/tty",
        "git init -q && git -c user.name=a -c user.email=a@b commit --allow-empty",
        "sleep 90 & echo ok",
    ],
)
async def test_nothing_waits_for_a_person_or_a_child(agent, command):
    assert "Timed out" not in (await agent.use("Bash", command=command, timeout=60_000)).output


async def test_a_child_that_left_the_session_does_not_hold_the_pipe(agent, scratch):
    escaping = (
        f'{sys.executable} -c \'import os, time; os.setsid(); print(os.getpid(), file=open("pid", "w")); '
        "time.sleep(90)' &"
    )
    assert (
        await agent.use("Bash", command=f"{escaping} until [ -s pid ]; do sleep 0.02; done; echo ok")
    ).output == "ok"
    os.kill(await sleeper(scratch), signal.SIGKILL)


async def test_a_time_out_ends_the_group_and_returns_the_output(agent, scratch):
    output = (await agent.use("Bash", command=SLEEPER, timeout=1500)).output
    assert output.startswith("partial\n[Timed out after 1.5 s") and not is_alive(await sleeper(scratch))


async def test_a_cancel_ends_the_group_and_keeps_the_output(agent, model, scratch):
    model.script(call("Bash", command=SLEEPER))
    turn = await agent.begin("go")
    pid = await sleeper(scratch)
    await agent.wait_for("tool_output")
    agent.session.cancel()
    await turn.result()
    await agent.run()
    assert not is_alive(pid) and "partial" in model.last.results[0]


@pytest.mark.parametrize("how", ["close", "terminate", "kill"])
async def test_children_end_with_the_server(editor, model, scratch, how):
    await editor.start()
    model.script(call("Bash", command=SLEEPER))
    running = asyncio.ensure_future(editor.run())
    pid = await sleeper(scratch)
    await editor.wait_for("tool_output")
    getattr(editor.process.stdin if how == "close" else editor.process, how)()
    await asyncio.wait_for(editor.process.wait(), 30)
    await until(lambda: not is_alive(pid))
    running.cancel()
    (log,) = scratch.home.rglob("*.jsonl")
    assert (b'"status":"cancelled"' in log.read_bytes()) == (how != "kill")


async def test_a_flood_is_bounded_everywhere_and_its_file_can_be_read(agent, scratch):
    output = (await agent.use("Bash", command="seq 1000000")).output
    spill = output.partition(" are in ")[2].split(" ...]")[0]
    assert output.startswith("1\n2\n") and output.endswith("1000000") and len(output) < 31_000
    assert os.path.getsize(spill) == 1 << 20 and sum(len(event.text) for event in agent.seen("tool_output")) < 3 << 20
    await agent.session.configure(mode="default")
    assert (await agent.use("Read", file_path=spill, offset=50_000, limit=1)).output.startswith(
        "50000\t50000"
    ) and not agent.asked


async def test_files_of_output_are_cleared_away_by_number_and_by_age(agent, scratch):
    def files():
        return set(scratch.home.rglob("output/*.txt"))

    await agent.use("Bash", command="seq 20000")
    (old,) = files()
    os.utime(old, (0, time.time() - 8 * 86_400))
    await agent.start(mode="bypassPermissions")
    await agent.use("Bash", command="seq 20000")
    (recent,) = files()
    await agent.start(mode="bypassPermissions")
    agent.model.script(calls(*(call("Bash", command=f"seq {20_000 + number}") for number in range(22))))
    await agent.run()
    assert recent != old and recent in files() and len(files()) == 21


async def test_it_finds_the_projects_tools_and_neither_ours_nor_our_keys(agent, scratch):
    scratch.env |= {
        "PATH": f"{sys.prefix}/bin:{scratch.env['PATH']}",
        "VIRTUAL_ENV": sys.prefix,
        "ALIAS": scratch.env["OPENAI_API_KEY"],
        "KEPT": "yes",
    }
    for tool in (".venv/bin/a", "node_modules/.bin/b"):
        scratch.write(tool, "#!/bin/sh\necho found").chmod(0o755)
    output = (await agent.use("Bash", command="a && b && env")).output
    assert output.startswith("found\nfound") and "KEPT=yes" in output and "dummy-key" not in output
    assert sys.prefix == sys.base_prefix or sys.prefix not in output


async def test_a_background_task_is_read_stopped_and_reported(agent, model, scratch):
    await agent.use("Bash", command=SLEEPER, run_in_background=True)
    task_id, pid = agent.seen("tool_finished")[0].output.split("task ")[1].split(".")[0], await sleeper(scratch)
    assert (await agent.use("TaskOutput", task_id=task_id, timeout=1000)).output == "[Still running]\npartial"
    assert (await agent.use("TaskStop", task_id=task_id)).output == "[stopped]" and not is_alive(pid)
    assert "no task" in (await agent.use("TaskOutput", task_id="other")).output
    model.script(
        call("Bash", command="until [ -e go ]; do sleep 0.02; done; exit 4", run_in_background=True), held := hold()
    )
    turn = await agent.begin("go")
    await held.reached()
    scratch.write("go", "")
    await until(lambda: not agent.session.running_tasks)
    held.release()
    await turn.result()
    assert model.last.text.count("ended: ") == 1 and "Exit code 4" in model.last.text


@pytest.mark.parametrize(("how", "reason"), [("kill", "cut off"), ("close", "stopped"), ("fork", "copied from")])
async def test_the_model_is_notified_once_of_a_task_that_it_would_wait_for_in_vain(editor, model, scratch, how, reason):
    await editor.start()
    await editor.use("Bash", command=SLEEPER, run_in_background=True)
    await sleeper(scratch)
    if how == "fork":
        editor.session_id = (await editor.ask("session/fork"))["sessionId"]
    elif how == "kill":
        editor.process.kill()
        await editor.process.wait()
    for _ in range(2):
        await editor.close()
        await editor.start()
        await editor.ask("session/resume")
        await editor.run()
    assert model.last.text.count(") ended: ") == 1 and reason in model.last.text.partition(") ended: ")[2]


async def test_a_task_of_a_rewound_turn_reports_no_more(agent, model, scratch):
    model.script(call("Bash", command="until [ -e go ]; do sleep 0.02; done", run_in_background=True))
    turn_id = (await agent.run()).turn_id
    await agent.session.rewind(turn_id, "conversation")
    scratch.write("go", "")
    await until(lambda: not agent.session.running_tasks)
    await agent.run()
    assert "Background task" not in model.last.text


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
async def test_a_child_in_a_group_of_its_own_ends_with_the_command(agent, scratch):
    command = "timeout 20 sh -c 'echo $$ > pid; exec sleep 20' >/dev/null & until [ -s pid ]; do sleep 0.02; done"
    await agent.use("Bash", command=command)
    pid = await sleeper(scratch)
    with anyio.fail_after(5):
        await until(lambda: not is_alive(pid))
