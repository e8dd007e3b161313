"""Sessions and turns over ACP, through a real process. A process takes seconds to start, so each test covers much."""

import base64
import json
import re
import sys
from pathlib import Path

import anyio
import pytest

from tests.support.acp_client import EVERYTHING, AcpError, schema_errors
from tests.support.model_server import call, calls, fail, hold, say, until
from tests.support.scratch import is_alive

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n").decode()
MCP_SERVER = str(Path(__file__).parents[2] / "support/hand_written_mcp_server.py")


def current(options):
    return {option["id"]: option["currentValue"] for option in options}


def shown(tool_call):
    return "".join(block["content"]["text"] for block in tool_call["content"] if block["type"] == "content")


async def test_a_conversation_is_shown_configured_listed_and_loaded(client, model, scratch):
    scratch.configure('[models.mock]\nreasoning_effort = "low"\n[models.other]\n[permissions]\ndeny = ["Read(hidden)"]')
    path, hidden = scratch.write("a.txt", "one\ntwo\n"), scratch.write("hidden", "no")
    assert (await client.start("other", {}))["agentCapabilities"]["loadSession"]
    opened = await client.open()
    assert not client.updates(), "the client does not know the session before the response"
    assert current(opened["configOptions"]) == {"mode": "default", "model": "mock", "effort": "default"}
    commands = (await until(lambda: client.updates("available_commands_update")))[0]["availableCommands"]
    assert {"compact", "undo"} <= {command["name"] for command in commands}

    todos = [{"content": "Edit it", "status": "in_progress"}]
    edit = call("Edit", file_path="a.txt", old_string="two", new_string="2")
    model.script(
        calls(call("TodoWrite", todos=todos), call("Read", file_path="a.txt"), text="Looking."),
        edit,
        call("Bash", command="touch made"),
        call("Agent", description="Look around", prompt="Look"),
        say("All done.", "A thought"),
    )
    model.script(call("Glob", pattern="*.txt"), say("One file."), purpose="subagent")
    client.answers = ["allow", "deny"]
    result = await client.prompt(
        "Change ",
        {"type": "resource_link", "name": "a.txt", "uri": f"{path.as_uri()}#L1:1"},
        " as in ",
        {"type": "resource", "resource": {"uri": "zed:///notes", "text": "embedded words"}},
        {"type": "resource", "resource": {"uri": hidden.as_uri(), "text": "forbidden words"}},
        {"type": "image", "mimeType": "image/png", "data": PNG},
    )
    assert result == {"stopReason": "end_turn"}
    first = model.sent()[0]
    assert "Change `a.txt:1-1` as in `zed:///notes`" in first.text and "embedded words" in first.text
    assert PNG in first.raw.decode() and "forbidden words" not in first.text
    assert first.body["reasoning_effort"] == "low" and "AskUserQuestion" not in first.tools
    assert client.text().endswith("Looking.All done.") and "**Warning:** hidden is not attached" in client.text()
    assert client.text("agent_thought_chunk") == "A thought"
    live = client.calls()
    assert [(c["kind"], c["status"]) for c in live] == [
        ("think", "completed"),
        ("read", "completed"),
        ("edit", "completed"),
        ("execute", "failed"),
        ("think", "completed"),
    ]
    diff = {"type": "diff", "path": str(path), "oldText": "one\ntwo\n", "newText": "one\n2\n"}
    assert live[2]["content"] == [diff] == client.asked()[0]["toolCall"]["content"][:1]
    assert live[2]["locations"] == [{"path": str(path), "line": 1}]
    assert "Glob" in shown(live[4]) and "One file." in shown(live[4])
    assert scratch.read("a.txt") == b"one\n2\n" and not (scratch.root / "made").exists()
    assert client.updates("plan")[0]["entries"] == [todos[0] | {"priority": "medium"}]
    assert 0 < client.updates("usage_update")[-1]["used"] < client.updates("usage_update")[-1]["size"]
    assert client.updates("session_info_update")[0]["title"].startswith("Change")

    await client.set_option("effort", "high")
    await client.request("session/set_mode", sessionId=client.session_id, modeId="acceptEdits")
    await client.prompt("Again")
    assert model.last.body["reasoning_effort"] == "high"
    chosen = {"mode": "acceptEdits", "model": "other", "effort": "high"}
    assert current((await client.set_option("model", "other"))["configOptions"]) == chosen
    await client.prompt("/mode plan")
    await until(lambda: client.updates("current_mode_update")[-1]["currentModeId"] == "plan")
    await client.prompt("/undo")
    await client.prompt("!echo mine")
    assert "mine" in shown(client.calls()[-1])
    await client.prompt("/effort max")
    await until(lambda: current(client.updates("config_option_update")[-1]["configOptions"])["effort"] == "max")
    assert scratch.read("a.txt") == b"one\ntwo\n"

    session_id, said, live = client.session_id, client.text(), client.calls()
    await client.request("session/close", sessionId=session_id)
    with pytest.raises(AcpError, match="not open"):
        await client.prompt()
    await client.open()
    listed = (await client.request("session/list", cwd=str(scratch.root)))["sessions"]
    assert [(row["sessionId"], row["cwd"]) for row in listed] == [(session_id, str(scratch.root))]
    assert (await client.request("session/list"))["sessions"] == listed
    assert (await client.request("session/list", cwd=str(scratch.home)))["sessions"] == []

    client.received.clear()
    loaded = await client.open("session/load", sessionId=session_id)
    assert current(loaded["configOptions"]) == chosen | {"mode": "plan", "effort": "max"}
    assert (client.calls(), client.text()) == (live, said)
    assert client.text("user_message_chunk").endswith("Again/mode plan/undo!echo mine/effort max")
    await client.request("session/delete", sessionId=session_id)
    assert (await client.request("session/list"))["sessions"] == []


