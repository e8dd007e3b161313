"""Gives the model the instruction files that apply: the user's, the project's, and those for paths it has touched.

They are sections, so every compaction renders them again in full. Folders are compared by their real paths, so it
does not matter how they were reached.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import anyio.to_thread

from zagent_lsp.api.events import Warned
from zagent_lsp.api.wording import display_name
from zagent_lsp.base.paths import real_path
from zagent_lsp.config.app_dirs import AppDirs, repository_chain
from zagent_lsp.config.identity import is_other_worktree
from zagent_lsp.config.settings import Exclusion
from zagent_lsp.context.instruction_files import (
    NAMES,
    RULES_FOLDER,
    Candidate,
    InstructionReader,
    Loaded,
    candidates,
    glob_matcher,
    has_instructions,
)
from zagent_lsp.ports.extension import Extension, Note, Section
from zagent_lsp.ports.session import SessionHandle

PREFIX = "instructions: "


class Instructions(Extension):
    """Puts the instruction files that apply to a session into its context."""

    refresh = "step"

    def __init__(
        self, dirs: AppDirs, sections_in_view: Callable[[], Iterable[str]], excludes: Callable[[], Sequence[Exclusion]]
    ) -> None:
        """`sections_in_view` lets a resumed session keep the instructions for the paths that it touched."""
        self._dirs, self._sections_in_view, self._excludes = dirs, sections_in_view, excludes
        self._touched_folders: dict[Path, None] = {}
        self._touched_paths: set[Path] = set()
        self._active_rules: set[Path] = set()
        self._waiting_rules: list[Callable[[Path], bool]] = []
        """For each rule whose `paths` have matched nothing yet, its test."""
        self._sections: Sequence[Section] | None = None
        self._warned: set[str] = set()

    async def prepare(self, session: SessionHandle) -> None:
        self._sections = None

    async def on_paths(self, paths: Sequence[Path], session: SessionHandle) -> Sequence[Note]:
        fresh = set(map(real_path, paths)) - self._touched_paths
        self._touched_paths |= fresh
        is_instruction = any(path.name in NAMES or RULES_FOLDER in path.as_posix() for path in paths)
        if is_instruction or any(matches(path) for matches in self._waiting_rules for path in fresh):
            self._sections = None
        self._touch((path if os.path.isdir(path) else path.parent for path in paths), session)
        return ()

    async def sections(self, session: SessionHandle) -> Sequence[Section]:
        if self._sections is None:
            names = [name.removeprefix(PREFIX) for name in self._sections_in_view() if name.startswith(PREFIX)]
            self._active_rules.update(real_path(session.cwd) / name for name in names)
            self._touch(((session.cwd / name).parent for name in names), session)
            reader = InstructionReader(self._dirs, session.policy.reads, self._excludes())
            self._sections = await anyio.to_thread.run_sync(self._load, reader, session)
            for problem in reader.problems:
                if problem not in self._warned:
                    self._warned.add(problem)
                    session.publish(Warned(problem))
        return self._sections

    def _touch(self, folders: Iterable[Path], session: SessionHandle) -> None:
        fresh = [folder for folder in map(real_path, dict.fromkeys(folders)) if folder not in self._touched_folders]
        roots = _real_roots(session) if fresh else []
        for folder in (above for lowest in fresh for above in reversed((lowest, *lowest.parents))):
            if folder not in self._touched_folders and any(map(folder.is_relative_to, roots)):
                self._touched_folders[folder] = None
                if has_instructions(folder):
                    self._sections = None

    def _load(self, reader: InstructionReader, session: SessionHandle) -> list[Section]:
        self._waiting_rules = []
        chain = repository_chain(session.cwd)
        sections: dict[str, Section] = {}
        for file in candidates(self._dirs, session.cwd, _real_roots(session), list(self._touched_folders)):
            if loaded := reader.read(file, self._applies):
                name = PREFIX + display_name(file.path, chain[0])
                sections.setdefault(loaded.text, Section(name, self._scope(loaded, chain) + loaded.text))
        return list(sections.values())

    def _applies(self, rule: Candidate, patterns: Sequence[str]) -> bool:
        if rule.path in self._active_rules:
            return True
        glob = glob_matcher(patterns)

        def matches(path: Path) -> bool:
            return path.is_relative_to(rule.folder) and glob(path.relative_to(rule.folder).as_posix())

        if any(map(matches, list(self._touched_paths))):
            self._active_rules.add(rule.path)
            return True
        self._waiting_rules.append(matches)
        return False

    def _scope(self, loaded: Loaded, chain: Sequence[Path]) -> str:
        folder = loaded.file.folder
        if loaded.patterns:
            where = "" if folder == chain[0] else f" under {display_name(folder, chain[0])}/"
            return f"For files{where} that match {', '.join(loaded.patterns)}:\n\n"
        if folder in self._touched_folders and folder not in chain:
            return f"For files under {display_name(folder, chain[0])}/, these outrank wider instructions.\n\n"
        return ""


def _real_roots(session: SessionHandle) -> list[Path]:
    """Another worktree of the same repository has its own copy of the instructions, which is not for this one."""
    cwd = session.cwd
    return [real_path(root) for root in (cwd, *session.roots) if root == cwd or not is_other_worktree(root, cwd)]
