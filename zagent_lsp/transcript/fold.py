"""Folds log entries into items. A live session and a resumed one both get theirs here, so they cannot differ."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from zagent_lsp.api.attachments import describe_attachments
from zagent_lsp.api.review import change_kind
from zagent_lsp.api.transcript import (
    ContextItem,
    Item,
    MarkerItem,
    NoticeItem,
    PromptAttachment,
    PromptItem,
    ReasoningItem,
    SubagentRun,
    TextItem,
    ToolItem,
    ToolStatus,
    TurnEndItem,
    TurnFile,
)
from zagent_lsp.api.wording import count_of, display_name
from zagent_lsp.base.messages import ToolCall
from zagent_lsp.base.text import clean_text, head_and_tail
from zagent_lsp.history import entries as log
from zagent_lsp.history.entries import Entry
from zagent_lsp.ports.facts import FileChange, TodoList
from zagent_lsp.transcript import calls

STOPPED = "Stopped."
CUT_OFF = "zagent-lsp stopped before this turn ended."
NO_RESULT = "The call did not finish."


class Slots:
    """Items in order. A slot can be reserved before its item is known, so an item never moves."""

    def __init__(self) -> None:
        self.items: list[Item | None] = []
        self.ids: list[str] = []
        self.positions: dict[str, int] = {}
        self.first_changed = 0
        """No slot before this one has changed since the reader last set it."""
        self.was_truncated = False

    def get(self, item_id: str) -> Item | None:
        return self.items[self.positions[item_id]] if item_id in self.positions else None

    def reserve(self, item_id: str) -> None:
        if item_id not in self.positions:
            self.positions[item_id] = len(self.items)
            self.ids.append(item_id)
            self.items.append(None)

    def put(self, item: Item) -> None:
        self.reserve(item.id)
        self._set(item.id, item)

    def empty(self, item_id: str) -> None:
        self._set(item_id, None)

    def truncate(self, position: int) -> None:
        for item_id in self.ids[position:]:
            del self.positions[item_id]
        del self.ids[position:], self.items[position:]
        self.first_changed, self.was_truncated = min(self.first_changed, position), True

    def _set(self, item_id: str, item: Item | None) -> None:
        self.items[self.positions[item_id]] = item
        self.first_changed = min(self.first_changed, self.positions[item_id])


def prompt_id_of(turn_id: str) -> str:
    return f"{turn_id}:prompt"


def end_id_of(turn_id: str) -> str:
    return f"{turn_id}:end"


class Fold:
    """The items of a log, kept up to date one entry at a time."""

    def __init__(self, cwd: Path, entries: Iterable[Entry] = ()) -> None:
        self.slots = Slots()
        self.open_turn_id: str | None = None
        """The turn that has entries and no end yet."""
        self.last_turn_id: str | None = None
        self.todos_turn_id: str | None = None
        """The turn that last wrote the to-do list."""
        self.open_calls: dict[str, ToolCall] = {}
        self.subagents: dict[str, list[SubagentRun]] = defaultdict(list)
        """Those that have stopped, by the call that they belong to."""
        self._cwd = cwd
        self._last_request_turn_id: str | None = None
        self._reply_count = 0
        self._turn_ids: set[str] = set()
        self._steering_ids: list[str] = []
        self._command_reply: TextItem | None = None
        self._changes: dict[str, dict[str, FileChange]] = defaultdict(dict)
        """By turn, and then by entry."""
        self._reverted: set[str] = set()
        for entry in entries:
            self.apply(entry)

    @property
    def next_reply_id(self) -> str:
        """Known ahead, so that a reply keeps its id from its first delta on."""
        return f"reply{self._reply_count}"

    @property
    def undo_turn_id(self) -> str | None:
        ends = (self.slots.get(end_id_of(turn_id)) for turn_id in reversed(self._changes))
        return next((end.turn_id for end in ends if isinstance(end, TurnEndItem) and end.can_undo), None)

    @property
    def failed_turn_id(self) -> str | None:
        """The last turn, if it failed and has not been rewound. Commands since, such as `/model`, do not count."""
        end = self.slots.get(end_id_of(self._last_request_turn_id or ""))
        return end.turn_id if isinstance(end, TurnEndItem) and end.status == "failed" else None

    def apply(self, entry: Entry) -> None:
        self._follow_turn(entry.turn_id)
        self._follow_request(entry)
        match entry:
            case log.UserEntry():
                self._add_prompt(entry, (*entry.attachments, *describe_attachments(entry.images, self._cwd)))
            case log.CommandEntry():
                self._add_command(entry)
            case log.CommandOutputEntry():
                self._add_command_output(entry)
            case log.NoteEntry() if entry.text:
                title, text = (
                    entry.name[:1].upper() + entry.name[1:],
                    head_and_tail(entry.text, calls.MAX_TEXT_CHARACTERS),
                )
                self._add(ContextItem(title, entry.origin or "system", text, id=entry.id), entry)
            case log.AssistantEntry():
                self._add_reply(entry)
            case log.ResultEntry():
                self._add_result(entry)
            case log.SubagentEntry():
                self._add_subagent(entry)
            case log.NoticeEntry():
                self._add(NoticeItem(entry.level, entry.text, id=entry.id), entry)
            case log.QueuedEntry(sender=None):
                self._steering_ids.append(entry.pending_input_id)
            case log.DequeuedEntry() if entry.pending_input_id in self._steering_ids:
                self._steering_ids.remove(entry.pending_input_id)
            case log.FactEntry(fact=TodoList()):
                self.todos_turn_id = entry.turn_id
            case log.FactEntry(fact=FileChange() as change) if entry.turn_id:
                self._changes[entry.turn_id][entry.id] = change
                self._list_files(entry.turn_id)
            case log.RevertEntry():
                self._reverted.update(entry.change_ids)
                self._relist(set(entry.change_ids))
            case log.RedoEntry():
                self._reverted.difference_update(entry.change_ids)
                self._relist(set(entry.change_ids))
            case log.TurnEndEntry() if entry.turn_id == self.open_turn_id:
                self.end_turn(entry)
            case _:
                self._add_marker(entry)

    def end_turn(self, entry: log.TurnEndEntry | None = None) -> None:
        """Ends the open turn. With no entry, the server died in it."""
        if (turn_id := self.open_turn_id) is None:
            return
        self._abandon_calls()
        if entry is None:
            end = TurnEndItem("failed", CUT_OFF, (), can_undo=False, id=end_id_of(turn_id), turn_id=turn_id)
        else:
            text = entry.error.message if entry.error else STOPPED if entry.status == "cancelled" else ""
            end = TurnEndItem(
                entry.status, text, (), can_undo=False, usage=entry.usage, error=entry.error, id=end_id_of(turn_id)
            )
            self._mark_refusal(turn_id, text)
        self.slots.put(replace(end, turn_id=turn_id))
        self._list_files(turn_id)
        self.open_turn_id = self._command_reply = None

    def _follow_turn(self, turn_id: str | None) -> None:
        # Background work can still write in the name of an earlier turn.
        if turn_id in self._turn_ids:
            return
        self.end_turn()
        if turn_id:
            self._turn_ids.add(turn_id)
            self.open_turn_id = self.last_turn_id = turn_id
            # The log has a prompt's attachments before the prompt.
            self.slots.reserve(prompt_id_of(turn_id))

    def _follow_request(self, entry: Entry) -> None:
        match entry:
            case (
                log.UserEntry()
                | log.AssistantEntry()
                | log.TurnEndEntry(status="failed" | "blocked")
                | log.CommandEntry(refused=True)
            ):
                self._last_request_turn_id = entry.turn_id
            case log.ResetEntry() | log.RewindEntry():
                self._last_request_turn_id = None
            case _:
                pass

    def _add(self, item: Item, entry: Entry) -> None:
        self.slots.put(replace(item, turn_id=entry.turn_id))

    def _add_prompt(self, entry: log.UserEntry | log.CommandEntry, attachments: tuple[PromptAttachment, ...]) -> None:
        shell = isinstance(entry, log.CommandEntry) and entry.shell
        prompt = PromptItem(entry.text, attachments, shell=shell, id=entry.id)
        if entry.origin == "steering":
            prompt = replace(prompt, steering=True, pending_input_id=next(iter(self._steering_ids), None))
        elif entry.turn_id:
            refused = isinstance(entry, log.CommandEntry) and entry.refused
            prompt = replace(prompt, id=prompt_id_of(entry.turn_id), refused=refused)
        self._add(prompt, entry)

    def _add_command(self, entry: log.CommandEntry) -> None:
        self._add_prompt(entry, entry.attachments)
        if not (entry.refused or entry.shell):
            self._command_reply = TextItem(entry.reply, id=f"{entry.id}:reply")
            self._add(self._command_reply, entry)

    def _add_command_output(self, entry: log.CommandOutputEntry) -> None:
        item = calls.running_call(entry.tool_call_id, "Bash", entry.title, {"command": entry.command}, self._cwd)
        output = entry.text.removeprefix(f"$ {entry.command}\n")
        item = calls.finished_call(
            item, "error" if entry.is_error else "done", output, None, entry.duration_ms, self._cwd
        )
        self._add(replace(item, by_user=True), entry)

    def _mark_refusal(self, turn_id: str, reason: str) -> None:
        """Older logs do not flag a refused prompt. It is a command whose answer the turn's end repeats."""
        prompt, reply = self.slots.get(prompt_id_of(turn_id)), self._command_reply
        if isinstance(prompt, PromptItem) and reply and reply.text == reason and self.slots.get(reply.id):
            self.slots.put(replace(prompt, refused=True))
            self.slots.empty(reply.id)

    def _add_reply(self, entry: log.AssistantEntry) -> None:
        self._abandon_calls()
        message, reply_id = entry.message, self.next_reply_id
        self._reply_count += 1
        if message.reasoning.strip():
            self._add(ReasoningItem(message.reasoning, id=f"{reply_id}:reasoning"), entry)
        if message.text.strip():
            self._add(TextItem(message.text, id=f"{reply_id}:text"), entry)
        for call in message.tool_calls:
            self.open_calls[call.id] = call
            self.slots.reserve(calls.item_id_of(call.id))

    def _add_result(self, entry: log.ResultEntry) -> None:
        call = self.open_calls.pop(entry.tool_call_id, None)
        arguments = entry.input or calls.parse_arguments(call.arguments if call else "")
        status: ToolStatus = "denied" if entry.denied else "error" if entry.is_error else "done"
        item = calls.running_call(entry.tool_call_id, entry.tool_name, entry.title, arguments, self._cwd)
        item = calls.finished_call(item, status, entry.text, entry.diff, entry.duration_ms, self._cwd)
        self._add(calls.with_subagents(item, self.subagents.get(entry.tool_call_id, ())), entry)

    def _abandon_calls(self) -> None:
        for call in list(self.open_calls.values()):
            self._add_result(log.ResultEntry(call.id, call.name, NO_RESULT, is_error=True, turn_id=self.open_turn_id))

    def _add_subagent(self, entry: log.SubagentEntry) -> None:
        self.subagents[entry.tool_call_id].append(entry.run)
        if isinstance(call := self.slots.get(calls.item_id_of(entry.tool_call_id)), ToolItem):
            self.slots.put(calls.with_subagents(call, self.subagents[entry.tool_call_id]))

    def _add_marker(self, entry: Entry) -> None:
        match entry:
            case log.CompactEntry():
                self._add(MarkerItem("compaction", "Compacted", entry.summary, entry.trigger, id=entry.id), entry)
            case log.CompactedEntry() if isinstance(marker := self.slots.get(entry.boundary_id), MarkerItem):
                before, after = entry.tokens_before, entry.tokens_after
                title = f"Compacted: {before:,} tokens to {after:,}"
                self.slots.put(replace(marker, title=title, tokens_before=before, tokens_after=after))
            case log.MaskEntry() if not isinstance(entry, log.TrimEntry):
                title = f"{count_of(len(entry.shown), 'old result')} set aside"
                self._add(MarkerItem("microcompaction", title, count=len(entry.shown), id=entry.id), entry)
            case log.ResetEntry():
                self._add(MarkerItem("clear", "Conversation cleared", id=entry.id), entry)
            case log.RewindEntry() if prompt_id_of(entry.target_turn_id) in self.slots.positions:
                self._rewind(entry)
            case _:
                pass

    def _rewind(self, entry: log.RewindEntry) -> None:
        position = self.slots.positions[prompt_id_of(entry.target_turn_id)]
        count = max(1, sum(isinstance(item, TurnEndItem) for item in self.slots.items[position:]))
        self.slots.truncate(position)
        if self.open_turn_id:
            # The turn of a typed /rewind goes on.
            self.slots.reserve(prompt_id_of(self.open_turn_id))
        self._add(MarkerItem("rewind", f"Rewound {count_of(count, 'turn')}", count=count, id=entry.id), entry)

    def _relist(self, change_ids: set[str]) -> None:
        for turn_id, changes in self._changes.items():
            if not change_ids.isdisjoint(changes):
                self._list_files(turn_id)

    def _list_files(self, turn_id: str) -> None:
        end = self.slots.get(end_id_of(turn_id))
        if not isinstance(end, TurnEndItem) or turn_id not in self._changes:
            return
        changes = self._changes[turn_id]
        by_path: dict[str, list[str]] = defaultdict(list)
        for entry_id, change in changes.items():
            by_path[clean_text(change.path)].append(entry_id)
        files = tuple(
            TurnFile(
                path,
                display_name(Path(path), self._cwd),
                change_kind(
                    existed=changes[entry_ids[0]].before is not None, exists=changes[entry_ids[-1]].after is not None
                ),
                undone=self._reverted.issuperset(entry_ids),
            )
            for path, entry_ids in by_path.items()
        )
        self.slots.put(replace(end, files=files, can_undo=not all(file.undone for file in files)))
