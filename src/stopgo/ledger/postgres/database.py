"""Transactions that run side by side, each on a connection of its own, under advisory locks."""

import hashlib
import logging
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import psycopg
from psycopg.pq import TransactionStatus

from stopgo.ledger import database
from stopgo.ledger.database import FORMAT, Database, Fill, LedgerError, NoLedger, Reader
from stopgo.ledger.locks import Lock, Rank
from stopgo.ledger.postgres.dialect import NUMBERED, SCHEMA, table_statements
from stopgo.ledger.postgres.pool import Link, Pool
from stopgo.ledger.state import State

_FAILURES = (psycopg.Error, OSError, OverflowError, UnicodeError)
_NESTED = nullcontext()
log = logging.getLogger("stopgo")


class _Transaction:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.held: set[Lock] = set()
        self._last: Lock | None = None

    def has(self, lock: Lock) -> bool:
        return lock in self.held or Lock(lock.rank, lock.name) in self.held

    def taking(self, locks: Sequence[Lock]) -> str:
        """The statements that take those not yet held. Of two with one name, the exclusive sorts first."""
        statements = ""
        for lock in sorted(locks):
            if not self.has(lock):
                if self._last and lock < self._last:
                    log.warning("A lock on %s was taken out of order. Please report this.", lock.rank.name)
                self._last = lock
                self.held.add(lock)
                statements += f"SELECT pg_advisory_xact_lock{'_shared' * lock.shared}({_number(lock)});"
        return statements


