"""Interprets a hook's exit code and output. A PreToolUse hook that cannot be understood means ask."""

import json
from collections.abc import Sequence
from typing import Any, Literal

from zagent_lsp.base.text import clean_data, head_and_tail
from zagent_lsp.base.value import Value
from zagent_lsp.process.run import Finished

Decision = Literal["allow", "deny", "ask"]

MAX_STRING_CHARACTERS = 10_000
DECISIONS: dict[str, Decision] = {
    "deny": "deny",
    "block": "deny",
    "defer": "ask",
    "ask": "ask",
    "allow": "allow",
    "approve": "allow",
}


class HookResult(Value):
    """What one hook, or all the hooks of an event together, asked for."""

    context: tuple[str, ...] = ()
    decision: Decision | None = None
    reason: str = ""
    block: str | None = None
    """The prompt is refused, a Stop hook objects, or a hook has something to say of a tool's result."""
    updated_input: dict[str, Any] | None = None
    halt: str | None = None
    """The turn is to end."""
    notice: str = ""
    """For the user."""
    failure: str = ""


def broken(event: str, failure: str) -> HookResult:
    if event == "PreToolUse":
        return HookResult(decision="ask", reason=f"A PreToolUse hook broke: {failure}", failure=failure)
    return HookResult(failure=failure)


def interpret(event: str, finished: Finished) -> HookResult:
    stdout, stderr = finished.stdout.lstrip("\ufeff").strip(), _text(finished.stderr)
    try:
        parsed = _from_json(event, clean_data(json.loads(stdout))) if stdout.startswith("{") else None
    except (ValueError, RecursionError) as error:
        if finished.exit_code != 2:
            return broken(event, f"its output is not what a hook may print: {error}")
        parsed = None
    if finished.exit_code == 2:
        return combine(
            [_from_exit_2(event, stderr or (parsed.block or parsed.reason if parsed else "")), parsed or HookResult()]
        )
    if finished.exit_code != 0:
        failure = f"it exited with {finished.exit_code}" + (f": {stderr}" if stderr else "")
        return combine([parsed or HookResult(), broken(event, failure)])
    if parsed is None and stdout and event in ("SessionStart", "UserPromptSubmit"):
        return HookResult((_text(stdout),))
    return parsed or HookResult()


def combine(outcomes: Sequence[HookResult]) -> HookResult:
    """Merges the results of several hooks. Deny beats ask, and ask beats allow."""
    order: tuple[Decision, ...] = ("deny", "ask", "allow")
    decision = next((kind for kind in order if any(outcome.decision == kind for outcome in outcomes)), None)
    blocks = [outcome.block for outcome in outcomes if outcome.block is not None]
    reasons = [outcome.reason for outcome in outcomes if outcome.decision == decision and outcome.reason]
    inputs = [outcome.updated_input for outcome in outcomes if outcome.updated_input is not None]
    return HookResult(
        context=tuple(text for outcome in outcomes for text in outcome.context),
        decision=decision,
        reason="\n".join(dict.fromkeys(reasons)),
        block="\n".join(dict.fromkeys(blocks)) if blocks else None,
        updated_input=inputs[-1] if inputs else None,
        halt=next((outcome.halt for outcome in outcomes if outcome.halt is not None), None),
        notice="\n".join(outcome.notice for outcome in outcomes if outcome.notice),
        failure="\n".join(outcome.failure for outcome in outcomes if outcome.failure),
    )


def _from_exit_2(event: str, message: str) -> HookResult:
    match event:
        case "PreToolUse":
            return HookResult(decision="deny", reason=message)
        case "SessionStart":
            return HookResult(notice=message)
        case "PermissionRequest":
            return HookResult()
        case _:
            return HookResult(block=message)


def _from_json(event: str, data: dict[str, Any]) -> HookResult:
    specific = _table(data, "hookSpecificOutput")
    context = _text(specific.get("additionalContext") or data.get("additionalContext"))
    common = HookResult(
        context=(context,) if context else (),
        halt=_text(data.get("stopReason")) if data.get("continue") is False else None,
        notice=_text(data.get("systemMessage")),
    )
    if event == "PreToolUse":
        return combine([common, _before_tool(data, specific)])
    if event == "PermissionRequest":
        return combine([_on_request(_table(specific, "decision")), common])
    blocks = data.get("decision") == "block" and event != "SessionStart"
    return combine([common, HookResult(block=_text(data.get("reason")))]) if blocks else common


def _before_tool(data: dict[str, Any], specific: dict[str, Any]) -> HookResult:
    """Older hooks give `decision` and `reason`, at the top level."""
    decision = specific.get("permissionDecision") or data.get("permissionDecision") or data.get("decision")
    reason = specific.get("permissionDecisionReason") or data.get("permissionDecisionReason") or data.get("reason")
    updated = _table(specific, "updatedInput") or None
    return HookResult(decision=_decision(decision), reason=_text(reason), updated_input=updated)


def _on_request(verdict: dict[str, Any]) -> HookResult:
    decision, reason = _decision(verdict.get("behavior")), _text(verdict.get("message"))
    unsupported = "A hook gave updatedPermissions, which is not supported: its decision holds for this call alone."
    return HookResult(
        decision=decision,
        reason=reason,
        updated_input=(_table(verdict, "updatedInput") or None) if decision == "allow" else None,
        halt=reason if decision == "deny" and verdict.get("interrupt") else None,
        notice=unsupported if verdict.get("updatedPermissions") else "",
    )


def _decision(value: object) -> Decision | None:
    if value is not None and (not isinstance(value, str) or value not in DECISIONS):
        raise ValueError(f"{value!r:.80} is not allow, deny or ask")
    return DECISIONS[value] if value else None


def _table(data: dict[str, Any], key: str) -> dict[str, Any]:
    value = data.get(key)
    if value is not None and not isinstance(value, dict):
        raise ValueError(f"`{key}` must be an object")
    return value or {}


def _text(value: object) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return head_and_tail(text.strip(), MAX_STRING_CHARACTERS - 100)
