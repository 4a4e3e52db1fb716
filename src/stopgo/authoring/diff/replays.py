"""Puts the solver's examples, and recorded runs, through the real engine under both policies."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stopgo.authoring.proofs.changes import ChangedCall, GateAnswer
from stopgo.authoring.proofs.counterexample import Counterexample
from stopgo.authoring.proofs.pairing import ASKS, DENIED, NO_PRINCIPAL, REDACTED, STOPPED, WITHHELD, RequestKind
from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import DEFAULT_GROUP
from stopgo.core.values import Call, Decision, Reason, Verdict, strictest
from stopgo.facts.content import TOOL_RESULT
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.compiled import Policy
from stopgo.policy.content import redacted_by
from stopgo.replay.events import Called, Event, Started
from stopgo.replay.replayer import Replayer

_REFUSALS = (NO_PRINCIPAL, "stopgo:unknown-tool", "stopgo:bad-input")
"""The denials that the gate gives before any route runs."""
_Kind = tuple[str, Verdict, Verdict, tuple[str, ...]]


@dataclass(frozen=True)
class RecordedChange:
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


def confirm(
    strict: LivePolicy, lax: LivePolicy, call: Counterexample, request_kind: RequestKind, restriction: str
) -> ChangedCall | str:
    """An example, if only the strict policy puts the restriction on the call. If not, what the gate did instead."""
    policies = (strict.current(), lax.current())
    try:
        reasons_by_policy = [_through_the_gate(policy, call, request_kind) for policy in (strict, lax)]
    except StopgoError as error:
        return f"the gate does not take it: {error}"
    strict_answer, lax_answer = (
        _answer(policy, request_kind, reasons) for policy, reasons in zip(policies, reasons_by_policy, strict=True)
    )
    if _has(strict_answer, restriction) and not _has(lax_answer, restriction):
        return ChangedCall(call, request_kind.by_hook, strict_answer, lax_answer)
    if request_kind.is_tool and any(policy.routes_for(request_kind.action) for policy in policies):
        strict_alone, lax_alone = (
            _without_routes(policy, call, request_kind, reasons)
            for policy, reasons in zip(policies, reasons_by_policy, strict=True)
        )
        # If another rule stops the call in the lax policy only, on known facts, the rule may just have moved there.
        strict_reasons, lax_reasons = reasons_by_policy
        expected = {*lax_alone.rules, *(reason.rule for reason in strict_reasons)}
        may_have_moved = any(not reason.unknown and reason.rule not in expected for reason in lax_reasons)
        if _has(strict_alone, restriction) and not _has(lax_alone, restriction) and not may_have_moved:
            return ChangedCall(call, request_kind.by_hook, strict_alone, lax_alone, alone=True)
    by = f" by {', '.join(lax_answer.rules)}" if lax_answer.rules else ""
    return f"the gate gives {lax_answer.verdict}{by}"


def in_recordings(
    old: LivePolicy, new: LivePolicy, events: Sequence[Event], principal: str, task: dict[str, Any] | None
) -> tuple[int, list[RecordedChange]]:
    """How many calls there are, and those whose verdict changes."""

    def judged_by(policy: LivePolicy) -> Iterator[tuple[Called, Decision]]:
        declared = policy.source.config.task
        own_task = task and {name: value for name, value in task.items() if name in declared}
        return Replayer(policy, principal, own_task).judge(events)

    total = 0
    counts: Counter[_Kind] = Counter()
    firsts: dict[_Kind, Called] = {}
    for (called, before), (_, after) in zip(judged_by(old), judged_by(new), strict=True):
        total += 1
        if before.verdict is not after.verdict:
            stricter = before if strictest((before.verdict, after.verdict)) is before.verdict else after
            key = (after.call.tool, before.verdict, after.verdict, tuple(stricter.rules))
            counts[key] += 1
            firsts.setdefault(key, called)
    return total, [RecordedChange(*key, count, firsts[key].run, firsts[key].id) for key, count in counts.most_common()]


def _has(answer: GateAnswer, restriction: str) -> bool:
    """Whether the answer has this restriction, or the strictest of its kind: a denial, or a withheld result."""
    return (
        restriction in answer.restrictions
        or (WITHHELD if restriction.startswith(REDACTED) else DENIED) in answer.restrictions
    )


def _through_the_gate(live: LivePolicy, call: Counterexample, request_kind: RequestKind) -> Sequence[Reason]:
    policy = live.current()
    if not policy.config.admits(call.principal, call.roles):
        return [Reason(NO_PRINCIPAL, Verdict.DENY, call.action)]
    if not request_kind.is_tool and not request_kind.is_judged(policy):
        return []
    made = Call(call.action, call.values if request_kind.is_tool else {})
    host = "claude-code" if request_kind.by_hook else None
    given = None if request_kind.is_tool else call.as_action
    events: list[Event] = [
        Started(call.run, call.principal, call.task, roles=call.roles),
        Called(call.run, "1", made, call.now, ran=False, host=host, given=given),
    ]
    return next(Replayer(live, call.principal).judge(events))[1].reasons


def _without_routes(
    policy: Policy, call: Counterexample, request_kind: RequestKind, reasons: Sequence[Reason]
) -> GateAnswer:
    if any(reason.rule in _REFUSALS and reason.action == call.action for reason in reasons):
        return _answer(policy, request_kind, reasons)
    principal = policy.source.principal(call.principal, call.roles)
    return _answer(
        policy, request_kind, policy.evaluator_for(call.action).decide(principal, call.as_action, call.task, call.at)[0]
    )


def _answer(policy: Policy, request_kind: RequestKind, reasons: Sequence[Reason]) -> GateAnswer:
    if not reasons:
        return GateAnswer("permit")
    if request_kind.action == TOOL_RESULT and not request_kind.is_tool:
        return _screened(policy, reasons)
    verdict = strictest(reason.verdict for reason in reasons)
    restrictions = (
        {DENIED} if verdict is Verdict.DENY else {ASKS + (reason.group or DEFAULT_GROUP) for reason in reasons}
    )
    rules = {reason.rule for reason in reasons if reason.verdict is verdict}
    return GateAnswer(str(verdict), tuple(sorted(rules)), frozenset({STOPPED, *restrictions}))


def _screened(policy: Policy, reasons: Sequence[Reason]) -> GateAnswer:
    rules = tuple(sorted({reason.rule for reason in reasons}))
    kinds: set[str] = set()
    for reason in reasons:
        rule = policy.rule_by_id.get(reason.rule)
        if rule is None or reason.unknown or (named := redacted_by(rule)) is None:
            return GateAnswer("withhold", rules, frozenset({WITHHELD}))
        kinds |= named
    return GateAnswer(f"redact {' '.join(sorted(kinds))}", rules, frozenset(REDACTED + kind for kind in kinds))
