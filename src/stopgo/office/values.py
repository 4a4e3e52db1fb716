"""From a cell, or a value in JSON, to the type that its field declares. What does not fit is `Unclear`."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import Unclear
from stopgo.core.text import brief
from stopgo.office.calendar import WEEKDAYS, Calendar
from stopgo.office.settings import Field
from stopgo.office.words import matches_of
from stopgo.parsers.addresses import addresses
from stopgo.parsers.dates import dates, moment
from stopgo.parsers.money import money

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT")
_INDEX = re.compile(r"-?[0-9]{1,9}")
_BOOLEANS = {"true": True, "yes": True, "y": True, "1": True, "false": False, "no": False, "n": False, "0": False}


def text_of(value: Any) -> str:
    """A value as people write it. A whole number has no decimals, and a date at midnight has no time."""
    if isinstance(value, datetime) and value.time() == time() and value.tzinfo is None:
        return value.date().isoformat()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return f"{value.to_integral_value() if value == value.to_integral_value() else value:f}"
    if isinstance(value, Mapping | list):
        return jsonio.dumps(value).decode()
    return "" if value is None else " ".join(str(value).split())


def texts_in(value: Any, *, numbers: bool = False) -> Iterator[str]:
    """Every text in JSON, however deep. With `numbers`, those too."""
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from texts_in(item, numbers=numbers)
    elif isinstance(value, str) or (numbers and jsonio.is_number(value)):
        yield str(value)


def calculated(operation: str, operands: Sequence[Any]) -> Decimal | None:
    """None if an operand is empty. One date minus another is a number of days."""
    if any(each is None for each in operands):
        return None
    if operation == "minus" and len(operands) == 2 and all(type(each) is date for each in operands):
        return Decimal((operands[0] - operands[1]).days)
    if not all(map(jsonio.is_number, operands)):
        raise Unclear(f"`{operation}` needs numbers")
    first, *rest = map(Decimal, operands)
    if operation == "times":
        return math.prod(rest, start=first)
    if operation == "percent":
        if not sum(rest):
            raise Unclear("it is a percentage of zero")
        return first * 100 / sum(rest)
    return first + sum(rest) if operation == "plus" else first - sum(rest)


def at_path(value: Any, path: str) -> Any:
    """What stands at a dotted path in JSON, or None. With a `*` for each item or member, it gives a list."""
    steps = [step for step in path.split(".") if step]
    found = list(_below(value, steps))
    return found if "*" in steps else next(iter(found), None)


def _below(value: Any, steps: list[str]) -> Iterator[Any]:
    if not steps:
        yield value
    elif steps[0] == "*" and isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _below(item, steps[1:])
    elif isinstance(value, Mapping) and steps[0] in value:
        yield from _below(value[steps[0]], steps[1:])
    elif isinstance(value, list) and _INDEX.fullmatch(steps[0]) and -len(value) <= int(steps[0]) < len(value):
        yield from _below(value[int(steps[0])], steps[1:])


class Converter:
    """Reads values by the company's calendar and time zone."""

    def __init__(self, calendar: Calendar, zone: tzinfo) -> None:
        self.calendar = calendar
        self._zone = zone

    def items(self, field: Field, raw: Any) -> list[Any]:
        """The values that are there, before they are typed."""
        if field.type == "length" and not (field.pattern or field.split):
            if not isinstance(raw, list | Mapping | None):
                raise Unclear(f"{brief(text_of(raw), 60)} is not a list")
            return list(raw or ())
        items = raw if isinstance(raw, list) and field.is_set else [raw]
        if field.pattern:
            items = [part for item in items if item is not None for part in matches_of(field.pattern, _source(item))]
        if field.split:
            items = [part for item in items if item is not None for part in _source(item).split(field.split)]
        present = [item for item in items if text_of(item)]
        return present if present or field.empty is None else [field.empty]

    def typed(self, kind: str, raw: Any) -> Any:
        """For the two types that count days, this gives the date."""
        if kind == "text":
            return text_of(raw)
        if isinstance(raw, Mapping | list):
            raise Unclear(f"{brief(raw, 60)} is not one value")
        if kind == "address":
            return _only(sorted(addresses(text_of(raw))), raw, "one address")
        if kind == "boolean":
            return _only([value for word, value in _BOOLEANS.items() if word == text_of(raw).lower()], raw, "yes or no")
        if kind in ("money", "number", "integer"):
            return self._number(kind, raw)
        if kind in ("time", "clock"):
            at = self._time(raw)
            return at if kind == "time" else int(f"{at.astimezone(self._zone):%H%M}")
        day = self._date(raw)
        if kind == "weekday":
            return WEEKDAYS[day.weekday()]
        return self.calendar.is_business_day(day) if kind == "is business day" else day

    def _number(self, kind: str, raw: Any) -> Decimal | int:
        if jsonio.is_number(raw):
            number = Decimal(raw)
        elif isinstance(raw, str):
            # A bare number is read as an amount is, with its separators. Words beside it need a currency.
            amounts = money(f"USD {raw.strip()}") if _is_bare(raw) else []
            number = _only(amounts or (money(raw) if kind == "money" else []), raw, "one number")
        else:
            raise Unclear(f"{brief(text_of(raw), 60)} is not a number")
        if kind == "integer" and number != number.to_integral_value():
            raise Unclear(f"{number} is not a whole number")
        return int(number) if kind == "integer" else number

    def _date(self, raw: Any) -> date:
        if isinstance(raw, datetime):
            return (raw.astimezone(self._zone) if raw.tzinfo else raw).date()
        if isinstance(raw, date):
            return raw
        if _TIMESTAMP.match(text_of(raw)):
            return moment(text_of(raw), self._zone).astimezone(self._zone).date()
        found: date = _only(dates(text_of(raw), order=self.calendar.settings.date_order), raw, "one date")
        return found

    def _time(self, raw: Any) -> datetime:
        if isinstance(raw, date):
            full = raw if isinstance(raw, datetime) else datetime.combine(raw, time())
            return full if full.tzinfo else full.replace(tzinfo=self._zone)
        return moment(text_of(raw), self._zone)


def _source(item: Any) -> str:
    return item if isinstance(item, str) else text_of(item)


def _is_bare(text: str) -> bool:
    return not text.strip(" \u00a0\u2212+-0123456789.,'")


def _only(found: list[Any], raw: Any, wanted: str) -> Any:
    if len(set(found)) != 1:
        raise Unclear(f"{brief(text_of(raw), 60)} is not {wanted}")
    return found[0]
