"""The state of the repository, as a section. A slow repository never holds up a turn, and none gets to run code."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.to_thread

from zagent_lsp.ports.extension import Extension, Section
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.process.git import config_runs_programs
from zagent_lsp.process.repository import git_folder
from zagent_lsp.process.run import capture
from zagent_lsp.process.system import find_program

WAIT_SECONDS = 0.2
"""After this the turn goes on with the last known state."""
TIMEOUT_SECONDS = 10
LINES = 20
STATUS = ("--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--short", "--branch", "--ignore-submodules")


class GitState(Extension):
    """Adds `git status` to the context, refreshed for each turn."""

    def __init__(self, environment: Callable[[], Mapping[str, str]]) -> None:
        self._environment = environment
        self._text = ""
        self._looking: anyio.Event | None = None

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        if self._looking is None and git_folder(session.cwd):
            self._looking = done = anyio.Event()
            session.spawn(lambda: self._look(session.cwd, done))
            with anyio.move_on_after(WAIT_SECONDS):
                await done.wait()
        return (Section("git", self._text, "system", "dynamic"),)

    async def _look(self, cwd: Path, done: anyio.Event) -> None:
        try:
            with suppress(OSError):
                env = self._environment()
                git = find_program("git", env)
                if not git or await anyio.to_thread.run_sync(config_runs_programs, cwd, env, abandon_on_cancel=True):
                    self._text = "This is a git repository."
                    return
                argv = (git, "-c", "color.status=false", "-c", "core.quotePath=false", *STATUS)
                status = await capture(argv, cwd=cwd, env=env, timeout=TIMEOUT_SECONDS)
                if status.exit_code == 0:
                    lines = status.stdout.splitlines()
                    more = [f"... and {len(lines) - LINES} more"] if len(lines) > LINES else []
                    self._text = "\n".join(["Git status when the turn began:", *lines[:LINES], *more])
        finally:
            self._looking = None
            done.set()
