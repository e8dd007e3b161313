"""Decides whether a call may run, in the order: deny rules, PreToolUse, ask rules, mode, PermissionRequest, user."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.agent.handle import Handle
from zagent_lsp.agent.options import SessionOptions
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.restrictions import Restrictions
from zagent_lsp.api.diffs import split_diff
from zagent_lsp.api.events import PermissionRequested, PermissionResolved
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.messages import Mode
from zagent_lsp.base.text import clean_data, clean_text
from zagent_lsp.base.value import Value
from zagent_lsp.hooks.outcome import HookResult
from zagent_lsp.hooks.runner import HookCall, Hooks
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.permissions.verdict import Verdict
from zagent_lsp.ports.access import Answer, ApprovalRequest, Approver, Edits, QuestionSupport, Unanswered
from zagent_lsp.ports.extension import Note
from zagent_lsp.ports.tool import ToolError


class Denied(ToolError):
    def __init__(self, reason: str, halt: str | None = None) -> None:
        super().__init__(reason)
        self.halt = halt
        """Why the hook that denied it wants the turn to end as well."""


class JudgedCall(Value):
    """A call that is not denied, with what the rules, the mode and its PreToolUse hook say of it."""

    call: HookCall
    hook: HookResult
    verdict: Verdict
    mode: Mode

    @property
    def asks(self) -> bool:
        return self.verdict.effect == "ask"

    def request(self, title: str, diff: str | None) -> ApprovalRequest:
        call, verdict = self.call, self.verdict
        return ApprovalRequest(
            call.name, title, verdict.reason, call.input, verdict.risk, diff, verdict.suggested_rule, verdict.routine
        )


class HookAnswer(Value):
    """What the PermissionRequest hooks said."""

    result: HookResult
    allows: bool


@dataclass
class Approvals:
    """Judges one session's tool calls, and puts its questions to the user."""

    _session: Handle
    _recorder: Recorder
    _options: SessionOptions
    _restrictions: Restrictions
    _hooks: Hooks
    _grants: Grants
    _approver: Approver
    _support: Callable[[str], QuestionSupport]
    _agent_name: str | None
    asking: anyio.Lock = field(default_factory=anyio.Lock)
    """One question at a time, so that an "always" settles the like calls that wait behind it."""

    @property
    def support(self) -> QuestionSupport:
        return self._support(self._recorder.root.session_id)

    async def judge(self, call: HookCall) -> Verdict:
        """What the rules, the mode and the restrictions say. Raises `Denied`."""
        if self._session.policy.is_slow(call.access, "plan" if self._restrictions.active else self._session.mode):
            return await anyio.to_thread.run_sync(self._verdict, call, abandon_on_cancel=True)
        return self._verdict(call)

    async def check(self, call: HookCall, hook: HookResult) -> JudgedCall:
        """Adds what the PreToolUse hook said. Raises `Denied`."""
        mode = self._mode_for(call)
        return JudgedCall(call, hook, _apply_hook_decision(await self.judge(call), hook), mode)

    async def permit(
        self, call: HookCall, title: str, hook: HookResult, preview: Callable[[], Awaitable[str]] | None = None
    ) -> HookResult:
        """Returns what a PermissionRequest hook said, if one ran. Raises `Denied`."""
        if not (await self.check(call, hook)).asks:
            return HookResult()
        async with self.asking:
            judged = await self.check(call, hook)
            if not judged.asks:
                return HookResult()
            diff = await preview() if preview else None
            request_id = new_id("request")
            hook_answer = await self.run_permission_hooks(judged, request_id)
            if hook_answer.allows:
                return hook_answer.result
            answer = await self.ask_permission([judged], judged.request(title, diff), request_id)
            if refusal := refusal_in(answer):
                raise refusal
            await self.grant(judged.verdict, answer)
        # The mode may have been tightened just as the user answered.
        await self.judge(call)
        return hook_answer.result

    async def run_permission_hooks(self, judged: JudgedCall, request_id: str) -> HookAnswer:
        """Only a PermissionRequest hook that allows the call can rewrite it. Raises `Denied`."""
        said = await self._hooks.permission_request(judged.call, request_id)
        allows = said.decision != "ask" and _apply_hook_decision(judged.verdict, said).effect == "allow"
        return HookAnswer(said if allows else replace(said, updated_input=None), allows)

    async def ask_permission(self, calls: Sequence[JudgedCall], request: ApprovalRequest, request_id: str) -> Answer:
        """Asks about the calls together. If a change of mode settles them all, that is the answer."""
        are_ordinary_edits = all(isinstance(asked.call.access, Edits) and asked.verdict.routine for asked in calls)
        request = replace(
            request,
            tool_call_ids=tuple(asked.call.id for asked in calls) if len(calls) > 1 else (),
            can_allow_turn=are_ordinary_edits and self.support.batches and self._recorder.root.turn_id is not None,
        )
        pending = _PendingAnswer()

        async def settle() -> None:
            if answer := await self._answer_by_mode(calls):
                pending.settle(answer)

        def on_mode_change() -> None:
            if any(self._mode_for(asked.call) != asked.mode for asked in calls):
                self._session.spawn(settle)

        self._options.mode_listeners.append(on_mode_change)
        try:
            on_mode_change()
            answer = await self._ask(calls[0].call.id, request, request_id, pending)
        finally:
            self._options.mode_listeners.remove(on_mode_change)
        if answer.decision == "allowTurn":
            self._options.accept_edits_in_this_turn(answer.exclude)
        if answer.feedback and answer.decision != "deny":
            # Logged at once, so that nothing that happens to the call can lose it.
            said = f"The user allowed {request.tool_name} and said: {answer.feedback}"
            self._recorder.add_notes([Note("permission", said, "hook")])
        return answer

    async def ask_user(self, call_id: str, request: ApprovalRequest) -> Answer:
        """For a question that no rule or mode can answer."""
        return await self._ask(call_id, request, new_id("request"), _PendingAnswer())

    async def grant(self, verdict: Verdict, answer: Answer) -> None:
        """Keeps the verdict's rule, if the answer was one that lasts."""
        if verdict.suggested_rule and answer.decision in ("allowSession", "allowAlways"):
            try:
                await self._grants.add(verdict.suggested_rule, always=answer.decision == "allowAlways")
            except (OSError, UserError) as error:
                self._recorder.warn_of(error, "The rule holds for this session only")

    async def _ask(self, call_id: str, request: ApprovalRequest, request_id: str, pending: "_PendingAnswer") -> Answer:
        """A subagent's question is put in the name of the session that the user sees."""
        root = self._recorder.root
        arguments: dict[str, Any] = clean_data(request.input)
        question = PermissionRequested(
            request_id=request_id,
            session_id=root.session_id,
            tool_call_id=call_id,
            tool_name=request.tool_name,
            risk_level=request.risk,
            reason=clean_text(request.reason),
            input=arguments,
            title=clean_text(request.title),
            diff=request.diff and clean_text(request.diff),
            suggested_rule=request.suggested_rule,
            agent_name=self._agent_name,
            routine=request.routine,
            tool_call_ids=request.tool_call_ids,
            can_exclude=request.can_exclude,
            can_allow_turn=request.can_allow_turn,
            questions=request.questions,
        )
        root.publish(question)
        resolved = PermissionResolved(request_id, call_id, "deny", withdrawn=True)
        try:
            with pending.scope:
                answer = _normalize_answer(await self._approver.ask(question), question, self._session.cwd)
                resolved = PermissionResolved(request_id, call_id, answer.decision, excluded=answer.exclude)
                return answer
            assert pending.answer
            resolved = PermissionResolved(request_id, call_id, pending.answer.decision, by_mode=True)
            return pending.answer
        finally:
            root.publish(resolved)

    async def _answer_by_mode(self, calls: Sequence[JudgedCall]) -> Answer | None:
        """None while any of them still asks. One that is denied beside allowed ones is stopped when it comes to run."""
        denials = []
        for asked in calls:
            try:
                if (await self.check(asked.call, asked.hook)).asks:
                    return None
            except Denied as denial:
                denials.append(str(denial))
        return Unanswered("deny", denials[0]) if len(denials) == len(calls) else Answer("allow")

    def _mode_for(self, call: HookCall) -> Mode:
        return self._options.edit_mode(call.access.paths) if isinstance(call.access, Edits) else self._options.mode

    def _verdict(self, call: HookCall) -> Verdict:
        policy = self._session.policy
        verdict = policy.judge(call.name, call.access, self._mode_for(call), self._restrictions.approved)
        if verdict.effect == "deny":
            raise Denied(verdict.reason)
        for restriction in self._restrictions.active:
            if objection := restriction.objection(policy, call.name, call.access):
                raise Denied(objection)
        return verdict


