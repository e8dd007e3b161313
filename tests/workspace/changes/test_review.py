"""Listing, keeping and rejecting hunks, undo and redo: over real stdio where buffers matter."""

import asyncio

import pytest
from pygls.exceptions import JsonRpcException

from tests.support.model_server import call, calls, until
from zagent_lsp.api.review import Selection
from zagent_lsp.base.errors import UserError

LINES = "".join(f"line {number}\n" for number in range(10))


def edit(old, new, name="f"):
    return call("Edit", file_path=name, old_string=old, new_string=new)


def shown(files):
    return [(hunk["range"]["start"]["line"], hunk["before"], hunk["after"]) for file in files for hunk in file["hunks"]]


async def hunks_of(agent):
    return [hunk for file in await agent.session.review() for hunk in file.hunks]


async def turn(agent, *edits, prompt="go"):
    agent.model.script(calls(*edits))
    return (await agent.run(prompt)).turn_id


@pytest.fixture(autouse=True)
def a_file(scratch):
    scratch.write("f", LINES)


async def test_hunks_follow_typing_and_are_kept_rejected_and_redone_across_a_restart(editor, model, scratch):
    await editor.start()
    editor.open("f")
    model.script(calls(edit("line 1\n", "one\n"), edit("line 4\n", ""), edit("line 7\n", "line 7\nnew\n")))
    turn_id = (await editor.run())["turnId"]
    (file,) = (await editor.ask("review/list"))["files"]
    assert (file["path"], file["status"]) == (str(scratch.root / "f"), "modified")
    assert shown([file]) == [(1, "line 1\n", "one\n"), (4, "line 4\n", ""), (7, "", "new\n")]
    assert {hunk["turnId"] for hunk in file["hunks"]} == {turn_id}
    first, second, third = (hunk["id"] for hunk in file["hunks"])
    events = len(editor.seen("review_changed"))
    editor.type("f", "mine\n", 0)
    await editor.wait_for("review_changed", events + 1)
    assert await editor.ask("review/keep", hunkIds=[first]) == {"files": [file["path"]], "conflicts": []}
    editor.save("f")
    await editor.close()
    await editor.start()
    await editor.ask("session/resume")
    editor.open("f")
    (file,) = (await editor.ask("review/list"))["files"]
    assert [(hunk["id"], hunk["range"]["start"]["line"]) for hunk in file["hunks"]] == [(second, 5), (third, 8)]
    reviewed = editor.text("f")
    await editor.ask("review/reject", hunkIds=[second], comment="We need that line.")
    expected = "mine\n" + LINES.replace("line 1\n", "one\n").replace("line 7\n", "line 7\nnew\n")
    assert editor.text("f") == expected == scratch.read("f").decode()
    with pytest.raises(JsonRpcException, match="already been reviewed"):
        await editor.ask("review/reject", hunkIds=[second, third])
    await editor.run()
    assert "-line 4" in model.last.text and "The user's comment: We need that line." in model.last.text
    await editor.ask("turn/redo")
    assert editor.text("f") == reviewed and (await editor.ask("review/list"))["files"] == [file]
    assert (await editor.ask("review/keep", paths=[]))["files"] == []
    await editor.ask("review/keep", paths=[editor.uri("f")])
    assert await editor.ask("review/list") == {"files": []} and editor.text("f") == reviewed


@pytest.mark.parametrize(
    ("agents", "users", "left"),
    [
        ("a = f(2)\n", "a = f(2)  # mine\n", "a = f(1)  # mine\n"),
        ("a = f(2)\nb = 2\n", "a = f(2)\nmine\nb = 2\n", "a = f(1)\nmine\n"),
        ("a = f(2)\n", "above\na = f(2)\nbelow\n", "above\na = f(1)\nbelow\n"),
        ("a = f(2)\n", "", ""),
        ("a = f(2)\nb = 2\n", "a = f(2)\n", "a = f(1)\n"),
        ("something\nelse\n", "a = f(1)\n", "a = f(1)\n"),
    ],
)
async def test_typing_in_a_hunk_outlives_its_rejection(agent, scratch, agents, users, left):
    scratch.write("f", "top\na = f(1)\nend\n")
    await turn(agent, edit("a = f(1)\n", agents))
    scratch.write("f", f"top\n{users}end\n")
    assert not (await agent.session.reject(Selection())).conflicts
    assert scratch.read("f").decode() == f"top\n{left}end\n" and not await hunks_of(agent)


async def test_a_hunk_that_holds_the_user_s_typing_is_rejected_only_by_its_id(agent, scratch):
    await turn(agent, edit("line 1\n", "line 1\nadded\n"), edit("line 5", "five"))
    scratch.write("f", scratch.read("f").replace(b"added", b"added by hand"))
    rejected = await agent.session.reject(Selection())
    (hunk,) = await hunks_of(agent)
    assert rejected.files == rejected.conflicts and (hunk.after, hunk.edited) == ("added by hand\n", True)
    await agent.session.reject(Selection((hunk.id,)))
    assert scratch.read("f").decode() == LINES
    await agent.session.redo()
    assert b"added by hand" in scratch.read("f")


