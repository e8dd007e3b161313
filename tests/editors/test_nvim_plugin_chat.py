"""How the plugin draws the transcript, in real Neovim."""

from pathlib import Path

import pytest

from tests.support.model_server import call, calls, hold, say

pytestmark = pytest.mark.xdist_group("editors")

BYPASS = {"mode": "bypassPermissions"}


@pytest.mark.parametrize("mode", ["n", "i"])
def test_a_chat_that_follows_random_changes_equals_one_drawn_afresh(nvim, mode):
    nvim.start().keys("i" if mode == "i" else "")
    for seed in range(15):
        live, fresh = nvim.lua(Path(__file__).with_name("nvim_view_property.lua").read_text(), seed)
        assert len(fresh) > 10
        assert "\n".join(live) == "\n".join(fresh), seed


def test_reasoning_and_tool_output_are_folded_while_the_user_types(nvim, scratch):
    scratch.write("a.txt", "the file's text\n")
    nvim.start()
    nvim.keys(":Zagent<CR>a draft")
    todos = [{"content": "First job", "status": "completed"}, {"content": "Second job", "status": "in_progress"}]
    nvim.run(call("Read", file_path="a.txt"), call("TodoWrite", todos=todos), say("A **bold** reply", "hidden thought"))
    nvim.see("A bold reply")
    assert all(words in nvim.screen for words in ("✓ Read a.txt", "▸ Reasoning", "To do 1/2", "● Second job"))
    assert not any(words in nvim.screen for words in ("the file's text", "hidden thought"))
    assert (nvim.buffer_and_mode, nvim.draft) == (("prompt", "i"), "a draft")

    nvim.keys("<Esc><C-w>t<C-w>lgg")
    nvim.until(lambda: nvim.buffer_and_mode == ("chat", "n"))
    nvim.keys(":call search('Read a.txt')<CR><CR>")
    nvim.see("the file's text")
    nvim.keys("q:Zagent<CR>")
    nvim.until(lambda: nvim.buffer_and_mode == ("prompt", "i"))
    assert "✓ Read a.txt" in nvim.screen
    assert "the file's text" not in nvim.screen


def test_a_command_that_streams_for_a_while_keeps_one_fold(nvim):
    nvim.start(settings=BYPASS).keys(":Zagent<CR>a draft")
    nvim.run(call("Bash", command="for n in $(seq 30); do echo line$n; sleep 0.05; done"), say("Finished"))
    nvim.see("Finished")
    assert "✓ " in nvim.screen
    assert "line29" not in nvim.screen
    assert (nvim.buffer_and_mode, nvim.draft) == (("prompt", "i"), "a draft")
    nvim.keys("<Esc><C-w>k:call search('✓ ')<CR><CR>")
    nvim.see("line29")
    assert nvim.lua("return vim.fn.foldlevel('.')") == 1


def test_gf_opens_a_file_that_the_chat_names_in_the_users_window(nvim, scratch):
    for name in ("src/a.py", "my notes.txt", "app/(shop)/[id].ts"):
        scratch.write(name, "one\ntwo\nthree\n")
    reply = 'See (src/a.py:2), `my notes.txt:3` and app/(shop)/[id].ts#L2.\n\nFile "src/a.py", line 3 or none.py:1'
    nvim.start().run(say(reply))
    nvim.see("none.py")
    nvim.command("cd src")
    for word, name, line in [
        ("a.py", "a.py", 2),
        ("notes", "my notes.txt", 3),
        ("shop", "[id].ts", 2),
        ('py"', "a.py", 3),
    ]:
        nvim.keys(f"<C-w>lgg:call search('{word}')<CR>gF")
        nvim.until(lambda name=name: nvim.buffer_and_mode[0] == name)
        assert nvim.lua("return { vim.fn.line('.'), vim.fn.winnr() }") == [line, 1]
    nvim.keys("<C-w>l:call search('none')<CR>gF")
    nvim.see_notification("No file is named here")