class _PendingAnswer:
    """The wait for the user, which something else can end with an answer."""

    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self.answer: Answer | None = None

    def settle(self, answer: Answer) -> None:
        self.answer = answer
        self.scope.cancel()


def _normalize_answer(answer: Answer, question: PermissionRequested, cwd: Path) -> Answer:
    """Leaving out every file is a denial, and `allowTurn` is a plain yes where it is not on offer."""
    if answer.exclude and all(diff.path in answer.exclude for diff in split_diff(question.diff, cwd)):
        return Answer("deny", answer.feedback)
    if answer.decision == "allowTurn" and not question.can_allow_turn:
        return replace(answer, decision="allow")
    return answer


def refusal_in(answer: Answer) -> Denied | None:
    if isinstance(answer, Unanswered):
        return Denied(answer.feedback or "")
    if answer.decision == "deny":
        return Denied("the user declined." + (f" They said: {answer.feedback}" if answer.feedback else ""))
    return None


def _apply_hook_decision(verdict: Verdict, hook: HookResult) -> Verdict:
    match hook.decision:
        case "deny":
            raise Denied(f"a hook denied it: {hook.reason or 'no reason given'}", hook.halt)
        case _ if hook.halt is not None:
            raise Denied(f"a hook stopped the turn: {hook.halt}", hook.halt)
        case "ask":
            # The hook's reason must not hide another, such as that the file holds secrets.
            reasons = [hook.reason or "A hook asks.", "" if verdict.routine else verdict.reason]
            reason = " ".join(filter(None, reasons))
            return replace(verdict, effect="ask", reason=reason, suggested_rule=None, firm=True, routine=False)
        case "allow" if not verdict.firm:
            return replace(verdict, effect="allow")
        case _:
            return verdict
