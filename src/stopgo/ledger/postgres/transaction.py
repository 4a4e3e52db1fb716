"""Batches a transaction's statements. Locks and writes are queued, and sent with the next read or the commit."""

import hashlib
import logging
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from stopgo.ledger.locks import Lock
from stopgo.ledger.postgres.connection import COMMIT, Connection, Statement

MAX_QUEUED = 1000
_TABLE_AT = {"INSERT": 2, "UPDATE": 1, "DELETE": 2}
"""For each kind of write, which of its words names the table."""
_LOCK_ALL = (
    "SELECT count(CASE WHEN shared THEN pg_advisory_xact_lock_shared(id) ELSE pg_advisory_xact_lock(id) END) "
    "FROM unnest(?::bigint[], ?::boolean[]) AS locks (id, shared)"
)
log = logging.getLogger("stopgo")

_Read = tuple[str, tuple[Any, ...]]


class Transaction:
    """One open transaction. A prefetched read is valid until a new lock is taken or one of its tables is written."""

    def __init__(self, connection: Connection, isolation: str | None = None) -> None:
        self.connection = connection
        self.seconds: float | None = None
        """How long a round trip may take, if that is not the usual limit."""
        self._queue = connection.beginning(isolation)
        self._wanted: list[_Read] = []
        self._prefetched: dict[_Read, list[Any]] = {}
        self._held: set[Lock] = set()
        self._last: Lock | None = None
        self._unsent: list[Lock] = []

    def rows(self, query: str, parameters: tuple[Any, ...] = ()) -> list[Any]:
        if (rows := self._prefetched.get((query, parameters))) is not None:
            return rows
        wanted = [read for read in self._wanted if read != (query, parameters)]
        is_wanted, self._wanted = len(wanted) < len(self._wanted), []
        self._forget(_table_written(query))
        self._enqueue(query, parameters)
        for read in wanted:
            self._enqueue(*read)
        rows, *others = self.flush()[-1 - len(wanted) :]
        self._prefetched |= dict(zip(wanted, others, strict=True))
        if is_wanted:
            self._prefetched[query, parameters] = rows
        return rows

    def prefetch(self, query: str, parameters: tuple[Any, ...]) -> None:
        if (query, parameters) not in self._prefetched and (query, parameters) not in self._wanted:
            self._wanted.append((query, parameters))

    def write(self, statement: str, parameters: Sequence[Any]) -> None:
        table = _table_written(statement)
        self._enqueue(statement, parameters)
        self._forget(table or "")
        if table is None or len(self._queue) >= MAX_QUEUED:
            self.flush()

    def holds(self, lock: Lock) -> bool:
        return lock in self._held

    def lock(self, locks: Sequence[Lock]) -> None:
        """Queue the locks in order. An exclusive lock sorts before the shared lock of the same name."""
        if self._held.issuperset(locks):
            return
        for lock in sorted(locks):
            if lock in self._held:
                continue
            if self._last and lock < self._last:
                log.warning("A lock on %s was taken out of order. Please report this.", lock.rank.name)
            self._last = lock
            self._unsent.append(lock)
            self._note_held(lock)

    def try_lock(self, lock: Lock) -> bool:
        if not self.holds(lock) and self.rows("SELECT pg_try_advisory_xact_lock(?)", (_number(lock),))[0][0]:
            self._note_held(lock)
        return self.holds(lock)

    def flush(self) -> list[list[Any]]:
        queue, self._queue = self._queue, []
        return self.connection.exchange(queue, self.seconds)

    def commit(self) -> None:
        """Commit. If the server's answer is lost this raises, although the work may be stored."""
        # After an error that the caller swallowed, COMMIT would roll back and report no fault.
        if self.connection.status not in (TransactionStatus.IDLE, TransactionStatus.INTRANS):
            raise psycopg.OperationalError("the transaction was rolled back")
        self._enqueue_locks()
        self._queue.append(COMMIT)
        self.flush()

    def _note_held(self, lock: Lock) -> None:
        self._held.add(lock)
        self._held.add(Lock(lock.rank, lock.name, shared=True))
        self._prefetched.clear()

    def _enqueue(self, statement: str, parameters: Sequence[Any]) -> None:
        if self._unsent:
            self._enqueue_locks()
        self._queue.append(Statement.of(statement, parameters))

    def _enqueue_locks(self) -> None:
        """Queue the unsent locks as one statement, which takes them in order."""
        if self._unsent:
            self._queue.append(_locking(*self._unsent))
            self._unsent = []

    def _forget(self, table: str | None) -> None:
        if table is not None and self._prefetched:
            self._prefetched = {read: rows for read, rows in self._prefetched.items() if table not in read[0]}


@lru_cache(maxsize=1024)
def _table_written(statement: str) -> str | None:
    words = statement.split(maxsplit=3)
    return words[_TABLE_AT[words[0]]] if words[0] in _TABLE_AT else None


@lru_cache(maxsize=256)
def _locking(*locks: Lock) -> Statement:
    numbers = ",".join(str(_number(lock)) for lock in locks)
    shared = ",".join(str(lock.shared) for lock in locks)
    return Statement.of(_LOCK_ALL, [f"{{{numbers}}}", f"{{{shared}}}"])


@lru_cache(maxsize=1024)
def _number(lock: Lock) -> int:
    name = f"{lock.rank:d} {lock.name}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest()) >> 1
