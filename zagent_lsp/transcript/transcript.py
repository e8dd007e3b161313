"""One session's transcript: it follows the log and the events, and tells its subscribers what changed.

The log is folded only once somebody subscribes. Whatever stays in the transcript is in the log first.
"""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from pathlib import Path

import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.api import events
from zagent_lsp.api.attachments import describe_attachments
from zagent_lsp.api.bus import Bus
from zagent_lsp.api.results import Attachment
from zagent_lsp.api.transcript import (
    Change,
    ContextFill,
    Draft,
    Item,
    ItemPage,
    PromptItem,
    QueuedInput,
    ResetItems,
    ReturnDraft,
    SetStatus,
    Snapshot,
    Status,
    TranscriptChanged,
)
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.text import clean_text
from zagent_lsp.history import entries as log
from zagent_lsp.history.entries import Entry
from zagent_lsp.history.history import History
from zagent_lsp.history.log import LogError
from zagent_lsp.transcript.calls import item_id_of
from zagent_lsp.transcript.changes import changes_between
from zagent_lsp.transcript.fold import Fold, prompt_id_of
from zagent_lsp.transcript.in_flight import InFlight, LiveStatus
from zagent_lsp.transcript.notices import entries_for

logger = logging.getLogger(__name__)

Subscriber = Callable[[TranscriptChanged], None]

PAGE_ITEMS, PAGE_CHARACTERS = 200, 500_000
FOLD_IN_THREAD_ENTRIES = 500
MAX_KEPT_DRAFTS = 20


