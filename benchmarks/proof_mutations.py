"""Weakens each rule that a shipped invariant rests on, and counts how often a proof fails. See docs/benchmarks.md."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import cedarpy
from msgspec.structs import replace as amend

from stopgo.authoring.proofs.invariants import actions_of
from stopgo.authoring.proofs.run import proofs_of
from stopgo.authoring.proofs.space import Space
from stopgo.authoring.proofs.terms import Terms, Undecided
from stopgo.authoring.proofs.verdicts import Rules
from stopgo.core.rules import Expr, Rule, operator
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.compiled import Policy
from stopgo.policy.problems import PolicyError
from stopgo.policy.source import Source, read_source
from stopgo.policy.starter import PACKS

POLICIES = (PACKS / "example", PACKS / "coding", Path(__file__).parent / "policies/airline")
EXEMPT = {"==": {"left": {"Var": "principal"}, "right": {"Value": {"__entity": {"type": "Principal", "id": "ops"}}}}}
TRUE_BELOW = ("<", "<=", "lessThan", "lessThanOrEqual")
TRUE_ABOVE = (">", ">=", "greaterThan", "greaterThanOrEqual")


def text_of(tree: Expr) -> str:
    whole = {"staticPolicies": {"rule": tree}, "templates": {}, "templateLinks": []}
    return cedarpy.policies_from_json_str(json.dumps(whole))


def moved(literal: Expr, step: int) -> Expr | None:
    """The next integer, cent or hour."""
    match literal:
        case {"Value": int(number)}:
            return {"Value": number + step}
        case {"decimal": [{"Value": text}]}:
            return {"decimal": [{"Value": str(Decimal(text) + step * Decimal("0.01"))}]}
        case {"duration": [{"Value": text}]} if text.removesuffix("h").isdigit():
            return {"duration": [{"Value": f"{int(text[:-1]) + step}h"}]}
    return None


def loosened(expr: Expr, stops: bool) -> Iterator[tuple[str, Expr, Expr]]:
    """The kind of each change, the part that it is about, and the result. `stops`: being true makes the rule fire."""
    name, body = operator(expr)
    if name in ("&&", "||", "!"):
        if name == ("||" if stops else "&&"):
            for gone, kept in (("left", "right"), ("right", "left")):
                if name not in body[gone]:
                    yield "alternative dropped", body[gone], body[kept]
        for key, part in body.items():
            for kind, about, new in loosened(part, stops != (name == "!")):
                yield kind, about, {name: {**body, key: new}}
    elif name in TRUE_BELOW + TRUE_ABOVE:
        left, right = body if isinstance(body, list) else (body["left"], body["right"])
        if limit := moved(right, 1 if (name in TRUE_ABOVE) == stops else -1):
            yield "threshold moved", expr, {name: [left, limit] if isinstance(body, list) else {**body, "right": limit}}
    elif name in ("contains", "containsAny"):
        for key, part in body.items():
            items = part.get("Set", [])
            for item in items if stops and len(items) > 1 else ():
                yield "alternative dropped", item, {name: {**body, key: {"Set": [e for e in items if e is not item]}}}
            if items and not stops and isinstance(items[0].get("Value"), str):
                yield "exemption added", expr, {name: {**body, key: {"Set": [*items, {"Value": "other"}]}}}


def mutants(rule: Rule) -> Iterator[tuple[str, str, list[Rule]]]:
    def rewritten(conditions: list[Expr]) -> list[Rule]:
        rules, problems = parse_rules(rule.file, text_of({**rule.tree, "conditions": conditions}))
        assert not problems and rules[0].id == rule.id, problems
        return rules

    clauses = rule.tree["conditions"]
    yield "deleted", "", []
    yield "observed", "", [amend(rule, observed=True)]
    yield "exemption added", "one principal", rewritten([*clauses, {"kind": "unless", "body": EXEMPT}])
    for index, clause in enumerate(clauses):
        for kind, about, body in loosened(clause["body"], clause["kind"] == "when"):
            shown = text_of({**rule.tree, "conditions": [{"kind": "when", "body": about}]})
            shown = " ".join(shown.partition("when")[2].split()).strip("{}; ")
            yield kind, shown, rewritten([*clauses[:index], {**clause, "body": body}, *clauses[index + 1 :]])


def why_it_survives(original: Policy, mutant: Source, rule: Rule) -> str:
    terms = Terms()
    try:
        for action in actions_of(original, rule):
            space = Space(terms, original, action)
            newly = Rules(space, Policy(mutant)).permitted, terms.no(Rules(space).permitted)
            if terms.model(*newly, space.valid):
                return "missed"
    except Undecided:
        return "undecided"
    return "equivalent"


def main() -> None:
    for folder in POLICIES:
        source, counts = read_source(folder), Counter()
        policy, proofs = Policy(source), list(proofs_of(source, Terms()))
        assert all(proof.status == "proved" for proof in proofs), proofs
        rules = [rule for rule in source.rules if any(rule.id in proof.rests_on for proof in proofs)]
        for rule in rules:
            for kind, about, new in mutants(rule):
                mutant = replace(source, rules=(*(each for each in source.rules if each is not rule), *new))
                # A proof that does not rest on the rule still stands.
                names = {proof.name for proof in proofs if rule.id in proof.rests_on}
                try:
                    found = {proof.status for proof in proofs_of(mutant, Terms(), only=names)} - {"proved"}
                except PolicyError:
                    found = {"refused at load"}
                outcome = min(found) if found else why_it_survives(policy, mutant, rule)
                counts[kind, outcome] += 1
                if outcome != "broken":
                    print(f"  {outcome}: `{rule.id}`, {kind}: {about[:110]}")
        print(f"{folder.name}: {len(proofs)} proofs rest on {len(rules)} rules; {counts.total()} mutants")
        for (kind, outcome), count in sorted(counts.items()):
            print(f"{count:5} {kind}: {outcome}")
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
