"""Counts and sums over history, by key and window, from a covering index.

A series is one way to count one action: by these fields, summing that one. The first question about
a series builds it from the ledger. After that every process keeps it current, whatever policy it runs.
"""

import hmac
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.counting import EXACT, PLACES, PRINCIPAL, RUN, Question, Series, Tally, contribution, fields_of
from stopgo.core.values import Action
from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NO_CLOCK = 2**62
_UNKNOWN_KEY = ""


class Entry(Struct, frozen=True):
    """A call that ran, as the index needs it."""

    record: int
    run: str
    principal: str
    at: int | None
    succeeded: bool = False


def micros(moment: datetime | None) -> int | None:
    return None if moment is None else (moment - _EPOCH) // timedelta(microseconds=1)


class Tallies:
    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain

    def answer(self, question: Question) -> Tally:
        since, until = micros(question.since), micros(question.until)
        # Whatever cannot be placed, by key or by time, counts toward a ceiling and proves no prerequisite.
        count, known, high, low, successes = self._db.row(
            "SELECT count(*), count(amount), sum(amount / 1000000000), sum(amount % 1000000000), "
            "sum(CASE WHEN key <> ? AND at <= ? THEN succeeded ELSE 0 END) "
            "FROM tallies WHERE series = ? AND key IN (?, ?) AND at >= ? AND (at <= ? OR at = ?)",
            *(_UNKNOWN_KEY, _NO_CLOCK - (since is not None), self._series_id(question.series)),
            *(self._key(question.key), _UNKNOWN_KEY, -_NO_CLOCK if since is None else since),
            *(_NO_CLOCK if until is None else until, _NO_CLOCK),
        )
        total = Decimal(int(high or 0) * 10**9 + int(low or 0)).scaleb(-PLACES, EXACT)
        return Tally(count, total if known == count else None, int(successes or 0))

    def reserve(self, entry: Entry, actions: Sequence[Action]) -> None:
        for name in {action.name for action in actions}:
            self._db.run("INSERT INTO events VALUES (?, ?)", name, entry.record)
            for series_id, definition in self._db.rows("SELECT id, definition FROM series WHERE action = ?", name):
                self._insert(series_id, msgspec.json.decode(definition, type=Series), entry, actions)

    def confirm(self, record: int) -> None:
        self._db.run("UPDATE tallies SET succeeded = 1 WHERE call = ?", record)

    def release(self, record: int) -> None:
        self._db.run("DELETE FROM tallies WHERE call = ?", record)

    def _series_id(self, series: Series) -> int:
        definition = msgspec.json.encode(series).decode()
        find = ("SELECT id FROM series WHERE action = ? AND definition = ?", series.action, definition)
        if row := self._db.row(*find):
            return int(row[0])
        with self._db.transaction():
            if row := self._db.row(*find):
                return int(row[0])
            series_id: int = self._db.row(
                "INSERT INTO series (action, definition) VALUES (?, ?) RETURNING id", series.action, definition
            )[0]
            for record, run, principal, at, state in self._db.rows(
                "SELECT record, run, principal, at, state FROM events JOIN calls ON record = call "
                "WHERE action = ? AND state <> 'failure'",
                series.action,
            ):
                payload = self._chain.get(record).payload
                erased = [Action(series.action, "", unknown=dict.fromkeys(series.by, "erased"))]
                actions = erased if payload is None else msgspec.convert(payload["actions"], list[Action])
                self._insert(series_id, series, Entry(record, run, principal, at, state == "success"), actions)
        return series_id

    def _insert(self, series_id: int, series: Series, entry: Entry, actions: Sequence[Action]) -> None:
        rows = []
        for position, action in enumerate(actions):
            if action.name != series.action:
                continue
            fields = {**fields_of(action), RUN: entry.run, PRINCIPAL: entry.principal}
            # An action from before a fact was added lacks it, while an argument left out is simply absent.
            placed = all(
                name not in action.unknown and (name in fields or "input" in action.facts) for name in series.by
            )
            values = jsonio.canonical([fields.get(name) for name in series.by])
            key = self._key(values) if placed else _UNKNOWN_KEY
            amount = contribution(fields.get(series.field)) if series.field else Decimal(0)
            units = None if amount is None or amount >= 9 * 10**14 else int(amount.scaleb(PLACES, EXACT))
            at = _NO_CLOCK if entry.at is None else entry.at
            rows.append((series_id, key, at, entry.record, position, units, int(entry.succeeded)))
        self._db.run_many("INSERT INTO tallies VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def _key(self, values: str) -> str:
        # Hashed, so that erasing a payload leaves no customer's name behind in the index.
        return hmac.digest(self._db.salt.encode(), values.encode(), "sha256")[:16].hex()
