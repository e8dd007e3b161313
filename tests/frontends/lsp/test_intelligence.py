"""Diagnostics and Navigate, with an editor that answers from a script."""


def located(editor, name, line, /, **more):
    start = {"line": line - 1, "character": 0}
    return {"uri": editor.uri(name), "range": {"start": start, "end": start}, **more}


async def test_diagnostics_of_a_folder_say_how_many_files_were_checked_and_leave_hints_out(editor, scratch):
    for number in range(20):
        scratch.write(f"pkg/caller{number}.py", "greet()\n")
    scratch.write("pkg/lib.py", "x = 1\n")
    reported = [located(editor, "pkg/lib.py", 1, message=f"Level {level}.", severity=level) for level in (4, 3, 2, 1)]
    editor.handlers["zagent/editor/diagnostics"] = lambda _: {"diagnostics": reported}
    await editor.start({"diagnostics": True})
    editor.open("pkg/caller0.py", "greet()\n")

    *problems, coverage = (await editor.use("Diagnostics", path="pkg"))["output"].split("\n")
    assert problems == ["pkg/lib.py:1: error: Level 1.", "pkg/lib.py:1: warning: Level 2."]
    assert coverage.startswith("[Checked 2 of 21 files")
    assert (await editor.use("Diagnostics", file_path="pkg/lib.py"))["output"].split("\n") == problems


async def test_navigate_needs_only_a_symbol(editor, scratch):
    scratch.write("lib.py", "def greeting(): ...\ndef greet(): ...\n")
    scratch.write("main.py", "greeting(); greet()\n")
    symbols = [located(editor, "lib.py", n, name=name, kind="Function") for n, name in ((1, "greeting"), (2, "greet"))]
    asked = []

    def navigate(params):
        asked.append(params.get("position"))
        return {"locations": symbols if params["action"] == "symbols" else [located(editor, "main.py", 1)]}

    async def found(**arguments):
        return (await editor.use("Navigate", **arguments))["output"]

    editor.handlers["zagent/editor/navigate"] = navigate
    await editor.start({"navigation": True})
    assert await found(action="definition", symbol="lib.greet") == "lib.py:2: Function greet"
    assert await found(action="references", symbol="greet") == "main.py:1: greeting(); greet()"
    assert asked[-1] == {"line": 1, "character": 4}
    assert await found(action="symbols", path="lib.py", query="greeti") == "lib.py:1: Function greeting"
    assert "send its file_path" in await found(action="references", symbol="absent")
    await found(action="definition", filePath="main.py", line=1, character=15)
    assert asked[-1] == {"line": 0, "character": 12}