def test_a_long_session_is_shown_a_page_at_a_time(nvim, scratch):
    nvim.start(settings=BYPASS)
    nvim.run(call("Write", file_path="a.txt", content="a\n"), say("The first reply"), prompt="first prompt")
    nvim.run(calls(*(call("Read", file_path=f"none{n}.txt") for n in range(220))), say("The last reply"))
    nvim.command("Zagent restart")
    nvim.until(lambda: nvim.chat.startswith("↑") and "The last reply" in nvim.chat)
    assert "first prompt" not in nvim.chat

    nvim.pick("first prompt")
    nvim.command("Zagent! undo")
    nvim.until(lambda: not (scratch.root / "a.txt").exists())
    nvim.keys("<C-w>lgg<CR>")
    nvim.until(lambda: nvim.chat.startswith("You\nfirst prompt") and nvim.chat.count("✗ Read") == 220)
    assert nvim.chat.index("The first reply") < nvim.chat.index("none0.txt") < nvim.chat.index("none219.txt")
    assert nvim.lua("return vim.fn.line('.')") > 5


def test_the_chat_is_the_same_after_a_restart(nvim, model, scratch):
    scratch.write("a.txt", "old\n")
    edit = call("Edit", file_path="a.txt", old_string="old", new_string="new")
    nvim.start(settings=BYPASS)
    nvim.run(call("Read", file_path="a.txt"), edit, call("Bash", command="echo one\necho two"), say("A\n\nB\n", "Hm"))
    nvim.command("Zagent ask /nosuch")
    nvim.see("There is no command")
    nvim.wait_for("ready")
    nvim.run(say("The end"))
    nvim.see("The end")
    live = nvim.chat
    nvim.command("bwipeout! zagent://chat | Zagent restart")
    nvim.until(lambda: len(nvim.events("SessionResumed")) == 1 and nvim.state["state"] == "ready")
    nvim.see("The end")
    assert nvim.chat == live
    assert live.count("There is no command") == 1


def test_the_tray_shows_background_tasks_until_they_are_stopped_and_forgets_a_finished_list(nvim, model):
    todos = [{"content": "Only job", "status": "completed"}]
    background = call("Bash", command="sleep 60", run_in_background=True)
    nvim.start(settings=BYPASS).run(call("TodoWrite", todos=todos), background, say("ok"))
    nvim.see("In the background")
    model.script(hold(after="Working"))
    nvim.command("Zagent ask next")
    nvim.see("Working")
    assert nvim.text("zagent://tray") == "& sleep 60"
    nvim.pick("sleep 60")
    nvim.command("Zagent tasks")
    nvim.until(lambda: "In the background" not in nvim.screen)


def test_the_chat_survives_deletion_in_mid_stream_and_does_not_pull_a_reader_down(nvim, model):
    model.script(first := hold(say("and the end"), after="early\n" * 100))
    nvim.start().command("Zagent ask go")
    nvim.see("early")
    nvim.command("bwipeout! zagent://chat")
    nvim.until(lambda: nvim.lua("return vim.fn.winnr('$')") == 1)
    nvim.keys(":Zagent<CR><Esc><C-w>k")
    nvim.until(lambda: nvim.chat.count("early") == 100 and nvim.buffer_and_mode[0] == "chat")
    nvim.keys("5G")
    nvim.until(lambda: nvim.lua("return vim.fn.line('.')") == 5)
    first.release()
    nvim.until(lambda: "and the end" in nvim.chat)
    assert nvim.lua("return vim.fn.line('.')") == 5


def test_parallel_calls_and_a_subagent_keep_their_own_folds(nvim, model, scratch):
    scratch.write("a.txt", "alpha\n")
    model.script(call("Bash", command="touch made"), say("The child's report"), purpose="subagent")
    agent = call("Agent", description="Look around", prompt="look")
    model.script(calls(call("Read", file_path="a.txt"), call("Read", file_path="none.txt"), agent), say("Finished"))
    nvim.start().command("Zagent ask go")
    nvim.see("Run a command?")
    nvim.command("Zagent allow")
    nvim.see("Finished")
    assert all(words in nvim.screen for words in ("✓ Read a.txt", "✗ Read none.txt", "Look around"))
    assert not any(words in nvim.screen for words in ("alpha", "The child's report"))
