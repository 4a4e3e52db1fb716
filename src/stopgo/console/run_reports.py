"""Finds a run's reports without going through the whole run each time."""

from typing import Any

from stopgo.ledger.chain import Record
from stopgo.ledger.records import RunFinished
from stopgo.ledger.store import Ledger

_MAX_RUNS = 10_000


class RunReports:
    """Remembers how far it has read each run. A run only grows, and the body of a record never changes."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._read: dict[str, tuple[int, list[dict[str, Any]]]] = {}

    def of(self, run: str) -> list[dict[str, Any]]:
        """The bodies of its reports, oldest first."""
        if len(self._read) >= _MAX_RUNS:
            self._read = {}
        start, bodies = self._read.get(run, (0, []))
        length = self._ledger.runs.length(run)
        if length > start:
            new = self._ledger.chain.bodies(run, RunFinished, start)
            bodies = bodies + [body for body in new if body["seq"] < length]
            self._read[run] = length, bodies
        return bodies

    def latest(self, run: str, count: int) -> list[Record]:
        """Its last few reports, oldest first. They are read anew, since a payload can be erased."""
        return [self._ledger.chain.page(run, body["seq"], 1)[0] for body in self.of(run)[-count:]]
