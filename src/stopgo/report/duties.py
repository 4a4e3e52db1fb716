"""What a run owes, and the facts of `Finish` that are worked out from the run itself."""

from dataclasses import dataclass, field
from typing import Any

from stopgo.core.counting import fields_of
from stopgo.core.errors import Unknown
from stopgo.core.text import brief
from stopgo.core.values import Action, Reason
from stopgo.facts.duties import Unmatched
from stopgo.ledger.duties import OpenDuty
from stopgo.policy.declarations import ActionType
from stopgo.report import coding
from stopgo.report.candidates import Candidates
from stopgo.report.compare import agrees
from stopgo.report.trail import Trail

_CHECKS = {"tests": "test", "lint": "lint", "build": "build"}


@dataclass
class Owed:
    """What the duties ask of a run."""

    actions: list[Action] = field(default_factory=list)
    """`Finish`, and each case of a procedure, with their facts. The rules give `reasons` and `observed` from them."""
    reasons: list[Reason] = field(default_factory=list)
    observed: list[Reason] = field(default_factory=list)
    later: list[Reason] = field(default_factory=list)
    """Steps that are not due yet."""
    left: list[OpenDuty] = field(default_factory=list)
    """The steps of `reasons` and `later` that the ledger does not have as open yet."""
    met: set[str] = field(default_factory=set)
    """The ids of the ledger's open duties that are open no longer."""


def derived_fact(kind: ActionType, name: str, trail: Trail) -> Any:
    if any(step.erased and not step.came_to_nothing for step in trail.steps):
        raise Unknown("an earlier call of the run was erased")
    if name in kind.unmatched:
        return _unmatched(kind.unmatched[name], trail)
    return coding.standing(trail, _CHECKS[name]) if name in _CHECKS else coding.edited(trail)


def _unmatched(duty: Unmatched, trail: Trail) -> list[str]:
    """Whatever may have happened raises a duty, and only what succeeded meets one."""
    done = [step for step in trail.having([duty.needs]) if step.succeeded]
    meeting = [(step, action) for step in done for action in step.named(duty.needs)]
    meeting = [(step, action) for step, action in meeting if agrees(action, duty.where, loosely=True)]
    candidates = Candidates([action for _, action in meeting], list(duty.by.values()))
    left = set()
    for step in trail.having([duty.each]):
        for action in () if step.came_to_nothing else step.named(duty.each):
            if agrees(action, duty.when, loosely=True) is False:
                continue
            if unknown := sorted(action.unknown.keys() & duty.by.keys()):
                raise Unknown(f"the `{unknown[0]}` of a `{duty.each}` is not known")
            wanted = {theirs: fields_of(action).get(ours) for ours, theirs in duty.by.items()}
            if not any(
                other is not action
                and (later.seq >= step.seq or not duty.after)
                and agrees(other, wanted, loosely=True)
                for later, other in (meeting[place] for place in reversed(candidates.holding(wanted)))
            ):
                left.add(
                    " ".join(each if isinstance(each, str) else brief(each) for each in wanted.values()) or step.id
                )
    return sorted(left)
