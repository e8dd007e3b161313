"""A session's output: entries for its log, and events for whoever listens."""

import logging
from collections.abc import Awaitable, Callable, Iterable

from anyio.abc import TaskGroup

from zagent_lsp.api import events
from zagent_lsp.api.bus import Bus
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.messages import NO_USAGE, Usage
from zagent_lsp.base.text import clean_text
from zagent_lsp.history.entries import FactEntry, NoteEntry, SpendEntry
from zagent_lsp.history.history import History
from zagent_lsp.hooks.outcome import HookResult
from zagent_lsp.ports.extension import Note
from zagent_lsp.ports.facts import Fact, FileChange, NotCovered, Watching
from zagent_lsp.ports.model import ModelError

logger = logging.getLogger(__name__)

Spawn = Callable[[Callable[[], Awaitable[None]]], None]


class Recorder:
    """Logs and announces what happens in one session. A subagent's costs and file changes also go to its parent."""

    def __init__(self, history: History, bus: Bus, parent: "Recorder | None" = None) -> None:
        self.session_id = history.path.stem
        self.history = history
        self.root: Recorder = parent.root if parent else self
        self.turn_usage = NO_USAGE
        self._bus = history.trace = bus
        self._parent = parent
        self._started_in_turn: str | None = parent.root_turn_id if parent else None

    @property
    def turn_id(self) -> str | None:
        return self._bus.turn_id

    @property
    def root_turn_id(self) -> str | None:
        """The user's turn that this session's edits belong to. A subagent may outlive it."""
        return self._started_in_turn if self._parent else self.turn_id

    def begin_turn(self, turn_id: str) -> None:
        self._bus.turn_id, self._bus.trace_id = turn_id, new_id("trace")
        self.turn_usage = NO_USAGE
        self.publish(events.TurnStarted())

    def end_turn(self, result: events.TurnCompleted) -> None:
        self.publish(result)
        self._bus.turn_id = None

    def publish(self, payload: events.Payload) -> None:
        self._bus.publish(payload)

    def warn(self, message: str) -> None:
        self.publish(events.Warned(clean_text(message)))

    def warn_of(self, error: Exception, what: str) -> None:
        if not isinstance(error, UserError | ModelError):
            logger.error(what, exc_info=error)
        self.warn(f"{what}: {error or type(error).__name__}")

    def record(self, fact: Fact, turn_id: str | None = None) -> None:
        self.history.append(FactEntry(fact, origin="tool", turn_id=None if self._parent else turn_id))
        if isinstance(fact, FileChange | NotCovered | Watching) and self._parent:
            self.root.history.append(FactEntry(fact, origin="subagent", turn_id=self.root_turn_id))

    def add_notes(self, notes: Iterable[Note]) -> list[str]:
        """Adds notes for the model at the tail of the view, and returns the ids of their entries."""
        entries = (NoteEntry(note.name, clean_text(note.text), note.images, origin=note.origin) for note in notes)
        return [self.add_note_entry(entry) for entry in entries]

    def add_note_entry(self, entry: NoteEntry) -> str:
        entry = self.history.append(entry)
        self.publish(events.ContextAdded(entry.name, entry.origin or "system", entry.text))
        return entry.id

    def add_hook_context(self, event: str, result: HookResult) -> list[str]:
        return self.add_notes(Note(f"{event} hook", text, "hook") for text in result.context)

    def spend(self, usage: Usage) -> None:
        """Logs the cost of a model call that leaves no entry of its own."""
        self.history.append(SpendEntry(usage, origin="system"))
        self.count_usage(usage)

    def count_usage(self, usage: Usage) -> None:
        self.turn_usage += usage
        if self._parent:
            self._parent.spend(usage)


def spawner(group: TaskGroup, recorder: Recorder) -> Spawn:
    """Returns a function that runs work in the session's task group. A failure becomes a warning."""

    async def run(work: Callable[[], Awaitable[None]]) -> None:
        try:
            await work()
        except Exception as error:
            recorder.warn_of(error, "Background work failed")

    def spawn(work: Callable[[], Awaitable[None]]) -> None:
        group.start_soon(run, work)

    return spawn
