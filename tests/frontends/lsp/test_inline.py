"""Inline edits, through the real server."""

import asyncio
import sys

import pytest
from pygls.exceptions import JsonRpcException

from tests.support.lsp_client import PLUGIN
from tests.support.model_server import fail, hold, say, until
from tests.support.plain_user import PlainUser

SOURCE = (
    "import os\n\n\ndef add(a, b):\n    total = a - b\n    log(total)\n    return total\n\n\ndef other():\n    pass\n"
)


def lines(start, end):
    return {"start": {"line": start, "character": 0}, "end": {"line": end, "character": 0}}


def block(code, **options):
    return say(f"Here it is:\n```python\n{code}\n```\nThat fixes it.", **options)


def edit(editor, step, where, instruction="fix it", name="a.py", **more):
    if step:
        editor.model.script(step, purpose="inline")
    return editor.request("zagent/edit/inline", uri=editor.uri(name), range=where, instruction=instruction, **more)


async def hunks(editor, result):
    files = (await editor.request("zagent/review/list", sessionId=result["sessionId"]))["files"]
    return [(hunk["before"], hunk["after"]) for file in files for hunk in file["hunks"]]


async def test_an_edit_is_one_small_request_and_a_hunk_that_a_follow_up_refines(editor, model, scratch):
    scratch.write("a.py", SOURCE)
    scratch.write("AGENTS.md", "# History\n" + "It grew.\n" * 2000 + "# Code style\nUse single quotes.\n")
    scratch.write("docs/AGENTS.md", "Only for the docs.")
    found = [{"uri": editor.uri("a.py"), "range": lines(n, n), "message": f"Problem {n}"} for n in (0, 4)]
    editor.handlers["zagent/editor/diagnostics"] = lambda _: {"diagnostics": found}
    await editor.start(PLUGIN | {"diagnostics": True})
    editor.open("a.py")
    model.script(chatting := hold())
    turn = asyncio.ensure_future(editor.run("words of the chat"))
    await chatting.reached()
    assert "Rename" not in model.last.tools

    first = await edit(editor, block("total = a + b\nassert total"), lines(4, 4))
    (sent,) = model.sent("inline")
    assert (first["status"], first["changed"], first["range"]) == ("completed", True, lines(4, 6))
    assert scratch.read("a.py").decode() == SOURCE.replace("a - b", "a + b\n    assert total")
    assert (sent.tools, len(sent.raw) < 4000, editor.asked()) == ([], True, [])
    assert all(text in sent.text for text in ("Use single quotes.", "Problem 4", "def other", "fix it"))
    assert not any(text in sent.text for text in ("words of the chat", "Problem 0", "Only for the docs"))

    editor.type("a.py", "import sys\n", 0)
    second = await edit(editor, block("    total = sum((a, b))"), lines(6, 6), "use sum")
    assert "- fix it" in model.sent("inline")[1].text
    third = await edit(editor, block("    total = b + a"), lines(0, 0), "no sum", followUp=second["turnId"])
    assert await hunks(editor, third) == [("    total = a - b\n", "    total = b + a\n")]
    chatting.release()
    assert (await turn)["status"] == "completed"
    assert [row["sessionId"] for row in (await editor.request("zagent/session/list"))["sessions"]] == [
        editor.session_id
    ]

    editor.save("a.py")
    await editor.close()
    await editor.start()
    await editor.request("zagent/session/resume", sessionId=first["sessionId"])
    await editor.request("zagent/review/reject", sessionId=first["sessionId"])
    assert scratch.read("a.py").decode() == "import sys\n" + SOURCE
    with pytest.raises(JsonRpcException, match="takes no prompts"):
        await editor.request("zagent/session/send", sessionId=first["sessionId"], text="hello")


async def test_the_user_types_on_and_cancels_while_the_model_writes(editor, scratch):
    scratch.write("a.py", SOURCE)
    await editor.start()
    editor.open("a.py")

    def type_after(anchor, text):
        editor.type("a.py", text, editor.text("a.py").index(anchor) + len(anchor))

    slow = hold(block("    total = a + b\n    log(total)\n    return int(total)"))
    running = edit(editor, slow, lines(4, 7))
    type_after("import os\n", "import re\n")
    await slow.reached()
    beside = await edit(editor, block("    return 1"), lines(11, 12))
    type_after("b):\n", "    check(a)\n")
    type_after("a - b", "  # mine")
    type_after("log(total", ", 2")
    type_after("return total\n", "    # below\n")
    typed = editor.text("a.py")
    slow.release()
    result = await running
    assert beside["changed"] and "return 1" in typed
    assert editor.text("a.py") == typed.replace("a - b", "a + b").replace("return total", "return int(total)")
    assert editor.seen("warning") == []
    await editor.request("zagent/review/reject", sessionId=result["sessionId"])
    assert editor.text("a.py") == typed

    running = edit(editor, slow := hold(block("import json")), lines(0, 1))
    await slow.reached()
    type_after("import os", "path")
    slow.release()
    clash = await running
    assert (clash["status"], "import json" in clash["message"]) == ("failed", True)

    slow = hold(block("import json"))
    editor.model.script(slow, purpose="inline")
    params = {"uri": editor.uri("a.py"), "range": lines(0, 1), "instruction": "x", "workDoneToken": "mine"}
    running = editor.client.protocol.send_request_async("zagent/edit/inline", params, "to-cancel")
    await slow.reached()
    editor.notify("$/cancelRequest", id="to-cancel")
    assert (await running)["status"] == "cancelled"
    await until(slow.hung_up.is_set)
    assert [report["value"]["kind"] for report in editor.notifications["$/progress"]] == ["begin", "end"]
    assert editor.text("a.py") == typed.replace("import os", "import ospath")


