"""What the user has allowed from a prompt: for this session, or always. "Always" is kept outside the project."""

from pathlib import Path

import anyio.to_thread

from zagent_lsp.config.places import Places, project_key
from zagent_lsp.config.store import Stamp, read_list, stamp, update_list


class Grants:
    def __init__(self, places: Places, root: Path) -> None:
        self.path = places.data / "grants" / f"{project_key(root)}.json"
        self._root = root
        self._session: tuple[str, ...] = ()
        self._rules: tuple[str, ...] = ()
        self._read_at: tuple[Stamp, int] = (None, 0)

    def rules(self) -> tuple[str, ...]:
        """The same object until another window, or this one, adds a rule."""
        if (now := (stamp(self.path), len(self._session))) != self._read_at:
            self._read_at, self._rules = now, (*read_list(self.path, "allow"), *self._session)
        return self._rules

    async def add(self, suggested_rule: str, *, always: bool) -> None:
        rules = suggested_rule.split("\n")
        self._session += tuple(rules)
        if always:
            await anyio.to_thread.run_sync(self._store, rules)

    def _store(self, rules: list[str]) -> None:
        update_list(self.path, "allow", lambda old: list(dict.fromkeys(old + rules)), folder=str(self._root))
