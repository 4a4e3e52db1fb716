"""Permits that a hook has offered to the gateway behind it."""

import time

from stopgo.core.values import Decision
from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database
from stopgo.ledger.records import Handoff

HOLD_SECONDS = 600
"""How long an offer stands. The host may ask its own user in between."""


class Handoffs:
    """The store of offers. A `key` is the digest of all that hook and gateway must agree on."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain

    def offer(self, decision: Decision, key: str) -> None:
        self._db.run("DELETE FROM handoffs WHERE until < ?", time.time())
        statement = "INSERT INTO handoffs (call, tool, key, until) VALUES (?, ?, ?, ?)"
        self._db.run(statement, decision.id, decision.call.tool, key, time.time() + HOLD_SECONDS)

    def withdraw(self, call_id: str) -> None:
        self._db.run("DELETE FROM handoffs WHERE call = ?", call_id)

    def find(self, key: str) -> list[tuple[str, str]]:
        """The call's id and the run of each standing offer, newest first."""
        query = "SELECT id, run FROM handoffs JOIN calls ON id = call WHERE key = ? AND until > ? ORDER BY until DESC"
        return self._db.rows(query, key, time.time())

    def take(self, call_id: str) -> bool:
        """False if another process has taken it first."""
        return self._db.row("DELETE FROM handoffs WHERE call = ? RETURNING call", call_id) is not None

    def record(self, decision: Decision, gateway_run: str) -> None:
        for run in sorted({decision.run, gateway_run}):
            self._chain.append(run, Handoff(decision.id, decision.call.tool, decision.run, gateway_run))