async def test_what_cannot_be_used_changes_nothing_and_says_why(editor, model, scratch):
    scratch.write("a.py", SOURCE)
    for name in ("locked.py", "hidden.py", ".env"):
        scratch.write(name, "token = 1\n")
    scratch.write("big.py", "x = 1\n" * 20_000)
    scratch.configure('mode = "plan"\n[permissions]\ndeny = ["Edit(locked.py)", "Read(hidden.py)"]\n')
    await editor.start(None)

    for step, status, message in [
        (say("It subtracts."), "completed", "It subtracts."),
        (block("    total = a - b\n    log(total)\n    return total"), "completed", "as they are"),
        (say("```python\n    total = a +", finish="length"), "failed", "cut the reply off"),
        (block("    total = 0\n    # ... rest of the code ..."), "failed", "in place of your code"),
        (fail(401, "Bad key"), "failed", "Bad key"),
    ]:
        result = await edit(editor, step, lines(4, 7))
        assert (result["status"], message in result["message"], "changed" in result) == (status, True, False), result
    for name, reason in [("locked.py", "deny"), ("hidden.py", "deny"), (".env", "secrets")]:
        result = await edit(editor, None, lines(0, 1), name=name)
        assert (result["status"], reason in result["message"]) == ("failed", True), result
    for options, reason in [
        ({"where": lines(0, 20_000), "name": "big.py"}, "100,000"),
        ({"where": lines(0, 1), "name": "absent.py"}, "does not exist"),
        ({"where": lines(50, 51)}, "no line 51"),
        ({"where": lines(0, 1), "instruction": " "}, "empty"),
    ]:
        with pytest.raises(JsonRpcException, match=reason):
            await edit(editor, None, **options)
    assert (len(model.sent("inline")), scratch.read("a.py").decode()) == (5, SOURCE)

    scratch.write("crlf.py", b"\xef\xbb\xbfa = 1\r\nb = 2")
    assert (await edit(editor, block("b = 3\r\nc = 'é'"), lines(1, 1), name="crlf.py"))["changed"]
    assert scratch.read("crlf.py") == "\ufeffa = 1\r\nb = 3\r\nc = 'é'".encode()
    editor.open("crlf.py")
    await edit(editor, block("a = 0\nz = 0"), lines(0, 1), name="crlf.py")
    assert editor.text("crlf.py") == "a = 0\r\nz = 0\r\nb = 3\r\nc = 'é'"
    editor.open("new.py", "")
    await edit(editor, block("x = 1"), lines(0, 0), name="new.py")
    assert editor.text("new.py") == "x = 1\n"


async def test_hooks_see_an_edit_call(editor, scratch):
    new = "import json, sys; new = json.load(sys.stdin)['tool_input']['new_string']"
    guard = f"{new}; sys.exit(2 if 'eval' in new else 'crash' in new)"
    format_it = "import json, sys; open(json.load(sys.stdin)['tool_input']['file_path'], 'a').write('# formatted')"
    hooks = {
        event: [{"matcher": "Edit", "hooks": [{"type": "command", "command": sys.executable, "args": ["-c", code]}]}]
        for event, code in (("PreToolUse", guard), ("PostToolUse", format_it))
    }
    scratch.write("a.py", "x = 1\n")
    await editor.start(options={"hooks": hooks})

    assert (await edit(editor, block("x = eval(y)"), lines(0, 1)))["status"] == "blocked"
    unchecked = await edit(editor, block("x = crash"), lines(0, 1))
    assert (unchecked["status"], scratch.read("a.py")) == ("blocked", b"x = 1\n")
    assert "hook broke" in unchecked["message"] and "x = crash" in unchecked["message"]
    await edit(editor, block("x = 2"), lines(0, 1))
    assert scratch.read("a.py") == b"x = 2\n# formatted"


async def test_an_editor_with_no_plugin_edits_by_command_and_code_action(editor, model, scratch):
    source = "# zagent: add b too\n@cache\ndef add(a):\n    x = a\n\n    return x\n\n\ny = 1\n"
    scratch.write("a.py", source)
    await editor.start(None)
    editor.open("a.py")
    user = PlainUser(editor)
    model.script(block("def add(a, b):\n    return a + b"), say("Why?\nIt is fine."), block("y = 2"), purpose="inline")

    await user.pick("Do this in place", "a.py", 3)
    await editor.wait_for("turn_completed")
    assert editor.text("a.py") == "def add(a, b):\n    return a + b\n\n\ny = 1\n"
    await editor.command("zagent.edit", "shorter", "a.py", "1-2")
    assert (await until(lambda: editor.notifications["window/showMessage"]))[0]["message"] == "zagent: Why? It is fine."
    await user.pick("Fix in place", "a.py", 36, diagnostics=[{"range": lines(4, 4), "message": "Not two"}])
    await editor.wait_for("turn_completed", 3)
    assert ("Not two" in model.sent("inline")[-1].text, editor.text("a.py").endswith("y = 2\n")) == (True, True)
    await editor.command("zagent.reject", "all")
    await until(lambda: editor.text("a.py") == source)
    model.script(slow := hold(), purpose="inline")
    await editor.command("zagent.edit", "longer", editor.uri("a.py"), lines(0, 1))
    await slow.reached()
    await editor.command("zagent.cancel", "current")
    assert (await editor.wait_for("turn_completed", 4))["status"] == "cancelled"
    with pytest.raises(JsonRpcException, match="takes the instruction"):
        await editor.command("zagent.edit", "shorter")
    assert not (scratch.root / ".zagent").exists()
