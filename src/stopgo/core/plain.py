"""Python objects as plain JSON values, so that rules and the ledger see one form."""

import dataclasses
import math
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import msgspec

from stopgo.core.jsonio import MAX_DEPTH, BadJson, canonical

_JUST_STR = frozenset({str})


def plain(value: Any, depth: int = 0) -> Any:
    """A deep copy made of JSON values only. Raises BadJson for what has no faithful JSON form."""
    if depth > MAX_DEPTH:
        raise BadJson(f"the value is nested more than {MAX_DEPTH} levels deep")
    kind = type(value)
    # The fast paths, for the most common types. An integer of over 1023 bits would be infinity as a double.
    if kind is str or (kind is int and value.bit_length() <= 1023):
        return value
    if kind is dict and depth < MAX_DEPTH and _JUST_STR.issuperset(map(type, value)):
        return {key: item if type(item) is str else plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, Enum):
        return plain(value.value, depth + 1)
    if value is None or isinstance(value, bool):
        return value
    # Use the base class's own method, since a subclass could print one value and hold another.
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        if value.bit_length() > 1023:
            raise BadJson("an integer is out of range")
        return int.__int__(value)
    if isinstance(value, float | Decimal):
        number = Decimal(float.__repr__(value)) if isinstance(value, float) else value
        if not number.is_finite() or math.isinf(number):
            raise BadJson(f"{number} is not a finite number")
        return number
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise BadJson("an object has a key that is not a string")
        return {str.__str__(key): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, depth + 1) for item in value), key=canonical)
    if isinstance(value, date | datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return msgspec.to_builtins(timedelta(value.days, value.seconds, value.microseconds))  # ISO 8601
    if isinstance(value, UUID) or hasattr(value, "__fspath__"):
        return str(value)
    return plain(_fields(value), depth)


def _fields(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.asdict(value)
    if hasattr(type(value), "model_fields"):  # pydantic, without importing it
        return dict(value)
    raise BadJson(f"a {type(value).__name__} has no JSON form")
