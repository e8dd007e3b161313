"""Input that waits for the next step: the user's steering and the reports of background tasks.

The queue is the log's own (`SessionState.queued`), so a crash loses none of it.
"""

from typing import Literal

from zagent_lsp.api.bus import Bus
from zagent_lsp.api.events import Origin, TurnSteerDiscarded, TurnSteerDrained, TurnSteerQueued
from zagent_lsp.api.transcript import PromptAttachment
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.text import clean_text
from zagent_lsp.history.entries import DequeuedEntry, QueuedEntry
from zagent_lsp.history.history import History
from zagent_lsp.history.view import owed_reports
from zagent_lsp.ports.tasks import kind_of

Discarded = Literal["withdrawn", "cancelled", "failed", "blocked", "limit", "resumed"]


class Inbox:
    """The queue of one session. It is true while anything waits in it."""

    def __init__(self, history: History, bus: Bus) -> None:
        self._history = history
        self._bus = bus
        self._queued = history.state.queued
        self._claimed: str | None = None

    def __bool__(self) -> bool:
        return bool(self._queued)

    @property
    def steering(self) -> list[QueuedEntry]:
        return [entry for entry in self._queued.values() if entry.sender is None]

    @property
    def reports(self) -> list[QueuedEntry]:
        return [entry for entry in self._queued.values() if entry.sender is not None]

    def steer(self, text: str, attachments: tuple[PromptAttachment, ...] = (), *, shell: bool = False) -> str:
        entry = self._history.append(
            QueuedEntry(new_id("input"), text, attachments=attachments, shell=shell, origin="steering")
        )
        self._bus.publish(TurnSteerQueued(entry.pending_input_id, text))
        return entry.pending_input_id

    def report(self, sender: str, text: str) -> None:
        origin: Origin = "subagent" if kind_of(sender) == "agent" else "tool"
        self._history.append(QueuedEntry(new_id("input"), clean_text(text), sender, origin=origin))

    def follow_rewind(self) -> None:
        """The reports of a rewound turn's tasks go with it, and those that it was merely given wait again."""
        owed = owed_reports(self._history.entries)
        for entry in self.reports:
            if entry.pending_input_id not in owed:
                self.take(entry)
        for input_id, entry in owed.items():
            if input_id not in self._queued:
                self._history.append(QueuedEntry(input_id, entry.text, entry.sender, origin=entry.origin))

    def claim(self) -> QueuedEntry | None:
        """The next steering. From here on it cannot be withdrawn, but a cancel still hands it back."""
        entry = next(iter(self.steering), None)
        self._claimed = entry.pending_input_id if entry else None
        return entry

    def take(self, entry: QueuedEntry) -> None:
        self._history.append(DequeuedEntry(entry.pending_input_id))
        if entry.sender is None:
            self._bus.publish(TurnSteerDrained(entry.pending_input_id, entry.text))

    def withdraw(self, pending_input_id: str) -> bool:
        entry = self._queued.get(pending_input_id)
        if entry is None or entry.sender is not None or pending_input_id == self._claimed:
            return False
        self.discard(entry, "withdrawn")
        return True

    def discard(self, entry: QueuedEntry, reason: Discarded) -> None:
        self._bus.publish(TurnSteerDiscarded(entry.pending_input_id, entry.text, reason))
        self._history.append(DequeuedEntry(entry.pending_input_id))

    def discard_steering(self, reason: Discarded) -> None:
        for entry in self.steering:
            self.discard(entry, reason)
