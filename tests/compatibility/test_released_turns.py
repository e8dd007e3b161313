"""Turns that the first release ran and stored can be listed, shown, reviewed, undone and redone, byte for byte."""

import json
import sys

import pytest

from tests.compatibility.client import RELEASED, released
from tests.compatibility.record import files_of, install_sessions

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the project has a link and an executable file")


@pytest.fixture
def project(scratch):
    """The project and its sessions as the release left them."""
    project = released("project")
    install_sessions(RELEASED / "sessions", scratch)
    for name, file in project["files"].items():
        scratch.write(name, file["bytes"].encode("latin-1")).chmod(0o755 if file["executable"] else 0o644)
    return project


async def test_each_turn_is_undone_and_redone(editor, scratch, project):
    editor.session_id = project["sessions"]["original"]
    await editor.start()
    assert len((await editor.ask("session/history"))["entries"]) == project["entries"]
    await editor.ask("session/resume")
    ends = [item for item in (await editor.ask("session/subscribe"))["items"] if item["kind"] == "turnEnd"]
    assert [end["canUndo"] for end in ends] == [True] * len(project["turns"]) + [False]
    for turn in reversed(project["turns"]):
        assert (await editor.ask("turn/undo", turnId=turn["turnId"]))["conflicts"] == []
        assert files_of(scratch.root) == turn["before"]
    for _ in project["turns"]:
        assert (await editor.ask("turn/redo"))["conflicts"] == []
    assert files_of(scratch.root) == project["files"] and not editor.seen("warning")


async def test_a_fork_goes_on_and_is_rewound_past_the_users_edit(agent, model, scratch, project):
    def with_users_line(files):
        return files | {"plain.py": files["plain.py"] | {"bytes": files["plain.py"]["bytes"] + "mine = 1\n"}}

    await agent.start()
    agent.session = await agent.app.resume_session(project["sessions"]["fork"])
    scratch.write("plain.py", scratch.read("plain.py") + b"mine = 1\n")
    await agent.use("Bash", command="echo new > windows.txt")
    assert "Prompt 0." in model.last.text
    await agent.session.rewind(project["turns"][0]["turnId"], "files")
    assert files_of(scratch.root) == with_users_line(project["turns"][0]["before"])


def test_the_command_line_reads_them(scratch, project):
    session_id = project["sessions"]["original"]
    assert session_id in scratch.cli("sessions").stdout
    assert "Prompt 5." in scratch.cli("sessions", "show", session_id).stdout
    assert (
        "Prompt 0." in json.loads(scratch.cli("sessions", "request", session_id, "1").stdout)["messages"][-1]["content"]
    )
