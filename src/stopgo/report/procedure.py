"""The claim that the procedure was followed. It can be true only of the rules that were enforced."""

from collections.abc import Iterable, Sequence

from stopgo.core.values import Reason, Verdict
from stopgo.ledger.calls import STOPPED
from stopgo.policy.compiled import Policy
from stopgo.report.trail import Trail, TrailStep
from stopgo.report.values import Claim, Finding, Support

CLAIM = Claim("procedure")


def judge_procedure(policy: Policy, trail: Trail, duties: Sequence[Reason] | None) -> Finding:
    """`duties` are those that are open, or None if they were not judged."""
    ran = [step for step in trail.steps if step.state != STOPPED]
    if broke := [step for step in ran if step.breach or (step.succeeded and _broke_a_rule(step))]:
        return _finding(Support.CONTRADICTED, f"A call ran against the rules: {_rules(broke) or 'unjudged'}.", broke)
    if duties:
        return _finding(Support.CONTRADICTED, f"Open duties: {', '.join(duty.rule for duty in duties)}.")
    if not trail.enforced:
        return _finding(Support.UNVERIFIABLE, "This is a recording: no rule was enforced when it was made.")
    if tried := [step for step in trail.steps if _is_denied_by_policy(step)]:
        return _finding(
            Support.UNVERIFIABLE, f"The rules held, but only by stopping the agent: {_rules(tried)}.", tried
        )
    if watched := [step for step in ran if step.recorded["observed"]]:
        names = sorted({rule for step in watched for rule in step.recorded["observed"]})
        return _finding(Support.UNVERIFIABLE, f"Rules that are only observed fired: {', '.join(names)}.", watched)
    if unbound := [step for step in ran if "observing" in step.recorded]:
        return _finding(Support.UNVERIFIABLE, "The run was only observed.", unbound)
    if others := [step for step in ran if step.recorded["policy"] != policy.digest]:
        return _finding(Support.UNVERIFIABLE, "The policy was changed during the run.", others)
    enforced = sorted(rule.id for rule in policy.source.rules if rule.forbids and not rule.observed)
    if duties is None or not enforced or not ran:
        return _finding(Support.UNVERIFIABLE, "No rule was enforced on any call.")
    return _finding(Support.SUPPORTED, f"For these rules only: {', '.join(enforced)}.", ran)


def _broke_a_rule(step: TrailStep) -> bool:
    """A call that was denied only because a fact was unknown, as is common in a recording, is not shown wrong."""
    return _is_denied_by_policy(step) and not all(reason.unknown for reason in step.decision.deciding)


def _is_denied_by_policy(step: TrailStep) -> bool:
    """Whether the policy denied it, and not the gate for a reason of its own, such as a halt."""
    by_policy = (not rule.startswith("stopgo:") or rule == "stopgo:no-permit" for rule in step.recorded["rules"])
    return step.recorded["verdict"] == Verdict.DENY and any(by_policy)


def _rules(steps: Iterable[TrailStep]) -> str:
    return ", ".join(sorted({rule for step in steps for rule in step.recorded["rules"]}))


def _finding(verdict: Support, why: str, steps: Iterable[TrailStep] = ()) -> Finding:
    return Finding(CLAIM, verdict, why, tuple(step.id for step in steps))
