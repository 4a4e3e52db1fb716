"""The ledger in a SQLite file, with transactions that are safe across threads and processes."""

import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from stopgo.ledger import database
from stopgo.ledger.database import Database, LedgerError, NoLedger, Reader
from stopgo.ledger.group_commit import Writer
from stopgo.ledger.locks import Lock
from stopgo.ledger.migrations import Contents, prepare
from stopgo.ledger.state import journals_under

_APPLICATION_ID = int.from_bytes(b"stgo")
_FAILURES = (sqlite3.Error, OverflowError, UnicodeError)
_STICKY_ERRORS = (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
"""A connection would go on failing with these after the file is repaired: it keeps its mode and its cached pages."""
_NESTED = nullcontext()


class Sqlite(Database):
    """A SQLite database, in memory if it has no path. One transaction writes at a time, so it needs no locks."""

    _connection: sqlite3.Connection
    _reader: sqlite3.Connection | None
    _reading: threading.Lock
    _writer: Writer
    _needs_reconnect: bool
    _file: tuple[int, int] | None = None
    """The device and inode that were opened."""

    def __init__(self, path: Path | None, *, create: bool = True, contents: Contents | None = None) -> None:
        self.path = path
        self.folder = path.parent if path else None
        self._open(create, contents)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_replaced(self) -> bool:
        return self._file_now() not in (None, self._file)

    @property
    def in_transaction(self) -> bool:
        if self._process != os.getpid():
            # A connection must not cross a fork. Closing it could undo the parent's work, so it is kept.
            self._inherited = self._writer, self._reader
            self._open(create=False)
        is_ours = self._writer.owner == threading.get_ident()
        if self._needs_reconnect and not is_ours:
            self._reconnect()
        return is_ours

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        try:
            if self.in_transaction:
                return self._connection.execute(query, parameters).fetchall()
            if query.startswith(("INSERT", "UPDATE", "DELETE")):
                with self.transaction():
                    return self._connection.execute(query, parameters).fetchall()
            return self._read(query, parameters)
        except _FAILURES as error:
            raise self._failure(error) from error

    def insert(self, statement: str, *parameters: Any) -> int:
        assert self.in_transaction
        try:  # Not RETURNING, for which SQLite builds a temporary table.
            return self._connection.execute(statement, parameters).lastrowid or 0
        except _FAILURES as error:
            raise self._failure(error) from error

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        with self.transaction():
            try:
                self._connection.executemany(statement, rows)
            except _FAILURES as error:
                raise self._failure(error) from error

    def transaction(self, *locks: Lock) -> AbstractContextManager[None]:
        return _NESTED if self.in_transaction else self._transaction()

    def lock(self, *locks: Lock) -> None:
        pass

    def holds(self, lock: Lock) -> bool:
        return True

    def try_lock(self, lock: Lock) -> bool:
        return True

    def holding(self, lock: Lock) -> AbstractContextManager[None]:
        return _NESTED

    @contextmanager
    def snapshot(self) -> Iterator[Reader]:
        if self.path is None or self.in_transaction:
            yield lambda query: iter(self.rows(query))
            return
        try:
            with closing(self._connect(create=False)) as connection:
                connection.execute("BEGIN")
                connection.execute("SELECT 1 FROM meta").fetchall()  # The snapshot starts at the first read.
                yield connection.execute
        except sqlite3.Error as error:
            raise self._failure(error) from error

    def check(self) -> None:
        with self.transaction():
            self.run("SELECT 1 FROM records, calls, tokens LIMIT 1")

    def purge(self) -> None:
        # Until now, the write-ahead log and the file itself keep the old pages.
        if self.row("PRAGMA wal_checkpoint(TRUNCATE)")[0]:
            raise LedgerError("The payloads are deleted, but a reader keeps copies of them on disk. Run this again.")

    def close(self) -> None:
        self._writer.take()
        try:
            with self._reading:
                self._disconnect()
                self._needs_reconnect = False
        finally:
            self._writer.give_back()

    def stored_format(self) -> int | None:
        application, version, tables = self.row(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if tables and (application != _APPLICATION_ID or version < 1):
            raise LedgerError(f"{self.path} is not a stopgo ledger. Set STOPGO_STATE to another folder.")
        return int(version) if tables else None

    def migrating(self) -> AbstractContextManager[None]:
        deadline = time.monotonic() + database.BUSY_SECONDS
        while True:
            try:  # A change of journal mode does not wait for other processes by itself.
                self._connection.execute("PRAGMA journal_mode = WAL")
                return self.transaction()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def define(self, statement: str) -> None:
        self.run(statement)

    def mark_format(self, number: int) -> None:
        self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
        self.run(f"PRAGMA user_version = {number}")

    def tables(self) -> set[str]:
        return {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def missing(self) -> LedgerError:
        return LedgerError(f"The ledger at {self.path} is empty. Set STOPGO_STATE to the right folder.")

    def _disconnect(self) -> None:
        for connection in filter(None, (self._reader, self._connection)):
            connection.close()
        self._reader = self._connection

    def _reconnect(self) -> None:
        self._check_file()
        self._writer.take()
        try:
            with self._reading:
                if self._needs_reconnect:
                    self._disconnect()
                    self._connection = self._writer.connection = self._connect(create=False)
                    self._configure()
                    self._reader = None
                    self._needs_reconnect = False
                    self.generation += 1
        except sqlite3.Error as error:
            raise self._failure(error) from error
        finally:
            self._writer.give_back()

    def _file_now(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self.path) if self.path else None
        except OSError:
            return None
        return (status.st_dev, status.st_ino) if status else None

    def _check_file(self) -> None:
        """Raise if the file was removed or replaced. SQLite would go on writing to a file that nobody can open."""
        if self._file_now() != self._file:
            raise LedgerError(
                f"The ledger at {self.path} was removed or replaced while in use. Restore it, and restart stopgo."
            )

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        writer = self._writer
        try:
            writer.begin()
            try:
                self._check_file()
                yield
                if not self._connection.in_transaction:  # An error that the block swallowed has undone its work.
                    raise sqlite3.OperationalError("the transaction was rolled back")
            except BaseException as error:
                writer.end(error)
                raise
            writer.end(None)
        except _FAILURES as error:
            raise self._failure(error) from error

    def _read(self, query: str, parameters: Sequence[Any]) -> list[Any]:
        if not self._writer.take_if_idle():
            if self.path and query.startswith("SELECT"):  # A second connection avoids waiting for an fsync.
                with self._reading:
                    self._reader = self._reader or self._connect(create=False)
                    return self._reader.execute(query, parameters).fetchall()
            self._writer.take()
        try:
            return self._connection.execute(query, parameters).fetchall()
        finally:
            self._writer.give_back()

    def _connect(self, *, create: bool) -> sqlite3.Connection:
        name = f"{self.path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}" if self.path else ":memory:"
        return sqlite3.connect(
            name, timeout=database.BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
        )

    def _open(self, create: bool, contents: Contents | None = None) -> None:
        self._process = os.getpid()
        self._reader = None
        self._needs_reconnect = False
        self._reading = threading.Lock()
        try:
            if self.path and not self.path.exists():
                if not create:
                    fix = journals_under(self.path.parent) or " Set STOPGO_STATE to its folder."
                    raise NoLedger(f"There is no ledger at {self.path}.{fix}")
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # Not open() and close(): closing a descriptor drops this process's locks on the file.
                _create_private(self.path)
            self._file = self._file or self._file_now()
            self._connection = self._connect(create=True)
            self._writer = Writer(self._connection)
            self._configure()
            prepare(self, create=create or not self.path, contents=contents)
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error

    def _configure(self) -> None:
        for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
            self._connection.execute(f"PRAGMA {pragma}")

    def _failure(self, error: Exception) -> LedgerError:
        if self.path and getattr(error, "sqlite_errorcode", 0) & 0xFF in _STICKY_ERRORS:
            self._needs_reconnect = True
        return LedgerError(
            f"The ledger at {self.path} cannot be used: {error}. "
            "Check its permissions and the free space, or set STOPGO_STATE to another folder."
        )


def _create_private(path: Path) -> None:
    draft = path.with_name(f".{secrets.token_hex(8)}")
    draft.touch(mode=0o600)
    try:
        with suppress(FileExistsError):
            os.link(draft, path)
    finally:
        draft.unlink()
