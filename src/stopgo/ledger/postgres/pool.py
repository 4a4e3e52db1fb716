"""A process's connections: few, made when needed, and cut when the server stops answering."""

import math
import os
import select
import socket
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from stopgo.ledger import database
from stopgo.ledger.health import is_pooled
from stopgo.ledger.postgres.dialect import SCHEMA, adapted, numbered, register_loaders
from stopgo.ledger.state import Url

MAX_CONNECTIONS = 10
STATEMENT_SECONDS = 20.0
"""Also how long the server lets a stalled process keep its locks."""
_GRACE_SECONDS = 2.0
_DEFAULTS = {"connect_timeout": "5", "application_name": "stopgo", "keepalives_idle": "30"}


class Link:
    def __init__(self, url: Url) -> None:
        settings: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(url.whole), "client_encoding": "UTF8"}
        self.connection = psycopg.connect(autocommit=True, cursor_factory=psycopg.RawCursor, **settings)
        register_loaders(self.connection)
        self._cursor = self.connection.cursor()
        self._closing = threading.Lock()
        self._is_pooled = False
        self.deadline = math.inf

    def set_up(self) -> None:
        """Behind a pooler nothing may outlast a transaction: no setting, and no prepared statement."""
        self.deadline = time.monotonic() + STATEMENT_SECONDS + _GRACE_SECONDS
        self._is_pooled = is_pooled(self.connection)
        self.deadline = math.inf
        if self._is_pooled:
            self.connection.prepare_threshold = None
        else:
            self._execute(f"SET default_transaction_isolation = 'read committed'; {_settings(local=False)}")

    def begin(self, then: str = "", isolation: str = "READ COMMITTED") -> None:
        settings = _settings(local=True) if self._is_pooled else ""
        self._execute(f"BEGIN ISOLATION LEVEL {isolation}; {settings} {then}")

    def rows(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        if not self._is_pooled or self.status != TransactionStatus.IDLE:
            return self._execute(query, parameters)
        self.begin()
        rows = self._execute(query, parameters)
        self._execute("COMMIT")
        return rows

    def _execute(self, query: str, parameters: Sequence[Any] = ()) -> list[Any]:
        self.deadline = time.monotonic() + STATEMENT_SECONDS + _GRACE_SECONDS
        try:
            if parameters:
                self._cursor.execute(numbered(query), adapted(parameters))
            else:
                self._cursor.execute(query, prepare=False)
            return self._cursor.fetchall() if self._cursor.pgresult and self._cursor.pgresult.nfields else []
        finally:
            self.deadline = math.inf

    def run_many(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        for start in range(0, len(rows), 1000):
            self.deadline = time.monotonic() + STATEMENT_SECONDS + _GRACE_SECONDS
            try:
                self._cursor.executemany(numbered(statement), [adapted(row) for row in rows[start : start + 1000]])
            finally:
                self.deadline = math.inf

    @property
    def status(self) -> int:
        return self.connection.pgconn.transaction_status

    def was_dropped(self) -> bool:
        """A server says nothing on an idle connection, except goodbye."""
        waiting = select.poll()
        waiting.register(self.connection.fileno(), select.POLLIN)
        return bool(waiting.poll(0))

    def cut(self) -> None:
        """From another thread. The statement that waits then fails."""
        with (
            self._closing,
            suppress(OSError, psycopg.Error),
            socket.socket(fileno=os.dup(self.connection.fileno())) as end,
        ):
            end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._closing:
            self.connection.close()


class Pool:
    def __init__(self, url: Url) -> None:
        self.process = os.getpid()
        self._url = url
        self._room = threading.BoundedSemaphore(MAX_CONNECTIONS)
        self._idle: list[Link] = []
        self._busy: set[Link] = set()
        self._closed = False
        weakref.finalize(self, _close_all, self._idle, self.process)
        threading.Thread(target=_watch, args=(weakref.ref(self),), daemon=True, name="stopgo-postgres").start()

    @contextmanager
    def link(self) -> Iterator[Link]:
        if self._closed:
            raise psycopg.OperationalError("it was closed")
        if not self._room.acquire(timeout=database.BUSY_SECONDS):
            raise psycopg.OperationalError(f"all {MAX_CONNECTIONS} connections of this process stayed busy")
        link = None
        try:
            reused = self._reuse()
            link = reused or Link(self._url)
            self._busy.add(link)
            if not reused:
                try:
                    link.set_up()
                except BaseException:
                    link.close()
                    raise
            yield link
        finally:
            if link and self.process == os.getpid():
                self._give_back(link)
            self._room.release()

    def close(self) -> None:
        self._closed = True
        _close_all(self._idle, self.process)

    def cut_overdue(self) -> None:
        for link in self._busy.copy():
            if link.deadline < time.monotonic():
                link.cut()

    def _reuse(self) -> Link | None:
        with suppress(IndexError):
            while (link := self._idle.pop()).was_dropped():
                link.close()
            return link
        return None

    def _give_back(self, link: Link) -> None:
        if link.status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            with suppress(psycopg.Error):
                link.rows("ROLLBACK")
        self._busy.discard(link)
        if link.status == TransactionStatus.IDLE and not self._closed:
            self._idle.append(link)
            return
        link.close()
        _close_all(self._idle, self.process)  # Whatever broke this one may have broken them without a word.


def _settings(*, local: bool) -> str:
    """For the session, or with `local` for one transaction."""
    limit = int(STATEMENT_SECONDS * 1000)
    values = {
        "search_path": SCHEMA,
        "lock_timeout": int(database.BUSY_SECONDS * 1000),
        "statement_timeout": limit,
        "idle_in_transaction_session_timeout": limit,
        "extra_float_digits": 3,
    }
    statements = "".join(f"SET {'LOCAL ' * local}{name} = {value}; " for name, value in values.items())
    durable = f"SELECT set_config('synchronous_commit', 'on', {local})"
    return f"{statements}{durable} WHERE current_setting('synchronous_commit') = 'off';"


def _close_all(links: list[Link], process: int) -> None:
    """Not in a forked child, where saying goodbye would end the parent's sessions."""
    with suppress(IndexError):
        while process == os.getpid():
            links.pop().close()


def _watch(reference: "weakref.ref[Pool]") -> None:
    """The server's own timeouts are no help when it is the server that hangs."""
    while pool := reference():
        pool.cut_overdue()
        del pool
        time.sleep(0.5)
