"""An undo never takes away the only copy of a file, and never stops half-way through one."""

import asyncio
import errno
import os
import sys
from hashlib import sha256

import pytest

from tests.support.model_server import call, until
from tests.support.trees import state_of
from zagent_lsp.workspace import disk
from zagent_lsp.workspace.changes.commits import Commits

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs modes, links and a POSIX shell")


@pytest.fixture(autouse=True)
def bypass(scratch):
    scratch.configure('mode = "bypassPermissions"')


async def bash(agent, command):
    result = await agent.use("Bash", command=f"{command} && touch made")
    assert not result.is_error, result.output


@pytest.mark.parametrize("origin", ["../download", "data/rows"])
async def test_a_file_that_is_moved_in_from_where_no_copy_is_kept_stays(agent, scratch, origin):
    scratch.write(".gitignore", "data/\n")
    scratch.git("init", "-q")
    os.utime(scratch.write(origin, "the only copy\n"), (1e9, 1e9))
    await bash(agent, f"mv {origin} new")
    undone = await agent.session.undo()
    assert scratch.read("new") == b"the only copy\n" and any(gap.startswith("new") for gap in undone.not_covered)


async def test_a_repository_that_is_changed_and_then_renamed_stays_whole(agent, scratch):
    scratch.write("f", "text\n")
    scratch.git("init", "-q")
    await bash(agent, "git add f && mv .git backup")
    before = state_of(scratch.root / "backup")
    await agent.session.undo()
    assert "index" in before and state_of(scratch.root / "backup") == before


async def test_an_undo_does_not_write_through_a_hard_link_that_a_command_put_in(agent, scratch):
    scratch.write("f", "inside\n"), scratch.write("../outside", "outside\n")
    before = state_of(scratch.root)
    await bash(agent, "ln -f ../outside f")
    await agent.session.undo()
    assert scratch.read("../outside") == b"outside\n" and state_of(scratch.root) == before


async def test_a_rename_that_only_changes_case_is_no_creation_where_case_does_not_count(agent, scratch, monkeypatch):
    scratch.write("Readme", "text\n")
    lexists = os.path.lexists
    monkeypatch.setattr(os.path, "lexists", lambda path: lexists(path) or str(path).endswith("Readme"))
    await bash(agent, "mv Readme README && echo more >> README")
    undone = await agent.session.undo()
    assert scratch.read("README") == b"text\n" and any(gap.startswith("README") for gap in undone.not_covered)


async def test_a_read_only_file_stays_if_its_earlier_content_does_not_fit_on_the_disk(agent, scratch, monkeypatch):
    scratch.write("f", "long and old\n")
    await bash(agent, "echo new > f && chmod 400 f")
    before, swap = state_of(scratch.root)["f"], disk._swap

    def nearly_full(path, data, *rest):
        if len(data) > 4:
            raise OSError(errno.ENOSPC, "No space left on device")
        return swap(path, data, *rest)

    monkeypatch.setattr(disk, "_swap", nearly_full)
    assert (await agent.session.undo()).conflicts and state_of(scratch.root).get("f") == before


async def test_diff_shows_no_text_of_a_credential_file(agent, scratch):
    scratch.write(".env", "KEY=canary\n"), scratch.write("f", "open text\n")
    scratch.write("rewrite.sh", "echo changed | tee .env f\n")
    await bash(agent, "sh rewrite.sh")
    shown = (await agent.run("/diff")).text
    assert "-open text" in shown and ".env" in shown and "canary" not in shown


async def test_a_file_that_is_saved_and_then_deleted_comes_back_with_its_line_ends_and_mode(editor, model, scratch):
    scratch.write("f", b"a\r\nb\r\n").chmod(0o600)
    await editor.start()
    editor.open("f")
    model.script(call("Bash", command="touch ../started; until [ -e ../go ]; do sleep 0.02; done; rm f"))
    await editor.session()
    turn = asyncio.ensure_future(editor.run())
    await until((scratch.folder / "started").exists)
    editor.type("f", "mine\r\n", 0)
    editor.save("f")
    await editor.ask("review/list")
    saved = state_of(scratch.root)
    editor.shut("f")
    (scratch.folder / "go").touch()
    await turn
    await editor.ask("turn/undo")
    assert state_of(scratch.root) == saved


def test_a_binary_file_is_read_from_a_commit_where_file_names_must_be_unicode(scratch, monkeypatch):
    scratch.write("f", b"\xff\0\xfe")
    scratch.git("init", "-q"), scratch.git("add", "f"), scratch.git("commit", "-qm", "f")
    with monkeypatch.context() as as_on_windows:
        as_on_windows.setattr(os, "fsdecode", lambda name: name.decode(errors="surrogatepass"))
        found = dict(Commits(lambda: scratch.env).blobs(scratch.root, ["HEAD:f"]))
    assert found == {"HEAD:f": b"\xff\0\xfe"}


