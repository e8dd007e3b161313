"""Parses the `hooks` table, which has the same format in our settings and in Claude Code's."""

import re
from typing import Any

import msgspec

from zagent_lsp.config.layer import Layer, nearest, unknown
from zagent_lsp.config.settings import HookSetting, Seconds

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
)
FOREIGN_EVENTS = re.compile(
    r"Notification|Subagent\w+|\w+Compact|SessionEnd|Setup|StopFailure|PermissionDenied|PostToolBatch|Task\w+|"
    r"Teammate\w+|\w+Changed?|Worktree\w+|Elicitation\w*|InstructionsLoaded|UserPromptExpansion|MessageDisplay"
)
NAME_LIST = re.compile(r"[\w ,|-]*", re.ASCII)


class _Entry(msgspec.Struct):
    type: str = "command"
    command: str = ""
    args: tuple[str, ...] | None = None
    timeout: Seconds | None = None
    background: bool = msgspec.field(default=False, name="async")
    condition: str | None = msgspec.field(default=None, name="if")


def matcher_pattern(matcher: str) -> re.Pattern[str]:
    """Empty or `*` matches all, a list of names matches those exactly, and anything else is a JavaScript regex."""
    if matcher.strip() in ("", "*"):
        return re.compile("")
    if NAME_LIST.fullmatch(matcher):
        return re.compile(f"^(?:{'|'.join(map(re.escape, re.findall(r'[^ ,|]+', matcher)))})$")
    return re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", matcher))


def parse_hooks(layer: Layer, data: Any) -> None:
    if not isinstance(data, dict):
        layer.report("`hooks` must be a table of events.", "hooks")
        layer.fail_closed("`hooks`", "hooks")
        return
    for event, groups in data.items():
        if FOREIGN_EVENTS.fullmatch(event):
            layer.report(f"the hook event `{event}` is not supported; its hooks never run.", event, minor=True)
        elif event not in EVENTS:
            layer.report(unknown("hook event", event, EVENTS), event)
            if nearest(event, EVENTS) == "PreToolUse":
                layer.fail_closed(f"`{event}`", event)
        else:
            for group in groups if isinstance(groups, list) else [groups]:
                _parse_group(layer, event, group)


def _parse_group(layer: Layer, event: str, group: Any) -> None:
    group = group if isinstance(group, dict) else {}
    matcher, entries = group.get("matcher") or "", group.get("hooks")
    try:
        matcher_pattern(matcher)
    except (re.error, AttributeError, RecursionError, OverflowError) as error:
        _broken(layer, event, "", f"the matcher {matcher!r} is not a valid pattern ({error})", str(matcher))
        return
    if not isinstance(entries, list):
        _broken(layer, event, matcher, 'each entry needs `hooks`, a list of {type = "command", command = "..."}')
        return
    for key in group.keys() - {"matcher", "hooks", "description"}:
        layer.report(unknown("hook field", key, ["matcher", "hooks"]), event, key)
    for entry in entries:
        _parse_entry(layer, event, matcher, entry)


def _parse_entry(layer: Layer, event: str, matcher: str, data: Any) -> None:
    try:
        entry = msgspec.convert(data, _Entry, strict=False)
    except msgspec.ValidationError as error:
        _broken(layer, event, matcher, str(error))
        return
    if entry.type != "command":
        _broken(layer, event, matcher, f"the type `{entry.type}` is not supported; only `command` is", entry.type)
    elif not entry.command.strip():
        _broken(layer, event, matcher, "it has no `command`")
    else:
        for key in data.keys() - {field.encode_name for field in msgspec.structs.fields(_Entry)}:
            if (key, data[key]) != ("shell", "bash"):
                layer.report(f"the hook field `{key}` is not supported, and is ignored.", event, key, minor=True)
        line = layer.line_of(event, entry.command)
        options = (entry.args, entry.timeout, entry.background, entry.condition)
        layer.hooks.append(HookSetting(event, matcher, entry.command, layer.source, *options, line))


def _broken(layer: Layer, event: str, matcher: str, reason: str, near: str = "") -> None:
    layer.report(f"a {event} hook cannot run: {reason}.", event, near or matcher)
    if event == "PreToolUse":
        # It needs no trust, so a pattern that could backtrack for long gives way to one that matches all.
        if len(re.findall(r"[*+?{(]", matcher)) > 4 or re.search(r"\)[*+{]", matcher):
            matcher = ""
        layer.hooks.append(HookSetting(event, matcher, "", layer.source, line=layer.line_of(event), broken=reason))
