"""A session's lifecycle, and what a front end may ask of it. At most one turn runs at a time."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Literal, get_args

import anyio

from zagent_lsp.agent import checkpoints
from zagent_lsp.agent.commands import commands_of
from zagent_lsp.agent.core import SessionCore, SubagentContext
from zagent_lsp.agent.turn import Turn
from zagent_lsp.agent.turn_config import Supplier
from zagent_lsp.api import events
from zagent_lsp.api.bus import Bus
from zagent_lsp.api.results import (
    Attachment,
    ChangedFile,
    Choices,
    CommandSummary,
    ContextReport,
    RewindScope,
    Steered,
)
from zagent_lsp.base.errors import BadArgument, UserError
from zagent_lsp.base.messages import Mode
from zagent_lsp.base.text import clean_text
from zagent_lsp.context.tokenizer import rough_count
from zagent_lsp.history.entries import Entry
from zagent_lsp.history.history import History
from zagent_lsp.ports.files import Reverted

State = Literal["idle", "initializing", "context_loading", "ready", "turn_active", "ended"]
Source = Literal["startup", "resume", "fork"]

MAX_STEERING_CHARACTERS = 200_000

LEFT_BEHIND = "it belongs to the session that this one was copied from, and no report will come here."
LOST = "it was cut off when zagent-lsp stopped, and may have done part of its work."


@asynccontextmanager
async def open_session(
    history: History,
    cwd: Path,
    bus: Bus,
    supply: Callable[[SessionCore], Supplier],
    source: Source = "startup",
    subagent: SubagentContext | None = None,
) -> AsyncIterator["Session"]:
    """Everything that the session starts has ended when this is left, and its log is closed."""
    try:
        async with anyio.create_task_group() as group:
            session = Session(SessionCore(history, cwd, bus, group, supply, subagent), source)
            group.start_soon(bus.pump)
            session.start()
            try:
                yield session
            finally:
                with anyio.CancelScope(shield=True):
                    await session.end()
                group.cancel_scope.cancel()
    finally:
        history.close()
        bus.publish(events.SessionEnded())


class Session:
    def __init__(self, core: SessionCore, source: Source) -> None:
        self.core = core
        self.id, self.cwd = core.id, core.cwd
        self._source = source
        self._state: State = "idle"
        self._loaded = anyio.Event()
        self._start_hooks_ran = core.subagent is not None
        self._turn: Turn | None = None
        self._rewinding: anyio.Event | None = None

    @property
    def state(self) -> State:
        return "turn_active" if self._turn and self._state == "ready" else self._state

    @property
    def mode(self) -> Mode:
        return self.core.mode

    @property
    def active_turn_id(self) -> str | None:
        return self._turn.id if self._turn else None

    @property
    def entries(self) -> Sequence[Entry]:
        return self.core.history.entries

    def start(self) -> None:
        core = self.core
        announcement = events.SessionResumed if self._source == "resume" else events.SessionStarted
        core.publish(announcement(clean_text(str(self.cwd)), core.mode, core.model_name))
        core.inbox.discard_steering("resumed")
        core.tasks.give_up_logged(LEFT_BEHIND if self._source == "fork" else LOST)
        self._state = "initializing"
        core.spawn(self._load)

    async def end(self) -> None:
        self._state = "ended"
        if turn := self._turn:
            turn.cancel()
            await turn.result()
        if self._rewinding:
            await self._rewinding.wait()
        await self.core.engine.stop_compacting()
        await self.core.tasks.stop_all()

    def start_turn(self, text: str, attachments: Sequence[Attachment] = ()) -> Turn:
        self._require_idle()
        if not text.strip() and not attachments:
            raise BadArgument("The prompt is empty.")
        turn = self._turn = Turn(self.core, clean_text(text), attachments)
        turn.begin()
        self.core.spawn(lambda: turn.run(self._prepare_turn, self._release))
        return turn

    def steer(self, text: str, expected_turn_id: str | None = None, *, interrupt: bool = False) -> Steered:
        if self._turn is None or not self._turn.takes_input:
            return Steered(rejected="no_active_turn")
        if expected_turn_id not in (None, self._turn.id):
            return Steered(rejected="expected_turn_mismatch")
        if not text.strip():
            return Steered(rejected="empty_input")
        if len(text) > MAX_STEERING_CHARACTERS or rough_count(text) > self.core.budget.ceiling:
            return Steered(rejected="input_too_large")
        pending_input_id = self.core.inbox.steer(clean_text(text))
        if interrupt:
            self._turn.interrupt()
        return Steered(pending_input_id)

    def withdraw(self, pending_input_id: str) -> bool:
        return self.core.inbox.withdraw(pending_input_id)

    def cancel(self) -> None:
        """With no turn running, it ends what still calls the model: a compaction, and background subagents."""
        if self._turn:
            self._turn.cancel()
        elif self._state != "ended":
            self.core.spawn(self.core.engine.stop_compacting)
            self.core.spawn(self.core.stop_subagents)

    async def configure(self, model: str | None = None, mode: Mode | None = None) -> Choices:
        core = self.core
        if self._turn is None:
            core.reload()
        if model:
            await core.supplier.model(model, core.settings)
        if model or mode:
            self._require_open()
            core.configure(model or None, mode)
        if model:
            core.spawn(self._prepare_and_warm_up)
        name = core.model_name or (core.model.name if core.model else None)
        models = dict.fromkeys([*await core.supplier.models(core.settings), *filter(None, [name])])
        return Choices(name, core.mode, tuple(models), get_args(Mode))

    async def context(self) -> ContextReport:
        await self._prepare_if_idle()
        if self._turn is None and self.core.history.view.is_blank:
            await self.core.refresh_sections(new_turn=False)
        return await self.core.engine.report()

    async def compact(self, instructions: str | None = None) -> events.CompactionResult:
        await self._prepare_if_idle()
        return await self.core.engine.compact(instructions and clean_text(instructions))

    def cancel_compaction(self, compaction_id: str) -> None:
        self.core.engine.cancel_compaction(compaction_id)

    async def rewind(self, turn_id: str, scope: RewindScope, *, dry_run: bool = False) -> Reverted:
        with self._alone(dry_run=dry_run):
            return await checkpoints.rewind(self.core, turn_id, scope, dry_run=dry_run)

    async def undo(self, turn_id: str | None = None, *, dry_run: bool = False) -> Reverted:
        with self._alone(dry_run=dry_run):
            return await checkpoints.undo(self.core, turn_id, dry_run=dry_run)

    async def changes(self, turn_id: str) -> Sequence[ChangedFile]:
        return await checkpoints.changes(self.core, turn_id)

    async def commands(self) -> Sequence[CommandSummary]:
        await self._prepare_if_idle()
        return [CommandSummary(c.name, c.description, c.argument_hint) for c in commands_of(self.core).values()]

    async def _load(self) -> None:
        core = self.core
        try:
            await core.supplier.seek_trust()
            core.reload()
            await core.try_to_connect()
            if self._state == "initializing":
                self._state = "context_loading"
            await core.equip()
            # Only to have it all at hand. The snapshot is logged with the first prompt, as things stand then.
            if not core.history.view.sections:
                await core.snapshot()
            await self._run_start_hooks()
        finally:
            if self._state != "ended":
                self._state = "ready"
            self._loaded.set()
        await self._warm_up()

    async def _warm_up(self) -> None:
        """Has a local model read the context while the user types. With a turn under way, that is too late."""
        core = self.core
        if core.model and core.limits.warms_up and not core.subagent and self.state == "ready":
            await core.refresh_sections(new_turn=False)
            if (await core.engine.measure()).tokens <= core.budget.threshold and self.state == "ready":
                await core.warm_up.run(core.model, core.history.view.messages(), core.specs)

    async def _prepare_and_warm_up(self) -> None:
        with suppress(UserError):
            await self._prepare_if_idle()
            await self._warm_up()

    async def _run_start_hooks(self) -> None:
        """Not always at the start: a project's hooks may be trusted later."""
        if not self._start_hooks_ran and self.core.kit.hooks.wants("SessionStart"):
            self._start_hooks_ran = True
            await self.core.run_start_hooks(self._source)

    async def _prepare_turn(self) -> None:
        await self._loaded.wait()
        await self.core.supplier.seek_trust()
        if self.core.model_name:
            # The model may have changed, and which tools fit depends on its window.
            self.core.reload()
            await self.core.try_to_connect()
        await self.core.equip()
        await self._run_start_hooks()

    async def _prepare_if_idle(self) -> None:
        await self._loaded.wait()
        if self._turn is None:
            await self.core.try_to_connect()
        if self._turn is None:
            await self.core.equip()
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
    def _alone(self, *, dry_run: bool) -> Iterator[None]:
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
