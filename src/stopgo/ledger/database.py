"""The SQLite file: its format, and transactions that are safe across threads and processes."""

import os
import pwd
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.ledger.commits import Writer
from stopgo.ledger.tables import STATEMENTS

FORMAT = 1
FILE_NAME = "ledger.db"
BUSY_SECONDS = 10.0
_APPLICATION_ID = int.from_bytes(b"stgo")
_FAILURES = (sqlite3.Error, OverflowError, UnicodeError)
_NESTED = nullcontext()


class LedgerError(StopgoError):
    """The ledger cannot be read or written."""


def state_folder(given: str | os.PathLike[str] | None = None) -> Path:
    """Where the ledger lives: as given, else STOPGO_STATE, else the user's state directory."""
    if named := given or os.environ.get("STOPGO_STATE"):
        return Path(named).expanduser().absolute()
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (base if base.is_absolute() else Path.home() / ".local/state") / "stopgo"


def local_user() -> str:
    """The account that runs this process. Not from the environment, which anyone can set."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


class Database:
    """Shared by threads. With no path it lives in memory."""

    _connection: sqlite3.Connection
    _reader: sqlite3.Connection | None
    _reading: threading.Lock
    _writer: Writer

    def __init__(self, path: Path | None, *, create: bool = True) -> None:
        self.path = path
        self._open(create)

    @property
    def in_transaction(self) -> bool:
        if self._process != os.getpid():
            # A connection must not cross a fork. Closing it could undo the parent's work, so it is kept.
            self._inherited = self._writer, self._reader
            self._open(create=False)
        return self._writer.owner == threading.get_ident()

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

    def row(self, query: str, *parameters: Any) -> Any:
        rows = self.rows(query, *parameters)
        return rows[0] if rows else None

    def run(self, statement: str, *parameters: Any) -> None:
        self.rows(statement, *parameters)

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        with self.transaction():
            try:
                self._connection.executemany(statement, rows)
            except _FAILURES as error:
                raise self._failure(error) from error

    def transaction(self) -> AbstractContextManager[None]:
        """Hold the write lock. What is written is on disk when the outermost block ends."""
        return _NESTED if self.in_transaction else self._transaction()

    def close(self) -> None:
        self._writer.take()
        try:
            with self._reading:
                for connection in filter(None, (self._reader, self._connection)):
                    connection.close()
                self._reader = self._connection
        finally:
            self._writer.give_back()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        writer = self._writer
        try:
            writer.begin()
            try:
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
            if self.path and query.startswith("SELECT"):  # A second connection, so as not to wait for a sync.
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
        return sqlite3.connect(name, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    def _open(self, create: bool) -> None:
        self._process = os.getpid()
        self._reader = None
        self._reading = threading.Lock()
        try:
            if self.path and not self.path.exists():
                if not create:
                    raise LedgerError(f"There is no ledger at {self.path}. Set STOPGO_STATE to its folder.")
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # Not open() and close(): closing a descriptor drops this process's locks on the file.
                _create_private(self.path)
            self._connection = self._connect(create=True)
            self._writer = Writer(self._connection)
            for setting in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
                self._connection.execute(f"PRAGMA {setting}")
            if not self._is_ready():
                if not create and self.path:
                    raise LedgerError(f"The ledger at {self.path} is empty. Set STOPGO_STATE to the right folder.")
                self._create_tables()
        except (OSError, sqlite3.Error) as error:
            raise self._failure(error) from error
        self.salt: str = self.row("SELECT value FROM meta WHERE key = 'salt'")[0]

    def _is_ready(self) -> bool:
        application, version, tables = self.row(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if tables and application != _APPLICATION_ID:
            raise LedgerError(f"{self.path} is not a stopgo ledger. Set STOPGO_STATE to another folder.")
        if version > FORMAT:
            raise LedgerError(f"{self.path} has format {version}, and this stopgo reads {FORMAT}. Upgrade it.")
        return bool(tables)

    def _create_tables(self) -> None:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:  # A change of journal mode does not wait for other processes by itself.
                self._connection.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        with self.transaction():
            if not self._is_ready():
                for statement in STATEMENTS:
                    self.run(statement)
                self.run("INSERT INTO meta VALUES ('salt', ?)", secrets.token_hex(32))
                self.run(f"PRAGMA application_id = {_APPLICATION_ID}")
                self.run(f"PRAGMA user_version = {FORMAT}")

    def _failure(self, error: Exception) -> LedgerError:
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
