"""Buffers, saving and reloading, over real stdio."""

import asyncio

import pytest

from tests.support.model_server import call, until

EDIT = call("Edit", file_path="f", old_string="one", new_string="ONE")
CAT = call("Bash", command="cat f")
BYPASS = {"mode": "bypassPermissions"}


@pytest.fixture(autouse=True)
def file(scratch):
    scratch.write("f", "one\ntwo\n")


async def test_edits_are_saved_before_a_command_and_at_the_end_but_not_one_by_one(editor, model, scratch):
    await editor.start(options=BYPASS)
    second = call("Edit", file_path="f", old_string="two", new_string="TWO")
    model.script(EDIT, second, CAT, call("Write", file_path="sub/new", content="text\n"))
    await editor.run()
    steps = [name.rpartition("/")[2] for name, _ in editor.requests]
    assert steps == ["applyEdit", "applyEdit", "save", "applyEdit", "save"] and model.last.results[2] == "ONE\nTWO"
    assert (
        scratch.read("sub/new") == b"text\n"
        and editor.asked("workspace/applyEdit")[2]["edit"]["documentChanges"][0]["kind"] == "create"
    )


@pytest.mark.parametrize("content", [b"one\r\ntwo\n", b"one\ntwo", b"one\n\xe9\n"])
async def test_a_file_that_an_editor_would_not_save_as_it_is_goes_to_disk(editor, scratch, content):
    scratch.write("f", content)
    await editor.start(options=BYPASS)
    await editor.use("Edit", file_path="f", old_string="one", new_string="1")
    assert scratch.read("f") == content.replace(b"one", b"1") and not editor.requests


@pytest.mark.parametrize(("via", "edits"), [("auto", 0), ("editor", 1)])
async def test_a_plain_client_gets_unopened_files_only_by_setting(editor, model, via, edits):
    await editor.start(features=None, options=BYPASS | {"edits": {"via": via}})
    model.script(EDIT)
    await editor.run()
    assert len(editor.asked("workspace/applyEdit")) == edits and not model.last.results[0].startswith("The editor")


async def test_the_users_unsaved_text_is_saved_only_with_their_permission_asked_once(editor, model, scratch):
    editor.handlers["zagent/permission/request"] = lambda _: {"decision": "deny"}
    await editor.start(options=BYPASS)
    editor.open("f")
    editor.type("f", "mine\n")
    model.script(EDIT, CAT, CAT)
    await editor.run()
    assert [request["toolName"] for request in editor.asked()] == ["Save"] and scratch.read("f") == b"one\ntwo\n"
    assert (
        editor.text("f") == "ONE\ntwo\nmine\n" and "unsaved buffers differ from what Read shows: f" in model.last.text
    )


async def test_a_client_that_cannot_save_is_asked_to_and_the_command_goes_on_at_the_save(editor, model):
    editor.handlers["window/showMessageRequest"] = lambda _: asyncio.Future()
    await editor.start(features=None, options=BYPASS)
    editor.open("f")
    model.script(EDIT, CAT)
    running = asyncio.ensure_future(editor.run())
    assert "Save these files" in (await until(lambda: editor.asked("window/showMessageRequest")))[0]["message"]
    editor.save("f")
    await running
    assert model.last.results[1] == "ONE\ntwo"


async def test_the_model_is_told_what_format_on_save_and_the_user_changed(editor, model, scratch):
    def format_and_save(params):
        editor.type("f", ";;\n")
        return {"saved": editor.save(params["uri"])}

    editor.handlers["zagent/document/save"] = format_and_save
    await editor.start(options=BYPASS)
    model.script(EDIT, CAT)
    turn = await editor.run()
    assert "format on save" in model.last.text and "+;;" in model.last.text
    editor.handlers["zagent/document/save"] = lambda params: {"saved": editor.save(params["uri"])}
    editor.type("f", "by hand\n", 0)
    await editor.run()
    assert "+by hand" in model.last.text
    await editor.ask("turn/undo", turnId=turn["turnId"])
    assert editor.text("f") == "by hand\none\ntwo\n" and b"by hand" not in scratch.read("f")


@pytest.mark.parametrize("typed", ["mine\n", "# 😀\n"])
async def test_what_is_typed_while_the_editor_saves_is_the_users(editor, model, typed):
    def type_and_save(params):
        if typed not in editor.text("f"):
            editor.type("f", typed)
        return {"saved": editor.save(params["uri"])}

    editor.handlers["zagent/document/save"] = type_and_save
    await editor.start(options=BYPASS)
    model.script(EDIT, CAT)
    await editor.run()
    await editor.ask("turn/undo")
    assert editor.text("f") == f"one\ntwo\n{typed}"


