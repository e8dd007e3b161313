"""The variables that SessionStart hooks export to the session's commands, by writing a script to CLAUDE_ENV_FILE."""

import hashlib
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.storage import make_private_folder
from zagent_lsp.config.settings import HookSetting
from zagent_lsp.process.environment import DROPPED
from zagent_lsp.process.run import capture

TIMEOUT_SECONDS = 30
SOURCE_SCRIPT = (
    'python=$1 code=$2; shift 2; "$python" -I -c "$code"; for f; do . "$f" >&2; done; "$python" -I -c "$code"'
)
"""Prints the environment before and after the scripts, so that what the shell itself sets cancels out."""
PRINT_ENVIRONMENT = "import json, os; print(json.dumps(dict(os.environ)))"


class Exports:
    """Each hook has a file of its own in the session's folder, which a resumed session reads again.

    The scripts run once, after the hooks. Commands get the variables that they set, and nothing else of them.
    """

    def __init__(self, folder: Path, project: Path) -> None:
        self.variables: dict[str, str] = {}
        self._folder, self._project = folder, project

    def new_file(self, hook: HookSetting) -> Path:
        """Empty, since a hook appends, and runs again after each compaction."""
        make_private_folder(self._folder)
        path = self._file(hook)
        path.write_bytes(b"")
        return path

    async def load(self, hooks: Sequence[HookSetting], shell: Callable[[], str], environ: Mapping[str, str]) -> None:
        """Raises `UserError` or `OSError`."""
        files = [path for path in dict.fromkeys(map(self._file, hooks)) if path.exists() and path.stat().st_size]
        if not files:
            self.variables = {}
            return
        python = Path(sys.executable).as_posix()
        argv = [shell(), "-c", SOURCE_SCRIPT, "sh", python, PRINT_ENVIRONMENT, *(path.as_posix() for path in files)]
        finished = await capture(argv, cwd=self._project, env=environ, timeout=TIMEOUT_SECONDS)
        try:
            before, after = map(json.loads, finished.stdout.splitlines())
        except ValueError:
            raise UserError(finished.stderr.strip()[-500:] or "it exits, or takes too long") from None
        changed = {name: value for name, value in after.items() if before.get(name) != value}
        self.variables = {name: value for name, value in changed.items() if name not in (*DROPPED, "_", "SHLVL")}

    def _file(self, hook: HookSetting) -> Path:
        digest = hashlib.sha256(os.fsencode(repr((hook.command_line, hook.plugin_env)))).hexdigest()[:12]
        return self._folder / f"{digest}.sh"
