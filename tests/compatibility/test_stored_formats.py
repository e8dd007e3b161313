"""What version 1 stored opens, whole. These fixtures never change: a new format gets a folder of its own."""

import json
import shutil
import sys
from pathlib import Path
from typing import get_args

import msgspec

from tests.compatibility.record import MADE_IN, install_sessions
from zagent_lsp.config.app_dirs import project_key
from zagent_lsp.history.entries import Entry, FactEntry
from zagent_lsp.history.history import past_steps
from zagent_lsp.history.log import read_log
from zagent_lsp.ports.facts import Fact
from zagent_lsp.providers.render import render_request

V1 = Path(__file__).parents[1] / "fixtures/v1"
(LOG,) = V1.glob("data/sessions/*/*.jsonl")


def test_every_stored_log_is_read_with_no_field_lost_and_every_type_has_a_fixture():
    types = set()
    for log in V1.parent.rglob("*.jsonl"):
        _, entries, damaged = read_log(log)
        stored = list(map(json.loads, log.read_bytes().splitlines()[1:]))
        assert not damaged and json.loads(msgspec.json.encode(entries)) == stored, log
        types |= {*map(type, entries), *(type(entry.fact) for entry in entries if isinstance(entry, FactEntry))}
    assert {*get_args(Entry), *get_args(Fact)} - types == set()


def test_the_log_has_every_kind_of_entry_and_still_gives_the_very_same_request():
    header, entries, damaged = read_log(LOG)
    assert (header.version, damaged) == (1, []) and len({type(entry) for entry in entries}) == 21
    bodies = [render_request(setup.profile, view.messages(), setup.tools) for setup, view in past_steps(entries)]
    assert bodies[-1] == (V1 / "last_request.json").read_bytes()


async def test_sessions_snapshots_trust_grants_and_memory_all_work(agent, model, scratch):
    data = shutil.copytree(V1 / "data", scratch.home / ".local/share/zagent")
    assert LOG.parent.name == project_key(Path(MADE_IN)) or sys.platform == "win32"
    for path in sorted(data.rglob("*"), reverse=True):
        if path.suffix == ".jsonl":
            path.write_bytes(path.read_bytes().replace(MADE_IN.encode(), scratch.root.as_posix().encode()))
        path.rename(path.with_name(path.name.replace(LOG.parent.name, project_key(scratch.root))))
    scratch.write(".zagent/config.toml", (V1 / "trusted_config.toml").read_bytes())
    scratch.write("a.txt", "two\n")
    await agent.start()
    agent.session = await agent.app.resume_session(LOG.stem)

    assert not (await agent.use("Bash", command="mkdir again")).is_error and not agent.asked
    assert all(
        phrase in model.last.text for phrase in ("Add no dependencies.", "And this", "The port is 8080", "我喜欢制表符")
    )
    assert agent.parts.handle.settings.output_style == "Be terse."
    await agent.session.undo()
    assert scratch.read("a.txt") == b"one\n"


async def test_a_log_that_ends_in_mid_turn_with_a_task_running_goes_on(agent, model, scratch):
    header, entries, damaged = read_log(V1 / "killed.jsonl")
    assert not damaged and [entry.denied for entry in entries if hasattr(entry, "denied")] == [True, False]
    stored = (V1 / "killed.jsonl").read_text(encoding="utf-8").replace(MADE_IN, scratch.root.as_posix())
    folder = scratch.home / ".local/share/zagent/sessions" / project_key(scratch.root)
    scratch.write(folder / f"{header.session_id}.jsonl", stored)
    await agent.start()
    agent.session = await agent.app.resume_session(header.session_id)
    await agent.run()
    assert "Start the server" in model.last.text and "(sleep 60) ended: it was cut off" in model.last.text


def test_a_log_in_text_mode_still_gives_the_very_same_request():
    folder = V1.with_name("v1-text-mode")
    _, entries, damaged = read_log(folder / "session.jsonl")
    bodies = [render_request(setup.profile, view.messages(), setup.tools) for setup, view in past_steps(entries)]
    assert not damaged and len(bodies) == 2 and bodies[-1] == (folder / "last_request.json").read_bytes()


async def test_a_session_with_deltas_command_changes_and_a_review_opens(agent, scratch):
    folder, session_id = install_sessions(V1.with_name("v1-review"), scratch), "ses_review"
    assert {path.read_bytes()[:1] for path in (folder / session_id / "contents").iterdir()} == {b"W", b"D"}
    original = "".join(f"line {number}\n" for number in range(1000))
    scratch.write("f", original.replace("line 1\n", "kept\n").replace("line 9\n", "pending\n"))
    scratch.write("made", "made\n")
    await agent.start()
    session = await agent.app.resume_session(session_id)

    assert [hunk.after for file in await session.review() for hunk in file.hunks] == ["pending\n", "made\n"]
    await session.redo()
    assert b"rejected" in scratch.read("f")
    assert ".env: ignored by git" in (await session.undo()).not_covered
    assert scratch.read("f").decode() == original and not (scratch.root / "made").exists()


async def test_a_log_with_the_users_commands_that_ends_in_a_watched_one_opens(agent, model, scratch):
    log = V1.with_name("v1-commands") / "session.jsonl"
    header, _, damaged = read_log(log)
    folder = scratch.home / ".local/share/zagent/sessions" / project_key(scratch.root)
    scratch.write(folder / f"{header.session_id}.jsonl", log.read_text().replace(MADE_IN, scratch.root.as_posix()))
    await agent.start()
    agent.session = await agent.app.resume_session(header.session_id)
    await agent.run()

    assert (
        not damaged and "$ echo one; false\none\n[Exit code 1]" in model.last.text and "$ echo two" in model.last.text
    )
    assert "whatever `touch b; sleep 600` changed" in (await agent.session.undo(dry_run=True)).not_covered[0]


async def test_an_inline_session_keeps_its_hunks_and_stays_out_of_the_list(editor, scratch):
    (log,) = install_sessions(V1.with_name("v1-inline"), scratch).glob("*.jsonl")
    scratch.write("a.py", "a = 2\n\nb = 2\n")
    editor.session_id = log.stem
    await editor.start()
    await editor.ask("session/resume")

    (file,) = (await editor.ask("review/list"))["files"]
    assert [hunk["after"] for hunk in file["hunks"]] == ["a = 2\n", "b = 2\n"]
    await editor.ask("turn/undo")
    assert scratch.read("a.py") == b"a = 2\n\nb = 1\n"
    assert (await editor.request("zagent/session/list"))["sessions"] == []
