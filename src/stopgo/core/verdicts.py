"""From a call's actions to its verdict. This is pure: the same facts always give the same answer."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from stopgo.core.evaluator import RuleEvaluator
from stopgo.core.values import Action, Decision, Principal, Reason, Verdict, strictest


class RuleResults(Struct, frozen=True):
    """What the rules make of a call's actions."""

    judged: int
    """How many of the actions reached the rules."""
    reasons: tuple[Reason, ...]
    observed: tuple[Reason, ...]


def apply_rules(
    evaluator_for: Callable[[str], RuleEvaluator],
    actions: Sequence[Action],
    principal: Principal,
    task: dict[str, Any],
    now: str | None,
) -> RuleResults:
    """An unclear action has no facts to judge. Whoever made it has given the reason to defer it."""
    clear = [(position, action) for position, action in enumerate(actions) if not action.unclear]
    reasons: list[Reason] = []
    observed: list[Reason] = []
    for position, action in clear:
        stops, would_stop = evaluator_for(action.name).decide(principal, action, task, now)
        reasons += [replace(reason, position=position) for reason in stops]
        observed += [replace(reason, position=position) for reason in would_stop]
    return RuleResults(len(clear), tuple(reasons), tuple(observed))


def is_denied_by_a_rule(decision: Decision) -> bool:
    """False for a denial by an outage or a halt, which says nothing about the call and leaves an approval unused."""
    certain = (not reason.unknown and not reason.rule.startswith("stopgo:") for reason in decision.deciding)
    return decision.verdict is Verdict.DENY and any(certain)


def combine(tool: str, problems: Sequence[Reason], results: RuleResults) -> tuple[Verdict, tuple[Reason, ...]]:
    """The strictest reason wins. A permit is earned: it needs no reason against it, and a rule that was reached."""
    if reasons := (*problems, *results.reasons):
        return strictest(reason.verdict for reason in reasons), reasons
    if not results.judged:
        detail = "The call reached no rule, so nothing permits it."
        return Verdict.DENY, (Reason("stopgo:no-permit", Verdict.DENY, tool, detail),)
    return Verdict.PERMIT, ()
