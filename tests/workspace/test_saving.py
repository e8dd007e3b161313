"""An edit that is reported as done reaches the disk, or both the user and the model are told why not."""

import asyncio
import errno
import shutil
import threading

import pytest

from tests.support.lsp_client import Editor
from tests.support.model_server import call, calls, hold, say, until
from zagent_lsp.history.log import Log, LogError
from zagent_lsp.workspace import buffer_state
from zagent_lsp.workspace.changes import store
from zagent_lsp.workspace.disk import ON_LOOP_BYTES

EDIT = call("Edit", file_path="f", old_string="one", new_string="ONE")
CAT = call("Bash", command="cat f")
BYPASS = {"mode": "bypassPermissions"}


@pytest.fixture(autouse=True)
def file(scratch):
    scratch.write("f", "one\ntwo\n")


def warnings(editor):
    return "\n".join(warning["message"] for warning in editor.seen("warning"))


async def park_after(editor, *steps):
    """Starts a turn, and returns it and the held reply that follows the steps."""
    editor.model.script(*steps, parked := hold())
    turn = asyncio.ensure_future(editor.run())
    await until(parked.arrived.is_set)
    return turn, parked


async def test_a_file_that_a_command_deleted_can_be_written_again(editor, model, scratch):
    await editor.start(options=BYPASS)
    remove, show = call("Bash", command="rm t.py"), call("Bash", command="cat t.py")
    first, other = (call("Write", file_path="t.py", content=text) for text in ("a = 1\n", "b = 2\n"))
    model.script(first, remove, first, show, remove, other, show)
    await editor.run()
    assert model.last.results[3::3] == ["a = 1", "b = 2"] and editor.text("t.py") == "b = 2\n" and not warnings(editor)


async def test_a_change_to_the_final_newline_alone_is_saved(editor, scratch):
    scratch.write("f", "one")
    await editor.start(options=BYPASS)
    editor.open("f")
    for old, new in [("one", "one\n"), ("one\n", "one")]:
        await editor.use("Edit", file_path="f", old_string=old, new_string=new)
        assert scratch.read("f") == new.encode() and not warnings(editor)


@pytest.mark.parametrize(
    ("mishap", "for_user", "for_model"),
    [
        ("checkout", "save to keep the edit or reload", "Only the user can choose"),
        ("close", "closed unsaved", "Read the file before"),
        ("reload", "it was undone", "Read the file before"),
        ("typing", "your own changes", "the user's unsaved text"),
        ("refusal", "did not save it", "failed to save"),
    ],
)
async def test_both_are_told_why_an_edit_missed_the_disk(editor, model, scratch, mishap, for_user, for_model):
    await editor.start(options=BYPASS)
    turn, parked = await park_after(editor, EDIT)
    {
        "checkout": lambda: scratch.write("f", "another branch\n"),
        "close": lambda: editor.shut("f"),
        "reload": lambda: editor.reload("f"),
        "typing": lambda: editor.type("f", "mine\n"),
        "refusal": lambda: editor.handlers.update({"zagent/document/save": lambda _: {"saved": False}}),
    }[mishap]()
    await editor.ask("session/commands")
    parked.release()
    await turn
    assert for_user in warnings(editor) and b"ONE" not in scratch.read("f")
    await editor.run()
    assert for_model in model.last.text and model.last.text.count("Your edit to f is not on disk") == 1
    assert len(editor.seen("warning")) == 1


@pytest.mark.parametrize("meanwhile", ["nothing", "checkout", "buffer lost"])
async def test_a_session_that_is_resumed_after_a_kill_knows_its_unsaved_edits(editor, model, scratch, meanwhile):
    await editor.start(options=BYPASS)
    turn, _ = await park_after(editor, EDIT)
    text = editor.text("f")
    turn.cancel()
    editor.process.kill()
    await editor.close()
    if meanwhile == "checkout":
        scratch.write("f", "another branch\n")
    await editor.start(options=BYPASS)
    if meanwhile != "buffer lost":
        editor.open("f", text)
    await editor.ask("session/resume")
    seen = (await editor.use("Bash", command="cat f"))["output"]
    assert seen == {"nothing": "ONE\ntwo", "checkout": "another branch", "buffer lost": "one\ntwo"}[meanwhile]
    told = ["edit to f is not on disk" in said for said in (warnings(editor), model.last.text)]
    assert told == [meanwhile != "nothing"] * 2 and not editor.asked()


async def test_a_session_leaves_another_sessions_half_made_edit_unsaved(editor, model, scratch):
    await editor.start(options=BYPASS)
    turn, parked = await park_after(editor, EDIT)
    await editor.session(cwd=str(scratch.root))
    assert (await editor.use("Bash", command="cat f"))["output"] == "one\ntwo" and not warnings(editor)
    parked.release()
    await turn
    assert scratch.read("f") == b"ONE\ntwo\n"