async def test_a_clean_buffer_loses_to_a_newer_disk_and_is_reloaded(editor, model, scratch):
    await editor.start(options=BYPASS)
    editor.open("f")
    model.script(call("Bash", command="echo three >> f"), EDIT)
    await editor.run()
    assert editor.text("f") == scratch.read("f").decode() == "ONE\ntwo\nthree\n"


async def test_an_edit_in_a_conflict_is_refused_and_only_the_user_is_told_what_to_do(editor, model, scratch):
    await editor.start(options=BYPASS)
    editor.open("f")
    editor.type("f", "mine\n")
    await editor.session()
    scratch.write("f", "one\nnewer\n")
    model.script(call("Read", file_path="f"), EDIT)
    await editor.run()
    read, refusal = model.last.results
    assert "mine" in read and "Only the user can" in refusal and "reload" not in refusal
    assert "Save or reload it" in editor.seen("warning")[0]["message"]
    assert scratch.read("f") == b"one\nnewer\n" and editor.text("f") == "one\ntwo\nmine\n"


async def test_under_a_buffer_that_cannot_be_reloaded_the_file_is_edited_and_the_user_told_once(editor, model, scratch):
    await editor.start(features={"permission": True}, options=BYPASS)
    editor.open("f")
    second = call("Edit", file_path="f", old_string="two", new_string="TWO")
    model.script(call("Bash", command="echo three >> f"), EDIT, second)
    await editor.run()
    assert scratch.read("f") == b"ONE\nTWO\nthree\n" and editor.text("f") == "one\ntwo\n"
    assert ["Reload it" in warning["message"] for warning in editor.seen("warning")] == [True]


async def test_a_buffer_that_the_editor_could_not_decode_is_not_edited(editor, model, scratch):
    scratch.write("f", content := "one 中文\n".encode("gbk"))
    await editor.start(options=BYPASS)
    editor.open("f")
    model.script(call("Read", file_path="f"), EDIT)
    await editor.run()
    assert (
        "中文" in model.last.results[0] and "wrong encoding" in model.last.results[1] and scratch.read("f") == content
    )


async def test_a_buffer_is_found_under_the_name_of_a_link(editor, scratch):
    (scratch.root / "link").symlink_to("f")
    await editor.start(options=BYPASS)
    editor.open("link")
    editor.type("link", "mine\n")
    await editor.use("Edit", file_path="f", old_string="mine", new_string="ours")
    assert editor.text("link") == "one\ntwo\nours\n" and len(editor.buffers) == 1


async def test_move_and_delete_follow_a_clean_buffer_and_never_close_a_dirty_one(editor, scratch):
    await editor.start(options=BYPASS)
    editor.open("f")
    await editor.use("Move", file_path="f", new_path="g")
    assert not editor.buffers and scratch.read("g") == b"one\ntwo\n"
    editor.open("g")
    editor.type("g", "mine")
    assert "unsaved text" in (await editor.use("Delete", file_path="g"))["output"] and editor.text("g").endswith("mine")


async def test_a_buffer_that_was_edited_and_then_deleted_comes_back_with_its_bytes_and_mode(editor, model, scratch):
    path = scratch.write("f", content := b"one\r\ntwo\r\n")
    path.chmod(0o755)
    mode = path.stat().st_mode
    await editor.start(options=BYPASS)
    editor.open("f")
    model.script(EDIT, call("Delete", file_path="f"))
    turn = await editor.run()
    assert not path.exists()
    await editor.ask("turn/undo", turnId=turn["turnId"])
    assert scratch.read("f") == content and path.stat().st_mode == mode


async def test_an_edit_asks_alike_whether_its_file_is_in_focus_open_or_not(editor, model, scratch):
    scratch.write("hidden", "one\n"), scratch.write("closed", "one\n")
    await editor.start()
    editor.open("f"), editor.open("hidden")
    editor.notify("zagent/editor/focus", uri=(scratch.root / "f").as_uri())
    model.script(
        *(call("Edit", file_path=name, old_string="one", new_string="1") for name in ("f", "hidden", "closed"))
    )
    await editor.run()
    assert [(request["riskLevel"], "-one\n+1" in request["diff"]) for request in editor.asked()] == [
        ("medium", True)
    ] * 3
