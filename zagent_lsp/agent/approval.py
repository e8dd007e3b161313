"""Decides whether a call may run, in the order: deny rules, PreToolUse, ask rules, mode, PermissionRequest, user."""

from collections.abc import Awaitable, Callable
from typing import Any

import anyio.to_thread
from msgspec.structs import replace

from zagent_lsp.agent.core import SessionCore
from zagent_lsp.agent.turn_config import CONVERSATION_TOOLS
from zagent_lsp.api.events import Decision, PermissionRequested, PermissionResolved
from zagent_lsp.base.errors import UserError
from zagent_lsp.base.ids import new_id
from zagent_lsp.base.text import clean_data, clean_text
from zagent_lsp.hooks.outcome import HookResult
from zagent_lsp.hooks.runner import HookCall
from zagent_lsp.permissions.verdict import Verdict
from zagent_lsp.ports.access import Access, Answer, ApprovalRequest, Unanswered
from zagent_lsp.ports.tool import ToolError


class Denied(ToolError):
    def __init__(self, reason: str, halt: str | None = None) -> None:
        super().__init__(reason)
        self.halt = halt
        """Why the hook that denied it wants the turn to end as well."""


async def judge(core: SessionCore, call: HookCall) -> Verdict:
    """What the rules, the mode and the restrictions say. Raises `Denied`."""
    if core.policy.is_slow(call.access, "plan" if core.restrictions else core.mode):
        return await anyio.to_thread.run_sync(_verdict, core, call.name, call.access, abandon_on_cancel=True)
    return _verdict(core, call.name, call.access)


def _verdict(core: SessionCore, tool_name: str, access: Access) -> Verdict:
    policy = core.policy
    verdict = policy.judge(tool_name, access, core.mode)
    if verdict.effect == "deny":
        raise Denied(verdict.reason)
    for each in core.restrictions:
        if each.read_only and policy.may_change(tool_name, access):
            raise Denied(f"{each.owner} is read-only.")
        if policy.touches(each.denied, tool_name, access):
            raise Denied(f"{each.owner} may not make this call.")
        if not (
            each.allowed is None or tool_name in CONVERSATION_TOOLS or policy.covers(each.allowed, tool_name, access)
        ):
            raise Denied(f"{each.owner} may use only: {', '.join(each.allowed) or 'no tools'}.")
    return verdict


def with_hook(verdict: Verdict, hook: HookResult) -> Verdict:
    match hook.decision:
        case "deny":
            raise Denied(f"a hook denied it: {hook.reason or 'no reason given'}", hook.halt)
        case _ if hook.halt is not None:
            raise Denied(f"a hook stopped the turn: {hook.halt}", hook.halt)
        case "ask":
            return replace(verdict, effect="ask", reason=hook.reason or "A hook asks.", suggested_rule=None, firm=True)
        case "allow" if not verdict.firm:
            return replace(verdict, effect="allow")
        case _:
            return verdict


async def permit(
    core: SessionCore,
    call: HookCall,
    title: str,
    hook: HookResult,
    preview: Callable[[], Awaitable[str]] | None = None,
) -> HookResult:
    """Returns what a PermissionRequest hook said, if one ran. Raises `Denied`."""
    if with_hook(await judge(core, call), hook).effect == "allow":
        return HookResult()
    # One question at a time, so that an "always" settles the like calls that wait behind it.
    async with core.asking:
        verdict = with_hook(await judge(core, call), hook)
        if verdict.effect == "allow":
            return HookResult()
        diff = await preview() if preview else None
        request_id = new_id("request")
        second = await core.kit.hooks.permission_request(call, request_id)
        if second.decision != "ask" and with_hook(verdict, second).effect == "allow":
            return second
        query = ApprovalRequest(
            call.name, title, verdict.reason, call.input, verdict.risk, diff, verdict.suggested_rule
        )
        answer = await ask_user(core, call.id, query, request_id)
        if isinstance(answer, Unanswered):
            raise Denied(answer.feedback or "")
        if answer.decision == "deny":
            raise Denied("the user declined." + (f" They said: {answer.feedback}" if answer.feedback else ""))
        if answer.decision != "allow" and verdict.suggested_rule:
            await _grant(core, verdict.suggested_rule, always=answer.decision == "allowAlways")
    # The mode may have been tightened while the question was open.
    await judge(core, call)
    said = (f"The user allowed {call.name} and said: {answer.feedback}",) if answer.feedback else ()
    return replace(second, context=second.context + said, updated_input=None)


async def _grant(core: SessionCore, rule: str, *, always: bool) -> None:
    try:
        await core.supplier.grants.add(rule, always=always)
    except (OSError, UserError) as error:
        core.warn_of(error, "The rule holds for this session only")


async def ask_user(core: SessionCore, call_id: str, query: ApprovalRequest, request_id: str | None = None) -> Answer:
    """A subagent's question is put in the name of the session that the user sees."""
    root = core.root
    given: dict[str, Any] = clean_data(query.input)
    request = PermissionRequested(
        request_id or new_id("request"),
        root.id,
        call_id,
        query.tool_name,
        query.risk,
        clean_text(query.reason),
        given,
        clean_text(query.title),
        query.diff and clean_text(query.diff),
        query.suggested_rule,
        core.subagent.agent.name if core.subagent else None,
    )
    root.publish(request)
    decision: Decision | None = None
    try:
        answer = await core.supplier.ask(request)
        decision = answer.decision
        return answer
    finally:
        root.publish(PermissionResolved(request.request_id, call_id, decision or "deny", withdrawn=decision is None))
