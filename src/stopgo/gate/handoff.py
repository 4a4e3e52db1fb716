"""A call that passes a hook and then the gateway is judged and counted once: the hook hands its permit on."""

import time
from contextlib import suppress

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.plain import plain
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.values import Call, Decision
from stopgo.gate.engine import Engine
from stopgo.gate.inquiry import Setting
from stopgo.ledger.locks import Lock, Rank
from stopgo.ledger.store import RUNNING
from stopgo.policy.compiled import Policy

HOLD_SECONDS = 600
"""The host may ask its own user in between."""


class Handoffs:
    """Whenever a permit cannot be handed on, the gateway simply judges the call itself."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._ledger = engine, engine.ledger

    def offer(self, setting: Setting, decision: Decision) -> None:
        key, now = _key(self._engine.policy.last_good(), setting, decision.call), time.time()
        with suppress(StopgoError), self._ledger.db.transaction():
            self._ledger.db.run("DELETE FROM handoffs WHERE until < ?", now)
            self._ledger.db.run(
                "INSERT INTO handoffs VALUES (?, ?, ?, ?)", decision.id, decision.call.tool, key, now + HOLD_SECONDS
            )

    def withdraw(self, decision: Decision) -> None:
        self._ledger.db.run("DELETE FROM handoffs WHERE call = ?", decision.id)

    def claim(self, setting: Setting, call: Call) -> Decision | None:
        """The hook's permit for exactly this call, once, under the same policy, principal and task."""
        db, live = self._ledger.db, self._engine.policy
        with suppress(StopgoError, Mismatch, jsonio.BadJson):
            if not db.row("SELECT 1 FROM handoffs WHERE tool = ? LIMIT 1", call.tool):
                return None
            policy = live.current()
            if not policy.knows(call.tool) or not live.is_accepted(policy, call.tool):
                return None
            call = Call(call.tool, conform(policy.input_of(call.tool), plain(call.arguments)))
            key = _key(policy, setting, call)
            with db.transaction(Lock(Rank.REQUEST, key)):
                row = db.row(
                    "DELETE FROM handoffs WHERE call = "
                    "(SELECT call FROM handoffs WHERE key = ? AND until > ? ORDER BY until DESC LIMIT 1) "
                    "RETURNING call",
                    *(key, time.time()),
                )
                judged = self._ledger.call(row[0]) if row else None
                if judged is None or judged.state != RUNNING:
                    return None
                decision = judged.decision
                if not any(self._ledger.halted(run, setting.principal) for run in (decision.run, setting.run)):
                    return replace(decision, call=call)
        return None


def _key(policy: Policy, setting: Setting, call: Call) -> str:
    return jsonio.digest([policy.digest, setting.principal, setting.task, call])
