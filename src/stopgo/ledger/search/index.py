"""The index, which lists the calls under each word and field. No decision reads or writes it.

It is filled from the records afterwards, and a mark in `meta` says how far. A term is a hash under the ledger's salt.
Those of words are positive, and go when their payload is erased. Those of a body's fields are negative, and stay.
"""

import hashlib
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from stopgo.ledger.chain import Chain, Record, record_from
from stopgo.ledger.database import Database
from stopgo.ledger.locks import Lock, Rank
from stopgo.ledger.migrations import FORMAT_SQL, newer_format
from stopgo.ledger.records import CallEnded, CallJudged, ResultScreened, RunFinished, StopMarked
from stopgo.ledger.search import contents
from stopgo.ledger.search.contents import ALWAYS
from stopgo.ledger.search.postings import Posting, Postings
from stopgo.ledger.search.words import pairs_in, readings_of

_LOCK = Lock(Rank.LEDGER, "search")
"""Keeps an erasure and a write to the index apart, so that the words of an erased payload are never added."""
_PAGE = 200
_SMALL_PAYLOAD = 65_536
_TERMS_A_TRANSACTION = 2000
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


class Index:
    """Fills and clears the index. Any number of processes may do so at once."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain
        self.postings = Postings(database)

    def word_term(self, word: str) -> int:
        return _hash(self._db.salt, word)

    def field_term(self, name: str, value: str) -> int:
        return -1 - _hash(self._db.salt, f"{name}={value}")

    def listed(self, name: str, value: str, period: range = ALWAYS) -> list[int]:
        """The numbers of the records that have a field, oldest first. The period is in milliseconds."""
        places = self.postings.under_all([self.field_term(name, value)], period.start, (period.stop, 0))
        return [n for _, n in places][::-1]

    def runs_listed(self, name: str, value: str, limit: int) -> list[str]:
        """Some of the runs in which a record has the field."""
        runs: dict[str, None] = {}
        for _, n in self.postings.under_all([self.field_term(name, value)], ALWAYS.start, (ALWAYS.stop, 0)):
            runs[self._db.row("SELECT run FROM records WHERE n = ?", n)[0]] = None
            if len(runs) == limit:
                break
        return list(runs)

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
            batch: list[Posting] = []
            size = 0
            for posting in self._postings_of(page):
                if size >= _TERMS_A_TRANSACTION:
                    self._write(batch)
                    batch, size = [], 0
                batch.append(posting)
                size += len(posting.words) + len(posting.fields)
            self._write(batch, mark=page[-1][0])
            yield

    def forget(self, run: str) -> None:
        """Call this last in the transaction that erases the run's payloads."""
        self._db.lock(_LOCK)
        self.postings.remove_words(run)

    def _mark(self) -> int:
        mark, stored_format = self._db.row(_MARK)
        if int(stored_format) != self._db.format:
            raise newer_format(self._db, int(stored_format))
        return int(mark or 0)

    def _postings_of(self, page: list[Any]) -> Iterator[Posting]:
        calls: dict[str, int] = {}
        for n, kind, body, data in page:
            if kind in (RunFinished.kind, ResultScreened.kind, StopMarked.kind):
                other = record_from(n, body, None)
                yield from self._parts(other, n, (), contents.fields_of_other(other.body))
            if kind not in (CallJudged.kind, CallEnded.kind):
                continue
            record = self._chain.get(n) if data is None else record_from(n, body, data)
            call_id = record.body["id"]
            if kind == CallJudged.kind:
                calls[call_id] = n
                yield from self._parts(
                    record, n, contents.values_of_call(record.payload), contents.fields_of(record.body)
                )
            elif values := list(contents.values_of_outcome(record.payload)):
                call = calls.get(call_id) or self._db.row("SELECT record FROM calls WHERE id = ?", call_id)[0]
                yield from self._parts(record, call, values, ())

    def _parts(
        self, record: Record, call: int, values: Iterable[contents.Value], fields: Iterable[tuple[str, str]]
    ) -> Iterator[Posting]:
        at = contents.time_of(record.body)
        words = sorted(self._word_terms(values))
        field_terms = [self.field_term(*field) for field in fields]
        if words or field_terms:
            yield Posting(record.n, 0, call, at, words[:_TERMS_A_TRANSACTION], field_terms)
        for part, start in enumerate(range(_TERMS_A_TRANSACTION, len(words), _TERMS_A_TRANSACTION), 1):
            yield Posting(record.n, part, call, at, words[start : start + _TERMS_A_TRANSACTION], ())

    def _word_terms(self, values: Iterable[contents.Value]) -> set[int]:
        words: set[str] = set()
        for text in {value.text for value in values}:
            for reading in readings_of(text):
                words.update(reading, pairs_in(reading))
        return set(map(self.word_term, words))

    def _write(self, postings: list[Posting], mark: int | None = None) -> None:
        with self._db.transaction(_LOCK):
            intact = self._intact({each.record for each in postings})
            kept = [each for each in postings if each.record in intact or each.fields]
            self.postings.add([each if each.record in intact else each._replace(words=()) for each in kept])
            if mark is not None:
                self._db.run(_MOVE_MARK, str(mark))

    def _intact(self, records: set[int]) -> set[int]:
        """Which of a page's records still have their payload."""
        query = f"SELECT record FROM payloads WHERE record IN ({', '.join('?' * _PAGE)})"
        return {n for (n,) in self._db.rows(query, *records, *[0] * (_PAGE - len(records)))}


def _hash(salt: str, text: str) -> int:
    state = _salted(salt).copy()
    state.update(text.encode(errors="surrogatepass"))
    return int.from_bytes(state.digest()) >> 1


@lru_cache(maxsize=16)
def _salted(salt: str) -> hashlib.blake2b:
    return hashlib.blake2b(f"search {salt} ".encode(), digest_size=8)
