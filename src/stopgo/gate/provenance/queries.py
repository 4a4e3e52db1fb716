"""Where a value came from, what a text carries, and what a call hands on to later runs.

1. What the user said, or the operator gave as the task, is the user's.
2. A trusted field vouches for a value only if the call was not given it, and no agent had stored it before.
3. Else it is untrusted if a result held it, and from nowhere if none did.
"""

import posixpath
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any, TypeVar

from stopgo.core.errors import Unknown
from stopgo.core.values import Action, Decision
from stopgo.facts.origin import keys, respelling
from stopgo.facts.origin.fields import fields_in, is_a_value, is_key
from stopgo.facts.origin.sightings import Origin, Seen
from stopgo.gate.provenance.index import Position, ProvenanceIndex, index_of
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy

Value = str | int | Decimal
Trace = dict[str, Any]
T = TypeVar("T")
_MAX_PLANTED = 200
_LONGEST_PLANTED = 300


class ProvenanceQueries:
    """The questions that routes and the gate ask about one run's values."""

    def __init__(self, policy: Policy, ledger: Ledger, run: str) -> None:
        self._policy, self._ledger, self._run = policy, ledger, run
        self._lineage = ledger.lineage

    def origin(self, value: Value) -> tuple[Origin | None, Trace]:
        """None if it may be the user's, on a host that does not show the user's messages."""
        return self._ask(lambda index: self._origin(index, value))

    def has_read(self) -> dict[str, Trace]:
        return self._ask(lambda index: {label: _trace(index, first) for label, first in index.labels.items()})

    def carries(self, text: str) -> dict[str, Trace]:
        """The labels of the sources that the text draws on. What the user typed is the user's to send."""
        return self._ask(lambda index: _carries(index, text))

    def was_sent_to(self, value: str) -> bool:
        return self._ask(lambda index: index.first(Seen.SENT_TO, [keys.key_of(value)]) is not None)

    def untrusted_values(self, decision: Decision) -> list[str]:
        """The values that a write would store although neither the user nor a trusted field gave them."""
        with suppress(Unknown):
            if "untrusted" not in self.has_read():  # Then no outsider can have chosen a value.
                return []
        values = {
            text
            for path, text in fields_in(decision.call.arguments)
            if not is_key(path) and 3 < len(text) < _LONGEST_PLANTED
        }
        values |= {token for text in values if is_a_value(text) for token in keys.tokens_in(text) if "@" in token}
        found = []
        for number, value in enumerate(sorted(values)):
            try:
                vouched = number < _MAX_PLANTED and self.origin(value)[0] in ("user", "trusted")
            except Unknown:
                vouched = False
            if not vouched:
                found.append(keys.key_of(value))
        return found

    def _was_reviewed(self, decision: Decision) -> bool:
        """A shared ticket does not count: its reviewer saw one value, and not this call's others."""
        found = map(self._ledger.tickets.find, filter(None, (decision.ticket, *decision.grants)))
        return any(ticket is None or ticket.terms.per is None for ticket in found)

    def propagate_labels(self, decision: Decision, actions: Sequence[Action], untrusted_values: Sequence[str]) -> None:
        """Record what the call stores, and link the run to the writers of the files that it reads.

        Call it in the transaction that lets the call run. Values that a person approved do not count as planted.
        """
        if decision.permitted and untrusted_values and not self._was_reviewed(decision):
            self._lineage.plant(untrusted_values, decision.id)
        files = [
            (action.name, action.facts.get("path")) for action in actions if action.name in ("ReadFile", "WriteFile")
        ]
        if argument := self._policy.settings_for(decision.call.tool).file:
            kind = "WriteFile" if self._policy.writes(decision.call.tool) else "ReadFile"
            files.append((kind, decision.call.arguments.get(argument)))
        call = self._ledger.calls.get(decision.id) if files else None
        cwd = (call.record.payload or {}).get("cwd") if call else None
        for kind, given in files:
            for path in _spellings(given, cwd):
                if kind == "WriteFile":
                    self._lineage.wrote(path, self._run, self._ledger.chain.length(self._run) - 1)
                else:
                    self._link_to_writers(path, decision.id)

    def _link_to_writers(self, path: str, call: str) -> None:
        for writer, upto in self._lineage.writers_of(path):
            if writer != self._run:
                self._lineage.link(self._run, writer, "file", call=call, path=path, upto=upto)

    def _ask(self, question: Callable[[ProvenanceIndex], T]) -> T:
        return index_of(self._policy, self._ledger, self._run).ask(question)

    def _origin(self, index: ProvenanceIndex, value: Value) -> tuple[Origin | None, Trace]:
        if any(map(index.user_said, keys.ways_to_say(value))):
            return "user", {}
        key, ways = keys.key_of(value), keys.needed_keys(value)
        trusted, written = index.first(Seen.TRUSTED, [key]), None
        if trusted:
            writes = [index.all_of(Seen.WRITTEN, way) for way in ways]
            planter = self._lineage.planter_of(key)
            written = _earliest([*writes, Position(planter[0]) if planter else None])
            if written is None or written.record >= trusted.record:
                return "trusted", _trace(index, trusted)
        seen = _earliest([index.all_of(Seen.UNTRUSTED, way) for way in ways]) or trusted
        trace = _trace(index, seen) if seen else {}
        if written:
            trace["written_by"] = index.sighting(written).call
        if not any(map(self._ledger.runs.hears_user, index.users_runs)):
            return None, trace
        return "untrusted" if seen else "nowhere", trace


def _carries(index: ProvenanceIndex, text: str) -> dict[str, Trace]:
    telling, found = keys.sent_keys(text), {}
    if Seen.CONFIDENTIAL in index.labels:
        spellings = telling | keys.short_phrases(text) | respelling.respelt_keys(text)
        found[Seen.CONFIDENTIAL] = index.first(Seen.CONFIDENTIAL, spellings, unless_typed=True)
    found[Seen.UNTRUSTED] = index.first(Seen.UNTRUSTED, telling, unless_typed=True)
    return {label.value: _trace(index, first) for label, first in found.items() if first}


def _spellings(path: Any, cwd: str | None) -> list[str]:
    """A relative path may start at the agent's folder, or at a server's own."""
    paths = [text for _, text in fields_in(path)]
    return list(
        dict.fromkeys(posixpath.normpath(posixpath.join(root, each)) for each in paths for root in ("", cwd or ""))
    )


def _earliest(positions: list[Position | None]) -> Position | None:
    return min(filter(None, positions), default=None)


def _trace(index: ProvenanceIndex, position: Position) -> Trace:
    sighting = index.sighting(position)
    return {**sighting._asdict(), "links": index.links_from(sighting.run)}
