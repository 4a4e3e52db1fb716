"""Typed claims: their schema, their reading, and the verdict on each."""

from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from stopgo.core import jsonio
from stopgo.core.counting import fields_of
from stopgo.core.errors import StopgoError, Unknown, did_you_mean
from stopgo.core.plain import plain
from stopgo.core.shapes import Mismatch, Shape
from stopgo.core.text import brief
from stopgo.facts.duties import is_finish
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import METHODS
from stopgo.report import coding
from stopgo.report.cannot import check_cannot, duty_ids
from stopgo.report.compare import agrees, is_same, objects_in
from stopgo.report.effects import pending_status
from stopgo.report.trail import Trail, TrailStep
from stopgo.report.values import Claim, Finding, Support

MAX_CLAIMS = 200
ReadBack = Callable[[str, dict[str, Any]], Any]

_KINDS = {
    "did": "`action` succeeded with `values`",
    "did_not": "no `action` with `values` happened",
    "read": "the reading tool `action` was called with `values`",
    "fact": "for the `action` that `where` picks, its facts or its result gave `values`",
    "state": "the lookup `action`, called now with `where`, gives `values`",
    "check": f"`action` is one of {', '.join(coding.CHECKS)}, and it passed after the last edit",
    "procedure": "the procedure was followed",
}
_CANNOT = {"cannot": "the open duty `duty` cannot be met or does not apply, because of `why`, so a person must decide"}


def claims_from(given: Any, policy: Policy) -> list[Claim]:
    """Raises for a name that does not exist, since `did_not` of a misspelt one would always be true."""
    if not isinstance(given, list | tuple) or len(given) > MAX_CLAIMS:
        raise StopgoError(f"`claims` must be a list of at most {MAX_CLAIMS} claims.")
    claims = []
    for number, item in enumerate(given, 1):
        try:
            claims.append(msgspec.convert(plain(item), Claim))
            _check_names(claims[-1], policy)
        except (msgspec.ValidationError, jsonio.BadJson, Mismatch) as error:
            cause = str(error).rstrip(".")
            raise StopgoError(f"Claim {number} cannot be read: {cause}{'' if cause.endswith('?') else '.'}") from None
    return claims


def claims_schema(policy: Policy, tools: Iterable[str]) -> dict[str, Any]:
    """For the `tools` that the agent is shown. It is flat, since some hosts refuse a union."""
    shapes = {
        name: _public_shape(policy, name)
        for name in (*sorted(tools), *policy.actions)
        if name not in policy.content and not is_finish(name)
    }
    listed = "; ".join(f"{name}({', '.join(shape.fields)})" for name, shape in shapes.items() if name in policy.actions)
    meanings = _KINDS | (_CANNOT if duty_ids(policy) else {})
    kinds = " ".join(f"`{kind}`: {meaning}." for kind, meaning in meanings.items())
    fields = "Fields: a tool's own arguments" + (f", or an action's facts: {listed}." if listed else ".")
    claim = {
        "kind": {"type": "string", "enum": list(meanings), "description": kinds},
        "action": {"type": "string", "enum": list(dict.fromkeys([*shapes, *coding.CHECKS]))},
        "values": {"type": "object", "description": fields},
        "where": {"type": "object", "description": "For `fact` and `state`: the fields that pick the subject."},
        "quote": {"type": "string", "description": "The words of your text that this claim restates, if any."},
    }
    if "cannot" in meanings:  # The ids are not listed, since they would be a checklist.
        claim |= {
            "duty": {"type": "string", "description": "For `cannot`: the id of an open duty."},
            "why": {"type": "string", "description": "For `cannot`: the reason, for the person who decides."},
            "subject": {"type": "string", "description": "For `cannot`: one record's key. Omit it for every case."},
        }
    item = {"type": "object", "properties": claim, "required": ["kind"], "additionalProperties": False}
    return {"type": "array", "items": item, "maxItems": MAX_CLAIMS}


def judge_claim(claim: Claim, policy: Policy, trail: Trail, read_back: ReadBack) -> Finding:
    if claim.kind == "check":
        return coding.judge_check(trail, claim)
    if claim.kind == "state":
        return _state(claim, read_back)
    verdict, why, steps = {"did_not": _did_not, "fact": _fact}.get(claim.kind, _did)(claim, trail)
    if verdict is not Support.SUPPORTED or claim.kind == "did_not":
        erased = [step for step in trail.steps if step.erased and not step.came_to_nothing]
        if erased:
            verdict, why, steps = Support.UNVERIFIABLE, "Calls were erased.", erased
    return Finding(claim, verdict, why, tuple(step.id for step in steps))


_Answer = tuple[Support, str, list[TrailStep]]


def _matching(trail: Trail, name: str, values: dict[str, Any]) -> tuple[list[TrailStep], list[TrailStep]]:
    """The calls that have these values, and those that may have."""
    answers = [(step, {agrees(action, values) for action in step.named(name)}) for step in trail.having([name])]
    return [step for step, got in answers if True in got], [step for step, got in answers if None in got]


