"""What the sessions of one project share: its settings, read again when a file changes, its skills and its memory."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anyio

from zagent_lsp.base.storage import stamp
from zagent_lsp.config.app_dirs import AppDirs
from zagent_lsp.config.load import load_configuration
from zagent_lsp.config.settings import Configuration, TrustRequest
from zagent_lsp.memory.locations import memory_folders
from zagent_lsp.skills.library import Library


class Project:
    def __init__(self, root: Path, dirs: AppDirs, environ: Mapping[str, str]) -> None:
        self.root = root
        self.library = Library(root, dirs, lambda: self._configuration)
        self.memory = memory_folders(dirs, root)
        self.trust_question: tuple[TrustRequest, anyio.Event] | None = None
        """The latest that was put to the user, and whether it is over. A refusal is not asked about again."""
        self._dirs, self._environ = dirs, environ
        self._configuration = Configuration()
        self._read_at: object = None

    def configuration(self, editor: Mapping[str, Any]) -> Configuration:
        """The same object for as long as nothing changes."""
        now = (editor, [stamp(path) for path in self._configuration.files])
        if now != self._read_at:
            fresh = load_configuration(self.root, self._dirs, self._environ, editor)
            if fresh != self._configuration:
                self._configuration = fresh
            # The stamps are from before the reading, so a write in between is noticed the next time.
            self._read_at = now
        return self._configuration
