"""A call that passes a hook and then the gateway is judged and counted once: the hook hands its permit on."""

import time
from contextlib import suppress

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.plain import plain
from stopgo.core.values import Call, Decision
from stopgo.gate.engine import Engine
from stopgo.gate.inquiry import Setting
from stopgo.ledger.locks import on_run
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
        """The hook's permit for exactly this call, once, under the same policy, principal, task and run."""
        db, live = self._ledger.db, self._engine.policy
        with suppress(StopgoError, jsonio.BadJson):
            if not db.row("SELECT 1 FROM handoffs WHERE tool = ? LIMIT 1", call.tool):
                return None
            policy = live.current()
            if not policy.knows(call.tool) or not live.is_accepted(policy, call.tool):
                return None
            call = Call(call.tool, plain(call.arguments))
            offers = db.rows(
                "SELECT id, run FROM handoffs JOIN calls ON id = call WHERE key = ? AND until > ? ORDER BY until DESC",
                *(_key(policy, setting, call), time.time()),
            )
            for call_id, run in offers:
                is_ours = run == setting.run or not setting.named_run
                if is_ours and (decision := self._take(setting, call_id, run)) is not None:
                    return replace(decision, call=call)
        return None

    def _take(self, setting: Setting, call_id: str, hook_run: str) -> Decision | None:
        runs = sorted({hook_run, setting.run})
        with self._ledger.db.transaction(*map(on_run, runs)):
            taken = self._ledger.db.row("DELETE FROM handoffs WHERE call = ? RETURNING call", call_id)
            judged = self._ledger.call(call_id) if taken else None
            if judged is None or judged.state != RUNNING:
                return None
            if any(self._ledger.halted(run, setting.principal) for run in runs):
                return None
            fields = {"id": call_id, "tool": judged.decision.call.tool, "from": hook_run, "to": setting.run}
            for run in runs:
                self._ledger.chain.append(run, "handoff", fields, {})
        return judged.decision


def _key(policy: Policy, setting: Setting, call: Call) -> str:
    return jsonio.digest([policy.digest, setting.principal, setting.task, call])
