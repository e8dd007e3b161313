"""Finds the existing files and folders that the sandbox has to hide or keep read-only.

It walks the workspace before and after every command, so each name gets only the cheapest tests. It blocks.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from zagent_lsp.config.places import Places, repository_chain
from zagent_lsp.messages import UserError
from zagent_lsp.permissions.paths import PathJudge, real
from zagent_lsp.permissions.rules import Rule, RuleSet
from zagent_lsp.permissions.sensitive import (
    AUTORUN_NAMES,
    AUTORUN_SUFFIX,
    HOME_CREDENTIALS,
    holds_only_settings,
    is_credential_name,
    may_hold_credentials,
)
from zagent_lsp.process.mounts import GuardedPaths

MAX_FOLDERS = 200_000
SKIPPED_FOLDERS = frozenset({".git", "node_modules", ".venv", "site-packages"})
"""They are searched only if a rule's path leads into them."""


class Survey:
    """One walk. With no `is_private` it does not look for credential files."""

    def __init__(
        self, deny: RuleSet, paths: PathJudge, places: Places, is_private: Callable[[Path], bool] | None
    ) -> None:
        self._paths, self._places, self._is_private = paths, places, is_private
        self._found = found = GuardedPaths()
        self._rules = [(rule, found.denied_edits) for rule in deny.paths["Edit"]]
        self._rules += ((rule, found.hidden) for rule in deny.paths["Read"])
        self._visited: set[str] = set()

    def run(self) -> GuardedPaths:
        found, roots, places = self._found, self._paths.roots, self._places
        own = [real(places.config), real(places.data)]
        found.autorun.update(path for path in self._paths.protected() if path not in roots or path in own)
        if self._is_private:
            private = [*own, *(real(places.home / name) for name in HOME_CREDENTIALS)]
            found.hidden.update(path for path in private if not any(root.is_relative_to(path) for root in roots))
            found.hidden.difference_update([path for path in found.hidden if holds_only_settings(path)])
        starts = [start for rule, matches in self._rules for start in self._starting_points(rule, matches)]
        self._rules = [
            (rule, matches)
            for rule, matches in self._rules
            if not all(_covers_all(pattern) for _, pattern in rule.anchors)
        ]
        for root in roots:
            self._walk(str(root), None, in_workspace=True)
        # A subfolder's `.env` often lies at the top of its repository.
        for folder in {folder for root in roots for folder in repository_chain(root)[1:]}:
            self._walk(str(folder), 1, in_workspace=True)
        for folder, depth in sorted(starts, key=lambda start: -(start[1] or MAX_FOLDERS)):
            self._walk(str(folder), depth, in_workspace=False)
        return found

    def _starting_points(self, rule: Rule, matches: set[Path]) -> Iterator[tuple[Path, int | None]]:
        """The folders in which a rule has to be tried, each with how many levels deep."""
        for folder, pattern in rule.anchors:
            if len(folder.parts) == 1:
                continue
            if _covers_all(pattern):
                self._add(rule, folder, matches)
                if matches is self._found.hidden:
                    self._visited.add(str(folder))
            elif "/" in pattern.rstrip("/"):
                yield folder, None if "**" in pattern else len(pattern.strip("/").split("/"))
        matches.update(root for root in self._paths.roots if rule.matches_path(f"{root.as_posix()}/"))

    def _walk(self, top: str, depth: int | None, *, in_workspace: bool) -> None:
        pending = [(top, 1)]
        while pending:
            folder, level = pending.pop()
            if folder in self._visited:
                continue
            if depth is None:
                self._visited.add(folder)
            if len(self._visited) > MAX_FOLDERS:
                raise UserError(f"{top} has more than {MAX_FOLDERS:,} folders, too many for the sandbox to check.")
            names, subfolders = _list(folder)
            covered = self._match_rules(folder, names)
            if in_workspace:
                self._match_names(folder, names)
            if level != depth:
                kept = (name for name in subfolders if name not in SKIPPED_FOLDERS and name not in covered)
                pending += ((os.path.join(folder, name), level + 1) for name in kept)

    def _match_rules(self, folder: str, names: Sequence[str]) -> set[str]:
        """Returns the names that are hidden with all below them."""
        hidden = set()
        text = "/".join([folder, *names]).lower() if self._rules else ""
        for rule, matches in self._rules:
            if rule.fragment in text:
                for name in rule.candidates(names):
                    if rule.matches_path(f"{folder}/{name}"):
                        self._add(rule, Path(folder, name), matches)
                        if matches is self._found.hidden:
                            hidden.add(name)
        return hidden

    def _match_names(self, folder: str, names: Sequence[str]) -> None:
        for name in AUTORUN_NAMES.intersection(names):
            if name == ".git":
                self._found.repositories.add(Path(folder))
            else:
                self._found.autorun.add(Path(folder, name))
        self._found.autorun.update(Path(folder, name) for name in names if name.endswith(AUTORUN_SUFFIX))
        if self._is_private:
            suspects = names if may_hold_credentials(folder) else filter(is_credential_name, names)
            paths = (Path(folder, name) for name in suspects)
            self._found.hidden.update(p for p in paths if self._is_private(p) and not holds_only_settings(p))

    def _add(self, rule: Rule, path: Path, matches: set[Path]) -> None:
        matches.add(path)
        if "/" in (rule.specifier or "").removeprefix("**/").rstrip("/"):
            self._found.pinned.add(path.parent)


def _covers_all(pattern: str) -> bool:
    return set(pattern.split("/")) <= {"", "*", "**"}


def _list(folder: str) -> tuple[list[str], list[str]]:
    """All names in a folder, and those of its subfolders. Links are not followed."""
    try:
        with os.scandir(folder) as scan:
            entries = list(scan)
        return [e.name for e in entries], [e.name for e in entries if e.is_dir(follow_symlinks=False)]
    except (OSError, ValueError):
        return [], []
