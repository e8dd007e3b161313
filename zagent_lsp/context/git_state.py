"""The state of the repository, as a section. A slow repository never holds up a turn, and none gets to run code."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from zagent_lsp.ports.extension import Extension, Section
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.process.git import git_folder, runs_programs
from zagent_lsp.process.run import capture

PATIENCE_SECONDS = 0.2
"""After this the turn goes on with the last known state."""
TIMEOUT_SECONDS = 10
LINES = 20
STATUS = ("--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--short", "--branch", "--ignore-submodules")


class GitState(Extension):
    def __init__(self, environment: Callable[[], Mapping[str, str]]) -> None:
        self._environment = environment
        self._text = ""
        self._looking: anyio.Event | None = None

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        if self._looking is None and git_folder(session.cwd):
            self._looking = done = anyio.Event()
            session.spawn(lambda: self._look(session.cwd, done))
            with anyio.move_on_after(PATIENCE_SECONDS):
                await done.wait()
        return (Section("git", self._text, "system", "dynamic"),)

    async def _look(self, cwd: Path, done: anyio.Event) -> None:
        try:
            with suppress(OSError):
                if runs_programs(cwd):
                    self._text = "This is a git repository."
                    return
                argv = ("git", "-c", "color.status=false", "-c", "core.quotePath=false", *STATUS)
                status = await capture(argv, cwd=cwd, env=self._environment(), timeout=TIMEOUT_SECONDS)
                if status.exit_code == 0:
                    lines = status.stdout.splitlines()
                    more = [f"... and {len(lines) - LINES} more"] if len(lines) > LINES else []
                    self._text = "\n".join(["Git status when the turn began:", *lines[:LINES], *more])
        finally:
            self._looking = None
            done.set()
