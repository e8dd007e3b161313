"""Questions in an editor with no plugin: by message, by diagnostic and by command."""

import asyncio

import pytest
from pygls.exceptions import JsonRpcException

from tests.support.model_server import call, hold, until
from tests.support.plain_user import PlainUser

MESSAGE = "window/showMessageRequest"
TOUCH = call("Bash", command="touch made")


async def test_all_of_the_command_and_the_diff_is_in_the_chat_before_the_question(user, editor, model, scratch):
    command = f"touch made # {'x' * 5000}\n# You cannot see this in a toast \x1b[2K"
    content = "".join(f"line {number}\n" for number in range(24_000))
    model.script(call("Bash", command=command), call("Write", file_path="a.txt", content=content))
    shown = []
    editor.handlers[MESSAGE] = lambda params: shown.append(user.text) or params["actions"][1]

    await user.turn("go")

    assert command.replace("\x1b", "\\x1b") in shown[0]
    assert content.replace("line", "+line") in shown[1]
    first = editor.asked(MESSAGE)[0]
    assert [action["title"] for action in editor.asked(MESSAGE)[1]["actions"]] == ["Deny", "Allow", "Always allow"]
    assert first["message"].startswith("zagent asks: Run touch made")
    assert first["message"].isprintable()
    assert editor.asked(MESSAGE)[1]["message"] == "zagent asks: Write a.txt — “Always allow” covers Edit(/a.txt)"
    assert scratch.read("a.txt").decode() == content
    await user.sees("done")
    assert user.text.count("+line 12000") == 1


async def test_a_dismissed_failed_or_odd_answer_denies(user, editor, model, scratch):
    def broken(_):
        raise JsonRpcException("no", -32603)

    for handler in (lambda _: None, lambda _: {"title": "Yes"}, lambda _: "Allow", broken):
        editor.handlers[MESSAGE] = handler
        model.script(TOUCH)
        await user.turn("go")
    assert len(editor.seen("permission_denied")) == 4
    assert not (scratch.root / "made").exists()


async def test_without_messages_a_diagnostic_asks_in_the_chat_and_where_the_user_works(user, editor, model, scratch):
    editor.handlers[MESSAGE] = None
    editor.open("a.py", "one\ntwo\n")
    editor.type("a.py", "!", 5)
    model.script(TOUCH, TOUCH, TOUCH)
    await user.send("go")

    (question,) = await until(lambda: user.diagnostics("a.py"))
    assert "touch made" in question["message"]
    assert question["range"]["start"]["line"] == 1
    await until(lambda: user.diagnostics(user.uri))
    assert [title.split(":")[0] for title in await user.titles("a.py", diagnostics=[question])] == [
        "Allow",
        "Deny",
        "Always allow",
    ]
    editor.open("b.py", "")
    await until(lambda: user.diagnostics("b.py") and not user.diagnostics("a.py"))

    await user.pick("Deny", "b.py")
    await editor.wait_for("permission_requested", 2)
    assert not (scratch.root / "made").exists()
    with pytest.raises(JsonRpcException, match="no longer waiting"):
        await editor.command("zagent.allow", question["code"])
    await user.pick("Always allow", user.uri)
    await editor.wait_for("turn_completed")

    assert (scratch.root / "made").exists()
    assert len(editor.seen("permission_requested")) == 2
    assert user.diagnostics("b.py") == user.diagnostics(user.uri) == []


async def test_a_command_answers_a_message_that_the_editor_never_does(user, editor, model, scratch):
    editor.handlers[MESSAGE] = lambda _: asyncio.Future()
    model.script(TOUCH)
    await user.send("go")
    await until(lambda: editor.asked(MESSAGE))
    assert (await user.titles(user.uri))[0].startswith("Allow")
    editor.type(user.uri, "a draft")
    assert (await user.titles(user.uri))[0] == "Send"

    await editor.command("zagent.allow")

    await user.sees("> Allowed.")
    await editor.wait_for("turn_completed")
    assert (scratch.root / "made").exists()


async def test_an_answer_with_no_id_is_refused_when_two_wait(user, editor, model):
    editor.handlers[MESSAGE] = None
    model.script(TOUCH, TOUCH)
    await user.send("one")
    await editor.wait_for("permission_requested")
    await (await PlainUser(editor).open_chat("new")).send("two")
    await editor.wait_for("permission_requested", 2)
    # Within a chat, the key would answer that chat's question.
    editor.open("a.py", "")

    with pytest.raises(JsonRpcException, match="2 requests are waiting"):
        await editor.command("zagent.allow")
    await editor.command("zagent.cancel")
    await editor.wait_for("turn_completed", 2)
    assert not any(title.startswith(("Allow", "Deny")) for title in await user.titles(user.uri))


async def test_an_answer_with_no_id_leaves_another_chat_s_question_alone(user, editor, model):
    editor.handlers[MESSAGE] = None
    model.script(TOUCH)
    await user.send("one")
    await editor.wait_for("permission_requested")
    await (await PlainUser(editor).open_chat("new")).send("/help")
    await editor.wait_for("turn_completed")

    with pytest.raises(JsonRpcException, match="Nothing waits in this chat"):
        await editor.command("zagent.allow")


async def test_a_closed_chat_is_opened_to_show_the_question(user, editor, model):
    shown = []
    editor.handlers[MESSAGE] = lambda params: shown.append(user.text)
    model.script(held := hold(TOUCH))
    await user.send("go")
    await held.reached()
    editor.shut(user.uri)
    await editor.request("zagent/session/list")
    held.release()
    await editor.wait_for("turn_completed")

    assert shown[0].count("```sh\ntouch made\n```") == 1
    assert editor.asked("window/showDocument")[-1]["takeFocus"] is False


async def test_a_command_waits_until_the_user_saves_the_edited_buffer(user, editor, model, scratch):
    scratch.write("a.txt", "old\n")
    editor.open("a.txt")
    editor.handlers[MESSAGE] = lambda params: asyncio.Future() if "Save" in params["message"] else params["actions"][1]
    edit = call("Edit", file_path="a.txt", old_string="old", new_string="new")
    model.script(call("Read", file_path="a.txt"), edit, call("Bash", command="cat a.txt"))
    await user.send("go")
    await user.sees("Save these files")

    editor.save("a.txt")

    await editor.wait_for("turn_completed")
    assert model.last.results[-1] == "new"
