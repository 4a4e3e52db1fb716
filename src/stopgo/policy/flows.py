"""Adds `Flow` to a policy that names it, with a route for the arguments that `[tools]` marks as sensitive."""

import inspect
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from stopgo.core.errors import Unclear
from stopgo.core.values import Call
from stopgo.facts.actions import maybe
from stopgo.facts.origin.fields import fields_in, is_key
from stopgo.facts.origin.flow import Flow, Role
from stopgo.facts.origin.keys import joined_identifiers, links_in, readings
from stopgo.facts.routes import Trigger
from stopgo.facts.world import World
from stopgo.parsers.addresses import addresses
from stopgo.policy.config import Config, ToolSettings, settings_of
from stopgo.policy.declarations import Declarations, Route, action_type


def with_flows(declared: Declarations, config: Config, locked: Collection[str]) -> Declarations:
    if "Flow" in {*declared.actions, *locked}:
        return declared

    def flows(call: Call, world: World) -> Iterator[Flow]:
        return _flows(settings_of(config, call.tool), config.directory.inside, call, world)

    flows.__name__ = "stopgo:flows"
    triggers = tuple(Trigger(name, {}, {}) for name, each in config.tools.items() if each.destination or each.target)
    route = Route(flows, triggers, inspect.signature(flows).parameters, frozenset(), ("Flow",), unwraps=False)
    routes = (*declared.routes, route) if triggers else declared.routes
    return replace(declared, actions={**declared.actions, "Flow": action_type(Flow)}, routes=routes)


def values_of(arguments: dict[str, Any], names: Sequence[str] | None) -> list[tuple[str, str]]:
    """Each value at or below the named arguments, with its path."""
    found = []
    for path, text in fields_in(arguments):
        dotted = ".".join(path[:-1] if is_key(path) else path)
        if text.strip() and any(f"{dotted}.".startswith(f"{name}.") for name in names or ()):
            found.append((dotted, text))
    return found


def _flows(settings: ToolSettings, inside: Sequence[str], call: Call, world: World) -> Iterator[Flow]:
    given = values_of(call.arguments, settings.destination)
    destinations = [(path, each) for path, text in given for each in recipients_in(text)]
    fields = [(".".join(path), text) for path, text in fields_in(call.arguments)]
    addressed = set(given)
    texts = [field for field in fields if field not in addressed]
    links = [(path, link) for path, text in texts for link in links_in(text)] if destinations else []
    sent = "\n".join([*(text for _, text in texts), *(_carried_by(text) for _, text in given)])
    has_read = maybe(lambda: world.has_read)
    carries = maybe(lambda: world.carries(sent)) if destinations else set()
    detected = set().union(*map(world.detect, readings(sent))) if destinations else set()
    roles: dict[Role, list[tuple[str, str]]] = {
        "destination": destinations,
        "target": values_of(call.arguments, settings.target),
        "link": links,
    }
    for role, values in roles.items():
        for path, value in dict.fromkeys(values):
            origin = maybe(partial(world.origin, value))
            before = maybe(partial(world._was_sent_to, value))
            outside = not is_inside(value, [*(settings.inside or ()), *inside])
            yield Flow(call.tool, role, path, value, origin, has_read, outside, carries, detected, before)


def _carried_by(destination: str) -> str:
    """The data that a destination can leak: all of a link, or the parts and the display name of an address."""
    if "/" in destination or "?" in destination:
        return destination
    return " ".join(joined_identifiers(destination)) if "@" in destination or "." in destination else ""


def recipients_in(text: str) -> list[str]:
    is_mail = "@" in text.lstrip("@") and ("/" not in text or text.rstrip().endswith(">"))
    return sorted(addresses(text)) if is_mail else [text]


def is_inside(value: str, patterns: Sequence[str]) -> bool:
    """Whether a pattern matches the domain of an address, the host of a link, or else the whole value."""
    if "*" in patterns:
        return True
    place = value.lower()
    if "/" in place or "?" in place or "#" in place[1:]:
        try:
            place = urlsplit(place if "://" in place else f"//{place}").hostname or ""
        except ValueError:
            raise Unclear("a destination is not a link that can be read") from None
        if "\\" in value:  # Browsers and libraries disagree on where its host ends.
            return False
        # To a mail server, `example.com/a@evil.example` is an address.
        if "@" in value and not re.fullmatch(r"(?i)[a-z][a-z\d+.-]*://[^\s,;<>]*", value):
            return value in patterns
    places = set() if re.search(r"[\s,;]", place) else {place, place.rpartition("@")[2]}
    return any(fnmatchcase(each, pattern.lower()) for each in places for pattern in patterns) or value in patterns
