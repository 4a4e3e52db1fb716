"""Converts facts to a Cedar context. Only what the rules read is converted, and only by its declared type.

This keeps keys that the agent chose away from Cedar, which gives `__entity` and `__extn` a special meaning.
"""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Any

import msgspec

from stopgo.core.jsonio import has_surrogate, is_number, numeral
from stopgo.core.rules import Use
from stopgo.core.shapes import ANY, KIND_NAMES, PLAIN_TYPES, Path, Shape, fold
from stopgo.core.values import MissingValue

LONG_RANGE = range(-(2**63), 2**63)
MAX_INEXACT = 8
"""Cedar's decimals have four places. A number with more is judged rounded both ways, which doubles the work."""

_PLACE = Decimal("0.0001")
_LARGEST_DECIMAL = Decimal("922337203685477.5807")
_EXACT = Context(prec=40)
_MILLISECOND = timedelta(milliseconds=1)
_LEFT_OUT: Any = object()

Wanted = dict[str, "Wanted"] | None
"""The keys to convert, as a tree. None stands for all the keys at that level and below."""


def wanted_by(uses: Iterable[Use]) -> Wanted:
    """The smallest tree of keys that holds everything these uses read."""
    root: dict[str, Any] = {"": {}}  # The extra level lets a use of `context` itself replace the whole tree.
    for use in uses:
        parent, key = root, ""
        for name in use.path:
            if parent[key] is None:
                break
            parent, key = parent[key], name
            parent.setdefault(key, {})
        else:
            if use.how == "value":
                parent[key] = None
    wanted: Wanted = root[""]
    return wanted


def relaxed(shape: Shape, wanted: Wanted) -> Shape:
    """The shape with only the wanted fields checked. Any other may be absent, or hold any value."""
    if wanted is None or shape.kind != "record" or shape.options:
        return shape
    fields = {
        name: relaxed(field, wanted[name]) if name in wanted else msgspec.structs.replace(ANY, default=field.default)
        for name, field in shape.fields.items()
    }
    # A key that the schema does not list could be another name for one that is read.
    closed = shape.closed and bool(wanted)
    return msgspec.structs.replace(shape, fields=fields, required=shape.required & wanted.keys(), closed=closed)


