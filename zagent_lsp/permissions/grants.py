"""What the user has allowed from a prompt: for this session, or always. "Always" is kept outside the project."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path

import anyio.to_thread

from zagent_lsp.base.storage import Stamp, read_list, stamp, update_list
from zagent_lsp.config.app_dirs import AppDirs, project_key
from zagent_lsp.config.identity import identity_of, records_of


class Grants:
    """The rules are relative to the session's folder, so they hold in the same folder of every worktree."""

    def __init__(self, dirs: AppDirs, root: Path) -> None:
        self._root, self._identity = root, identity_of(root)
        self.path = dirs.data / "grants" / f"{project_key(self._identity)}.json"
        self.for_session: tuple[str, ...] = ()
        self._rules: tuple[str, ...] = ()
        self._read_at: tuple[list[Stamp], tuple[str, ...]] = ([], ())

    def rules(self) -> tuple[str, ...]:
        """The same object until another window, or this one, adds or revokes a rule."""
        if (now := ([stamp(path) for path in self._files], self.for_session)) != self._read_at:
            self._read_at, self._rules = now, (*(rule for rule, _ in self.stored()), *self.for_session)
        return self._rules

    def stored(self) -> list[tuple[str, Path]]:
        """Each "always" rule with its file, which may be one that was written under another name of the folder."""
        return [(rule, path) for path in self._files for rule in read_list(path, "allow")]

    @cached_property
    def _files(self) -> list[Path]:
        return list(dict.fromkeys([self.path, *records_of(self.path.parent, self._root)]))

    async def add(self, suggested_rule: str, *, always: bool) -> None:
        """A rule that cannot be stored still holds for this session."""
        rules = suggested_rule.split("\n")
        self.for_session = tuple(dict.fromkeys([*self.for_session, *rules]))
        if always:
            await anyio.to_thread.run_sync(self._store, rules)
            # From here on the file decides, so that a revocation in any window counts.
            self._drop_from_session(rules)

    async def revoke(self, rules: Collection[str]) -> None:
        """For this session, and in every file that stores one of them."""
        self._drop_from_session(rules)
        for path in {path for rule, path in self.stored() if rule in rules}:
            await anyio.to_thread.run_sync(
                update_list, path, "allow", lambda old: [rule for rule in old if rule not in rules]
            )

    def _drop_from_session(self, rules: Collection[str]) -> None:
        self.for_session = tuple(rule for rule in self.for_session if rule not in rules)

    def _store(self, rules: list[str]) -> None:
        update_list(self.path, "allow", lambda old: list(dict.fromkeys(old + rules)), folder=str(self._identity))
