"""Turns over real stdio, as an editor with a plugin drives them."""

import asyncio
import json
from pathlib import Path

import jsonschema
import pytest
from pygls.exceptions import JsonRpcException

from tests.support.model_server import call, fail, hold, say, until
from zagent_lsp.frontends.lsp.schema import protocol_schema

SCHEMA = Path(__file__).parents[3] / "docs/protocol.schema.json"


def test_the_committed_schema_is_that_of_the_types():
    assert json.loads(SCHEMA.read_text()) == json.loads(json.dumps(protocol_schema()))


async def test_a_turn_reads_the_unsaved_buffer_asks_edits_and_runs_a_command(editor, model, scratch):
    scratch.write("a.py", "x = 1\n")
    await editor.start()
    editor.open("a.py")
    editor.type("a.py", "y = 2\n")
    edit = call("Edit", file_path="a.py", old_string="x = 1", new_string="x = 3")
    model.script(call("Read", file_path="a.py"), edit, call("Bash", command="sh -c 'cat a.py'"), say("All done."))

    result = await editor.run("Change x")

    assert (result["status"], result["text"]) == ("completed", "All done.")
    assert editor.initialize_result["capabilities"]["experimental"] == {"zagent": {"protocolVersion": 1}}
    assert model.last.results[0] == "1\tx = 1\n2\ty = 2"
    assert model.last.results[2] == "x = 3\ny = 2"
    assert [asked["toolName"] for asked in editor.asked()] == ["Edit", "Bash", "Save"]
    assert "-x = 1\n+x = 3\n" in editor.asked()[0]["diff"]
    (change,) = editor.asked("workspace/applyEdit")[0]["edit"]["documentChanges"]
    assert (change["textDocument"]["version"], [edit["newText"] for edit in change["edits"]]) == (2, ["3"])
    events = editor.notifications["zagent/event"]
    assert [event["sequenceNumber"] for event in events] == list(range(1, len(events) + 1))
    assert events[-1]["type"] == "turn_completed"
    validator = jsonschema.Draft202012Validator(protocol_schema() | {"$ref": "#/$defs/Event"})
    for event in events:
        validator.validate(event)
    assert len(model.requests[0].raw) < 10_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
async def test_edits_land_in_every_position_encoding(editor, scratch, encoding):
    scratch.write("a.txt", "a\x0cb\u2028c\r\né😀z\r\n")
    await editor.start(encoding=encoding)
    editor.open("a.txt")
    editor.type("a.txt", "!", 9)
    await editor.use("Edit", file_path="a.txt", old_string="!z\n", new_string="!Z\n中\n")
    assert editor.text("a.txt") == "a\x0cb\u2028c\r\né😀!Z\r\n中\r\n"


async def test_a_session_is_listed_resumed_and_paged_after_a_restart(editor, model):
    await editor.start()
    await editor.run("First   prompt")
    await editor.close()
    await editor.start()

    (listed,) = (await editor.request("zagent/session/list"))["sessions"]
    entries = (await editor.ask("session/history"))["entries"]
    await editor.ask("session/resume")
    await editor.run("Second")

    assert (listed["sessionId"], listed["title"]) == (editor.session_id, "First prompt")
    assert [entry["text"] for entry in entries if entry["type"] == "user"] == ["First   prompt"]
    assert model.requests[1].raw.startswith(model.requests[0].raw[:-2])


async def test_sessions_run_at_once_and_each_takes_one_turn(editor, model):
    await editor.start()
    model.script(held := hold(say("slow")))
    slow = asyncio.ensure_future(editor.run())
    await held.reached()
    with pytest.raises(JsonRpcException, match="already running"):
        await editor.run()
    await editor.session(mode="plan")
    assert (await editor.run())["text"] == "done"
    held.release()
    assert (await slow)["text"] == "slow"


async def test_cancel_request_cancels_the_turn_and_still_answers(editor, model):
    await editor.start()
    model.script(held := hold(after="So far"))
    params = {"sessionId": await editor.session(), "text": "go"}
    running = editor.client.protocol.send_request_async("zagent/turn/run", params, "the-run")
    await editor.wait_for("text_delta")
    editor.notify("$/cancelRequest", id="the-run")
    assert (await running)["status"] == "cancelled"
    await until(held.hung_up.is_set)


async def test_steering_is_queued_withdrawn_and_drained(editor, model):
    await editor.start()
    assert await editor.ask("turn/steer", text="x") == {"rejected": "no_active_turn"}
    model.script(held := hold())
    running = asyncio.ensure_future(editor.run())
    await held.reached()
    kept, dropped = [
        (await editor.ask("turn/steer", text=text))["pendingInputId"] for text in ("use tabs", "never mind")
    ]
    assert await editor.ask("turn/withdraw", pendingInputId=dropped) == {"withdrawn": True}
    held.release()
    await running
    assert await editor.ask("turn/withdraw", pendingInputId=kept) == {"withdrawn": False}
    assert "use tabs" in model.last.text and "never mind" not in model.last.text


