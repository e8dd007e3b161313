"""Finds the existing files and folders that the sandbox has to hide or keep read-only.

It walks the workspace before and after every command, so a folder is listed again only if it has changed. It blocks.
"""

import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.base.errors import UserError
from zagent_lsp.base.paths import real_path
from zagent_lsp.config.app_dirs import AppDirs, repository_chain
from zagent_lsp.permissions.paths import PathJudge
from zagent_lsp.permissions.rules import Rule, RuleSet
from zagent_lsp.permissions.sensitive import (
    HOME_CREDENTIALS,
    autorun_names,
    holds_only_settings,
    possible_credentials,
)
from zagent_lsp.ports.reads import ReadPolicy
from zagent_lsp.process.mounts import GuardedPaths

MAX_FOLDERS = 200_000
SKIPPED_FOLDERS = frozenset({".git", "node_modules", ".venv", "site-packages"})
"""They are searched only if a rule's path leads into them."""
CLOCK_RESOLUTION_NS = 2 * 10**9
"""A folder that changed this recently can change again and keep its time."""


class Listing(NamedTuple):
    """What matters in one folder. It follows from the names there, so it holds until the folder changes."""

    stamp: tuple[int, int] | None = None
    subfolders: Sequence[str] = ()
    matches: Sequence[tuple[Rule, str]] = ()
    autorun: Sequence[str] = ()
    credentials: Sequence[str] = ()


class Survey:
    """Walks the workspace for one set of deny rules, and remembers its listings for the next walk."""

    def __init__(self, deny: RuleSet, paths: PathJudge, dirs: AppDirs, reads: ReadPolicy) -> None:
        self._paths, self._dirs, self._reads = paths, dirs, reads
        self._hiding, self._rules = set(deny.paths["Read"]), deny.paths["Read"] + deny.paths["Edit"]
        self._listings: dict[str, Listing] = {}

    def run(self) -> GuardedPaths:
        found, roots = self._fixed_paths(), self._paths.roots
        starts = [start for rule in self._rules for start in self._starting_points(rule, found)]
        # A subfolder's `.env` often lies at the top of its repository.
        above = [(folder, 1) for root in roots for folder in repository_chain(root)[1:]]
        by_name = [rule for rule in self._rules if not all(_covers_all(pattern) for _, pattern in rule.anchors)]
        visited, listings = set(map(str, found.hidden)), {}
        for tops, in_workspace in (([*((root, None) for root in roots), *above], True), (starts, False)):
            for top, depth in tops:
                for folder, listing in self._walk(str(top), depth, by_name, visited):
                    listings[folder] = listing
                    for rule, name in listing.matches:
                        self._add_match(rule, Path(folder, name), found)
                    if in_workspace and (listing.autorun or listing.credentials):
                        self._add_names(Path(folder), listing, found)
        self._listings = listings
        return found

    def _fixed_paths(self) -> GuardedPaths:
        roots, dirs = self._paths.roots, self._dirs
        own = [real_path(dirs.config), real_path(dirs.data)]
        private = [*own, *(real_path(dirs.home / name) for name in HOME_CREDENTIALS)]
        outside = (path for path in private if not any(root.is_relative_to(path) for root in roots))
        return GuardedPaths(
            hidden={path for path in outside if not holds_only_settings(path)},
            autorun={path for path in self._paths.protected() if path not in roots or path in own},
        )

    def _starting_points(self, rule: Rule, found: GuardedPaths) -> Iterator[tuple[Path, int | None]]:
        """The folders in which a rule has to be tried, each with how many levels deep. Whole folders are just added."""
        for folder, pattern in rule.anchors:
            if len(folder.parts) > 1 and _covers_all(pattern):
                self._add_match(rule, folder, found)
            elif len(folder.parts) > 1 and "/" in pattern.rstrip("/"):
                yield folder, None if "**" in pattern else len(pattern.strip("/").split("/"))
        for root in self._paths.roots:
            if rule.matches_path(f"{root.as_posix()}/"):
                self._add_match(rule, root, found)

    def _walk(
        self, top: str, depth: int | None, rules: Sequence[Rule], visited: set[str]
    ) -> Iterator[tuple[str, Listing]]:
        """`visited` are the folders that need no walk, since all below them has had one."""
        pending = [(top, 1)]
        while pending:
            folder, level = pending.pop()
            if folder in visited:
                continue
            if depth is None:
                visited.add(folder)
            if len(visited) > MAX_FOLDERS:
                raise UserError(f"{top} has more than {MAX_FOLDERS:,} folders, too many for the sandbox to check.")
            listing = self._list(folder, rules)
            yield folder, listing
            if listing.subfolders and level != depth:
                pending += [(subfolder, level + 1) for subfolder in listing.subfolders]

    def _list(self, folder: str, rules: Sequence[Rule]) -> Listing:
        try:
            status = os.stat(folder)
            stamp = (status.st_ino, status.st_ctime_ns)
            if (known := self._listings.get(folder)) and known.stamp == stamp:
                return known
            is_settled = time.time_ns() - status.st_ctime_ns > CLOCK_RESOLUTION_NS
            with os.scandir(folder) as scan:
                entries = list(scan)
        except (OSError, ValueError):
            return Listing()
        names = [entry.name for entry in entries]
        text = "/".join([folder, *names, ""]).lower()
        candidates = [(rule, name) for rule in rules if rule.fragment in text for name in rule.candidates(names)]
        matches = [(rule, name) for rule, name in candidates if rule.matches_path(f"{folder}/{name}")]
        skipped = (
            SKIPPED_FOLDERS.union(name for rule, name in matches if rule in self._hiding)
            if matches
            else SKIPPED_FOLDERS
        )
        subfolders = [
            entry.path for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name not in skipped
        ]
        return Listing(
            stamp if is_settled else None,
            subfolders,
            matches,
            autorun_names(names),
            possible_credentials(folder, names),
        )

    def _add_match(self, rule: Rule, path: Path, found: GuardedPaths) -> None:
        (found.hidden if rule in self._hiding else found.denied_edits).add(path)
        if "/" in (rule.specifier or "").removeprefix("**/").removesuffix("**").rstrip("/"):
            found.pinned.add(path.parent)

    def _add_names(self, folder: Path, listing: Listing, found: GuardedPaths) -> None:
        if ".git" in listing.autorun:
            found.repositories.add(folder)
        found.autorun.update(folder / name for name in listing.autorun if name != ".git")
        paths = (folder / name for name in listing.credentials)
        withheld = (path for path in paths if not self._reads.visibility(path, chosen=[path]).shows_text)
        found.hidden.update(path for path in withheld if not holds_only_settings(path))


def _covers_all(pattern: str) -> bool:
    return set(pattern.split("/")) <= {"", "*", "**"}
