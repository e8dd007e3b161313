"""Rewind, undo, redo and clear. Each is one more entry in the log: nothing is erased."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from zagent_lsp.agent.coverage import not_covered
from zagent_lsp.agent.extensions import Extensions
from zagent_lsp.agent.inbox import Inbox
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.reverter import Reverter
from zagent_lsp.agent.tasks import TaskTable
from zagent_lsp.api.events import Cleared, RewindTriggered, TodosChanged
from zagent_lsp.api.results import ChangedFile, RewindScope
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.context.engine import ContextEngine
from zagent_lsp.history.entries import ResetEntry, RevertEntry, RewindEntry, UserEntry, entry_number
from zagent_lsp.history.view import active_branch
from zagent_lsp.ports.changes import Made, Restored, Watch
from zagent_lsp.ports.facts import NotCovered, Watching
from zagent_lsp.ports.files import Files, Reverted

MAX_PROMPT_CHARACTERS = 80


@dataclass(frozen=True, slots=True)
class Checkpoints:
    """Takes back turns of one session: their part of the conversation, their file changes, or both."""

    _recorder: Recorder
    _inbox: Inbox
    _tasks: TaskTable
    _files: Files
    _extensions: Extensions
    _engine: ContextEngine
    _watch: Watch
    _reverter: Reverter

    async def rewind(self, turn_id: str, scope: RewindScope, *, dry_run: bool) -> Reverted:
        """Goes back to before that turn."""
        history, first = self._recorder.history, entry_number(self._first_entry(turn_id))
        if scope != "files" and all(entry.turn_id != turn_id for entry in active_branch(history.entries)):
            raise UserError(f"Turn {turn_id} has already been rewound.")
        if not dry_run:
            await self._tasks.stop_subagents()
        async with self._reverter.lock:
            await self._watch.settle()
            since = [change for change in self._unreverted() if entry_number(change.entry_id) >= first]
            turn_ids = [turn for turn, start in history.state.turns.items() if entry_number(start) >= first]
            if scope == "conversation":
                since, turn_ids = [], []
            reverted = await self._revert(since, "rewind", turn_id, turn_ids, dry_run=dry_run)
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
        async with self._reverter.lock:
            await self._watch.settle()
            turn_id = turn_id or self._last_undoable_turn()
            self._first_entry(turn_id)
            changes = [change for change in self._unreverted() if change.turn_id == turn_id]
            reverted = await self._revert(changes, "undo", turn_id, [turn_id], dry_run=dry_run)
        if not dry_run:
            self._announce(turn_id, "undo", reverted)
        return reverted

    async def redo(self, *, dry_run: bool) -> Reverted:
        redone = await self._reverter.redo(dry_run=dry_run)
        return replace(redone, prompt=self._prompt_of(redone.turn_id))

    def note_cut_off_programs(self) -> None:
        """Logs which programs were running when the log ended, as after a crash. Their changes are unknown."""
        for watch_id, (turn_id, command) in list(self._recorder.history.state.watched.items()):
            self._recorder.record(NotCovered("cut_off", command=command), turn_id)
            self._recorder.record(Watching(watch_id), turn_id)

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
        changed = {change.turn_id for change in self._unreverted()}
        return [turn_id for turn_id in self._recorder.history.state.turns if turn_id in changed]

    def prompts(self) -> dict[str | None, str]:
        """The first message of each turn, by the turn's id."""
        newest_first = reversed(self._recorder.history.entries)
        return {entry.turn_id: entry.text for entry in newest_first if isinstance(entry, UserEntry)}

    def _last_undoable_turn(self) -> str:
        if turn_ids := self.undoable_turns():
            return turn_ids[-1]
        history = self._recorder.history
        gaps = "; ".join(not_covered(history.entries, history.state.turns, self._files.name))
        message = "There is nothing to undo: no turn of this session has file changes that still stand."
        raise UserError(f"{message} Not covered: {gaps}." if gaps else message)

    def _prompt_of(self, turn_id: str | None) -> str:
        line = " ".join(self.prompts().get(turn_id, "")[: MAX_PROMPT_CHARACTERS * 4].split())
        return line if len(line) <= MAX_PROMPT_CHARACTERS else f"{line[: MAX_PROMPT_CHARACTERS - 1].rstrip()}…"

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

    def _unreverted(self) -> list[Made]:
        state = self._recorder.history.state
        return [change for change in state.changes if change.entry_id not in state.reverted]

    async def _revert(
        self,
        changes: Sequence[Made],
        kind: Literal["undo", "rewind"],
        target: str,
        turn_ids: Sequence[str],
        *,
        dry_run: bool,
    ) -> Reverted:
        def entry_for(restored: Restored) -> RevertEntry:
            done = set(restored.files)
            return RevertEntry(tuple(change.entry_id for change in changes if change.fact.path in done), kind, target)

        restored = await self._reverter.revert([change.fact for change in changes], entry_for, dry_run=dry_run)
        if restored.files and not dry_run:
            await self._files.save()
        gaps = not_covered(self._recorder.history.entries, set(turn_ids), self._files.name)
        return Reverted(restored.files, restored.conflicts, restored.expired, target, self._prompt_of(target), gaps)

    def _announce(self, turn_id: str, scope: RewindScope | Literal["undo"], reverted: Reverted) -> None:
        # After a rewind of both, the model has never heard of the changes that are gone.
        taken_back = () if scope == "both" else reverted.files
        self._reverter.notify_model(
            "undo",
            self._reverter.list_files("The user took back your changes to these files", taken_back),
            self._reverter.list_files("Changes that the user wanted back are still in these files", reverted.conflicts),
        )
        self._recorder.publish(
            RewindTriggered(turn_id, scope, reverted.files, reverted.conflicts, reverted.prompt, reverted.not_covered)
        )
