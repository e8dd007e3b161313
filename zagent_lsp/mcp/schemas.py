"""Makes an MCP tool's name and schema into ones that every provider takes. Pure, so the result is the same each run."""

import hashlib
import re
from typing import Any

MAX_NAME_CHARACTERS = 64
MAX_DEPTH = 8
MAX_NODES = 600
MAX_DESCRIPTION_CHARACTERS = 1000
TYPES = ("string", "number", "integer", "boolean", "array", "object")
BOUNDS = ("minimum", "maximum")
COUNTS = ("minLength", "maxLength", "minItems", "maxItems")


def server_alias(name: str) -> str:
    return _legal(name, 24, plain="__" not in name and not name.endswith("_"))


def tool_alias(server: str, tool: str) -> str:
    """It depends on the two names alone, so rules keep their meaning when a server adds a tool."""
    prefix = f"mcp__{server_alias(server)}__"
    return prefix + _legal(tool, MAX_NAME_CHARACTERS - len(prefix), plain=True)


def _legal(name: str, longest: int, *, plain: bool) -> str:
    if plain and len(name) <= longest and re.fullmatch(r"[A-Za-z0-9_-]+", name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9-]+', '_', name)[: longest - 7].strip('_')}_{digest}".lstrip("_")


def normalise(schema: object) -> dict[str, Any]:
    """An object at the root, no references, and a type on everything. The server still checks the real schema."""
    root = schema if isinstance(schema, dict) else {}
    plain = _Normaliser(root).node(root, 0, at_root=True)
    return {"type": "object", "properties": plain.get("properties", {})} | {
        key: plain[key] for key in ("required",) if key in plain
    }


class _Normaliser:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._left = MAX_NODES

    def node(self, given: object, depth: int, *, at_root: bool = False) -> dict[str, Any]:
        schema = self._resolved(given)
        self._left -= 1
        options = [self._resolved(option) for key in ("anyOf", "oneOf") for option in _list(schema.get(key))[:20]]
        options = [option for option in options if option.get("type") != "null"]
        parts = [self._resolved(part) for part in _list(schema.get("allOf"))[:20]]
        deep = depth >= MAX_DEPTH or self._left <= 0
        plain: dict[str, Any] = {}
        if len(options) > 1 and not at_root and not deep and "properties" not in schema:
            plain["anyOf"] = [self.node(option, depth + 1) for option in options]
        else:
            schema = _merged(schema, parts, options)
            plain = self._typed(schema, "object" if at_root else _type_of(schema), depth, deep=deep)
        if isinstance(schema.get("description"), str):
            plain["description"] = schema["description"][:MAX_DESCRIPTION_CHARACTERS]
        return plain

    def _typed(self, schema: dict[str, Any], kind: str, depth: int, *, deep: bool) -> dict[str, Any]:
        plain: dict[str, Any] = {"type": kind}
        if kind == "object":
            fields = {} if deep else _table(schema.get("properties"))
            plain["properties"] = {
                name: self.node(field, depth + 1) for name, field in fields.items() if field is not False
            }
            named = dict.fromkeys(map(str, _list(schema.get("required"))))
            if required := [name for name in named if name in plain["properties"]]:
                plain["required"] = required
        elif kind == "array":
            items = schema.get("items") or schema.get("prefixItems") or {}
            plain["items"] = (
                {"type": "string"} if deep else self.node(items[0] if isinstance(items, list) else items, depth + 1)
            )
        if choices := [choice for choice in _choices(schema) if choice is not None]:
            plain["enum"] = choices
        limits = (key for key in (*BOUNDS, *COUNTS) if type(schema.get(key)) is int)
        return plain | {key: schema[key] for key in limits if key in BOUNDS or schema[key] >= 0}

    def _resolved(self, given: object) -> dict[str, Any]:
        schema = _table(given)
        for _ in range(MAX_DEPTH):
            if not isinstance(reference := schema.get("$ref"), str):
                break
            target = self._root if reference.startswith("#") else {}
            for step in reference.split("/")[1:]:
                target = _table(target.get(step.replace("~1", "/").replace("~0", "~")))
            schema = target | {key: value for key, value in schema.items() if key != "$ref"}
        return schema


def _merged(schema: dict[str, Any], parts: list[dict[str, Any]], options: list[dict[str, Any]]) -> dict[str, Any]:
    """All their properties, of which those are required that every option requires."""
    everything = [*options[::-1], *parts, schema]
    merged = {key: value for part in everything for key, value in part.items()}
    if any("properties" in part for part in everything):
        merged["properties"] = {
            name: value for part in everything[::-1] for name, value in _table(part.get("properties")).items()
        }
        for name in merged["properties"]:
            tags = [_choices(_table(_table(option.get("properties")).get(name))) for option in options]
            if len(tags) > 1 and all(tags):
                merged["properties"][name] = {"enum": [tag for choices in tags for tag in choices]}
    always = [name for part in (schema, *parts) for name in _list(part.get("required"))]
    by_option = [_list(option.get("required")) for option in options] or [[]]
    shared = [name for name in by_option[0] if all(name in names for names in by_option)]
    return merged | {"required": [*always, *shared]}


def _type_of(schema: dict[str, Any]) -> str:
    named = next((kind for kind in _list(schema.get("type")) or [schema.get("type")] if kind in TYPES), None)
    by_choice = {bool: "boolean", int: "integer", float: "number"}.get(type(next(iter(_choices(schema)), "")), "string")
    return str(named or ("object" if "properties" in schema else "array" if "items" in schema else by_choice))


def _choices(schema: dict[str, Any]) -> list[Any]:
    return [schema["const"]] if "const" in schema else _list(schema.get("enum"))


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
