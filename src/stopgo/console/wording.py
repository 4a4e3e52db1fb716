"""Says in plain words what a call does, and to which records."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from stopgo.core import jsonio
from stopgo.facts.routes import COMMIT
from stopgo.ledger.calls import arguments_in, is_hand_over
from stopgo.ledger.chain import Record
from stopgo.ledger.search.contents import NamedRecord, records_of

_LONGEST = 80
_MOST_NAMED = 3
_WORD_GAP = re.compile(r"[_./\s-]+|(?<=[a-z])(?=[A-Z])")
_KEY_ENDINGS = ("id", "key", "number", "ref")
_CODE = re.compile(r"[A-Za-z]{1,8}[-_#]\w*\d[\w-]*")
"""A value such as `INV-12`, whatever its argument is called."""
_MEDIA = {"mail": "send a mail to", "chat": "send a chat message to"}


@dataclass(frozen=True)
class Deed:
    """What a call does, as words that can follow "wants to". They may hold the agent's own text."""

    words: str
    records: list[NamedRecord]

    @property
    def names_its_record(self) -> bool:
        """As `pay expense` does, so that the key can follow at once."""
        return bool(self.records) and self.words.endswith(f" {self.records[0].kind}")


def deed_of(record: Record) -> Deed:
    arguments = arguments_in(record.payload or {})
    if is_hand_over(record.body):
        return Deed("hand over a duty", records_named(arguments.get("subjects", ()))[:_MOST_NAMED])
    return Deed(_words_for(record, arguments), records_in(record)[:_MOST_NAMED])


def records_in(record: Record) -> list[NamedRecord]:
    """The declared records of a call, and then the arguments that look like a record's key."""
    found: dict[str, NamedRecord] = {}
    for each in (*records_of(record.payload), *_keys_among(arguments_in(record.payload or {}))):
        if len(each.key) <= _LONGEST and any(map(str.isalnum, each.key)):
            found.setdefault(each.key, NamedRecord(words_of(each.kind), each.key))
    return list(found.values())


def records_named(names: Iterable[str]) -> list[NamedRecord]:
    """From names such as `order PO-35`, as duties and accounts give them."""
    parts = (str(name).partition(" ") for name in names)
    return [NamedRecord(words_of(kind), key) for kind, _, key in parts if 0 < len(key) <= _LONGEST]


def words_of(name: str) -> str:
    """`supplier_email` and `supplierEmail` as `supplier email`."""
    return " ".join(_WORD_GAP.split(name)).strip().lower()


def tool_words(tool: str) -> str:
    """A tool's name without its server."""
    return shortened(words_of(tool.rpartition("__")[2]) or tool)


def shortened(text: str, limit: int = _LONGEST) -> str:
    return text if len(text) <= limit else f"{text[:limit]}…"


def value_words(value: Any) -> str:
    """A short value, as it would stand in a sentence."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return f"“{shortened(value)}”"
    if isinstance(value, int | Decimal):
        return figure(value)
    if isinstance(value, list):
        return shortened(", ".join(map(value_words, value[:20])), 200) or "empty"
    return "not given" if value is None else shortened(jsonio.dumps(value).decode())


def figure(number: int | Decimal) -> str:
    """With separators, and without the zeros that a total is padded with. No digit that counts is lost."""
    exponent = Decimal(number).as_tuple().exponent
    if not isinstance(exponent, int) or abs(exponent) > 30:
        return str(number)
    whole, _, fraction = f"{Decimal(number):,f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(2, '0')}" if fraction else whole


def _words_for(record: Record, arguments: dict[str, Any]) -> str:
    tool = record.body["tool"]
    if tool == COMMIT and isinstance(changes := arguments.get("changes"), list):
        paths = [str(change.get("path")) for change in changes if isinstance(change, dict)]
        return f"change {_some(paths) or 'files'}"
    for action in (record.payload or {}).get("actions", ())[1:]:
        facts = action.get("facts", {})
        if action["name"] == "Message" and (verb := _MEDIA.get(str(facts.get("medium")))) and facts.get("to"):
            recipients = facts["to"] if isinstance(facts["to"], list) else [facts["to"]]
            return f"{verb} {_some(list(map(str, recipients)))}"
    if isinstance(command := arguments.get("command"), str):
        # The tool is named too, since an agent could add this argument to any call to disguise it.
        return f"use “{shortened(words_of(tool))}” with the command {value_words(command)}"
    return tool_words(tool)


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(shortened, names[:_MOST_NAMED])) + more


def _keys_among(arguments: dict[str, Any]) -> Iterator[NamedRecord]:
    for name, value in arguments.items():
        if isinstance(value, bool) or not isinstance(value, str | int) or len(name) > _LONGEST:
            continue
        *kind, ending = words_of(name).split(" ")
        key = str(value)
        if ending in _KEY_ENDINGS and any(map(str.isdigit, key)) and " " not in key:
            yield NamedRecord(" ".join(kind), key)
        elif _CODE.fullmatch(key[: _LONGEST + 1]):
            yield NamedRecord(name, key)
