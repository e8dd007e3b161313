"""A session's lifecycle, and all that a front end may ask of it. At most one turn runs at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, Protocol

import anyio

from zagent_lsp.agent.attachments import complete_mention, is_withheld, was_shortened
from zagent_lsp.agent.inline import InlineOutcome
from zagent_lsp.agent.parts import SessionParts
from zagent_lsp.agent.turn import Turn
from zagent_lsp.agent.user_command import check_user_command
from zagent_lsp.api import events
from zagent_lsp.api.attachments import describe_attachments, restore_attachments
from zagent_lsp.api.results import (
    Attachment,
    ChangedFile,
    Choices,
    CommandSummary,
    ContextReport,
    RewindScope,
    Steered,
)
from zagent_lsp.api.review import ReviewFile, Selection
from zagent_lsp.api.shell_syntax import is_shell_command
from zagent_lsp.api.transcript import Sent
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.messages import EffortChoice, Mode, Usage
from zagent_lsp.base.text import clean_text
from zagent_lsp.context.tokenizer import rough_count
from zagent_lsp.history.entries import Entry
from zagent_lsp.history.store import is_inline
from zagent_lsp.ports.files import Reverted
from zagent_lsp.ports.inline import InlineRequest
from zagent_lsp.ports.tasks import Task

State = Literal["idle", "initializing", "context_loading", "ready", "turn_active", "ended"]
Source = Literal["startup", "resume", "fork"]

MAX_STEERING_CHARACTERS = 200_000


class TurnHandle(Protocol):
    """What a front end holds of a turn that it has started."""

    @property
    def id(self) -> str: ...

    async def result(self) -> events.TurnCompleted: ...

    def cancel(self) -> None: ...


class Session:
    """One conversation, and the only facade of the agent. `build_session` makes it, starts it and ends it."""

    def __init__(self, parts: SessionParts) -> None:
        self.id, self.cwd = parts.handle.id, parts.handle.cwd
        self.is_inline = is_inline(self.id)
        """It holds inline edits, for their review and undo, and no conversation."""
        self.transcript = parts.transcript
        self._parts, self._history = parts, parts.recorder.history
        self._state: State = "idle"
        self._loaded = anyio.Event()
        self._turn: Turn | None = None
        self._rewinding: anyio.Event | None = None

    @property
    def state(self) -> State:
        return "turn_active" if self._turn and self._state == "ready" else self._state

    @property
    def mode(self) -> Mode:
        return self._parts.options.mode

    @property
    def effort(self) -> EffortChoice:
        return self._parts.options.effort

    @property
    def active_turn_id(self) -> str | None:
        return self._turn.id if self._turn else None

    @property
    def entries(self) -> Sequence[Entry]:
        return self._history.entries

    @property
    def usage(self) -> Usage:
        return self._history.state.usage

    @property
    def turn_ids(self) -> Sequence[str]:
        return list(self._history.state.turns)

    @property
    def prompts(self) -> dict[str | None, str]:
        """The text that began each turn, by the turn's id."""
        return self._parts.checkpoints.prompts()

    @property
    def undoable_turn_ids(self) -> Sequence[str]:
        return self._parts.checkpoints.undoable_turns()

    @property
    def running_tasks(self) -> Sequence[Task]:
        return self._parts.tasks.running()

    @property
    def has_session_grants(self) -> bool:
        """Whether the user has allowed something for only as long as it stays open."""
        return bool(self._parts.grants.for_session)

    @property
    def housekeeping(self) -> Sequence[anyio.Event]:
        """One event for each extension with unfinished work that is worth a wait before the process exits."""
        return [extension.housekeeping for extension in self._parts.extensions if extension.housekeeping]

    def was_shortened(self, turn_id: str, attachment_name: str) -> bool:
        """Whether the model saw only part of that attachment."""
        return was_shortened(self.entries, turn_id, attachment_name)

    def is_withheld(self, path: Path) -> bool:
        """Whether attaching that file would ask, or be denied."""
        self._parts.preparer.reload_if_idle()
        return is_withheld(path, self._parts.handle)

    def start(self, source: Source) -> None:
        parts = self._parts
        announcement = events.SessionResumed if source == "resume" else events.SessionStarted
        parts.recorder.publish(announcement(clean_text(str(self.cwd)), self.mode, parts.options.model_name))
        parts.inbox.discard_steering("resumed")
        parts.tasks.end_orphans(is_fork=source == "fork")
        parts.checkpoints.note_cut_off_programs()
        self._state = "initializing"
        parts.handle.spawn(self._load)

    async def end(self) -> None:
        self._state = "ended"
        if turn := self._turn:
            turn.cancel()
            await turn.result()
        if self._rewinding:
            await self._rewinding.wait()
        await self._parts.review.finish()
        await self._parts.engine.stop_compacting()
        await self.stop_tasks()

    async def send(
        self, text: str, attachments: Sequence[Attachment] = (), *, interrupt: bool = False, typed: bool = False
    ) -> Sent:
        """Steers the running turn, or else starts one. A turn that is just ending is waited for.

        `typed` vouches that the user typed the text. Only then is a `!command` run.
        """
        while self._turn and (self.is_inline or not self._turn.takes_input):
            await self._turn.result()
        if typed and is_shell_command(text) and not self.is_inline:
            return self._send_command(clean_text(text), attachments, interrupt=interrupt)
        if (turn := self._turn) is None:
            return Sent(self.start_turn(text, attachments).id)
        steered = self.steer(text, turn.id, attachments, interrupt=interrupt)
        if steered.rejected == "empty_input":
            raise BadArgument("The prompt is empty.")
        if steered.rejected:
            raise UserError("That is too long to send during a turn. Send it when the turn has ended.")
        return Sent(turn.id, steered.pending_input_id)

    async def retry(self) -> TurnHandle:
        """Takes up the last turn, which failed. Its prompt is sent again only if it never reached the model."""
        self._require_idle()
        if prompt := await self.transcript.failed_prompt():
            return self.start_turn(prompt.text, restore_attachments(prompt.attachments))
        return self.start_turn(None)

    def start_turn(self, text: str | None, attachments: Sequence[Attachment] = ()) -> TurnHandle:
        """With no text, the model answers the conversation as it stands, as after a failed turn."""
        self._require_idle()
        if self.is_inline:
            raise UserError("That session holds inline edits, and takes no prompts. Start a new one.")
        if text is not None and not text.strip() and not attachments:
            raise BadArgument("The prompt is empty.")
        return self._begin(Turn(self._parts, text and clean_text(text), attachments))

    async def edit_inline(self, request: InlineRequest) -> tuple[events.TurnCompleted, InlineOutcome]:
        """Runs an inline edit as one turn. If this is cancelled, so is the turn, and it still returns."""
        self._require_idle()
        self._parts.preparer.reload_if_idle()
        turn, outcome = Turn(self._parts, request.instruction), InlineOutcome()
        self._turn = turn
        turn.begin()
        self._parts.handle.spawn(lambda: turn.run_inline(request, outcome, self._release))
        try:
            await turn.result()
        except anyio.get_cancelled_exc_class():
            turn.cancel()
        with anyio.CancelScope(shield=True):
            ended = await turn.result()
        return ended, outcome

    def steer(
        self,
        text: str,
        expected_turn_id: str | None = None,
        attachments: Sequence[Attachment] = (),
        *,
        interrupt: bool = False,
    ) -> Steered:
        if self._turn is None or not self._turn.takes_input or self.is_inline:
            return Steered(rejected="no_active_turn")
        if expected_turn_id not in (None, self._turn.id):
            return Steered(rejected="expected_turn_mismatch")
        if not text.strip() and not attachments:
            return Steered(rejected="empty_input")
        if len(text) > MAX_STEERING_CHARACTERS or rough_count(text) > self._parts.models.budget.ceiling:
            return Steered(rejected="input_too_large")
        pending_input_id = self._parts.inbox.steer(clean_text(text), describe_attachments(attachments, self.cwd))
        if interrupt:
            self._turn.interrupt()
        return Steered(pending_input_id)

    def withdraw(self, pending_input_id: str) -> bool:
        return self._parts.inbox.withdraw(pending_input_id)

    def cancel(self) -> None:
        """With no turn running, it ends what still calls the model: a compaction, and background subagents."""
        if self._turn:
            self._turn.cancel()
        elif self._state != "ended":
            self._parts.handle.spawn(self._parts.engine.stop_compacting)
            self._parts.handle.spawn(self._parts.tasks.stop_subagents)

    async def stop_task(self, task_id: str) -> bool:
        """False if it is not running."""
        return await self._parts.tasks.stop_for_user(task_id)

    async def stop_tasks(self) -> None:
        await self._parts.tasks.stop_all()

    def warn(self, message: str) -> None:
        self._parts.recorder.warn(message)

    def choose(self, model: str | None = None, mode: Mode | None = None) -> None:
        """Sets the model or the mode unchecked. If the model is not set up, the next turn says so."""
        self._require_open()
        self._parts.options.choose(model, mode)

    def choose_effort(self, effort: EffortChoice) -> None:
        self._require_open()
        self._parts.options.choose_effort(effort)

    async def configure(self, model: str | None = None, mode: Mode | None = None) -> Choices:
        """Sets the model or the mode, if given, and returns what there is to choose from."""
        self._parts.preparer.reload_if_idle()
        if model:
            await self._parts.models.open(model)
        if model or mode:
            self.choose(model or None, mode)
        if model:
            self._parts.handle.spawn(self._prepare_and_warm_up)
        return await self._parts.models.describe_choices()

    async def context(self) -> ContextReport:
        await self._prepare_if_idle()
        if self._turn is None and self._history.view.is_blank:
            await self._parts.context.refresh(new_turn=False)
        report = await self._parts.engine.report()
        # Until the first turn has built its sections, the count leaves out the system prompt.
        if self._history.view.sections:
            self.transcript.show_context(report.tokens, report.window)
        return report

    async def compact(self, instructions: str | None = None) -> events.CompactionResult:
        await self._prepare_if_idle()
        return await self._parts.engine.compact(instructions and clean_text(instructions))

    def cancel_compaction(self, compaction_id: str) -> None:
        self._parts.engine.cancel_compaction(compaction_id)

    async def rewind(self, turn_id: str, scope: RewindScope, *, dry_run: bool = False) -> Reverted:
        with self._exclusive(dry_run=dry_run):
            return await self._parts.checkpoints.rewind(turn_id, scope, dry_run=dry_run)

    async def undo(self, turn_id: str | None = None, *, dry_run: bool = False) -> Reverted:
        # A double click on one turn's Undo is no error: the second finds nothing left.
        while turn_id and self._rewinding:
            await self._rewinding.wait()
        with self._exclusive(dry_run=dry_run):
            return await self._parts.checkpoints.undo(turn_id, dry_run=dry_run)

    async def redo(self, *, dry_run: bool = False) -> Reverted:
        with self._exclusive(dry_run=dry_run):
            return await self._parts.checkpoints.redo(dry_run=dry_run)

    async def review(self) -> Sequence[ReviewFile]:
        return await self._parts.review.files()

    async def keep(self, selection: Selection) -> Reverted:
        self._require_open()
        return await self._parts.review.keep(selection)

    async def reject(self, selection: Selection, comment: str | None = None) -> Reverted:
        self._require_open()
        return await self._parts.review.reject(selection, comment)

    async def changes(self, turn_id: str) -> Sequence[ChangedFile]:
        return await self._parts.checkpoints.changes(turn_id)

    async def commands(self) -> Sequence[CommandSummary]:
        await self._prepare_if_idle()
        return self._parts.commands.summaries()

    async def complete_mention(self, query: str) -> dict[str, str | None]:
        """Files and MCP resources, best match first, each with the text that attaches it if there is one."""
        return await complete_mention(query, self._parts.handle, self._parts.files, self._parts.extensions)

    def _begin(self, turn: Turn) -> Turn:
        self._turn = turn
        turn.begin()
        self._parts.handle.spawn(lambda: turn.run(self._prepare_turn, self._release))
        return turn

    def _send_command(self, text: str, attachments: Sequence[Attachment], *, interrupt: bool) -> Sent:
        check_user_command(text)
        if turn := self._turn:
            sent = Sent(turn.id, self._parts.inbox.steer(text, shell=True))
            if interrupt:
                turn.interrupt()
        else:
            self._require_idle()
            self._parts.preparer.reload_if_idle()
            sent = Sent(self._begin(Turn(self._parts, text, shell=True)).id)
        if attachments:
            self.transcript.hand_back(attachments)
        return sent

    async def _load(self) -> None:
        try:
            if self.is_inline:
                return
            await self._parts.preparer.prepare_session(on_connected=lambda: self._advance_to("context_loading"))
        finally:
            self._advance_to("ready")
            self._loaded.set()
        await self._warm_up()

    def _advance_to(self, state: State) -> None:
        if self._state != "ended":
            self._state = state

    async def _warm_up(self) -> None:
        if self.state == "ready" and not self._parts.handle.depth:
            await self._parts.preparer.warm_up()

    async def _prepare_and_warm_up(self) -> None:
        with suppress(UserError):
            await self._prepare_if_idle()
            await self._warm_up()

    async def _prepare_turn(self) -> None:
        await self._loaded.wait()
        await self._parts.preparer.prepare_turn()

    async def _prepare_if_idle(self) -> None:
        await self._loaded.wait()
        self._require_open()
        await self._parts.preparer.prepare_if_idle()
        self._require_open()

    def _release(self) -> None:
        self._turn = None

    def _require_open(self) -> None:
        if self._state == "ended":
            raise UserError(f"Session {self.id} is closed. Resume it first.")

    def _require_idle(self) -> None:
        self._require_open()
        if self._turn:
            raise UserError("A turn is already running in this session. Steer it, cancel it or wait for it.")
        if self._rewinding:
            raise UserError("The session is being rewound. Try again in a moment.")

    @contextmanager
    def _exclusive(self, *, dry_run: bool) -> Iterator[None]:
        """Keeps turns and cancellation away from a rewind or an undo. A dry run needs neither."""
        if dry_run:
            yield
            return
        self._require_idle()
        done = self._rewinding = anyio.Event()
        try:
            with anyio.CancelScope(shield=True):
                yield
        finally:
            self._rewinding = None
            done.set()
