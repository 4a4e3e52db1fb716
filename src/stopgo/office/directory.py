"""Who is inside the company, and who or what a name in the policy stands for."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property

from stopgo.core.errors import Unknown
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Person
from stopgo.facts.world import World
from stopgo.office.records import Record, Values
from stopgo.office.settings import DirectorySettings
from stopgo.office.tables import SLOT
from stopgo.office.values import text_of
from stopgo.office.words import phrase_of

BUILT_IN = ("inside", "outside", "*")
NOT = "not:"
_ATTRIBUTES = ("title:", "name:")


def is_literal(name: str) -> bool:
    """Whether it needs no group: an address, a channel, a title, a person's name or a record's field."""
    return "@" in name or name.startswith(("#", *_ATTRIBUTES)) or bool(SLOT.fullmatch(name)) or name in BUILT_IN


class Directory:
    """Tells whether a recipient or an author, given as an address or a `#channel`, is among some names."""

    def __init__(self, settings: DirectorySettings, services: Sequence[Service], world: World) -> None:
        self.settings = settings
        self._services = services
        self._world = world
        self.authors: dict[str, Person] = {}
        """By address, the people whom a chat or ticket server has named as authors."""
        self.visibility: dict[str, str] = {}
        """That of the channel which is written to. One that is not known raises Unknown when it is compared."""

    def is_inside(self, who: str) -> bool:
        if who.startswith("#"):
            return self.visibility.get(who) != "shared"
        places = (who.lower(), who.lower().rpartition("@")[2])
        return any(fnmatchcase(place, each.lower()) for place in places for each in self.settings.inside)

    def includes(self, names: Sequence[str], who: str, fields: Values | None = None) -> bool:
        """`fields` is where a name such as `{invoice.approver}` is read."""
        wanted = [name for name in names if not name.startswith(NOT)]
        excepted = [name.removeprefix(NOT) for name in names if name.startswith(NOT)]
        if not any(self._is(name, who, fields) for name in wanted):
            return False
        return not any(self._is(name, who, fields) for name in excepted)

    def person(self, address: str) -> Person:
        """From the servers' own directories. The name that a mail's sender gives counts for nothing."""
        found = self.authors.get(address.lower()) or self._people.get(address.lower())
        if found is None and not self._people and (self.is_inside(address) or not self.settings.inside):
            raise Unknown(f"no server lists people, so the name and title of {address} cannot be had")
        return found or Person(address=address)

    def _is(self, name: str, who: str, fields: Values | None) -> bool:
        if name in self.settings.groups:
            return self.includes(self.settings.groups[name], who, fields)
        if name in BUILT_IN:
            return name == "*" or self.is_inside(who) == (name == "inside")
        if slot := SLOT.fullmatch(name):
            return fields is not None and self._is_value(fields.at(slot[1].split(".")), who)
        if name.startswith(_ATTRIBUTES):
            attribute, _, wanted = name.partition(":")
            given = "" if who.startswith("#") else getattr(self.person(who), attribute)
            return bool(given) and fnmatchcase(" ".join(given.lower().split()), wanted.strip().lower())
        return fnmatchcase(who.lower(), name.lower())

    def _is_value(self, value: object, who: str) -> bool:
        """A field may hold an address, a channel, a person's name, several of those, or a link to a record."""
        if isinstance(value, Record | list):
            return any(self._is_value(each, who) for each in (value.names if isinstance(value, Record) else value))
        text = text_of(value)
        if "@" in text or who.startswith("#") or not phrase_of(text):
            return text.lower() == who.lower()
        return phrase_of(text) == phrase_of(self.person(who).name)

    @cached_property
    def _people(self) -> dict[str, Person]:
        # A mailbox's contacts are no directory: the agent can edit them.
        services = [service for service in self._services if service.medium != "mail"]
        people = (person for service in services for person in service.people(self._world))
        return {person.address.lower(): person for person in people if person.address}