async def test_a_subagents_command_sees_its_parents_edit(editor, model):
    await editor.start(options=BYPASS)
    model.script(EDIT, call("Agent", description="Look", prompt="Show f"))
    model.script(CAT, say("Shown."), purpose="subagent")
    await editor.run()
    assert model.sent("subagent")[-1].results == ["ONE\ntwo"]


async def test_a_large_buffer_is_followed_without_a_read_on_the_event_loop(scratch, monkeypatch):
    def load(*arguments):
        assert threading.current_thread() is not threading.main_thread()
        return real_load(*arguments)

    real_load = buffer_state.load
    monkeypatch.setattr(buffer_state, "load", load)
    path = scratch.write("large", text := "line\n" * ON_LOOP_BYTES)
    tracked = buffer_state.BufferState(buffer := buffer_state.Buffer(path, path.as_uri(), 1, f"{text}unsaved\n"))
    tracked.note("opened")
    assert await tracked.refresh() == "dirty"
    scratch.write("large", f"{text}newer\n")
    tracked.note("changed")
    assert await tracked.refresh() == "conflict"
    scratch.write("large", buffer.text)
    tracked.note("saved")
    assert await tracked.refresh() == "clean"
    scratch.write("large", f"{text}another branch\n")
    for typed in ("", "typed after the reload\n"):
        buffer.text = f"{text}another branch\n{typed}"
        tracked.note("changed")
    assert await tracked.refresh() == "dirty"


@pytest.mark.parametrize("room", [0, 1])
async def test_without_room_for_both_snapshots_the_file_is_left_alone(agent, scratch, monkeypatch, room):
    def write_private(path, data, sync):
        if len(list(path.parent.glob("*"))) >= room:
            raise OSError(errno.ENOSPC, "No space left on device")
        real_write(path, data)

    real_write = store.write_private
    monkeypatch.setattr(store, "write_private", write_private)
    result = await agent.use("Edit", file_path="f", old_string="one", new_string="ONE")
    assert result.is_error and "No space left" in result.output and scratch.read("f") == b"one\ntwo\n"


@pytest.mark.parametrize("change", [EDIT, call("Move", file_path="f", new_path="g")])
async def test_a_change_that_cannot_be_logged_for_undo_is_taken_back(agent, model, scratch, monkeypatch, change):
    def append(log, record):
        if hasattr(record, "fact"):
            raise LogError("No space left on device")
        real_append(log, record)

    real_append = Log.append
    monkeypatch.setattr(Log, "append", append)
    model.script(change)
    assert (await agent.run()).error.code == "storage"
    assert scratch.read("f") == b"one\ntwo\n" and not (scratch.root / "g").exists()


async def test_a_session_whose_log_was_deleted_says_so_and_does_nothing(agent, model, scratch):
    await agent.run()
    try:
        shutil.rmtree(agent.history.path.parent)
    except PermissionError:
        pytest.skip("this system does not let an open file be deleted")
    model.script(EDIT)
    turn = await agent.run()
    assert (turn.status, turn.error.code) == ("failed", "storage") and "was deleted" in turn.error.message
    assert scratch.read("f") == b"one\ntwo\n"


async def test_two_servers_that_edit_one_file_lose_no_edit(editor, model, scratch):
    count = 60
    scratch.write("f", "".join(f"{side}{number} old\n" for side in "ab" for number in range(count)))
    other = Editor(scratch, model)
    try:
        await asyncio.gather(*(client.start(features=None, options=BYPASS) for client in (editor, other)))
        held = []
        for side in "ab":
            names = (f"{side}{number}" for number in range(count))
            edits = (call("Edit", file_path="f", old_string=f"{name} old", new_string=f"{name} new") for name in names)
            held.append(hold(calls(*edits)))
        model.script(*held)
        turns = asyncio.gather(editor.run(), other.run())
        await until(lambda: all(reply.arrived.is_set() for reply in held))
        for reply in held:
            reply.release()
        await turns
    finally:
        await other.close()
    assert scratch.read("f").count(b"new") == 2 * count


async def test_an_approval_shows_all_of_a_large_change(editor, scratch):
    content = "".join(f"line number {number} of a long file\n" for number in range(8000))
    await editor.start()
    await editor.use("Write", file_path="long", content=content)
    await editor.use("Delete", file_path="long")
    for request, mark in zip(editor.asked(), "+-", strict=True):
        assert request["diff"].endswith("".join(f"{mark}{line}\n" for line in content.splitlines()))


async def test_the_grant_to_save_the_users_text_lasts_until_it_is_revoked(editor, model, scratch):
    await editor.start(options=BYPASS)
    editor.handlers["zagent/permission/request"] = lambda _: {"decision": "allowAlways"}
    editor.open("f")

    async def questions_after_editing(old, new):
        editor.type("f", "mine\n")
        model.script(call("Edit", file_path="f", old_string=old, new_string=new), CAT)
        await editor.run()
        return len(editor.asked())

    assert [await questions_after_editing("one", "1"), await questions_after_editing("two", "2")] == [1, 1]
    assert (await editor.run("/permissions revoke 1"))["text"] == "- Revoked `Save(*)`"
    assert await questions_after_editing("1", "one") == 2
