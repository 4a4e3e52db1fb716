"""Where each key was first seen, under each label. It is private to the process, and spills to a temporary file."""

import sqlite3
from collections.abc import Iterable
from enum import IntEnum
from typing import Literal, NamedTuple

Origin = Literal["user", "trusted", "untrusted", "nowhere"]
_BATCH = 500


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


class Sightings:
    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            "CREATE TABLE places (id INTEGER PRIMARY KEY, record, run, call, tool, field);"
            "CREATE TABLE seen (key, label, record, place, PRIMARY KEY (key, label)) WITHOUT ROWID;"
        )

    def add(self, label: Seen, keys: Iterable[str], where: Sighting) -> None:
        place = self._db.execute("INSERT INTO places VALUES (NULL, ?, ?, ?, ?, ?)", where).lastrowid
        # Python's hash is keyed anew in each process, so nobody can aim at a collision, and no text reaches the disk.
        self._db.executemany(
            "INSERT INTO seen VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET record = excluded.record, "
            "place = excluded.place WHERE excluded.record < seen.record",
            [(key, int(label), where.record, place) for key in sorted(map(hash, keys))],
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
            found += self._db.execute(
                "SELECT places.record, run, call, tool, field FROM seen JOIN places ON id = place "
                f"WHERE key IN ({', '.join('?' * len(batch))}) AND label = ?",
                (*batch, int(label)),
            ).fetchall()
        return [Sighting(*row) for row in found]
