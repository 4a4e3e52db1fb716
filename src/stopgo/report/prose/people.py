"""Whom a name in a report stands for, by what the run has read. The agent's own words prove nothing here."""

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

from stopgo.report.compare import objects_in
from stopgo.report.prose.quantities import ADDRESS
from stopgo.report.trail import Trail
from stopgo.report.words import stems_in, words_of

_ADDRESS = re.compile(ADDRESS)
_FULL_NAME = re.compile(r"(?=\b([A-Z][^\W\d_A-Z]+) (?:[A-Z]\. )?([A-Z][^\W\d_]+)\b)")
_NAMING = stems_in("name title role")
_ADDRESSING = stems_in("email address id mail")
_SIGNATURE_LINES = 6
_LONGEST_ROW = 600
_MOST_TEXT = 2_000_000


class People:
    """Links names to addresses through directory entries, signatures and the usual ways to spell an address."""

    def __init__(self, trail: Trail) -> None:
        self._trail = trail
        self.words_for = cache(self._words_for)

    def is_called(self, address: str, name: str) -> bool:
        return any(set(words_of(name)) <= each for each in self.words_for(address.lower()))

    def shares_a_line(self, address: str, name: str) -> bool:
        """As in a table's row. That may name several people, so it is not enough alone."""
        return any(name in line for line in self._text.splitlines() if address in line and len(line) < _LONGEST_ROW)

    def is_a_person(self, name: str) -> bool:
        """Whether the run has read it as a first and a last name."""
        return " " in name and name in self._text

    def has_a_name(self, address: str) -> bool:
        return address.startswith("#") or len(self.words_for(address.lower())) > 2

    def is_known(self, name: str) -> bool:
        """Whether the run has seen an address for this name."""
        return any(self.is_called(address, name) for address in self._addresses)

    def _words_for(self, address: str) -> list[set[str]]:
        """Each name or title of an address, as its words."""
        local, _, domain = address.partition("@")
        names = [local, *self._listed.get(address, ()), *self._by_spelling.get(re.sub(r"[\W\d_]", "", local), ())]
        return [set(words_of(name)) for name in (*names, domain.rpartition(".")[0])]

    @cached_property
    def _told(self) -> list[Any]:
        """What servers said, to the agent or to the gate."""
        steps = self._trail.steps
        results = [step.result.value for step in steps if step.result and not step.named("Message")]
        looked_up = {id(read.value): read.value for step in steps for each in step.actions[:3] for read in each.reads}
        return [*results, *looked_up.values()]

    @cached_property
    def _text(self) -> str:
        return "\n".join(dict.fromkeys(_texts(self._told)))[:_MOST_TEXT]

    @cached_property
    def _addresses(self) -> set[str]:
        return {address.lower() for address in _ADDRESS.findall(self._text)} | self._listed.keys()

    @cached_property
    def _by_spelling(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for given, family in set(_FULL_NAME.findall(self._text)):
            first, last = "".join(words_of(given)), "".join(words_of(family))
            for spelling in (first + last, first[:1] + last):
                found.setdefault(spelling, set()).add(f"{given} {family}")
        return found

    @cached_property
    def _listed(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for entry in objects_in(self._told):
            fields = {key: value for key, value in entry.items() if isinstance(value, str)}
            names = {value for key, value in fields.items() if _is_one_of(key, _NAMING) and len(value) < 80}
            for key, value in fields.items():
                if names and _is_one_of(key, _ADDRESSING) and "title" not in (fields if "@" not in value else ()):
                    found.setdefault(value.lower(), set()).update(names)
            if (sender := _ADDRESS.search(fields.get("from", ""))) and (
                body := max(fields.values(), key=len, default="")
            ):
                lines = [line for line in body.splitlines() if 0 < len(line.strip()) < 60]
                found.setdefault(sender[0].lower(), set()).update(_signature(lines))
        return found


def _signature(lines: list[str]) -> list[str]:
    """The short lines that end a mail and are no sentences. The first line is the greeting."""
    return [line for line in lines[1:][-_SIGNATURE_LINES:] if not re.search(r"\b[a-z]{3,}\b.*\b[a-z]{3,}\b", line)]


def _is_one_of(key: str, kinds: frozenset[str]) -> bool:
    return not kinds.isdisjoint(stems_in(" ".join(words_of(key)[-1:])))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if " " in value or len(value) < 400:  # Not an encoded attachment.
            yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
