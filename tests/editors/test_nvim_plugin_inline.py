"""Inline edits in real Neovim: from the key to the hunk."""

import pytest

from tests.support.model_server import call, hold, say

pytestmark = pytest.mark.xdist_group("editors")

SOURCE = "def one():\n    return 1\n\n\ndef two():\n    return 2\n"


def code(text):
    return say(f"Here it is:\n```python\n{text}\n```")


def test_lines_are_edited_in_place_refined_and_reviewed_beside_a_chats_hunks(nvim, model, scratch):
    scratch.write("a.py", SOURCE)
    nvim.start("a.py", settings={"mode": "acceptEdits"}).run(call("Write", file_path="b.py", content="b = 1\n"))
    model.script(slow := hold(code("def two():\n    return 22")), code("def two():\n    return 222"), purpose="inline")
    nvim.keys(":Zagent close<CR>5GVjgredouble the digit<CR>")
    nvim.see("double the digit …")
    nvim.until(slow.arrived.is_set)
    nvim.keys("ggO# mine<Esc>6G")
    nvim.see("# mine")
    slow.release()
    nvim.see("ga keep gn reject gre refine")
    assert nvim.text("a.py") + "\n" == "# mine\n" + SOURCE.replace("2\n", "22\n")
    assert nvim.lua("return { vim.fn.winnr('$'), vim.fn.line('.') }") == [1, 7]

    nvim.keys("greonce more<CR>")
    nvim.see("return 222")
    assert all(words in model.sent("inline")[-1].text for words in ("double the digit", "once more"))
    nvim.command("write | Zagent stop")
    nvim.until(lambda: nvim.state["state"] == "stopped" and nvim.state["hunks"] == 0)
    nvim.command("Zagent restart | Zagent close")
    nvim.until(lambda: nvim.state["hunks"] == 2)
    nvim.see("gre refine")
    nvim.keys("gn")
    nvim.until(lambda: nvim.state["hunks"] == 1)
    assert (nvim.text("a.py") + "\n", nvim.buffer_and_mode[0]) == ("# mine\n" + SOURCE, "a.py")
    nvim.command("Zagent redo")
    nvim.see("return 222")
    nvim.command("Zagent undo")
    nvim.see_notification("Took back the inline edit “once more”")
    assert (nvim.text("a.py").endswith("return 22"), scratch.read("b.py")) == (True, b"b = 1\n")

    model.script(code("b = 1 + 1"), purpose="inline")
    nvim.keys(":edit b.py<CR>greadd one<CR>")
    nvim.until(lambda: nvim.state["hunks"] == 3)
    nvim.keys("gn")
    nvim.until(lambda: nvim.state["hunks"] == 2)
    assert nvim.text("b.py") == "b = 1"
    nvim.command("Zagent keep all")
    nvim.see_notification("Everything is reviewed")


def test_an_edit_that_changes_nothing_says_why_and_keeps_its_instruction(nvim, model, scratch):
    scratch.write("a.py", SOURCE)
    model.script(
        say("Which number do you mean?"),
        parked := hold(code("gone")),
        code("def uno():\n    return 1"),
        purpose="inline",
    )
    nvim.start("a.py").keys("2grein Spanish<CR>")
    nvim.see("Which number do you mean?")
    nvim.keys("gre, the name<CR>")
    nvim.until(parked.arrived.is_set)
    assert "in Spanish, the name" in model.sent("inline")[-1].text
    assert "Which number" not in nvim.screen
    nvim.keys("<C-c>")
    nvim.until(lambda: "in Spanish" not in nvim.screen.rsplit("\n", 1)[0])
    assert (nvim.text("a.py") + "\n", nvim.lua("return vim.fn.maparg('<C-c>')")) == (SOURCE, "")
    nvim.keys("2gre<CR>")
    nvim.see("def uno():")
    parked.release()
    assert nvim.text("a.py") + "\n" == SOURCE.replace("one", "uno")
