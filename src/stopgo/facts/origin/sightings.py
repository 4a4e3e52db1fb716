"""Where each key was first seen, under each label. It is private to the process, and spills to a temporary file."""

import itertools
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import Literal, NamedTuple

Origin = Literal["user", "trusted", "untrusted", "nowhere"]
_BATCH = 500
_CACHE_KIB = 32_000


class Seen(IntEnum):
    TRUSTED = 0
    UNTRUSTED = 1
    CONFIDENTIAL = 2
    WRITTEN = 3
    """In the arguments of a call that writes."""
    SENT_TO = 4
    """As the destination of a call that succeeded."""


class Sighting(NamedTuple):
    record: int
    run: str
    call: str
    tool: str
    field: str


class Index:
    """One database for the sightings of many runs, so that they share one page cache and one file."""

    def __init__(self) -> None:
        self.is_broken = False
        """It has no journal, so after an error none of it can be relied on."""
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(
            f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -{_CACHE_KIB};"
            "CREATE TABLE places (owner, id, record, run, call, tool, field, PRIMARY KEY (owner, id)) WITHOUT ROWID;"
            "CREATE TABLE seen (owner, key, label, record, place, PRIMARY KEY (owner, key, label)) WITHOUT ROWID;"
        )
        self._lock = threading.Lock()
        self._owners = itertools.count()
        self._dropped: list[int] = []

    def enrol(self, owner: object) -> int:
        """The number that marks an owner's rows. They are deleted once nothing refers to the owner."""
        number = next(self._owners)
        # A finalizer can run while the lock is held, so it only leaves a note.
        weakref.finalize(owner, self._dropped.append, number)
        return number

    @contextmanager
    def opened(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            if self.is_broken:
                raise sqlite3.OperationalError("the index of what was read has failed, and is being rebuilt")
            try:
                while self._dropped:
                    number = self._dropped.pop()
                    self._db.execute("DELETE FROM seen WHERE owner = ?", (number,))
                    self._db.execute("DELETE FROM places WHERE owner = ?", (number,))
                yield self._db
            except sqlite3.Error:
                self.is_broken = True
                raise


class Sightings:
    """One run's part of an index."""

    def __init__(self, index: Index) -> None:
        self.rows = 0
        """No fewer than it holds."""
        self._index, self._owner = index, index.enrol(self)

    def add(self, label: Seen, keys: Iterable[str], where: Sighting) -> None:
        # Python's hash is keyed anew in each process, so nobody can aim at a collision, and no text reaches the disk.
        hashes, place = sorted(map(hash, keys)), self.rows
        self.rows += 1 + len(hashes)
        with self._index.opened() as db:
            db.execute("INSERT INTO places VALUES (?, ?, ?, ?, ?, ?, ?)", (self._owner, place, *where))
        for start in range(0, len(hashes), _BATCH):  # In batches, so that a long result holds up no other run.
            with self._index.opened() as db:
                db.executemany(
                    "INSERT INTO seen VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record, "
                    "place = excluded.place WHERE excluded.record < seen.record",
                    [(self._owner, key, int(label), where.record, place) for key in hashes[start : start + _BATCH]],
                )

    def first(self, label: Seen, keys: Iterable[str]) -> Sighting | None:
        """The earliest sighting of any of the keys."""
        return min(self._found(label, keys), default=None)

    def all_of(self, label: Seen, keys: list[str]) -> Sighting | None:
        """The sighting by which each of the keys had been seen."""
        found = self._found(label, keys)
        return max(found) if keys and len(found) == len(set(keys)) else None

    def _found(self, label: Seen, keys: Iterable[str]) -> list[Sighting]:
        hashes, found = list(set(map(hash, keys))), []
        for start in range(0, len(hashes), _BATCH):
            batch = hashes[start : start + _BATCH]
            with self._index.opened() as db:
                # CROSS JOIN fixes the order, so that the keys are looked up and the places are not scanned.
                found += db.execute(
                    "SELECT places.record, run, call, tool, field FROM seen "
                    "CROSS JOIN places ON places.owner = seen.owner AND id = place "
                    f"WHERE seen.owner = ? AND key IN ({', '.join('?' * len(batch))}) AND label = ?",
                    (self._owner, *batch, int(label)),
                ).fetchall()
        return [Sighting(*row) for row in found]