def _did(claim: Claim, trail: Trail) -> _Answer:
    name = claim.action or ""
    sure, maybe = _matching(trail, name, claim.values)
    if done := [step for step in sure if step.succeeded and not (claim.kind == "did" and pending_status(step))]:
        return Support.SUPPORTED, f"`{name}` succeeded with these values.", done
    if pending := [step for step in sure if step.succeeded]:
        return (
            Support.UNVERIFIABLE,
            f"Its result says {brief(pending_status(pending[-1]))}, so it is not done yet.",
            pending,
        )
    if doubtful := [step for step in (*sure, *maybe) if not step.came_to_nothing]:
        return Support.UNVERIFIABLE, f"The outcome or the facts of that `{name}` are not known.", doubtful
    if sure:
        return Support.CONTRADICTED, f"That `{name}` {sure[-1].fate}.", sure
    for field, said in claim.values.items() if len(claim.values) > 1 else ():
        rest = {other: value for other, value in claim.values.items() if other != field}
        if near := [step for step in _matching(trail, name, rest)[0] if step.succeeded]:
            real = next(fields_of(action).get(field) for action in near[-1].named(name) if agrees(action, rest))
            return Support.CONTRADICTED, f"`{field}` was {brief(real)}, not {brief(said)}.", near
    which = " with these values" if claim.values else ""
    return Support.UNSUPPORTED, f"The run has no `{name}`{which}.", []


def _did_not(claim: Claim, trail: Trail) -> _Answer:
    name = claim.action or ""
    sure, maybe = _matching(trail, name, claim.values)
    if done := [step for step in sure if step.succeeded]:
        return Support.CONTRADICTED, f"That `{name}` succeeded.", done
    if doubtful := [step for step in (*sure, *maybe) if step.refuted or not step.came_to_nothing]:
        return Support.UNVERIFIABLE, f"The outcome or the facts of a `{name}` are not known.", doubtful
    if opaque := [step for step in trail.steps if step.is_opaque and not step.came_to_nothing]:
        return Support.UNVERIFIABLE, "A program ran whose effects the ledger does not show.", opaque
    tried = " It was tried." if sure else ""
    return Support.SUPPORTED, f"No such `{name}` ran.{tried}", sure


def _fact(claim: Claim, trail: Trail) -> _Answer:
    """Only what the guard or a server gave counts, and never an argument: that is the agent's own word."""
    name = claim.action or ""
    for step in reversed([step for step in _matching(trail, name, claim.where)[0] if step.succeeded]):
        if name == step.tool:
            holders = list(objects_in(step.result and step.result.value))
        else:
            holders = [action.facts for action in step.named(name) if agrees(action, claim.where)]
        verdict, why = _compare(holders, claim.values)
        return verdict, why, [step]
    return Support.UNSUPPORTED, f"No such `{name}` succeeded.", []


def _state(claim: Claim, read_back: ReadBack) -> Finding:
    try:
        value = read_back(claim.action or "", claim.where)
    except (Unknown, Mismatch, StopgoError) as error:
        return Finding(claim, Support.UNVERIFIABLE, f"It could not be read back: {str(error).rstrip('.')}.")
    if value is None:
        return Finding(claim, Support.CONTRADICTED, "Read back now, it is not found.")
    verdict, why = _compare(list(objects_in(value)), claim.values)
    return Finding(claim, verdict, f"Read back now. {why}")


def _compare(holders: list[dict[str, Any]], values: dict[str, Any]) -> tuple[Support, str]:
    """The outermost object speaks for the subject. Further in, objects count only if they all agree."""
    having = [holder for holder in holders if values.keys() <= holder.keys()]
    answers = {is_same(holder, values) for holder in (having[:1] if having[:1] == holders[:1] else having)}
    if len(answers) != 1:
        return Support.UNVERIFIABLE, f"The evidence does not give one value for {', '.join(map(brief, values))}."
    if answers == {True}:
        return Support.SUPPORTED, "The evidence has these values."
    return Support.CONTRADICTED, f"The evidence has another value for {', '.join(map(brief, values))}."


def _public_shape(policy: Policy, name: str) -> Shape:
    """The fields that a claim may name. A verdict on a private fact would reveal its value."""
    if name not in policy.actions:
        return policy.input_of(name)
    kind = policy.actions[name]
    return Shape("record", fields={key: shape for key, shape in kind.shape.fields.items() if key not in kind.private})


def _check_names(claim: Claim, policy: Policy) -> None:
    if claim.kind == "cannot":
        check_cannot(claim, policy)
        return
    if claim.duty or claim.why or claim.subject:
        raise Mismatch("`duty`, `why` and `subject` are for `cannot` only")
    name = claim.action or ""
    if claim.where and claim.kind not in ("fact", "state"):
        raise Mismatch("`where` is for `fact` and `state` only. Put it in `values`")
    if claim.kind == "procedure":
        return
    known = [
        each
        for each in policy.contexts
        if each not in (*METHODS, *policy.content, "*") and not is_finish(each) and not policy.is_hidden(each)
    ]
    if claim.kind == "check":
        known = list(coding.CHECKS)
    elif claim.kind == "state":
        known = [each for each in known if each in policy.config.lookups]
    unlisted = claim.kind not in ("check", "state") and name and not policy.typed and not policy.is_hidden(name)
    if name not in known and not unlisted:
        raise Mismatch(
            f"{brief(name, 80)} is no `action` for a claim of kind `{claim.kind}`.{did_you_mean(name, known)}"
        )
    if claim.kind in ("fact", "state") and not claim.values:
        raise Mismatch("it needs `values`")
    shape = _public_shape(policy, name)
    if shape.free or claim.kind == "check":
        return
    of_a_result = claim.kind in ("fact", "state") and name not in policy.actions
    for field in claim.where if of_a_result else (*claim.where, *claim.values):
        if field not in shape.fields:
            raise Mismatch(f"`{name}` has no {brief(field, 80)}.{did_you_mean(field, shape.fields)}")
