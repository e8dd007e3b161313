"""Real Neovim with no plugin: on its bare built-in client, and with what `zagent-lsp setup nvim` prints."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support import stories
from tests.support.model_server import call, hold, say
from tests.support.scratch import need_program
from tests.support.terminal import Terminal, with_server_on_path

pytestmark = pytest.mark.xdist_group("editors")

NOTE_AN_EDIT = """
local handlers, method = vim.lsp.get_clients()[1].handlers, "workspace/applyEdit"
local handle = handlers[method] or vim.lsp.handlers[method]
handlers[method] = function(error, params, context)
  if params.edit.documentChanges[1].textDocument.uri:find("calc.py$") then vim.fn.writefile({}, "arrived") end
  return handle(error, params, context)
end
"""


@pytest.fixture
def init(scratch):
    return scratch.write(scratch.home / "zagent.lua", scratch.cli("setup", "nvim").stdout)


@pytest.fixture
async def nvim(scratch, model, init):
    stories.make_project(scratch)
    with Terminal(scratch) as terminal:
        terminal.start(need_program("nvim"), "--clean", "-u", init, "calc.py")
        await terminal.shows("return a - b")
        yield terminal


def headless(scratch, env, *arguments):
    command = [need_program("nvim"), "--clean", "--headless", *arguments]
    return subprocess.run(command, cwd=scratch.root, env=env, capture_output=True, encoding="utf-8", timeout=150)


async def leave_insert_mode(nvim):
    await nvim.shows("-- INSERT --")
    nvim.press("Escape")
    await nvim.until(lambda: "-- INSERT --" not in nvim.screen, "normal mode")


async def choose(nvim, words, number):
    await nvim.shows(words)
    nvim.type(f"{number}\r")


async def send(nvim, words):
    nvim.type(f"i{words}")
    await leave_insert_mode(nvim)
    nvim.type("gra")
    await choose(nvim, "1: Send", 1)


async def send_from_a_new_chat(nvim, words):
    nvim.type(":ZagentChat\r")
    await nvim.shows("## You")
    await send(nvim, words)


def test_a_whole_turn_on_the_bare_client(model, scratch):
    stories.make_project(scratch)
    stories.fix_the_sign(model).release()

    done = headless(scratch, with_server_on_path(scratch.env), "-l", Path(__file__).with_name("nvim_bare.lua"))

    assert done.returncode == 0, done.stderr
    assert [line.split()[2] for line in done.stdout.splitlines()] == ["Edit", "Run", "Save"]
    stories.assert_the_tools_saw_the_buffer(model)
    assert len(model.sent("summary")) == 1


async def test_a_whole_turn(nvim, model, scratch):
    last = stories.fix_the_sign(model)
    nvim.type("Go# mine é😀")
    await leave_insert_mode(nvim)
    await send_from_a_new_chat(nvim, "Fix the sign")

    await choose(nvim, "zagent asks: Edit calc.py", 2)
    await choose(nvim, "zagent asks: Run sh -c", 2)
    await choose(nvim, "zagent asks: Save calc.py", 2)
    await nvim.shows("The command saw it.")
    last.release()
    await nvim.shows("The sign is fixed.")
    stories.assert_the_tools_saw_the_buffer(model)

    await send(nvim, "Thanks")
    await nvim.shows("\ndone")
    await send(nvim, "/compact")
    await nvim.shows("Compacted")
    assert scratch.read("calc.py").decode() == stories.EDITED
    await nvim.until(lambda: "[+]" not in nvim.screen, "the chat to be saved")


async def test_typing_while_a_reply_streams(nvim, model, scratch):
    chatter = stories.Chatter(model, scratch)
    await send_from_a_new_chat(nvim, "Talk")
    await nvim.shows("Remark")
    nvim.type("i")
    await chatter.type_meanwhile(nvim)
    await leave_insert_mode(nvim)
    await nvim.until(chatter.is_saved_whole, "the reply and the draft", lambda: nvim.type(":silent update\r"))


async def test_a_question_waits_until_the_user_stops_typing(nvim, model):
    model.script(held := hold(call("Bash", command="touch made")))
    await send_from_a_new_chat(nvim, "Go")
    await held.reached()
    nvim.type("i")
    await nvim.shows("-- INSERT --")
    held.release()
    await nvim.shows("Risk: ")
    nvim.type("step 2\rof my draft")
    await nvim.shows("step 2\nof my draft")
    nvim.press("Escape")
    await choose(nvim, "zagent asks: Run touch made", 1)
    await nvim.shows("> Denied.")


async def test_an_edit_waits_for_the_completion_menu_and_a_touched_file_is_saved_unasked(nvim, model, scratch):
    scratch.configure('mode = "acceptEdits"\n[edits]\nsave = "always"')
    edit = call("Edit", file_path="calc.py", old_string="def add", new_string="# one\n# two\ndef add")
    model.script(call("Read", file_path="calc.py"), held := hold(edit), say("Edited"))
    await send_from_a_new_chat(nvim, "Go")
    await held.reached()
    nvim.type(f":source {scratch.write('note.lua', NOTE_AN_EDIT).name}\r")
    nvim.type(":set completeopt=menuone,noselect | split calc.py\rGA + d\x0e")
    await nvim.shows("Back at original")
    os.utime(scratch.root / "calc.py", (1, 1))
    held.release()
    await nvim.until((scratch.root / "arrived").exists, "the edit")
    nvim.type("x ")
    await nvim.until(lambda: b"dx" in scratch.read("calc.py"), "the save")
    assert scratch.read("calc.py") == b"# one\n# two\ndef add(a, b):\n    return a - b + dx \n"


async def test_a_changed_file_is_reloaded_and_a_new_one_is_made(nvim, model, scratch):
    stories.change_files(model, scratch)
    await send_from_a_new_chat(nvim, "Go")
    await nvim.shows("All changed.")
    stories.assert_the_files_changed(model)


async def test_the_diagnostics_of_others_can_be_fixed_and_files_are_completed(nvim, model):
    nvim.type(":ZagentChat\r")
    await nvim.shows("## You")
    nvim.type("isee @alc\x18\x0f")
    await nvim.shows("see @calc.py")
    await leave_insert_mode(nvim)
    nvim.type(":hide edit calc.py\r")
    nvim.type(':lua vim.diagnostic.set(vim.api.nvim_create_namespace("x"), 0, {{lnum=0, col=0, message="Odd"}})\r')
    nvim.type("gggra")
    await choose(nvim, "1: zagent: Fix these diagnostics", 1)
    await nvim.until(model.sent, "the prompt")
    assert "- line 1: Odd" in model.last.text


async def test_the_chat_goes_on_after_the_server_has_died(nvim, model):
    await send_from_a_new_chat(nvim, "First")
    await nvim.shows("\ndone")
    nvim.type(":lua vim.lsp.get_clients()[1]:stop(true)\r")
    nvim.type(":lua vim.wait(30000, function() return not vim.lsp.get_clients()[1] end)\r")
    nvim.type(":ZagentChat\r")
    await send(nvim, "Second")
    await nvim.until(lambda: len(model.sent()) == 2, "the second prompt")
    assert model.last.text.endswith("First\ndone\nSecond")


def test_a_missing_server_says_how_to_install_it(scratch, init):
    done = headless(scratch, scratch.env | {"PATH": ""}, "-u", init, "a.py", "+ZagentChat", "+quit")
    assert "pipx install" in done.stderr


async def test_an_inline_edit(nvim, model):
    model.script(say("```\nreturn a + b\n```"), purpose="inline")
    nvim.type(":lua vim.wait(30000, function() return #vim.lsp.get_clients({ bufnr = 0 }) > 0 end)\r")
    nvim.type(":2ZagentEdit fix the sign\r")
    await nvim.shows("    return a + b")
