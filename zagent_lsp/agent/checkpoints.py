"""Rewind, undo and clear. Each is one more entry in the log: nothing is erased."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.inbox import Inbox
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.tasks import TaskTable
from zagent_lsp.api.events import Cleared, RewindTriggered, TodosChanged
from zagent_lsp.api.results import ChangedFile, RewindScope
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.context.engine import ContextEngine
from zagent_lsp.history.entries import ResetEntry, RevertEntry, RewindEntry, entry_number
from zagent_lsp.history.state import Change
from zagent_lsp.history.view import active_branch
from zagent_lsp.ports.extension import Note
from zagent_lsp.ports.files import Files, Reverted


@dataclass(frozen=True, slots=True)
class Checkpoints:
    """Takes back turns of one session: their part of the conversation, their file changes, or both."""

    _recorder: Recorder
    _inbox: Inbox
    _tasks: TaskTable
    _files: Files
    _extensions: Extensions
    _engine: ContextEngine

    async def rewind(self, turn_id: str, scope: RewindScope, *, dry_run: bool) -> Reverted:
        """Goes back to before that turn."""
        history, first = self._recorder.history, entry_number(self._first_entry(turn_id))
        if scope != "files" and all(entry.turn_id != turn_id for entry in active_branch(history.entries)):
            raise UserError(f"Turn {turn_id} has already been rewound.")
        if not dry_run:
            await self._tasks.stop_subagents()
        since = [change for change in self._unreverted() if entry_number(change.entry_id) >= first]
        reverted = await self._revert([] if scope == "conversation" else since, dry_run=dry_run)
        if dry_run:
            return reverted
        if scope != "files":
            await self._engine.stop_compacting()
            history.append(RewindEntry(turn_id, origin="user"))
            self._inbox.follow_rewind()
            self._forget()
        self._announce(turn_id, scope, reverted)
        return reverted

    async def undo(self, turn_id: str | None, *, dry_run: bool) -> Reverted:
        """Takes back one turn's file changes; with no id, those of the last turn that has any."""
        changes = self._unreverted()
        turn_id = turn_id or next((change.turn_id for change in reversed(changes) if change.turn_id), None)
        if turn_id is None:
            raise UserError("There is nothing to undo: no turn of this session has file changes that still stand.")
        self._first_entry(turn_id)
        reverted = await self._revert([change for change in changes if change.turn_id == turn_id], dry_run=dry_run)
        if not dry_run:
            self._announce(turn_id, "undo", reverted)
        return reverted

    async def clear(self) -> None:
        await self._engine.stop_compacting()
        self._recorder.history.append(ResetEntry(origin="user"))
        self._forget()
        self._recorder.publish(Cleared())

    async def changes(self, turn_id: str) -> Sequence[ChangedFile]:
        self._first_entry(turn_id)
        changes = self._recorder.history.state.changes
        return await self._files.compare([change.fact for change in changes if change.turn_id == turn_id])

    def undoable_turns(self) -> list[str]:
        """The turns with file changes that still stand, oldest first."""
        return list(dict.fromkeys(change.turn_id for change in self._unreverted() if change.turn_id))

    def _forget(self) -> None:
        """Tells the parts that remember what the model has seen that the conversation has lost its end."""
        self._files.forget()
        self._extensions.cross_boundary()
        self._recorder.publish(TodosChanged(self._recorder.history.view.carried.todos))

    def _first_entry(self, turn_id: str) -> str:
        turns = self._recorder.history.state.turns
        if turn_id not in turns:
            raise BadArgument(f"Unknown turn {turn_id[:80]!r}. The session's history has the ids of its turns.")
        return turns[turn_id]

    def _unreverted(self) -> list[Change]:
        state = self._recorder.history.state
        return [change for change in state.changes if change.entry_id not in state.reverted]

    async def _revert(self, changes: Sequence[Change], *, dry_run: bool) -> Reverted:
        if not changes:
            return Reverted((), ())
        reverted = await self._files.revert([change.fact for change in changes], dry_run=dry_run)
        done = tuple(change.entry_id for change in changes if change.fact.path not in reverted.conflicts)
        if done and not dry_run:
            self._recorder.history.append(RevertEntry(done, origin="user"))
            await self._files.save()
        return reverted

    def _announce(self, turn_id: str, scope: RewindScope | Literal["undo"], reverted: Reverted) -> None:
        if reverted.files and scope != "both":
            text = f"The user took back your changes to these files: {', '.join(reverted.files)}"
            self._recorder.add_notes([Note("undo", text, "editor")])
        self._recorder.publish(RewindTriggered(turn_id, scope, reverted.files, reverted.conflicts))
