"""Adds `Finish` to a policy that has duties, and checks what the duties and postconditions name."""

import inspect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace as amend

from stopgo.core.errors import did_you_mean
from stopgo.core.rules import Rule
from stopgo.facts.actions import action
from stopgo.facts.declared import collecting
from stopgo.facts.duties import FINISH, FINISH_CALL
from stopgo.policy.cedar_text import problem_in
from stopgo.policy.declarations import Declarations, action_type
from stopgo.policy.problems import Problem
from stopgo.policy.python import problem_at
from stopgo.policy.tools import names_matching

if TYPE_CHECKING:
    from stopgo.policy.compiled import Policy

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
    return rule.forbids and FINISH in (rule.actions or ())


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


def check_duties(policy: "Policy") -> Iterator[Problem]:
    source, kind = policy.source, policy.actions.get(FINISH)
    for rule in source.rules if kind else ():
        if is_duty(rule) and rule.defers:
            yield problem_in(rule, "A duty sends the agent back, so it cannot defer. Remove `@defer`.")
    for name, other in policy.actions.items():
        for running in (running for running in other.running.values() if running.after):
            texts = list(_check_names(policy, running.after or "", running.by))
            yield from (problem_at(other.cls, source.folder, text) for text in texts)
        if other.unmatched and name != FINISH:
            yield problem_at(other.cls, source.folder, "unmatched() is for the facts of an action named `Finish`.")
    routes = [route for route in source.declared.routes if FINISH in route.gives]
    for route in routes:
        if any(trigger.tool != FINISH_CALL for trigger in route.triggers):
            yield problem_at(route.function, source.folder, f'`Finish` is given by @route("{FINISH_CALL}") only.')
    if kind:
        texts = list(_check_matches(policy))
        if not routes and (missing := sorted(kind.shape.fields.keys() - kind.derived)):
            texts.append(f'Nothing gives `{missing[0]}`. Use unmatched(), or add a @route("{FINISH_CALL}").')
        yield from (problem_at(kind.cls, source.folder, text) for text in texts)
    if policy.typed:
        yield from _check_postconditions(policy)
    for name in policy.config.report.phrases:
        if name not in policy.actions and not policy.knows(name):
            text = f"There is no tool or action `{name}`.{did_you_mean(name, policy.contexts)}"
            yield source.toml.problem(("report", "phrases", name), text)


def _check_matches(policy: "Policy") -> Iterator[str]:
    """A misspelt name would match nothing, and so leave no duty."""
    kind = policy.actions[FINISH]
    for fact, duty in kind.unmatched.items():
        item = kind.shape.fields[fact].item
        if item is None or item.kind != "string":
            yield f"`{fact}` must be a set[str]."
        for name, fields in ((duty.each, [*duty.by, *duty.when]), (duty.needs, [*duty.by.values(), *duty.where])):
            yield from _check_names(policy, name, fields)


def _check_names(policy: "Policy", name: str, fields: Sequence[str]) -> Iterator[str]:
    if name not in policy.actions and not policy.knows(name):
        yield f"There is no tool or action `{name}`.{did_you_mean(name, policy.contexts)}"
        return
    shape = policy.actions[name].shape if name in policy.actions else policy.input_of(name)
    for field in () if shape.free else [field for field in fields if field not in shape.fields]:
        yield f"`{name}` has no `{field}`.{did_you_mean(field, shape.fields)}"


def _check_postconditions(policy: "Policy") -> Iterator[Problem]:
    for each in policy.source.declared.postconditions:
        inputs = [policy.input_of(name) for name in names_matching(each.tool, policy.tools)]
        known = {"world", "result", *(name for shape in inputs for name in shape.fields)}
        texts = [] if inputs else [f"There is no tool `{each.tool}`.{did_you_mean(each.tool, policy.tools)}"]
        for name in inspect.signature(each.function).parameters:
            if inputs and name not in known and not any(shape.free for shape in inputs):
                texts.append(f"`{each.tool}` has no argument `{name}`.{did_you_mean(name, known)}")
        yield from (problem_at(each.function, policy.source.folder, text) for text in texts)
