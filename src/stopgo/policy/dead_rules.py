"""Rules that load, and yet can never apply as their author meant."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import cedarpy

from stopgo.core.rules import Rule, condition, walk
from stopgo.policy.cedar_text import problem_in
from stopgo.policy.problems import Problem
from stopgo.policy.schema import cedar_schema
from stopgo.policy.validation import entities_in

if TYPE_CHECKING:
    from stopgo.policy.compiled import Policy

_ILL_TYPED = 'when { 1 + "one" == 2 };'


def dead_rules(policy: "Policy") -> Iterator[Problem]:
    rest = []
    for rule in policy.source.rules:
        if any("hasTag" in node or "getTag" in node for node in walk(condition(rule.tree))):
            fix = 'Give the principal a role in stopgo.toml, and write `principal in Role::"NAME"`.'
            yield problem_in(rule, f"Nothing has tags, so `hasTag` in `{rule.id}` is always false. {fix}", "hasTag")
        else:
            rest.append(rule)
    for rule in _impossible(policy, rest):
        fix = "Check its scope and the types that it compares."
        yield problem_in(rule, f"`{rule.id}` is false for every call, so it can never apply. {fix}")


def _impossible(policy: "Policy", rules: list[Rule]) -> list[Rule]:
    """Cedar's validator skips what follows a condition that its types make false, and cedarpy drops its warning.

    So each rule is given a last condition that is ill-typed. A rule that still validates never gets that far.
    """
    rules = [rule for rule in rules if any(rule.covers(name) for name in policy.contexts)]
    named = {name for rule in rules for kind, name in entities_in(rule) if kind == "Action"}
    used = {
        name: context
        for name, context in policy.contexts.items()
        if name in named or any(rule.covers(name) for rule in rules)
    }
    text = "\n".join(rule.as_permit.rstrip().removesuffix(";") + f"\n{_ILL_TYPED}" for rule in rules)
    errors = cedarpy.validate_policies(text, cedar_schema(used, required=False)).errors if rules else []
    if any(not error.policy_id for error in errors):
        return []
    reached = {error.policy_id for error in errors if "expected Long but saw String" in error.error}
    return [rule for number, rule in enumerate(rules) if f"policy{number}" not in reached]
