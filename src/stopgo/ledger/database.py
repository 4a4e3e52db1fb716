"""What the ledger needs of a database. The SQL is what SQLite and PostgreSQL share, with `?` for parameters."""

import os
import pwd
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.ledger.locks import Lock

BUSY_SECONDS = 10.0
"""The longest wait for a lock."""

Reader = Callable[[str], Iterator[Any]]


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
    """A connection or a pool of them. It is shared by threads, and safe across a fork."""

    folder: Path | None
    """The folder for files that stay on this machine. None for a ledger in memory."""
    salt: str
    format: int
    """The format of the tables when they were opened."""
    next_record = "NULL"
    """SQL that takes the next record's number in advance, where that saves a round trip."""
    concurrent = False
    """Whether transactions run side by side, so that locks matter."""
    generation = 0
    """Goes up when the file may have been repaired, so that nothing read before is relied on."""

    @property
    def is_replaced(self) -> bool:
        """Whether another ledger has taken this one's place. The database must be reopened to use it."""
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
        """In a transaction it may be sent later, with the next read or the commit. Its error is then raised there."""
        self.rows(statement, *parameters)

    def prefetch(self, query: str, *parameters: Any) -> None:  # noqa: B027
        """A hint that this transaction will make this read, so that it can be sent with an earlier one."""

    def insert(self, statement: str, *parameters: Any) -> int:
        """Insert a row within a transaction, and return its number `n`."""
        return int(self.row(f"{statement} RETURNING n", *parameters)[0])

    @abstractmethod
    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None: ...

    @abstractmethod
    def transaction(self, *locks: Lock) -> AbstractContextManager[None]:
        """What is written is on disk when the outermost block ends. Until then the locks are held."""

    @abstractmethod
    def lock(self, *locks: Lock) -> None:
        """Take locks within a transaction. Later reads see all that their previous holders wrote."""

    @abstractmethod
    def holds(self, lock: Lock) -> bool:
        """Whether this transaction has taken the lock."""

    @abstractmethod
    def try_lock(self, lock: Lock) -> bool:
        """As `lock`, but it never waits, so it may come out of order."""

    @abstractmethod
    def holding(self, lock: Lock) -> AbstractContextManager[None]:
        """Keep other machines out for the length of several transactions."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Reader]:
        """Read any number of rows as they were at one moment, while others write."""

    def last_settled(self) -> int:
        """The number of the last record, once no record with a lower number can be committed any more."""
        return int(self.row("SELECT coalesce(max(n), 0) FROM records")[0])

    @abstractmethod
    def check(self) -> None:
        """Raise unless a call could be recorded now."""

    @abstractmethod
    def purge(self) -> None:
        """Remove the copies of deleted rows, as far as a client can."""

    @abstractmethod
    def close(self) -> None: ...

    # What `migrations.py` needs.

    @abstractmethod
    def stored_format(self) -> int | None:
        """None if there are no tables yet. Raises LedgerError if the tables are another program's."""

    @abstractmethod
    def migrating(self) -> AbstractContextManager[None]:
        """A transaction in which tables can be made and changed, while every other writer waits."""

    @abstractmethod
    def define(self, statement: str) -> None:
        """Run a statement that makes or changes a table, written with SQLite's types."""

    @abstractmethod
    def mark_format(self, number: int) -> None:
        """Store the format's number. This is the last step of a migration."""

    @abstractmethod
    def tables(self) -> set[str]: ...

    @abstractmethod
    def missing(self) -> LedgerError:
        """The error for a reader that finds no tables."""
