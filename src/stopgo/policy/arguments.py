"""Which of a tool's arguments the policy reads. Only those are checked against the tool's schema.

A server may accept more than its schema says, such as "12" for a number. That is its own business,
unless a rule, a route or a total depends on the value.
"""

import inspect
from collections.abc import Iterator, Sequence

from stopgo.core.context import Wanted, wanted_by
from stopgo.core.rules import Use
from stopgo.core.shapes import Path
from stopgo.facts.routes import Trigger
from stopgo.policy.catalog import Catalog
from stopgo.policy.declarations import Route
from stopgo.policy.tools import matches

_ALL_ARGUMENTS: Path = ()


def arguments_read(catalog: Catalog, tool: str, routes: Sequence[tuple[Route, Trigger]]) -> Wanted:
    """The arguments as a tree of names, in which None stands for everything below that name."""
    paths = [*_read_by_routes(catalog, tool, routes), *_read_from_history(catalog, tool)]
    return wanted_by([*_read_by_rules(catalog, tool), *(Use(path, "value") for path in paths)])


def _read_by_rules(catalog: Catalog, tool: str) -> Iterator[Use]:
    for rule in catalog.rules_for(tool):
        if rule.observed:  # Nothing in an observed rule may change a verdict.
            continue
        for use in rule.needs:
            if use.path[:1] in ((), ("input",), ("length",)):
                yield Use(use.path[1:], use.how)


def _read_by_routes(catalog: Catalog, tool: str, routes: Sequence[tuple[Route, Trigger]]) -> Iterator[Path]:
    settings = catalog.settings_for(tool)
    if settings.sql:
        yield (settings.sql if isinstance(settings.sql, str) else settings.sql.argument,)
    for name in (settings.shell, settings.file, *(settings.destination or ()), *(settings.target or ())):
        if name:
            yield (name.partition(".")[0],)
    for route, trigger in routes:
        if route.is_builtin:  # A built-in route checks the types of what it reads.
            continue
        if "call" in route.parameters or trigger.watches:
            yield _ALL_ARGUMENTS
        yield from ((name,) for name in route.arguments_read(trigger))
    for postcondition in catalog.postconditions_for(tool):
        yield from ((name,) for name in inspect.signature(postcondition.function).parameters)


def _read_from_history(catalog: Catalog, tool: str) -> Iterator[Path]:
    """The arguments of this call that later calls will read, for a total, a prerequisite or a duty."""
    for kind in catalog.actions.values():
        for running in kind.running.values():
            if running.after == tool:
                yield from ((name,) for name in running.by)
        for duty in kind.unmatched.values():
            if duty.each == tool:
                yield from ((name,) for name in (*duty.by, *duty.when))
            if duty.needs == tool:
                yield from ((name,) for name in (*duty.by.values(), *duty.where))
    if any(matches(pattern, tool) for pattern in catalog.history_subjects - catalog.actions.keys()):
        yield _ALL_ARGUMENTS
