"""A laptop's own ledger is a journal, whose records go to the central ledger in order. A cursor marks how far."""

import secrets
from typing import Annotated

from msgspec import Meta, Struct

from stopgo.core import jsonio
from stopgo.ledger.database import Database
from stopgo.ledger.records import OPERATIONS, RecordRefused

TRIMMER = "stopgo:trim"
TRIMMED = "it was idle for so long that this machine has dropped its history. Start a new session."
"""Who erases a delivered run from a journal, and the reason for its halt. That halt stays on the laptop."""

_OWN, _START = "journal", "journal start"
_SET = "INSERT INTO meta VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
_WAITING = "FROM records LEFT JOIN payloads ON record = n WHERE n > ? AND run <> ?"


class Cursor(Struct, frozen=True):
    """The last record of a journal that the central ledger has. Its hash tells it from that of a copied journal."""

    n: Annotated[int, Meta(ge=0, le=2**62)] = 0
    hash: Annotated[str, Meta(pattern=r"\A\w{0,64}\Z")] = ""

    def __str__(self) -> str:
        return f"{self.n} {self.hash}"


class Entry(Struct, frozen=True):
    """A record on its way, as the laptop stored it. The payload is None if it was erased, or is too large to send."""

    cursor: Cursor
    run: str
    body: str
    payload: str | None


def _cursor(text: str) -> Cursor:
    n, _, leaf = text.partition(" ")
    return Cursor(int(n), leaf)


class Journal:
    """A laptop's side: the records that wait."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def position(self) -> tuple[str, Cursor]:
        """The journal's id, and how far the server is known to have it."""
        while (row := self._db.row("SELECT value FROM meta WHERE key = ?", _OWN)) is None:
            first = f"{secrets.token_hex(16)} {Cursor()}"
            self._db.run("INSERT INTO meta VALUES (?, ?) ON CONFLICT DO NOTHING", _OWN, first)
        journal, _, cursor = row[0].partition(" ")
        return journal, _cursor(cursor)

    def move(self, journal: str, cursor: Cursor) -> None:
        self._db.run(_SET, _OWN, f"{journal} {cursor}")

    def start(self) -> Cursor:
        """Where a server that does not know this journal must begin."""
        row = self._db.row("SELECT value FROM meta WHERE key = ?", _START)
        return _cursor(row[0]) if row else Cursor()

    def fork(self, cursor: Cursor) -> None:
        """Go on as a new journal, which has only the records after the cursor."""
        with self._db.transaction():
            self._db.run(_SET, _START, str(cursor))
            self.move(secrets.token_hex(16), cursor)

    def has(self, cursor: Cursor) -> bool:
        return not cursor.n or self._db.row("SELECT hash FROM records WHERE n = ?", cursor.n) == (cursor.hash,)

    def last(self) -> int:
        row = self._db.row("SELECT n FROM records WHERE run <> ? ORDER BY n DESC LIMIT 1", OPERATIONS)
        return int(row[0]) if row else 0

    def count_after(self, cursor: Cursor) -> int:
        return int(self._db.row(f"SELECT count(*) {_WAITING}", cursor.n, OPERATIONS)[0])

    def holds_back(self, run: str) -> bool:
        """Whether records of the run still wait for the server. Never so in a ledger that is no journal."""
        row = self._db.row("SELECT value FROM meta WHERE key = ?", _OWN)
        if row is None:
            return False
        sent = _cursor(row[0].partition(" ")[2])
        # The record of an erasure has nothing that another erasure would take.
        query = "SELECT 1 FROM records WHERE run = ? AND n > ? AND kind <> 'erase' LIMIT 1"
        return self._db.row(query, run, sent.n) is not None

    def entries_after(self, cursor: Cursor, count: int, size: int, largest: int) -> list[Entry]:
        """At most `count`, and no more once they have `size` bytes. A payload over `largest` is left out."""
        entries: list[Entry] = []
        query = f"SELECT n, hash, run, body, length(data) {_WAITING} ORDER BY n LIMIT ?"
        for n, leaf, run, body, length in self._db.rows(query, cursor.n, OPERATIONS, count):
            row = self._db.row("SELECT data FROM payloads WHERE record = ?", n) if (length or 0) <= largest else None
            entries.append(Entry(Cursor(n, leaf), run, body.decode(), row[0].decode() if row else None))
            size -= len(body) + (length or 0)
            if size <= 0:
                break
        return entries


class Cursors:
    """The central side: how far each journal has arrived."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def of(self, laptop: str, journal: str) -> Cursor | None:
        row = self._db.row("SELECT value FROM meta WHERE key = ?", _key(laptop, journal))
        return _cursor(row[0]) if row else None

    def begin(self, laptop: str, journal: str, cursor: Cursor) -> None:
        self._db.run("INSERT INTO meta VALUES (?, ?) ON CONFLICT DO NOTHING", _key(laptop, journal), str(cursor))

    def advance(self, laptop: str, journal: str, old: Cursor, new: Cursor) -> bool:
        """Call this in the transaction that stores the record. False if the cursor is elsewhere, so it must not be."""
        statement = "UPDATE meta SET value = ? WHERE key = ? AND value = ? RETURNING 1"
        return self._db.row(statement, str(new), _key(laptop, journal), str(old)) is not None


def refused_records(db: Database, *, run: str | None, laptop: str | None, last: int | None) -> list[int]:
    """The numbers of the records that the server kept as refused, oldest first. With no run, it reads every record."""
    query, parameters = "SELECT n FROM records WHERE kind = ?", [RecordRefused.kind]
    if run is not None:
        query += " AND run = ?"
        parameters.append(run)
    if laptop is not None:
        query += f" AND substr(run, 1, {len(laptop) + 1}) = ?"
        parameters.append(f"{laptop}/")
    rows = db.rows(f"{query} ORDER BY n DESC LIMIT ?", *parameters, 2**62 if last is None else last)
    return [n for (n,) in reversed(rows)]


def _key(laptop: str, journal: str) -> str:
    return f"journal {jsonio.digest([laptop, journal])[:32]}"
