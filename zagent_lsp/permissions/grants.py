"""What the user has allowed from a prompt: for this session, or always. "Always" is kept outside the project."""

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
        self._session: tuple[str, ...] = ()
        self._rules: tuple[str, ...] = ()
        self._read_at: tuple[list[Stamp], int] = ([], 0)

    def rules(self) -> tuple[str, ...]:
        """The same object until another window, or this one, adds a rule."""
        if (now := ([stamp(path) for path in self._files], len(self._session))) != self._read_at:
            self._read_at, self._rules = now, (*(rule for rule, _ in self.stored()), *self._session)
        return self._rules

    def stored(self) -> list[tuple[str, Path]]:
        """Each "always" rule with its file, which may be one that was written under another name of the folder."""
        return [(rule, path) for path in self._files for rule in read_list(path, "allow")]

    @cached_property
    def _files(self) -> list[Path]:
        return list(dict.fromkeys([self.path, *records_of(self.path.parent, self._root)]))

    async def add(self, suggested_rule: str, *, always: bool) -> None:
        rules = suggested_rule.split("\n")
        self._session += tuple(rules)
        if always:
            await anyio.to_thread.run_sync(self._store, rules)

    def _store(self, rules: list[str]) -> None:
        update_list(self.path, "allow", lambda old: list(dict.fromkeys(old + rules)), folder=str(self._identity))
