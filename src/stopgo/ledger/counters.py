"""Counts and sums over history, by key and window, in a time that does not grow with the history.

A series is one way to count one action, such as "sum `amount` for each `account`". The first question about a series
builds it from the ledger. After that every process keeps it current, whatever policy it runs.

The table `tallies` has a row for each counted action. For each key, `sums` holds the total of those rows from some
time on. A question adds or subtracts the rows between that time and the start of its window, and then moves the time
there, so that the next question has few rows to read.

On PostgreSQL, a transaction locks each key that it counts or changes. An action whose key is not known is stored under
the "unknown key", which every question counts too. Readers therefore take a shared lock on that one.
"""

import hmac
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.counting import EXACT, PLACES, PRINCIPAL, RUN, Question, Series, Tally, contribution, fields_of
from stopgo.core.values import Action
from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database
from stopgo.ledger.locks import Lock, Rank

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NO_CLOCK = 2**62
_UNKNOWN_KEY = ""
_PAGE = 500
_MAX_GUESSES = 4096
_INSERT = (
    "INSERT INTO tallies (series, key, at, call, position, amount, succeeded, proves) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
)
_Row = tuple[int, str, int, int, int, int | None, int, int]
_SPLIT = 10**9
"""An amount is summed in two parts, so that no sum overflows."""
_PARTS = (
    f"count(t.at), count(t.amount), coalesce(sum(t.amount / {_SPLIT}), 0), coalesce(sum(t.amount % {_SPLIT}), 0), "
    "coalesce(sum(t.succeeded * t.proves), 0)"
)
# One statement, so that it sees one state of the ledger.
_ANSWER = (
    f"SELECT s.key, s.since, s.count, s.known, s.high, s.low, s.successes, {_PARTS} FROM sums s "
    "LEFT JOIN tallies t ON t.series = s.series AND t.key = s.key "
    "AND t.at >= (CASE WHEN s.since < ? THEN s.since ELSE ? END) "
    "AND t.at < (CASE WHEN s.since < ? THEN ? ELSE s.since END) "
    "WHERE s.series = ? AND s.key IN (?, ?) GROUP BY s.series, s.key"
)
_ADD = (
    "INSERT INTO sums (series, key, since, count, known, high, low, successes) "
    "VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (series, key) DO UPDATE SET "
    + ", ".join(f"{name} = sums.{name} + excluded.{name}" for name in ("count", "known", "high", "low", "successes"))
    + " WHERE sums.since <= ?"
)
_RUN_KEYS_AND_ACTIONS = (
    "WITH c AS (SELECT record, run, tool FROM calls WHERE id = ?) "
    "SELECT run, series, key FROM c JOIN tallies ON call = record "
    "UNION ALL SELECT run, NULL, action FROM c JOIN events ON call = record "
    "UNION ALL SELECT run, NULL, tool FROM c"
)


class CountedCall(Struct, frozen=True):
    """A call that ran, as the index needs it."""

    record: int
    run: str
    principal: str
    at: int | None
    succeeded: bool = False


def micros(moment: datetime | None) -> int | None:
    return None if moment is None else (moment - _EPOCH) // _MICROSECOND


@lru_cache(maxsize=1024)
def _series(definition: str) -> Series:
    return msgspec.json.decode(definition, type=Series)


def _names(actions: Sequence[Action]) -> tuple[str, ...]:
    return tuple(sorted({action.name for action in actions}))


@lru_cache(maxsize=64)
def _series_query(count: int) -> str:
    return f"SELECT id, definition FROM series WHERE action IN ({', '.join('?' * count)}) ORDER BY id"


@lru_cache(maxsize=1024)
def _on_action(name: str) -> Lock:
    return Lock(Rank.ACTION, name, shared=True)


@lru_cache(maxsize=4096)
def _on_key(series: int, key: str, shared: bool = False) -> Lock:
    return Lock(Rank.TALLY, f"{series} {key}", shared)


class Share(NamedTuple):
    """What one action of a call adds to one key of a series."""

    series: int
    key: str
    at: int
    amount: int | None
    succeeded: int
    proves: int


