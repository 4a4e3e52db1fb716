"""Halts. While a run or a principal is halted, none of its calls is permitted."""

from typing import Literal

from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import OPERATIONS, Halted, Resumed

Scope = Literal["run", "principal"]
HALT_SQL = (
    "SELECT 'This ' || scope || ' is halted: ' || why FROM halts "
    "WHERE (scope = 'run' AND name = ?) OR (scope = 'principal' AND name = ?) LIMIT 1"
)


class Halts:
    """The store of halts."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain

    def add(self, scope: Scope, name: str, why: str, by: str) -> None:
        with self._db.transaction():
            self._chain.append(OPERATIONS, Halted(scope, name, by), {"why": why})
            statement = (
                "INSERT INTO halts (scope, name, why) "
                "VALUES (?, ?, ?) ON CONFLICT (scope, name) DO UPDATE SET why = excluded.why"
            )
            self._db.run(statement, scope, name, why)

    def lift(self, scope: Scope, name: str, by: str) -> bool:
        """Lift a halt, and reset a run's budgets. Returns False if there was no halt."""
        with self._db.transaction(on_run(name if scope == "run" else OPERATIONS), on_run(OPERATIONS)):
            if not self._db.rows("DELETE FROM halts WHERE scope = ? AND name = ? RETURNING 1", scope, name):
                return False
            self._chain.append(OPERATIONS, Resumed(scope, name, by))
            if scope == "run":
                self._db.run("UPDATE runs SET calls = 0, denials = 0 WHERE run = ?", name)
        return True

    def of_laptop(self, name: str) -> list[tuple[Scope, str, str]]:
        """The scope, name and reason of each halt on the principal, or on a run that is named after it."""
        query = (
            "SELECT scope, name, why FROM halts "
            f"WHERE (scope = 'principal' AND name = ?) OR (scope = 'run' AND substr(name, 1, {len(name) + 1}) = ?)"
        )
        return self._db.rows(query, name, f"{name}/")

    def of_run(self, run: str) -> str | None:
        """The reason that was given for the run's own halt, if it has one."""
        row = self._db.row("SELECT why FROM halts WHERE scope = 'run' AND name = ?", run)
        return None if row is None else str(row[0])

    def reason(self, run: str, principal: str) -> str | None:
        """Why this run or principal is halted, if it is."""
        row = self._db.row(HALT_SQL, run, principal)
        return None if row is None else str(row[0])
