"""The SQLite file: its format, and transactions that are safe across threads and processes."""

import os
import pwd
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.ledger.tables import STATEMENTS

FORMAT = 1
FILE_NAME = "ledger.db"
BUSY_SECONDS = 10.0
_APPLICATION_ID = int.from_bytes(b"stgo")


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
    """One connection, shared by threads under a lock. With no path it lives in memory."""

    def __init__(self, path: Path | None, *, create: bool = True) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._open(create)

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        with self._connected() as connection:
            return connection.execute(query, parameters).fetchall()

    def row(self, query: str, *parameters: Any) -> Any:
        rows = self.rows(query, *parameters)
        return rows[0] if rows else None

    def run(self, statement: str, *parameters: Any) -> None:
        self.rows(statement, *parameters)

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        with self._connected() as connection:
            connection.executemany(statement, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock. What is written is on disk when the outermost block ends."""
        with self._connected() as connection:
            if connection.in_transaction:
                yield
                return
            connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                connection.execute("COMMIT")
            except BaseException:
                with suppress(sqlite3.Error):
                    connection.execute("ROLLBACK")
                raise

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        if self._process != os.getpid():
            # A connection must not cross a fork. Closing it could undo the parent's work, so it is kept.
            self._inherited, self._lock = self._connection, threading.RLock()
            self._open(create=False)
        with self._lock:
            try:
                yield self._connection
            except (sqlite3.Error, OverflowError, UnicodeError) as error:
                raise self._failure(error) from error

    def _open(self, create: bool) -> None:
        self._process = os.getpid()
        try:
            if self.path and not self.path.exists():
                if not create:
                    raise LedgerError(f"There is no ledger at {self.path}. Set STOPGO_STATE to its folder.")
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # Not open() and close(): closing a descriptor drops this process's locks on the file.
                _create_private(self.path)
            self._connection = sqlite3.connect(
                self.path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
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
