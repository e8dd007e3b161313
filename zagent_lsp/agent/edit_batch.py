"""Puts the edits of one reply to the user as one question.

Each call is still judged, and shown to the hooks, by itself. A call that the batch cannot show is left to ask alone.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from msgspec.structs import replace

from zagent_lsp.agent.approvals import Approvals, Denied, JudgedCall, refusal_in
from zagent_lsp.agent.tool_call import ToolCallRun
from zagent_lsp.api.diffs import changed_lines, split_diff
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.text import clean_text
from zagent_lsp.history.log import LogError
from zagent_lsp.permissions.verdict import strictest
from zagent_lsp.ports.access import Answer, ApprovalRequest, Unanswered
from zagent_lsp.ports.edits import Overlay, StepPreview

LEFT_OUT = "Do not make that change another way, unless the user asks for it."


@dataclass(frozen=True, slots=True)
class _Shown:
    """A call that the question covers."""

    run: ToolCallRun
    judged: JudgedCall
    steps: Sequence[StepPreview]


def batches_of(calls: Sequence[ToolCallRun], approvals: Approvals, cwd: Path) -> dict[str, "EditBatch"]:
    """The batch of each edit, by its call's id. A call that may change files in some other way ends a batch."""
    batches: dict[str, EditBatch] = {}
    batch = EditBatch(approvals, cwd)
    for call in calls:
        if call.edit:
            batch.calls.append(call)
            batches[call.call_id] = batch
        elif not call.traits.read_only:
            batch = EditBatch(approvals, cwd)
    return batches


@dataclass
class EditBatch:
    """Edits that follow one another. The first of them to run has the question asked for all."""

    _approvals: Approvals
    _cwd: Path
    calls: list[ToolCallRun] = field(default_factory=list)
    _is_decided: bool = False
    _lock: anyio.Lock = field(default_factory=anyio.Lock)

    async def decide(self) -> None:
        """Leaves each call approved, refused, or to be judged alone when it runs."""
        async with self._lock:
            if not self._is_decided and await self._needs_question():
                await self._ask()
            self._is_decided = True

    async def _needs_question(self) -> bool:
        for call in self.calls:
            with suppress(Denied):
                if (await self._approvals.judge(call.hook_call())).effect == "ask":
                    return True
        return False

    async def _ask(self) -> None:
        for call in self.calls:
            if self._is_halted:
                return
            with call.deferring_errors():
                await call.run_pre_hooks()
        async with self._approvals.asking:
            request_id = new_id("request")
            shown = await self._screen(request_id)
            if shown and not self._is_halted:
                judged = [entry.judged for entry in shown]
                answer = await self._approvals.ask_permission(judged, self._request(shown), request_id)
                await self._apply(shown, answer)

    async def _screen(self, request_id: str) -> list[_Shown]:
        """Tries the calls out in order, each on the text that the earlier ones leave, and returns those that ask."""
        shown: list[_Shown] = []
        overlay: Overlay = {}
        for call in self.calls:
            if call.refusal or self._is_halted:
                continue
            with call.deferring_errors():
                judged = await self._approvals.check(call.hook_call(), call.hook)
                trial = dict(overlay)
                if (steps := await _dry_run(call, trial)) is None or any(map(_would_go_unseen, steps)):
                    continue
                if judged.asks:
                    hook_answer = await self._approvals.run_permission_hooks(judged, request_id)
                    if not call.take_permission_hook(hook_answer):
                        shown.append(_Shown(call, judged, steps))
                overlay = trial
        return shown

    def _request(self, shown: Sequence[_Shown]) -> ApprovalRequest:
        parts: list[str] = []
        for step in (step for entry in shown for step in entry.steps):
            if step.replaces in parts:
                parts[parts.index(step.replaces or "")] = step.total
            else:
                parts.append(step.total)
        diff = "".join(parts)
        files = split_diff(diff, self._cwd)
        names = list(dict.fromkeys(file.name for file in files))
        verdicts = [entry.judged.verdict for entry in shown]
        verdict = strictest(verdicts)
        if not verdict.routine:
            verdict = replace(verdict, reason=strictest(other for other in verdicts if not other.routine).reason)
        request = replace(shown[0].judged, verdict=verdict).request(shown[0].run.title, diff)
        if len(shown) > 1:
            verb = "Edit" if all(file.change == "modified" for file in files) else "Change"
            title = f"{verb} {names[0] if len(names) == 1 else f'{len(names)} files'}"
            request = replace(request, tool_name="Edit", title=title, input={"files": names})
        return replace(request, can_exclude=len(names) > 1)

    async def _apply(self, shown: Sequence[_Shown], answer: Answer) -> None:
        if answer.decision == "deny":
            # The user's words need not be repeated for each call.
            repeated = answer if isinstance(answer, Unanswered) else Answer("deny")
            for entry in shown:
                entry.run.refusal = refusal_in(answer if entry is shown[0] else repeated)
            return
        allowed = [entry for entry in shown if self._leave_out(entry, answer.exclude)]
        for entry in allowed:
            with entry.run.deferring_errors():
                # A patch that has lost a file is judged anew, so that "always" does not cover that file.
                narrowed = entry.run.hook_call() != entry.judged.call
                judged = (
                    await self._approvals.check(entry.run.hook_call(), entry.run.hook) if narrowed else entry.judged
                )
                kept = (step.diff for step in entry.steps if not self._excluded(step, answer.exclude))
                entry.run.approve(judged.verdict, "".join(kept))
                await self._approvals.grant(judged.verdict, answer)

    def _leave_out(self, entry: _Shown, paths: Collection[str]) -> bool:
        """Takes those files out of the call. False if nothing is left of it."""
        excluded = {index: names for index, step in enumerate(entry.steps) if (names := self._excluded(step, paths))}
        if not excluded:
            return True
        listed = ", ".join(dict.fromkeys(name for names in excluded.values() for name in names))
        if len(excluded) == len(entry.steps):
            entry.run.refusal = Denied(f"the user left out {listed}. {LEFT_OUT}")
            return False
        with entry.run.deferring_errors():
            entry.run.leave_out(excluded, f"Not changed, because the user left it out: {listed}. {LEFT_OUT}")
        return entry.run.refusal is None

    def _excluded(self, step: StepPreview, paths: Collection[str]) -> list[str]:
        return [file.name for file in split_diff(clean_text(step.diff), self._cwd) if file.path in paths]

    @property
    def _is_halted(self) -> bool:
        return any(call.halt is not None for call in self.calls)


def _would_go_unseen(step: StepPreview) -> bool:
    """Whether it has no diff, or takes back words of an earlier step, which the file's one diff would then leave out.

    Those would still be on disk for a moment, for a hook or a watcher to run, and stay there if the turn stopped.
    """
    dropped = set(changed_lines(step.replaces or "")).difference(changed_lines(step.total))
    return not step.diff or any(line.startswith(("+", "-")) and any(map(str.isalnum, line)) for line in dropped)


async def _dry_run(call: ToolCallRun, overlay: Overlay) -> Sequence[StepPreview] | None:
    """None if it fails. The call then finds that out again when it runs, and knows what it may tell the model."""
    try:
        return await call.edit.dry_run(overlay) if call.edit else None
    except LogError:
        raise
    except (UserError, OSError):
        return None
