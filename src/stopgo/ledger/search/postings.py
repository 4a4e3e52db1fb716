"""The three tables of the index: the records under each term, the words of each record, and the times of each span.

A term is a number. Those of words are positive, and can be taken out again. Those of a body's fields are negative.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from stopgo.ledger.database import Database
from stopgo.ledger.search import blocks

Place = tuple[int, int]
"""The time of a record in milliseconds, and its number. Searches are in this order."""

_SPAN = 512
"""So many record numbers share a row of `spans`."""
_BLOCKS_A_READ = 64
_LONG_LIST, _SHORT_LIST = 256, 8
_SET_MEMBERS = "INSERT INTO terms VALUES (?, ?, ?) ON CONFLICT (term, block) DO UPDATE SET members = excluded.members"
_WIDEN_SPAN = (
    "INSERT INTO spans VALUES (?, ?, ?) ON CONFLICT (span) DO UPDATE SET "
    "earliest = CASE WHEN excluded.earliest < spans.earliest THEN excluded.earliest ELSE spans.earliest END, "
    "latest = CASE WHEN excluded.latest > spans.latest THEN excluded.latest ELSE spans.latest END"
)
_OVERLAPPING = "SELECT span FROM spans WHERE latest >= ? AND earliest <= ? ORDER BY span"
_OF_RUN = "FROM postings WHERE record IN (SELECT n FROM records WHERE run = ?) AND length(words) > 0"


class Posting(NamedTuple):
    """Terms that were found in a record. A record with very many is posted in several parts."""

    record: int
    part: int
    call: int
    """The record that they list. An outcome's words list its call."""
    at: int
    words: Sequence[int]
    fields: Collection[int]


class Postings:
    """Reads and writes the tables. A writer must be in a transaction, and hold the index's lock."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, postings: Sequence[Posting]) -> None:
        """Adding a posting again changes nothing."""
        rows = [(each.record, each.part, each.call, each.at, _packed(each.words)) for each in postings]
        self._db.run_many("INSERT INTO postings VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", rows)
        times = defaultdict(list)
        for each in postings:
            times[each.record // _SPAN].append(each.at)
        self._db.run_many(_WIDEN_SPAN, [(span, min(ats), max(ats)) for span, ats in times.items()])
        self._change(blocks.with_members, ((each.call, (*each.words, *each.fields)) for each in postings))

    def remove_words(self, run: str) -> None:
        keys = self._db.rows(f"SELECT DISTINCT record {_OF_RUN} ORDER BY record", run)
        for start in range(0, len(keys), _LONG_LIST):
            records = [record for (record,) in keys[start : start + _LONG_LIST]]
            rows = self._rows_in("SELECT call, words FROM postings WHERE record IN", records)
            self._change(blocks.without_members, ((call, _unpacked(words)) for call, words in rows))
        self._db.run(f"DELETE {_OF_RUN} AND part > 0", run)
        self._db.run(f"UPDATE postings SET words = ? WHERE record IN (SELECT record {_OF_RUN})", b"", run)

    def under_all(self, terms: Collection[int], since: int, before: Place) -> Iterator[Place]:
        """The records that every term lists, newest first.

        Clocks differ and can be set back, so numbers are not quite in the order of time. Records are read by falling
        number, and each is held back until no lower number can have a later time.
        """
        bounds = f"SELECT ({_OVERLAPPING} LIMIT 1), ({_OVERLAPPING} DESC LIMIT 1)"
        first, last = self._db.row(bounds, since, before[0], since, before[0])
        if first is None:
            return
        numbers = self._numbers(set(terms), range(first * _SPAN, (last + 1) * _SPAN))
        held: list[Place] = []
        while page := list(islice(numbers, _LONG_LIST)):
            places = self._rows_in("SELECT at, record FROM postings WHERE part = 0 AND record IN", page)
            held += (place for place in places if since <= place[0] and place < before)
            held.sort()
            if held and len(page) == _LONG_LIST:
                (latest,) = self._db.row("SELECT max(latest) FROM spans WHERE span <= ?", page[-1] // _SPAN)
                while held and held[-1][0] > latest:
                    yield held.pop()
        yield from reversed(held)

    def _numbers(self, terms: set[int], numbers: range) -> Iterator[int]:
        """Those of the numbers that every term lists, highest first."""
        query = "SELECT block, members FROM terms WHERE block >= ? AND block <= ? AND term IN"
        lowest = numbers.start // blocks.SIZE
        for highest in range(numbers[-1] // blocks.SIZE, lowest - 1, -_BLOCKS_A_READ):
            sets = defaultdict(list)
            for block, members in self._rows_in(query, list(terms), max(highest - _BLOCKS_A_READ + 1, lowest), highest):
                sets[block].append(members)
            for block in sorted((block for block in sets if len(sets[block]) == len(terms)), reverse=True):
                base = block * blocks.SIZE
                offsets = range(max(numbers.start - base, 0), min(numbers.stop - base, blocks.SIZE))
                yield from (base + offset for offset in blocks.in_all(sets[block], offsets))

    def _change(
        self, change: Callable[[bytes, list[int]], bytes], listings: Iterable[tuple[int, Iterable[int]]]
    ) -> None:
        """Each listing is a record's number, and the terms whose sets it joins or leaves."""
        offsets: defaultdict[int, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for number, terms in listings:
            block, offset = divmod(number, blocks.SIZE)
            for term in terms:
                offsets[block][term].append(offset)
        for block, of_term in offsets.items():
            terms = sorted(of_term)
            stored = dict(self._rows_in("SELECT term, members FROM terms WHERE block = ? AND term IN", terms, block))
            rows = [(term, block, change(stored.get(term, b""), of_term[term])) for term in terms]
            self._db.run_many(_SET_MEMBERS, [row for row in rows if row[2]])
            self._db.run_many("DELETE FROM terms WHERE term = ? AND block = ?", [row[:2] for row in rows if not row[2]])

    def _rows_in(self, query: str, values: Sequence[int], *parameters: int) -> list[Any]:
        """For a query that ends in `IN`. Lists are filled up to one of two lengths, so few statements are prepared."""
        rows = []
        for start in range(0, len(values), _LONG_LIST):
            some = values[start : start + _LONG_LIST]
            length = _SHORT_LIST if len(some) <= _SHORT_LIST else _LONG_LIST
            filling = [some[-1]] * (length - len(some))
            rows += self._db.rows(f"{query} ({', '.join('?' * length)})", *parameters, *some, *filling)
        return rows


def _packed(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}q", *words)


def _unpacked(words: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(words) // 8}q", words)
