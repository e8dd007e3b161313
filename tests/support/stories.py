"""What the scripted model does in each real editor, and what must be true afterwards."""

import shlex
import sys
import threading
import time

import anyio

from tests.support.model_server import call, calls, hold, say
from zagent_lsp.frontends.lsp.plain import chat_text

SOURCE = "def add(a, b):\n    return a - b\n"
EDITED = "def add(a, b):\n    return a + b\n# mine é😀\n"
"""After the user has added a line without saving, and the agent has fixed the sign."""
TYPED = "I go on typing é😀 while the reply streams in above"


def make_project(scratch):
    scratch.git("init")
    scratch.write("calc.py", SOURCE)


def fix_the_sign(model):
    """Reads, edits and runs a command. Returns the last step, which waits to be released."""
    musing = "Let me look.\n\n" + "Thinking aloud at some length, so that there is something to compact.\n" * 40
    model.script(
        calls(call("Read", file_path="calc.py"), text=musing),
        call("Edit", file_path="calc.py", old_string="a - b", new_string="a + b"),
        call("Bash", command="sh -c 'cat calc.py'"),
        last := hold(say("\n\nThe sign is fixed."), after="The command saw it."),
    )
    return last


def assert_the_tools_saw_the_buffer(model):
    read, _, output = model.last.results[:3]
    assert "# mine é😀" in read
    assert output == EDITED.rstrip()


def change_files(model, scratch):
    """A command rewrites the open file, so the editor has to reload it before the edit."""
    scratch.configure('mode = "bypassPermissions"')
    model.script(
        call("Bash", command="echo first > calc.py"),
        call("Read", file_path="calc.py"),
        call("Edit", file_path="calc.py", old_string="first\n", new_string="first\nsecond\n"),
        call("Write", file_path="notes", content="a new file with no type\n"),
        call("Bash", command="cat calc.py notes"),
        say("All changed."),
    )


def assert_the_files_changed(model):
    assert model.last.results[-1] == "first\nsecond\na new file with no type"


class Chatter:
    """A turn that goes on talking until the user has finished typing."""

    def __init__(self, model, scratch):
        self._scratch, self._said, self._enough = scratch, [], threading.Event()
        model.always(self._step)

    async def type_meanwhile(self, terminal):
        for character in TYPED:
            terminal.type(character)
            await anyio.sleep(0.05)
        self._enough.set()

    def is_saved_whole(self):
        (path,) = self._scratch.root.glob(".zagent/chat/ses_*.zagent.md")
        text = path.read_text(encoding="utf-8")
        said = [line for line in text.splitlines() if line.startswith("Remark")]
        return "The end." in text and said == self._said and text[slice(*chat_text.draft(text))] == TYPED

    def _step(self, _):
        if self._enough.is_set():
            return say("The end.")
        time.sleep(0.1)
        self._said.append(f"Remark {len(self._said)} é😀")
        return calls(call("Glob", pattern=f"*.{len(self._said)}"), text=self._said[-1])


UNFORMATTED = "def add(a,b):\n    return a + b\n\n\nx=1\n"


def run_a_formatter(model, scratch):
    """Two hunks in calc.py, which is open, and one in each of 14 other files."""
    scratch.configure('mode = "bypassPermissions"')
    for number in range(14):
        scratch.write(f"other{number}.py", "y=2\n")
    model.script(
        call("Bash", command=f"{shlex.quote(sys.executable)} -m ruff format --no-cache -q ."), say("All formatted.")
    )
