"""Undo, rewind and fork."""

import sys

import pytest

from tests.support.model_server import call, calls, until
from tests.support.trees import state_of
from zagent_lsp.base.errors import UserError

LINES = "".join(f"line {number}\n" for number in range(10))


async def edit(agent, old, new, prompt="go"):
    agent.model.script(call("Edit", file_path="f", old_string=old, new_string=new))
    return (await agent.run(prompt)).turn_id


async def test_undoing_one_turn_keeps_later_edits_across_a_compaction_and_a_restart(agent, model, scratch):
    scratch.configure("[context]\nmin_retain_rounds = 0")
    scratch.write("f", LINES)
    first = await edit(agent, "line 1", "first")
    await edit(agent, "line 5", "second")
    scratch.write("f", scratch.read("f") + b"the user's\n")
    await agent.session.compact()
    await agent.restart()
    preview = await agent.session.undo(first, dry_run=True)
    assert b"first" in scratch.read("f") and preview == await agent.session.undo(first)
    assert scratch.read("f").decode() == LINES.replace("line 5", "second") + "the user's\n"
    await agent.run()
    assert "took back your changes" in model.last.text and agent.seen("checkpoint_created")[0].kind == "files"


async def test_a_conflict_is_reported_and_the_file_left_alone(agent, scratch):
    scratch.write("f", LINES)
    turn = await edit(agent, "line 1", "the agent's")
    path = scratch.write("f", mine := LINES.replace("line 1", "mine"))
    reverted = await agent.session.rewind(turn, "files")
    assert (reverted.files, reverted.conflicts) == ((), (str(path),)) and scratch.read("f").decode() == mine


@pytest.mark.parametrize(
    ("scope", "files", "talk"), [("both", True, True), ("files", True, False), ("conversation", False, True)]
)
async def test_rewind_takes_back_what_its_scope_says_across_a_compaction(agent, model, scratch, scope, files, talk):
    scratch.configure("[context]\nmin_retain_rounds = 0")
    scratch.write("f", LINES)
    await agent.run("kept prompt")
    turn = await edit(agent, "line 1", "a", "dropped prompt")
    await agent.session.compact()
    await edit(agent, "line 2", "b")
    await agent.session.rewind(turn, scope)
    await agent.restart()
    await agent.run("after")
    assert (scratch.read("f").decode() == LINES) == files
    assert "kept prompt" in model.last.text and ("dropped prompt" not in model.last.text) == talk


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes and links")
async def test_creations_moves_and_deletions_can_be_undone(agent, model, scratch):
    scratch.write("dir/run.sh", "#!/bin/sh\n").chmod(0o755)
    scratch.write("dir/data", b"\0\1")
    (scratch.root / "link").symlink_to("dir/data")
    scratch.write("old", "text").chmod(0o600)
    changes = [
        call("Delete", file_path="link"),
        call("Move", file_path="dir", new_path="deep/new"),
        call("Delete", file_path="old"),
    ]
    model.script(calls(*changes, call("Write", file_path="made", content="x")))
    turn = await agent.run()
    assert (
        sorted(path.name for path in scratch.root.iterdir()) == ["deep", "made"]
        and scratch.read("deep/new/data") == b"\0\1"
    )
    assert {file.path.rpartition("/")[2]: file.after for file in await agent.session.changes(turn.turn_id)}[
        "made"
    ] == "x"
    assert "Took back" in (await agent.run("/undo")).text
    files = {
        path.relative_to(scratch.root).as_posix(): path.stat().st_mode & 0o700
        for path in scratch.root.rglob("*")
        if path.is_file()
    }
    assert (
        files == {"dir/run.sh": 0o700, "dir/data": 0o600, "link": 0o600, "old": 0o600}
        and (scratch.root / "link").is_symlink()
    )


async def test_a_created_file_that_the_user_has_added_to_is_not_deleted(agent, scratch):
    await agent.use("Write", file_path="f", content="a\n")
    scratch.write("f", "a\nmine\n")
    assert (await agent.session.undo()).conflicts and scratch.read("f") == b"a\nmine\n"


async def test_a_move_never_overwrites(agent, scratch):
    scratch.write("a", "a"), scratch.write("b", "b")
    assert "already exists" in (await agent.use("Move", file_path="a", new_path="b")).output
    assert "names a folder" in (await agent.use("Move", file_path="a", new_path="sub/")).output
    assert "workspace itself" in (await agent.use("Delete", file_path=".")).output


async def test_the_rewind_command_lists_prompts_and_goes_back(agent, model, scratch):
    scratch.write("f", LINES)
    await edit(agent, "line 1", "a", "the first")
    await edit(agent, "line 2", "b", "the second")
    assert "1. the second\n2. the first" in (await agent.run("/rewind")).text
    await agent.run("/rewind 1")
    await agent.run("on")
    assert scratch.read("f").decode() == LINES.replace("line 1", "a") and "the second" not in model.last.text


async def test_a_fork_ends_before_its_turn_and_can_undo_what_came_before(agent, model, scratch):
    scratch.write("f", LINES)
    first = await edit(agent, "line 1", "a", "the first")
    second = (await agent.run("the second")).turn_id
    with pytest.raises(UserError, match="Unknown turn"):
        await agent.app.fork_session(agent.session.id, "turn_none")
    agent.session = await agent.app.fork_session(agent.session.id, second)
    await agent.run("elsewhere")
    await agent.session.undo(first)
    assert (
        "the first" in model.last.text and "the second" not in model.last.text and scratch.read("f").decode() == LINES
    )


