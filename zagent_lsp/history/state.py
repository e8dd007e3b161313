"""The state that a log holds besides the conversation. A rewind does not take any of it back."""

from collections.abc import Iterable

from msgspec.structs import replace

from zagent_lsp.api.transcript import RunningTask
from zagent_lsp.base.messages import NO_USAGE, EffortChoice, Mode, Usage
from zagent_lsp.history import entries as log
from zagent_lsp.history.entries import Entry
from zagent_lsp.ports.changes import FileEvent, Made, Redone, TakenBack, by_path
from zagent_lsp.ports.facts import FileChange, KeptHunks, TaskChange, Watching
from zagent_lsp.ports.tasks import kind_of


class SessionState:
    """The session's settings, usage, queued input, file changes and tasks, folded from its log."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.model: str | None = None
        self.mode: Mode | None = None
        self.effort: EffortChoice | None = None
        self.setup: log.SetupEntry | None = None
        self.usage = NO_USAGE
        self.last_usage: Usage | None = None
        self.call_ids: set[str] = set()
        self.queued: dict[str, log.QueuedEntry] = {}
        self.turns: dict[str, str] = {}
        """The id of each turn's first entry, in order."""
        self.changes: list[Made] = []
        self.reverted: set[str] = set()
        self.redoable: list[log.RevertEntry] = []
        """The reverts that still stand, each with only the changes that no redo has taken back."""
        self.file_events: dict[str, list[FileEvent]] = {}
        self.tasks: dict[str, RunningTask] = {}
        """The background tasks whose end is not logged."""
        self.watched: dict[str, tuple[str | None, str]] = {}
        """The turn and the command of each program whose changes have yet to be looked for."""
        for entry in entries:
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        if entry.turn_id:
            self.turns.setdefault(entry.turn_id, entry.id)
        match entry:
            case log.AssistantEntry():
                self.call_ids.update(call.id for call in entry.message.tool_calls)
                self.usage += entry.usage or NO_USAGE
                self.last_usage = entry.usage or self.last_usage
            case log.SpendEntry():
                self.usage += entry.usage
            case log.SettingsEntry():
                self.model, self.mode = entry.model or self.model, entry.mode or self.mode
                self.effort = entry.effort or self.effort
            case log.SetupEntry():
                self.setup = entry
            case log.QueuedEntry():
                self.queued[entry.pending_input_id] = entry
            case log.DequeuedEntry():
                self.queued.pop(entry.pending_input_id, None)
            case log.FactEntry(fact=FileChange() as fact):
                self.changes.append(made := Made(entry.id, entry.turn_id, fact))
                self.file_events.setdefault(fact.path, []).append(made)
            case log.FactEntry(fact=KeptHunks() as kept):
                self.file_events.setdefault(kept.path, []).append(kept)
            case log.FactEntry(fact=TaskChange(running=True) as task):
                self.tasks[task.task_id] = RunningTask(
                    task.task_id, task.description, kind_of(task.task_id), entry.time
                )
            case log.FactEntry(fact=TaskChange() as task):
                self.tasks.pop(task.task_id, None)
            case log.FactEntry(fact=Watching(command=str(command)) as watching):
                self.watched[watching.watch_id] = (entry.turn_id, command)
            case log.FactEntry(fact=Watching() as watching):
                self.watched.pop(watching.watch_id, None)
            case log.RevertEntry():
                self._revert(entry)
            case log.RedoEntry():
                self._redo(entry)
            case _:
                pass

    def _revert(self, entry: log.RevertEntry) -> None:
        change_ids, written = set(entry.change_ids), by_path(entry.changes)
        self.reverted |= change_ids
        turns: dict[str, set[str]] = {path: set() for path in written}
        for change in self.changes if change_ids else ():
            if change.entry_id in change_ids:
                turns.setdefault(change.fact.path, set()).add(change.turn_id or "")
        for path, turn_ids in turns.items():
            event = TakenBack(entry.id, tuple(written.get(path, ())), frozenset(turn_ids))
            self.file_events.setdefault(path, []).append(event)
        if entry.changes:
            self.redoable.append(entry)

    def _redo(self, entry: log.RedoEntry) -> None:
        self.reverted.difference_update(entry.change_ids)
        position = next((at for at, revert in enumerate(self.redoable) if revert.id == entry.revert_id), None)
        if position is None:
            return
        revert, conflicts = self.redoable.pop(position), set(entry.conflicts)
        for path, changes in by_path(entry.changes).items():
            event = Redone(entry.id, revert.id, revert.target_turn_id, tuple(changes))
            self.file_events.setdefault(path, []).append(event)
        if remaining := tuple(change for change in revert.changes if change.path in conflicts):
            self.redoable.insert(position, replace(revert, changes=remaining))