class Counters:
    """The store of counts and sums."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain
        self._ids: dict[tuple[int, Series], int] = {}
        self._last_series: dict[tuple[str, ...], list[tuple[int, str]]] = {}
        """For some actions, their series when last read. It is only a guess at which keys to lock."""

    def answer(self, question: Question) -> Tally:
        """Count and sum. An action with an unknown key or time counts toward a ceiling, and meets no prerequisite."""
        since, place = self._place(question)
        parts = [0] * 5
        for key, summed_since, *values in self._db.rows(_ANSWER, *[since] * 4, *place):
            sign = -1 if summed_since < since else 1
            own = [int(summed) + sign * int(between) for summed, between in zip(values[:5], values[5:], strict=True)]
            if values[5] and self._may_move(place[0], key, summed_since, values[:5]):
                self._db.run(
                    "UPDATE sums SET since = ?, count = ?, known = ?, high = ?, low = ?, successes = ? "
                    "WHERE series = ? AND key = ?",
                    since,
                    *own,
                    place[0],
                    key,
                )
            parts = [one + other for one, other in zip(parts, own, strict=True)]
        if question.until is not None:
            query = f"SELECT {_PARTS} FROM tallies t WHERE series = ? AND key IN (?, ?) AND at > ? AND at < ?"
            later = self._db.row(query, *place, micros(question.until), _NO_CLOCK)
            parts = [one - int(other) for one, other in zip(parts, later, strict=True)]
        count, known, high, low, successes = parts
        return Tally(count, Decimal(high * _SPLIT + low).scaleb(-PLACES, EXACT) if known == count else None, successes)

    def counted_names(self) -> set[str]:
        """The actions and tools that some policy has asked about."""
        return {name for (name,) in self._db.rows("SELECT DISTINCT action FROM series")}

    def series_of(self, name: str) -> list[Series]:
        """Each way in which some policy has counted the action or tool."""
        return [_series(definition) for _, definition in self._db.rows(_series_query(1), name)]

    def last_counted(self, name: str) -> Action | None:
        """The action, or the tool's call, that was counted last. None if there is none, or it was erased."""
        query = (
            "SELECT call, position FROM tallies JOIN series ON series = id WHERE action = ? ORDER BY call DESC LIMIT 1"
        )
        row = self._db.row(query, name)
        payload = self._chain.get(row[0]).payload if row else None
        return msgspec.convert(payload["actions"][row[1]], Action) if payload else None

    def has_history(self, name: str) -> bool:
        query = "SELECT EXISTS (SELECT 1 FROM events WHERE action = ?) OR EXISTS (SELECT 1 FROM calls WHERE tool = ?)"
        return bool(self._db.row(query, name, name)[0])

    def tools_of(self, action: str) -> list[str]:
        """The tools whose calls have carried the action."""
        query = "SELECT DISTINCT tool FROM events JOIN calls ON record = call WHERE action = ?"
        return [tool for (tool,) in self._db.rows(query, action)]

    def hold(self, call: CountedCall, actions: Sequence[Action], questions: Iterable[Question] = ()) -> bool:
        """Lock the keys that these questions read and that these actions add to, until the transaction ends.

        False if a series was added meanwhile. Its keys cannot be locked in order, so start the transaction again.
        """
        if not self._db.concurrent or not (names := _names(actions)):
            return True
        guess = self._last_series[names] if names in self._last_series else self._series_of(names)
        keys = [_on_key(*row[:2]) for row in self._rows_in(guess, call, actions)]
        for since, place in map(self._place, questions):
            keys += [_on_key(place[0], place[1]), _on_key(place[0], _UNKNOWN_KEY, shared=True)]
            self._db.prefetch(_ANSWER, *[since] * 4, *place)
        self._db.lock(*map(_on_action, names), *keys)
        self._db.prefetch(_series_query(len(names)), *names)
        return self._series_of(names) == guess

    def reserve(self, call: CountedCall, actions: Sequence[Action], tool: str) -> list[Lock]:
        """Add the call to each series of its actions. Returns the locks that settling it will need."""
        names = _names(actions)
        rows = self._rows_in(self._series_of(names), call, actions) if names else []
        keys = [_on_key(row[0], row[1]) for row in rows]
        self._db.lock(*keys)
        for name in set(names) - {tool}:  # `calls` already names the tool.
            self._db.run("INSERT INTO events (action, call) VALUES (?, ?)", name, call.record)
        for row in rows:
            self._db.run(_INSERT, *row)
            series, key, at, _, _, amount, succeeded, proves = row
            self._add(1, series, key, at, amount, succeeded * proves)
        return [*map(_on_action, {*names, tool}), *keys]

    def locks_to_settle(self, call_id: str) -> tuple[str | None, list[Lock]]:
        """The call's run, and the other locks for its outcome. A series must be built before that or after it."""
        rows = self._db.rows(_RUN_KEYS_AND_ACTIONS, call_id)
        locks = [_on_action(name) if series is None else _on_key(series, name) for _, series, name in rows]
        return (rows[0][0] if rows else None), locks

    def holds(self, shares: Sequence[Share]) -> bool:
        """Whether this transaction has locked the key of each share."""
        return all(self._db.holds(_on_key(share.series, share.key)) for share in shares)

    def confirm(self, record: int, shares: Sequence[Share]) -> None:
        """The call succeeded, so it can now meet a prerequisite."""
        if unconfirmed := [share for share in shares if not share.succeeded]:
            self._db.run("UPDATE tallies SET succeeded = 1 WHERE call = ?", record)
        for share in unconfirmed:
            self._db.run(_ADD, share.series, share.key, -_NO_CLOCK, 0, 0, 0, 0, share.proves, share.at)

    def release(self, record: int, shares: Sequence[Share]) -> None:
        """The call failed, so it no longer counts toward any ceiling."""
        if shares:
            self._db.run("DELETE FROM tallies WHERE call = ?", record)
        for share in shares:
            self._add(-1, share.series, share.key, share.at, share.amount, share.succeeded * share.proves)

    def _place(self, question: Question) -> tuple[int, tuple[int, str, str]]:
        """When the question's window starts, and its series with the two keys that it counts."""
        since = -_NO_CLOCK if question.since is None else (question.since - _EPOCH) // _MICROSECOND
        return since, (self._series_id(question.series), self._key(question.key), _UNKNOWN_KEY)

    def _series_of(self, names: tuple[str, ...]) -> list[tuple[int, str]]:
        """The series of these actions. No other can be built until the transaction ends."""
        self._db.lock(*map(_on_action, names))
        found = self._db.rows(_series_query(len(names)), *names)
        if self._db.concurrent and (names in self._last_series or len(self._last_series) < _MAX_GUESSES):
            self._last_series[names] = found
        return found

    def _rows_in(self, series: list[tuple[int, str]], call: CountedCall, actions: Sequence[Action]) -> list[_Row]:
        return [row for number, text in series for row in self._rows(number, _series(text), call, actions)]

    def _add(self, sign: int, series: int, key: str, at: int, amount: int | None, successes: int) -> None:
        parts = (1, amount is not None, *divmod(amount or 0, _SPLIT), successes)
        self._db.run(_ADD, series, key, -_NO_CLOCK, *(sign * part for part in parts), at)

    def _may_move(self, series: int, key: str, since: int, summed: Sequence[int]) -> bool:
        """Whether this transaction can lock the key, and its sums are still those that were read."""
        if not self._db.in_transaction:
            return False
        if self._db.holds(_on_key(series, key)):
            return True
        if not self._db.try_lock(_on_key(series, key)):
            return False
        query = "SELECT since, count, known, high, low, successes FROM sums WHERE series = ? AND key = ?"
        return bool(self._db.row(query, series, key) == (since, *summed))

    def _series_id(self, series: Series) -> int:
        if (known := (self._db.generation, series)) in self._ids:
            return self._ids[known]
        definition = msgspec.json.encode(series).decode()
        find = ("SELECT id FROM series WHERE action = ? AND definition = ?", series.action, definition)
        if row := self._db.row(*find):
            if not self._db.in_transaction:  # Inside one, the row could still be rolled back.
                self._ids[known] = int(row[0])
            return int(row[0])
        with self._db.transaction(Lock(Rank.ACTION, series.action)):
            if row := self._db.row(*find):
                return int(row[0])
            series_id: int = self._db.row(
                "INSERT INTO series (action, definition) VALUES (?, ?) RETURNING id", series.action, definition
            )[0]
            self._build(series_id, series)
        return series_id

    def _build(self, series_id: int, series: Series) -> None:
        calls = self._db.rows(
            "SELECT record, run, principal, at, state FROM calls WHERE state NOT IN ('failure', 'stopped') "
            "AND (tool = ? OR record IN (SELECT call FROM events WHERE action = ?))",
            series.action,
            series.action,
        )
        erased = [Action(series.action, "", unknown=dict.fromkeys(series.by, "erased"))]
        for start in range(0, len(calls), _PAGE):
            page = calls[start : start + _PAGE]
            rows = list[_Row]()
            for (*call, state), record in zip(page, self._chain.get_many([call[0] for call in page]), strict=True):
                actions = erased if record.payload is None else msgspec.convert(record.payload["actions"], list[Action])
                rows += self._rows(
                    series_id, series, CountedCall(call[0], call[1], call[2], call[3], state == "success"), actions
                )
            self._db.run_many(_INSERT, rows)
        self._db.run(
            "INSERT INTO sums (series, key, since, count, known, high, low, successes) "
            f"SELECT series, key, {-_NO_CLOCK}, {_PARTS} FROM tallies t "
            "WHERE series = ? GROUP BY series, key",
            series_id,
        )

    def _rows(self, series_id: int, series: Series, call: CountedCall, actions: Sequence[Action]) -> Iterator[_Row]:
        for position, action in enumerate(actions):
            if action.name != series.action:
                continue
            fields = {**fields_of(action), RUN: call.run, PRINCIPAL: call.principal}
            # An action from before a fact was added lacks it, while an argument left out is simply absent.
            placed = all(
                name not in action.unknown and (name in fields or "input" in action.facts) for name in series.by
            )
            values = jsonio.canonical([fields.get(name) for name in series.by])
            key = self._key(values) if placed else _UNKNOWN_KEY
            amount = contribution(fields.get(series.field)) if series.field else Decimal(0)
            units = None if amount is None or amount >= 9 * 10**14 else int(amount.scaleb(PLACES, EXACT))
            at = _NO_CLOCK if call.at is None else call.at
            proves = int(placed and not (series.window and at == _NO_CLOCK))
            succeeded = int(call.succeeded)
            yield series_id, key, at, call.record, position, units, succeeded, proves

    def _key(self, values: str) -> str:
        return _hashed(self._db.salt, values)


@lru_cache(maxsize=64)  # One call asks for each of its keys several times.
def _hashed(salt: str, values: str) -> str:
    """Keys are hashed, so that erasing a payload leaves no customer's name behind in the index."""
    return hmac.digest(salt.encode(), values.encode(), "sha256")[:16].hex()