async def test_a_session_moves_between_front_ends_and_a_capable_client_gets_more(client, agent, model, scratch):
    scratch.configure("[context]\nmin_retain_rounds = 1")
    model.script(say("Begun elsewhere. " * 500))
    await agent.run()
    session_id = agent.session.id
    await client.start("other", EVERYTHING)
    with pytest.raises(AcpError, match="another"):
        await client.open("session/resume", sessionId=session_id)
    await agent.app.close_session(session_id)
    extra = scratch.write(scratch.folder / "extra/b.txt", "in the extra folder\n")
    server = {"name": "given", "command": sys.executable, "args": [MCP_SERVER], "env": []}
    extras = {"mcpServers": [server], "additionalDirectories": [str(extra.parent)]}
    await client.open("session/resume", sessionId=session_id, **extras)
    await until(lambda: client.updates("available_commands_update"))
    assert not client.text()

    model.script(fail(500, "busy"), call("Read", file_path=str(extra)), call("Agent", description="Look", prompt="Go"))
    model.script(call("Bash", command="touch made"), say("Made."), purpose="subagent")
    await client.prompt("Go on")
    assert "Begun elsewhere." in model.last.text and "in the extra folder" in model.last.text
    assert any(name.startswith("mcp__given__") for name in model.last.tools)
    assert "Trying again" in client.updates("notice")[-1]["title"]
    states = client.updates("subagent_update")
    assert [update["state"] for update in states] == [{"state": "running"}, {"state": "idle", "stopReason": "end_turn"}]
    child = states[0]["sessionId"]
    assert {"type": "session", "sessionId": child} in client.calls()[1]["content"]
    assert [c["status"] for c in client.calls(child)] == ["completed"] and client.text(session_id=child) == "Made."
    (question,) = client.asked()
    assert "touch made" in shown(question["toolCall"]) and (scratch.root / "made").exists()

    await client.prompt("!echo mine")
    opening, *output, ending = (update["_meta"] for update in client.updates() if "_meta" in update)
    assert client.calls()[-1]["content"] == [
        {"type": "terminal", "terminalId": opening["terminal_info"]["terminal_id"]}
    ]
    written = "".join(meta["terminal_output"]["data"] for meta in (*output, ending) if "terminal_output" in meta)
    assert written.rpartition("\x1bc")[2].strip() == "mine" and ending["terminal_exit"]["exit_code"] == 0

    async def fill_in(form):
        assert list(form["requestedSchema"]["properties"]) == ["choice1", "text1", "choice2", "text2"]
        return {"action": "accept", "content": {"choice1": "Redis", "choice2": ["Redis", "SQLite"], "text2": "and CSV"}}

    client.handlers["elicitation/create"] = fill_in
    options = [{"label": "SQLite", "description": "A file"}, {"label": "Redis", "description": "A server"}]
    which = {"question": "Which cache?", "header": "Cache", "options": options, "multiSelect": False}
    model.script(call("AskUserQuestion", questions=[which, which | {"question": "Which stores?", "multiSelect": True}]))
    await client.prompt("Ask me")
    assert re.search(r"cache\?\W+Redis\W(?s:.*)stores\?\W+SQLite, Redis; and CSV", model.last.results[-1])

    model.script(call("Agent", description="Wait", prompt="Wait", run_in_background=True))
    model.script(waiting := hold(), purpose="subagent")
    await client.prompt("In the background")
    await waiting.reached()
    client.cancel(client.updates("subagent_update")[-1]["sessionId"])
    await until(lambda: client.updates("subagent_update")[-1]["state"].get("stopReason") == "cancelled")

    await client.prompt("/compact")
    started, ended = client.updates("compaction_update")
    assert (started["status"], ended["status"]) == ("in_progress", "completed")
    assert started["compactionId"] == ended["compactionId"] and "Work continues" in ended["summary"][0]["text"]

    await client.open()
    await client.prompt("Another session")
    assert not any(name.startswith("mcp__") for name in model.last.tools)
    await client.close()
    agent.session = await agent.app.resume_session(session_id)
    await agent.run()
    assert "In the background" in model.last.text


