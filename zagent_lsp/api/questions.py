"""Words a question for the user, and gives it its options."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from zagent_lsp.api.diffs import split_diff
from zagent_lsp.api.events import ChoiceQuestion, Decision, PermissionRequested, PermissionResolved
from zagent_lsp.api.transcript import ChoiceAnswer, QuestionItem, QuestionKind, QuestionOption, Subject

MAX_PLAN_BYTES = 1 << 20
"""Of a file in which the user edits a plan."""
ASK_TOOL = "AskUserQuestion"
KINDS: dict[str, QuestionKind] = {"Trust": "trust", "Save": "save", "ExitPlanMode": "plan", ASK_TOOL: "choice"}
OUTCOMES = {
    "allow": "Allowed.",
    "allowTurn": "Allowed, with all edits in this turn.",
    "allowSession": "Allowed.",
    "allowAlways": "Allowed from now on.",
    "deny": "Denied.",
}


def kind_of(request: PermissionRequested) -> QuestionKind:
    return KINDS.get(request.tool_name, "permission")


def question_item(request: PermissionRequested, cwd: Path) -> QuestionItem:
    kind = kind_of(request)
    asker = f"The {request.agent_name} subagent asks. " if request.agent_name else ""
    # A plan's reason only explains the options, which have labels here.
    reason = "" if request.routine or kind == "plan" else request.reason
    return QuestionItem(
        id=request.request_id,
        question_kind=kind,
        title=_title(request),
        text=(asker + reason).strip(),
        risk=request.risk_level,
        options=options_of(request),
        takes_feedback=kind in ("permission", "plan", "choice"),
        subject=_subject(request) if kind in ("permission", "plan") and not request.diff else None,
        diffs=split_diff(request.diff, cwd),
        rules=tuple((request.suggested_rule or "").splitlines()) if kind == "permission" else (),
        can_exclude=request.can_exclude,
        questions=request.questions,
    )


def _title(request: PermissionRequested) -> str:
    if count := len(request.questions):
        return "A question" if count == 1 else f"{count} questions"
    return "Run a command" if request.tool_name == "Bash" else request.title or request.tool_name


def outcome_of(request: PermissionRequested, resolved: PermissionResolved, cwd: Path) -> str:
    is_denied = resolved.decision == "deny"
    if resolved.withdrawn:
        return "No longer waiting."
    if resolved.by_mode:
        return f"{'Denied' if is_denied else 'Allowed'} by the change of mode."
    if request.questions:
        return "Skipped." if is_denied else "Answered."
    if resolved.excluded and not is_denied:
        names = dict.fromkeys(diff.name for diff in split_diff(request.diff, cwd) if diff.path in resolved.excluded)
        return f"{OUTCOMES[resolved.decision]} Left out: {', '.join(names)}."
    return OUTCOMES[resolved.decision]


def parse_choice(question: ChoiceQuestion, typed: str) -> ChoiceAnswer:
    """Reads an answer that was typed under a list numbered from 1. Anything but its numbers is the user's own words."""
    indexes = {str(number): number - 1 for number in range(1, len(question.options) + 1)}
    words = {word for word in re.split(r"[\s,]+", typed) if word}
    if words and words <= indexes.keys() and (question.multi_select or len(words) == 1):
        return ChoiceAnswer(tuple(sorted(indexes[word] for word in words)))
    return ChoiceAnswer(text=typed.strip())


def decision_for(answers: Iterable[ChoiceAnswer]) -> Decision:
    """The model's questions count as skipped only if none of them is answered."""
    return "allow" if any(answer.selected or answer.text for answer in answers) else "deny"


def describe_choice(question: ChoiceQuestion, answer: ChoiceAnswer) -> str:
    """Empty if it is not answered."""
    labels = ", ".join(question.options[index].label for index in sorted(set(answer.selected)))
    return "; ".join(filter(None, [labels, answer.text.strip()]))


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
    match kind_of(request):
        case "permission":
            options = [QuestionOption("allow", "Allow", "allow")]
            if request.can_allow_turn:
                exception = "Except to sensitive files, and where a rule asks"
                options.append(QuestionOption("allowTurn", "Allow all edits in this turn", "allowTurn", exception))
            if has_rule:
                options += (
                    QuestionOption("allowSession", "Allow in this chat", "allowSession", "Until this chat is closed"),
                    QuestionOption("allowAlways", "Always allow", "allowAlways", "In this project, from now on"),
                )
            return *options, QuestionOption("deny", "Deny", "deny")
        case "choice":
            return QuestionOption("allow", "Answer", "allow"), QuestionOption("deny", "Skip", "deny")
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
