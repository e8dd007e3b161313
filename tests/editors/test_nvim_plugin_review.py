"""Review by hunk in real Neovim: the marks, the keys, the quickfix list, and undo and redo."""

import pytest

from tests.support.model_server import call, calls, say

pytestmark = pytest.mark.xdist_group("editors")

BYPASS = {"mode": "bypassPermissions"}
LINES = "".join(f"line {n}\n" for n in range(1, 13))
SIGNS = """
local namespace = vim.api.nvim_create_namespace("zagent.review")
local marks = vim.api.nvim_buf_get_extmarks(0, namespace, 0, -1, { details = true })
return vim.tbl_map(function(mark) return vim.trim(mark[4].sign_text) .. mark[2] + 1 end, marks)
"""


def edit(name, old, new):
    return call("Edit", file_path=name, old_string=old, new_string=new)


def wait_at(nvim, name, line, hunks):
    place = "return { vim.fn.expand('%:t'), vim.fn.line('.'), require('zagent').state().hunks }"
    nvim.until(lambda: nvim.lua(place) == [name, line, hunks])


def test_hunks_are_marked_walked_kept_and_rejected_by_keys(nvim, model, scratch):
    scratch.write("a.txt", LINES)
    scratch.write("b.txt", "old\n")
    nvim.start("a.txt", settings=BYPASS).command("nnoremap <buffer> ga <Cmd>let g:mine = 1<CR>")
    edits = [
        edit("a.txt", *pair) for pair in [("line 2\n", "two\n"), ("line 6\n", ""), ("line 9\n", "line 9\nextra\n")]
    ]
    nvim.run(calls(call("Read", file_path="a.txt"), *edits, call("Bash", command="echo new > b.txt")))
    nvim.see("4 to review")
    assert nvim.lua(SIGNS) == ["~2", "-6", "+9"]
    assert all(removed in nvim.screen for removed in ("line 2", "line 6"))

    nvim.keys("Omine<Esc>ga")
    nvim.until(lambda: nvim.lua("return vim.g.mine"))
    assert nvim.lua(SIGNS) == ["~3", "-7", "+10"]
    nvim.keys("[h")
    wait_at(nvim, "b.txt", 1, hunks=4)
    nvim.see("old")
    nvim.keys("]h")
    wait_at(nvim, "a.txt", 3, hunks=4)
    nvim.see("ga keep gn reject gN comment")
    nvim.keys("gagn")
    wait_at(nvim, "a.txt", 11, hunks=2)
    nvim.lua("vim.ui.input = function(_, done) done('too much') end")
    nvim.keys("gN")
    wait_at(nvim, "b.txt", 1, hunks=1)
    assert nvim.text("a.txt") + "\n" == "mine\n" + LINES.replace("line 2\n", "two\n")
    nvim.keys("gn")
    nvim.see_notification("Everything is reviewed")
    assert (scratch.read("b.txt"), nvim.lua(SIGNS), nvim.lua("return vim.fn.maparg(']h')")) == (b"old\n", [], "")

    nvim.command("Zagent redo")
    wait_at(nvim, "b.txt", 1, hunks=1)
    assert nvim.text("b.txt") == "new"
    nvim.run(say("ok"))
    assert "too much" in model.last.text


def test_the_quickfix_list_follows_new_deleted_and_hand_edited_files_across_a_restart(nvim, scratch):
    scratch.write("a.txt", "old\n")
    scratch.write("gone.txt", "was here\n")
    nvim.start("a.txt", settings=BYPASS)
    changes = edit("a.txt", "old", "new"), call("Delete", file_path="gone.txt")
    nvim.run(calls(call("Read", file_path="a.txt"), *changes, call("Write", file_path="new.txt", content="x\n")))
    nvim.command("Zagent restart")
    nvim.until(lambda: nvim.events("SessionResumed") and nvim.state["state"] == "ready")
    nvim.command("Zagent review")
    nvim.see("gone.txt|1| +0 -1  was here")
    wait_at(nvim, "a.txt", 1, hunks=3)

    nvim.pick("Change nothing")
    nvim.keys("A by hand<Esc>:Zagent reject<CR>")
    nvim.until(lambda: nvim.lua("return #offered") == 1)
    assert nvim.text("a.txt") == "new by hand"
    nvim.command("Zagent keep file")
    wait_at(nvim, "gone.txt", 1, hunks=2)
    nvim.see("ga keep")
    nvim.keys("gn")
    wait_at(nvim, "new.txt", 1, hunks=1)
    assert (scratch.read("gone.txt"), nvim.lua("return #vim.fn.getqflist()")) == (b"was here\n", 1)
    nvim.command("Zagent reject turn")
    nvim.see_notification("Everything is reviewed")
    assert not (scratch.root / "new.txt").exists()


def test_an_undo_that_can_be_made_only_in_part_asks_first(nvim, scratch):
    nvim.start(settings=BYPASS).run(calls(*(call("Write", file_path=name, content="new\n") for name in "ab")))
    nvim.lua("vim.fn.setbufline(vim.fn.bufnr('^a$'), 1, 'mine')")
    nvim.pick("Change nothing", "other files (1)")
    nvim.command("Zagent undo")
    nvim.until(lambda: nvim.lua("return #offered") == 1)
    assert (scratch.root / "b").exists()
    nvim.command("Zagent undo")
    nvim.until(lambda: not (scratch.root / "b").exists())
    assert nvim.text("a") == "mine"
