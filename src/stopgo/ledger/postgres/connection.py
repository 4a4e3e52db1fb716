"""One connection, which sends any number of statements in one round trip and gives up on a server that hangs."""

import select
import time
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple, Self

import psycopg
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from stopgo.ledger import database
from stopgo.ledger.postgres.dialect import BYTEA, SCHEMA, encoded, numbered, register_loaders

STATEMENT_SECONDS = 20.0
"""Also how long the server lets a stalled process keep its locks."""
MAX_PREPARED = 200
_GRACE_SECONDS = 2.0


class Statement(NamedTuple):
    """A statement with its parameters, ready to send."""

    sql: bytes
    types: tuple[int, ...]
    values: tuple[bytes | None, ...]

    @classmethod
    def of(cls, query: str, parameters: Sequence[Any] = ()) -> Self:
        types, values = zip(*map(encoded, parameters), strict=True) if parameters else ((), ())
        return cls(numbered(query), types, values)


COMMIT, ROLLBACK = Statement.of("COMMIT"), Statement.of("ROLLBACK")


class Connection(psycopg.Connection[Any]):
    """It drives libpq's pipeline mode itself, since psycopg's own `pipeline()` takes no deadline."""

    is_behind_pooler = False
    """A pooler such as PgBouncer may give each transaction another session, so nothing may outlast one."""
    _names: dict[tuple[bytes, tuple[int, ...]], bytes]

    def set_up(self) -> None:
        register_loaders(self)
        self._names, self._numbers, self._rows = {}, count(), Transformer(self)
        # A pooler makes up the process id that it announces at sign-in.
        [[(process,)]] = self.exchange([Statement.of("SELECT pg_backend_pid()")])
        self.is_behind_pooler = process != self.pgconn.backend_pid
        if self.is_behind_pooler:
            self.exchange(self.beginning())  # In statement mode, it refuses a transaction that is left open.
            self.exchange([COMMIT])
        else:
            self.exchange(
                [_settings(local=False), Statement.of("SET default_transaction_isolation = 'read committed'")]
            )

    def beginning(self, isolation: str = "READ COMMITTED") -> list[Statement]:
        begin = Statement.of(f"BEGIN ISOLATION LEVEL {isolation}")
        return [begin, _settings(local=True)] if self.is_behind_pooler else [begin]

    @property
    def status(self) -> int:
        return self.pgconn.transaction_status

    def query(self, statement: Statement) -> list[Any]:
        """One statement, as a transaction of its own."""
        if self.is_behind_pooler:
            return self.exchange([*self.beginning(), statement, COMMIT])[-2]
        return self.exchange([statement])[0]

    def exchange(self, statements: Sequence[Statement], seconds: float | None = None) -> list[list[Any]]:
        """The rows of each statement. After the first error, the rest are skipped and the error is raised."""
        deadline = time.monotonic() + (seconds or STATEMENT_SECONDS + _GRACE_SECONDS)
        try:
            self.pgconn.enter_pipeline_mode()
            preparing = self._send(statements)
            results = list(self._results(deadline))
            self.pgconn.exit_pipeline_mode()
        except BaseException:
            self.close()  # Answers may still be on their way.
            raise
        for position, key in preparing.items():
            if results[position].status != ExecStatus.COMMAND_OK:
                del self._names[key]
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise _error(result)
        return [self._load(result) for position, result in enumerate(results) if position not in preparing]

    def was_dropped(self) -> bool:
        """A server says nothing on an idle connection, except goodbye."""
        return self.closed or self._wait(select.POLLIN, 0)

    def end_transaction(self) -> None:
        """Roll back whatever is open. A connection that cannot do that is closed."""
        if self.status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            try:
                self.exchange([ROLLBACK])
            except psycopg.Error:
                self.close()

    def _send(self, statements: Sequence[Statement]) -> dict[int, tuple[bytes, tuple[int, ...]]]:
        """Returns which of the results will be those of preparing a statement."""
        pgconn, preparing = self.pgconn, dict[int, tuple[bytes, tuple[int, ...]]]()
        for position, (sql, types, values) in enumerate(statements):
            key, formats = (sql, types), [kind == BYTEA for kind in types]
            if key not in self._names and types and not self.is_behind_pooler and len(self._names) < MAX_PREPARED:
                self._names[key] = b"stopgo_%d" % next(self._numbers)
                preparing[position + len(preparing)] = key
                pgconn.send_prepare(self._names[key], sql, types)
            if key in self._names:
                pgconn.send_query_prepared(self._names[key], values, formats)
            else:
                pgconn.send_query_params(sql, values, types, formats)
        pgconn.pipeline_sync()
        return preparing

    def _results(self, deadline: float) -> Iterator[PGresult]:
        pgconn, error = self.pgconn, None
        try:
            while pgconn.flush():  # The server reads no further while its answers are not taken.
                self._read(select.POLLIN | select.POLLOUT, deadline)
            while True:
                while pgconn.is_busy():
                    self._read(select.POLLIN, deadline)
                result = pgconn.get_result()
                if result is None:
                    continue
                if result.status == ExecStatus.PIPELINE_SYNC:
                    return
                if result.status == ExecStatus.FATAL_ERROR:
                    error = error or _error(result)
                    if self.closed:
                        raise error
                yield result
        except psycopg.Error as lost:
            raise error or lost from None  # What a server says as it hangs up names the cause.

    def _read(self, events: int, deadline: float) -> None:
        # The server's own timeouts are no help when it is the server that hangs.
        if not self._wait(events, deadline - time.monotonic()):
            raise psycopg.OperationalError("the server did not answer in time")
        self.pgconn.consume_input()

    def _wait(self, events: int, seconds: float) -> bool:
        waiting = select.poll()
        waiting.register(self.pgconn.socket, events)
        return bool(waiting.poll(max(seconds, 0) * 1000))

    def _load(self, result: PGresult) -> list[Any]:
        if not result.ntuples:
            return []
        self._rows.set_pgresult(result)
        return self._rows.load_rows(0, result.ntuples, tuple)


def _error(result: PGresult) -> psycopg.Error:
    said = result.error_field(DiagnosticField.MESSAGE_PRIMARY) or result.error_message
    return psycopg.DatabaseError(said.decode(errors="replace"))


def _settings(*, local: bool) -> Statement:
    """For the session, or with `local` for one transaction."""
    limit = int(STATEMENT_SECONDS * 1000)
    values = {
        "search_path": f"'{SCHEMA}'",
        "lock_timeout": f"'{int(database.BUSY_SECONDS * 1000)}'",
        "statement_timeout": f"'{limit}'",
        "idle_in_transaction_session_timeout": f"'{limit}'",
        "extra_float_digits": "'3'",
        # Stricter settings, which wait for a standby, are kept.
        "synchronous_commit": "replace(current_setting('synchronous_commit'), 'off', 'on')",
    }
    return Statement.of("SELECT " + ", ".join(f"set_config('{name}', {sql}, {local})" for name, sql in values.items()))
