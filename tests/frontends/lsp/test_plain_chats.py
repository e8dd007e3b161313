"""Several chat files at once, and the user's commands, tasks and retries in one."""

import os

import anyio

from tests.support.model_server import call, fail, hold, say, until
from tests.support.plain_user import PlainUser
from zagent_lsp.frontends.lsp.plain.chat_text import NEW_FILE
from zagent_lsp.frontends.uris import path_of


def notes(user):
    return [diagnostic["message"] for diagnostic in user.diagnostics(user.uri) if diagnostic["severity"] == 3]


async def test_a_chat_goes_on_while_the_user_is_in_another(user, editor, model, scratch):
    model.script(held := hold(call("Write", file_path="a", content="a\n")), other := hold(), last := hold())
    await user.send("The first")
    await held.reached()
    second = await PlainUser(editor).open_chat("new")
    await second.send("The second")
    await other.reached()
    held.release()
    await until(lambda: notes(second) == ["“The first”: waiting for you"])
    assert await second.titles(second.uri) == [
        "Send",
        "Stop the turn",
        "New chat",
        "Open chat: The first (waiting for you)",
    ]
    await second.is_told("zagent in “The first” asks: Write a")
    assert not editor.asked("window/showMessageRequest")
    await editor.command("zagent.cancel", "current")
    await second.sees("> Stopped.")

    await second.pick("Open chat", second.uri)
    await until(lambda: editor.asked("window/showDocument")[-1]["uri"] == user.uri)
    await user.pick("Allow: ", user.uri)
    await last.reached()
    editor.type(second.uri, "I type here")
    await second.titles(second.uri)
    last.release()
    await second.is_told("“The first” has finished.")
    assert notes(second) == ["“The first”: finished"] and scratch.read("a") == b"a\n"
    await user.titles(user.uri)
    await until(lambda: notes(second) == [])


async def test_a_session_from_the_terminal_opens_as_a_chat_file_and_is_retried_there(editor, model, scratch):
    model.script(fail(401, "Wrong key."), say("At last."))
    assert scratch.cli("run", "From outside").returncode == 1
    texts = {"ses_unused": NEW_FILE, "ses_drafted": f"{NEW_FILE}words"}
    old_files = [scratch.write(f".zagent/chat/{name}.zagent.md", text) for name, text in texts.items()]
    for path in old_files:
        os.utime(path, (0, 0))
    user = await PlainUser(await editor.start(None)).open_chat()
    assert [path.exists() for path in old_files] == [False, True]
    with anyio.fail_after(30):
        while "Open chat: From outside" not in await user.titles(user.uri):
            await anyio.sleep(0.05)
    await user.pick("Open chat", user.uri)
    user.uri = (await until(lambda: editor.asked("window/showDocument")[1:]))[0]["uri"]
    await user.sees("The code action Retry")

    assert (await user.titles(user.uri))[:2] == ["Retry the failed turn", "Send"]
    await user.pick("Retry", user.uri)
    await user.sees("At last.")
    assert model.last.text.count("From outside") == user.text.count("From outside") == 1


async def test_a_command_streams_into_the_file_and_a_task_is_shown_and_stopped(user, editor, model, scratch):
    await user.send(r"!printf '1%%\r9%%\n## You\nthr'; until [ -e go ]; do sleep 0.05; done; echo ee; false")
    await user.sees("## zagent\n\n    9%\n    \\## You\n\n## You")
    editor.save(user.uri)
    editor.shut(user.uri)
    editor.open(user.uri)
    scratch.write("go", "")
    await user.sees("## zagent\n\n    9%\n    \\## You\n    three\n    [Exit code 1]\n\n## You")

    model.script(call("Bash", command="sleep 600", run_in_background=True))
    await user.turn("Serve")
    assert notes(user) == ["In the background: sleep 600"]
    await user.pick("Stop task: sleep 600", user.uri)
    await user.sees("> The background task `sleep 600` has ended.")
    assert notes(user) == []


async def test_a_command_that_the_user_did_not_type_needs_a_second_send(user, editor, model, scratch):
    async def is_held_back(chat, count):
        await chat.pick("Send", chat.uri)
        messages = editor.notifications["window/showMessage"]
        await until(lambda: sum("was not typed here" in shown["message"] for shown in messages) == count)
        return chat.draft == "!touch ran" and not (scratch.root / "ran").exists()

    await editor.command("zagent.ask", "!touch ran")
    await editor.wait_for("turn_completed")
    await user.sees("done")
    path_of(user.uri).write_text(f"{editor.text(user.uri)}!touch ran")
    editor.reload(user.uri)
    assert await is_held_back(user, 1)

    cloned = PlainUser(editor)
    cloned.uri = editor.open(scratch.write("notes.zagent.md", "## You\n\n!touch ran\n").name)
    assert await is_held_back(cloned, 2)

    edited = PlainUser(editor)
    edited.uri = editor.open(scratch.write("other.zagent.md", "## You\n\nhello\n").name)
    await editor.session(mode="acceptEdits")
    assert not (await editor.use("Edit", file_path="other.zagent.md", old_string="hello", new_string="!touch ran"))[
        "isError"
    ]
    assert await is_held_back(edited, 3)
    await edited.pick("Send", edited.uri)
    await until((scratch.root / "ran").exists)
