"""Stores records as one hash chain for each run. A payload is stored apart, and chained by its salted digest."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.ledger.database import Database, LedgerError, Reader
from stopgo.ledger.locks import on_run
from stopgo.ledger.migrations import FORMAT_SQL, newer_format
from stopgo.ledger.records import VERSION, Body

_PAGE = 500
_SELECT = "SELECT n, body, data FROM records LEFT JOIN payloads ON record = n"
_MOVE_HEAD = (
    "INSERT INTO runs (run, length, head) VALUES (?, 1, ?) "
    "ON CONFLICT (run) DO UPDATE SET length = runs.length + 1, head = excluded.head"
)


class Record(Struct, frozen=True):
    """A record as it was read back. `n` is its number in the ledger."""

    n: int
    body: dict[str, Any]
    payload: dict[str, Any] | None
    """None once it has been erased."""

    def is_a(self, *kinds: type[Body]) -> bool:
        return any(self.body["kind"] == each.kind for each in kinds)


def leaf_hash(body: bytes) -> str:
    """The RFC 9162 leaf hash. It is taken over the stored bytes, never over a re-encoding."""
    return hashlib.sha256(b"\x00" + body).hexdigest()


def payload_digest(salt: bytes, data: bytes) -> str:
    return hashlib.sha256(salt + data).hexdigest()


class Chain:
    """Appends records, reads them back, and checks that none was changed."""

    def __init__(self, database: Database) -> None:
        self._db = database
        self._head = (
            f"SELECT length, head, {FORMAT_SQL}, {database.next_record} "
            "FROM (SELECT 1) AS one LEFT JOIN runs ON run = ?"
        )

    def append(self, run: str, body: Body, payload: Mapping[str, Any] | None = None) -> int:
        """Add a record to a run's chain, and return its number in the ledger."""
        with self._db.transaction(on_run(run)):
            n, leaf = self.link(run, body, payload)
            self._db.run(_MOVE_HEAD, run, leaf)
        return n

    def link(self, run: str, body: Body, payload: Mapping[str, Any] | None) -> tuple[int, str]:
        """Write the run's next record, and return its number and hash.

        The caller holds the run's lock, and must then store the new length and head in the run's row.
        """
        db = self._db
        length, previous, stored_format, n = db.row(self._head, run)
        if stored_format is not None and int(stored_format) != db.format:
            raise newer_format(db, int(stored_format))
        seq = length or 0
        at = datetime.now(UTC).isoformat(timespec="milliseconds")
        salt = os.urandom(16)
        data = jsonio.dumps(payload or {})
        head = {"v": VERSION, "run": run, "seq": seq, "prev": previous, "kind": body.kind, "at": at}
        encoded = jsonio.dumps({**head, **body.as_json(), "payload": payload_digest(salt, data)})
        leaf = leaf_hash(encoded)
        values = (run, seq, body.kind, encoded, leaf)
        if n is None:
            n = db.insert("INSERT INTO records (run, seq, kind, body, hash) VALUES (?, ?, ?, ?, ?)", *values)
        else:
            db.run("INSERT INTO records (n, run, seq, kind, body, hash) VALUES (?, ?, ?, ?, ?, ?)", n, *values)
        db.run("INSERT INTO payloads (record, salt, data) VALUES (?, ?, ?)", n, salt, data)
        return int(n), leaf

    def prefetch_head(self, run: str) -> None:
        """Queue the read of the chain's head, in a transaction that will append to the run."""
        self._db.prefetch(self._head, run)

    def length(self, run: str) -> int:
        row = self._db.row("SELECT length FROM runs WHERE run = ?", run)
        return int(row[0]) if row else 0

    def get(self, n: int) -> Record:
        row = self._db.row(f"{_SELECT} WHERE n = ?", n)
        if row is None:
            raise LedgerError(f"Record {n} is missing from the ledger. Run `stopgo log --verify`.")
        return record_from(*row)

    def get_many(self, numbers: Sequence[int]) -> Iterator[Record]:
        query = f"{_SELECT} WHERE n IN ({', '.join('?' * len(numbers))})"
        rows = {row[0]: row for row in self._db.rows(query, *numbers)}
        return (record_from(*rows[n]) if n in rows else self.get(n) for n in numbers)

    def of_run(self, run: str, kind: type[Body]) -> list[Record]:
        rows = self._db.rows(f"{_SELECT} WHERE run = ? AND kind = ? ORDER BY seq", run, kind.kind)
        return [record_from(*row) for row in rows]

    def numbers(self, run: str, kind: type[Body]) -> list[int]:
        rows = self._db.rows("SELECT n FROM records WHERE run = ? AND kind = ? ORDER BY seq", run, kind.kind)
        return [n for (n,) in rows]

    def last_seq(self, run: str, kind: type[Body]) -> int | None:
        seq: int | None = self._db.row("SELECT max(seq) FROM records WHERE run = ? AND kind = ?", run, kind.kind)[0]
        return seq

    def page(self, run: str, start: int, size: int) -> list[Record]:
        """Read by position, so that the last page of a long run costs no more than the first."""
        rows = self._db.rows(f"{_SELECT} WHERE run = ? AND seq >= ? ORDER BY seq LIMIT ?", run, start, size)
        return [record_from(*row) for row in rows]

    def between(self, run: str, after: int, upto: int) -> Iterator[Record]:
        query = f"{_SELECT} WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT {_PAGE}"
        while after < upto and (rows := self._db.rows(query, run, after, upto)):
            for row in rows:
                record = record_from(*row)
                yield record
            after = record.body["seq"]

    def bodies(self, run: str, kind: type[Body], start: int = 0) -> list[dict[str, Any]]:
        query = "SELECT n, body FROM records WHERE run = ? AND seq >= ? AND kind = ? ORDER BY seq"
        rows = self._db.rows(query, run, start, kind.kind)
        return [record_from(n, body, None).body for n, body in rows]

    def __iter__(self) -> Iterator[Record]:
        with self._db.snapshot() as read:
            for row in read(f"{_SELECT} ORDER BY n"):
                yield record_from(*row)

    def faults(self) -> Iterator[str]:
        """Each place where a record, a link or a payload is not as it was written."""
        with self._db.snapshot() as read:
            yield from faults_in(read)


