"""Follows what one open session is doing, for the list of chats and for a user who is looking at another."""

from collections.abc import Callable

from msgspec.structs import replace

from zagent_lsp.api import events
from zagent_lsp.api.bus import Bus
from zagent_lsp.api.events import TurnStatus
from zagent_lsp.api.sessions import Alert, OpenState, SessionActivity, SessionSummary
from zagent_lsp.api.wording import count_of, one_line
from zagent_lsp.history.entries import CommandEntry, Entry, FactEntry, UserEntry
from zagent_lsp.history.history import History
from zagent_lsp.history.titles import opening_of, title_of
from zagent_lsp.ports.facts import TaskChange

MAX_DETAIL_CHARACTERS = 200
STATE_LABELS: dict[OpenState, str] = {"idle": "", "running": "running", "waiting": "waiting for you"}
END_LABELS: dict[TurnStatus, str] = {
    "completed": "finished",
    "cancelled": "stopped",
    "blocked": "blocked",
    "limit": "stopped at a limit",
    "failed": "failed",
}


class ActivityMonitor:
    """Reports each change of the session's `SessionActivity`. It needs no subscriber, and folds no transcript."""

    def __init__(self, history: History, bus: Bus, report: Callable[[SessionActivity], None], *, is_copy: bool) -> None:
        self._history, self._report, self._is_copy = history, report, is_copy
        self._opening = opening_of(history.entries)
        self._unlogged_prompt = ""
        self._is_running = self.is_left = self._is_closed = False
        self._question_ids: set[str] = set()
        self._compaction_ids: set[str] = set()
        self._unseen: TurnStatus | None = None
        self._reported: SessionActivity | None = None
        history.observers.append(self._on_entry)
        bus.observers.append(self._on_event)

    @property
    def activity(self) -> SessionActivity:
        session_id, task_count = self._history.path.stem, len(self._history.state.tasks)
        if self._is_closed:
            return SessionActivity(session_id, self._title, "closed")
        words = END_LABELS[self._unseen] if self._unseen and self._state == "idle" else STATE_LABELS[self._state]
        label = ", ".join(filter(None, [words, count_of(task_count, "task") if task_count else ""]))
        return SessionActivity(session_id, self._title, self._state, task_count, self._unseen, label)

    @property
    def is_busy(self) -> bool:
        """Whether closing the session would stop something, or lose news that the user has not seen."""
        return bool(self.activity.label or self._compaction_ids)

    def set_left(self, *, is_left: bool) -> None:
        self.is_left = is_left
        if not is_left:
            self._unseen = None
            self._publish()

    def describe(self, summary: SessionSummary) -> SessionSummary:
        now = self.activity
        return replace(
            summary,
            title=now.title,
            blank=summary.blank and not self._is_running,
            state=self._state,
            task_count=now.task_count,
            unseen=now.unseen,
            label=now.label,
        )

    @property
    def _state(self) -> OpenState:
        return "waiting" if self._question_ids else "running" if self._is_running else "idle"

    @property
    def _title(self) -> str:
        return title_of(self._opening.text if self._opening else self._unlogged_prompt, is_copy=self._is_copy)

    def _on_entry(self, entry: Entry) -> None:
        match entry:
            case UserEntry() | CommandEntry():
                self._opening = opening_of([self._opening, entry])
                self._publish()
            case FactEntry(fact=TaskChange()):
                self._publish()
            case _:
                pass

    def _on_event(self, event: events.Event) -> None:
        alert = None
        match payload := event.payload:
            case events.SessionStarted() | events.SessionResumed():
                pass
            case events.SessionEnded():
                self._is_closed = True
            case events.TurnStarted():
                self._is_running, self._unseen = True, None
            case events.TurnInputReceived():
                self._unlogged_prompt = payload.text
            case events.TurnCompleted():
                alert = self._alert_of_end(payload)
                self._is_running, self._unlogged_prompt = False, ""
                self._unseen = payload.status if self.is_left else None
            case events.PermissionRequested():
                if not self._question_ids:
                    alert = Alert("waiting", self._sentence("waits for you", payload.title or payload.tool_name))
                self._question_ids.add(payload.request_id)
            case events.PermissionResolved():
                self._question_ids.discard(payload.request_id)
            case events.CompactStarted():
                self._compaction_ids.add(payload.compaction_id)
            case events.CompactionResult() | events.CompactFailed():
                self._compaction_ids.discard(payload.compaction_id)
            case _:
                return
        self._publish(alert)

    def _alert_of_end(self, end: events.TurnCompleted) -> Alert | None:
        if end.status == "cancelled":
            return None
        if end.status == "completed":
            return Alert("finished", self._sentence("has finished"))
        verb = "failed" if end.status == "failed" else "has stopped"
        return Alert("failed", self._sentence(verb, end.error.message if end.error else ""))

    def _sentence(self, verb: str, detail: str = "") -> str:
        ending = f": {one_line(detail, MAX_DETAIL_CHARACTERS)}" if detail else "."
        return f"“{self._title}” {verb}{ending}"

    def _publish(self, alert: Alert | None = None) -> None:
        if (activity := self.activity) != self._reported:
            self._reported = activity
            self._report(replace(activity, alert=alert))
