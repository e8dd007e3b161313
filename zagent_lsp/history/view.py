"""What the model is sent, as a fold over entries. Whatever the log holds, each tool call has exactly one result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from zagent_lsp.base.messages import Message, Todo, ToolCall, Usage
from zagent_lsp.history import entries as log
from zagent_lsp.history.entries import Entry, entry_number
from zagent_lsp.history.render import MessageEntry, render, render_compaction, render_sections
from zagent_lsp.ports.extension import Section
from zagent_lsp.ports.facts import (
    Fact,
    FileChange,
    KeptHunks,
    NotCovered,
    Remark,
    SkillUse,
    TaskChange,
    TodoList,
    Watching,
)

UNKNOWN_OUTCOME = "Interrupted, outcome unknown: this call may have run in full, in part or not at all. Check first."


class Item(NamedTuple):
    """One message of the conversation, and the entry behind it."""

    entry: MessageEntry
    message: Message
    shown: int | None

    @classmethod
    def of(cls, entry: MessageEntry, shown: int | None = None) -> "Item":
        return cls(entry, render(entry, shown), shown)


class Anchor(NamedTuple):
    """The last model call, whose reported usage holds for as long as the view extends what that call was sent."""

    position: int
    """Of its reply, among the items."""
    usage: Usage | None
    source: str


class CarriedState:
    """What outlives a summary, because it is taken from the log."""

    def __init__(self) -> None:
        self.typed: list[log.UserEntry] = []
        """The user's messages, oldest first."""
        self.files: dict[str, bool] = {}
        """Changed files, oldest first, and whether each still exists."""
        self.todos: tuple[Todo, ...] = ()
        self.skills: dict[str, SkillUse] = {}

    @property
    def newest(self) -> log.UserEntry | None:
        return self.typed[-1] if self.typed else None

    def note(self, fact: Fact) -> None:
        match fact:
            # A command may change a file whose name the model must not see.
            case FileChange(by_command=False):
                self.files.pop(fact.path, None)
                self.files[fact.path] = fact.after is not None
            case TodoList():
                self.todos = fact.todos
            case SkillUse():
                self.skills.pop(fact.name, None)
                self.skills[fact.name] = fact
            case FileChange() | KeptHunks() | NotCovered() | Remark() | TaskChange() | Watching():
                pass


