"""Whether a command on the read-only list would start only the system's own programs."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from zagent_lsp.permissions.read_only import PROGRAMS, VERSION_QUERY
from zagent_lsp.permissions.script import Part
from zagent_lsp.permissions.words import Word
from zagent_lsp.process.environment import ShellContext, project_programs
from zagent_lsp.process.repository import read_small

HELPERS = frozenset(PROGRAMS) | frozenset("sh bash env node awk expr git git-lfs gpg gpgsm ssh-keygen".split())
"""What a listed program may start by name: `npm` starts `node`, and a version manager's shim starts `bash`."""
VERSION_FILES = ".tool-versions .python-version .node-version .ruby-version .java-version".split()


class SystemPrograms:
    """Tells the system's programs from those that the project puts on a command's PATH."""

    def __init__(self, shell: ShellContext) -> None:
        self.env = shell.system_environment()
        self.folders = [Path(folder) for folder in self.env["PATH"].split(os.pathsep)]
        self._cwd = shell.cwd
        path = shell.settings.env.get("PATH", shell.base.get("PATH", os.defpath))
        inherited = (shell.cwd / folder for folder in path.split(os.pathsep))
        self._inherited = [folder for folder in inherited if folder not in self.folders]

    def project_names(self) -> set[str]:
        """The programs in those of the project's folders that are on a command's PATH."""
        names: set[str] = set()
        for folder in (*project_programs(self._cwd), *self._inherited):
            with suppress(OSError):
                names.update(name.lower().removesuffix(".exe").removesuffix(".cmd") for name in os.listdir(folder))
        return names

    def is_replaced(self, part: Part, words: Sequence[Word], *, helpers: bool) -> bool:
        """Whether the project brings its own version of the program or of a wrapper around it, such as `timeout`."""
        wrappers = [word.text for word in part.words[: len(part.words) - len(words)]]
        names = self.project_names()
        if not names.isdisjoint([*wrappers, words[0].text]) or (helpers and not names.isdisjoint(HELPERS)):
            return True
        is_version_query = VERSION_QUERY.fullmatch(" ".join(word.text for word in words))
        return bool(is_version_query) and _selects_by_path(part.folders)


def _selects_by_path(folders: Iterable[Path]) -> bool:
    """A version manager can be told to run the program at a path, as in `nodejs path:./tools`."""
    above = {parent for folder in folders for parent in (folder, *folder.parents)}
    lines = (line for folder in above for name in VERSION_FILES for line in read_small(folder / name).splitlines())
    return any(mark in line.partition("#")[0] for line in lines for mark in ("/", "path:", ".."))
