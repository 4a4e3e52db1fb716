"""Reads and proves invariants: whatever one forbids, the policy must never permit without a person."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from msgspec.structs import replace as amend

from stopgo.authoring.proofs.counterexample import Counterexample, witness_of
from stopgo.authoring.proofs.expressions import type_of
from stopgo.authoring.proofs.space import Space
from stopgo.authoring.proofs.terms import Term, Terms, Undecided
from stopgo.authoring.proofs.verdicts import Rules
from stopgo.core.rules import Rule
from stopgo.core.shapes import shape_at, spell
from stopgo.policy.cedar_text import parse_rules, problem_in
from stopgo.policy.compiled import Policy
from stopgo.policy.folder import read_limited, text_of
from stopgo.policy.layers.invariants import without_dropped
from stopgo.policy.problems import Problem, raise_any
from stopgo.policy.schema import context_shape
from stopgo.policy.source import Source

FOLDER = "invariants"
UNLISTED = "any other tool"
"""Stands for the tools that a hook can bring, and that no list holds."""
_PREFIX = "invariant "
Status = Literal["proved", "broken", "not proved"]
Replay = Callable[[list[Counterexample]], str | None]
"""Makes the calls through the real gate. Says why, if the last was not permitted."""


@dataclass(frozen=True)
class Proof:
    """The result for one invariant, or for one property of sequences."""

    name: str
    status: Status
    why: str = ""
    calls: tuple[Counterexample, ...] = ()
    """The calls that break it."""
    rests_on: tuple[str, ...] = ()
    bound: int | None = None
    """For a property of sequences, the most calls that it is proved for."""


def invariant_files(source: Source) -> Iterator[tuple[str, Path]]:
    """The name and the path of everything in the invariants/ of each layer."""
    for layer in source.folder.layers:
        for path in sorted((layer.path / FOLDER).rglob("[!.]*")):
            yield layer.prefix + path.relative_to(layer.path).as_posix(), path


def files_in(source: Source, suffix: str) -> Iterator[tuple[str, str]]:
    for name, path in invariant_files(source):
        if path.suffix.lower() == suffix:
            yield name, text_of(name, read_limited(path.parent, path.name, name.removesuffix(path.name)))
        elif ".cedar" in name.lower() and path.suffix.lower() != ".cedar":
            raise_any([Problem(name, 1, "This file is not read. Its name must end in .cedar.")])


def read_invariants(source: Source) -> list[Rule]:
    rules: dict[str, Rule] = {}
    problems: list[Problem] = []
    for name, text in files_in(source, ".cedar"):
        parsed, failed = parse_rules(name, text)
        problems += failed
        for rule in parsed:
            if not rule.forbids or rule.defers or rule.observed:
                problems.append(problem_in(rule, "An invariant is a plain forbid, with no `@defer` or `@observe`."))
            elif rules.setdefault(rule.id, rule) is not rule:
                problems.append(problem_in(rule, f"Two invariants have the id `{rule.id}`. Give each its own."))
    raise_any(problems)
    return without_dropped(source.folder, rules)


def with_invariants(source: Source, invariants: list[Rule]) -> Policy:
    """The policy with its invariants as observed rules, which are checked and typed, and change no verdict."""
    return Policy(replace(source, rules=(*source.rules, *map(_observed, invariants))))


def actions_of(policy: Policy, rule: Rule) -> list[str]:
    """The tools and actions on which the gate evaluates the rule."""
    names = sorted(rule.actions or [*(name for name in policy.contexts if name != "*"), UNLISTED])
    # A rule is judged on each tool that it covers. Only an action may pick its own rules.
    return [
        name
        for name in names
        if not policy.is_hidden(name)
        and (name not in policy.actions or any(each.id == rule.id for each in policy.rules_for(name)))
    ]


def prove_invariant(terms: Terms, policy: Policy, invariant: Rule, replay: Replay) -> Proof:
    """Prove the invariant on each action that it covers. `policy` must come from `with_invariants`."""
    rule = _observed(invariant)
    rests_on: set[str] = set()
    doubts: list[Proof] = []
    applies = False
    for action in actions_of(policy, rule):
        try:
            rules = Rules(Space(terms, policy, action))
            _check_types(rules)
            forbidden = terms.no(rules.truth(rule, errors=False).false)
            if terms.model(rules.space.valid, forbidden) is None:
                continue
            applies = True
            if (enough := _enough_nearby_rules(terms, rules, rule, forbidden)) is not None:
                rests_on.update(enough)
                continue
            permitted = rules.permitted
            if model := terms.model(rules.space.valid, forbidden, permitted, prefer=rules.space.preferences()):
                call = witness_of(rules.space, model)
                if (why := _unconfirmed(policy, rule, call) or replay([call])) is None:
                    return Proof(invariant.id, "broken", calls=(call,))
                doubts.append(
                    Proof(invariant.id, "not proved", f"the rules on `{action}` let a call pass, but {why}", (call,))
                )
                continue
            rests_on.update(terms.needed([rules.space.valid, forbidden], rules.demands()))
        except Undecided as error:
            doubts.append(Proof(invariant.id, "not proved", str(error)))
    if not applies and not doubts:
        return Proof(invariant.id, "not proved", "it forbids no call at all, so it says nothing")
    return doubts[0] if doubts else Proof(invariant.id, "proved", rests_on=tuple(sorted(rests_on)))


def _enough_nearby_rules(terms: Terms, rules: Rules, invariant: Rule, forbidden: Term) -> list[str] | None:
    """The rules that prove the invariant, among those that read nothing but what it reads. None if they do not.

    Those few are often enough, and the other rules could only stop more calls.
    """
    read = {use.path for use in invariant.uses}
    with suppress(Undecided):
        near = {each.id: rules.lets_pass(each) for each in rules.enforced if read >= {use.path for use in each.uses}}
        if terms.model(rules.space.valid, forbidden, *near.values()) is None:
            return terms.needed([rules.space.valid, forbidden], near)
    return None


def _check_types(rules: Rules) -> None:
    """Where the schema is open, rules give the types. An invariant must not change those that the gate uses."""
    policy, action = rules.policy, rules.space.action
    facts = policy.actions[action].shape.fields if action in policy.actions else {"input": policy.input_of(action)}
    own = [rule for rule in policy.rules_for(action) if not (rule.observed and rule.id.startswith(_PREFIX))]
    real = context_shape(facts, policy.source.task, own)
    for path in {use.path for rule in rules.enforced for use in rule.uses if use.how == "value"}:
        if type_of(shape_at(real, path)) != type_of(shape_at(rules.space.shape, path)):
            raise Undecided(f"the invariants read `{spell(path)}` as another type than the rules do")


def _unconfirmed(policy: Policy, rule: Rule, call: Counterexample) -> str | None:
    """Why the call is no counterexample, if Cedar itself does not find that it breaks the invariant."""
    evaluator = policy.evaluator_for(call.action)
    _, observed = evaluator.decide(
        policy.source.principal(call.principal, call.roles), call.as_action, call.task, call.at
    )
    # A rule that fails to evaluate is named only in the detail of its reason.
    fired = any(rule.id in (each.rule, *(each.detail or "").split("`")) for each in observed)
    return None if fired else "Cedar does not forbid it"


def _observed(invariant: Rule) -> Rule:
    return amend(invariant, id=_PREFIX + invariant.id, observed=True)
