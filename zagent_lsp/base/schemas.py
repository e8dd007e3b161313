"""Adapts the JSON Schema of a third party's tool to what model providers accept.

`repair` keeps the meaning, and every provider gets its result. `simplify` gives up precision, and is for a provider
that has refused a schema. Both are pure, so a tool's definition is the same in every request.
"""

import json
from typing import Any

Schema = dict[str, Any]

MAX_DEPTH = 8
MAX_NODES = 600
MAX_OPTIONS = 20
MAX_DESCRIPTION_CHARACTERS = 1000
MAX_REPAIRED_DEPTH = 32
MAX_REPAIRED_CHARACTERS = 50_000
TYPES = ("string", "number", "integer", "boolean", "array", "object")
COMBINATORS = ("anyOf", "oneOf", "allOf")
SCHEMA_KEYWORDS = ("items", "contains", "propertyNames", "not", "if", "then", "else")
SCHEMA_MAP_KEYWORDS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
OPEN_KEYWORDS = ("additionalProperties", "unevaluatedProperties", "unevaluatedItems")
"""Each holds a schema or a boolean."""
BOUNDS = ("minimum", "maximum")
COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
VALUE_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys((*BOUNDS, "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), (int, float)),
    **dict.fromkeys(("title", "description", "format", "pattern"), (str,)),
    **dict.fromkeys(("enum", "examples"), (list,)),
    **dict.fromkeys(("uniqueItems", "deprecated", "readOnly", "writeOnly"), (bool,)),
}
DESCRIBED_KEYWORDS = ("format", "pattern", "default", "additionalProperties")
"""What `simplify` moves into the description."""


def repair(schema: object) -> Schema:
    """The same schema as valid draft 2020-12, with a plain object at the root and `items` on every array."""
    root = _table(schema)
    try:
        repaired = _repair_node(_flatten_root(root), root, 0)
    except RecursionError:
        return simplify(root)
    return repaired if len(json.dumps(repaired)) <= MAX_REPAIRED_CHARACTERS else simplify(root)


def simplify(schema: object) -> Schema:
    """No references, one type on everything, and only the commonest keywords."""
    root = _table(schema)
    plain = _Simplifier(root).node(_flatten_root(root), 0)
    return {key: plain[key] for key in ("type", "properties", "required") if key in plain}


def _flatten_root(root: Schema) -> Schema:
    """OpenAI and Anthropic refuse a combinator at the root, so its branches are merged into one object."""
    schema = _resolve(root, root)
    merged = _merge(schema, _branches(schema, root, "allOf"), _branches(schema, root, "anyOf", "oneOf"))
    refused = (*COMBINATORS, "not", "enum", "const", "$ref")
    kept = {key: value for key, value in merged.items() if key not in refused}
    return kept | {"type": "object", "properties": _table(merged.get("properties"))}


def _repair_node(given: object, root: Schema, depth: int) -> Schema:
    if depth > MAX_REPAIRED_DEPTH:
        raise RecursionError
    schema = _upgrade(_table(given))
    repaired: Schema = {}
    for key, value in schema.items():
        if key in SCHEMA_KEYWORDS or key in OPEN_KEYWORDS:
            is_switch = key in OPEN_KEYWORDS and isinstance(value, bool)
            repaired[key] = value if is_switch else _repair_node(value, root, depth + 1)
        elif key in SCHEMA_MAP_KEYWORDS:
            fields = ((name, field) for name, field in _table(value).items() if field is not False)
            repaired[key] = {name: _repair_node(field, root, depth + 1) for name, field in fields}
        elif key in (*COMBINATORS, "prefixItems"):
            if branches := [_repair_node(branch, root, depth + 1) for branch in _list(value)]:
                repaired[key] = branches
        elif key == "required":
            if names := list(dict.fromkeys(name for name in _list(value) if isinstance(name, str))):
                repaired[key] = names
        elif _is_valid(key, value, root):
            repaired[key] = value
    if "array" in _types(repaired):
        repaired.setdefault("items", {})
    return repaired


def _upgrade(schema: Schema) -> Schema:
    """Rewrites the forms of older drafts: a list as `items`, and a boolean as an exclusive bound."""
    schema = dict(schema)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
    for bound, exclusive in zip(BOUNDS, ("exclusiveMinimum", "exclusiveMaximum"), strict=True):
        if schema.get(exclusive) is True and bound in schema:
            schema[exclusive] = schema.pop(bound)
    return schema


def _is_valid(key: str, value: object, root: Schema) -> bool:
    if key == "type":
        names = _list(value) or [value]
        return all(name in (*TYPES, "null") for name in names) and len(set(names)) == len(names)
    if key == "$ref":
        return isinstance(value, str) and bool(_target(value, root))
    if key in COUNTS:
        return type(value) is int and value >= 0
    if key in VALUE_TYPES:
        return type(value) in VALUE_TYPES[key]
    return not key.startswith("$")


class _Simplifier:
    """Walks one schema, within a budget of nodes, since references can multiply its size."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._nodes_left = MAX_NODES

    def node(self, given: object, depth: int) -> Schema:
        schema = _resolve(_table(given), self._root)
        self._nodes_left -= 1
        options = _branches(schema, self._root, "anyOf", "oneOf")
        is_leaf = depth >= MAX_DEPTH or self._nodes_left <= 0
        if len(options) > 1 and not is_leaf and "properties" not in schema:
            plain: Schema = {"anyOf": [self.node(option, depth + 1) for option in options]}
        else:
            schema = _merge(schema, _branches(schema, self._root, "allOf"), options)
            forms = [self._typed(schema, kind, depth, is_leaf=is_leaf) for kind in _possible_types(schema)]
            plain = forms[0] if len(forms) == 1 else {"anyOf": forms}
        if description := _describe(schema):
            plain["description"] = description
        return plain

    def _typed(self, schema: Schema, kind: str, depth: int, *, is_leaf: bool) -> Schema:
        plain: Schema = {"type": kind}
        if kind == "object":
            fields = {} if is_leaf else _table(schema.get("properties"))
            plain["properties"] = {
                name: self.node(field, depth + 1) for name, field in fields.items() if field is not False
            }
            named = dict.fromkeys(map(str, _list(schema.get("required"))))
            if required := [name for name in named if name in plain["properties"]]:
                plain["required"] = required
        elif kind == "array":
            items = schema.get("items") or schema.get("prefixItems")
            first = items[0] if isinstance(items, list) and items else items
            plain["items"] = self.node(first, depth + 1) if first and not is_leaf else {"type": "string"}
        if choices := [choice for choice in _choices(schema) if choice is not None]:
            plain["enum"] = choices
        limits = (key for key in (*BOUNDS, *COUNTS[:4]) if type(schema.get(key)) is int)
        return plain | {key: schema[key] for key in limits if key in BOUNDS or schema[key] >= 0}


def _describe(schema: Schema) -> str:
    text = schema.get("description")
    facts = [
        f"{key}: {json.dumps(schema[key], ensure_ascii=False)[:200]}"
        for key in DESCRIBED_KEYWORDS
        if schema.get(key) is not None and not (key in OPEN_KEYWORDS and schema[key] is False)
    ]
    prose = text[:MAX_DESCRIPTION_CHARACTERS] if isinstance(text, str) else ""
    return f"{prose} ({'; '.join(facts)})".lstrip() if facts else prose


def _possible_types(schema: Schema) -> list[str]:
    if named := [kind for kind in TYPES if kind in _types(schema)]:
        return named
    if "properties" in schema or "items" in schema:
        return ["object" if "properties" in schema else "array"]
    if choices := _choices(schema):
        return [{bool: "boolean", int: "integer", float: "number"}.get(type(choices[0]), "string")]
    return [kind for kind in TYPES if kind != "integer"]


def _merge(schema: Schema, parts: list[Schema], options: list[Schema]) -> Schema:
    """All their properties. One is required if a part requires it, or if every option does."""
    sources = [*options[::-1], *parts, schema]
    merged = {key: value for source in sources for key, value in source.items()}
    if any("properties" in source for source in sources):
        merged["properties"] = {
            name: value for source in sources[::-1] for name, value in _table(source.get("properties")).items()
        }
        for name in merged["properties"]:
            tags = [_choices(_table(_table(option.get("properties")).get(name))) for option in options]
            if len(tags) > 1 and all(tags):
                merged["properties"][name] = {"enum": [tag for choices in tags for tag in choices]}
    always = [name for source in (schema, *parts) for name in _list(source.get("required"))]
    by_option = [_list(option.get("required")) for option in options] or [[]]
    shared = [name for name in by_option[0] if all(name in names for names in by_option)]
    return merged | {"required": [*always, *shared]}


def _branches(schema: Schema, root: Schema, *keys: str) -> list[Schema]:
    found = (_resolve(_table(branch), root) for key in keys for branch in _list(schema.get(key))[:MAX_OPTIONS])
    return [branch for branch in found if branch.get("type") != "null"]


def _resolve(schema: Schema, root: Schema) -> Schema:
    for _ in range(MAX_DEPTH):
        if not isinstance(reference := schema.get("$ref"), str):
            break
        schema = _target(reference, root) | {key: value for key, value in schema.items() if key != "$ref"}
    return schema


def _target(reference: str, root: Schema) -> Schema:
    """Empty if the reference leads out of the schema, or nowhere."""
    target: object = root if reference == "#" or reference.startswith("#/") else None
    for step in reference.split("/")[1:]:
        members = {str(index): item for index, item in enumerate(_list(target))} or _table(target)
        target = members.get(step.replace("~1", "/").replace("~0", "~"))
    return _table(target)


def _types(schema: Schema) -> list[Any]:
    return _list(schema.get("type")) or [schema.get("type")]


def _choices(schema: Schema) -> list[Any]:
    return [schema["const"]] if "const" in schema else _list(schema.get("enum"))


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _table(value: object) -> Schema:
    return value if isinstance(value, dict) else {}
