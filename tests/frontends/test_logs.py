"""The debug log of a real process says what happened, and holds no key and no text of a file or a conversation."""

import subprocess
import sys

import pytest

from tests.support.model_server import call, fail, say

KEY, TEXT = "sk-MARKED-key-0123456789", "MARKED text"


@pytest.fixture
def marked(scratch, model):
    """A turn that reads, edits, runs and fails, with the SDKs' own debug logs turned on."""
    scratch.env |= {"OPENAI_API_KEY": KEY, "OPENAI_LOG": "debug", "ANTHROPIC_LOG": "debug"}
    scratch.write("a.txt", f"{TEXT} one\n")
    model.script(
        call("Read", file_path="a.txt"),
        call("Edit", file_path="a.txt", old_string=f"{TEXT} one", new_string=f"{TEXT} two"),
        call("Bash", command=f"sh -c 'cat a.txt; echo {TEXT}'"),
        fail(500, f"{KEY} {TEXT}", {"retry-after": "0"}),
        say(f"It says {TEXT}."),
    )


async def test_a_whole_turn_in_an_editor(editor, model, scratch, marked):
    log = scratch.folder / "zagent.log"
    scratch.env |= {"ZAGENT_LOG": "debug", "ZAGENT_LOG_FILE": str(log)}
    await editor.start()
    editor.open("a.txt")
    editor.type("a.txt", f"{TEXT} typed\n")
    await editor.ask("session/subscribe")
    assert (await editor.run(f"Look at {TEXT} in @a.txt"))["status"] == "completed"
    await editor.close()
    logged = log.read_text(encoding="utf-8")

    assert f"{TEXT} two" in model.last.results[-1]
    assert "MARKED" not in logged
    assert [
        words for words in ("zagent/turn/run", "a.txt: saving", "permission_requested") if words not in logged
    ] == []


def test_a_whole_turn_on_the_command_line(scratch, marked):
    done = scratch.cli("run", "--log-level", "debug", "--json", "--mode", "bypassPermissions", f"Look at {TEXT}")
    assert (done.returncode, "MARKED" in done.stdout) == (0, True)
    assert "MARKED" not in done.stderr
    assert "turn_completed" in done.stderr


def test_a_library_or_an_exception_is_named_but_not_quoted(scratch):
    program = """
import logging, os, sys
from zagent_lsp.frontends.logs import logging_enabled
with logging_enabled(None, os.environ):
    logging.getLogger("httpx").error("body: %s", sys.argv[1])
    logging.getLogger("zagent_lsp.x").error("sent %s", os.environ["OPENAI_API_KEY"])
    logging.getLogger("zagent_lsp.x").debug("not at this level")
    try:
        int(sys.argv[1])
    except ValueError:
        logging.getLogger("zagent_lsp.x").exception("It failed")
"""
    env = scratch.env | {"OPENAI_API_KEY": KEY, "ZAGENT_LOG": "loud"}
    logged = subprocess.run([sys.executable, "-c", program, TEXT], env=env, capture_output=True, text=True).stderr
    expected = ("ZAGENT_LOG is ignored", "httpx: an error at", "sent [secret]", "line 9", "ValueError")
    assert [words for words in expected if words not in logged] == []
    assert ("MARKED" in logged, "not at this level" in logged) == (False, False)
