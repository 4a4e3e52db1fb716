"""JSON Schemas as real servers write them."""

import json
from contextlib import suppress

import cedarpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopgo.core.jsonschema import shape_of, without_prose
from stopgo.core.shapes import Mismatch, Shape, conform, spell
from stopgo.policy.schema import cedar_schema, context_shape
from support import SHARED, schema

PERSON = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


@pytest.mark.parametrize(
    ("field", "kind", "good", "bad"),
    [
        ({"type": "integer"}, "long", [1, -5], [True, "1", None, [1]]),
        ({"type": ["string", "null"]}, "string", ["a", None], [1]),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, "decimal", [1, None], ["1", False]),
        ({"anyOf": [{"type": "number"}, {"type": "string"}]}, "decimal", [1, "1.5"], [None]),
        ({"oneOf": [{"type": "boolean"}, {"type": "string"}]}, "any", [True, "a"], [1]),
        ({"enum": ["a", "b"]}, "string", ["a"], ["A", 1]),
        ({"enum": [1, None]}, "long", [1, None], [True, 2]),
        ({"const": "only"}, "string", ["only"], ["other"]),
        ({"type": "string", "nullable": True}, "string", [None], [1]),
        (
            {"$ref": "#/$defs/Person"},
            "record",
            [{"name": "a", "age": 1}],
            [{}, {"name": 1}, {"name": "a", "NAME": "b"}],
        ),
        ({"allOf": [{"$ref": "#/$defs/Person"}, schema(age="integer")]}, "record", [{"name": "a"}], [{"age": 1}]),
        ({"type": "array", "items": {"$ref": "#/$defs/Person"}}, "set", [[], [{"name": "a"}]], [[{}], {}]),
        ({**PERSON, "additionalProperties": False}, "record", [{"name": "a"}], [{"name": "a", "age": 1}]),
        ({"$ref": "https://example.test/schema"}, "any", [1, "a", None], [{"k": 1, "K": 2}, "\ud800"]),
        (True, "any", [1, [None]], []),
    ],
)
def test_each_schema_type_accepts_its_values_and_refuses_others(field, kind, good, bad):
    shape = shape_of({"properties": {"x": field}, "$defs": {"Person": PERSON}})
    assert shape.fields["x"].kind == kind
    for value in good:
        assert conform(shape, {"x": value}) == {"x": value}
    for value in bad:
        with pytest.raises(Mismatch, match="`x"):
            conform(shape, {"x": value})


def test_defaults_are_filled_in_at_every_depth_unless_they_are_ill_typed():
    inner = schema(express={"type": "boolean", "default": False})
    shape = shape_of(schema(n={"type": "integer", "default": 3}, odd={"type": "integer", "default": "x"}, ship=inner))
    assert conform(shape, {"ship": {}}) == {"n": 3, "ship": {"express": False}}


def test_an_argument_in_another_case_cannot_stand_in_for_a_default():
    with pytest.raises(Mismatch, match="only in case"):
        conform(shape_of(schema(qty={"type": "integer", "default": 1})), {"QTY": 2000})


def test_schemas_that_recur_or_explode_still_load():
    tree = schema(name="string", children={"type": "array", "items": {"$ref": "#"}})
    assert shape_of(tree).fields["children"].item.free
    levels = {f"L{n}": schema(**{key: {"$ref": f"#/$defs/L{n + 1}"} for key in "abcdefgh"}) for n in range(40)}
    assert shape_of({"$ref": "#/$defs/L0", "$defs": levels}).fields["a"].kind == "record"


def test_prose_is_dropped_but_not_a_property_called_description():
    full = {"description": "x", "properties": {"description": {"type": "string", "title": "y"}}}
    assert without_prose(full) == {"properties": {"description": {"type": "string"}}}


keywords = st.sampled_from("type properties items anyOf allOf $ref enum const default required x".split())  # noqa: SIM905
words = st.sampled_from(["object", "array", "string", "null", "number", "#", "#/properties/x", "x", 1, True, None])
junk = st.recursive(words, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keywords, inner, max_size=4))


@given(junk, junk)
def test_any_schema_loads_and_any_value_conforms_or_mismatches(field, value):
    shape = shape_of({"properties": {"x": field}})
    context = context_shape({"input": shape}, Shape("record"), [])
    assert cedarpy.validate_policies("", cedar_schema({"tool": context}, required=False)).validation_passed
    with suppress(Mismatch):
        once = conform(shape, {"x": value})
        assert conform(shape, once) == once


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
def test_a_rule_can_test_every_argument_of_82_real_tools(policy):
    from stopgo import Gate

    tools = {
        tool["name"]: tool["inputSchema"]
        for tool in json.loads((SHARED / "data/handbook/tools.json").read_text())["tools"]
    }
    rules = [
        f'forbid (principal, action == Action::"{name}", resource) when {{ context.input has "{field}" && false }};'
        for name, tool in tools.items()
        for field in tool["properties"]
    ]
    run = Gate(policy("\n".join(rules), tools=tools)).run()
    assert len(tools) == 82
    for name, tool in tools.items():
        decision = run.decide(name, {})
        assert decision.rules == (["stopgo:bad-input"] if tool.get("required") else []), name
    assert spell(("input", "reply-to")) == 'input["reply-to"]'
