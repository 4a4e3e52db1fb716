"""Whether the values in a form are those of the records that it names."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from stopgo.core.errors import Unclear
from stopgo.office.records import Record
from stopgo.office.templates import AGAIN
from stopgo.office.values import text_of
from stopgo.office.words import Words, phrase_of
from stopgo.parsers.currencies import CODES
from stopgo.parsers.dates import dates
from stopgo.parsers.tokens import mentions


def disagreements(slots: Mapping[str, str], records: Mapping[str, Record]) -> list[str]:
    """The slots such as `invoice.amount` whose text is not the record's value. An empty cell agrees with nothing."""
    wrong = []
    for slot, text in slots.items():
        name, *path = slot.split(".")
        if path and name in records:
            record = records[name]
            if not all(_agrees(each, record.at(path), record) for each in text.split(AGAIN)):
                wrong.append(slot)
    return sorted(wrong)


def says_only_values(slots: Mapping[str, str], record: Record) -> bool:
    """Whether no slot of the record has a word beside its value, as `$900 if Tom agrees` has."""
    for slot, text in slots.items():
        name, *path = slot.split(".")
        if name == record.kind:
            value = record.at(path) if path else record
            spellings = value.names if isinstance(value, Record) else [shown(value)]
            if isinstance(value, date):
                spellings.append(f"{value:%A %a %B %b}")
            allowed = set(phrase_of(" ".join(spellings)))
            if any(word.isalpha() and word not in allowed for word in phrase_of(_without_currency(text))):
                return False
    return True


def shown(value: Any, *, is_money: bool = False, date_order: str | None = None) -> str:
    """A record's value as a form would have it."""
    if isinstance(value, Record):
        return value.key
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    if isinstance(value, date) and date_order:
        return f"{value:%m/%d/%Y}" if date_order == "mdy" else f"{value:%d/%m/%Y}"
    return f"{value:,.2f}" if is_money and isinstance(value, Decimal) and value == round(value, 2) else text_of(value)


def _agrees(text: str, value: Any, record: Record) -> bool:
    if value is None:
        return False
    if isinstance(value, Record):
        return value.exists and value.is_named_in(text)
    if isinstance(value, list):
        return all(_agrees(text, each, record) for each in value)
    if isinstance(value, bool):
        return phrase_of(text) in ([("yes",), ("y",), ("true",)] if value else [("no",), ("n",), ("false",)])
    with suppress(Unclear):  # What can be read in two ways is not the value.
        if isinstance(value, int | Decimal):
            return mentions(text, value)
        if isinstance(value, date):
            day = value.date() if isinstance(value, datetime) else value
            return day in dates(text, order=record.store.converter.calendar.settings.date_order)
        return Words(text).holds(phrase_of(value))
    return False


def _without_currency(text: str) -> str:
    """In capitals only, since `all` and `try` are also codes."""
    return " ".join(word for word in text.split() if word not in CODES)
