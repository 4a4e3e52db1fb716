"""Judges a tool's result before the agent sees it, and records whether it is passed, redacted or withheld.

Any error withholds the result.
"""

import logging
import time
from collections.abc import Sequence
from typing import Any

from msgspec import UNSET

from stopgo.core.errors import StopgoError
from stopgo.core.values import Decision, Reason, Screened, Verdict
from stopgo.facts.content import TOOL_RESULT
from stopgo.gate.content import content_action
from stopgo.ledger.records import ResultScreened
from stopgo.ledger.store import Ledger
from stopgo.parsers.detectors.values import Scan
from stopgo.policy.compiled import Policy
from stopgo.policy.content import redacted_by
from stopgo.policy.observation import Observation

log = logging.getLogger("stopgo")


def screen(
    policy: Policy, ledger: Ledger, decision: Decision, value: Any, *, enforced: bool, observed: bool = False
) -> Screened:
    observation = Observation(policy, observed)
    try:
        screened, payload = _judge(observation, ledger, decision, value)
    except Exception as error:
        log.exception("A result could not be judged.")
        screened = unjudged(decision, "The result could not be judged.", error)
        binding, lifted = observation.split(screened.reasons)
        screened = screened if binding else Screened(decision, "passed", value)
        payload = {"actions": [], "reasons": binding, "observed": lifted}
    try:
        names = {key: sorted({reason.rule for reason in payload[key]}) for key in ("reasons", "observed")}
        body = ResultScreened(
            decision.id,
            policy.digest,
            enforced,
            screened.effect,
            names["reasons"],
            names["observed"],
            observation.mark or UNSET,
        )
        ledger.chain.append(decision.run, body, payload)
    except Exception as error:
        log.error("The judgement of a result was not recorded. %s", error)
        return unjudged(decision, "The ledger cannot be written.", error)
    return screened


def unjudged(decision: Decision, detail: str, error: Exception) -> Screened:
    reason = Reason("stopgo:error", Verdict.DENY, TOOL_RESULT, detail, internal=repr(error))
    return Screened(decision, "withheld", None, (reason,))


def _judge(observation: Observation, ledger: Ledger, decision: Decision, value: Any) -> tuple[Screened, dict[str, Any]]:
    policy = observation.policy
    call = ledger.calls.get(decision.id)
    if call is None:
        raise StopgoError(f"There is no call `{decision.id}`.")
    body = call.record.body
    deadline = time.monotonic() + policy.config.facts_timeout
    principal = policy.source.principal(body["principal"], body.get("claimed", ()))
    task = ledger.runs.start(body["run"], body["principal"], None).task
    # A wrapper tool's result is also the result of each tool that it called.
    tools = dict.fromkeys((each.name, each.server) for each in call.actions if each.name not in policy.actions)
    actions = [
        content_action(policy, TOOL_RESULT, tool, server, value, deadline)
        for tool, server in tools or [(body["tool"], policy.server_of(body["tool"]))]
    ]
    reasons: list[Reason] = []
    observed: list[Reason] = []
    for action in actions:
        enforced_reasons, observed_reasons = policy.evaluator_for(TOOL_RESULT).decide(
            principal, action, task, body["now"]
        )
        binding, lifted = observation.split(enforced_reasons)
        reasons += binding
        observed += observed_reasons + lifted
    payload = {"actions": actions, "reasons": reasons, "observed": observed}
    kinds = _kinds_to_redact(policy, reasons)
    if kinds is None:
        return Screened(decision, "withheld", None, tuple(reasons)), payload
    shown = Scan(policy.config.patterns, deadline, kinds).over(value) if kinds else value
    return Screened(decision, "passed" if shown is value else "redacted", shown, tuple(reasons)), payload


def _kinds_to_redact(policy: Policy, reasons: Sequence[Reason]) -> set[str] | None:
    """The kinds of value to redact, or None if the whole result must be withheld.

    A rule that fired because a fact is unknown cannot say what to redact.
    """
    kinds: set[str] = set()
    for reason in reasons:
        rule = policy.rule_by_id.get(reason.rule)
        if rule is None or reason.unknown or (named := redacted_by(rule)) is None:
            return None
        kinds |= named
    return kinds
