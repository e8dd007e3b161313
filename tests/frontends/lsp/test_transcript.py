"""The transcript over real stdio."""

import jsonschema
import pytest
from pygls.exceptions import JsonRpcException

from tests.support.chat_view import ChatView
from tests.support.lsp_client import PLUGIN
from tests.support.model_server import call, say, until
from zagent_lsp.frontends.lsp.schema import protocol_schema


async def subscribe(editor, **params):
    """Returns a function that gives the view with all changes so far."""
    view = ChatView()
    view.start(await editor.ask("session/subscribe", **params))

    def current():
        for changed in editor.notifications["zagent/transcript"][:]:
            if changed["revision"] > view.revision:
                view.apply(changed)
        return view

    return current


async def test_a_client_that_only_draws_plays_a_turn_and_gets_the_same_list_after_a_restart(editor, model, scratch):
    await editor.start(PLUGIN | {"questions": True})
    view = await subscribe(editor, events=["turn_completed"])
    model.script(call("Bash", command="touch made"), say("Not made."))
    lines = {"path": "a.txt", "lines": {"first": 2, "last": 2}, "text": "two"}
    sent = await editor.ask("session/send", text="go", attachments=[lines])
    (question,) = await until(lambda: view().of_kind("question"))
    with pytest.raises(JsonRpcException, match="It has: allow, "):
        await editor.ask("question/answer", questionId=question["id"], optionId="yes")
    await editor.ask("question/answer", questionId=question["id"], optionId="deny", feedback="Leave it.")
    await editor.wait_for("turn_completed")

    assert question["subject"] == {"text": "touch made", "language": "sh"}
    assert (view().items[-1]["turnId"], view().of_kind("tool")[0]["status"]) == (sent["turnId"], "denied")
    assert view().items[0]["attachments"][0]["name"] == "a.txt:2-2"
    assert "Leave it." in model.last.text
    assert (editor.asked(), editor.seen("text_delta")) == ([], [])
    validator = jsonschema.Draft202012Validator(protocol_schema() | {"$ref": "#/$defs/TranscriptChanged"})
    for changed in editor.notifications["zagent/transcript"]:
        validator.validate(changed)

    session_id, items = await editor.session(), view().items
    await editor.close()
    await editor.start()
    await editor.request("zagent/session/resume", sessionId=session_id)
    assert (await editor.request("zagent/session/subscribe", sessionId=session_id))["items"] == items


async def test_subscribing_twice_doubles_nothing_and_events_still_come(editor):
    await editor.start()
    await subscribe(editor)
    view = await subscribe(editor, skipEvents=["text_delta"])
    await editor.run("go")
    revisions = [changed["revision"] for changed in editor.notifications["zagent/transcript"]]

    assert len(revisions) == len(set(revisions))
    assert view().outline == [("prompt", "go"), ("text", "done"), ("turnEnd", "")]
    assert (len(editor.seen("usage")), editor.seen("text_delta")) == (1, [])


async def test_every_mention_that_the_server_offers_attaches_its_file(editor, model, scratch):
    names = ["plain.py", "a b.py", "报告（终）.md", "~home", "tick`s", "(x),y"]
    for number, name in enumerate(names):
        scratch.write(name, f"content {number}\n")
    await editor.start()
    found = await editor.ask("session/files", query="")
    await editor.run(" ".join(found["mentions"]))

    assert [name for number, name in enumerate(names) if f"content {number}" not in model.last.text] == []
    lines = {"first": 1, "last": 2}
    assert await editor.ask("session/mention", uri=editor.uri("a b.py"), lines=lines) == {"text": '@"a b.py:1-2"'}
    assert await editor.ask("session/mention", path='a "b".py') == {}
