"""Makes the item of a tool call. What a front end would otherwise have to know about each tool is here."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from zagent_lsp.api.diffs import absolute_path, split_diff
from zagent_lsp.api.questions import subject_of
from zagent_lsp.api.transcript import FileDiff, FileLocation, SubagentRun, ToolItem, ToolKind, ToolStatus
from zagent_lsp.base.text import clean_data, head_and_tail

MAX_TEXT_CHARACTERS = 20_000
"""Of a call's output, a subagent's report or a piece of context. The log has the rest."""
MAX_ARGUMENT_CHARACTERS = 2000
MAX_ARGUMENT_DEPTH = 16
MAX_LOCATIONS = 50

KINDS: dict[str, ToolKind] = {
    "Read": "read",
    "Diagnostics": "read",
    "Recall": "read",
    "Glob": "search",
    "Grep": "search",
    "Navigate": "search",
    "McpSearch": "search",
    "Write": "edit",
    "Edit": "edit",
    "MultiEdit": "edit",
    "apply_patch": "edit",
    "Rename": "edit",
    "Delete": "delete",
    "Move": "move",
    "Bash": "execute",
    "WebFetch": "fetch",
    "Agent": "agent",
    "ExitPlanMode": "plan",
    "AskUserQuestion": "ask",
    "TodoWrite": "todo",
}


def item_id_of(call_id: str) -> str:
    return f"call:{call_id}"


def running_call(call_id: str, name: str, title: str, arguments: Mapping[str, Any], cwd: Path) -> ToolItem:
    subject = subject_of(name, arguments)
    return ToolItem(
        id=item_id_of(call_id),
        tool_call_id=call_id,
        name=name,
        tool_kind=KINDS.get(name, "other"),
        title=title or name,
        status="running",
        input=_shortened(arguments),
        text="",
        subject=subject and replace(subject, text=head_and_tail(subject.text, MAX_TEXT_CHARACTERS)),
        locations=_named_locations(arguments, cwd) if name in KINDS else (),
    )


def finished_call(
    call: ToolItem, status: ToolStatus, output: str, diff: str | None, duration_ms: int | None, cwd: Path
) -> ToolItem:
    diffs = split_diff(diff, cwd)
    return replace(
        call,
        status=status,
        text=head_and_tail(output, MAX_TEXT_CHARACTERS),
        diffs=diffs,
        locations=_changed_locations(diffs) or call.locations,
        duration_ms=duration_ms,
    )


def with_subagents(call: ToolItem, runs: Sequence[SubagentRun]) -> ToolItem:
    return replace(call, subagents=tuple(runs)) if runs else call


def parse_arguments(written: str) -> dict[str, Any]:
    """Arguments that are no JSON object are shown as the model wrote them."""
    try:
        parsed = clean_data(json.loads(written.strip() or "{}", strict=False, parse_constant=str))
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"arguments": written}


def _shortened(value: Any, depth: int = 0) -> Any:
    match value:
        case str():
            return head_and_tail(value, MAX_ARGUMENT_CHARACTERS)
        case Mapping() | list() if depth == MAX_ARGUMENT_DEPTH:
            return "…"
        case Mapping():
            return {key: _shortened(member, depth + 1) for key, member in value.items()}
        case list():
            return [_shortened(member, depth + 1) for member in value]
        case float() if abs(value) == float("inf"):
            # JSON has no infinity, and 1e999 reads as one.
            return str(value)
        case _:
            return value


def _named_locations(arguments: Mapping[str, Any], cwd: Path) -> tuple[FileLocation, ...]:
    name, line = arguments.get("file_path") or arguments.get("path"), arguments.get("line") or arguments.get("offset")
    if not isinstance(name, str):
        return ()
    return (FileLocation(absolute_path(name, cwd), line if isinstance(line, int) and line > 0 else None),)


def _changed_locations(diffs: Sequence[FileDiff]) -> tuple[FileLocation, ...]:
    present = [diff for diff in diffs if diff.path and diff.change != "deleted"][:MAX_LOCATIONS]
    return tuple(FileLocation(diff.path, max(1, diff.hunks[0].new_start) if diff.hunks else None) for diff in present)
