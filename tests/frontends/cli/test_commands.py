"""The command line, as a process."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.model_server import Step, call, fail, hold, say
from zagent_lsp import __version__

WRITE = call("Write", file_path="M", content="x\n")


def test_version_and_help(scratch):
    assert scratch.cli("--version").stdout == f"zagent-lsp {__version__}\n"
    assert all(name in scratch.cli("--help").stdout for name in ("run", "demo", "doctor", "sessions", "setup", "trust"))


def test_run_puts_the_reply_on_stdout_and_denies_what_it_cannot_ask(scratch, model):
    model.script(Step("Writing.", calls=WRITE.calls), say("Could not."))
    done = scratch.cli("run", "make", "M")
    assert (
        (done.returncode, done.stdout) == (0, "Could not.\n")
        and "Write M" in done.stderr
        and "--mode acceptEdits" in done.stderr
    )
    assert not (scratch.root / "M").exists() and "the user declined" not in model.last.results[0]


def test_run_continues_as_json_and_sessions_shows_it(scratch, model):
    assert "no session" in scratch.cli("run", "--continue", "x").stderr
    scratch.cli("run", "-", stdin="第一 prompt")
    model.script(WRITE)
    events = [
        json.loads(line)
        for line in scratch.cli("run", "--continue", "--json", "--mode", "acceptEdits", "second").stdout.splitlines()
    ]
    session_id = events[0]["sessionId"]
    assert (
        events[0]["type"] == "session_resumed"
        and events[-1]["payload"]["status"] == "completed"
        and "第一" in model.last.text
    )
    listed = scratch.cli("sessions").stdout
    assert (
        listed.startswith(session_id)
        and listed.endswith("第一 prompt\n")
        and "+x" in scratch.cli("sessions", "show", session_id).stdout
    )
    assert json.loads(scratch.cli("sessions", "export", session_id).stdout.split("\n")[0])["version"] == 1
    assert "This session has 3" in scratch.cli("sessions", "request", session_id, "9").stderr
    assert scratch.cli("sessions", "delete", session_id).returncode == 0
    assert (
        not list(scratch.home.rglob(f"{session_id}*"))
        and "Unknown session" in scratch.cli("run", "--resume", session_id, "x").stderr
    )


def test_run_says_how_to_wait_for_a_slow_mcp_server_and_then_waits(scratch, model):
    server = Path(__file__).parents[2] / "support/hand_written_mcp_server.py"
    slow = "import runpy, time; time.sleep(int(open('delay').read()))\n"
    slow += f"runpy.run_path({str(server)!r}, None, '__main__')"
    scratch.configure(f"[mcp_servers.s]\ncommand = {json.dumps(sys.executable)}\nargs = {json.dumps(['-c', slow])}")
    scratch.write("delay", "50")
    assert "set ZAGENT_MCP_WAIT=" in scratch.cli("run", "go").stderr and "mcp__s__echo" not in model.last.tools
    scratch.write("delay", "3")
    scratch.env["ZAGENT_MCP_WAIT"] = "60"
    assert "still starting" not in scratch.cli("run", "go").stderr and "mcp__s__echo" in model.last.tools
    scratch.env["ZAGENT_MCP_WAIT"] = "long"
    assert "number of seconds" in scratch.cli("run", "go").stderr


def test_run_tidies_the_memory_when_that_is_due(scratch, model):
    facts = ["The port is 80", *(f"fact {number}" for number in range(8))]
    index = scratch.write(scratch.home / ".local/share/zagent/memory/user/MEMORY.md", "- " + "\n- ".join(facts))
    model.script(say('{"superseded": [{"old": 1, "by": 10}]}'), purpose="memory")
    assert scratch.cli("run", "/remember --user The port is 443").returncode == 0
    assert "443" in index.read_text() and "80" not in index.read_text()


def test_run_names_the_work_that_it_stops_and_its_json_still_ends_with_the_result(scratch, model):
    model.script(call("Agent", description="a long job", prompt="p", background=True))
    model.script(held := hold(), purpose="subagent")
    model.script(lambda _: held.arrived.wait(30) and say("started"))
    done = scratch.cli("run", "--json", "go")
    assert json.loads(done.stdout.splitlines()[-1])["type"] == "turn_completed"
    assert done.returncode == 0 and "(a long job), which is still running" in done.stderr


def test_a_failed_turn_exits_with_1_and_says_why(scratch, model):
    model.script(fail(401, "nope"))
    done = scratch.cli("run", "go")
    assert (
        (done.returncode, done.stdout) == (1, "")
        and "The key was refused" in done.stderr
        and "Traceback" not in done.stderr
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal and signals")
def test_on_a_terminal_it_shows_the_diff_asks_and_stops_at_control_c(scratch, model):
    import pty

    model.script(WRITE, held := hold(after="\x1b[2Jcleared?"))
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "zagent_lsp", "run", "go"],
        cwd=scratch.root,
        env=scratch.env,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    ) as run:
        screen = b""
        while b"Allow?" not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, b"y\n")
        while b"cleared?" not in screen:
            screen += os.read(ours, 4096)
        run.send_signal(signal.SIGINT)
        assert run.wait(60) == 130 and held.hung_up.wait(30)
    os.close(ours), os.close(theirs)
    assert b"\x1b[32m  +x" in screen and b"\x1b[2J" not in screen and scratch.read("M") == b"x\n"


def test_doctor_says_where_each_setting_came_from_and_what_to_fix(scratch, model):
    model.documents["/v1/models"] = {"data": [{"id": "mock", "max_model_len": 40_000}]}
    healthy = scratch.cli("doctor")
    assert (
        healthy.returncode == 0
        and 'model = "mock"  from environment' in healthy.stdout
        and "40,000 tokens (discovered)" in healthy.stdout
    )
    scratch.configure(
        'moed = 1\n[models.mock.headers]\nX-Key = "hunter2hunter2"\n[mcp_servers.s]\ncommand = "no-such-program"'
    )
    model.documents["/v1/models"] = fail(401, f"bad {scratch.env['OPENAI_API_KEY']}")
    sick = scratch.cli("doctor")
    assert sick.returncode == 1 and all(
        words in sick.stdout
        for words in ("config.toml:1: unknown key `moed`", "key was refused", "was not found", "3 to fix")
    )
    assert "hunter2" not in sick.stdout and "dummy-key" not in sick.stdout


def test_the_demo_plays_a_whole_turn_and_leaves_nothing_behind(scratch):
    done = scratch.cli("demo")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (
        "scripted model" in done.stdout
        and "Ran 1 test" in done.stdout
        and not list(scratch.home.iterdir()) + list(scratch.root.iterdir())
    )


def test_a_data_folder_that_cannot_be_written_is_named(scratch):
    scratch.write(".zagent/config.toml", 'model = "theirs"\nmoed = 1')
    scratch.env["XDG_DATA_HOME"] = str(scratch.write("a-file", ""))
    done = scratch.cli("trust", "--yes")
    assert done.returncode == 1 and "a-file" in done.stderr and "Traceback" not in done.stderr
    assert "unknown key `moed`" in done.stderr


def test_a_failed_turn_is_retried_with_its_piped_input_and_another_model(scratch, model):
    model.script(fail(401, "Wrong key."), say("At last."))
    hint = scratch.cli("run", "review this", stdin="the piped diff").stderr.splitlines()[-1]
    assert hint.startswith("To try again: zagent-lsp run --retry --resume ses_")
    assert scratch.cli("run", "--retry", "--model", "other").stdout == "At last.\n"
    assert model.last.body["model"] == "other"
    assert model.last.text.count("review this") == model.last.text.count("the piped diff") == 1
    assert "nothing to retry" in scratch.cli(*hint.split()[4:]).stderr
    assert scratch.cli("run").returncode == scratch.cli("run", "--retry", "more").returncode == 2
