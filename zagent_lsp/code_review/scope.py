"""Works out from git what `/review` is to compare. It only reads, and everything blocks."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from zagent_lsp.base.errors import UserError
from zagent_lsp.process.git import GitError
from zagent_lsp.process.repository import find_repository
from zagent_lsp.workspace.changes.commits import Commits

MAIN_BRANCHES = ("origin/HEAD", "main", "master", "origin/main", "origin/master", "trunk", "develop")
RANGE = re.compile(r"(.+?)\.\.\.?(.*)")
NAME_STATUS = re.compile(r"R\d*\0([^\0]+)\0([^\0]+)\0|[A-Z]\0([^\0]+)\0")
LISTING = ("-z", "--name-status", "-M", "--ignore-submodules")


class Scope(NamedTuple):
    title: str
    base: str | None
    """A commit. None before the first."""
    tip: str | None = None
    """A commit. None for the files as the user has them."""


class Git:
    """The repository that holds a folder. Only what lies in that folder is reviewed."""

    def __init__(self, commits: Commits, folder: Path) -> None:
        if (repository := find_repository(folder)) is None:
            raise UserError(f"/review compares with git, and {folder} is in no repository.")
        if not commits.is_safe(repository.top):
            raise UserError(
                "git is missing, or this repository's config names a program to run. Ask for a review in words."
            )
        self.top, self._commits, self._folder = repository.top, commits, folder

    def uncommitted(self) -> Scope:
        return Scope("the uncommitted changes", self._commit("HEAD"))

    def this_branch(self) -> Scope | None:
        """None on the main branch."""
        main = next(filter(self._commit, MAIN_BRANCHES), None)
        scope = self._between(main, "HEAD") if main and self._commit("HEAD") else None
        return scope if scope and scope.base != self._commit("HEAD") else None

    def named(self, name: str) -> Scope | None:
        """None if git does not know the name. A main branch or an earlier commit is the base, and any other the tip."""
        if ends := RANGE.fullmatch(name):
            known = self._commit(ends[1]) and self._commit(ends[2] or "HEAD")
            return self._between(ends[1], ends[2] or "HEAD") if known else None
        if (commit := self._commit(name)) is None:
            return None
        if name == self._try_run("symbolic-ref", "--short", "HEAD"):
            return self.this_branch() or self.uncommitted()
        if name in MAIN_BRANCHES or self._try_run("merge-base", commit, "HEAD") == commit:
            return self._between(name, "HEAD")
        return self._between("HEAD", name)

    def changed(self, scope: Scope) -> dict[Path, Path]:
        """Files that may differ, each with its path in the base."""
        listing = added = ""
        if scope.base and scope.tip:
            listing = self._run("diff-tree", "-r", *LISTING, scope.base, scope.tip, "--", ".")
        else:
            if scope.base:
                listing = self._run("diff-index", *LISTING, scope.base, "--", ".")
            tracked = () if scope.base else ("--cached",)
            added = self._run("ls-files", "-z", "--full-name", "--others", "--exclude-standard", *tracked)
        names = {name: name for name in added.split("\0") if name}
        names |= {new or name: old or name for old, new, name in NAME_STATUS.findall(listing)}
        return {self.top / new: self.top / old for new, old in names.items()}

    def contents(self, commit: str | None, paths: list[Path]) -> dict[Path, bytes]:
        names = {f"{commit}:{path.relative_to(self.top).as_posix()}": path for path in paths if commit}
        return {names[name]: data for name, data in self._commits.blobs(self.top, names)}

    def _between(self, base: str, tip: str) -> Scope:
        commit = self._commit(tip)
        if (fork := self._try_run("merge-base", self._commit(base) or "", commit or "")) is None:
            raise UserError(f"{base} and {tip} have no commit in common.")
        if commit == self._commit("HEAD"):
            return Scope(f"the changes since {base}", fork)
        return Scope(f"the branch {tip}", fork, commit)

    def _commit(self, name: str) -> str | None:
        return None if name.startswith("-") else self._try_run("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}")

    def _try_run(self, *arguments: str) -> str | None:
        with suppress(GitError):
            return self._commits.run(self._folder, *arguments).strip()
        return None

    def _run(self, *arguments: str) -> str:
        try:
            return self._commits.run(self._folder, "-c", "core.fsmonitor=false", *arguments)
        except GitError as error:
            raise UserError(f"git could not list the changes: {error}") from None
