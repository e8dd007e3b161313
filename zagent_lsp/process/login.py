"""The PATH of the user's login shell. An editor that a desktop started has not read the shell's profile."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import anyio
from msgspec.structs import replace

from zagent_lsp.process.environment import ShellContext
from zagent_lsp.process.run import capture

TIMEOUT_SECONDS = 5
PRINT_PATH = "echo; echo ZAGENT_PATH; /usr/bin/printenv PATH"
PRINTED_PATH = re.compile(r"^ZAGENT_PATH\n(.*)$", re.MULTILINE)
"""A profile may print other things too."""


class LoginPath:
    """Asks the login shell once, when the first command runs."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        from_terminal = environ.get("TERM", "dumb") not in ("dumb", "linux")
        self._folders: list[str] | None = [] if from_terminal else None
        self._lock = anyio.Lock()

    async def add_to(self, context: ShellContext) -> ShellContext:
        """The folders that PATH lacks are added at its end."""
        async with self._lock:
            if self._folders is None:
                self._folders = await _ask_login_shell(context.system_environment(), context.home)
        folders = dict.fromkeys([*context.base["PATH"].split(os.pathsep), *self._folders])
        return replace(context, base={**context.base, "PATH": os.pathsep.join(folders)})


async def _ask_login_shell(env: Mapping[str, str], home: Path) -> list[str]:
    shell = env.get("SHELL", "")
    if os.name == "posix" and os.path.isabs(shell):
        with suppress(OSError):
            # Interactive too, since version managers install themselves in `.bashrc` or `.zshrc`.
            answer = await capture([shell, "-l", "-i", "-c", PRINT_PATH], cwd=home, env=env, timeout=TIMEOUT_SECONDS)
            if found := PRINTED_PATH.search(answer.stdout):
                return [folder for folder in found[1].split(os.pathsep) if os.path.isabs(folder)]
    return []