class Postgres(Database):
    concurrent = True

    def __init__(self, state: State, *, create: bool = True, fill: Fill | None = None) -> None:
        assert state.url is not None
        self.folder, self._url = state.folder, state.url
        self._start()
        if not self._is_ready():
            if not create:
                raise NoLedger(
                    f"There is no ledger at {self._url}. Set STOPGO_STATE to its database.", self._obstacle()
                )
            self._create_tables(fill)
        self.salt = self.row("SELECT value FROM meta WHERE key = 'salt'")[0]
        with suppress(OSError):  # A node that only judges calls may have no disk to write to.
            state.make_folder()

    @property
    def in_transaction(self) -> bool:
        return self._current() is not None

    @property
    def writer(self) -> int:
        return self._own().link.connection.pgconn.backend_pid

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        try:
            if own := self._current():
                return own.link.rows(query, parameters)
            with self._pool.link() as link:
                return link.rows(query, parameters)
        except _FAILURES as error:
            raise self._failure(error) from None

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        with self.transaction(), self._translating():
            if len(rows) == 1:
                self.run(statement, *rows[0])
            else:
                self._own().link.run_many(statement, rows)

    def transaction(self, *locks: Lock) -> AbstractContextManager[None]:
        if not self.in_transaction:
            return self._transaction(locks)
        self.lock(*locks)
        return _NESTED

    def lock(self, *locks: Lock) -> None:
        if statements := self._own().taking(locks):
            self.run(statements)

    def try_lock(self, lock: Lock) -> bool:
        own = self._own()
        if not own.has(lock) and self.row(f"SELECT pg_try_advisory_xact_lock({_number(lock)})")[0]:
            own.held.add(lock)
        return own.has(lock)

    @contextmanager
    def holding(self, lock: Lock) -> Iterator[None]:
        with self._aside("READ COMMITTED") as link:
            with self._translating():
                link.rows(f"SELECT pg_advisory_xact_lock({_number(lock)})")
            yield

    @contextmanager
    def snapshot(self) -> Iterator[Reader]:
        names = count()

        def read(query: str) -> Iterator[Any]:
            name = f"rows_{next(names)}"
            with self._translating():
                link.rows(f"DECLARE {name} NO SCROLL CURSOR FOR {query}")
                while rows := link.rows(f"FETCH 200 FROM {name}"):
                    yield from rows

        with self._aside("REPEATABLE READ READ ONLY") as link:
            yield read

    def check(self) -> None:
        self.run("UPDATE meta SET value = value WHERE false")  # A standby refuses it.
        self.run("SELECT 1 FROM records, calls, tokens LIMIT 0")

    def purge(self) -> None:
        """Old rows go when the server vacuums, and its write-ahead log is not a client's to cut."""

    def close(self) -> None:
        self._current()
        self._pool.close()

    def _start(self) -> None:
        self._local = threading.local()
        self._queues: WeakValueDictionary[Lock, threading.Semaphore] = WeakValueDictionary()
        self._queueing = threading.Lock()
        self._pool = Pool(self._url)

    def _current(self) -> _Transaction | None:
        if self._pool.process != os.getpid():
            self._inherited = self._pool  # Its connections are the parent's.
            self._start()
        return getattr(self._local, "transaction", None)

    def _own(self) -> _Transaction:
        own = self._current()
        assert own is not None, "only in a transaction"
        return own

    @contextmanager
    def _transaction(self, locks: Sequence[Lock]) -> Iterator[None]:
        """If the answer to COMMIT is lost this raises, though the work may be stored."""
        with self._translating(), self._turn(min(locks)) if locks else _NESTED, self._pool.link() as link:
            own = self._local.transaction = _Transaction(link)
            try:
                link.begin(own.taking(locks))
                yield
                # After an error that the block swallowed, COMMIT would roll back and report no fault.
                if link.status != TransactionStatus.INTRANS or self._current() is not own:
                    raise psycopg.OperationalError("the transaction was rolled back")
                link.rows("COMMIT")
            finally:
                self._local.transaction = None

    @contextmanager
    def _turn(self, lock: Lock) -> Iterator[None]:
        """Threads that want one run queue here, so that they cannot use up the connections of the others."""
        with self._queueing:
            queue = self._queues.setdefault(lock, threading.Semaphore())
        if not queue.acquire(timeout=database.BUSY_SECONDS):
            raise psycopg.OperationalError("a lock stayed busy")
        try:
            yield
        finally:
            queue.release()

    @contextmanager
    def _aside(self, isolation: str) -> Iterator[Link]:
        """A transaction that writes nothing, beside the thread's own. It may rest for long."""
        self._current()
        with self._translating(psycopg.Error), self._pool.link() as link:
            # The first SELECT fixes the moment that a snapshot shows.
            link.begin("SET LOCAL idle_in_transaction_session_timeout = '1h'; SELECT 1", isolation)
            yield link

    def _is_ready(self) -> bool:
        tables = {name for (name,) in self.rows("SELECT tablename::text FROM pg_tables WHERE schemaname = ?", SCHEMA)}
        if not tables:
            return False
        row = self.row("SELECT value FROM meta WHERE key = 'format'") if {"meta", "records"} <= tables else None
        if row is None:
            raise LedgerError(f"The schema `{SCHEMA}` at {self._url} is not a stopgo ledger. Use another database.")
        if row[0] != str(FORMAT):
            raise LedgerError(f"{self._url} has format {row[0]}, and this stopgo reads {FORMAT}. Upgrade it.")
        return True

    def _obstacle(self) -> str | None:
        if self.row("SHOW server_encoding")[0] != "UTF8":
            return f"The database at {self._url} is not in UTF8. Create one with ENCODING 'UTF8'."
        may_create = (
            "SELECT coalesce((SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = ?), "
            "has_database_privilege(current_database(), 'CREATE'))"
        )
        if not self.row(may_create, SCHEMA)[0]:
            return (
                f"The user may not create tables at {self._url}. "
                f"Grant it CREATE on the database, or give it an empty schema `{SCHEMA}`."
            )
        return None

    def _create_tables(self, fill: Fill | None) -> None:
        if obstacle := self._obstacle():
            raise LedgerError(obstacle)
        with self.transaction(Lock(Rank.LEDGER, "tables")):
            if self._is_ready():
                return
            # Not IF NOT EXISTS, which needs the right to create a schema even where one was made for us.
            if not self.row("SELECT 1 FROM pg_namespace WHERE nspname = ?", SCHEMA):
                self.run(f"CREATE SCHEMA {SCHEMA}")
            self.run(";".join(table_statements()))
            self._fill(fill)
            self.run("INSERT INTO meta VALUES ('format', ?)", str(FORMAT))
            for table, column in NUMBERED.items():
                self.run(f"SELECT setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) FROM {table}")

    @contextmanager
    def _translating(self, failures: Any = _FAILURES) -> Iterator[None]:
        try:
            yield
        except failures as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> LedgerError:
        """Raise it from None: the driver's own error may quote the URL."""
        said = (error.diag.message_primary if isinstance(error, psycopg.Error) else None) or str(error)
        cause = " ".join(self._url.scrub(said).split()).rstrip(".")
        return LedgerError(f"The ledger at {self._url} cannot be used: {cause}. Check the server, and STOPGO_STATE.")


def _number(lock: Lock) -> int:
    name = f"{lock.rank:d} {lock.name}".encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(name, digest_size=8).digest()) >> 1
