"""Real Helix, with what `zagent-lsp setup helix` prints."""

from pathlib import Path

import pytest

from tests.support import stories
from tests.support.model_server import call, fail, hold, say
from tests.support.scratch import need_program
from tests.support.terminal import Terminal

pytestmark = pytest.mark.xdist_group("editors")

CONFIG = Path(__file__).parents[2] / "editors/helix/config.toml"


@pytest.fixture
async def helix(scratch, model):
    program = need_program("hx")
    stories.make_project(scratch)
    scratch.write(scratch.home / ".config/helix/languages.toml", scratch.cli("setup", "helix").stdout)
    with Terminal(scratch) as terminal:
        terminal.start(program, "--config", CONFIG, "calc.py")
        await terminal.shows("return a - b")
        yield terminal


async def leave_insert_mode(helix):
    await helix.shows(" INS ")
    helix.press("Escape")
    await helix.shows(" NOR ")


async def open_the_chat(helix):
    """Helix drops commands until the server is up, so a harmless one goes first."""
    await helix.until(lambda: "No chat file" in helix.screen, "the server", lambda: helix.press("Space", "z", "s"))
    helix.press("Space", "z", "z")
    await helix.shows(".zagent.md")


async def send_from_a_new_chat(helix, words):
    await open_the_chat(helix)
    helix.type(f"i{words}")
    await leave_insert_mode(helix)
    await pick_first_action(helix, "  Send")


async def pick_first_action(helix, title):
    helix.press("Space", "a")
    await helix.shows(title)
    helix.press("Enter")


async def scroll_to(helix, words):
    """Helix brings the cursor back into view only at a key."""
    await helix.until(lambda: words in helix.screen, words, lambda: helix.type("vv"))


async def test_a_whole_turn(helix, model, scratch):
    last = stories.fix_the_sign(model)
    helix.type("jo# mine é😀")
    await leave_insert_mode(helix)
    await send_from_a_new_chat(helix, "Fix the sign")

    await helix.shows("zagent asks: Edit calc.py")
    await scroll_to(helix, "+    return a + b")
    await pick_first_action(helix, "Allow: Edit")
    helix.type("ga")
    await helix.until(lambda: "zagent asks: Run sh -c" in helix.screen and "## You" not in helix.screen, "the question")
    helix.press("Space", "a")
    await helix.shows("Allow: Bash")
    # The actions of Python's own servers may come first in that list.
    helix.press("C-c", "Space", "z", "a", "g", "a")
    last.release()
    await scroll_to(helix, "The sign is fixed.")
    stories.assert_the_tools_saw_the_buffer(model)

    helix.type("iThanks")
    await leave_insert_mode(helix)
    helix.press("Space", "z", "s")
    await scroll_to(helix, "  done")
    helix.type(":lsp-workspace-command zagent.compact\r")
    await scroll_to(helix, "> Compacted")
    helix.type("gagg")
    helix.press("j", "Space", "k")
    await helix.shows("zagent wrote this for the prompt")
    assert scratch.read("calc.py").decode() == stories.EDITED


async def test_typing_while_a_reply_streams(helix, model, scratch):
    chatter = stories.Chatter(model, scratch)
    await send_from_a_new_chat(helix, "Talk")
    await scroll_to(helix, "Remark")
    helix.type("i")
    await chatter.type_meanwhile(helix)
    await leave_insert_mode(helix)
    await helix.until(chatter.is_saved_whole, "the reply and the draft")


async def test_the_diagnostics_of_a_real_second_server_can_be_fixed(helix, model):
    helix.type("Oimport os")
    await leave_insert_mode(helix)
    await helix.shows("imported but unused")
    await open_the_chat(helix)
    helix.type("ga")
    helix.press("g", "g", "x", "Space", "a")
    await helix.shows("zagent: Add to the chat")
    # Ours end the list: fix, explain, write tests, add.
    helix.press("Up", "Up", "Up", "Up", "Enter")
    await helix.until(model.sent, "the prompt")
    assert "- line 1: `os` imported but unused" in model.last.text


async def test_what_a_formatter_changed_is_reviewed_by_hunk(helix, model, scratch):
    scratch.write("calc.py", stories.UNFORMATTED)
    helix.type(":reload\r")
    await helix.shows("x=1")
    stories.run_a_formatter(model, scratch)
    await send_from_a_new_chat(helix, "Format")
    await scroll_to(helix, "All formatted.")
    helix.type("gagg")
    await helix.shows("Reload it to review")
    helix.type(":reload\r")
    await helix.shows("Unreviewed change: +1 -1")
    helix.type("gg]d")
    helix.press("Space", "k")
    await helix.shows("x=1")
    helix.press("Escape")
    await helix.until(lambda: "x=1" not in helix.screen, "the hover to close")
    helix.press("Space", "a")
    await helix.shows("Reject all changes in 15 files")
    # Ours end the list: keep and reject this, the file and all; explain, write tests, add; undo.
    helix.press(*["Up"] * 9, "Enter")
    await helix.until(lambda: scratch.read("calc.py").endswith(b"x=1\n"), "the reject")
    helix.type(':lsp-workspace-command zagent.reject "all"\r')
    await helix.until(lambda: scratch.read("other9.py") == b"y=2\n", "the rest")
    await helix.until(lambda: scratch.read("calc.py").decode() == stories.UNFORMATTED, "the save")


async def test_an_inline_edit_by_key(helix, model):
    model.script(say("```\nreturn a + b\n```"), purpose="inline")
    await helix.until(lambda: "No chat file" in helix.screen, "the server", lambda: helix.press("Space", "z", "s"))
    helix.type("jx zefix the sign\r")
    await helix.shows("    return a + b  Unreviewed change")
    assert "Instruction: fix the sign" in model.sent("inline")[0].text


async def test_a_retried_turn_edits_formats_and_edits_while_another_chat_is_stopped(helix, model, scratch):
    scratch.configure('mode = "bypassPermissions"')
    model.script(fail(401, "Wrong key."), held := hold(call("Read", file_path="calc.py")))
    await send_from_a_new_chat(helix, "Fix it")
    await scroll_to(helix, "The code action Retry")
    helix.press("Space", "z", "r")
    await held.reached()
    helix.press("Space", "z", "n")
    await helix.shows("“Fix it”: running")
    helix.type("i!echo be; echo gun; sleep 600")
    await leave_insert_mode(helix)
    helix.press("Space", "z", "s")
    await scroll_to(helix, "    gun")
    helix.press("Space", "z", "x")
    await scroll_to(helix, "[Stopped by the user]")

    model.script(
        call("Edit", file_path="calc.py", old_string="a - b", new_string="a+b"),
        call("Bash", command="sed 's/a+b/a + b/' calc.py > new && cat new > calc.py"),
        call("Edit", file_path="calc.py", old_string="add", new_string="plus"),
        say("Done."),
    )
    held.release()
    await helix.shows("“Fix it”: finished")
    assert scratch.read("calc.py") == b"def plus(a, b):\n    return a + b\n"
