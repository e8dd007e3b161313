"""A real editor in a tmux of its own. Tests wait on what its screen shows."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import anyio

from tests.support.scratch import need_program

TIMEOUT_SECONDS = 60


def with_server_on_path(env):
    return env | {"PATH": os.pathsep.join([str(Path(sys.executable).parent), env["PATH"]])}


class Terminal:
    """Sends keys to a program in tmux, and reads its screen."""

    def __init__(self, scratch):
        self._tmux, self._scratch = need_program("tmux"), scratch
        # A socket's path has to be short.
        self._folder = tempfile.TemporaryDirectory()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run("kill-server", check=False)
        self._folder.cleanup()

    def start(self, *command):
        self._run("new-session", "-d", "-x", "170", "-y", "50", "--", *map(str, command))

    @property
    def screen(self):
        return self._run("capture-pane", "-p")

    def press(self, *keys):
        self._run("send-keys", *keys)

    def type(self, text):
        self._run("send-keys", "-l", "--", text)

    async def shows(self, words):
        await self.until(lambda: words in self.screen, f"{words!r} on the screen")

    async def until(self, condition, what="a condition", nudge=lambda: None):
        """`nudge` presses keys between two looks, such as those that an editor drops while its server starts."""
        with anyio.move_on_after(TIMEOUT_SECONDS):
            while not condition():
                nudge()
                await anyio.sleep(0.1)
            return
        raise AssertionError(f"Waited in vain for {what}:\n{self.screen}")

    def _run(self, *arguments, check=True):
        command = [self._tmux, "-u", "-f", os.devnull, "-S", f"{self._folder.name}/tmux", *arguments]
        env = with_server_on_path(self._scratch.env)
        done = subprocess.run(command, cwd=self._scratch.root, env=env, capture_output=True, check=check, timeout=30)
        return done.stdout.decode(errors="replace")
