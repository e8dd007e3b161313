"""AGENTS.md and CLAUDE.md: the user's, the project's, and a subfolder's once the agent has touched that folder.

They are sections, so every compaction renders them again in full. A project's files can import only what lies in
the project and may be read. Folders are compared by their real paths, so it does not matter how they were reached.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from zagent_lsp.api.events import Warned
from zagent_lsp.base.errors import UserError
from zagent_lsp.config.app_dirs import AppDirs, repository_chain
from zagent_lsp.config.identity import is_other_worktree
from zagent_lsp.ports.extension import Extension, Note, Section
from zagent_lsp.ports.session import SessionHandle

NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
PREFIX = "instructions: "
IMPORT_DEPTH = 4
MAX_FILES = 100
MAX_FILE_BYTES = 1 << 20
CODE = re.compile(r"^(```|~~~).*?(^\1|\Z)|`[^`\n]*`", re.MULTILINE | re.DOTALL)
IMPORT = re.compile(r"(?<!\S)@([\w~./][^\s]{0,500})")


class Instructions(Extension):
    """Puts the instruction files that apply to a session into its context."""

    refresh = "step"

    def __init__(
        self, dirs: AppDirs, roots: Callable[[], Sequence[Path]], sections_in_view: Callable[[], Iterable[str]]
    ) -> None:
        """`sections_in_view` lets a resumed session keep the instructions of the subfolders that it touched."""
        self._dirs = dirs
        self._roots = roots
        self._sections_in_view = sections_in_view
        self._touched: dict[Path, None] = {}
        self._sections: Sequence[Section] | None = None
        self._warned: set[str] = set()

    async def prepare(self, session: SessionHandle) -> None:
        self._sections = None

    async def on_paths(self, paths: Sequence[Path], session: SessionHandle) -> Sequence[Note]:
        for path in paths:
            if path.name in NAMES:
                self._sections = None
        self._touch((path if os.path.isdir(path) else path.parent for path in paths), session.cwd)
        return ()

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        if self._sections is None:
            sections_in_view = (
                name.removeprefix(PREFIX) for name in self._sections_in_view() if name.startswith(PREFIX)
            )
            self._touch(((session.cwd / name).parent for name in sections_in_view), session.cwd)
            self._sections = list(self._load(session))
        return self._sections

    def _real_roots(self, cwd: Path) -> list[Path]:
        """Another worktree of the same repository has its own copy of the instructions, which is not for this one."""
        return [_real(root) for root in (cwd, *self._roots()) if root == cwd or not is_other_worktree(root, cwd)]

    def _touch(self, folders: Iterable[Path], cwd: Path) -> None:
        fresh = [folder for folder in map(_real, dict.fromkeys(folders)) if folder not in self._touched]
        roots = self._real_roots(cwd) if fresh else []
        for folder in (above for lowest in fresh for above in reversed((lowest, *lowest.parents))):
            if folder not in self._touched and any(map(folder.is_relative_to, roots)):
                self._touched[folder] = None
                if any(os.path.isfile(folder / name) for name in NAMES):
                    self._sections = None

    def _load(self, session: SessionHandle) -> Iterator[Section]:
        above, roots = repository_chain(session.cwd)[::-1], self._real_roots(session.cwd)
        project, cwd = [above[0], *roots], above[-1]
        seen: set[Path] = set()
        texts: set[str] = set()
        own = [self._dirs.config / "AGENTS.md", self._dirs.home / ".claude/CLAUDE.md"]
        folders = dict.fromkeys([*above, *roots, *self._touched])
        for path in [*own, *(folder / name for folder in folders for name in NAMES)]:
            parts = list(self._read(path, None if path in own else project, seen, session, 0))
            if (text := "\n\n".join(parts)) and text not in texts:
                texts.add(text)
                shown = path.relative_to(cwd) if path.is_relative_to(cwd) else path
                nested = path.parent in self._touched and path.parent not in above and path.parent.name != ".claude"
                scope = f"For files under {shown.parent.as_posix()}/, these outrank wider instructions.\n\n"
                yield Section(PREFIX + shown.as_posix(), scope + text if nested else text)

    def _read(
        self, path: Path, within: Sequence[Path] | None, seen: set[Path], session: SessionHandle, depth: int
    ) -> Iterator[str]:
        try:
            if not os.path.isfile(path) or (real := path.resolve()) in seen or len(seen) >= MAX_FILES:
                return
            seen.add(real)
            text = session.policy.reads.read_text(path, MAX_FILE_BYTES, chosen=within or [path]).strip()
        except (OSError, ValueError, UserError) as error:
            self._warn(f"The instructions in {path} are not loaded: {error}", session)
            return
        if text:
            yield f"Imported from {path.name}:\n{text}" if depth else text
        if depth < IMPORT_DEPTH:
            for name in IMPORT.findall(CODE.sub("", text)):
                name = name.rstrip(".,;:!?)")
                target = self._dirs.home / name[2:] if name.startswith("~/") else path.parent / name
                yield from self._read(target, within, seen, session, depth + 1)

    def _warn(self, message: str, session: SessionHandle) -> None:
        if message not in self._warned:
            self._warned.add(message)
            session.publish(Warned(message))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
