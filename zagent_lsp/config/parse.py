"""Turns a settings file, ours or another tool's, into a `Layer`. A fault costs only the key that has it."""

import json
import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from zagent_lsp.base.decoding import read_text
from zagent_lsp.base.errors import UserError, reason_of
from zagent_lsp.base.text import clean_data
from zagent_lsp.config.layer import ClaudeKeys, Layer, nearest, unknown
from zagent_lsp.config.parse_hooks import EVENTS, parse_hooks
from zagent_lsp.config.parse_servers import parse_servers
from zagent_lsp.config.settings import ModelSettings, Problem, RuleSetting, Settings, Table

T = TypeVar("T")

Format = Literal["zagent", "claude", "mcp"]
EFFECTS: dict[str, Literal["allow", "ask", "deny"]] = {"allow": "allow", "ask": "ask", "deny": "deny"}
SECTIONS = ("permissions", "hooks", "mcp_servers")
MAX_JSON_BYTES = 100 << 20
CLAUDE_KEYS = {field.encode_name: field for field in msgspec.structs.fields(ClaudeKeys)}
CLAUDE_MODEL_VARIABLE = re.compile(r"ANTHROPIC_\w+|CLAUDE_CODE_OAUTH_\w+|AWS_BEARER_TOKEN_BEDROCK")
VARIABLE_NAME = re.compile(r"[^=\0]+")
MODE_ALIASES = {"auto": "default", "dontAsk": "default"}
TIGHTENS = re.compile(r"\b(deny|ask|PreToolUse|sandbox|plan)\b")
# A string or a comment that is never closed still matches, or each of its marks would start a new scan.
JSON_STRING = r'("(?:[^"\\\n]|\\.?)*"?)'
JSON_COMMENT = re.compile(rf"{JSON_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
JSON_LAST_COMMA = re.compile(rf"{JSON_STRING}|,(?=\s*[]}}])")
ODD_SPACE = re.compile("[\u00a0\u2007\u202f\u3000]")
"""They come with text that is copied from a web page, and look like any other."""


def parse_file(path: Path, text: str, kind: Format, base: Path) -> Layer:
    layer = Layer(str(path), base, text)
    try:
        data = _load(layer, kind)
    except (ValueError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        message = f"not valid {'TOML' if kind == 'zagent' else 'JSON'}, so none of it applies: {error}"
        layer.problems.append(Problem(layer.source, message, int(line[1]) if line else None))
        if kind != "mcp" and TIGHTENS.search(text):
            layer.fail_closed("the file")
        return layer
    match kind:
        case "zagent":
            parse_settings(layer, data)
        case "claude":
            _parse_claude(layer, data)
        case "mcp":
            parse_servers(layer, data.get("mcpServers", {}), "mcpServers", needs_type=True)
            for key in data.keys() - {"mcpServers", "$schema"}:
                layer.report(unknown("key", key, ["mcpServers"]), key)
    return layer


def read_json(layer: Layer, path: Path, kind: type[T]) -> T | None:
    """A file that Claude Code or a plugin's author wrote. None if it is missing, or after a problem in `layer`."""
    layer.files.append(path)
    try:
        return msgspec.json.decode(read_text(path, MAX_JSON_BYTES), type=kind)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, UserError, ValueError, RecursionError) as error:
        layer.problems.append(Problem(str(path), f"not used: {reason_of(error)}."))
        return None


def _load(layer: Layer, kind: Format) -> dict[str, Any]:
    load = tomllib.loads if kind == "zagent" else partial(_load_json, layer)
    try:
        return load(layer.text)
    except ValueError:
        return load(ODD_SPACE.sub(" ", layer.text))


def _load_json(layer: Layer, text: str) -> dict[str, Any]:
    """Editors let people leave comments and last commas in JSON settings."""
    text = JSON_COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text)
    text = JSON_LAST_COMMA.sub(lambda found: found[1] or "", text).rstrip() or "{}"
    data = clean_data(json.loads(text, object_pairs_hook=partial(_table_of, layer)))
    if not isinstance(data, dict):
        raise ValueError("it must hold an object")
    return data