@pytest.mark.parametrize("token", [None, "mine"])
async def test_compaction_is_one_progress(editor, token):
    await editor.start(options={"context": {"min_retain_rounds": 1}})
    await editor.run("one")
    await editor.run("two")
    result = await editor.ask("session/compact", workDoneToken=token)
    reports = editor.notifications["$/progress"]
    kinds = [report["value"]["kind"] for report in reports]
    percentages = [report["value"]["percentage"] for report in reports[:-1]]
    assert result["state"] == "completed"
    assert (kinds[0], set(kinds[1:-1]), kinds[-1]) == ("begin", {"report"}, "end")
    assert percentages == sorted(percentages) and percentages[-1] == 100
    assert {report["token"] for report in reports} == {
        token or editor.asked("window/workDoneProgress/create")[0]["token"]
    }


async def test_cancelling_the_progress_interrupts_the_compaction(editor, model):
    await editor.start(options={"context": {"min_retain_rounds": 0}})
    await editor.run("one")
    model.script(held := hold(), purpose="summary")
    compacting = asyncio.ensure_future(editor.ask("session/compact", workDoneToken=7))
    await held.reached()
    editor.notify("window/workDoneProgress/cancel", token=7)
    assert (await compacting)["state"] == "interrupted"
    await editor.run("two")
    assert [message["role"] for message in model.last.messages] == ["system", "user", "assistant", "user"]


@pytest.mark.parametrize(("pick", "made"), [(0, False), (1, True), (None, False)])
async def test_a_client_without_the_prompt_is_asked_with_a_message(editor, scratch, pick, made):
    editor.handlers["window/showMessageRequest"] = lambda params: None if pick is None else params["actions"][pick]
    await editor.start(features=None)
    await editor.use("Bash", command="touch M")
    (asked,) = editor.asked("window/showMessageRequest")
    assert [action["title"] for action in asked["actions"]] == ["Deny", "Allow", "Always allow"]
    assert "touch M" in asked["message"]
    assert (scratch.root / "M").exists() == made


async def test_a_command_answers_a_prompt_that_the_client_never_does(editor, model, scratch):
    editor.handlers["zagent/permission/request"] = lambda _: asyncio.Future()
    await editor.start()
    model.script(call("Bash", command="touch M"))
    running = asyncio.ensure_future(editor.run())
    await editor.wait_for("permission_requested")
    await editor.command("zagent.allow")
    await running
    assert (scratch.root / "M").exists()


async def test_editor_settings_apply_and_rules_add_up(editor):
    editor.handlers["workspace/configuration"] = lambda _: [
        {"mode": "plan", "permissions": {"deny": ["Grep"]}, "moed": 1}
    ]
    await editor.start(
        options={"mode": "acceptEdits", "permissions": {"deny": ["Glob"]}}, workspace={"configuration": True}
    )
    await editor.run()
    assert (await editor.ask("session/configure"))["mode"] == "plan"
    assert not {"Grep", "Glob"} & set(editor.model.last.tools)
    assert "editor settings: unknown key `moed`" in editor.seen("warning")[0]["message"]


async def test_the_focus_and_attachments_reach_the_model(editor, model, scratch):
    scratch.write("a.py", "one\ntwo\nthree\n")
    await editor.start()
    second_line = {"start": {"line": 1, "character": 0}, "end": {"line": 2, "character": 0}}
    editor.notify("zagent/editor/focus", uri=editor.uri("a.py"), selection=second_line)
    await editor.run(attachments=[{"name": "log", "text": "boom"}, {"data": "iVBORw0KGgo=", "mediaType": "image/png"}])
    assert "a.py, with lines 2-2 selected:\n2\ttwo" in model.last.text and "boom" in model.last.text
    assert b"data:image/png;base64,iVBORw0KGgo=" in model.last.raw


async def test_a_mode_or_model_that_the_settings_change_is_announced(editor, scratch):
    await editor.start()
    await editor.run()
    scratch.configure('mode = "acceptEdits"')
    await editor.run()
    editor.notify("workspace/didChangeConfiguration", settings={"zagent": {"model": "other"}})
    await editor.run()
    scratch.configure('mode = "acceptEdits"\noutput_style = "explanatory"')
    await editor.run()
    assert editor.seen("session_configured") == [{"mode": "acceptEdits", "model": name} for name in ("mock", "other")]


async def test_null_in_an_answer_stands_for_a_field_left_out(editor):
    start = {"line": 0, "character": 0}
    found = {"uri": editor.uri("a.py"), "range": {"start": start, "end": start}, "message": "Wrong.", "severity": None}
    editor.handlers["zagent/editor/diagnostics"] = lambda _: {"diagnostics": [found]}
    await editor.start({"diagnostics": True})
    finished = await editor.use("Diagnostics")
    assert not finished["isError"] and "Wrong." in finished["output"]


async def test_an_empty_attachment_is_called_empty(editor, model, scratch):
    scratch.write("blank.py", "")
    (scratch.root / "bare").mkdir()
    await editor.start()
    await editor.run(attachments=[{"name": "output", "text": ""}, {"path": "blank.py"}, {"path": "bare"}])
    assert "[It is empty.]" in model.last.text and "no longer applies" not in model.last.text


async def test_an_overflow_has_one_code_whoever_finds_it(editor, model):
    model.always(fail(413, "Prompt is too long"))
    await editor.start()
    assert (await editor.run())["error"]["code"] == "context_overflow"
