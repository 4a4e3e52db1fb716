"""One connection, which sends any number of statements in one round trip and gives up on a server that hangs."""

import operator
import select
import time
from collections.abc import Sequence
from itertools import count
from typing import Any, Self

import psycopg
from msgspec import Struct
from psycopg.adapt import Transformer
from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult

from stopgo.ledger import database
from stopgo.ledger.postgres.dialect import SCHEMA, Template, register_loaders, template_for

STATEMENT_SECONDS = 20.0
"""Also how long the server lets a stalled process keep its locks."""
MAX_PREPARED = 200
_GRACE_SECONDS = 2.0
_SYNC = int(ExecStatus.PIPELINE_SYNC)
_FAILED = int(ExecStatus.FATAL_ERROR)


class Statement(Struct, frozen=True):
    """A statement with its parameters, ready to send."""

    template: Template
    values: tuple[bytes | None, ...]

    @classmethod
    def of(cls, query: str, parameters: Sequence[Any] = ()) -> Self:
        template = template_for(query, *map(type, parameters))
        return cls(template, tuple(map(operator.call, template.encoders, parameters)))


COMMIT = Statement.of("COMMIT")
_ROLLBACK = Statement.of("ROLLBACK")
_BEGIN = Statement.of("BEGIN ISOLATION LEVEL READ COMMITTED")


class Connection(psycopg.Connection[Any]):
    """A connection that drives libpq's pipeline mode itself, since psycopg's own `pipeline()` takes no deadline."""

    is_behind_pooler = False
    """A pooler such as PgBouncer may give each transaction another session, so no session state can be kept."""
    _names: dict[Template, bytes]
    """The statements that are prepared."""

    def set_up(self) -> None:
        register_loaders(self)
        self._names = {}
        self._numbers = count()
        self._rows = Transformer(self)
        self._input = select.poll()
        self._input.register(self.pgconn.socket, select.POLLIN)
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

    def beginning(self, isolation: str | None = None) -> list[Statement]:
        begin = Statement.of(f"BEGIN ISOLATION LEVEL {isolation}") if isolation else _BEGIN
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
            results, error = self._results(deadline)
            self.pgconn.exit_pipeline_mode()
        except BaseException:
            self.close()  # Answers may still be on their way.
            raise
        for position, template in reversed(preparing.items()):
            if results.pop(position).status != ExecStatus.COMMAND_OK:
                del self._names[template]
        if error:
            raise error
        return [self._load(result) if result.ntuples else [] for result in results]

    def was_dropped(self) -> bool:
        """Whether the server has closed this idle connection. That is the only reason for it to have input."""
        return self.closed or bool(self._input.poll(0))

    def end_transaction(self) -> None:
        """Roll back whatever is open. A connection that cannot do that is closed."""
        if self.status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            try:
                self.exchange([_ROLLBACK])
            except psycopg.Error:
                self.close()

    def _send(self, statements: Sequence[Statement]) -> dict[int, Template]:
        """Returns which of the results will be those of preparing a statement."""
        pgconn = self.pgconn
        preparing: dict[int, Template] = {}
        for position, statement in enumerate(statements):
            template = statement.template
            name = self._names.get(template)
            if name is None and template.types and not self.is_behind_pooler and len(self._names) < MAX_PREPARED:
                name = self._names[template] = b"stopgo_%d" % next(self._numbers)
                preparing[position + len(preparing)] = template
                pgconn.send_prepare(name, template.sql, template.types)
            if name is None:
                pgconn.send_query_params(template.sql, statement.values, template.types, template.is_binary)
            else:
                pgconn.send_query_prepared(name, statement.values, template.is_binary)
        pgconn.pipeline_sync()
        return preparing

    def _results(self, deadline: float) -> tuple[list[PGresult], psycopg.Error | None]:
        """One result for each statement sent, and the first error among them."""
        pgconn = self.pgconn
        results: list[PGresult] = []
        error = None
        try:
            while pgconn.flush():  # The server stops reading until its answers are read.
                both = select.poll()
                both.register(pgconn.socket, select.POLLIN | select.POLLOUT)
                self._read(both, deadline)
            while True:
                while pgconn.is_busy():
                    self._read(self._input, deadline)
                result = pgconn.get_result()
                if result is None:
                    continue
                status = result.status
                if status == _SYNC:
                    return results, error
                if status == _FAILED:
                    error = error or _error(result)
                    if self.closed:
                        raise error
                results.append(result)
        except psycopg.Error as lost:
            raise error or lost from None  # The server's last error names the cause.

    def _read(self, waiting: "select.poll", deadline: float) -> None:
        # The server's own timeouts are no help when it is the server that hangs.
        if not waiting.poll(max(deadline - time.monotonic(), 0) * 1000):
            raise psycopg.OperationalError("the server did not answer in time")
        self.pgconn.consume_input()

    def _load(self, result: PGresult) -> list[Any]:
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
