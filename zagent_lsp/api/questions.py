"""Words a question for the user, and gives it its options."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zagent_lsp.api.diffs import split_diff
from zagent_lsp.api.events import PermissionRequested, PermissionResolved
from zagent_lsp.api.transcript import QuestionItem, QuestionKind, QuestionOption, Subject

KINDS: dict[str, QuestionKind] = {"Trust": "trust", "Save": "save", "ExitPlanMode": "plan"}
OUTCOMES = {"allow": "Allowed.", "allowSession": "Allowed.", "allowAlways": "Allowed from now on.", "deny": "Denied."}


def question_item(request: PermissionRequested, cwd: Path) -> QuestionItem:
    kind = KINDS.get(request.tool_name, "permission")
    asker = f"The {request.agent_name} subagent asks. " if request.agent_name else ""
    # A plan's reason only explains the options, which have labels here.
    reason = "" if request.routine or kind == "plan" else request.reason
    return QuestionItem(
        id=request.request_id,
        question_kind=kind,
        title="Run a command" if request.tool_name == "Bash" else request.title or request.tool_name,
        text=(asker + reason).strip(),
        risk=request.risk_level,
        options=options_of(request),
        takes_feedback=kind in ("permission", "plan"),
        subject=_subject(request) if kind in ("permission", "plan") and not request.diff else None,
        diffs=split_diff(request.diff, cwd),
        rules=tuple((request.suggested_rule or "").splitlines()) if kind == "permission" else (),
    )


def outcome_of(resolved: PermissionResolved) -> str:
    return "No longer waiting." if resolved.withdrawn else OUTCOMES[resolved.decision]


def subject_of(name: str, arguments: Mapping[str, Any]) -> Subject | None:
    """The one argument that says what the call does, for the tools that have one."""
    match name, arguments:
        case "Bash", {"command": str(command)}:
            return Subject(command, "sh")
        case "ExitPlanMode", {"plan": str(plan)}:
            return Subject(plan, "markdown")
        case "Agent", {"prompt": str(prompt)}:
            return Subject(prompt, "markdown")
        case "WebFetch", {"url": str(url)}:
            return Subject(url, "text")
        case _:
            return None


def _subject(request: PermissionRequested) -> Subject:
    """All that the user is asked to allow."""
    subject = subject_of(request.tool_name, request.input)
    if subject is None or request.tool_name == "Agent":
        return Subject(json.dumps(request.input, ensure_ascii=False, indent=2), "json")
    return subject


def options_of(request: PermissionRequested) -> tuple[QuestionOption, ...]:
    has_rule = bool(request.suggested_rule)
    match KINDS.get(request.tool_name, "permission"):
        case "permission" if has_rule:
            return (
                QuestionOption("allow", "Allow", "allow"),
                QuestionOption("allowSession", "Allow in this chat", "allowSession", "Until this chat is closed"),
                QuestionOption("allowAlways", "Always allow", "allowAlways", "In this project, from now on"),
                QuestionOption("deny", "Deny", "deny"),
            )
        case "permission":
            return QuestionOption("allow", "Allow", "allow"), QuestionOption("deny", "Deny", "deny")
        case "trust":
            return QuestionOption("allow", "Trust", "allow"), QuestionOption("deny", "Don't trust", "deny")
        case "save" if has_rule:
            return (
                QuestionOption("allow", "Save", "allow"),
                QuestionOption("allowAlways", "Always save", "allowAlways", "Until this chat is closed"),
                QuestionOption("deny", "Run without saving", "deny"),
            )
        case "save":
            # The editor cannot be told to save, so the user either does, or says this.
            return (QuestionOption("deny", "Run without saving", "deny"),)
        case "plan":
            return (
                QuestionOption("allow", "Approve", "allow"),
                QuestionOption("allowAlways", "Approve and accept edits", "allowAlways"),
                QuestionOption("deny", "Keep planning", "deny"),
            )
