"""Decides whether a call may run, in the order: deny rules, PreToolUse, ask rules, mode, PermissionRequest, user."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.agent.handle import Handle
from zagent_lsp.agent.recorder import Recorder
from zagent_lsp.agent.restrictions import Restrictions
from zagent_lsp.api.events import Decision, PermissionRequested, PermissionResolved
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.text import clean_data, clean_text
from zagent_lsp.hooks.outcome import HookResult
from zagent_lsp.hooks.runner import HookCall, Hooks
from zagent_lsp.permissions.grants import Grants
from zagent_lsp.permissions.verdict import Verdict
from zagent_lsp.ports.access import Answer, ApprovalRequest, Approver, Unanswered
from zagent_lsp.ports.tool import ToolError


class Denied(ToolError):
    def __init__(self, reason: str, halt: str | None = None) -> None:
        super().__init__(reason)
        self.halt = halt
        """Why the hook that denied it wants the turn to end as well."""


@dataclass
class Approvals:
    """Judges one session's tool calls, and puts its questions to the user."""

    _session: Handle
    _recorder: Recorder
    _restrictions: Restrictions
    _hooks: Hooks
    _grants: Grants
    _approver: Approver
    _agent_name: str | None
    _asking: anyio.Lock = field(default_factory=anyio.Lock)

    async def judge(self, call: HookCall) -> Verdict:
        """What the rules, the mode and the restrictions say. Raises `Denied`."""
        if self._session.policy.is_slow(call.access, "plan" if self._restrictions.active else self._session.mode):
            return await anyio.to_thread.run_sync(self._verdict, call, abandon_on_cancel=True)
        return self._verdict(call)

    async def permit(
        self, call: HookCall, title: str, hook: HookResult, preview: Callable[[], Awaitable[str]] | None = None
    ) -> HookResult:
        """Returns what a PermissionRequest hook said, if one ran. Raises `Denied`."""
        if with_hook(await self.judge(call), hook).effect == "allow":
            return HookResult()
        # One question at a time, so that an "always" settles the like calls that wait behind it.
        async with self._asking:
            verdict = with_hook(await self.judge(call), hook)
            if verdict.effect == "allow":
                return HookResult()
            diff = await preview() if preview else None
            request_id = new_id("request")
            second = await self._hooks.permission_request(call, request_id)
            if second.decision != "ask" and with_hook(verdict, second).effect == "allow":
                return second
            request = ApprovalRequest(
                call.name,
                title,
                verdict.reason,
                call.input,
                verdict.risk,
                diff,
                verdict.suggested_rule,
                verdict.routine,
            )
            answer = await self.ask_user(call.id, request, request_id)
            if isinstance(answer, Unanswered):
                raise Denied(answer.feedback or "")
            if answer.decision == "deny":
                raise Denied("the user declined." + (f" They said: {answer.feedback}" if answer.feedback else ""))
            if answer.decision != "allow" and verdict.suggested_rule:
                await self._grant(verdict.suggested_rule, always=answer.decision == "allowAlways")
        # The mode may have been tightened while the question was open.
        await self.judge(call)
        said = (f"The user allowed {call.name} and said: {answer.feedback}",) if answer.feedback else ()
        return replace(second, context=second.context + said, updated_input=None)

    async def ask_user(self, call_id: str, request: ApprovalRequest, request_id: str | None = None) -> Answer:
        """A subagent's question is put in the name of the session that the user sees."""
        root = self._recorder.root
        arguments: dict[str, Any] = clean_data(request.input)
        question = PermissionRequested(
            request_id=request_id or new_id("request"),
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
        )
        root.publish(question)
        decision: Decision | None = None
        try:
            answer = await self._approver.ask(question)
            decision = answer.decision
            return answer
        finally:
            root.publish(PermissionResolved(question.request_id, call_id, decision or "deny", withdrawn=not decision))

    def _verdict(self, call: HookCall) -> Verdict:
        policy = self._session.policy
        verdict = policy.judge(call.name, call.access, self._session.mode, self._restrictions.approved)
        if verdict.effect == "deny":
            raise Denied(verdict.reason)
        for restriction in self._restrictions.active:
            if objection := restriction.objection(policy, call.name, call.access):
                raise Denied(objection)
        return verdict

    async def _grant(self, rule: str, *, always: bool) -> None:
        try:
            await self._grants.add(rule, always=always)
        except (OSError, UserError) as error:
            self._recorder.warn_of(error, "The rule holds for this session only")


def with_hook(verdict: Verdict, hook: HookResult) -> Verdict:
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
