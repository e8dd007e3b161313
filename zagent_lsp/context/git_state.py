"""The state of the repository, as a section. A slow repository never holds up a turn, and none gets to run code."""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import anyio
import anyio.to_thread

from zagent_lsp.ports.extension import Extension, Section
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.process.git import config_runs_programs
from zagent_lsp.process.repository import find_repository, git_folder
from zagent_lsp.process.run import capture
from zagent_lsp.process.system import find_program

WAIT_SECONDS = 0.2
"""After this the turn goes on with the last known state."""
TIMEOUT_SECONDS = 10
MAX_LINES = 20
STATUS = "--no-optional-locks -c core.fsmonitor=false status --porcelain -z --branch --ignore-submodules".split()
ENTRY = re.compile(r"([RC].|.[RC]) ([^\0]+)\0([^\0]+)\0|(..) ([^\0]+)\0")
"""A state and a path from the top of the repository. A rename or a copy has its old path after the new."""


class GitState(Extension):
    """Adds `git status` to the context, refreshed for each turn."""

    def __init__(self, environment: Callable[[], Mapping[str, str]]) -> None:
        self._environment = environment
        self._text = ""
        self._checked_by: ReadPolicy | None = None
        self._looking: anyio.Event | None = None

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        if self._looking is None and git_folder(session.cwd):
            self._looking = done = anyio.Event()
            session.spawn(lambda: self._look(session, done))
            with anyio.move_on_after(WAIT_SECONDS):
                await done.wait()
        # The last known state may name a file that a new rule hides.
        text = self._text if self._checked_by is session.policy.reads else ""
        return (Section("git", text, "system", "dynamic"),)

    async def _look(self, session: SessionHandle, done: anyio.Event) -> None:
        cwd, policy = session.cwd, session.policy.reads
        try:
            with suppress(OSError):
                env = self._environment()
                git = find_program("git", env)
                if not git or await anyio.to_thread.run_sync(config_runs_programs, cwd, env, abandon_on_cancel=True):
                    self._text, self._checked_by = "This is a git repository.", policy
                    return
                status = await capture([git, *STATUS], cwd=cwd, env=env, timeout=TIMEOUT_SECONDS)
                if status.exit_code == 0:
                    text = await anyio.to_thread.run_sync(_describe, status.stdout, cwd, policy)
                    self._text, self._checked_by = text, policy
        finally:
            self._looking = None
            done.set()


def _describe(status: str, cwd: Path, policy: ReadPolicy) -> str:
    """In the form of `git status --short`, without the files whose names the read policy hides."""
    cwd = cwd.resolve()
    repository = find_repository(cwd)
    top = repository.top if repository else cwd
    branch, _, rest = status.partition("\0")
    entries = [
        (moved or state, [os.path.join(top, name) for name in (old, new, path) if name])
        for moved, new, old, state, path in ENTRY.findall(rest)
    ]
    visible = set(policy.visible_names(path for _, paths in entries for path in paths))
    shown = [(state, paths) for state, paths in entries if visible.issuperset(paths)]
    lines = [f"{state} {' -> '.join(_name(path, cwd) for path in paths)}" for state, paths in shown[:MAX_LINES]]
    if len(shown) > MAX_LINES:
        lines.append(f"... and {len(shown) - MAX_LINES} more")
    return "\n".join(["Git status when the turn began:", branch, *lines])


def _name(path: str, cwd: Path) -> str:
    """Quoted if it could be mistaken for more than one name or line."""
    name = os.path.relpath(path, cwd).replace(os.sep, "/") + ("/" if path.endswith("/") else "")
    return name if name.isprintable() and " " not in name else json.dumps(name, ensure_ascii=False)
