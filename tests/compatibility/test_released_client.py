"""A client of the first release does all that it could do then.

With ZAGENT_TEST_PYTHON set to a Python that has that release installed, this tests the client instead.
"""

import os
import sys

import pytest

from tests.compatibility.client import FEATURES, ReleasedClient, methods_of, payloads_of, released
from tests.support.model_server import call, calls, fail, hold, say, until
from tests.support.peer import RpcError

LINE = {"start": {"line": 0, "character": 0}, "end": {"line": 0, "character": 3}}
SETTINGS = """
[context]
max_attempts = 1
min_retain_rounds = 0
[[hooks.UserPromptSubmit]]
hooks = [{ type = "command", command = "echo from a hook" }]
"""


async def edit_and_take_back(client, model, scratch):
    uri = client.open("a.py")
    client.notify("zagent/editor/focus", uri=uri, selection=LINE)
    model.script(
        say("", "A thought.", calls=[("Read", {"file_path": "a.py"})]),
        calls(
            call("Edit", file_path="a.py", old_string="one", new_string="two"),
            call("Write", file_path="b", content="b\n"),
        ),
        call("Move", file_path="b", new_path="c"),
        call("Bash", command="echo 'more = 1' >> a.py; echo out"),
        calls(call("Diagnostics", file_path="a.py"), call("Navigate", action="symbols", file_path="a.py")),
        call("TodoWrite", todos=[{"content": "Check", "status": "pending"}]),
        say("Edited."),
    )
    attachments = [{"uri": uri, "range": LINE}, {"name": "note", "text": "attached words"}]
    turn = await client.run("Edit it", attachments=attachments)
    assert (turn["status"], turn["text"]) == ("completed", "Edited.")
    assert not [result for result in client.seen("tool_finished") if result["isError"]]
    assert all(words in model.last.text for words in ("attached words", "from a hook", "a complaint", "a_symbol"))
    assert [asked["toolName"] for asked in client.asked()] == ["Edit", "Write", "Move", "Bash"]
    assert client.text("a.py") == "two = 1\nmore = 1\n" == scratch.read("a.py").decode()
    changed = (await client.ask("turn/changes", turnId=turn["turnId"]))["files"]
    assert [file["before"] for file in changed if file["path"].endswith("a.py")] == ["one = 1\n"]

    model.script(call("Write", file_path="d", content="d\n"))
    second = await client.run()
    preview = await client.ask("turn/undo", turnId=second["turnId"], dryRun=True)
    assert (preview["files"], preview["conflicts"], scratch.read("d")) == ([str(scratch.root / "d")], [], b"d\n")
    assert (await client.ask("turn/undo", turnId=second["turnId"]))["files"] == preview["files"]
    assert not (scratch.root / "d").exists()
    await client.ask("session/rewind", turnId=turn["turnId"], scope="both")
    assert not (scratch.root / "c").exists() and b"two" not in scratch.read("a.py")


async def deny_and_delegate(client, model, scratch):
    client.handlers["zagent/permission/request"] = lambda _: {"decision": "deny", "feedback": "Not that"}
    assert "Not that" in (await client.use("Bash", command="touch denied"))["output"]
    client.handlers["zagent/permission/request"] = lambda _: {"decision": "allowSession"}
    model.script(call("SendMessage", text="Halfway"), say("A report."), purpose="subagent")
    assert "A report." in (await client.use("Agent", description="Look", prompt="Look"))["output"]
    assert (await client.ask("session/configure", mode="plan"))["mode"] == "plan"
    await client.use("ExitPlanMode", plan="A plan")
    assert (await client.ask("session/configure"))["mode"] == "acceptEdits"
    assert not (scratch.root / "denied").exists()