async def test_typing_in_a_number_that_the_agent_changed_makes_up_no_old_value(agent, scratch):
    scratch.write("f", "the rate = 0.25\n")
    await turn(agent, edit("0.25", "25"))
    scratch.write("f", "the rate = 30\n")
    (hunk,) = await hunks_of(agent)
    assert (hunk.before, hunk.edited) == ("the rate = 0.25\n", True)


async def test_one_turn_s_hunks_can_be_selected(agent, scratch):
    first = await turn(agent, edit("line 1", "one"), edit("line 8", "eight"))
    second = await turn(agent, edit("line 5", "five"), edit("eight", "8"))
    assert [hunk.turn_id for hunk in await hunks_of(agent)] == [first, second, second]
    assert (await agent.session.reject(Selection(turn_id=second))).conflicts
    await agent.session.keep(Selection(turn_id=first))
    assert [hunk.after for hunk in await hunks_of(agent)] == ["8\n"] and b"line 5" in scratch.read("f")


async def test_undoing_what_was_kept_makes_no_hunk(agent, scratch):
    first = await turn(agent, edit("line 1", "one"))
    await agent.session.keep(Selection())
    await turn(agent, edit("line 5", "five"))
    await agent.session.undo(first)
    assert [hunk.after for hunk in await hunks_of(agent)] == ["five\n"]


async def test_a_rejected_turn_is_not_the_next_to_be_undone(agent, scratch):
    first = await turn(agent, call("Write", file_path="g", content="g\n"))
    await turn(agent, edit("line 1", "one"), edit("line 5", "five"))
    for hunk in (await hunks_of(agent))[:2]:
        await agent.session.reject(Selection((hunk.id,)))
    assert (await agent.session.undo()).turn_id == first and scratch.read("f").decode() == LINES


async def test_a_committed_hunk_counts_as_kept_but_lost_work_of_the_user_s_does_not(agent, scratch):
    scratch.write("g", "committed\n")
    scratch.git("init", "-q"), scratch.git("add", "."), scratch.git("commit", "-qm", "first")
    scratch.write("g", "uncommitted\n")
    await turn(agent, edit("line 1", "one"), call("Bash", command="git checkout -- g"))
    scratch.git("commit", "-qam", "second"), scratch.git("pack-refs", "--all")
    assert [hunk.before for hunk in await hunks_of(agent)] == ["uncommitted\n"]
    await turn(agent, edit("one", "1"), edit("line 5", "five"))
    assert [hunk.before for hunk in await hunks_of(agent)] == ["one\n", "line 5\n", "uncommitted\n"]
    both = scratch.read("f")
    (
        scratch.write("f", both.replace(b"five", b"line 5")),
        scratch.git("commit", "-qam", "part"),
        scratch.write("f", both),
    )
    assert [hunk.before for hunk in await hunks_of(agent)] == ["line 5\n", "uncommitted\n"]


async def test_a_reject_does_not_wait_for_the_running_turn_which_hears_of_it(agent, model, scratch):
    await turn(agent, edit("line 1", "one"))
    agent.answer = None
    asked = len(agent.asked)
    model.script(edit("line 5", "five"))
    running = await agent.begin("more")
    await until(lambda: len(agent.asked) > asked)
    await asyncio.wait_for(agent.session.reject(Selection(), "Not like that"), 60)
    agent.answer = "allow"
    await running.result()
    assert "Not like that" in model.last.text and scratch.read("f").decode() == LINES.replace("line 5", "five")


async def test_the_commands_show_name_preview_and_ask_before_a_partial_undo(agent, model, scratch):
    await turn(agent, edit("line 1", "one"), call("Write", file_path="g", content="g\n"), prompt="the job")
    assert "--- a/f\n+++ b/f\n@@ -2,1 +2,1 @@\n-line 1\n+one\n--- /dev/null" in (await agent.run("/diff")).text
    assert "All of the turn “the job”" in (await agent.run("/undo preview")).text
    scratch.write("g", "mine\n")
    assert "/undo partial" in (await agent.run("/undo")).text and b"one" in scratch.read("f")
    assert "Undid the turn “the job”" in (await agent.run("/undo partial")).text and b"one" not in scratch.read("f")
    await agent.run()
    assert "to these files: f" in model.last.text and "still in these files: g" in model.last.text
    assert "Redid the turn “the job”" in (await agent.run("/redo")).text and b"one" in scratch.read("f")
    with pytest.raises(UserError, match="nothing to redo"):
        await agent.session.redo()


async def test_a_redo_that_meets_a_conflict_can_be_finished_later(agent, scratch):
    scratch.write("g", LINES)
    await turn(agent, edit("line 1", "one"), edit("line 1", "one", "g"))
    await agent.session.undo()
    scratch.write("g", LINES.replace("line 1", "mine"))
    assert (await agent.session.redo()).is_partial and b"mine" in scratch.read("g")
    scratch.write("g", LINES)
    assert not (await agent.session.redo()).conflicts and scratch.read("g") == scratch.read("f") != LINES.encode()
    assert len(await hunks_of(agent)) == 2