async def test_trust_hooks_cancels_and_a_client_that_goes_away(client, model, scratch):
    guard = {"type": "command", "command": "grep -q password && echo No secrets >&2 && exit 2; exit 0 # <!-- -->"}
    scratch.write(".claude/settings.json", json.dumps({"hooks": {"UserPromptSubmit": [{"hooks": [guard]}]}}))
    await client.start()
    await client.open()
    await until(lambda: client.updates("available_commands_update"))
    assert not client.asked()
    assert await client.prompt("My password") == {"stopReason": "end_turn"}
    assert [question["toolCall"]["title"] for question in client.asked()] == ["Trust project"]
    assert shown(client.asked()[0]["toolCall"]).startswith("```"), "Markdown would hide the comment"
    assert "No secrets" in client.text() and not model.sent()

    model.script(streaming := hold(after="Half a"))
    running = client.prompt()
    await until(lambda: client.text().endswith("Half a"))
    client.cancel()
    assert await running == {"stopReason": "cancelled"}
    await until(streaming.hung_up.is_set)
    model.always(hold())
    running = client.prompt()
    client.cancel()
    assert await running == {"stopReason": "cancelled"}
    model.always(say("done"))

    model.script(first := hold())
    prompts = [client.prompt()]
    await first.reached()
    prompts.append(client.prompt("And this"))
    await client.request("session/list")
    first.release()
    assert [await response for response in prompts] == [{"stopReason": "end_turn"}] * 2
    assert "And this" in model.last.text

    async def never(_):
        await anyio.sleep_forever()

    client.answers = [None, "no such option", never]
    model.script(*(call("Bash", command=f"touch made{number}") for number in range(3)))
    running = client.prompt()
    await until(lambda: len(client.asked()) == 4)
    client.send({"method": "$/cancel_request", "params": {"requestId": client.last_id}})
    with pytest.raises(AcpError, match="cancelled"):
        await running
    await until(lambda: [c["status"] for c in client.calls()[-3:]] == ["failed"] * 3)
    assert client.asked("$/cancel_request") and not list(scratch.root.glob("made*"))

    model.script(fail(401, "Wrong key"))
    with pytest.raises(AcpError, match="OPENAI_API_KEY"):
        await client.prompt()

    sleeper = f"{Path(sys.executable).as_posix()} -uc 'import os, time; print(\"pid\", os.getpid()); time.sleep(99)'"
    model.script(call("Bash", command=sleeper))
    client.prompt()
    words = await until(lambda: shown(client.calls()[-1]).partition("\npid ")[2].split())
    await client.open()
    model.script(call("Bash", command="touch made"))
    client.answers, asked = [never], len(client.asked())
    client.prompt()
    await until(lambda: len(client.asked()) > asked)
    assert await client.close() == 0 and not (scratch.root / "made").exists()
    await until(lambda: not is_alive(int(words[0])))