async def steer_and_cancel(client, model):
    assert (await client.ask("turn/steer", text="early"))["rejected"] == "no_active_turn"
    first, second = hold(), hold()
    model.script(fail(503, headers={"Retry-After": "0"}), first, second)
    running = client.request("zagent/turn/run", sessionId=client.session_id, text="Wait")
    await first.reached()
    with pytest.raises(RpcError, match="-32803"):
        await client.run()
    queued = await client.ask("turn/steer", text="taken back")
    assert await client.ask("turn/withdraw", **queued) == {"withdrawn": True}
    await client.ask("turn/steer", text="and this", interrupt=True)
    await second.reached()
    assert "and this" in model.last.text and "taken back" not in model.last.text
    await client.ask("turn/cancel")
    assert (await running)["status"] == "cancelled"

    model.script(held := hold())
    running = client.request("zagent/turn/run", sessionId=client.session_id, text="Wait again")
    await held.reached()
    client.notify("$/cancelRequest", id=client.peer.last_id)
    assert (await running)["status"] == "cancelled"
    model.script(fail(401))
    assert (await client.run())["error"]["code"] == "auth"


async def compact(client, model, scratch):
    model.script(say("Many words. " * 500), say("Short."))
    await client.run(), await client.run("More", attachments=[{"path": "missing"}])
    model.script(fail(401), purpose="summary")
    assert (await client.ask("session/compact"))["state"] == "failed"
    assert (await client.ask("session/compact", instructions="Briefly", workDoneToken="t"))["state"] == "completed"
    assert [note["value"]["kind"] for note in client.notifications["$/progress"] if note["token"] == "t"][-1] == "end"
    await client.run("/clear")
    scratch.configure(SETTINGS.replace("[context]", "[context]\nwindow = 16000"))
    for number in range(12):
        scratch.write(f"long{number}", f"line of file {number}, which fills the window\n" * 120)
        model.script(call("Read", file_path=f"long{number}"))
    await client.run()
    assert (await client.ask("session/context"))["window"] == 16000


async def manage_sessions(client, model):
    model.documents["/v1/models"] = {"data": [{"id": "served"}]}
    assert await client.request("zagent/model/list", source="openai/") == {"models": ["served"]}
    assert "undo" in [command["name"] for command in (await client.ask("session/commands"))["commands"]]
    assert (await client.ask("session/files", query="a.p"))["paths"][0] == "a.py"
    fork = await client.ask("session/fork")
    await client.ask("session/close")
    events = [event for event in client.notifications["zagent/event"] if event["sessionId"] == client.session_id]
    assert [event["sequenceNumber"] for event in events] == list(range(1, len(events) + 1))
    listed = (await client.request("zagent/session/list"))["sessions"]
    assert {row["sessionId"] for row in listed} == {client.session_id, fork["sessionId"]}
    entries = (await client.ask("session/history"))["entries"]
    assert next(entry["text"] for entry in entries if entry["type"] == "user") == "Edit it"
    assert await client.ask("session/resume") == {"sessionId": client.session_id}
    with pytest.raises(RpcError, match="-32602"):
        await client.request("zagent/session/context", sessionId="ses_unknown")


async def test_every_released_method_and_event_keeps_its_shape_and_meaning(scratch, model):
    scratch.configure(SETTINGS)
    uri = scratch.write("a.py", "one = 1\n").as_uri()
    client = ReleasedClient(scratch, model)
    client.handlers |= {
        "zagent/editor/diagnostics": lambda _: {"diagnostics": [{"uri": uri, "range": LINE, "message": "a complaint"}]},
        "zagent/editor/navigate": lambda _: {"locations": [{"uri": uri, "range": LINE, "name": "a_symbol"}]},
    }
    await client.connect(os.environ.get("ZAGENT_TEST_PYTHON", sys.executable), FEATURES)
    try:
        assert client.initialize_result["capabilities"]["experimental"]["zagent"]["protocolVersion"] == 1
        await edit_and_take_back(client, model, scratch)
        await deny_and_delegate(client, model, scratch)
        await steer_and_cancel(client, model)
        await compact(client, model, scratch)
        await manage_sessions(client, model)
        await until(lambda: client.seen("session_resumed"))
    finally:
        await client.close()
    assert client.used == set(methods_of(released("protocol")))
    assert [kind for kind in payloads_of(released("protocol")) if not client.seen(kind)] == []