def _table_of(layer: Layer, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """JSON lets a repeated key replace the first in silence, which would drop the rules or hooks that it held."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        match table.get(key), value:
            case dict(first), dict():
                table[key] = _table_of(layer, [*first.items(), *value.items()])
            case list(first), list() if key in EFFECTS or key in EVENTS or key == "hooks":
                table[key] = first + value
            case first, _:
                if first not in (None, value):
                    layer.report(f"`{key[:100]}` is given twice, and only the last counts.", key)
                table[key] = value
    return table


def parse_settings(layer: Layer, data: Mapping[str, Any]) -> None:
    data = {key: value for key, value in data.items() if value is not None and value != []}
    if isinstance(mode := data.get("mode"), str):
        data["mode"] = MODE_ALIASES.get(mode, mode)
    _parse_permissions(layer, data.get("permissions", {}), foreign=False)
    parse_hooks(layer, data.get("hooks", {}))
    parse_servers(layer, data.get("mcp_servers", {}), "mcp_servers", needs_type=False)
    _parse_table(layer, Settings, {key: value for key, value in data.items() if key not in SECTIONS}, ())


def _parse_table(layer: Layer, table: type[Table], data: Mapping[str, Any], path: tuple[str, ...]) -> None:
    types = {field.name: field.type for field in msgspec.structs.fields(table)}
    for key, value in data.items():
        if value is None:
            continue
        if key in types:
            _parse_value(layer, types[key], value, (*path, key))
            continue
        known = [*types, *(() if path else SECTIONS)]
        message = unknown("key", key, known, "".join(f"{part}." for part in path))
        if table is ModelSettings and isinstance(value, dict) and not nearest(key, known):
            message = f'a name with a dot needs quotes: [models."{path[-1]}.{key}"].'
        layer.report(message, *path, key)
        if key in ("deny", "ask") or _holds_restrictions(value):
            layer.fail_closed(f"`{key}`", *path, key)


def _holds_restrictions(value: object) -> bool:
    """Whether an unknown key is a misspelt or wrong heading over deny rules, ask rules or PreToolUse hooks."""
    return isinstance(value, dict) and bool(value.keys() & {"deny", "ask", "PreToolUse"})


def _parse_value(layer: Layer, kind: Any, value: Any, path: tuple[str, ...]) -> None:
    is_table = isinstance(kind, type) and issubclass(kind, Table)
    if is_table or get_origin(kind) is dict:
        # Lua encodes an empty table as a list.
        if not isinstance(value, dict) and value != []:
            layer.report(f"`{'.'.join(path)}` must be a table.", *path)
        elif is_table:
            _parse_table(layer, kind, value or {}, path)
        else:
            for name, item in dict(value).items():
                _parse_value(layer, get_args(kind)[1], item, (*path, name))
        return
    try:
        layer.values[path] = msgspec.to_builtins(msgspec.convert(value, kind, strict=False))
    except (msgspec.ValidationError, TypeError) as error:
        options = [
            option for part in (kind, *get_args(kind)) if get_origin(part) is Literal for option in get_args(part)
        ]
        hint = f"use one of {', '.join(options)}" if options else str(error).replace("`", "").lower()
        layer.report(f"`{'.'.join(path)}` has a wrong value, and is ignored: {hint}.", *path)


def _parse_claude(layer: Layer, data: Mapping[str, Any]) -> None:
    _parse_permissions(layer, data.get("permissions") or {}, foreign=True)
    if data.get("disableAllHooks") is not True:
        parse_hooks(layer, data.get("hooks") or {})
    for key, value in data.items():
        if key in ("permissions", "hooks", "$schema") or value is None:
            continue
        if key in CLAUDE_KEYS:
            _parse_claude_key(layer, key, value)
        elif _holds_restrictions(value):
            layer.report(unknown("key", key, ["permissions", "hooks"]), key)
            layer.fail_closed(f"`{key}`", key)
        else:
            layer.report(f"`{key}` is not supported, and is ignored.", key, minor=True)


def _parse_claude_key(layer: Layer, key: str, value: Any) -> None:
    field = CLAUDE_KEYS[key]
    if key == "env" and isinstance(value, dict):
        value = _usable_variables(layer, value)
    elif key == "enabledPlugins" and isinstance(value, dict):
        value = {name: state not in (False, None, "false") for name, state in value.items()}
    elif isinstance(value, str) and get_origin(field.type) is list:
        value = [value]
    try:
        setattr(layer.claude, field.name, msgspec.convert(value, field.type, strict=False))
    except msgspec.ValidationError as error:
        layer.report(f"`{key}` has a wrong value, and is ignored: {str(error).replace('`', '').lower()}.", key)


def _usable_variables(layer: Layer, variables: Mapping[str, Any]) -> dict[str, str]:
    """Those that set up Claude Code's model are left out, since no command gets a model's key."""
    usable = {}
    for name, value in variables.items():
        text = json.dumps(value) if isinstance(value, int | float) else value
        if CLAUDE_MODEL_VARIABLE.fullmatch(name):
            layer.report(f"`env.{name}` is for Claude Code's model, and is ignored.", "env", name, minor=True)
        elif isinstance(text, str) and "\0" not in text and VARIABLE_NAME.fullmatch(name):
            usable[name] = text
        else:
            layer.report(f"`env.{name[:100]}` is ignored: a variable needs a plain name and a string.", "env", name)
    return usable


def _parse_permissions(layer: Layer, data: Any, *, foreign: bool) -> None:
    if not isinstance(data, dict):
        layer.report("`permissions` must be a table of the lists allow, ask and deny.", "permissions")
        layer.fail_closed("`permissions`", "permissions")
        return
    for key, value in data.items():
        if foreign and key == "defaultMode" and isinstance(value, str):
            parse_settings(layer, {"mode": value})
        elif key in EFFECTS:
            _parse_rules(layer, EFFECTS[key], key, value)
        elif (near := nearest(key, EFFECTS)) or not foreign:
            layer.report(unknown("key", key, EFFECTS, "permissions."), "permissions", key)
            if near != "allow" and isinstance(value, list):
                _parse_rules(layer, EFFECTS[near or "ask"], key, value)
        else:
            layer.report(f"`permissions.{key}` is not supported, and is ignored.", "permissions", key, minor=True)


def _parse_rules(layer: Layer, effect: Literal["allow", "ask", "deny"], key: str, value: Any) -> None:
    for rule in value if isinstance(value, list) else [value] if value else []:
        if isinstance(rule, str):
            for text in dict.fromkeys([rule.strip(), ODD_SPACE.sub(" ", rule).strip()]):
                layer.rules.append(RuleSetting(effect, text, layer.source, layer.base, layer.line_of(key, rule)))
            continue
        layer.report(f'`permissions.{key}` must hold strings such as "Bash(npm test *)".', "permissions", key)
        if effect != "allow":
            layer.fail_closed(f"`permissions.{key}`", "permissions", key)
