"""The plugin's chat, prompts and commands, in real Neovim against the real server."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.model_server import call, delta, fail, hold, say, stream
from tests.support.scratch import need_program

pytestmark = pytest.mark.xdist_group("editors")

PROGRAMS = Path(os.environ.get("ZAGENT_CI_PROGRAMS", Path.home() / ".cache/zagent-ci"))
BYPASS = {"mode": "bypassPermissions"}


def kill_server(nvim):
    (pid,) = nvim.lua("return vim.api.nvim_get_proc_children(vim.fn.getpid())")
    os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("version", ["nvim", "nvim-0.11"])
def test_a_whole_turn_by_keys_on_a_dirty_buffer(nvim, model, scratch, version):
    if version != "nvim":
        nvim.program = need_program(str(PROGRAMS / version / "bin/nvim"))
    scratch.write("a.py", "x = 1\n")
    edit = call("Edit", file_path="a.py", old_string="x = 1", new_string="x = 3")
    model.script(call("Read", file_path="a.py"), edit, call("Bash", command="sh -c 'cat a.py'"))
    model.script(say("All **done**. " + "Here is more. " * 400, reasoning="Private thoughts"))
    nvim.start("a.py")
    nvim.keys("oy = 2<Esc>:Zagent<CR>Change x<C-s>")

    nvim.see("Edit a.py?")
    assert "-x = 1" in nvim.screen
    assert "+x = 3" in nvim.screen
    nvim.answer("<Esc>ga")
    nvim.see("Run a command?")
    assert (nvim.text("a.py"), scratch.read("a.py")) == ("x = 3\ny = 2", b"x = 1\n")
    nvim.answer("ga")
    nvim.see("Save a.py?")
    nvim.answer("ga")
    nvim.wait_for("ready")

    assert model.last.results[0] == "1\tx = 1\n2\ty = 2"
    assert model.last.results[2] == "x = 3\ny = 2"
    nvim.until(lambda: "All **done**." in nvim.chat)
    assert "✓ Edit a.py  +1 -1" in nvim.chat
    nvim.run(say("Second reply"))
    nvim.command("Zagent compact")
    nvim.see("Compacted")
    assert model.sent("summary")
    assert nvim.lua("return require('zagent').status()").startswith("zagent ready · ")
    assert nvim.notices == ""


def test_a_question_never_takes_the_keyboard(nvim, model, scratch):
    scratch.write("a.txt", "")
    model.script(parked := hold(call("Bash", command="touch made")))
    nvim.start("a.txt")
    nvim.keys(":Zagent ask go<CR>:Zagent close<CR>iyes ")
    nvim.until(parked.arrived.is_set)
    parked.release()
    nvim.see("touch made")
    nvim.keys("ga<CR>y<CR>")
    nvim.until(lambda: nvim.text("a.txt") == "yes ga\ny\n")
    assert (nvim.buffer_and_mode, nvim.state["state"]) == (("a.txt", "i"), "waiting")

    nvim.keys("<Esc>:Zagent deny use make instead<CR>")
    nvim.wait_for("ready")
    assert "use make instead" in model.last.results[0]
    assert not (scratch.root / "made").exists()


def test_a_question_waits_for_the_command_line_window(nvim, model):
    model.script(parked := hold(call("Bash", command="touch made")))
    nvim.start()
    nvim.keys(":Zagent ask go<CR>:Zagent close<CR>q:")
    nvim.until(parked.arrived.is_set)
    parked.release()
    nvim.wait_for("waiting")
    nvim.keys(":q<CR>")
    nvim.see("touch made")
    nvim.command("Zagent cancel")
    nvim.see("Stopped.")
    assert nvim.state["questions"] == 0


def test_an_edit_is_shown_side_by_side_and_allowed_there(nvim, model, scratch):
    scratch.write("a.txt", "".join(f"line {n}\n" for n in range(40)))
    edits = [call("Edit", file_path="a.txt", old_string=f"line {n}\n", new_string="new\n") for n in (20, 30)]
    model.script(call("Read", file_path="a.txt"), *edits)
    nvim.start().command("Zagent ask go")
    nvim.see("Edit a.txt?")
    nvim.command("Zagent diff")
    assert nvim.lua("return { vim.wo.diff, vim.fn.line('$'), vim.fn.getline(21) }") == [True, 40, "new"]
    nvim.answer("gs")
    nvim.wait_for("ready")
    assert (nvim.lua("return vim.fn.tabpagenr('$')"), scratch.read("a.txt").count(b"new")) == (1, 2)

    nvim.command("Zagent diff")
    nvim.until(lambda: nvim.text("zagent://after/a.txt").count("new") == 2)
    assert "new" not in nvim.text("zagent://before/a.txt")


def test_a_diff_that_closes_moves_only_a_user_who_is_in_it(nvim, model, scratch):
    model.script(*(call("Write", file_path=name, content="new\n") for name in ("a.txt", "b.txt")))
    nvim.start("first").command("tabnew last | tabfirst | Zagent ask go")
    nvim.see("Write a.txt?")
    nvim.keys(":Zagent diff<CR>:Zagent diff<CR>")
    nvim.see("Before")
    nvim.answer("ga")
    nvim.see("Write b.txt?")
    assert nvim.buffer_and_mode[0] == "first"
    nvim.keys(":Zagent diff<CR>:tablast<CR>:Zagent allow<CR>")
    nvim.wait_for("ready")
    assert (nvim.buffer_and_mode[0], nvim.lua("return vim.fn.tabpagenr('$')")) == ("last", 2)


def test_steering_is_queued_withdrawn_and_given_back(nvim, model):
    model.script(first := hold(after="Working"), second := hold())
    nvim.start().keys(":Zagent<CR>go<C-s>")
    nvim.see("Working")
    nvim.keys("keep this<C-s>drop this<C-s>")
    nvim.see("» drop this")
    nvim.command("Zagent withdraw")
    nvim.until(lambda: nvim.draft == "drop this")
    first.release()
    nvim.until(second.arrived.is_set)
    assert "keep this" in model.last.text
    assert "drop this" not in model.last.text

    nvim.keys("<C-s>")
    nvim.see("» drop this")
    nvim.keys("<Esc>")
    nvim.until(lambda: nvim.buffer_and_mode[1] == "n")
    nvim.keys("<C-c>")
    nvim.see("Stopped.")
    assert nvim.draft == "drop this"


def test_selections_files_diagnostics_and_focus_reach_the_model(nvim, model, scratch):
    scratch.write("my notes.txt", "one\ntwo\nthree\n")
    scratch.write("other.txt", "other text\n")
    nvim.start("my notes.txt").keys("jA unsaved<Esc>V:Zagent ask Explain<CR>")
    nvim.until(lambda: nvim.events("TurnCompleted"))
    assert "two unsaved" in model.last.text
    assert "three" not in model.last.text.partition("my notes.txt")[2]

    nvim.keys("ggVG")
    nvim.until(lambda: nvim.buffer_and_mode[1] == "V")
    nvim.model.script(say("ok"))
    nvim.lua("require('zagent').ask('this?')")
    nvim.until(lambda: len(nvim.events("TurnCompleted")) == 2)
    assert "1-3" in model.last.text

    nvim.keys("<Esc>")
    nvim.lua("vim.diagnostic.set(vim.api.nvim_create_namespace('t'), 0, { { lnum = 2, col = 0, message = 'Bad' } })")
    nvim.command("Zagent diagnostics")
    nvim.command("Zagent add other.txt")
    nvim.until(lambda: "@other.txt" in nvim.draft)
    nvim.command("new | call setline(1, '``` no file') | Zagent add")
    assert nvim.draft == "- my notes.txt:3: error: Bad\n@other.txt \n````\n``` no file\n````\n"
    nvim.command("Zagent send")
    nvim.until(lambda: "other text" in model.last.text)


def test_the_servers_code_actions_use_the_panel(nvim, model, scratch):
    scratch.write("a.py", "# zagent: add a docstring\nx = 1\n")
    nvim.start("a.py", autostart=True).wait_for("ready")
    nvim.pick("Run with zagent")
    nvim.lua("vim.lsp.buf.code_action()")
    nvim.until(lambda: "done" in nvim.chat)
    assert "x = 1" in model.last.text
    assert not (scratch.root / ".zagent/chat").exists()
    model.script(say("```\nx = 1  # one\n```"), purpose="inline")
    nvim.pick("Do this in place")
    nvim.lua("vim.lsp.buf.code_action()")
    nvim.see("gre refine")
    assert nvim.text("a.py") == "x = 1  # one"


def test_completion_of_subcommands_slash_commands_and_files(nvim, scratch):
    scratch.write("src/parser.py", "")
    nvim.start()
    assert nvim.lua("return vim.fn.getcompletion('Zagent res', 'cmdline')") == ["restart", "resume"]
    assert nvim.lua("return vim.fn.getcompletion('Zagent mode p', 'cmdline')") == ["plan"]
    nvim.keys(":Zagent<CR>/comp")
    nvim.see("/compact")
    nvim.keys("<C-n> @pars")
    nvim.see("src/parser.py")
    nvim.keys("<C-n>")
    nvim.until(lambda: nvim.draft == "/compact @src/parser.py")


def test_a_name_that_needs_quotes_is_attached_however_it_is_chosen(nvim, model, scratch):
    scratch.write("报告（终）.md", "the report\n")
    scratch.write("a, b.txt", "one\ntwo\n")
    nvim.start("a, b.txt").keys(":2Zagent<CR>")
    nvim.until(lambda: nvim.draft and nvim.buffer_and_mode == ("prompt", "i"))
    nvim.keys("@报")
    nvim.see(".md")
    nvim.keys("<C-n><C-s>")
    nvim.until(lambda: nvim.events("TurnCompleted"))
    assert "the report" in model.last.text
    assert "2\ttwo" in model.last.text


def test_pickers_rewind_undo_and_past_sessions(nvim, model, scratch):
    scratch.configure(f'[models.other]\nname = "big"\nbase_url = "{model.url}"\n')
    nvim.start(settings=BYPASS)
    nvim.run(call("Write", file_path="a.txt", content="a\n"), say("Wrote a"), prompt="first prompt")
    nvim.run(call("Write", file_path="b.txt", content="b\n"), say("Wrote b"), prompt="second prompt")
    nvim.run(call("Write", file_path="c.txt", content="c\n"), say("Wrote c"), prompt="third prompt")
    nvim.pick("first")
    nvim.command("Zagent! undo")
    nvim.see("Took back the changes to a.txt")
    nvim.pick("third", "conversation and the files")
    nvim.command("Zagent rewind")
    nvim.see("Took back the changes to c.txt")
    assert [path.name for path in scratch.root.glob("*.txt")] == ["b.txt"]
    assert (nvim.draft, "Wrote b" in nvim.chat, "Wrote c" in nvim.chat) == ("third prompt", True, False)

    nvim.command("Zagent new")
    nvim.until(lambda: "Write below" in nvim.chat and "Wrote b" not in nvim.chat)
    nvim.pick("other", "plan", "first prompt")
    nvim.command("Zagent model")
    nvim.until(lambda: nvim.state["model"] == "other")
    nvim.command("Zagent mode")
    nvim.see("ready · plan")
    nvim.run(say("ok"))
    assert model.last.body["model"] == "big"
    nvim.command("Zagent sessions")
    nvim.see("✓ Write b.txt  +1 -0")
    assert "Wrote c" not in nvim.chat

    original = nvim.state["session_id"]
    nvim.command("Zagent fork")
    nvim.see("This is a copy")
    assert nvim.state["session_id"] != original
    nvim.command("Zagent keep all")
    nvim.see_notification("Everything is reviewed")
    nvim.lua("notices = {}")
    nvim.command("Zagent new")
    nvim.until(lambda: "Wrote b" not in nvim.chat)
    nvim.command("Zagent resume")
    nvim.see("Wrote b")
    assert nvim.notices == ""


def test_a_crashed_server_is_restarted_and_nothing_is_lost(nvim, model, scratch):
    scratch.write("a.txt", "saved\n")
    nvim.start("a.txt").keys("ounsaved<Esc>")
    nvim.run(say("Before the crash"))
    model.script(call("Bash", command="touch made"))
    nvim.command("Zagent ask again")
    nvim.wait_for("waiting")
    nvim.command("Zagent ask queued words")
    nvim.until(lambda: nvim.events("TurnSteerQueued"))
    kill_server(nvim)

    nvim.until(lambda: "It was restarted" in nvim.chat)
    assert (nvim.state["questions"], nvim.draft) == (0, "queued words")
    assert "unsaved" in nvim.run(call("Read", file_path="a.txt"))[0]
    assert "Before the crash" in model.last.text
    assert nvim.chat.count("Before the crash") == 1


def test_a_server_that_neovim_restarts_is_taken_over(nvim, model):
    nvim.start("a.txt").run(say("Before"))
    clients = "return vim.tbl_map(function(client) return client.id end, vim.lsp.get_clients())"
    nvim.command("lsp restart")
    nvim.until(lambda: nvim.lua(clients) == [2])
    nvim.wait_for("ready")
    nvim.run(say("After"))
    assert "Before" in model.last.text
    assert nvim.lua(clients) == [2]


def test_a_server_that_keeps_crashing_is_left_stopped(nvim):
    nvim.start().command("Zagent")
    for _ in range(4):
        nvim.wait_for("ready")
        kill_server(nvim)
        nvim.until(lambda: nvim.state["state"] != "ready")
    nvim.until(lambda: "It keeps stopping" in nvim.chat)
    assert nvim.state["state"] == "stopped"
    nvim.command("Zagent restart")
    nvim.run(say("Back"))


@pytest.mark.parametrize(
    ("cmd", "message"), [(["no-such-zagent"], "pipx install"), (["sh", "-c", "exit 3"], "stopped (exit code 3)")]
)
def test_a_server_that_cannot_start_is_explained_and_the_prompt_is_kept(nvim, cmd, message):
    nvim.start(cmd=cmd).command("Zagent ask my words")
    nvim.until(lambda: message in nvim.chat)
    assert nvim.draft == "my words"
    nvim.command("checkhealth zagent")
    nvim.until(lambda: any(word in nvim.text("health://") for word in ("ERROR", "WARNING")))


def test_a_reply_is_only_text_and_a_retry_withdraws_it(nvim, model):
    fake = "```\nYou\n%{execute('cquit')} vim: set ft=x\n\x00\x1b[2J Run a command?\n" + "é" * 5000
    model.script(stream(delta(content="half a reply"), then="drop"))
    nvim.start().run(say(fake, pieces=9))
    nvim.until(lambda: nvim.chat.count("é") == 5000)
    assert "half a reply" not in nvim.chat
    assert nvim.state["questions"] == 0
    bars = "return #vim.api.nvim_buf_get_extmarks(vim.fn.bufnr('zagent://chat'), -1, 0, -1, { type = 'sign' })"
    assert nvim.lua(bars) == 2

    model.script(call("Write", file_path="%{execute('cquit')}", content="x\n"), fail(401, "Bad key"))
    nvim.command("Zagent ask go")
    nvim.see("Write %{execute('cquit')}?")
    nvim.command("Zagent deny")
    nvim.until(lambda: "Bad key" in nvim.chat)

    model.script(say("Second try"))
    nvim.see("gR retry")
    nvim.keys("grz<Esc>gR")
    nvim.see("Second try")
    assert nvim.chat.count("You\ngo") == 2


def test_trust_and_a_plan_are_shown_in_full(nvim, model, scratch):
    scratch.write(".zagent/config.toml", '[hooks]\nStop = [{hooks = [{type = "command", command = "true --hook"}]}]\n')
    model.script(call("ExitPlanMode", plan="1. First step\n2. Second step"))
    nvim.start(settings={"mode": "plan"}).command("Zagent ask go")
    nvim.see("true --hook")
    nvim.command("Zagent allow")
    nvim.see("2. Second step")
    nvim.command("Zagent allow always")
    nvim.see("ready · acceptEdits")


def test_a_plan_is_edited_as_markdown_and_the_edits_are_never_lost(nvim, model):
    plan = call("ExitPlanMode", plan="1. A **bold** step " + "extraordinarily " * 12 + "\n2. Second step")
    model.script(plan, say("Going on"))
    nvim.start(settings={"mode": "plan"}).command("Zagent ask go")
    nvim.see("A bold step")
    assert nvim.screen.count("extraordinarily") == 12
    nvim.keys(":Zagent diff<CR>Go3. My step<Esc>:wq<CR>:Zagent diff<CR>")
    nvim.see("3. My step")
    assert nvim.lua("return vim.bo.filetype") == "markdown"
    nvim.answer("ga")
    nvim.see("Going on")
    assert "2. Second step\n3. My step" in model.last.results[0]

    model.script(plan)
    nvim.command("Zagent mode plan")
    nvim.see("ready · plan")
    nvim.command("Zagent ask again")
    nvim.wait_for("waiting")
    nvim.keys(":Zagent diff<CR>ccMy own plan<Esc>:Zagent cancel<CR>")
    nvim.until(lambda: nvim.draft == "My own plan\n2. Second step")
    assert nvim.lua("return vim.fn.tabpagenr('$')") == 1


def test_a_here_document_is_shown_once(nvim, model):
    model.script(call("Bash", command="python3 - <<'END'\nprint('marker')\nEND"))
    nvim.start().command("Zagent ask go")
    nvim.see("gN why")
    assert nvim.text("zagent://tray").count("marker") == 1


def test_a_long_command_says_how_much_is_out_of_sight_and_a_tiny_screen_is_no_error(nvim, model):
    model.script(call("Bash", command="touch made" + "\n" * 100 + "touch hidden"))
    nvim.start().command("Zagent ask go")
    nvim.see("more lines")
    assert "touch hidden" in nvim.text("zagent://tray")
    nvim.command("Zagent close")
    nvim.rpc.ui_try_resize(20, 4)
    nvim.command("Zagent")
    nvim.see_notification("Make room")
    nvim.rpc.ui_try_resize(160, 45)
    nvim.command("Zagent")
    nvim.see("touch made")
    nvim.command("Zagent deny")
    nvim.wait_for("ready")

    # Each of these lines is one cell too long for the tray, so half of the command is out of sight.
    width = nvim.lua("return require('zagent').app().panel:width()") - 1
    model.script(call("Bash", command="\n".join(["touch ".ljust(width, "x")] * 15)))
    nvim.command("Zagent ask again")
    nvim.see("more lines")


def test_quitting_the_last_file_window_quits(nvim):
    nvim.start().run(say("ok"))
    with pytest.raises(EOFError):
        nvim.command("quit")
    nvim.rpc.close()
    nvim.rpc = None


def test_mistakes_are_named(nvim):
    nvim.start(panel={"side": "up", "width": "wide"}, model="x", keys={"sned": "x"})
    assert all(words in nvim.notices for words in ("`panel.side` must", "`panel.width`", "under `settings`", "sned"))
    for line, message in [
        ("cancle", "no subcommand cancle"),
        ("allow", "No request is waiting"),
        ("mode x", "Use :Zagent mode"),
        ("undo", "No turn has changed"),
        ("add nothing.txt", "no file nothing.txt"),
        ("fix", "no diagnostics"),
        ("resume nothing", "nothing"),
    ]:
        nvim.lua("notices = {}")
        nvim.command(f"Zagent {line}")
        nvim.see_notification(message)
    nvim.run(say("Still works"))


def test_a_new_session_follows_cd(nvim, scratch):
    scratch.write(scratch.folder / "second/b.txt", "in the second\n")
    scratch.git("init", "../second")
    nvim.start().run(say("ok"))
    first = nvim.state["session_id"]
    nvim.command(f"cd {scratch.folder / 'second'} | Zagent new")
    nvim.until(lambda: nvim.state["session_id"] != first)
    assert "in the second" in nvim.run(call("Read", file_path="b.txt"))[0]