class View:
    """The messages of the next model request, kept up to date entry by entry."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._clear()
        for entry in entries:
            self.apply(entry)

    def _clear(self) -> None:
        self.sections: tuple[Section, ...] = ()
        self.told: dict[str, str] = {}
        """The latest text of each section that the model has been given."""
        self.preamble: list[Message] = render_sections(())
        self.summary = ""
        self.compacted: Message | None = None
        self.items: list[Item] = []
        self.anchor: Anchor | None = None
        self.carried = CarriedState()
        self._carried = ""
        self._open_calls: dict[str, ToolCall] = {}
        self._waiting_notes: list[Item] = []

    @property
    def front(self) -> list[Message]:
        return [*self.preamble, self.compacted] if self.compacted else self.preamble

    @property
    def is_blank(self) -> bool:
        return not self.items and self.compacted is None

    @property
    def ends_in_reply(self) -> bool:
        """Whether the model spoke last. Providers refuse such a view, or take its end for text to go on from."""
        return bool(self.items) and self.unseen_from == len(self.items)

    @property
    def unseen_from(self) -> int:
        """The index of the first item that the model has yet to answer. For results, it is that of their call."""
        for index in range(len(self.items) - 1, -1, -1):
            entry = self.items[index].entry
            if isinstance(entry, log.AssistantEntry):
                return index if entry.message.tool_calls else index + 1
        return 0

    def messages(self) -> list[Message]:
        return self.front + [item.message for item in self.items + self._missing_results_and_notes()]

    def apply(self, entry: Entry) -> None:
        match entry:
            case log.ResultEntry():
                if self._open_calls.pop(entry.tool_call_id, None):
                    self.items.append(Item.of(entry, entry.shown))
                    if not self._open_calls:
                        self._close_open_calls()
            case log.AssistantEntry():
                self._close_open_calls()
                self.anchor = Anchor(len(self.items), entry.usage, entry.message.source)
                self.items.append(Item.of(entry))
                self._open_calls = {call.id: call for call in entry.message.tool_calls}
            case log.UserEntry():
                self._close_open_calls()
                self.items.append(Item.of(entry))
                self.carried.typed.append(entry)
            case log.NoteEntry():
                (self._waiting_notes if self._open_calls else self.items).append(Item.of(entry))
                if entry.section:
                    self.told[entry.name] = entry.text
            case log.FactEntry():
                self.carried.note(entry.fact)
            case log.MaskEntry():
                self._mask(entry.shown)
            case log.CarriedEntry():
                self._carried = entry.text
            case log.CompactEntry():
                self._compact(entry)
            case log.ContextEntry():
                self._snapshot(entry.sections)
            case log.ResetEntry():
                self._clear()
            case log.TurnEndEntry():
                self._close_open_calls()
            case log.SettingsEntry() if entry.model:
                self.anchor = None
            case _:
                pass

    def _missing_results_and_notes(self) -> list[Item]:
        calls = self._open_calls.values()
        missing = [log.ResultEntry(call.id, call.name, UNKNOWN_OUTCOME, is_error=True) for call in calls]
        return [*map(Item.of, missing), *self._waiting_notes]

    def _close_open_calls(self) -> None:
        if self._open_calls or self._waiting_notes:
            self.items += self._missing_results_and_notes()
            self._open_calls, self._waiting_notes = {}, []

    def _mask(self, shown: Mapping[str, int]) -> None:
        for index, item in enumerate(self.items):
            if item.entry.id in shown:
                self.items[index] = Item.of(item.entry, shown[item.entry.id])
                if self.anchor and index <= self.anchor.position:
                    self.anchor = None

    def _compact(self, boundary: log.CompactEntry) -> None:
        first = entry_number(boundary.first_kept_id or boundary.id)
        starts = (
            index
            for index, item in enumerate(self.items)
            if entry_number(item.entry.id) >= first and not isinstance(item.entry, log.ResultEntry)
        )
        self.items = self.items[next(starts, len(self.items)) :]
        if not self.items:
            self._open_calls = {}
        self.summary = boundary.summary
        self.compacted = render_compaction(boundary.summary, self._carried if boundary.carried_id else "")
        self._snapshot(boundary.sections)

    def _snapshot(self, sections: tuple[Section, ...]) -> None:
        self.sections = sections
        self.preamble = render_sections(sections)
        self.anchor = None
        self.told = {section.name: section.text for section in sections}
        for entry, _, _ in self.items + self._waiting_notes:
            if isinstance(entry, log.NoteEntry) and entry.section:
                self.told[entry.name] = entry.text


def active_branch(entries: Iterable[Entry]) -> list[Entry]:
    """The entries that no rewind has taken back."""
    kept: list[Entry] = []
    for entry in entries:
        if isinstance(entry, log.RewindEntry):
            starts = (index for index, earlier in enumerate(kept) if earlier.turn_id == entry.target_turn_id)
            del kept[next(starts, len(kept)) :]
        else:
            kept.append(entry)
    return kept


def known_tasks(entries: Iterable[Entry]) -> set[str]:
    """The background tasks that the conversation in force has started."""
    facts = (entry.fact for entry in active_branch(entries) if isinstance(entry, log.FactEntry))
    return {fact.task_id for fact in facts if isinstance(fact, TaskChange) and fact.running}


def owed_reports(entries: Sequence[Entry]) -> dict[str, log.QueuedEntry]:
    """By id, the reports that the conversation in force has yet to get, from the tasks that it started."""
    delivered = {entry.pending_input_id for entry in active_branch(entries) if isinstance(entry, log.DequeuedEntry)}
    senders = known_tasks(entries)
    return {
        entry.pending_input_id: entry
        for entry in entries
        if isinstance(entry, log.QueuedEntry) and entry.sender in senders and entry.pending_input_id not in delivered
    }


def project(entries: Iterable[Entry]) -> View:
    """The view of a whole log."""
    view = View()
    entries = list(entries)
    rewound = max((index + 1 for index, entry in enumerate(entries) if isinstance(entry, log.RewindEntry)), default=0)
    for entry in active_branch(entries[:rewound]):
        view.apply(entry)
    view.anchor = None
    for entry in entries[rewound:]:
        view.apply(entry)
    return view
