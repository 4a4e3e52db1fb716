"""Records. Each run is one hash chain, and what is sensitive lies apart, under a salted digest."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.ledger.database import FORMAT, Database, LedgerError, Reader
from stopgo.ledger.locks import OPERATIONS as OPERATIONS
from stopgo.ledger.locks import on_run

_PAGE = 500
_SELECT = "SELECT n, body, data FROM records LEFT JOIN payloads ON record = n"


class Record(Struct, frozen=True):
    n: int
    body: dict[str, Any]
    payload: dict[str, Any] | None
    """None once it has been erased."""


def leaf_hash(body: bytes) -> str:
    """An RFC 9162 leaf, over the stored bytes and never over a re-encoding."""
    return hashlib.sha256(b"\x00" + body).hexdigest()


def payload_digest(salt: bytes, data: bytes) -> str:
    return hashlib.sha256(salt + data).hexdigest()


class Chain:
    def __init__(self, database: Database) -> None:
        self._db = database

    def append(self, run: str, kind: str, fields: dict[str, Any], payload: dict[str, Any]) -> int:
        """Add a record to a run's chain, and return its number in the ledger."""
        salt, data = secrets.token_bytes(16), jsonio.dumps(payload)
        with self._db.transaction(on_run(run)):
            seq, previous = self._db.row("SELECT length, head FROM runs WHERE run = ?", run) or (0, None)
            at = datetime.now(UTC).isoformat(timespec="milliseconds")
            head = {"v": FORMAT, "run": run, "seq": seq, "prev": previous, "kind": kind, "at": at}
            body = jsonio.dumps({**head, **fields, "payload": payload_digest(salt, data)})
            leaf = leaf_hash(body)
            n = self._db.insert(
                "INSERT INTO records (run, seq, kind, body, hash) VALUES (?, ?, ?, ?, ?)", run, seq, kind, body, leaf
            )
            self._db.run("INSERT INTO payloads VALUES (?, ?, ?)", n, salt, data)
            self._db.run(
                "INSERT INTO runs (run, length, head) VALUES (?, 1, ?) "
                "ON CONFLICT (run) DO UPDATE SET length = runs.length + 1, head = excluded.head",
                *(run, leaf),
            )
        return n

    def length(self, run: str) -> int:
        row = self._db.row("SELECT length FROM runs WHERE run = ?", run)
        return int(row[0]) if row else 0

    def get(self, n: int) -> Record:
        row = self._db.row(f"{_SELECT} WHERE n = ?", n)
        if row is None:
            raise LedgerError(f"Record {n} is missing from the ledger. Run `stopgo log --verify`.")
        return _record(*row)

    def get_many(self, numbers: Sequence[int]) -> Iterator[Record]:
        query = f"{_SELECT} WHERE n IN ({', '.join('?' * len(numbers))})"
        rows = {row[0]: row for row in self._db.rows(query, *numbers)}
        return (_record(*rows[n]) if n in rows else self.get(n) for n in numbers)

    def of_run(self, run: str, kind: str) -> list[Record]:
        rows = self._db.rows(f"{_SELECT} WHERE run = ? AND kind = ? ORDER BY seq", run, kind)
        return [_record(*row) for row in rows]

    def between(self, run: str, after: int, upto: int) -> Iterator[Record]:
        query = f"{_SELECT} WHERE run = ? AND seq > ? AND seq <= ? ORDER BY seq LIMIT {_PAGE}"
        while records := [_record(*row) for row in self._db.rows(query, run, after, upto)]:
            yield from records
            after = records[-1].body["seq"]

    def bodies(self, run: str, kind: str) -> list[dict[str, Any]]:
        rows = self._db.rows("SELECT n, body FROM records WHERE run = ? AND kind = ? ORDER BY seq", run, kind)
        return [_record(n, body, None).body for n, body in rows]

    def __iter__(self) -> Iterator[Record]:
        with self._db.snapshot() as read:
            for row in read(f"{_SELECT} ORDER BY n"):
                yield _record(*row)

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
        fields = _record(n, body, None).body
        claimed = tuple(fields.get(key) for key in ("run", "seq", "kind", "prev"))
        if claimed != (run, seq, kind, previous) or seq != length:
            yield f"record {n} of run {run} does not follow the one before it"
        is_bytes = isinstance(salt, bytes) and isinstance(data, bytes)
        if data is not None and not (is_bytes and payload_digest(salt, data) == fields.get("payload")):
            yield f"the payload of record {n} of run {run} was changed"
    for run in expected:
        yield f"run {run} does not end with the record that was written last"


def _record(n: int, body: bytes, data: bytes | None) -> Record:
    try:
        payload = None if data is None else jsonio.load_own(data)
        return Record(n, jsonio.load_own(body), payload)
    except jsonio.BadJson as error:
        raise LedgerError(f"Record {n} of the ledger is damaged: {error}. Restore it from a backup.") from None
