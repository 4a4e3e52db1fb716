"""Group commit on one SQLite connection: threads that write at the same time share one commit and one fsync."""

import sqlite3
import threading
from contextlib import suppress

MAX_SHARING = 64


class _Batch:
    """The transactions that will share one commit."""

    def __init__(self) -> None:
        self.size = 0
        self.ended: threading.Event | None = None
        self.error: BaseException | None = None


class Writer:
    """Lends the writing connection to one thread at a time.

    No thread returns from `end` before its work is on disk. A thread that fails rolls back only its own work.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self.owner: int | None = None
        self._lock = threading.Lock()
        self._waiting: set[int] = set()
        self._batch: _Batch | None = None

    def take_if_idle(self) -> bool:
        """Take the connection for a read, unless it has uncommitted writes. If True, call `give_back` afterwards."""
        if not self._lock.acquire(blocking=False):
            return False
        if self._batch is None:
            return True
        self._lock.release()
        return False

    def take(self) -> None:
        """Take the connection, and commit what is pending. Call `give_back` afterwards."""
        self._lock.acquire()
        if self._batch:
            self._commit()

    def give_back(self) -> None:
        self._lock.release()

    def begin(self) -> None:
        thread = threading.get_ident()
        self._waiting.add(thread)
        try:
            self._lock.acquire()
        finally:
            self._waiting.discard(thread)
        try:
            self.connection.execute("SAVEPOINT own" if self._batch else "BEGIN IMMEDIATE")
        except BaseException as error:
            self._fail(error)
            self._lock.release()
            raise
        self._batch, self.owner = self._batch or _Batch(), thread

    def end(self, failure: BaseException | None) -> None:
        batch = self._batch
        self.owner = None
        try:
            assert batch is not None
            if failure is None:
                batch.size += 1
            elif not batch.size or not self._undo_own():
                self._fail(failure)
            if self._batch and (not self._waiting or batch.size >= MAX_SHARING):
                self._commit()
            elif self._batch:
                batch.ended = batch.ended or threading.Event()
        finally:
            self._lock.release()
        # The thread that was expected to commit may have been interrupted, so commit here after a second.
        while batch.ended and not batch.ended.wait(1):
            self.take()
            self.give_back()
        if batch.error and failure is None:
            raise sqlite3.OperationalError(str(batch.error))

    def _undo_own(self) -> bool:
        """False if SQLite has dropped the whole transaction, as it may when the disk is full."""
        with suppress(sqlite3.Error):
            self.connection.execute("ROLLBACK TO own")
            return True
        return False

    def _commit(self) -> None:
        try:
            self.connection.execute("COMMIT")
        except BaseException as error:
            self._fail(error)
            if not isinstance(error, sqlite3.Error):
                raise
        else:
            self._close_batch(None)

    def _fail(self, error: BaseException) -> None:
        with suppress(sqlite3.Error):
            self.connection.execute("ROLLBACK")
        self._close_batch(error)

    def _close_batch(self, error: BaseException | None) -> None:
        batch, self._batch = self._batch, None
        if batch:
            batch.error = error
            if batch.ended:
                batch.ended.set()
