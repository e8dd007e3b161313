"""The turn loop. However it goes, a turn ends with exactly one `turn_completed`."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import anyio

from zagent_lsp.agent.batch import run_batch
from zagent_lsp.agent.core import SessionCore
from zagent_lsp.agent.intake import BlockedByHook, accept_input
from zagent_lsp.agent.repeats import STOP_AFTER, WARN_AFTER, Repeats, RepeatTracker
from zagent_lsp.agent.step import ask_model, said_nothing
from zagent_lsp.api import events
from zagent_lsp.api.events import TurnCompleted, TurnError, TurnStatus
from zagent_lsp.api.results import Attachment
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.messages import NO_USAGE
from zagent_lsp.base.text import clean_text, head_and_tail
from zagent_lsp.context.engine import WindowError
from zagent_lsp.history.entries import CommandEntry, TurnEndEntry
from zagent_lsp.history.log import LogError
from zagent_lsp.ports.extension import LocalReply, Note
from zagent_lsp.ports.model import ModelError, Reply

logger = logging.getLogger(__name__)

STOP_HOOK_CONTINUES = 8
WIND_DOWN_SECONDS = 5
REFUSED_CHARACTERS = 1_000_000
NUDGE = "That reply held no answer and no real tool call. Answer in plain text, or call a tool through the tool API."
TEXT_MODE_NUDGE = "That reply held no answer. You have no tool API: answer in Markdown, as you were told at the start."
GO_ON = "Your reply was interrupted, and the user has added nothing. Go on from where it stopped."
GOING_IN_CIRCLES = (
    f"That exact call has given the same result {WARN_AFTER} times. Use the result, try something else, or answer. "
    "If you are waiting for something, use TaskOutput with a timeout, or sleep."
)
NO_ANSWER = "The model gave no answer, or wrote a tool call as text. Check that the server has tool calling turned on."


class TurnAborted(Exception):
    """The turn stops short of completing."""

    def __init__(self, status: TurnStatus, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.error = status, TurnError(code, clean_text(message))


class Turn:
    def __init__(self, core: SessionCore, text: str, attachments: Sequence[Attachment]) -> None:
        self.id = new_id("turn")
        self.takes_input = True
        self._core, self._prompt, self._attachments = core, text, attachments
        self._scope, self._step_scope = anyio.CancelScope(), anyio.CancelScope()
        self._done = anyio.Event()
        self._result: TurnCompleted | None = None
        self._text = ""
        self._owes_reply = False
        self._owes_stop_hooks = False
        self._nudged = False
        self._steps = self._calls = self._continued = 0
        self._repeats = RepeatTracker()
        self._first_change = len(core.history.state.changes)

    async def result(self) -> TurnCompleted:
        await self._done.wait()
        assert self._result
        return self._result

    def cancel(self) -> None:
        if self.takes_input:
            self.takes_input = False
            self._core.publish(events.Cancelled())
            self._scope.cancel()

    def interrupt(self) -> None:
        self._core.publish(events.Interrupted())
        self._step_scope.cancel()

    def begin(self) -> None:
        bus = self._core.bus
        bus.turn_id, bus.trace_id, self._core.turn_usage = self.id, new_id("trace"), NO_USAGE
        self._core.lift_skill_restrictions()
        bus.publish(events.TurnStarted())
        bus.publish(events.TurnInputReceived(head_and_tail(self._prompt, REFUSED_CHARACTERS)))

    async def run(self, prepare: Callable[[], Awaitable[None]], release: Callable[[], None]) -> None:
        """`release` frees the session, just before the end is announced."""
        status: TurnStatus = "cancelled"
        error = None
        try:
            with self._scope:
                await self._open(prepare)
                await self._loop()
                status = "completed"
        except Exception as failure:
            ended = _explain(failure)
            status, error = ended.status, ended.error
        finally:
            self.takes_input = False
            with anyio.CancelScope(shield=True):
                await self._close(status, error, release)

    async def _loop(self) -> None:
        while True:
            await self._drain_inbox()
            if self._owes_reply and not self._core.history.view.is_blank:
                await self._until_interrupted(self._step)
            elif self._owes_stop_hooks:
                await self._until_interrupted(self._ask_stop_hooks)
            else:
                await self._wind_down()
                # A turn that only ran commands leaves the reports of background tasks for the next.
                if not (self._core.inbox if self._steps else self._core.inbox.steering):
                    return

    async def _until_interrupted(self, work: Callable[[], Awaitable[None]]) -> None:
        with anyio.CancelScope() as self._step_scope:
            await work()
        if self._step_scope.cancel_called:
            await anyio.lowlevel.checkpoint()
            self._core.publish(events.Resumed())

    async def _step(self) -> None:
        core = self._core
        self._count_step()
        core.tell(await core.file_change_notes())
        await core.refresh_sections(new_turn=False)
        if core.history.view.ends_in_reply:
            core.tell([Note("reminder", GO_ON)])
        reply, notes = await ask_model(core, self._keep_text)
        self._keep_text(reply.message.text)
        core.tell(notes)
        if reply.message.tool_calls or notes:
            await self._use_tools(reply)
        elif said_nothing(reply.message, core.tools):
            self._nudge(reply)
        else:
            self._owes_reply, self._owes_stop_hooks = False, True
            if reply.cut_off:
                core.publish(events.Warned("The reply was cut off. Say “go on”, or raise context.max_output_tokens."))

    def _keep_text(self, text: str) -> None:
        self._text = text or self._text

    async def _open(self, prepare: Callable[[], Awaitable[None]]) -> None:
        core = self._core
        try:
            await prepare()
            taken = await accept_input(core, self._prompt, self._attachments, "subagent" if core.subagent else "user")
        except (UserError, ModelError, anyio.get_cancelled_exc_class()) as error:
            # Nothing said is lost; but what a hook blocked may be a secret.
            if not isinstance(error, BlockedByHook | LogError):
                reason = str(error) if isinstance(error, Exception) else "Cancelled before it was sent."
                prompt = head_and_tail(self._prompt, REFUSED_CHARACTERS)
                core.history.append(CommandEntry(prompt, reason, origin="user"))
            raise
        if isinstance(taken, LocalReply):
            self._text = taken.text
        else:
            self._owes_reply = True
            self._deliver_reports()
            taken.enter(core)

    async def _drain_inbox(self) -> None:
        core = self._core
        if self._steps:
            self._deliver_reports()
        while queued := core.inbox.claim():
            newest = core.history.view.carried.newest
            try:
                taken = await accept_input(core, queued.text, (), "steering")
            except UserError as error:
                core.inbox.discard(queued, "blocked" if isinstance(error, BlockedByHook) else "failed")
                core.publish(events.Warned(str(error)))
                continue
            if not isinstance(taken, LocalReply):
                taken.enter(core)
                self._owes_reply = True
                self._repeats.reset()
            elif core.history.view.carried.newest is not newest:
                # The command cleared or rewound the conversation, and the request went with it.
                self._owes_reply = self._owes_stop_hooks = False
            core.inbox.take(queued)

    def _deliver_reports(self) -> None:
        for report in self._core.inbox.reports:
            self._core.tell([Note(f"task {report.sender}", report.text, report.origin or "subagent")])
            self._core.inbox.take(report)
            self._core.engine.cap_batch()
            self._owes_reply = True

    def _count_step(self) -> None:
        subagent, limit = self._core.subagent, self._core.settings.tools.max_steps
        if subagent and subagent.agent.max_steps:
            limit = min(limit, subagent.agent.max_steps)
        if self._steps >= limit:
            raise TurnAborted(
                "limit", "max_steps", f"Stopped after {limit} steps. Say “go on”, or raise tools.max_steps."
            )
        self._steps += 1

    async def _use_tools(self, reply: Reply) -> None:
        self._nudged = False
        self._calls += len(reply.message.tool_calls)
        calls = await run_batch(self._core, reply)
        for call in calls:
            if call.halt is not None:
                raise TurnAborted("blocked", "hook", f"A hook stopped the turn: {call.halt or 'no reason given'}")
        self._break_loop(self._repeats.count(calls))

    def _break_loop(self, repeats: Repeats) -> None:
        if repeats.failed >= STOP_AFTER:
            raise TurnAborted(
                "limit", "repeated_failure", f"Stopped, because the same call failed {repeats.failed} times."
            )
        if repeats.unchanged > STOP_AFTER:
            message = f"Stopped, because the same call gave the same result {repeats.unchanged} times."
            raise TurnAborted("limit", "repeated_call", message)
        if repeats.failed == WARN_AFTER:
            self._core.tell([Note("loop", f"That exact call has failed {WARN_AFTER} times. Do something different.")])
        elif repeats.unchanged == WARN_AFTER and not repeats.failed:
            self._core.tell([Note("loop", GOING_IN_CIRCLES)])

    def _nudge(self, reply: Reply) -> None:
        if self._nudged:
            cause = "The output limit ended the reply before any answer. Raise context.max_output_tokens."
            raise TurnAborted("failed", "no_answer", cause if reply.cut_off else NO_ANSWER)
        self._nudged = True
        self._core.tell([Note("reminder", TEXT_MODE_NUDGE if self._core.limits.text_mode else NUDGE)])

    async def _ask_stop_hooks(self) -> None:
        core = self._core
        self._owes_stop_hooks = False
        if core.subagent or not core.kit.hooks.wants("Stop"):
            return
        await core.files.before_disk_use(None)
        outcome = await core.kit.hooks.stop(self._text, self._calls, self._continued > 0)
        await core.files.after_disk_use()
        core.tell_hook_context("Stop", outcome)
        if outcome.block is None or outcome.halt is not None:
            return
        if self._continued >= STOP_HOOK_CONTINUES:
            core.publish(events.Warned(f"A Stop hook still objects after {self._continued} tries: {outcome.block}"))
            return
        self._continued += 1
        self._owes_reply = True
        core.tell([Note("Stop hook", outcome.block or "Do not stop yet.", "hook")])

    async def _wind_down(self) -> None:
        await self._core.files.before_disk_use(None)
        await self._core.history.sync()

    async def _close(self, status: TurnStatus, error: TurnError | None, release: Callable[[], None]) -> None:
        core = self._core
        try:
            if status != "completed":
                core.inbox.discard_steering(status)
                with anyio.move_on_after(WIND_DOWN_SECONDS):
                    if status == "cancelled":
                        await core.engine.stop_compacting()
                        await core.stop_subagents()
                    await self._wind_down()
            with anyio.move_on_after(WIND_DOWN_SECONDS):
                for extension in core.kit.extensions:
                    await extension.on_turn_end(core)
            core.history.append(TurnEndEntry(status, core.turn_usage, error, origin="system"))
            await core.history.sync()
        except Exception as failure:
            if error is None:
                status, error = "failed", _explain(failure).error
            with suppress(LogError):
                core.inbox.discard_steering("failed")
        if changed := core.history.state.changes[self._first_change :]:
            core.publish(events.CheckpointCreated("files", tuple(dict.fromkeys(each.fact.path for each in changed))))
        self._result = TurnCompleted(self.id, status, self._text, core.turn_usage, error)
        release()
        core.publish(self._result)
        core.bus.turn_id = None
        self._done.set()


def _explain(failure: Exception) -> TurnAborted:
    match failure:
        case TurnAborted():
            return failure
        case ExceptionGroup():
            return _explain(failure.exceptions[0])
        case BlockedByHook():
            return TurnAborted("blocked", "hook", str(failure))
        case WindowError() | ModelError(kind="overflow"):
            return TurnAborted("failed", "context_overflow", str(failure))
        case ModelError():
            return TurnAborted("failed", failure.kind, str(failure))
        case LogError():
            return TurnAborted("failed", "storage", str(failure))
        case UserError():
            return TurnAborted("failed", "refused", str(failure))
        case _:
            logger.error("The turn failed", exc_info=failure)
            return TurnAborted("failed", "internal", f"zagent-lsp met an internal error: {failure!r}")
