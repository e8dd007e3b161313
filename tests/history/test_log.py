"""The log under damage, crashes, a second window and a full disk."""

import json
import os
import random
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.history.damage import damaged_bytes, damaged_value
from tests.support.harness import Agent
from tests.support.model_server import call, calls, say
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.messages import AssistantMessage, SystemMessage, ToolCall, ToolMessage
from zagent_lsp.history import entries as log
from zagent_lsp.history.history import History, past_steps
from zagent_lsp.history.log import decode_line, encode_line, read_log
from zagent_lsp.history.view import project
from zagent_lsp.providers.render import WIRES, render_request


async def closed_log(agent):
    await agent.close()
    return agent.history.path


async def test_entries_are_chained_stamped_and_private(agent, model):
    model.script(call("Glob", pattern="*"))
    result = await agent.run()
    path = await closed_log(agent)
    header, *entries = map(json.loads, path.read_bytes().splitlines())
    assert (header["version"], path.name) == (1, f"{agent.session.id}.jsonl")
    assert [entry["parentId"] for entry in entries[1:]] == [entry["id"] for entry in entries[:-1]]
    assert all(entry["time"] and entry["traceId"] and entry["origin"] for entry in entries)
    assert {entry["turnId"] for entry in entries if entry["type"] != "context"} == {result.turn_id}
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "damage", [b"\0" * 300 + b"\n", b'{"t":"\xe4\xb8', b'{"type":"user"}\n', b"[" * 100_000 + b"\n"], ids=range(4)
)
async def test_a_damaged_line_is_reported_and_costs_only_itself(agent, model, damage):
    await agent.run("before")
    with (await closed_log(agent)).open("ab") as file:
        file.write(damage)
    for prompt in ("after", "later"):
        await agent.restart()
        await agent.run(prompt)
    assert "Skipped 1 damaged line" in agent.warnings
    assert [message["content"] for message in model.last.messages if message["role"] == "user"] == [
        "before",
        "after",
        "later",
    ]


@pytest.mark.parametrize("torn", [b"", b'{"type":"us'])
async def test_a_run_of_nuls_is_reported_and_spares_the_record_after_it(agent, model, torn):
    await agent.run("spared")
    path = await closed_log(agent)
    path.write_bytes(path.read_bytes().replace(b'{"type":"user"', torn + b"\0" * 300 + b'{"type":"user"'))
    await agent.restart()
    await agent.run()
    assert "Skipped 1 damaged line" in agent.warnings and "spared" in model.last.text


async def test_a_call_whose_result_was_never_written_is_not_run_again(agent, model, scratch):
    model.script(calls(call("Glob", pattern="*"), call("Bash", command="echo x >> M")))
    await agent.run()
    path = await closed_log(agent)
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[: 1 + next(i for i, line in enumerate(lines) if b'"tool_result"' in line)]))
    await agent.restart()
    await agent.run()
    assert model.last.results[1].startswith("Interrupted, outcome unknown") and scratch.read("M") == b"x\n"


async def test_an_empty_file_resumes(agent):
    await agent.run()
    (await closed_log(agent)).write_bytes(b"")
    await agent.restart()
    assert (await agent.run()).status == "completed"


async def test_a_newer_format_is_refused_untouched(agent):
    await agent.run()
    path = await closed_log(agent)
    path.write_bytes(
        newer := b'{"type":"header","version":2,"shape":"unknown"}\n' + path.read_bytes().partition(b"\n")[2] + b"{"
    )
    with pytest.raises(UserError, match="newer zagent-lsp"):
        await agent.restart()
    assert path.read_bytes() == newer


async def test_a_second_window_can_read_and_fork_but_not_write(agent, model, scratch):
    await agent.run("first window")
    second = Agent(scratch, model)
    await second.start()
    with pytest.raises(UserError, match="another window"):
        await second.app.resume_session(agent.session.id)
    second.session = await second.app.fork_session(agent.session.id)
    await second.run("second window")
    await second.close()
    assert "first window" in model.last.text and all(
        "second" not in getattr(entry, "text", "") for entry in agent.session.entries
    )


@pytest.mark.parametrize("session_id", ["nope", "../x", "*", ""])
async def test_an_id_is_only_ever_a_name(agent, session_id):
    await agent.run()
    with pytest.raises(UserError, match="Unknown session"):
        await agent.app.resume_session(session_id)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
async def test_a_full_disk_fails_the_turn_and_the_session_recovers(agent, model, scratch):
    await agent.run()
    file = agent.history._file
    real = file._file
    with open("/dev/full", "wb", buffering=0) as full:

        def fill_the_disk(_):
            file._file = full
            return call("Bash", command="touch M")

        model.script(fill_the_disk)
        result = await agent.run()
    file._file = real
    assert (result.status, result.error.code) == ("failed", "storage") and "No space left" in result.error.message
    assert not (scratch.root / "M").exists() and (await agent.run()).status == "completed"


async def test_listing_pages_newest_first(agent, monkeypatch):
    monkeypatch.setattr("zagent_lsp.history.store.PAGE_SIZE", 2)
    made = {(await agent.start(mode="plan")).id for _ in range(5)}
    pages = [await agent.app.list_sessions()]
    while pages[-1].cursor:
        pages.append(await agent.app.list_sessions(pages[-1].cursor))
    listed = [summary for page in pages for summary in page.sessions]
    assert len(pages) == 3 and sorted(summary.session_id for summary in listed) == sorted(made)
    assert [summary.updated_at for summary in listed] == sorted(
        (summary.updated_at for summary in listed), reverse=True
    )