class Transcript:
    """The items and the status of one session, for any number of subscribers."""

    def __init__(self, session_id: str, cwd: Path, history: History, bus: Bus) -> None:
        self._session_id, self._cwd, self._history, self._bus = session_id, cwd, history, bus
        self._in_flight, self._live = InFlight(cwd), LiveStatus()
        self._fold: Fold | None = None
        self._subscribers: dict[Subscriber, None] = {}
        self._drafts: deque[Draft] = deque(maxlen=MAX_KEPT_DRAFTS)
        self._is_closed = False
        self._revision = 0
        self._shown: list[Item | None] = []
        """What subscribers have: the fold's slots with the items in flight laid over them, then the rest of those."""
        self._shown_in_flight: dict[str, Item] = {}
        self._shown_status: Status | None = None
        history.observers.append(self._on_entry)
        bus.observers.append(self._on_event)

    @property
    def items(self) -> list[Item]:
        """All of them, as of the last change. Like `status`, it is for a subscriber in this process."""
        return _present(self._shown)

    @property
    def status(self) -> Status:
        assert self._shown_status, "nobody has subscribed"
        return self._shown_status

    async def subscribe(self, subscriber: Subscriber) -> Snapshot:
        """`subscriber` gets every change after the snapshot, and must not block."""
        fold = self._fold or await self._fold_log()
        drafts = tuple(self._drafts)
        self._drafts.clear()
        self._subscribers[subscriber] = None
        page = self._last_page(fold)
        return Snapshot(page.items, page.cursor, revision=self._revision, status=self.status, drafts=drafts)

    def unsubscribe(self, subscriber: Subscriber) -> None:
        self._subscribers.pop(subscriber, None)

    def page_before(self, cursor: str) -> ItemPage:
        if self._fold is None or cursor not in self._fold.slots.positions:
            raise BadArgument("That cursor is not from this transcript, or its items were rewound. Subscribe again.")
        end = self._fold.slots.positions[cursor]
        return self._page(self._fold, self._page_start(end), end)

    async def failed_prompt(self) -> PromptItem | None:
        """If the last turn failed before its prompt reached the model, that prompt. Raises if it did not fail."""
        fold = self._fold or await self._fold_log()
        if fold.failed_turn_id is None:
            raise UserError("There is nothing to retry: the last turn did not fail.")
        prompt = fold.slots.get(prompt_id_of(fold.failed_turn_id))
        return prompt if isinstance(prompt, PromptItem) and prompt.refused else None

    def show_prompt(self, turn_id: str, text: str, attachments: Sequence[Attachment], *, shell: bool = False) -> None:
        """A prompt is shown at once, but logged only when hooks have let it pass."""
        described = describe_attachments(attachments, self._cwd)
        self._in_flight.prompt = PromptItem(text, described, shell=shell, id=prompt_id_of(turn_id), turn_id=turn_id)

    def hand_back(self, attachments: Sequence[Attachment]) -> None:
        """For attachments that came with a command, which has no use for them."""
        self._drafts.append(Draft("", describe_attachments(attachments, self._cwd)))
        self._publish()

    def show_context(self, tokens: int, window: int) -> None:
        self._live.context = ContextFill(tokens, window)
        self._publish()

    async def _fold_log(self) -> Fold:
        entries = list(self._history.entries)
        if len(entries) > FOLD_IN_THREAD_ENTRIES:
            fold = await anyio.to_thread.run_sync(Fold, self._cwd, entries)
        else:
            fold = Fold(self._cwd, entries)
        if self._fold is None:
            for entry in self._history.entries[len(entries) :]:
                fold.apply(entry)
            if fold.open_turn_id != self._live.turn_id:
                fold.end_turn()
            self._fold, self._shown, self._shown_status = fold, list(fold.slots.items), self._status(fold)
            fold.slots.first_changed, fold.slots.was_truncated = len(self._shown), False
            self._item_changes(fold)
        return self._fold

    def _on_entry(self, entry: Entry) -> None:
        # The bus holds deltas back for a moment, and they came before this entry.
        self._bus.flush()
        self._apply(entry)
        self._publish()

    def _apply(self, entry: Entry) -> None:
        self._in_flight.on_entry(entry)
        if isinstance(entry, log.RewindEntry | log.ResetEntry):
            self._live.context = None
        elif isinstance(entry, log.TurnEndEntry) and (prompt := self._in_flight.end_turn()):
            self._drafts.append(Draft(prompt.text, prompt.attachments))
        if self._fold:
            self._fold.apply(entry)

    def _on_event(self, event: events.Event) -> None:
        self._in_flight.on_event(event.payload)
        self._live.on_event(event)
        match payload := event.payload:
            case events.TurnSteerDiscarded():
                queued = self._history.state.queued.get(payload.pending_input_id)
                self._drafts.append(Draft(payload.text, queued.attachments if queued else ()))
            case events.PermissionResolved():
                self._publish()
                self._in_flight.remove_question(payload.request_id)
            case events.SubagentStopped() if entry := self._in_flight.stop_subagent(payload):
                self._record(entry)
            case events.TurnCompleted():
                # It has been applied already, unless the log could not be written.
                self._apply(log.TurnEndEntry(payload.status, payload.usage, payload.error, turn_id=payload.turn_id))
            case events.SessionEnded():
                self._is_closed = True
                self._subscribers.clear()
            case events.Warned() if self._is_repeated(payload.message):
                pass
            case _:
                for notice in entries_for(payload, self._cwd, by_command=self._is_running_command()):
                    self._record(notice)
        self._publish()

    def _is_running_command(self) -> bool:
        prompt = self._in_flight.prompt
        steering = (queued for queued in self._history.state.queued.values() if queued.sender is None)
        message = prompt or next(steering, None)
        return message is not None and message.text.lstrip().startswith("/")

    def _is_repeated(self, warning: str) -> bool:
        """A faulty setting is warned of each time that the session is opened. Between two turns, once is enough."""
        if self._live.turn_id:
            return False
        between_turns = takewhile(lambda entry: entry.turn_id is None, reversed(self._history.entries))
        return any(isinstance(entry, log.NoticeEntry) and entry.text == warning for entry in between_turns)

    def _record(self, entry: Entry) -> None:
        if self._is_closed:
            return
        try:
            self._history.append(entry)
        except LogError:
            # The turn will fail for the same reason. Until then, the user should still see this.
            self._apply(replace(entry, id=new_id("unlogged"), turn_id=self._live.turn_id))

    def _publish(self) -> None:
        if (fold := self._fold) is None:
            return
        changes = self._item_changes(fold)
        if (status := self._status(fold)) != self._shown_status:
            self._shown_status = status
            changes.append(SetStatus(status))
        while self._drafts and self._subscribers:
            changes.append(ReturnDraft(self._drafts.popleft()))
        if not changes:
            return
        self._revision += 1
        notification = TranscriptChanged(self._session_id, self._revision, tuple(changes))
        for subscriber in list(self._subscribers):
            try:
                subscriber(notification)
            except Exception:
                logger.exception("Showing the transcript failed")

    def _item_changes(self, fold: Fold) -> list[Change]:
        """Brings `_shown` up to date. Only the slots from the first changed one on are looked at."""
        slots, before = fold.slots, self._shown_in_flight
        in_flight = {item.id: item for item in self._in_flight.items(fold, self._live.turn_id)}
        changed_ids = (key for key in in_flight.keys() | before.keys() if in_flight.get(key) != before.get(key))
        start = min([slots.first_changed, *(slots.positions[key] for key in changed_ids if key in slots.positions)])
        new = [in_flight.get(key, item) for key, item in zip(slots.ids[start:], slots.items[start:], strict=True)]
        new += (item for item in in_flight.values() if item.id not in slots.positions)
        old, self._shown[start:] = self._shown[start:], new
        was_truncated, slots.was_truncated = slots.was_truncated, False
        self._shown_in_flight, slots.first_changed = in_flight, len(slots.items)
        if was_truncated:
            page = self._last_page(fold)
            return [ResetItems(page.items, page.cursor)]
        return changes_between(_present(old), _present(new))

    def _status(self, fold: Fold) -> Status:
        state, live = self._history.state, self._live
        todos = self._history.view.carried.todos
        is_from_earlier_turn = fold.todos_turn_id != (live.turn_id or fold.last_turn_id)
        if is_from_earlier_turn and all(todo.status == "completed" for todo in todos):
            todos = ()
        return Status(
            cwd=clean_text(str(self._cwd)),
            mode=live.mode,
            running=live.turn_id is not None,
            activity=live.activity,
            usage=state.usage,
            todos=todos,
            queued=tuple(QueuedInput(key, queued.text) for key, queued in state.queued.items() if not queued.sender),
            tasks=tuple(state.tasks.values()),
            model=live.model,
            turn_id=live.turn_id,
            undo_turn_id=fold.undo_turn_id,
            context=live.context,
            compaction=live.compaction,
            retry=live.retry,
            can_retry=live.turn_id is None and fold.failed_turn_id is not None,
        )

    def _last_page(self, fold: Fold) -> ItemPage:
        """It reaches back to every slot that can still be filled or appended to."""
        open_ids = [*map(item_id_of, fold.open_calls), *([prompt.id] if (prompt := self._in_flight.prompt) else [])]
        positions = [fold.slots.positions[key] for key in open_ids if key in fold.slots.positions]
        end = len(self._shown)
        return self._page(fold, min([self._page_start(len(fold.slots.items)), *positions]), end)

    def _page_start(self, end: int) -> int:
        start, count, size = end, 0, 0
        while start > 0 and count < PAGE_ITEMS and size < PAGE_CHARACTERS:
            start -= 1
            if item := self._shown[start]:
                count, size = count + 1, size + len(repr(item))
        return start

    def _page(self, fold: Fold, start: int, end: int) -> ItemPage:
        has_more = any(self._shown[position] for position in range(start))
        return ItemPage(tuple(_present(self._shown[start:end])), fold.slots.ids[start] if has_more else None)


def _present(slots: Sequence[Item | None]) -> list[Item]:
    return [item for item in slots if item is not None]
