"""Checks the tools, actions and fields that duties, prerequisites and postconditions name."""

import inspect
from collections.abc import Iterator, Sequence

from stopgo.core.errors import did_you_mean
from stopgo.facts.duties import FINISH, FINISH_CALL
from stopgo.office.settings import listed
from stopgo.policy.catalog import Catalog
from stopgo.policy.cedar_text import problem_in
from stopgo.policy.finish import is_duty
from stopgo.policy.problems import Problem
from stopgo.policy.python import problem_at
from stopgo.policy.tools import names_matching


def check_duties(catalog: Catalog) -> Iterator[Problem]:
    yield from _check_facts_from_history(catalog)
    yield from _check_finish(catalog)
    for name, procedure in catalog.config.procedures.items():
        for step_name, step in procedure.steps.items():
            for text in (text for call in listed(step.call) for text in _check_names(catalog, call, ())):
                yield catalog.source.toml.problem(("procedures", name, "steps", step_name), text)
    if catalog.typed:
        yield from _check_postconditions(catalog)
    for name in catalog.config.report.phrases:
        for text in _check_names(catalog, name, ()):
            yield catalog.source.toml.problem(("report", "phrases", name), text)


def _check_facts_from_history(catalog: Catalog) -> Iterator[Problem]:
    for name, kind in catalog.actions.items():
        texts: list[str] = []
        for running in kind.running.values():
            if running.after:
                texts += _check_names(catalog, running.after, running.by)
        if kind.unmatched and name != FINISH:
            texts.append("unmatched() is for the facts of an action named `Finish`.")
        yield from (problem_at(kind.cls, catalog.source.folder, text) for text in texts)


def _check_finish(catalog: Catalog) -> Iterator[Problem]:
    source = catalog.source
    routes = [route for route in source.declared.routes if FINISH in route.gives]
    for route in routes:
        if any(trigger.tool != FINISH_CALL for trigger in route.triggers):
            yield problem_at(route.function, source.folder, f'`Finish` is given by @route("{FINISH_CALL}") only.')
    for rule in source.rules:
        notes = rule.tree.get("annotations", {})
        marks = [name for name in ("no_exit", "hand_to") if name in notes]
        if marks and not is_duty(rule):
            yield problem_in(rule, f"`@{marks[0]}` is for a duty, which is a forbid on `Finish`. Remove it.")
        elif len(marks) == 2:
            yield problem_in(rule, "A duty with `@no_exit` is handed to nobody. Remove that, or `@hand_to`.")
    finish = catalog.actions.get(FINISH)
    if finish is None:
        return
    for rule in source.rules:
        if is_duty(rule) and rule.defers:
            yield problem_in(rule, "A duty sends the agent back, so it cannot defer. Remove `@defer`.")
    texts = list(_check_matches(catalog))
    missing = sorted(finish.shape.fields.keys() - finish.derived)
    if missing and not routes:
        texts.append(f'Nothing gives `{missing[0]}`. Use unmatched(), or add a @route("{FINISH_CALL}").')
    yield from (problem_at(finish.cls, source.folder, text) for text in texts)


def _check_matches(catalog: Catalog) -> Iterator[str]:
    """A misspelt name would match nothing, and so leave no duty."""
    kind = catalog.actions[FINISH]
    for fact, duty in kind.unmatched.items():
        item = kind.shape.fields[fact].item
        if item is None or item.kind != "string":
            yield f"`{fact}` must be a set[str]."
        for name, fields in ((duty.each, [*duty.by, *duty.when]), (duty.needs, [*duty.by.values(), *duty.where])):
            yield from _check_names(catalog, name, fields)


def _check_names(catalog: Catalog, name: str, fields: Sequence[str]) -> Iterator[str]:
    if name not in catalog.actions and not catalog.knows(name):
        yield f"There is no tool or action `{name}`.{did_you_mean(name, catalog.contexts)}"
        return
    shape = catalog.actions[name].shape if name in catalog.actions else catalog.input_of(name)
    for field in fields:
        if field not in shape.fields and not shape.free:
            yield f"`{name}` has no `{field}`.{did_you_mean(field, shape.fields)}"


def _check_postconditions(catalog: Catalog) -> Iterator[Problem]:
    for each in catalog.source.declared.postconditions:
        inputs = [catalog.input_of(name) for name in names_matching(each.tool, catalog.tools)]
        known = {"world", "result", *(name for shape in inputs for name in shape.fields)}
        texts = [] if inputs else [f"There is no tool `{each.tool}`.{did_you_mean(each.tool, catalog.tools)}"]
        for name in inspect.signature(each.function).parameters:
            if inputs and name not in known and not any(shape.free for shape in inputs):
                texts.append(f"`{each.tool}` has no argument `{name}`.{did_you_mean(name, known)}")
        yield from (problem_at(each.function, catalog.source.folder, text) for text in texts)
