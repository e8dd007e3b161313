"""Several chats at once in real Neovim, and the drafts that belong to them."""

import pytest

from tests.support.model_server import call, hold, say

pytestmark = pytest.mark.xdist_group("editors")


def test_a_chat_goes_on_behind_another_and_keeps_its_draft_and_hunks(nvim, model, scratch):
    write = call("Write", file_path="a.txt", content="a\n")
    model.script(first := hold(write, after="Working"), say("Second answer"), last := hold(say("First answer")))
    nvim.start().keys("grzfirst job<C-s>")
    nvim.see("Working")
    nvim.keys("half a thought<Esc>gCsecond job<C-s>other words<Esc>")
    nvim.see("Second answer")
    nvim.see("ready · 1 chat running")
    first.release()
    nvim.see_notification("“first job” waits for you")
    nvim.see("1 chat waiting")
    assert nvim.state["questions"] == 0

    nvim.pick("first job (waiting for you, draft)", "second job")
    nvim.keys("gl")
    nvim.see("Write a.txt?")
    assert nvim.draft == "half a thought"
    nvim.answer("ga")
    nvim.until(last.arrived.is_set)
    nvim.keys("gl")
    nvim.see("Second answer")
    assert nvim.draft == "other words"
    last.release()
    nvim.see_notification("“first job” has finished")
    nvim.see("1 chat finished · 1 to review")
    nvim.command("Zagent resume")
    nvim.see("First answer")
    nvim.command("Zagent new")
    nvim.see("Write below")
    nvim.command("Zagent reject all")
    nvim.see_notification("Everything is reviewed")
    assert not (scratch.root / "a.txt").exists()
    nvim.command("Zagent redo")
    nvim.until((scratch.root / "a.txt").exists)


def test_drafts_and_the_mode_outlast_neovim_and_a_mention_follows_its_code(nvim, model, scratch):
    scratch.write("a.txt", "one\ntwo\nthree\n")
    nvim.start("a.txt").keys("2GVgrz")
    nvim.until(lambda: nvim.draft == "@a.txt:2-2 " and nvim.buffer_and_mode[1] == "i")
    nvim.keys("what?<Esc><C-w>hggOnew<CR>new<Esc>:Zagent send<CR>")
    nvim.until(lambda: nvim.events("TurnCompleted"))
    assert "4\ttwo" in model.last.text

    model.script(call("ExitPlanMode", plan="1. Theirs"))
    nvim.command("Zagent mode plan")
    nvim.see("ready · plan")
    nvim.keys("grzplan it<C-s>for the old chat<Esc>")
    nvim.wait_for("waiting")
    nvim.keys("gdGo2. Mine<Esc>:Zagent new<CR>")
    nvim.see("Write below")
    nvim.keys("never sent<Esc><S-Tab>")
    nvim.see("acceptEdits")
    nvim.command("bwipeout! zagent://prompt | Zagent restart")
    nvim.until(lambda: nvim.events("SessionResumed") and nvim.state["state"] == "ready")
    assert (nvim.draft, nvim.state["mode"]) == ("never sent", "acceptEdits")
    nvim.close()

    nvim.start().command("Zagent")
    nvim.until(lambda: nvim.draft == "never sent")
    nvim.keys("<C-u><Esc>:Zagent resume<CR>")
    nvim.until(lambda: nvim.draft == "1. Theirs\n2. Mine\nfor the old chat")


def test_only_typed_text_runs_as_a_shell_command_and_findings_show_while_the_user_types(nvim, model, scratch):
    scratch.write("a.txt", "one\ntwo\n")
    nvim.start("a.txt").keys("grz!echo $((6 * 7))th<C-s>")
    nvim.see("42th")
    nvim.wait_for("ready")
    assert not model.sent()
    nvim.lua("require('zagent').ask('!touch made')")
    nvim.until(lambda: len(nvim.events("TurnCompleted")) == 2)
    assert all(words in model.last.text for words in ("42th", "!touch made"))
    assert not (scratch.root / "made").exists()

    model.script(say("One fault.\n\n- `a.txt:2` error: It should be three."))
    nvim.keys("/review<C-s>")
    nvim.see("E two")
    nvim.keys("<Esc>:Zagent findings<CR>")
    nvim.see("error| It should be three.")
    assert (nvim.buffer_and_mode[0], nvim.lua("return vim.fn.line('.')")) == ("a.txt", 2)
