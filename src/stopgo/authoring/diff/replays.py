"""Made-up calls and recorded runs, through the real engine under both policies."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stopgo.authoring.proofs.changes import Answer, Example
from stopgo.authoring.proofs.counterexample import Counterexample
from stopgo.authoring.proofs.pairing import ASKS, BLANKED, DENIED, NO_PRINCIPAL, STOPPED, WITHHELD, Way
from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import DEFAULT_GROUP
from stopgo.core.values import Call, Reason, Verdict, strictest
from stopgo.facts.content import TOOL_RESULT
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.compiled import Policy
from stopgo.policy.content import redacted_by
from stopgo.replay.events import Called, Event, Started
from stopgo.replay.replayer import Replayer

_REFUSALS = (NO_PRINCIPAL, "stopgo:unknown-tool", "stopgo:bad-input")
"""These come before any route runs."""
_Kind = tuple[str, Verdict, Verdict, tuple[str, ...]]


@dataclass(frozen=True)
class Recorded:
    """Recorded calls of one tool whose verdict changes in one way, and the first of them."""

    tool: str
    before: Verdict
    after: Verdict
    rules: tuple[str, ...]
    calls: int
    run: str
    call: str

    @property
    def is_looser(self) -> bool:
        return strictest((self.before, self.after)) is self.before


def confirm(strict: LivePolicy, lax: LivePolicy, call: Counterexample, way: Way, hold: str) -> Example | str:
    policies = (strict.current(), lax.current())
    try:
        whole = [_through_the_gate(policy, call, way) for policy in (strict, lax)]
    except StopgoError as error:
        return f"the gate does not take it: {error}"
    first, second = (_answer(policy, way, reasons) for policy, reasons in zip(policies, whole, strict=True))
    if _has(first, hold) and not _has(second, hold):
        return Example(call, way.by_hook, first, second)
    if way.is_tool and any(policy.routes_for(way.action) for policy in policies):
        one, other = (_alone(policy, call, way, reasons) for policy, reasons in zip(policies, whole, strict=True))
        # A rule that stops it in the lax policy only, on facts that were there, may be where the rule has moved to.
        own = {*other.rules, *(each.rule for each in whole[0])}
        if _has(one, hold) and not _has(other, hold) and all(each.unknown or each.rule in own for each in whole[1]):
            return Example(call, way.by_hook, one, other, alone=True)
    by = f" by {', '.join(second.rules)}" if second.rules else ""
    return f"the gate gives {second.verdict}{by}"


def in_recordings(
    old: LivePolicy, new: LivePolicy, events: Sequence[Event], principal: str, task: dict[str, Any] | None
) -> tuple[int, list[Recorded]]:
    """How many calls there are, and those whose verdict changes."""
    judged = (
        Replayer(each, principal, task and {k: v for k, v in task.items() if k in each.source.config.task}).judge(
            events
        )
        for each in (old, new)
    )
    total, counts, firsts = 0, Counter[_Kind](), dict[_Kind, Called]()
    for (called, before), (_, after) in zip(*judged, strict=True):
        total += 1
        if before.verdict is not after.verdict:
            stricter = before if strictest((before.verdict, after.verdict)) is before.verdict else after
            key = (after.call.tool, before.verdict, after.verdict, tuple(stricter.rules))
            counts[key] += 1
            firsts.setdefault(key, called)
    return total, [Recorded(*key, count, firsts[key].run, firsts[key].id) for key, count in counts.most_common()]


def _has(answer: Answer, hold: str) -> bool:
    """What is denied or withheld is not let through with less."""
    return hold in answer.holds or (WITHHELD if hold.startswith(BLANKED) else DENIED) in answer.holds


def _through_the_gate(live: LivePolicy, call: Counterexample, way: Way) -> Sequence[Reason]:
    policy = live.current()
    if policy.config.principals and call.principal not in policy.config.principals:
        return [Reason(NO_PRINCIPAL, Verdict.DENY, call.action)]
    if not way.is_tool and not way.is_judged(policy):
        return []
    made = Call(call.action, call.values if way.is_tool else {})
    host, given = "claude-code" if way.by_hook else None, None if way.is_tool else call.as_action
    events: list[Event] = [
        Started(call.run, call.principal, call.task),
        Called(call.run, "1", made, call.now, ran=False, host=host, given=given),
    ]
    return next(Replayer(live, call.principal).judge(events))[1].reasons


def _alone(policy: Policy, call: Counterexample, way: Way, whole: Sequence[Reason]) -> Answer:
    if any(reason.rule in _REFUSALS and reason.action == call.action for reason in whole):
        return _answer(policy, way, whole)
    principal = policy.source.principal(call.principal)
    return _answer(
        policy, way, policy.evaluator_for(call.action).decide(principal, call.as_action, call.task, call.at)[0]
    )


def _answer(policy: Policy, way: Way, reasons: Sequence[Reason]) -> Answer:
    if not reasons:
        return Answer("permit")
    if way.action == TOOL_RESULT and not way.is_tool:
        return _screened(policy, reasons)
    verdict = strictest(reason.verdict for reason in reasons)
    holds = {DENIED} if verdict is Verdict.DENY else {ASKS + (reason.group or DEFAULT_GROUP) for reason in reasons}
    rules = {reason.rule for reason in reasons if reason.verdict is verdict}
    return Answer(str(verdict), tuple(sorted(rules)), frozenset({STOPPED, *holds}))


def _screened(policy: Policy, reasons: Sequence[Reason]) -> Answer:
    rules, kinds = tuple(sorted({reason.rule for reason in reasons})), set[str]()
    for reason in reasons:
        rule = policy.rule_by_id.get(reason.rule)
        if rule is None or reason.unknown or (named := redacted_by(rule)) is None:
            return Answer("withhold", rules, frozenset({WITHHELD}))
        kinds |= named
    return Answer(f"redact {' '.join(sorted(kinds))}", rules, frozenset(BLANKED + kind for kind in kinds))
