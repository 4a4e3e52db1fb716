"""The table `terms`, which lists the calls under each word and field. No decision reads or writes it.

It is filled from the records afterwards, and a mark in `meta` says how far. A term is a hash under the ledger's salt.
Those of words are positive, and go when their payload is erased. Those of a body's fields are negative, and stay.
"""

import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from stopgo.ledger.chain import Chain, Record, record_from
from stopgo.ledger.database import Database
from stopgo.ledger.locks import Lock, Rank
from stopgo.ledger.migrations import FORMAT_SQL, newer_format
from stopgo.ledger.records import CallEnded, CallJudged, ResultScreened, RunFinished, StopMarked
from stopgo.ledger.search import contents
from stopgo.ledger.search.words import pairs_in, readings_of

_LOCK = Lock(Rank.LEDGER, "search")
"""Keeps an erasure and a write to the index apart, so that the words of an erased payload are never added."""
_PAGE = 200
_SMALL_PAYLOAD = 65_536
_ROWS_A_STATEMENT = 50
_ROWS_A_TRANSACTION = 2000
"""On SQLite, calls wait while the index is written, so each transaction is short."""
_MARK = f"SELECT (SELECT value FROM meta WHERE key = 'indexed'), {FORMAT_SQL}"
_MOVE_MARK = (
    "INSERT INTO meta VALUES ('indexed', ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value "
    "WHERE CAST(meta.value AS bigint) < CAST(excluded.value AS bigint)"
)
_NEXT = (
    f"SELECT n, kind, body, (SELECT data FROM payloads WHERE record = n AND length(data) <= {_SMALL_PAYLOAD}) "
    f"FROM records WHERE n > ? AND n <= ? ORDER BY n LIMIT {_PAGE}"
)
_INSERT = f"INSERT INTO terms VALUES {', '.join(['(?, ?, ?)'] * _ROWS_A_STATEMENT)} ON CONFLICT DO NOTHING"


class _Row(NamedTuple):
    """A row of `terms`."""

    term: int
    at: int
    call: int


class Index:
    """Fills and clears the index. Any number of processes may do so at once."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain

    def word_term(self, word: str) -> int:
        return _hash(self._db.salt, word)

    def field_term(self, name: str, value: str) -> int:
        return -1 - _hash(self._db.salt, f"{name}={value}")

    def listed(self, name: str, value: str, period: range = contents.ALWAYS) -> list[int]:
        """The numbers of the records that have a field, oldest first. The period is in milliseconds."""
        query = "SELECT call FROM terms WHERE term = ? AND at >= ? AND at < ? ORDER BY at, call"
        return [n for (n,) in self._db.rows(query, self.field_term(name, value), period.start, period.stop)]

    def runs_listed(self, name: str, value: str, limit: int) -> list[str]:
        """Some of the runs in which a record has the field."""
        query = "SELECT DISTINCT run FROM terms JOIN records ON n = call WHERE term = ? LIMIT ?"
        return [run for (run,) in self._db.rows(query, self.field_term(name, value), limit)]

    def backlog(self) -> int:
        """About how many records are not in the index yet."""
        return int(self._db.row("SELECT coalesce(max(n), 0) FROM records")[0]) - self._mark()

    def update(self) -> None:
        """Add every record that was committed before now."""
        for _ in self.steps():
            pass

    def steps(self) -> Iterator[None]:
        """As `update`, with a pause after each page of records. What was done is kept if the caller stops."""
        if self.backlog() <= 0:
            return
        last = self._db.last_settled()
        while page := self._db.rows(_NEXT, self._mark(), last):
            rows: list[_Row] = []
            for row in self._rows_of(page):
                if len(rows) == _ROWS_A_TRANSACTION:
                    self._write(rows)
                    rows = []
                rows.append(row)
            self._write(rows, mark=page[-1][0])
            yield

    def forget(self, run: str) -> None:
        """Call this last in the transaction that erases the run's payloads."""
        self._db.lock(_LOCK)
        self._db.run("DELETE FROM terms WHERE call IN (SELECT record FROM calls WHERE run = ?) AND term >= 0", run)

    def _mark(self) -> int:
        mark, stored_format = self._db.row(_MARK)
        if int(stored_format) != self._db.format:
            raise newer_format(self._db, int(stored_format))
        return int(mark or 0)

    def _rows_of(self, page: list[Any]) -> Iterator[_Row]:
        places: dict[str, tuple[int, int]] = {}
        for n, kind, body, data in page:
            if kind in (RunFinished.kind, ResultScreened.kind, StopMarked.kind):
                other = record_from(n, body, None).body
                for field in contents.fields_of_other(other):
                    yield _Row(self.field_term(*field), contents.time_of(other), n)
            if kind not in (CallJudged.kind, CallEnded.kind):
                continue
            record = self._chain.get(n) if data is None else record_from(n, body, data)
            if kind == CallJudged.kind:
                place = places[record.body["id"]] = contents.time_of(record.body), n
                terms = self._word_terms(contents.values_of_call(record.payload))
                terms.update(self.field_term(*field) for field in contents.fields_of(record.body))
            elif terms := self._word_terms(contents.values_of_outcome(record.payload)):
                place = places.get(record.body["id"]) or self._place_of_call(record)
            for term in terms:
                yield _Row(term, *place)

    def _place_of_call(self, outcome: Record) -> tuple[int, int]:
        n, body = self._db.row("SELECT n, body FROM calls JOIN records ON n = record WHERE id = ?", outcome.body["id"])
        return contents.time_of(record_from(n, body, None).body), n

    def _word_terms(self, values: Iterable[contents.Value]) -> set[int]:
        words: set[str] = set()
        for text in {value.text for value in values}:
            for reading in readings_of(text):
                words.update(reading, pairs_in(reading))
        return set(map(self.word_term, words))

    def _write(self, rows: list[_Row], mark: int | None = None) -> None:
        with self._db.transaction(_LOCK):
            intact = self._intact({row.call for row in rows})
            rows = sorted(row for row in rows if row.term < 0 or row.call in intact)
            # Repeating the last row fills the last statement, so that there is only one to prepare.
            rows += rows[-1:] * (-len(rows) % _ROWS_A_STATEMENT)
            for start in range(0, len(rows), _ROWS_A_STATEMENT):
                self._db.run(_INSERT, *(value for row in rows[start : start + _ROWS_A_STATEMENT] for value in row))
            if mark is not None:
                self._db.run(_MOVE_MARK, str(mark))

    def _intact(self, calls: set[int]) -> set[int]:
        """Which of a page's calls still have their payload."""
        query = f"SELECT record FROM payloads WHERE record IN ({', '.join('?' * _PAGE)})"
        return {n for (n,) in self._db.rows(query, *calls, *[0] * (_PAGE - len(calls)))}


def _hash(salt: str, text: str) -> int:
    state = _salted(salt).copy()
    state.update(text.encode(errors="surrogatepass"))
    return int.from_bytes(state.digest()) >> 1


@lru_cache(maxsize=16)
def _salted(salt: str) -> hashlib.blake2b:
    return hashlib.blake2b(f"search {salt} ".encode(), digest_size=8)
