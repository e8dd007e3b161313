"""Schemas of other people's tools, as every provider gets them and as a strict one does."""

import json

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zagent_lsp.base.schemas import repair, simplify

PRECISE = {
    "type": "object",
    "properties": {
        "value": {"description": "Anything"},
        "labels": {"type": "object", "additionalProperties": {"type": "integer"}},
        "due": {"type": ["string", "null"], "format": "date", "default": None},
        "key": {"type": "string", "pattern": "[A-Z]+-\\d+", "default": "A-1"},
        "tree": {"$ref": "#/$defs/node"},
    },
    "required": ["value"],
    "additionalProperties": False,
    "$defs": {"node": {"type": "array", "items": {"$ref": "#/$defs/node"}}},
}


def test_a_valid_schema_is_left_as_it_is():
    assert repair(PRECISE) == PRECISE


@pytest.mark.parametrize(
    ("written", "repaired"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"items": [{"type": "string"}]}, {"prefixItems": [{"type": "string"}]}),
        ({"minimum": 0, "exclusiveMinimum": True}, {"exclusiveMinimum": 0}),
        ({"type": "text", "required": True, "description": "kept"}, {"description": "kept"}),
        ({"$ref": "#/$defs/missing"}, {}),
    ],
)
def test_an_old_or_invalid_keyword_is_repaired(written, repaired):
    assert repair({"properties": {"field": written}})["properties"]["field"] == repaired


def test_a_root_combinator_is_flattened():
    options = [{"properties": {"kind": {"const": kind}, kind: True}, "required": ["kind", kind]} for kind in "ab"]
    fields = {"kind": {"enum": ["a", "b"]}, "a": {}, "b": {}}
    assert repair({"anyOf": options}) == {"type": "object", "properties": fields, "required": ["kind"]}


def test_simplifying_keeps_any_type_and_describes_what_it_drops():
    plain = simplify(PRECISE)
    for value in ("text", 1.5, True, {"a": 1}, ["a"]):
        jsonschema.validate({"value": value}, plain)
    assert plain["properties"]["due"] == {"type": "string", "description": '(format: "date")'}
    assert "integer" in plain["properties"]["labels"]["description"]


leaves = st.sampled_from(
    [
        True,
        None,
        {},
        {"type": "array"},
        {"type": "object", "required": True},
        {"type": ["null", "integer"]},
        {"type": [["null"]]},
        {"$ref": "#"},
        {"$ref": "#/x"},
        {"enum": [1]},
        {"type": "array", "prefixItems": [], "maxItems": -1},
    ]
)
schemas = st.recursive(
    leaves,
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "items": inner,
            "properties": st.dictionaries(st.sampled_from("ab"), inner),
            "required": st.just(["a", "z"]),
        }
        | dict.fromkeys(("anyOf", "oneOf", "allOf"), st.lists(inner, max_size=3)),
    ),
    max_leaves=20,
)


@given(schemas)
def test_any_schema_becomes_one_that_providers_take(schema):
    def check_plain(node):
        assert "$ref" not in node and ("type" in node or "anyOf" in node)
        assert (node.get("type") == "array") == ("items" in node)
        assert (node.get("type") == "object") == ("properties" in node)
        for child in [*node.get("anyOf", ()), *node.get("properties", {}).values(), *filter(None, [node.get("items")])]:
            check_plain(child)

    repaired = repair(schema)
    check_plain(plain := simplify(repaired))
    for result in (repaired, plain):
        jsonschema.Draft202012Validator.check_schema(result)
        assert result["type"] == "object" and not result.keys() & {"anyOf", "oneOf", "allOf", "enum"}
        assert len(json.dumps(result)) < 200_000
