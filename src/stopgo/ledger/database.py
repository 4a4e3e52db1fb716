"""What the ledger needs of a database. The SQL is what SQLite and PostgreSQL share, with `?` for parameters."""

import os
import pwd
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.ledger.locks import Lock
from stopgo.ledger.state import FILE_NAME, State

FORMAT = 1
BUSY_SECONDS = 10.0
"""The longest wait for a lock."""

Reader = Callable[[str], Iterator[Any]]
Fill = Callable[["Database"], None]


class LedgerError(StopgoError):
    """The ledger cannot be read or written."""


class NoLedger(LedgerError):
    """Nothing has been recorded there."""

    def __init__(self, message: str, obstacle: str | None = None) -> None:
        super().__init__(message)
        self.obstacle = obstacle
        """Why no ledger could be made there either."""


def local_user() -> str:
    """The account that runs this process. Not from the environment, which anyone can set."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid {os.getuid()}"


class Database(ABC):
    """Shared by threads, and safe across a fork."""

    folder: Path | None
    """For what stays on this machine. None for a ledger in memory."""
    salt: str
    concurrent = False
    """Whether transactions run side by side, so that locks matter."""
    generation = 0
    """Goes up when the file may have been mended, so that nothing read before is relied on."""

    @property
    def is_replaced(self) -> bool:
        """Whether another ledger has taken this one's place. Only opening it anew reaches that."""
        return False

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @property
    def writer(self) -> int:
        """A number that no other open transaction has."""
        return 0

    @abstractmethod
    def rows(self, query: str, *parameters: Any) -> list[Any]: ...

    def row(self, query: str, *parameters: Any) -> Any:
        rows = self.rows(query, *parameters)
        return rows[0] if rows else None

    def run(self, statement: str, *parameters: Any) -> None:
        self.rows(statement, *parameters)

    def insert(self, statement: str, *parameters: Any) -> int:
        """In a transaction. Gives the number `n` of the new row."""
        return int(self.row(f"{statement} RETURNING n", *parameters)[0])

    @abstractmethod
    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None: ...

    @abstractmethod
    def transaction(self, *locks: Lock) -> AbstractContextManager[None]:
        """What is written is on disk when the outermost block ends. Until then the locks are held."""

    @abstractmethod
    def lock(self, *locks: Lock) -> None:
        """In a transaction. What is read afterwards includes all that their last holders wrote."""

    @abstractmethod
    def try_lock(self, lock: Lock) -> bool:
        """As `lock`, but it never waits, so it may come out of order."""

    @abstractmethod
    def holding(self, lock: Lock) -> AbstractContextManager[None]:
        """Keep other machines out for the length of several transactions."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Reader]:
        """Read any number of rows as they were at one moment, while others write."""

    @abstractmethod
    def check(self) -> None:
        """Raise unless a call could be recorded now."""

    @abstractmethod
    def purge(self) -> None:
        """Remove the copies of deleted rows, as far as a client can."""

    @abstractmethod
    def close(self) -> None: ...

    def _fill(self, fill: Fill | None) -> None:
        if fill:
            fill(self)
        else:
            self.run("INSERT INTO meta VALUES ('salt', ?)", secrets.token_hex(32))


def open_database(state: State, *, create: bool = True, fill: Fill | None = None) -> Database:
    """If the tables have to be created, `fill` gives them their first rows in the same transaction."""
    if state.url is None:
        from stopgo.ledger.sqlite import Sqlite

        return Sqlite(state.folder / FILE_NAME, create=create, fill=fill)
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise LedgerError('A PostgreSQL state needs psycopg. In the checkout, run: pip install ".[postgres]"') from None
    from stopgo.ledger.postgres.database import Postgres

    return Postgres(state, create=create, fill=fill)
