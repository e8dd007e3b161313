"""Real Emacs, with what `zagent-lsp setup emacs` prints."""

import shutil
import subprocess

import pytest

from tests.support import stories
from tests.support.model_server import call, fail, say
from tests.support.scratch import need_program
from tests.support.terminal import Terminal

pytestmark = pytest.mark.xdist_group("editors")


@pytest.fixture
def command(scratch):
    init = scratch.write(scratch.home / "zagent.el", scratch.cli("setup", "emacs").stdout)
    return [need_program("emacs"), "-Q", "--eval", "(setq native-comp-jit-compilation nil)", "-l", init]


@pytest.fixture
async def emacs(scratch, model, command):
    stories.make_project(scratch)
    with Terminal(scratch) as terminal:
        terminal.start(command[0], "-nw", *command[1:], "calc.py")
        await terminal.shows("return a - b")
        yield terminal


def run(emacs, name):
    emacs.press("M-x")
    emacs.type(f"{name}\r")


def send(emacs, words):
    emacs.type(words)
    emacs.press("C-c", "C-c")


async def send_from_a_new_chat(emacs, words):
    run(emacs, "zagent")
    await emacs.shows("## You")
    send(emacs, words)


async def allow(emacs, question):
    await emacs.shows(question)
    emacs.press("C-a", "C-k")
    emacs.type("Allow\r")


async def test_a_whole_turn(emacs, model, scratch):
    last = stories.fix_the_sign(model)
    emacs.press("M->")
    emacs.type("# mine é😀")
    emacs.press("C-q", "C-j")
    await send_from_a_new_chat(emacs, "Fix the sign")

    await allow(emacs, "zagent asks: Edit calc.py")
    await emacs.shows("zagent asks: Run sh -c")
    # Eglot sends no answer for a prompt that is quit, so a code action has to.
    emacs.press("C-g")
    await emacs.until(lambda: "Choose an option" not in emacs.screen, "the prompt to go")
    run(emacs, "eglot-code-actions")
    await emacs.shows("(default Allow: Bash")
    emacs.press("Enter")
    await allow(emacs, "zagent asks: Save calc.py")
    await emacs.shows("The command saw it.")
    last.release()
    await emacs.shows("The sign is fixed.")
    stories.assert_the_tools_saw_the_buffer(model)

    send(emacs, "Thanks")
    await emacs.shows(" done")
    send(emacs, "/compact")
    await emacs.shows("Compacted")
    assert scratch.read("calc.py").decode() == stories.EDITED


async def test_typing_while_a_reply_streams(emacs, model, scratch):
    chatter = stories.Chatter(model, scratch)
    await send_from_a_new_chat(emacs, "Talk")
    await emacs.shows("Remark")
    await chatter.type_meanwhile(emacs)
    await emacs.shows(stories.TYPED[-16:])
    await emacs.until(chatter.is_saved_whole, "the reply and the draft", lambda: emacs.press("C-x", "C-s"))


async def test_a_changed_file_is_reloaded_and_a_new_one_is_made(emacs, model, scratch):
    stories.change_files(model, scratch)
    await send_from_a_new_chat(emacs, "Go")
    await emacs.shows("All changed.")
    stories.assert_the_files_changed(model)


async def test_a_folder_that_is_no_repository_is_still_the_project(model, scratch, command):
    stories.make_project(scratch)
    shutil.rmtree(scratch.root / ".git")
    model.script(call("Read", file_path="calc.py"), say("Read it."))
    with Terminal(scratch) as emacs:
        emacs.start(command[0], "-nw", *command[1:], "calc.py")
        await emacs.shows("return a - b")
        await send_from_a_new_chat(emacs, "Go")
        await emacs.shows("Read it.")
        emacs.press("M-:")
        emacs.type('(format "%d servers" (hash-table-count eglot--servers-by-project))\r')
        await emacs.shows('"1 servers"')
    assert "return a - b" in model.last.results[0]


def test_a_missing_server_says_how_to_install_it(command, scratch):
    batch = [command[0], "--batch", *command[1:], "--eval", "(let (exec-path) (zagent))"]
    done = subprocess.run(batch, cwd=scratch.root, env=scratch.env, capture_output=True, text=True, timeout=60)
    assert "pipx install" in done.stderr


async def test_what_a_formatter_changed_is_reviewed_by_hunk(emacs, model, scratch):
    scratch.write("calc.py", stories.UNFORMATTED)
    run(emacs, "revert-buffer-quick")
    await emacs.shows("x=1")
    stories.run_a_formatter(model, scratch)
    await send_from_a_new_chat(emacs, "Format")
    await emacs.shows("All formatted.")
    emacs.press("C-x", "b")
    emacs.type("calc.py\r")
    await emacs.shows("x = 1")
    emacs.press("M->")
    await emacs.until(
        lambda: "Unreviewed change" in emacs.screen, "a hint", lambda: run(emacs, "flymake-goto-prev-error")
    )
    emacs.press("M->", "C-p")
    run(emacs, "eglot-code-actions")
    await emacs.shows("(default Keep this change")
    emacs.press("Enter", "M-<")
    run(emacs, "eglot-code-actions")
    await emacs.shows("(default Keep this change")
    emacs.type("Reject all changes in 15 files\r")
    await emacs.until(lambda: scratch.read("other9.py") == b"y=2\n", "the reject")
    await emacs.until(
        lambda: scratch.read("calc.py").decode() == stories.UNFORMATTED.replace("x=1", "x = 1"), "the save"
    )


async def test_an_inline_edit(emacs, model):
    model.script(say("```\nreturn a + b\n```"), purpose="inline")
    emacs.press("C-n")
    run(emacs, "zagent-edit")
    await emacs.shows("Edit:")
    emacs.type("fix the sign\r")
    await emacs.shows("    return a + b")


async def test_the_keys_that_retry_a_turn_and_stop_a_command(emacs, model):
    model.script(fail(401, "Wrong key."), say("At last."))
    await send_from_a_new_chat(emacs, "Try")
    await emacs.shows("The code action Retry")
    emacs.press("C-c", "C-r")
    await emacs.shows("At last.")
    send(emacs, "!echo be; echo gun; sleep 600")
    await emacs.shows("    gun")
    emacs.press("C-c", "C-k")
    await emacs.shows("[Stopped by the user]")
