"""The ledger in PostgreSQL. Transactions run in parallel, each on its own connection, under advisory locks."""

import os
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

import psycopg

from stopgo.ledger import database
from stopgo.ledger.database import Database, LedgerError, NoLedger, Reader
from stopgo.ledger.locks import Lock, Rank
from stopgo.ledger.migrations import FORMAT_SQL, Contents, prepare
from stopgo.ledger.postgres.connection import Statement
from stopgo.ledger.postgres.dialect import NUMBERED, SCHEMA, definitions
from stopgo.ledger.postgres.pool import Pool
from stopgo.ledger.postgres.transaction import Transaction
from stopgo.ledger.state import State

MIGRATION_SECONDS = 3600
_FAILURES = (psycopg.Error, OSError, struct.error, UnicodeError)
_NESTED = nullcontext()
_SETTLE_SECONDS = 30
_NUMBERING = (
    "SELECT virtualtransaction FROM pg_locks WHERE relation = pg_get_serial_sequence('records', 'n')::regclass "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
    "AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()"
)
"""The open transactions that have taken a record's number. `nextval` holds this lock until its transaction ends."""


class Postgres(Database):
    """The ledger in a PostgreSQL database, which several machines can share."""

    concurrent = True

    def __init__(self, state: State, *, create: bool = True, contents: Contents | None = None) -> None:
        assert state.url is not None
        self.folder = state.folder
        self._url = state.url
        with self._translating():
            self._start()
        prepare(self, create=create, contents=contents)
        # A role may have been granted the tables and not their sequence. It then pays one more round trip.
        sequence, may_use = self.row(
            "SELECT name, has_sequence_privilege(name, 'USAGE') FROM pg_get_serial_sequence('records', 'n') AS name"
        )
        self.next_record = f"nextval('{sequence}')" if may_use else "NULL"
        with suppress(OSError):  # A node that only judges calls may have no disk to write to.
            state.make_folder()

    def __str__(self) -> str:
        return str(self._url)

    @property
    def in_transaction(self) -> bool:
        return self._current() is not None

    @property
    def writer(self) -> int:
        return self._open_transaction().connection.pgconn.backend_pid

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        try:
            if own := self._current():
                return own.rows(query, parameters)
            with self._pool.connection() as connection:
                return connection.query(Statement.of(query, parameters))
        except _FAILURES as error:
            raise self._failure(error) from None

    def run(self, statement: str, *parameters: Any) -> None:
        if (own := self._current()) is None:
            self.rows(statement, *parameters)
            return
        try:
            own.write(statement, parameters)
        except _FAILURES as error:
            raise self._failure(error) from None

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        with self.transaction():
            for row in rows:
                self.run(statement, *row)

    def prefetch(self, query: str, *parameters: Any) -> None:
        self._open_transaction().prefetch(query, parameters)

    def transaction(self, *locks: Lock) -> AbstractContextManager[None]:
        if not self.in_transaction:
            return self._transaction(locks)
        self.lock(*locks)
        return _NESTED

    def lock(self, *locks: Lock) -> None:
        self._open_transaction().lock(locks)

    def holds(self, lock: Lock) -> bool:
        return self._open_transaction().holds(lock)

    def try_lock(self, lock: Lock) -> bool:
        with self._translating():
            return self._open_transaction().try_lock(lock)

    def holding(self, lock: Lock) -> AbstractContextManager[Any]:
        return self._side_transaction("READ COMMITTED", lock)

    @contextmanager
    def snapshot(self) -> Iterator[Reader]:
        names = count()

        def read(query: str) -> Iterator[Any]:
            name = f"rows_{next(names)}"
            with self._translating():
                side.rows(f"DECLARE {name} NO SCROLL CURSOR FOR {query}")
                while rows := side.rows(f"FETCH 200 FROM {name}"):
                    yield from rows

        with self._side_transaction("REPEATABLE READ READ ONLY") as side:
            yield read

    def last_settled(self) -> int:
        """A number is taken before its commit, so wait for the transactions that may hold a lower one."""
        last = super().last_settled()
        if self.row("SELECT pg_is_in_recovery()")[0]:
            raise LedgerError(f"{self._url} is a standby, which cannot tell what is still to come. Use the primary.")
        deadline = time.monotonic() + _SETTLE_SECONDS
        writers = set(self.rows(_NUMBERING))
        while writers:
            if time.monotonic() > deadline:
                raise LedgerError(f"A transaction at {self._url} stays open. Find it in pg_stat_activity, and end it.")
            time.sleep(0.005)
            writers &= set(self.rows(_NUMBERING))
        return last

    def check(self) -> None:
        self.run("UPDATE meta SET value = value WHERE false")  # A standby refuses it.
        self.run("SELECT 1 FROM records, calls, tokens LIMIT 0")

    def purge(self) -> None:
        """Old rows go when the server vacuums, and a client cannot truncate its write-ahead log."""

    def close(self) -> None:
        self._current()
        self._pool.close()

    def stored_format(self) -> int | None:
        if not (tables := self.tables()):
            return None
        stored = self.row(f"SELECT {FORMAT_SQL}")[0] if {"meta", "records"} <= tables else None
        if stored is None or not stored.isdecimal() or int(stored) < 1:
            raise LedgerError(f"The schema `{SCHEMA}` at {self._url} is not a stopgo ledger. Use another database.")
        return int(stored)

    @contextmanager
    def migrating(self) -> Iterator[None]:
        if obstacle := self._obstacle():
            raise LedgerError(obstacle)
        with self.transaction():
            self._open_transaction().seconds = MIGRATION_SECONDS
            for limit in ("lock_timeout", "statement_timeout", "idle_in_transaction_session_timeout"):
                self.run(f"SET LOCAL {limit} = '{MIGRATION_SECONDS}s'")
            self.lock(Lock(Rank.LEDGER, "tables"))
            if "runs" in self.tables():
                # Every append reads `runs` first, together with the format. So this lock stops all appends.
                self.run("LOCK TABLE runs IN ACCESS EXCLUSIVE MODE")
            # Not IF NOT EXISTS, which needs the right to create a schema even where one was made for us.
            elif not self.row("SELECT 1 FROM pg_namespace WHERE nspname = ?", SCHEMA):
                self.run(f"CREATE SCHEMA {SCHEMA}")
            yield

    def define(self, statement: str) -> None:
        for each in definitions(statement):
            self.run(each)

    def mark_format(self, number: int) -> None:
        """`meta` holds the number. Rows may have come with their own numbers, so each sequence moves past them."""
        for table, column in NUMBERED.items():
            self.run(f"SELECT setval(pg_get_serial_sequence('{table}', '{column}'), max({column})) FROM {table}")

    def tables(self) -> set[str]:
        return {name for (name,) in self.rows("SELECT tablename::text FROM pg_tables WHERE schemaname = ?", SCHEMA)}

    def missing(self) -> LedgerError:
        return NoLedger(f"There is no ledger at {self._url}. Set STOPGO_STATE to its database.", self._obstacle())

    def _start(self) -> None:
        self._local = threading.local()
        self._queues: WeakValueDictionary[Lock, threading.Lock] = WeakValueDictionary()
        self._queueing = threading.Lock()
        self._pool = Pool(self._url)

    def _current(self) -> Transaction | None:
        if self._pool.process != os.getpid():
            self._inherited = self._pool  # Its connections are the parent's.
            self._start()
        return getattr(self._local, "transaction", None)

    def _open_transaction(self) -> Transaction:
        own = self._current()
        assert own is not None, "only in a transaction"
        return own

    @contextmanager
    def _transaction(self, locks: Sequence[Lock]) -> Iterator[None]:
        with (
            self._translating(),
            self._queue_for(min(locks)) if locks else _NESTED,
            self._pool.connection() as connection,
        ):
            own = self._local.transaction = Transaction(connection)
            try:
                own.lock(locks)
                yield
                if self._current() is not own:  # The block forked, and this is the child.
                    raise psycopg.OperationalError("the transaction was rolled back")
                own.commit()
            finally:
                self._local.transaction = None

    @contextmanager
    def _queue_for(self, lock: Lock) -> Iterator[None]:
        """Threads that want one run queue here, so that they cannot use up the connections of the others."""
        with self._queueing:
            queue = self._queues.setdefault(lock, threading.Lock())
        if not queue.acquire(timeout=database.BUSY_SECONDS):
            raise psycopg.OperationalError("a lock stayed busy")
        try:
            yield
        finally:
            queue.release()

    @contextmanager
    def _side_transaction(self, isolation: str, *locks: Lock) -> Iterator[Transaction]:
        """A transaction that writes nothing, on a second connection. It may stay idle for up to an hour."""
        self._current()
        with self._translating(psycopg.Error), self._pool.connection() as connection:
            side = Transaction(connection, isolation)
            side.lock(locks)
            # A snapshot starts at the first SELECT, which is this one.
            side.rows("SELECT set_config('idle_in_transaction_session_timeout', '1h', true)")
            yield side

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

    @contextmanager
    def _translating(self, failures: Any = _FAILURES) -> Iterator[None]:
        try:
            yield
        except failures as error:
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> LedgerError:
        """Raise the result `from None`, because the driver's own error may quote the URL."""
        said = (error.diag.message_primary if isinstance(error, psycopg.Error) else None) or str(error)
        cause = " ".join(self._url.scrub(said).split()).rstrip(".")
        return LedgerError(f"The ledger at {self._url} cannot be used: {cause}. Check the server, and STOPGO_STATE.")
