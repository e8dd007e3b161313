"""The Rename tool, with an editor whose other language server answers from a script."""

import re
import sys

from tests.support.buffers import range_of
from tests.support.lsp_client import PLUGIN

FILES = {
    "lib.py": "def greet(): ...\n",
    "app.py": "from lib import greet\n\n\n\n\nprint('😀é', greet())\n",
    "README.md": "Call greet, not greeting.\n",
}


def edits_in(text, encoding="utf-16", shift=0):
    spans = [(found.start() + shift, found.end() + shift) for found in re.finditer(r"\bgreet\b", text)]
    return [{"range": range_of(text, start, end, encoding), "newText": "hail"} for start, end in reversed(spans)]


async def rename(editor, answer):
    editor.handlers["zagent/editor/rename"] = lambda _: answer
    return await editor.use("Rename", file_path="app.py", line=6, symbol="greet", new_name="hail")


async def started(editor, scratch, **options):
    for name, text in FILES.items():
        scratch.write(name, text)
    await editor.start(PLUGIN | {"rename": True}, **options)
    return {editor.uri(name): edits_in(FILES[name]) for name in ("lib.py", "app.py")}


async def test_a_rename_is_one_question_one_change_and_a_list_of_what_is_left(editor, model, scratch):
    log = "import json, sys; print(json.load(sys.stdin)['tool_input']['file_path'], file=open(sys.argv[1], 'a'))"
    hook = {"type": "command", "command": sys.executable, "args": ["-c", log, str(scratch.folder / "hooked")]}
    await started(editor, scratch, options={"hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": [hook]}]}})
    scratch.write("lib.py", b"\xef\xbb\xbfdef greet(): ...\r\n")
    scratch.write(".env", "greet=secret\n")
    editor.open("app.py")

    def type_and_allow(_):
        editor.type("app.py", "1, ", editor.text("app.py").index("'😀"))
        return {"decision": "allow"}

    editor.handlers["zagent/permission/request"] = type_and_allow
    changes = {editor.uri(name): edits_in(FILES[name], "utf-8") for name in ("lib.py", "app.py")}
    result = await rename(editor, {"edit": {"changes": changes}, "positionEncoding": "utf-8"})

    assert editor.asked("zagent/editor/rename")[0]["position"] == {"line": 5, "character": 13}
    (question,) = editor.asked()
    assert (question["title"], question["diff"].count("hail")) == ("Rename greet to hail in 2 files", 3)
    assert scratch.read("lib.py") == b"\xef\xbb\xbfdef hail(): ...\r\n"
    assert editor.text("app.py").endswith("print(1, '😀é', hail())\n")
    assert "3 places in 2 files" in result["output"]
    assert result["output"].endswith("this one:\nREADME.md:1: Call greet, not greeting.")
    assert (scratch.folder / "hooked").read_text().split() == [
        str(scratch.root / name) for name in ("lib.py", "app.py")
    ]
    assert len((await editor.ask("review/list"))["files"]) == 2
    await editor.ask("turn/undo")
    assert (b"greet" in scratch.read("lib.py"), editor.text("app.py").count("greet")) == (True, 2)

    editor.handlers["zagent/permission/request"] = lambda _: {"decision": "allow"}
    moved = [
        {"textDocument": {"uri": editor.uri("lib.py"), "version": None}, "edits": edits_in(FILES["lib.py"])},
        {"kind": "rename", "oldUri": editor.uri("lib.py"), "newUri": editor.uri("hail.py")},
    ]
    assert "Moved lib.py to hail.py" in (await rename(editor, {"edit": {"documentChanges": moved}}))["output"]
    assert (b"def hail" in scratch.read("hail.py"), (scratch.root / "lib.py").exists()) == (True, False)


async def test_a_rename_that_cannot_be_whole_changes_nothing(editor, model, scratch):
    scratch.configure('[permissions]\ndeny = ["Edit(vendor/**)", "Read(private/**)"]\n')
    good = await started(editor, scratch)

    def also(name, edits):
        return {"edit": {"changes": good | {editor.uri(name): edits}}}

    for name in ("vendor/a.py", "private/hidden.py"):
        scratch.write(name, "greet()\n")
    for answer, reason in [
        ({"failureReason": "No server here."}, "No server here. Nothing was changed."),
        ({"edit": {"changes": []}}, "nothing to rename"),
        ({"edit": {"changes": {"x": [{"range": 1}]}}}, "malformed"),
        ({"edit": {"documentChanges": [{"kind": "delete", "uri": editor.uri("lib.py")}]}}, "create or delete"),
        (also("app.py", edits_in(FILES["app.py"], shift=-1)), "do not fit app.py"),
        (also("gone.py", edits_in("greet")), "missing"),
        (also("vendor/a.py", edits_in("greet")), "Permission denied"),
        (also("private/hidden.py", edits_in("greet")), "deny rule"),
    ]:
        result = await rename(editor, answer)
        assert (result["isError"], reason in result["output"]) == (True, True), result
    assert (editor.asked(), "hidden.py" in model.last.text) == ([], False)

    def type_in_the_name(_):
        editor.open("app.py")
        editor.type("app.py", "s", editor.text("app.py").index("())"))
        return {"decision": "allow"}

    editor.handlers["zagent/permission/request"] = type_in_the_name
    assert "Call Rename again" in (await rename(editor, {"edit": {"changes": good}}))["output"]
    assert all(scratch.read(name).decode() == text for name, text in FILES.items())


async def test_the_first_request_stays_small_with_every_tool_of_an_editor(editor, model):
    await editor.start(PLUGIN | {"questions": True, "diagnostics": True, "navigation": True, "rename": True})
    await editor.run()
    assert ("Rename" in model.last.tools, len(model.last.raw) < 10_000) == (True, True)
