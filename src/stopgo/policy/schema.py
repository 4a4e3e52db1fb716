"""Builds the type of each action's `context`, and the Cedar schema for those types."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from stopgo.core.context import length_shape
from stopgo.core.rules import Rule
from stopgo.core.shapes import Kind, Shape
from stopgo.policy.config import Config
from stopgo.policy.inference import refine

RESERVED = ("input", "task", "now", "length")
_EMPTY = Shape("record")
_TASK_KINDS: dict[str, Kind] = {
    "string": "string",
    "integer": "long",
    "decimal": "decimal",
    "boolean": "bool",
    "datetime": "datetime",
}
_CEDAR: dict[Kind, dict[str, str]] = {
    "string": {"type": "String"},
    "long": {"type": "Long"},
    "bool": {"type": "Boolean"},
    "any": {"type": "Boolean"},
    "decimal": {"type": "Extension", "name": "decimal"},
    "datetime": {"type": "Extension", "name": "datetime"},
    "duration": {"type": "Extension", "name": "duration"},
}


def task_shape(config: Config) -> Shape:
    fields = {}
    for name, declared in config.task.items():
        item = Shape(_TASK_KINDS[declared.removeprefix("list of ")])
        fields[name] = Shape("set", item=item) if declared.startswith("list of ") else item
    return Shape("record", fields=fields, closed=True)


def context_shape(facts: Mapping[str, Shape], task: Shape, rules: Iterable[Rule]) -> Shape:
    """`facts` is `{"input": ...}` for a tool, and the fields of an action class."""
    common = {"input": _EMPTY, "task": task, "now": Shape("datetime")}
    context = refine(Shape("record", fields={**common, **facts}), rules)
    own = context.fields["input"] if "input" in facts else Shape("record", fields=dict(facts))
    return replace(context, fields={**context.fields, "length": length_shape(own) or _EMPTY})


def cedar_schema(contexts: Mapping[str, Shape], *, required: bool) -> dict[str, Any]:
    """In Cedar's JSON form, with every attribute required or every attribute optional."""
    scope = {"principalTypes": ["Principal"], "resourceTypes": ["Server"]}
    actions = {
        name: {"appliesTo": {**scope, "context": _cedar_type(context, required)}} for name, context in contexts.items()
    }
    entities = {"Principal": {"memberOfTypes": ["Role"]}, "Role": {}, "Server": {}}
    return {"": {"entityTypes": entities, "actions": actions}}


def _cedar_type(shape: Shape, required: bool) -> dict[str, Any]:
    if shape.kind == "set":
        # Cedar compares records only if they agree on what is required, and a literal requires everything.
        return {"type": "Set", "element": _cedar_type(shape.item or Shape("any"), True)}
    if shape.kind == "record":
        fields = {name: {**_cedar_type(field, required), "required": required} for name, field in shape.fields.items()}
        return {"type": "Record", "attributes": fields}
    return _CEDAR[shape.kind]
