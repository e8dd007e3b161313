"""Batches, choices and edited plans over real stdio: for a plugin, a released client and an editor with no plugin."""

import asyncio

import pytest
from pygls.exceptions import JsonRpcException

from tests.support.lsp_client import PLUGIN
from tests.support.model_server import call, calls, say, until
from tests.support.plain_user import PlainUser

MESSAGE = "window/showMessageRequest"
WRITES = calls(*(call("Write", file_path=f"{name}.txt", content=f"{name}\n") for name in "abc"))
STORE = {"question": "Which store?", "options": [{"label": "SQLite", "description": "One file"}, {"label": "Redis"}]}
EXTRAS = {"question": "Which extras?", "multiSelect": True, "options": ["Cache", "Logs", "Metrics"]}
ASK = call("AskUserQuestion", questions=[STORE, EXTRAS, {"question": "What name?\n## You"}])
PLAN = call("ExitPlanMode", plan="1. Read")


def written(scratch):
    return "".join(sorted(path.stem for path in scratch.root.glob("*.txt")))


async def test_a_plugin_answers_each_kind_and_a_misfit_leaves_the_question_waiting(editor, model, scratch):
    await editor.start(PLUGIN | {"questions": True})
    await editor.session(mode="plan")
    model.script(ASK, PLAN, WRITES, call("Bash", command="touch made"))
    await editor.ask("session/send", text="go")

    async def answer(number, misfits, **params):
        asked = {"questionId": (await editor.wait_for("permission_requested", number))["requestId"]}
        for message, misfit in misfits.items():
            with pytest.raises(JsonRpcException, match=message):
                await editor.ask("question/answer", optionId="allow", **asked, **misfit)
        await editor.ask("question/answer", optionId="allow", **asked, **params)

    misfits = {
        "Pick an option": {},
        "one entry for each": {"answers": [{"selected": [0]}]},
        "counts from 0": {"answers": [{"selected": [-1]}, {}, {}]},
        "only one option": {"answers": [{"selected": [0, 1]}, {}, {}]},
        "Only a plan": {"plan": "x"},
    }
    await answer(1, misfits, answers=[{"selected": [1]}, {}, {"text": "pear"}])
    await answer(2, {"plan is empty": {"plan": " "}}, plan="1. Read\n2. Test")
    await answer(3, {"can leave out": {"exclude": ["b.txt"]}}, exclude=[str(scratch.root / "b.txt")])

    # The answer and the stop arrive together.
    request_id = (await editor.wait_for("permission_requested", 4))["requestId"]
    await asyncio.gather(
        editor.ask("question/answer", questionId=request_id, optionId="deny", feedback="No commands"),
        editor.ask("turn/cancel"),
    )
    await editor.wait_for("turn_completed")
    await editor.run()

    assert written(scratch) == "ac" and editor.asked() == []
    assert all(words in model.last.text for words in ("→ Redis", "→ pear", "2. Test", "out b.txt", "No commands"))


@pytest.mark.parametrize(("features", "method"), [(PLUGIN, "zagent/permission/request"), (None, MESSAGE)])
async def test_a_released_client_gets_one_request_a_call_and_no_choices(editor, model, scratch, features, method):
    await editor.start(features)
    model.script(WRITES)
    await editor.run()

    released = {"requestId", "sessionId", "toolCallId", "toolName", "riskLevel", "reason", "input", "title", "diff"}
    assert all(set(asked) == released | {"suggestedRule", "routine"} for asked in editor.seen("permission_requested"))
    assert len(editor.asked(method)) == 3 and written(scratch) == "abc"
    assert "AskUserQuestion" not in model.last.tools


async def test_with_no_plugin_code_actions_and_the_draft_answer_each_kind(editor, model, scratch):
    user = await PlainUser(await editor.start(None)).open_chat()
    editor.handlers[MESSAGE] = lambda params: params["actions"][-1]
    await user.turn("/mode plan")
    model.script(ASK, PLAN, WRITES, call("Bash", command="touch made"), say("Finished."))
    await user.send("go")

    async def asks(words):
        await until(lambda: any(words in shown["message"] for shown in user.diagnostics(user.uri)))

    await asks("(1 of 3): Which store?")
    assert "1. SQLite — One file\n2. Redis" in user.text and editor.asked(MESSAGE) == []
    outdated = (await user.actions(user.uri))[0]["command"]
    await user.send("2")
    await asks("Which extras?")
    with pytest.raises(JsonRpcException, match="no longer waiting"):
        await editor.command(outdated["command"], *outdated["arguments"])
    for title in ("[ ] Cache", "[ ] Logs", "[ ] Metrics", "[x] Logs", "Done choosing"):
        await user.pick(title, user.uri)
    await user.send("pear")

    await asks("Approve the plan")
    await user.pick("Edit the plan", user.uri)
    plan = await until(lambda: next((uri for uri in editor.buffers if "/plan-" in uri), None))
    editor.type(plan, "2. Test\n")
    await user.pick("Allow", plan)

    await asks("Change 3 files")
    for title in ("Leave out: a.txt", "Leave out: b.txt", "Put back: a.txt", "Allow: Change 3 files, except 1"):
        await user.pick(title, user.uri)

    await until(lambda: len(editor.asked(MESSAGE)) == 3)
    await user.sees("Finished.")
    assert written(scratch) == "ac" and "> Allowed. Left out: b.txt." in user.text and user.text.count("+c\n") == 1
    answers = (
        "> Which store?\n> → Redis\n> \n> Which extras?\n> → Cache, Metrics\n> \n> What name?\n> \\## You\n> → pear"
    )
    assert answers in user.text and user.draft == ""
    assert "replaces yours:\n\n1. Read\n2. Test" in model.last.text

    editor.handlers[MESSAGE] = lambda _: asyncio.Future()
    model.script(call("Write", file_path="d.txt", content="d"))
    await user.send("more")
    await until(lambda: len(editor.asked(MESSAGE)) == 4)
    editor.type(user.uri, "Name it e")
    await user.pick("Deny with my message", user.uri)
    await editor.wait_for("turn_completed", 3)
    assert "They said: Name it e" in model.last.results[-1] and user.draft == ""

    model.script(call("Write", file_path="e.txt", content="e"), ASK)
    await user.send("again")
    await until(lambda: len(editor.asked(MESSAGE)) == 5)
    await user.send("/mode acceptEdits")
    await asks("(1 of 3)")
    await user.send("Whatever is cheapest")
    await asks("(2 of 3)")
    await user.pick("Stop the turn", user.uri)
    await user.sees("> → Whatever is cheapest")
    assert written(scratch) == "ace"