@pytest.mark.parametrize("command", ["printf '\\0\\1' > f", "ln -sf elsewhere f"])
async def test_a_file_that_is_back_as_it_was_is_no_conflict(agent, scratch, command):
    scratch.write("f", b"\0\2")
    await bash(agent, command)
    (scratch.root / "f").unlink()
    scratch.write("f", b"\0\2")
    assert (await agent.session.undo()).conflicts == () and scratch.read("f") == b"\0\2"


async def test_line_ends_that_a_command_converted_come_back_around_the_users_edit(agent, scratch):
    scratch.write("f", b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\n")
    await bash(agent, "printf '1\\ntwo\\nthree\\n' > f")
    scratch.write("f", edited := b"1\ntwo\nthree\nmine\n")
    await agent.session.undo()
    assert scratch.read("f") == b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\nmine\r\n"
    await agent.session.redo()
    assert scratch.read("f") == edited


async def test_a_save_that_is_scanned_before_it_is_reported_is_no_change_of_the_command(editor, model, scratch):
    scratch.write("f", "a\n")
    await editor.start()
    editor.type(editor.open("f"), "b\n")
    await editor.session()
    scratch.write("f", "a\nb\nc\n")
    model.script(call("Bash", command="touch ../started; until [ -e ../go ]; do sleep 0.02; done; echo d >> f"))
    turn = asyncio.ensure_future(editor.run())
    await until((scratch.folder / "started").exists)
    editor.type("f", "c\n")
    editor.notify("textDocument/didSave", textDocument={"uri": editor.uri("f")})
    await editor.ask("review/list")
    (scratch.folder / "go").touch()
    await turn
    facts = [entry["fact"] for entry in (await editor.ask("session/history"))["entries"] if entry["type"] == "fact"]
    (change,) = (fact for fact in facts if fact["type"] == "file_change")
    assert (change["before"], change["after"]) == (
        sha256(b"a\nb\nc\n").hexdigest(),
        sha256(scratch.read("f")).hexdigest(),
    )


async def test_a_save_while_a_commands_changes_are_being_stored_stays_the_users(editor, model, scratch):
    for name in (*(f"f{number}" for number in range(300)), "last"):
        scratch.write(name, f"{name}\n")
    await editor.start()
    editor.open("last")
    model.script(call("Bash", command="for name in *; do echo more >> $name; done"))
    await editor.session()
    turn = asyncio.ensure_future(editor.run())
    await until(lambda: any(scratch.home.rglob("contents/*")))
    editor.reload("last")
    editor.type("last", "mine\n", 0)
    editor.save("last")
    await turn
    await editor.ask("turn/undo")
    assert scratch.read("last") == b"mine\nlast\n"


async def test_an_open_file_that_is_back_as_it_was_is_no_conflict(editor, scratch):
    scratch.write("f", "text\n")
    await editor.start()
    await editor.use("Bash", command="ln -sf elsewhere f")
    (scratch.root / "f").unlink()
    editor.open(scratch.write("f", "text\n"))
    assert (await editor.ask("turn/undo"))["conflicts"] == []


async def test_a_save_that_is_not_reported_until_the_command_has_ended_stays_the_users(editor, model, scratch):
    scratch.write("f", "a\n")
    await editor.start()
    editor.open("f")
    model.script(call("Bash", command="touch ../started; until [ -e ../go ]; do sleep 0.02; done; touch made"))
    await editor.session()
    turn = asyncio.ensure_future(editor.run())
    await until((scratch.folder / "started").exists)
    editor.type("f", "b\n")
    await editor.ask("review/list")
    scratch.write("f", "a\nb\nc\n")
    editor.type("f", "c\n")
    (scratch.folder / "go").touch()
    await turn
    await editor.ask("turn/undo")
    assert scratch.read("f") == b"a\nb\nc\n"


async def test_a_save_that_is_reported_while_its_file_is_empty_makes_no_hunk_of_its_line_ends(editor, model, scratch):
    scratch.write("f", "a\r\n")
    await editor.start()
    editor.open("f")
    model.script(call("Bash", command=r"touch ../started; until [ -e ../go ]; do sleep 0.02; done; printf 'c\r\n' >>f"))
    await editor.session()
    turn = asyncio.ensure_future(editor.run())
    await until((scratch.folder / "started").exists)
    editor.type("f", "b\r\n")
    await editor.ask("session/commands")
    # The editor has already begun its next save.
    scratch.write("f", "")
    editor.notify("textDocument/didSave", textDocument={"uri": editor.uri("f")})
    await editor.ask("session/commands")
    scratch.write("f", "a\r\nb\r\n")
    (scratch.folder / "go").touch()
    await turn
    editor.shut("f")
    (file,) = (await editor.ask("review/list"))["files"]
    assert [(hunk["before"], hunk["after"]) for hunk in file["hunks"]] == [("", "c\n")]
