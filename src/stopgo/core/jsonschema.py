"""Reads a JSON Schema as a Shape. What a Shape cannot express (patterns, ranges) is left to the server."""

from functools import reduce
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from stopgo.core.jsonio import is_number
from stopgo.core.shapes import ANY, Kind, Mismatch, Shape, conform

MAX_NODES = 20_000
MAX_DEPTH = 24
_KINDS: dict[str, Kind] = {
    "string": "string",
    "integer": "long",
    "number": "decimal",
    "boolean": "bool",
    "array": "set",
    "object": "record",
}
_NULL = Shape("any", nullable=True, choices=())
_PROSE = {"description", "title", "examples", "$comment"}
_NAMED = {"properties", "$defs", "definitions", "patternProperties"}
_DATA = {"default", "enum", "const"}


def shape_of(schema: Any) -> Shape:
    """The type of a tool's arguments. Parts that recur or pass the limits become free-form."""
    shape = _Reader(schema).read(schema, ())
    if shape.kind != "record":
        return Shape("record", free=True)
    # A tool that lists no properties takes no arguments, while a bare "object" takes any.
    lists_none = isinstance(schema, dict) and "properties" in schema and not schema.get("additionalProperties")
    return replace(shape, nullable=False, free=shape.free and not lists_none)


def without_prose(schema: Any) -> Any:
    """The schema without its descriptions, titles, examples and comments."""
    if isinstance(schema, list):
        return [without_prose(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    result = {}
    for key, value in schema.items():
        if key in _NAMED and isinstance(value, dict):
            result[key] = {name: without_prose(item) for name, item in value.items()}
        elif key not in _PROSE:
            result[key] = value if key in _DATA else without_prose(value)
    return result


class _Reader:
    """Converts one schema. It resolves `$ref` against the root, and counts nodes to bound the work."""

    def __init__(self, root: Any) -> None:
        self._root = root
        self._nodes = 0

    def read(self, node: Any, trail: tuple[int, ...]) -> Shape:
        """`trail` holds the ids of the enclosing nodes, so that a recursive schema ends."""
        self._nodes += 1
        if not isinstance(node, dict) or id(node) in trail:
            return ANY
        if len(trail) > MAX_DEPTH or self._nodes > MAX_NODES:
            return ANY
        trail = (*trail, id(node))
        parts = [self._own(node, trail)]
        if isinstance(node.get("$ref"), str):
            parts.append(self.read(self._resolve(node["$ref"]), trail))
        parts += [self.read(part, trail) for part in _list(node.get("allOf"))]
        for key in ("anyOf", "oneOf"):
            if options := _list(node.get(key)):
                parts.append(_either([self.read(option, trail) for option in options]))
        shape = reduce(_both, parts)
        if node.get("nullable") is True or ("default" in node and node["default"] is None):
            shape = replace(shape, nullable=True)
        return _with_default(shape, node.get("default"))

    def _own(self, node: dict[str, Any], trail: tuple[int, ...]) -> Shape:
        """What the node's own `type`, `enum` and `const` say, apart from `$ref`, `allOf`, `anyOf` and `oneOf`."""
        choices = [node["const"]] if "const" in node else _list(node.get("enum")) or None
        names = [node["type"]] if isinstance(node.get("type"), str) else _list(node.get("type"))
        if not names and choices:
            names = list(dict.fromkeys(map(_type_name, choices)))
        elif not names and ("properties" in node or "required" in node):
            names = ["object"]
        if not names:
            return ANY
        return _either([self._typed(name, node, choices, trail) for name in names])

    def _typed(self, name: Any, node: dict[str, Any], choices: Any, trail: tuple[int, ...]) -> Shape:
        if name == "null":
            return _NULL
        kind = _KINDS.get(name) if isinstance(name, str) else None
        if kind is None:
            return ANY
        if kind == "string" and node.get("x-stopgo-type") in ("datetime", "duration"):
            return Shape(node["x-stopgo-type"])
        if kind == "set":
            return Shape("set", item=ANY if "prefixItems" in node else self.read(node.get("items"), trail))
        if kind == "record":
            properties = node["properties"] if isinstance(node.get("properties"), dict) else {}
            required = frozenset(name for name in _list(node.get("required")) if isinstance(name, str))
            fields = {name: self.read(value, trail) for name, value in properties.items()}
            closed = node.get("additionalProperties") is False and "patternProperties" not in node
            return Shape(
                "record",
                fields=fields | {name: ANY for name in sorted(required) if name not in fields},
                required=required,
                closed=closed,
                free=not properties and not closed,
            )
        dated = kind == "string" and node.get("format") in ("date", "date-time")
        return Shape(kind, choices=tuple(choices) if choices else None, dated=dated)

    def _resolve(self, reference: str) -> Any:
        """Only references within the schema are followed: nothing is ever fetched."""
        if reference != "#" and not reference.startswith("#/"):
            return None
        node = self._root
        for step in unquote(reference).split("/")[1:]:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            node = node.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node


def _either(options: list[Shape]) -> Shape:
    """The union of the shapes, as for `anyOf`."""
    nullable = any(option.nullable for option in options)
    real = [option for option in options if option is not _NULL]
    if len(real) <= 1:
        return replace(real[0], nullable=nullable) if real else _NULL
    kinds = {option.kind for option in real}
    shared = ANY
    if kinds == {"record"}:
        names = dict.fromkeys(name for option in real for name in option.fields)
        fields = {name: _either([o.fields[name] for o in real if name in o.fields]) for name in names}
        fields = {name: replace(field, default=None) for name, field in fields.items()}
        shared = Shape("record", fields=fields, free=not fields)
    elif kinds == {"set"}:
        shared = Shape("set", item=_either([option.item or ANY for option in real]))
    elif len(kinds) == 1:
        shared = Shape(real[0].kind, free=real[0].free, dated=all(option.dated for option in real))
    elif kinds in ({"decimal", "long"}, {"decimal", "string"}):  # The second is pydantic's Decimal.
        shared = Shape("decimal")
    return replace(shared, nullable=nullable, options=tuple(real))


def _both(first: Shape, second: Shape) -> Shape:
    """The intersection of the shapes, as for `allOf`."""
    if first is ANY or second is ANY:
        return second if first is ANY else first
    if first.kind != "record" or second.kind != "record":
        return second if first.kind == "any" or (first.kind, second.kind) == ("decimal", "long") else first
    if second.options and not first.options:
        return _either([_both(first, option) for option in second.options])
    names = dict.fromkeys([*first.fields, *second.fields])
    return Shape(
        "record",
        nullable=first.nullable and second.nullable,
        fields={name: _both(first.fields.get(name, ANY), second.fields.get(name, ANY)) for name in names},
        required=first.required | second.required,
        closed=first.closed or second.closed,
        free=first.free and second.free,
    )


def _with_default(shape: Shape, default: Any) -> Shape:
    if default is None:
        return shape
    try:
        conform(shape, default)
    except Mismatch:  # Real schemas hold defaults of the wrong type. Such an argument counts as absent.
        return shape
    return replace(shape, default=default)


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _type_name(value: Any) -> str:
    if is_number(value):
        return "integer" if isinstance(value, int) else "number"
    return {str: "string", bool: "boolean", list: "array", dict: "object"}.get(type(value), "null")
