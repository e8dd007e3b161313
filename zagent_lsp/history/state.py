"""The state that a log holds besides the conversation. A rewind does not take any of it back."""

from collections.abc import Iterable
from typing import NamedTuple

from zagent_lsp.base.messages import NO_USAGE, Mode, Usage
from zagent_lsp.history import entries as log
from zagent_lsp.history.entries import Entry
from zagent_lsp.ports.facts import FileChange, TaskChange


class Change(NamedTuple):
    entry_id: str
    turn_id: str | None
    fact: FileChange


class SessionState:
    """The session's settings, usage, queued input, file changes and tasks, folded from its log."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.model: str | None = None
        self.mode: Mode | None = None
        self.setup: log.SetupEntry | None = None
        self.usage = NO_USAGE
        self.last_usage: Usage | None = None
        self.call_ids: set[str] = set()
        self.queued: dict[str, log.QueuedEntry] = {}
        self.turns: dict[str, str] = {}
        """The id of each turn's first entry, in order."""
        self.changes: list[Change] = []
        self.reverted: set[str] = set()
        self.tasks: dict[str, TaskChange] = {}
        """The background tasks whose end is not logged."""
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
            case log.SetupEntry():
                self.setup = entry
            case log.QueuedEntry():
                self.queued[entry.pending_input_id] = entry
            case log.DequeuedEntry():
                self.queued.pop(entry.pending_input_id, None)
            case log.FactEntry(fact=FileChange() as fact):
                self.changes.append(Change(entry.id, entry.turn_id, fact))
            case log.FactEntry(fact=TaskChange(running=True) as task):
                self.tasks[task.task_id] = task
            case log.FactEntry(fact=TaskChange() as task):
                self.tasks.pop(task.task_id, None)
            case log.RevertEntry():
                self.reverted.update(entry.change_ids)
            case _:
                pass
