"""Diagnostics, Navigate and Rename beside real servers: ruff's, which is asked, and Lua's, which publishes."""

import sys

import pytest

from tests.support.model_server import call
from tests.support.scratch import need_program

pytestmark = pytest.mark.xdist_group("editors")


def start_beside(nvim, cmd, filetype):
    nvim.start(settings={"mode": "acceptEdits"})
    config = {"cmd": cmd, "filetypes": [filetype], "root_dir": str(nvim.scratch.root)}
    nvim.lua("vim.lsp.config('peer', ...) vim.lsp.enable('peer')", config)


def edit(name, old, new):
    return call("Edit", file_path=name, old_string=old, new_string=new)


@pytest.mark.parametrize("visible", [True, False])
def test_an_edit_reports_only_the_errors_that_it_introduced(nvim, scratch, visible):
    scratch.write("a.py", "print(old_fault)\nx = 1\n")
    start_beside(nvim, [sys.executable, "-m", "ruff", "server"], "python")
    if visible:
        nvim.command("edit a.py")
    listed, _, broken, fixed, created, everything = nvim.run(
        call("Diagnostics", file_path="a.py"),
        call("Read", file_path="a.py"),
        edit("a.py", "print(", "y = new_fault\nprint("),
        edit("a.py", "new_fault", "2"),
        call("Write", file_path="pkg/b.py", content="def f(:\n"),
        call("Diagnostics"),
    )
    assert listed.startswith("a.py:1: error: Undefined name `old_fault`")
    assert "The edit introduced these errors:\na.py:1: error: Undefined name `new_fault`" in broken
    assert "old_fault" not in broken
    assert "error" not in fixed
    assert "pkg/b.py:1: error:" in created
    assert (everything.count("old_fault"), "new_fault" in everything, "pkg/b.py" in everything) == (1, False, True)

    folder, missing = nvim.run(call("Diagnostics", file_path="pkg"), call("Diagnostics", file_path="none.py"))
    assert ("pkg/b.py" in folder, "a.py" in folder) == (True, False)
    assert "does not exist" in missing
    assert nvim.lua("return vim.fn.bufexists('none.py')") == 0


def test_navigation_rename_and_published_diagnostics(nvim, scratch):
    scratch.write("lib.lua", "local M = {}\n\nfunction M.greet()\nend\n\nreturn M\n")
    scratch.write("main.lua", 'local lib = require("lib")\nprint("😀é", lib.greet())\n')
    folders = [f"--{name}path={scratch.home / name}" for name in ("log", "meta")]
    start_beside(nvim, [need_program("lua-language-server"), *folders], "lua")
    definition = call("Navigate", action="definition", file_path="main.lua", line=1, symbol="lib.greet")
    # It answers with nothing until it has read the workspace.
    nvim.until(lambda: nvim.run(definition) == ["lib.lua:3: function M.greet()"])

    references, outline, anywhere, renamed, checked, _, broken = nvim.run(
        call("Navigate", action="references", file_path="lib.lua", line=3, symbol="greet"),
        call("Navigate", action="symbols", file_path="lib.lua"),
        call("Navigate", action="symbols", symbol="greet"),
        call("Rename", file_path="main.lua", line=2, symbol="greet", new_name="hail"),
        # Lua's server sometimes publishes nothing for a change that closely follows another. This call waits for it.
        call("Diagnostics", file_path="main.lua"),
        call("Read", file_path="main.lua"),
        edit("main.lua", "hail())", "hail()"),
    )
    assert 'main.lua:2: print("😀é", lib.greet())' in references
    assert "lib.lua:3: Function M.greet" in outline
    assert "lib.lua:3:" in anywhere
    assert b"function M.hail()" in scratch.read("lib.lua"), renamed
    assert checked.startswith("No diagnostics")
    assert nvim.text("main.lua").endswith('print("😀é", lib.hail()')
    assert "The edit introduced these errors:\nmain.lua:2: error:" in broken
    assert nvim.buffer_and_mode == ("", "n")


def test_with_no_other_server_the_tools_say_so(nvim, scratch):
    scratch.write("a.py", "x = 1\n")
    results = nvim.start().run(
        call("Diagnostics", file_path="a.py"),
        call("Navigate", action="definition", file_path="a.py", symbol="x"),
        call("Rename", file_path="a.py", line=1, symbol="x", new_name="y"),
    )
    assert "No language server can rename" in results.pop()
    assert [result.split(".")[0] for result in results] == ["No diagnostics", "Nothing was found"]
