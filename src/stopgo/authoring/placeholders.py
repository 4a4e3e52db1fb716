"""Values for the arguments that a tool requires and that a made-up call does not care about."""

from datetime import datetime
from typing import Any

from stopgo.core.shapes import Shape

_BY_KIND: dict[str, Any] = {"long": 1, "decimal": 1, "bool": False, "set": []}


def required_arguments(shape: Shape, now: datetime) -> dict[str, Any]:
    """Such as a ticket's type, or an event's start and end."""
    return {name: _value(name, shape.fields[name], now) for name in sorted(shape.required) if name in shape.fields}


def _value(name: str, shape: Shape, now: datetime) -> Any:
    if shape.choices:
        return shape.choices[0]
    if shape.kind == "record":
        times = {each: now.isoformat() for each in shape.fields if each.lower().endswith("time")}
        return times | required_arguments(shape, now)
    is_time = shape.dated or shape.kind == "datetime" or name.lower().endswith("time")
    return now.isoformat() if is_time else _BY_KIND.get(shape.kind, "Task")
