"""The built-in action for a sensitive argument. Its fields are public API: docs/provenance.md describes each."""

from typing import Literal

from stopgo.facts.actions import action
from stopgo.facts.declared import collecting
from stopgo.facts.origin.sightings import Origin

Role = Literal["destination", "target", "link"]

with collecting():

    @action
    class Flow:
        """A call sends something to a value, acts on it, or passes it on as a link."""

        tool: str
        role: Role
        argument: str
        value: str
        origin: Origin
        has_read: set[str]
        outside: bool
        carries: set[str]
        detected: set[str]
        sent_to_before: bool
