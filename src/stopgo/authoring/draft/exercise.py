"""Finds the parts of a draft that its examples never ran: routes, declarations and rules."""

from collections.abc import Iterator, Sequence

from stopgo.authoring.draft.declarations import Declared
from stopgo.authoring.draft.draft import TESTS
from stopgo.authoring.draft.dry_run import Example, TriedRoute
from stopgo.core.rules import Rule
from stopgo.office.settings import field_of
from stopgo.policy.config import Config
from stopgo.policy.office.shapes import fields_of_action
from stopgo.policy.problems import Problem

_HOW_TO_RUN = {
    "forms": "Add one that sends it.",
    "actions": "Add one that calls its tool.",
    "records": "Add one that edits or names a row under a rule or a contract, or take the record out.",
}


def idle_routes(routes: Sequence[TriedRoute], examples: Sequence[Example]) -> Iterator[Problem]:
    ran = {number for each in examples for number in each.routes}
    for route in (route for route in routes if route.number not in ran):
        fix = "Add one with its `tool` or `edit`, and the files and lookups that it reads. `action` skips the routes."
        yield Problem(
            route.place.file, route.place.line, f"The route `{route.name}` gave nothing in any example. {fix}"
        )


def idle_declarations(declared: Declared, examples: Sequence[Example]) -> Iterator[Problem]:
    actions = {name for each in examples for name in each.actions}
    ran = actions | _records_behind(actions, declared.config)
    for table, name in declared.added:
        if table in _HOW_TO_RUN and name not in ran:
            yield declared.toml.problem((table, name), f"No example ran `{table}.{name}`. {_HOW_TO_RUN[table]}")


def _records_behind(actions: set[str], config: Config) -> set[str]:
    """The records that these actions have as facts, directly or through links."""
    fields = [field for name in actions for field in fields_of_action(config, name).values()]
    found: set[str] = set()
    while fields:
        field = fields.pop()
        kind = field.record or (field.collect or "").partition(".")[0]
        if kind and kind not in found:
            found.add(kind)
            fields += map(field_of, config.records[kind].fields.values())
    return found


def untested(rules: Sequence[Rule], config: Config, examples: Sequence[Example]) -> Iterator[Problem]:
    """The rules of one form or sign-off count together, since its own examples need not repeat stopgo's tests."""
    groups: dict[str, list[Rule]] = {}
    for rule in rules:
        owner = rule.id.rpartition(".")[0]
        is_shared = rule.is_declared and (owner in config.forms or owner in config.signoffs)
        groups.setdefault(owner if is_shared else rule.id, []).append(rule)
    for name, group in groups.items():
        ids = {rule.id for rule in group}
        tools = {each.tool for each in examples if ids & each.judged.sure}
        # A call with bad input reaches no rule, and so shows nothing.
        spared = [
            each for each in examples if each.tool in tools and not {*ids, "stopgo:bad-input"} & {*each.judged.fired}
        ]
        if name in config.forms and group[0].is_declared:
            spared = [each for each in spared if name in each.actions]
        place = (group[0].file, group[0].line) if group[0].is_declared else (TESTS, 1)
        if not tools:
            yield Problem(*place, f"No example is stopped by `{name}` on known facts. Add one.")
        elif any(rule.tree["conditions"] for rule in group) and not spared:
            yield Problem(*place, f"No example of the same tool gets past `{name}`. Add the nearest that should.")
