"""Where a value came from, what a text carries, and what a call hands on to later runs.

1. What the user said, or the operator gave as the task, is the user's.
2. A trusted field vouches for a value only if the call was not given it, and no agent had stored it before.
3. Else it is untrusted if a result held it, and from nowhere if none did.
"""

import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal
from typing import Any

from stopgo.core.errors import Unknown
from stopgo.core.values import Action, Decision
from stopgo.facts.origin import keys, respelling
from stopgo.facts.origin.fields import fields_in, is_a_value, is_key
from stopgo.facts.origin.sightings import Origin, Seen, Sighting
from stopgo.gate.provenance.index import ProvenanceIndex, index_of
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy

Value = str | int | Decimal
Trace = dict[str, Any]
_MAX_PLANTED = 200
_LONGEST_PLANTED = 300


class ProvenanceQueries:
    def __init__(self, policy: Policy, ledger: Ledger, run: str) -> None:
        self._policy, self._ledger, self._run = policy, ledger, run
        self._lineage = ledger.lineage

    def origin(self, value: Value) -> tuple[Origin | None, Trace]:
        """None if it may be the user's, on a host that does not show the user's messages."""
        with self._memory() as memory:
            if any(keys.is_said(value, said) for said in memory.said):
                return "user", {}
            key, ways = keys.key_of(value), keys.needed_keys(value)
            trusted = memory.seen.first(Seen.TRUSTED, [key])
            written = _earliest([memory.seen.all_of(Seen.WRITTEN, way) for way in ways])
            if trusted and (planter := self._lineage.planter_of(key)):
                written = _earliest([written, Sighting(*planter, "")])
            if trusted and not (written and written.record < trusted.record):
                return "trusted", _trace(memory, trusted)
            seen = _earliest([memory.seen.all_of(Seen.UNTRUSTED, way) for way in ways]) or trusted
            trace = _trace(memory, seen) | ({"written_by": written.call} if trusted and written else {})
            heard = any(self._ledger.runs.hears_user(run) for run in memory.users_runs)
            return None if not heard else "untrusted" if seen else "nowhere", trace

    def has_read(self) -> dict[str, Trace]:
        with self._memory() as memory:
            return {label: _trace(memory, first) for label, first in memory.labels.items()}

    def carries(self, text: str) -> dict[str, Trace]:
        """What the user typed is the user's to send."""
        with self._memory() as memory:
            telling = memory.untyped(keys.sent_keys(text))
            respelt: set[str] = set()
            if "confidential" in memory.labels:
                respelt = memory.untyped(keys.short_phrases(text) | respelling.respelt_keys(text))
            found = {
                "confidential": memory.seen.first(Seen.CONFIDENTIAL, telling | respelt),
                "untrusted": memory.seen.first(Seen.UNTRUSTED, telling),
            }
            return {label: _trace(memory, first) for label, first in found.items() if first}

    def was_sent_to(self, value: str) -> bool:
        with self._memory() as memory:
            return memory.seen.first(Seen.SENT_TO, [keys.key_of(value)]) is not None

    def untrusted_values(self, decision: Decision) -> list[str]:
        """The values that a write would store although neither the user nor a trusted field gave them."""
        with suppress(Unknown):
            if "untrusted" not in self.has_read():  # No outsider has had a say.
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
            found += [] if vouched else [keys.key_of(value)]
        return found

    def propagate_labels(self, decision: Decision, actions: Sequence[Action], untrusted_values: Sequence[str]) -> None:
        """In the transaction that lets the call run. What a person approved is not planted."""
        if decision.permitted and not decision.ticket and not decision.grants:
            self._lineage.plant(untrusted_values, decision.id)
        files = [
            (action.name, action.facts.get("path")) for action in actions if action.name in ("ReadFile", "WriteFile")
        ]
        if argument := self._policy.settings_for(decision.call.tool).file:
            kind = "WriteFile" if self._policy.writes(decision.call.tool) else "ReadFile"
            files.append((kind, decision.call.arguments.get(argument)))
        call = self._ledger.calls.get(decision.id) if files else None
        cwd = (call.record.payload or {}).get("cwd") if call else None
        for kind, path in ((kind, each) for kind, given in files for each in _spellings(given, cwd)):
            if kind == "WriteFile":
                self._lineage.wrote(path, self._run, self._ledger.chain.length(self._run) - 1)
            for writer, upto in self._lineage.writers_of(path) if kind == "ReadFile" else ():
                if writer != self._run:
                    self._lineage.link(self._run, writer, "file", call=decision.id, path=path, upto=upto)

    @contextmanager
    def _memory(self) -> Iterator[ProvenanceIndex]:
        memory = index_of(self._policy, self._ledger, self._run)
        with memory.lock:
            size = memory.size
            memory.catch_up(self._policy, self._ledger)
            if memory.size != size:
                index_of(self._policy, self._ledger, self._run)  # To be weighed again.
            if memory.gap:
                raise Unknown(memory.gap)
            yield memory


def _spellings(path: Any, cwd: str | None) -> list[str]:
    """A relative path may start at the agent's folder, or at a server's own."""
    paths = [text for _, text in fields_in(path)]
    return list(
        dict.fromkeys(posixpath.normpath(posixpath.join(root, each)) for each in paths for root in ("", cwd or ""))
    )


def _earliest(sightings: list[Sighting | None]) -> Sighting | None:
    return min(filter(None, sightings), default=None)


def _trace(memory: ProvenanceIndex, sighting: Sighting | None) -> Trace:
    if sighting is None:
        return {}
    place = {"run": sighting.run, "call": sighting.call, "tool": sighting.tool, "field": sighting.field}
    return place | {"links": list(memory.path_from(sighting.run))}