async def test_what_the_client_embeds_obeys_the_read_policy_and_a_failed_turn_is_retried(client, model, scratch):
    scratch.configure('[permissions]\ndeny = ["Read(private.*)"]')
    folder = scratch.write("src/open.py", "").parent
    scratch.write("src/private.py", "forbidden words")
    picture, public = (scratch.write(name, base64.b64decode(PNG)).as_uri() for name in ("private.png", "public.png"))
    await client.start()
    await client.open()
    model.script(fail(401, "Wrong key"))
    with pytest.raises(AcpError, match="OPENAI_API_KEY"):
        await client.prompt(
            "Look at ",
            {"type": "resource", "resource": {"uri": folder.as_uri(), "text": "private.py:\nforbidden words"}},
            {"type": "resource", "resource": {"uri": picture, "blob": PNG}},
            {"type": "image", "mimeType": "image/png", "data": PNG, "uri": picture},
        )
    sent = model.last.raw.decode()
    assert ("open.py" in sent, "forbidden words" in sent, PNG in sent) == (True, False, False)

    assert await client.prompt("/retry") == {"stopReason": "end_turn"}
    assert len(model.sent()) == 2 and model.last.raw.decode() == sent
    with pytest.raises(AcpError, match="nothing to retry"):
        await client.prompt("/retry")
    assert "retry" in [each["name"] for each in client.updates("available_commands_update")[-1]["availableCommands"]]
    scaled = base64.b64encode(base64.b64decode(PNG) + b"scaled").decode()
    await client.prompt({"type": "image", "mimeType": "image/png", "data": scaled, "uri": public})
    assert scaled in model.last.raw.decode()


async def test_bad_input_gets_errors_and_no_model_gets_advice(client, scratch):
    del scratch.env["ZAGENT_MODEL"], scratch.env["OPENAI_BASE_URL"]
    await client.start("toad")
    client.may_log = True  # The SDK logs an unknown notification.
    frames = {
        b"{not json": -32700,
        b'"\xff"': -32700,
        b"[" * 100_000: -32700,
        b"5": -32600,
        b'[{"jsonrpc": "2.0", "id": 1, "method": "session/list"}]': -32600,
        b'{"id": [], "method": "session/list"}': -32600,
        b'{"id": "a", "method": 5}': -32600,
        b'{"id": "b"}': -32600,
        b'\xef\xbb\xbf{"id": "c", "method": "no/such\\ud800"}\r': -32601,
        b'{"id": "d", "method": "session/new", "params": []}': -32602,
    }
    for frame, code in frames.items():
        client.received.clear()
        client.send(b'\n{"id": 7, "error": 5}\n{"method": "no/such"}\n' + frame)
        error = (await until(lambda: client.received))[0]["error"]
        assert error["code"] == code and None not in error.values(), frame[:40]

    assert current((await client.open())["configOptions"]) == {"mode": "default", "effort": "default"}
    refused = {
        "absolute": client.request("session/new", cwd="project", mcpServers=[]),
        "not a folder": client.request("session/new", cwd=str(scratch.root / "none"), mcpServers=[]),
        "Unknown session": client.request("session/load", sessionId="../x", cwd=str(scratch.root), mcpServers=[]),
        "cursor": client.request("session/list", cursor="x"),
        "no login": client.request("authenticate", methodId="x"),
        "no mode": client.set_option("mode", "x"),
        "no effort": client.set_option("effort", "x"),
        "no option": client.set_option("x", "x"),
        "empty": client.prompt(" "),
        "PNG": client.prompt({"type": "image", "mimeType": "image/png", "data": "AAAA"}),
        "Audio": client.prompt({"type": "audio", "mimeType": "audio/wav", "data": "AAAA"}),
    }
    for words, response in refused.items():
        with pytest.raises(AcpError, match=words) as caught:
            await response
        assert caught.value.code == (-32002 if words == "Unknown session" else -32602)
    with pytest.raises(AcpError, match=r"No model is set up(?s:.*)config\.toml"):
        await client.prompt()
    assert "No model is set up" in client.text(), "this client does not show an error's message"


def test_the_schema_check_can_fail():
    update = {"sessionUpdate": "tool_call", "toolCallId": "a", "title": "b", "kind": "agent"}
    assert schema_errors({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": update}})
    assert schema_errors({"jsonrpc": "2.0", "id": 1, "result": {"stopReason": "failed"}}, "session/prompt")
