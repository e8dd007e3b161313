"""The turn loop. However it goes, a turn ends with exactly one `turn_completed`."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import anyio

from zagent_lsp.agent.inline import InlineOutcome
from zagent_lsp.agent.intake import Accepted, BlockedByHook, Sender
from zagent_lsp.agent.parts import SessionParts
from zagent_lsp.agent.step import Next, Steps
from zagent_lsp.agent.turn_errors import explain
from zagent_lsp.api import events
from zagent_lsp.api.attachments import describe_attachments, restore_attachments
from zagent_lsp.api.events import TurnCompleted, TurnError, TurnStatus
from zagent_lsp.api.results import Attachment
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.text import head_and_tail
from zagent_lsp.history.entries import CommandEntry, TurnEndEntry
from zagent_lsp.history.log import LogError
from zagent_lsp.ports.extension import LocalReply, Note
from zagent_lsp.ports.inline import InlineRequest

WIND_DOWN_SECONDS = 5
MAX_ECHOED_CHARACTERS = 1_000_000
"""Of a prompt that is announced or logged before anyone knows whether it fits."""

Prepare = Callable[[], Awaitable[None]]


class Turn:
    """One prompt, and all that the agent does until it stops. It runs in a task that its session owns."""

    def __init__(
        self, parts: SessionParts, text: str | None, attachments: Sequence[Attachment] = (), *, shell: bool = False
    ) -> None:
        """With no text, the model answers the conversation as it stands. With `shell`, it is the user's `!command`."""
        self.id = new_id("turn")
        self.takes_input = True
        self._parts, self._recorder, self._inbox = parts, parts.recorder, parts.inbox
        self._history = parts.recorder.history
        self._prompt, self._attachments = text, attachments
        self._is_shell = shell
        self._has_request = text is None
        """The model has been asked something. Until then the turn has only run commands."""
        self._steps = Steps(parts)
        self._scope, self._step_scope = anyio.CancelScope(), anyio.CancelScope()
        self._done = anyio.Event()
        self._result: TurnCompleted | None = None
        self._first_change = len(self._history.state.changes)

    def begin(self) -> None:
        if self._prompt is None:
            self._recorder.begin_turn(self.id)
            return
        echoed = head_and_tail(self._prompt, MAX_ECHOED_CHARACTERS)
        self._parts.transcript.show_prompt(self.id, echoed, self._attachments, shell=self._is_shell)
        self._recorder.begin_turn(self.id)
        self._recorder.publish(events.TurnInputReceived(echoed))

    async def run(self, prepare: Prepare, release: Callable[[], None]) -> None:
        """`release` frees the session, just before the end is announced."""

        async def converse() -> None:
            await self._loop(await self._take_prompt(prepare), prepare)

        await self._run(converse, release)

    async def run_inline(self, request: InlineRequest, outcome: InlineOutcome, release: Callable[[], None]) -> None:
        """An inline edit has no loop, and takes no steering."""

        async def edit() -> None:
            self._steps.last_text = await self._parts.inline.run(request, outcome)
            await self._flush_to_disk()

        await self._run(edit, release)

    async def _run(self, work: Callable[[], Awaitable[None]], release: Callable[[], None]) -> None:
        status: TurnStatus = "cancelled"
        error = None
        try:
            with self._scope:
                await work()
                status = "completed"
        except Exception as failure:
            aborted = explain(failure)
            status, error = aborted.status, aborted.error
        finally:
            self.takes_input = False
            with anyio.CancelScope(shield=True):
                self._result = await self._close(status, error)
                release()
                self._recorder.end_turn(self._result)
                self._done.set()

    async def result(self) -> TurnCompleted:
        await self._done.wait()
        assert self._result
        return self._result

    def cancel(self) -> None:
        if self.takes_input:
            self.takes_input = False
            self._recorder.publish(events.Cancelled())
            self._scope.cancel()

    def interrupt(self) -> None:
        """Stops the running step. The turn goes on with the input that is queued."""
        self._recorder.publish(events.Interrupted())
        self._step_scope.cancel()

    async def _loop(self, action: Next, prepare: Prepare) -> None:
        while True:
            action = await self._drain_inbox(action, prepare)
            if action is not Next.FINISH and not self._history.view.is_blank:
                action = await self._run_step(action)
                continue
            await self._flush_to_disk()
            # A turn that only ran commands leaves the reports of background tasks for the next.
            if not (self._inbox if self._steps.count else self._inbox.steering):
                return

    async def _run_step(self, action: Next) -> Next:
        """An interrupted model call is made again. Interrupted Stop hooks are not run again."""
        following: Next = Next.FINISH if action is Next.RUN_STOP_HOOKS else action
        with anyio.CancelScope() as self._step_scope:
            following = await self._steps.run(action)
        await self._resume_if_interrupted()
        return following

    async def _resume_if_interrupted(self) -> None:
        if self._step_scope.cancel_called:
            await anyio.lowlevel.checkpoint()
            self._recorder.publish(events.Resumed())

    async def _take_prompt(self, prepare: Prepare) -> Next:
        if self._prompt is None:
            await prepare()
            return Next.ASK_MODEL
        if self._is_shell:
            self._parts.user_commands.log(self._prompt, "user")
            await self._run_user_command(self._prompt)
            return Next.FINISH
        try:
            origin: Sender = "subagent" if self._parts.handle.depth else "user"
            taken = await self._accept(self._prompt, self._attachments, origin, prepare)
        except (Exception, anyio.get_cancelled_exc_class()) as error:
            # Nothing said is lost; but what a hook blocked may be a secret.
            if not isinstance(error, BlockedByHook | LogError):
                reason = str(error) if isinstance(error, Exception) else "Cancelled before it was sent."
                prompt = head_and_tail(self._prompt, MAX_ECHOED_CHARACTERS)
                attachments = describe_attachments(self._attachments, self._parts.handle.cwd)
                self._history.append(CommandEntry(prompt, reason, refused=True, attachments=attachments, origin="user"))
            raise
        if isinstance(taken, LocalReply):
            self._steps.last_text = taken.text
            return Next.FINISH
        self._deliver_reports()
        self._parts.intake.enter(taken)
        return Next.ASK_MODEL

    async def _accept(
        self, text: str, attachments: Sequence[Attachment], origin: Sender, prepare: Prepare
    ) -> Accepted | LocalReply:
        """The last request's skills end with the next one. A command leaves them in force, since a retry may follow."""
        intake, restrictions = self._parts.intake, self._parts.restrictions
        if self._has_request:
            return await intake.accept(text, attachments, origin)
        await prepare()
        skills = restrictions.active, restrictions.approved
        restrictions.drop_skills()
        taken = await intake.accept(text, attachments, origin)
        if isinstance(taken, LocalReply):
            restrictions.active, restrictions.approved = skills
        else:
            self._has_request = True
        return taken

    async def _run_user_command(self, text: str) -> None:
        with anyio.CancelScope() as self._step_scope:
            await self._parts.user_commands.run(text)
        await self._resume_if_interrupted()

    async def _drain_inbox(self, action: Next, prepare: Prepare) -> Next:
        """Takes in the input that waits, and returns what is to be done in view of it."""
        if self._steps.count and self._inbox.reports:
            self._deliver_reports()
            action = Next.ASK_MODEL
        while queued := self._inbox.claim():
            if queued.shell:
                self._parts.user_commands.log(queued.text, "steering")
                self._inbox.take(queued)
                await self._run_user_command(queued.text)
                continue
            newest_prompt = self._history.view.carried.newest
            try:
                taken = await self._accept(queued.text, restore_attachments(queued.attachments), "steering", prepare)
            except UserError as error:
                self._inbox.discard(queued, "blocked" if isinstance(error, BlockedByHook) else "failed")
                self._recorder.warn(str(error))
                continue
            if isinstance(taken, Accepted):
                self._parts.intake.enter(taken)
                self._steps.repeats.reset()
                action = Next.ASK_MODEL
            elif self._history.view.carried.newest is not newest_prompt:
                # The command cleared or rewound the conversation, and the request went with it.
                action = Next.FINISH
            self._inbox.take(queued)
        return action

    def _deliver_reports(self) -> None:
        for report in self._inbox.reports:
            self._recorder.add_notes([Note(f"task {report.sender}", report.text, report.origin or "subagent")])
            self._inbox.take(report)
            self._parts.engine.cap_batch()

    async def _flush_to_disk(self) -> None:
        await self._parts.files.save()
        await self._parts.watch.settle()
        await self._history.sync()

    async def _close(self, status: TurnStatus, error: TurnError | None) -> TurnCompleted:
        try:
            await self._wind_down(status)
            self._history.append(TurnEndEntry(status, self._recorder.turn_usage, error, origin="system"))
            await self._history.sync()
        except Exception as failure:
            if error is None:
                status, error = "failed", explain(failure).error
            with suppress(LogError):
                self._inbox.discard_steering("failed")
        if changes := self._history.state.changes[self._first_change :]:
            paths = dict.fromkeys(change.fact.path for change in changes)
            self._recorder.publish(events.CheckpointCreated("files", tuple(paths)))
        return TurnCompleted(self.id, status, self._steps.last_text, self._recorder.turn_usage, error)

    async def _wind_down(self, status: TurnStatus) -> None:
        parts = self._parts
        if status != "completed":
            self._inbox.discard_steering(status)
            with anyio.move_on_after(WIND_DOWN_SECONDS):
                if status == "cancelled":
                    await parts.engine.stop_compacting()
                    await parts.tasks.stop_subagents()
                await self._flush_to_disk()
        with anyio.move_on_after(WIND_DOWN_SECONDS):
            for extension in parts.extensions:
                await extension.on_turn_end(parts.handle)
