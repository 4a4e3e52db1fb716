"""Python type annotations as JSON Schema, for actions and guarded functions."""

import dataclasses
import types
from collections import abc
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints, is_typeddict

import msgspec

from stopgo.core.plain import plain

_SIMPLE: dict[Any, dict[str, Any]] = {
    str: {"type": "string"},
    int: {"type": "integer"},
    float: {"type": "number"},
    Decimal: {"type": "number"},
    bool: {"type": "boolean"},
    type(None): {"type": "null"},
    date: {"type": "string", "x-stopgo-type": "datetime"},
    datetime: {"type": "string", "x-stopgo-type": "datetime"},
    timedelta: {"type": "string", "x-stopgo-type": "duration"},
}
_LISTS = (list, set, frozenset, tuple, abc.Sequence, abc.Set, abc.Collection)


def schema_of(annotation: Any, trail: tuple[Any, ...] = ()) -> dict[str, Any]:
    """The schema of an annotation's values as `plain` writes them. `{}` when the type says nothing.

    `trail` holds the enclosing types, so that a recursive type ends.
    """
    origin = get_origin(annotation) or annotation
    arguments = get_args(annotation)
    if annotation in trail:
        return {}
    if origin is Annotated:
        return schema_of(arguments[0], trail)
    if origin in (Union, types.UnionType):
        return {"anyOf": [schema_of(option, trail) for option in arguments]}
    if origin is Literal:
        return {"enum": plain(arguments)}
    if hasattr(annotation, "__supertype__"):
        return schema_of(annotation.__supertype__, trail)
    if not isinstance(origin, type):
        return {}
    if origin in _SIMPLE:
        return dict(_SIMPLE[origin])
    if origin in _LISTS:
        items = set(arguments) - {...}
        return {"type": "array", "items": schema_of(items.pop(), trail) if len(items) == 1 else {}}
    if origin in (dict, abc.Mapping):
        return {"type": "object"}
    if issubclass(origin, Enum):
        return {"enum": plain(list(origin))}
    if fields := _field_types(origin):
        below = (*trail, annotation)
        return {"type": "object", "properties": {name: schema_of(hint, below) for name, hint in fields.items()}}
    return {}


def _field_types(cls: Any) -> dict[str, Any]:
    if hasattr(cls, "model_fields"):  # pydantic, without importing it
        return {name: field.annotation for name, field in cls.model_fields.items()}
    if dataclasses.is_dataclass(cls) or is_typeddict(cls) or issubclass(cls, msgspec.Struct):
        return get_type_hints(cls)
    return {}