@pytest.mark.parametrize(("old", "new"), [("tool", "tool/sub/main"), ("tool/main", "tool")])
async def test_a_file_that_became_a_folder_or_the_reverse_comes_back(agent, model, scratch, old, new):
    scratch.write(old, "old")
    model.script(call("Delete", file_path="tool"), call("Write", file_path=new, content="new"))
    await agent.run()
    assert not (await agent.session.undo()).conflicts and scratch.read(old) == b"old"


async def test_the_folders_that_a_turn_made_go_too_and_no_others(agent, model, scratch):
    scratch.write("dir/sub/a", "a")
    (scratch.root / "empty").mkdir()
    before = sorted(scratch.root.rglob("*"))
    writes = [call("Write", file_path=name, content="x") for name in ("empty/new/deep/b", "empty/new/deep/c")]
    model.script(calls(*writes, call("Move", file_path="dir", new_path="moved/dir")))
    await agent.run()
    await agent.session.undo()
    assert sorted(scratch.root.rglob("*")) == before


def move(old, new):
    return call("Move", file_path=old, new_path=new)


@pytest.mark.skipif(sys.platform == "win32", reason="needs modes and links")
@pytest.mark.parametrize(
    "steps",
    [
        [call("Delete", file_path="run"), call("Write", file_path="run", content="new\n")],
        [call("Delete", file_path="run"), call("Write", file_path="run", content="中文\n")],
        [call("Delete", file_path="link"), call("Write", file_path="link", content="new\n")],
        [call("Delete", file_path="run"), move("link", "run")],
        [move("run", "spare"), move("private", "run"), move("spare", "private")],
    ],
)
async def test_a_file_or_link_whose_place_was_taken_comes_back_as_it_was(editor, model, scratch, steps):
    scratch.write("run", "中文\r\n".encode("gbk")).chmod(0o755)
    scratch.write("private", "text\n").chmod(0o600)
    (scratch.root / "link").symlink_to("private")
    before = state_of(scratch.root)
    await editor.start(options={"mode": "acceptEdits"})
    model.script(*steps)
    turn = await editor.run()
    assert state_of(scratch.root) != before
    assert not (await editor.ask("turn/undo", turnId=turn["turnId"]))["conflicts"] and state_of(scratch.root) == before


async def test_a_fork_of_an_earlier_turn_has_the_mode_and_model_chosen_last(agent):
    session = await agent.start(mode="bypassPermissions")
    first = await agent.run()
    await session.configure(mode="plan")
    await agent.run("/model other")
    choices = await (await agent.app.fork_session(session.id, first.turn_id)).configure()
    assert (choices.mode, choices.model) == ("plan", "other")


async def test_a_rewind_or_a_redo_of_only_some_files_asks_first(agent, model, scratch):
    model.script(calls(*(call("Write", file_path=name, content="theirs\n") for name in "fg")))
    await agent.run("the job")
    scratch.write("g", "mine\n")
    assert "`/rewind 1 both partial`" in (await agent.run("/rewind 1")).text
    assert scratch.read("f") == b"theirs\n" and agent.history.view.carried.newest.text == "the job"
    scratch.write("g", "theirs\n")
    await agent.run("/undo")

    scratch.write("g", "mine\n")
    assert "`/redo partial`" in (await agent.run("/redo")).text and not (scratch.root / "f").exists()
    await agent.run("/redo partial")
    assert (scratch.read("f"), scratch.read("g")) == (b"theirs\n", b"mine\n")
    await agent.run("/rewind 1 partial")
    assert not (scratch.root / "f").exists() and scratch.read("g") == b"mine\n"


async def test_a_redo_that_conflicts_wholly_does_not_block_the_one_before(agent, scratch):
    scratch.write("f", LINES)
    await edit(agent, "line 1", "first", "the first")
    second = await edit(agent, "line 9", "second", "the second")
    await agent.run("/undo"), await agent.run("/undo")
    scratch.write("f", mine := LINES.replace("line 1", "mine"))

    assert (await agent.session.redo(dry_run=True)).is_partial
    assert (await agent.session.redo()).turn_id == second
    assert scratch.read("f").decode() == mine.replace("line 9", "second")
    await agent.restart()
    assert [hunk.after for file in await agent.session.review() for hunk in file.hunks] == ["second\n"]
    assert not (await agent.session.redo()).files
    scratch.write("f", LINES.replace("line 9", "second"))
    assert not (await agent.session.redo()).conflicts and b"first" in scratch.read("f")


async def test_a_command_in_which_the_server_was_killed_is_named_at_an_undo(editor, model, scratch):
    await editor.start(options={"mode": "bypassPermissions"})
    await editor.use("Bash", command="echo a > earlier")
    command = "echo b > later; while [ -e later ]; do sleep 0.05; done"
    model.script(call("Bash", command=command))
    await editor.ask("session/send", text="go")
    await until((scratch.root / "later").exists)
    editor.process.kill()
    (scratch.root / "later").unlink()
    await editor.close()

    await editor.start()
    await editor.ask("session/resume")
    undone = await editor.ask("turn/undo")
    assert undone["files"] == [str(scratch.root / "earlier")]
    assert [gap for gap in undone["notCovered"] if "cut off" in gap] == [
        f"whatever `{command}` changed: the session was cut off while that ran"
    ]
