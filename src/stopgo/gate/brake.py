"""Halts: by an operator, or when a run has used up its calls or its denials."""

from stopgo.core.values import Reason, Verdict
from stopgo.gate.inquiry import Setting
from stopgo.ledger.store import Ledger
from stopgo.policy.config import Brake

BY_POLICY = "stopgo:brake"


def halt_reason(ledger: Ledger, setting: Setting, tool: str) -> Reason | None:
    why = ledger.halted(setting.run, setting.principal)
    if why is None:
        return None
    return Reason("stopgo:halted", Verdict.DENY, tool, why, advice="Stop, and tell the user. No call will run.")


def apply_budgets(ledger: Ledger, brake: Brake, run: str, *, before_call: bool) -> None:
    """The last call of a budget still runs, and the last denial still gives its own reason."""
    limit = brake.max_calls if before_call else brake.max_denials
    if limit is None:
        return
    calls, denials = ledger.spent(run)
    if (calls if before_call else denials) >= limit and ledger.halted(run, "") is None:
        why = f"it has used its budget of {limit} calls." if before_call else f"it was denied {limit} times."
        ledger.halt("run", run, why, BY_POLICY)
