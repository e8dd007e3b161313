"""Chats that go on while the user looks at another, their background tasks, and the list of them."""

import os
import time

from tests.support.lsp_client import PLUGIN
from tests.support.model_server import call, fail, hold, say, until
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.history.store import Store


def states(editor, session_id):
    return [state for state in editor.notifications["zagent/session/state"] if state["sessionId"] == session_id]


async def alert(editor, session_id, kind):
    def alerts():
        return [s["alert"] for s in states(editor, session_id) if s.get("alert", {}).get("kind") == kind]

    return (await until(alerts))[-1]["message"]


async def labels(editor):
    return {row["title"]: row.get("label") for row in (await editor.request("zagent/session/list"))["sessions"]}


async def test_a_chat_that_is_left_goes_on_and_tells_when_it_waits_and_ends(editor, model):
    await editor.start(PLUGIN | {"questions": True})
    first = await editor.session()
    model.script(held := hold(call("Write", file_path="a.txt", content="a\n")), fail(401, "Wrong key."))
    await editor.ask("session/subscribe")
    await editor.ask("session/send", text="Write\n a file")
    await held.reached()
    assert await editor.ask("session/leave") == {"open": True}
    shown = len(editor.notifications["zagent/transcript"])

    second = await editor.session(mode="plan")
    await editor.run("A second question")
    assert (await alert(editor, second, "failed")).startswith("“A second question” failed: ")
    assert await labels(editor) == {"Write a file": "running", "A second question": None}
    assert await editor.ask("session/leave") == {"open": False}
    assert states(editor, second)[-1]["state"] == "closed"
    assert await editor.ask("session/leave") == {"open": False}

    editor.session_id = first
    held.release()
    assert await alert(editor, first, "waiting") == "“Write a file” waits for you: Write a.txt"
    assert (await labels(editor))["Write a file"] == "waiting for you"
    assert len(editor.notifications["zagent/transcript"]) == shown
    question = (await editor.ask("session/subscribe"))["items"][-1]
    model.script(say("Done"))
    answering = editor.request("zagent/question/answer", sessionId=first, questionId=question["id"], optionId="allow")
    assert await editor.ask("session/leave") == {"open": True}
    await answering

    assert await alert(editor, first, "finished") == "“Write a file” has finished."
    assert (states(editor, first)[-1]["unseen"], (await labels(editor))["Write a file"]) == ("completed", "finished")
    await editor.ask("session/subscribe")
    assert states(editor, first)[-1] == {"sessionId": first, "title": "Write a file", "state": "idle"}


async def test_a_background_task_keeps_its_chat_open_and_is_stopped_by_request(editor, model):
    await editor.start()
    await editor.use("Bash", command="sleep 600", run_in_background=True)
    (task,) = (await editor.ask("session/subscribe"))["status"]["tasks"]
    assert (task["description"], task["kind"], task["startedAt"][-1]) == ("sleep 600", "command", "Z")
    assert await editor.ask("session/leave") == {"open": True}
    assert await labels(editor) == {"go": "1 task"}

    assert await editor.ask("task/stop", taskId=task["taskId"]) == {"stopped": True}
    assert await editor.ask("task/stop", taskId=task["taskId"]) == {"stopped": False}
    assert await editor.ask("task/stop", taskId="other") == {"stopped": False}
    assert await labels(editor) == {"go": None}
    await editor.run()
    assert model.last.text.count("(sleep 600) ended: the user stopped it") == 1


async def test_a_chat_with_no_turn_keeps_its_mode_is_not_listed_and_goes_in_time(agent, scratch):
    used, unused, held_open = await agent.start(), await agent.start(mode="plan"), await agent.start(mode="plan")
    await used.start_turn("hello").result()
    for session in (used, unused):
        await agent.app.close_session(session.id)
    assert {row.session_id for row in (await agent.app.list_sessions()).sessions} == {used.id, held_open.id}
    assert (await agent.app.resume_session(unused.id)).mode == "plan"
    await agent.app.close_session(unused.id)

    store, long_ago = Store(AppDirs.of(scratch.env)), time.time() - 4 * 86_400
    recent = store.create(scratch.root)
    recent.close()
    for session in (used, unused, held_open):
        os.utime(store.find(session.id), (long_ago, long_ago))
    store.delete_unused(scratch.root)
    assert {path.stem for path in store.root.glob("*/*.jsonl")} == {used.id, held_open.id, recent.path.stem}
