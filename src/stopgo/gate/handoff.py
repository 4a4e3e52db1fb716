"""Hands a hook's permit to the gateway, so that a call that passes both is judged and counted once."""

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.scope import Scopes
from stopgo.core.values import Call, Decision
from stopgo.gate.request import RunContext
from stopgo.ledger.calls import RUNNING
from stopgo.ledger.locks import on_run
from stopgo.ledger.store import Ledger


def offer(ledger: Ledger, policy_digest: str, run_context: RunContext, call: Call, decision: Decision) -> None:
    """Offer a hook's permit to the gateway. Call this in the transaction that records the permit."""
    ledger.handoffs.offer(decision, _key(policy_digest, run_context, call, run_context.observed))


def take(ledger: Ledger, policy_digest: str, run_context: RunContext, call: Call) -> Decision | None:
    """Take the hook's decision on exactly this call, under the same policy, principal, task and run. It works once.

    A gateway whose run has a generated name stands in for the hook's run. One that the operator named does not.
    Only a gateway that observes takes the permit of a hook that observes.
    """
    keys = [_key(policy_digest, run_context, call, observed) for observed in {False, run_context.observed}]
    for call_id, hook_run in (offered for key in keys for offered in ledger.handoffs.find(key)):
        if run_context.named_run and hook_run != run_context.run:
            continue
        if run_context.scopes and not _is_within(ledger.runs.scopes_of(hook_run), run_context.scopes):
            continue
        runs = {hook_run, run_context.run}
        with ledger.transaction(*map(on_run, runs)):
            judged = ledger.calls.get(call_id) if ledger.handoffs.take(call_id) else None
            if judged is None or judged.state != RUNNING or not judged.decision.permitted:
                continue
            if any(ledger.halts.reason(run, run_context.principal) for run in runs):
                continue
            ledger.handoffs.record(judged.decision, run_context.run)
        return replace(judged.decision, call=call)
    return None


def _is_within(hooks: Scopes, gateways: Scopes) -> bool:
    """Whether the hook has held the call to every scope of the gateway."""
    return all(scope in hooks for scope in gateways)


def _key(policy_digest: str, run_context: RunContext, call: Call, observed: bool) -> str:
    terms = [policy_digest, run_context.principal, run_context.task, call]
    return jsonio.digest([*terms, "observed"] if observed else terms)
