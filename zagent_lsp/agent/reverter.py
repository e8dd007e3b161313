"""Takes file changes back and redoes them, and logs both. Undo, rewind and reject all go through here."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import anyio
from msgspec.structs import replace

from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.api.events import ReviewChanged
from zagent_lsp.base.errors import UserError
from zagent_lsp.history.entries import RedoEntry, RevertEntry
from zagent_lsp.ports.changes import Restored
from zagent_lsp.ports.extension import Note
from zagent_lsp.ports.facts import FileChange
from zagent_lsp.ports.files import Files, Reverted
from zagent_lsp.ports.session import SessionHandle

MAX_NAMED_FILES = 30
MAX_TRIED_REDOS = 50


class Reverter:
    """Writes the files and the log of one session's reverts. Hold `lock` from planning one until it is made."""

    def __init__(self, session: SessionHandle, recorder: Recorder, files: Files) -> None:
        self.lock = anyio.Lock()
        self._session, self._recorder, self._files = session, recorder, files

    async def revert(
        self, changes: Sequence[FileChange], entry_for: Callable[[Restored], RevertEntry], *, dry_run: bool
    ) -> Restored:
        if not changes:
            return Restored()
        # What is written has to be logged, so it cannot be cancelled half-way.
        with anyio.CancelScope(shield=not dry_run):
            restored = await self._files.revert(changes, dry_run=dry_run)
        if restored.files and not dry_run:
            entry = replace(entry_for(restored), changes=restored.written, conflicts=restored.conflicts, origin="user")
            self._recorder.history.append(entry)
            self._recorder.publish(ReviewChanged())
        return restored

    async def redo(self, *, dry_run: bool) -> Reverted:
        """Takes back the last undo, reject or rewind of files of which anything can be restored."""
        async with self.lock:
            history = self._recorder.history
            revert, passed_over = await self._next_to_redo()
            with anyio.CancelScope(shield=not dry_run):
                restored = await self._files.revert(revert.changes, dry_run=dry_run)
            if restored.files and not dry_run:
                paths = {change.entry_id: change.fact.path for change in history.state.changes}
                change_ids = tuple(name for name in revert.change_ids if paths.get(name) not in restored.conflicts)
                history.append(RedoEntry(revert.id, change_ids, restored.written, restored.conflicts, origin="user"))
                self._recorder.publish(ReviewChanged())
                self.notify_model(
                    "redo",
                    self.list_files("The user restored your changes to these files, after all", restored.files),
                    self.list_files("These could not be restored, and stay as they were", restored.conflicts),
                )
                await self._files.save()
            conflicts = dict.fromkeys(path for outcome in (*passed_over, restored) for path in outcome.conflicts)
            expired = dict.fromkeys(path for outcome in (*passed_over, restored) for path in outcome.expired)
            return Reverted(restored.files, tuple(conflicts), tuple(expired), revert.target_turn_id)

    def notify_model(self, topic: str, *paragraphs: str) -> None:
        if text := "\n".join(filter(None, paragraphs)):
            self._recorder.add_notes([Note(topic, text, "editor")])

    def list_files(self, opening: str, paths: Collection[str]) -> str:
        """A sentence for the model, with only the names that it may see. Empty if there are no paths."""
        shown = [path for path in paths if self._session.policy.reads.visibility(Path(path)).shows_name]
        names = [self._files.name(Path(path)) for path in shown[:MAX_NAMED_FILES]]
        if len(paths) > len(names):
            names.append(f"{len(paths) - len(names)} not named here")
        return f"{opening}: {', '.join(names)}" if names else ""

    async def _next_to_redo(self) -> tuple[RevertEntry, list[Restored]]:
        """With the dry runs of the later ones, which conflict in every file. They stay, in case that changes."""
        reverts = self._recorder.history.state.redoable
        if not reverts:
            raise UserError("There is nothing to redo: no undo, reject or rewind of files still stands.")
        passed_over: list[Restored] = []
        for revert in reverts[: -MAX_TRIED_REDOS - 1 : -1] if len(reverts) > 1 else ():
            preview = await self._files.revert(revert.changes, dry_run=True)
            if preview.files:
                return revert, passed_over
            passed_over.append(preview)
        return reverts[-1], []
