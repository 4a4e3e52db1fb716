"""A process's connections, kept by psycopg_pool."""

import logging
import os
import time
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from stopgo.ledger import database
from stopgo.ledger.postgres.connection import Connection
from stopgo.ledger.state import Url

MAX_CONNECTIONS = 10
_POLL_SECONDS = 0.1
_NAME = "stopgo-postgres"
_DEFAULTS = {"connect_timeout": "5", "application_name": "stopgo", "keepalives_idle": "30"}

_Failures = deque[tuple[float, psycopg.Error]]


class _PooledConnection(Connection):
    """The pool connects in a thread of its own, so each failure is noted for the caller who is waiting."""

    @classmethod
    def connect(cls, conninfo: str = "", **settings: Any) -> Self:
        failures: _Failures = settings.pop("failures")
        connection = None
        try:
            connection = super().connect(conninfo, **settings)
            connection.set_up()
        except psycopg.Error as error:
            failures.append((time.monotonic(), error))
            if connection:
                connection.close()
            raise
        return connection


class Pool:
    """A pool that connects on demand. If it cannot connect, the caller gets the cause at once."""

    def __init__(self, url: Url) -> None:
        self.process = os.getpid()
        self._failures: _Failures = deque(maxlen=1)
        ours = {"client_encoding": "UTF8", "autocommit": True, "failures": self._failures}
        self._pool = ConnectionPool(
            connection_class=_PooledConnection,
            kwargs={**_DEFAULTS, **conninfo_to_dict(url.whole), **ours},
            min_size=0,
            max_size=MAX_CONNECTIONS,
            name=_NAME,
            num_workers=1,
            reconnect_timeout=-1,  # No retries with growing pauses: the next call tries again.
            open=True,
        )
        self.close = weakref.finalize(self, _close, self._pool, self.process)

    @contextmanager
    def connection(self) -> Iterator[Connection]:
        connection = self._take()
        try:
            yield connection
        finally:
            if self.process == os.getpid():
                connection.end_transaction()
                if connection.closed:
                    self._pool.drain()  # Whatever broke this one may have silently broken the others.
                self._pool.putconn(connection)

    def _take(self) -> _PooledConnection:
        started = time.monotonic()
        while time.monotonic() - started < database.BUSY_SECONDS + _POLL_SECONDS:
            with suppress(PoolTimeout):
                connection = self._pool.getconn(_POLL_SECONDS)
                if not connection.was_dropped():
                    return connection
                connection.close()
                self._pool.putconn(connection)
                continue
            for when, error in list(self._failures):
                if when >= started:
                    raise error
        raise psycopg.OperationalError(f"all {MAX_CONNECTIONS} connections of this process stayed busy")


def _close(pool: ConnectionPool[_PooledConnection], process: int) -> None:
    """Close the connections, except in a forked child, where closing them would end the parent's sessions."""
    if process == os.getpid():
        pool.close(timeout=_POLL_SECONDS)
    else:
        _inherited.append(pool)


def _is_about_another_pool(record: logging.LogRecord) -> bool:
    """We report our own pool's failures ourselves, with any password removed."""
    return not any(each == _NAME or isinstance(each, Connection) for each in record.args or ())


_inherited: list[object] = []
logging.getLogger("psycopg.pool").addFilter(_is_about_another_pool)