async def test_listing_reads_only_the_start_of_a_log(agent):
    await agent.run("a long one")
    os.truncate(agent.history.path, 200 << 20)
    tracemalloc.start()
    (listed,) = (await agent.app.list_sessions()).sessions
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert listed.title == "a long one" and peak < 5 << 20


KILLED = """
import os, sys
import openai, filelock, zagent_lsp.frontends.cli.run, zagent_lsp.__main__ as entry
for line in sys.stdin:
    if (child := os.fork()) == 0:
        os.dup2(2, 1)
        sys.argv = ["zagent-lsp", "run", "--mode", "bypassPermissions", "--resume", line.strip(), "go"]
        entry.main()
    print(child, flush=True)
    os.waitpid(child, 0)
    print("ended", flush=True)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="forks, to spare a hundred start-ups")
async def test_a_hundred_kills_at_random_points_all_resume_and_rerun_nothing(agent, model, scratch):
    scratch.configure("[context]\nwindow = 7000\nmicrocompact = false")
    await agent.run()
    path, chance, numbers = await closed_log(agent), random.Random(1), iter(range(10**6))
    model.always(
        lambda _: calls(
            call("Bash", command=f"echo {next(numbers)} >> ran"),
            call("Write", file_path=f"w{next(numbers)}", content="x" * 900),
        )
    )
    quiet = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.DEVNULL,
        "text": True,
        "bufsize": 1,
    }
    # The children inherit the launcher's pipe, which is not meant for them.
    scratch.env["ZAGENT_STDIN_WAIT"] = "0"
    with subprocess.Popen([sys.executable, "-c", KILLED], cwd=scratch.root, env=scratch.env, **quiet) as launcher:
        for _ in range(100):
            before, asked = path.read_bytes(), len(model.requests)
            print(agent.session.id, file=launcher.stdin)
            child, deadline = int(launcher.stdout.readline()), time.monotonic() + 60
            # On a slow machine no command ends within the delay, so some sessions get a whole step first.
            requests = chance.choice([1, 1, 2])
            while len(model.requests) < asked + requests:
                assert time.monotonic() < deadline, "the resumed session sent no request"
                time.sleep(0.002)
            time.sleep(chance.uniform(0, 0.06))
            os.kill(child, signal.SIGKILL)
            assert launcher.stdout.readline() == "ended\n" and path.read_bytes().startswith(before)
    model.always(say("done"))
    await agent.restart()
    assert (await agent.run()).status == "completed"
    ran = scratch.read("ran").split()
    assert len(ran) == len(set(ran)) > 10 and len(read_log(path).damaged) <= 5


class Nowhere:
    def append(self, _):
        pass


ids = st.sampled_from(["a", "b", "c"])
entry_ids = st.integers(1, 30).map("e{}".format)
turns = st.sampled_from([None, "t1", "t2"])
any_entry = st.one_of(
    st.builds(log.UserEntry, st.just("u"), turn_id=turns),
    st.builds(log.NoteEntry, ids, st.just("n"), section=st.booleans(), turn_id=turns),
    st.lists(ids, unique=True).map(
        lambda ids: log.AssistantEntry(AssistantMessage("a", tuple(ToolCall(i, "T", "{}") for i in ids)))
    ),
    st.builds(log.ResultEntry, ids, st.just("T"), st.just("r" * 50)),
    st.builds(log.MaskEntry, st.dictionaries(entry_ids, st.integers(0, 20))),
    st.builds(log.CompactEntry, st.just("s"), st.none() | entry_ids, st.just(()), st.just("auto")),
    st.builds(log.RewindEntry, st.sampled_from(["t1", "t2"])),
    st.just(log.ResetEntry()),
)


def assert_valid(messages):
    waiting = set()
    for index, message in enumerate(messages):
        assert isinstance(message, SystemMessage) == (index == 0)
        if isinstance(message, ToolMessage):
            waiting.remove(message.call_id)
        else:
            assert not waiting
            waiting = {tool_call.id for tool_call in getattr(message, "tool_calls", ())}
    assert not waiting


def test_a_log_damaged_at_random_opens_with_a_view_that_every_api_can_be_sent(tmp_path):
    stored = max((Path(__file__).parents[1] / "fixtures/v1").rglob("*.jsonl"), key=os.path.getsize)
    header, *lines = stored.read_bytes().splitlines()
    records, path, chance = [json.loads(line) for line in lines], tmp_path / "log.jsonl", random.Random(0)
    for _ in range(200):
        changed = (json.dumps(damaged_value(record, chance, 0.02)).encode() for record in records)
        path.write_bytes(header + b"\n" + damaged_bytes(b"\n".join(changed), chance))
        history = History(Nowhere(), read_log(path).entries)
        assert_valid(messages := history.view.messages())
        for _, view in past_steps(history.entries):
            assert_valid(view.messages())
        source = next((message.source for message in messages if isinstance(message, AssistantMessage)), "")
        for api in WIRES:
            json.loads(render_request({"api": api, "model": "m", "source": source}, messages, ()))


@given(st.lists(any_entry, max_size=30))
def test_any_log_at_all_folds_to_a_valid_view_and_the_same_one_after_a_restart(entries):
    history = History(Nowhere())
    for entry in entries:
        history.append(entry)
        assert_valid(history.view.messages())
    assert project(decode_line(encode_line(entry)) for entry in history.entries).messages() == history.view.messages()
