"""Adds `Finish` to a policy that has duties, which are rules that are checked when a run ends."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal

from msgspec.structs import replace as amend

from stopgo.core.rules import Rule
from stopgo.facts.actions import action
from stopgo.facts.declared import collecting
from stopgo.facts.duties import FINISH, is_finish
from stopgo.policy.declarations import Declarations, action_type

Standing = Literal["passed", "failed", "stale", "unknown", "not run"]

with collecting():

    @action
    class Finish:
        """The facts that every policy's `Finish` has, beside its own."""

        edited: set[str]
        tests: Standing
        lint: Standing
        build: Standing


def is_duty(rule: Rule) -> bool:
    return rule.forbids and any(map(is_finish, rule.actions or ()))


def with_finish(declared: Declarations, rules: Sequence[Rule], locked: Collection[str]) -> Declarations:
    own = declared.actions.get(FINISH)
    if own is None and (FINISH in locked or not any(map(is_duty, rules))):
        return declared
    given = action_type(Finish)
    kind = own or given
    added = {name: shape for name, shape in given.shape.fields.items() if own is None or name not in own.shape.fields}
    shape = amend(kind.shape, fields={**kind.shape.fields, **added})
    kind = replace(kind, shape=shape, derived=kind.derived | added.keys())
    return replace(declared, actions={**declared.actions, FINISH: kind})