def faults_in(read: Reader) -> Iterator[str]:
    expected = {run: (length, head) for run, length, head in read("SELECT run, length, head FROM runs ORDER BY run")}
    seen: dict[str, tuple[int, str | None]] = {}
    query = "SELECT n, run, seq, kind, body, hash, salt, data FROM records LEFT JOIN payloads ON record = n"
    for n, run, seq, kind, body, leaf, salt, data in read(f"{query} ORDER BY n"):
        length, previous = seen.get(run, (0, None))
        seen[run] = ((seq if isinstance(seq, int) else length) + 1, leaf)
        if expected.get(run) == seen[run]:
            del expected[run]
        if not isinstance(body, bytes) or leaf_hash(body) != leaf:
            yield f"record {n} of run {run} was changed"
            continue
        fields = record_from(n, body, None).body
        claimed = tuple(fields.get(key) for key in ("run", "seq", "kind", "prev"))
        if claimed != (run, seq, kind, previous) or seq != length:
            yield f"record {n} of run {run} does not follow the one before it"
        is_bytes = isinstance(salt, bytes) and isinstance(data, bytes)
        if data is not None and not (is_bytes and payload_digest(salt, data) == fields.get("payload")):
            yield f"the payload of record {n} of run {run} was changed"
    for run in expected:
        yield f"run {run} does not end with the record that was written last"


def record_from(n: int, body: bytes, data: bytes | None) -> Record:
    try:
        payload = None if data is None else jsonio.load_own(data)
        return Record(n, jsonio.load_own(body), payload)
    except jsonio.BadJson as error:
        raise LedgerError(f"Record {n} of the ledger is damaged: {error}. Restore it from a backup.") from None
