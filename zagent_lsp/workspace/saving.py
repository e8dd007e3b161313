"""Gets the agent's edits from buffers to the disk before another program looks.

The user's own text is theirs to save.
"""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import anyio

from zagent_lsp.ports.access import Query
from zagent_lsp.ports.files import Ask
from zagent_lsp.ports.session import SessionHandle
from zagent_lsp.workspace.standing import Standing, essence
from zagent_lsp.workspace.workspace import Workspace

AUTO_SAVE_SECONDS = 0.8
SETTLE_SECONDS = 2
MOST_NAMED = 20


class Saving:
    def __init__(
        self,
        workspace: Workspace,
        session: SessionHandle,
        name: Callable[[Path], str],
        reformatted: Callable[[Path, str, str], Awaitable[None]],
    ) -> None:
        self._workspace, self._session, self._name, self._reformatted = workspace, session, name, reformatted
        self._always = False
        self._told = ""

    async def before_disk_use(self, ask: Ask | None) -> list[str]:
        if not self._workspace.standings():
            return []
        policy = self._session.settings.edits.save
        edited = [each for each in self._workspace.standings() if each.agent_text is not None and each.state == "dirty"]
        if edited and policy != "never":
            if self._workspace.abilities.save:
                await self._save_through_editor(edited, ask, always=self._always or policy == "always")
            elif ask:
                await self._wait_for_user([each for each in edited if not each.save_refused], ask)
        return self._still_unsaved() if ask else []

    async def save(self, standing: Standing) -> None:
        editor, buffer = self._workspace.editor, standing.buffer
        assert editor
        async with self._workspace.locked([buffer.path]):
            before, own = buffer.text, not standing.holds_users_text
            if standing.state != "dirty" or not await editor.save(buffer.path):
                return
            await editor.wait_until(
                lambda: standing.state == "clean" or editor.buffer(buffer.path) is None, SETTLE_SECONDS
            )
            if own and standing.base == essence(buffer.text) and essence(buffer.text) != essence(before):
                await self._reformatted(buffer.path, before, buffer.text)

    async def _save_through_editor(self, edited: Sequence[Standing], ask: Ask | None, *, always: bool) -> None:
        chosen = [each for each in edited if always or not each.holds_users_text]
        mixed = [each for each in edited if each not in chosen and not each.save_refused]
        if mixed and ask:
            names = self._names(mixed)
            reason = (
                f"A command needs the agent's edits on disk, and saving {names} also saves your own changes. "
                "Deny runs it anyway."
            )
            answer = await ask(
                Query("Save", f"Save {names}", reason, {"files": self._paths(mixed)}, "low", None, "Save(*)")
            )
            self._always = answer.decision in ("allowSession", "allowAlways")
            for each in mixed:
                each.save_refused = answer.decision == "deny"
            chosen += [each for each in mixed if not each.save_refused]
        for each in chosen:
            await self.save(each)

    async def _wait_for_user(self, edited: Sequence[Standing], ask: Ask) -> None:
        editor = self._workspace.editor
        assert editor

        def unsaved() -> list[Standing]:
            return [
                each
                for each in edited
                if each.state == "dirty" and each.agent_text is not None and editor.buffer(each.buffer.path)
            ]

        if await editor.wait_until(lambda: not unsaved(), AUTO_SAVE_SECONDS):
            return
        async with anyio.create_task_group() as race:

            async def watch() -> None:
                await editor.wait_until(lambda: not unsaved(), float("inf"))
                race.cancel_scope.cancel()

            race.start_soon(watch)
            names = self._names(unsaved())
            reason = (
                f"Save these files, so that the command sees the edits: {names}. It goes on when you do. Any "
                "answer runs it anyway."
            )
            await ask(Query("Save", f"Save {names}", reason, {"files": self._paths(unsaved())}, "low"))
            for each in unsaved():
                each.save_refused = True
            race.cancel_scope.cancel()

    def _still_unsaved(self) -> list[str]:
        roots = [root.resolve() for root in (self._session.cwd, *self._workspace.roots)]

        def matters(path: Path) -> bool:
            near = any(map(path.is_relative_to, roots))
            return near and not path.name.endswith(".zagent.md") and self._session.guard.may_read(path)

        differing = [each for each in self._workspace.standings() if each.state in ("dirty", "conflict")]
        names = self._names([each for each in differing if matters(each.buffer.path)])
        told, self._told = self._told, names
        if not names or names == told:
            return []
        return [f"Commands see the disk, where these unsaved buffers differ from what Read shows: {names}"]

    def _names(self, standings: Sequence[Standing]) -> str:
        return ", ".join(self._name(each.buffer.path) for each in standings[:MOST_NAMED])

    def _paths(self, standings: Sequence[Standing]) -> list[str]:
        return [str(each.buffer.path) for each in standings]