class CedarContext:
    """The facts of one action in Cedar's JSON form, and the paths whose values are missing or unusable.

    A number with more than four places is inexact. The nth such number is rounded up if bit n of `round_up` is set,
    and down otherwise.
    """

    def __init__(self, shape: Shape, values: dict[str, Any], wanted: Wanted, round_up: int = 0) -> None:
        self.gaps: dict[Path, MissingValue] = {}
        self.inexact = 0
        self._round_up = round_up
        self.context: dict[str, Any] = self._convert(shape, values, wanted, ())

    def gap_under(self, use: Use) -> tuple[Path, MissingValue] | None:
        """A missing value that this use needs: one on its path, or one inside a value that it reads whole."""
        for path, gap in self.gaps.items():
            is_on_path = use.path[: len(path)] == path
            if is_on_path or (use.how == "value" and path[: len(use.path)] == use.path):
                return path, gap
        return None

    def _convert(self, shape: Shape, value: Any, wanted: Wanted, path: Path) -> Any:
        if value is None:
            return _LEFT_OUT
        converted: Any
        if isinstance(value, MissingValue):
            converted = value
        elif shape.kind == "record" and isinstance(value, dict):
            converted = self._record(shape, value, wanted, path)
        elif shape.kind == "set" and isinstance(value, list):
            converted = [self._convert(shape.item or ANY, item, wanted, path) for item in value]
            if any(item is _LEFT_OUT for item in converted) or self.gap_under(Use(path, "value")):
                converted = self.gaps.get(path, MissingValue("holds a null or a value that rules cannot compare"))
        elif shape.kind == "any":
            # A value with no type can only be tested with `has`, so any placeholder will do.
            converted = True if wanted is not None else MissingValue("has no type that rules can compare")
        else:
            converted = self._scalar(shape, value)
        if isinstance(converted, MissingValue):
            self.gaps[path] = converted
            return _LEFT_OUT
        return converted

    def _record(self, shape: Shape, value: dict[str, Any], wanted: Wanted, path: Path) -> Any:
        if wanted is None and not value.keys() <= shape.fields.keys():
            # Dropping the other keys would make unequal records equal. Fields can still be read.
            self.gaps[(*path, "*")] = MissingValue("stands for keys that the schema does not list")
        record = {}
        for name in shape.fields if wanted is None else wanted:
            if name not in shape.fields:
                continue
            item: Any = value.get(name)
            kind = type(item)
            # The fast path: an ASCII string, a small integer or a bool needs no conversion.
            if kind is PLAIN_TYPES.get(shape.fields[name].kind) and (
                item.isascii() if kind is str else item in LONG_RANGE
            ):
                record[name] = item
                continue
            if name not in value and any(fold(key) == fold(name) for key in value if key not in shape.fields):
                self.gaps[(*path, name)] = MissingValue("is spelt in another case", broken=True)
                continue
            below = None if wanted is None else wanted[name]
            converted = self._convert(shape.fields[name], item, below, (*path, name))
            if converted is not _LEFT_OUT:
                record[name] = converted
        return record

    def _scalar(self, shape: Shape, value: Any) -> Any:
        if shape.options and shape.kind in ("long", "decimal") and isinstance(value, str):
            value = numeral(value)  # The schema allows a number to be sent as a string.
        match shape.kind:
            case "string" if isinstance(value, str) and not has_surrogate(value):
                return value
            case "bool" if isinstance(value, bool):
                return value
            case "long" if is_number(value) and value == int(value):
                return int(value) if int(value) in LONG_RANGE else MissingValue("is out of range", broken=True)
            case "decimal" if is_number(value):
                return self._decimal(Decimal(value))
            case "datetime" if isinstance(value, str):
                return _datetime(value)
            case "duration" if isinstance(value, str):
                with suppress(msgspec.ValidationError):
                    return _extension("duration", f"{msgspec.convert(value, timedelta) // _MILLISECOND}ms")
        return MissingValue(f"is not {KIND_NAMES[shape.kind]}", broken=True)

    def _decimal(self, number: Decimal) -> Any:
        if number.copy_abs() > _LARGEST_DECIMAL:
            return MissingValue("is out of range", broken=True)
        rounded = number.quantize(_PLACE, ROUND_FLOOR, _EXACT)
        if rounded != number:
            if self.inexact == MAX_INEXACT:
                return MissingValue(f"is one of over {MAX_INEXACT} numbers with more than four places", broken=True)
            if (self._round_up >> self.inexact) & 1:
                rounded = number.quantize(_PLACE, ROUND_CEILING, _EXACT)
            self.inexact += 1
        return _extension("decimal", f"{rounded:f}")


def _datetime(text: str) -> Any:
    try:
        if len(text) == len("2000-01-01"):
            return _extension("datetime", date.fromisoformat(text).isoformat())
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is None:
            return MissingValue("has no time zone", broken=True)
        utc = moment.astimezone(UTC).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError):
        return MissingValue("is not an ISO 8601 date or time", broken=True)
    return _extension("datetime", utc.replace("+00:00", "Z"))


def _extension(function: str, text: str) -> dict[str, Any]:
    return {"__extn": {"fn": function, "arg": text}}


def length_shape(shape: Shape) -> Shape | None:
    """The type of `context.length`: an integer for each list, since a Cedar set has no size."""
    if shape.kind == "set":
        return Shape("long", nullable=True)
    fields = {name: found for name, field in shape.fields.items() if (found := length_shape(field))}
    return Shape("record", nullable=True, fields=fields) if fields else None


def lengths(shape: Shape, value: Any) -> Any:
    """The value of `context.length`, given its type."""
    if value is None or isinstance(value, MissingValue):
        return value
    if shape.kind == "long":
        return len(value) if isinstance(value, list) else MissingValue("is not a list", broken=True)
    if not isinstance(value, dict):
        return MissingValue("is not an object", broken=True)
    return {name: lengths(field, value.get(name)) for name, field in shape.fields.items()}
