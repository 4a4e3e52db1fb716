"""Denies the calls of a halted run, and halts a run that has used up its budget of calls or of denials."""

from msgspec.structs import replace

from stopgo.core.values import Decision, Reason, Verdict
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy

BY_POLICY = "stopgo:brake"


def halt_reason(tool: str, why: str) -> Reason:
    return Reason("stopgo:halted", Verdict.DENY, tool, why, advice="Stop, and tell the user. No call will run.")


def count_call(ledger: Ledger, policy: Policy, run: str) -> str | None:
    """Halt the run if it has used its budget of calls, and return the reason.

    Call this before the call is recorded, so that the last call within the budget still runs.
    """
    limit = policy.config.brake.max_calls
    if limit is None:
        return None
    calls, _ = ledger.runs.spent(run)
    if calls < limit:
        return None
    _halt(ledger, run, f"it has used its budget of {limit} calls.")
    return ledger.halts.reason(run, "")


def denied(decision: Decision, why: str) -> Decision:
    return replace(decision, verdict=Verdict.DENY, reasons=(halt_reason(decision.call.tool, why),))


def count_denial(ledger: Ledger, policy: Policy, run: str) -> None:
    """Halt the run if it has used its budget of denials.

    Call this after the call is recorded, so that the last denial still gives its own reason.
    """
    limit = policy.config.brake.max_denials
    if limit is None:
        return
    _, denials = ledger.runs.spent(run)
    if denials >= limit:
        _halt(ledger, run, f"it was denied {limit} times.")


def _halt(ledger: Ledger, run: str, why: str) -> None:
    if ledger.halts.reason(run, "") is None:
        ledger.halts.add("run", run, why, BY_POLICY)
