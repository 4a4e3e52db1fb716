"""Adds `Sql` to a policy in which a tool has the `sql` setting, with a route that reads that argument."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, get_args

from msgspec.structs import asdict

from stopgo.core.errors import Unknown, did_you_mean
from stopgo.core.jsonschema import shape_of
from stopgo.core.values import Call
from stopgo.facts.actions import Missing, action
from stopgo.facts.declared import collecting
from stopgo.facts.routes import Trigger
from stopgo.parsers.sql.effects import Effect, Kind
from stopgo.parsers.sql.lexer import MAX_STATEMENTS
from stopgo.policy.config import Config, settings_of
from stopgo.policy.declarations import Declarations, Route, action_type
from stopgo.policy.problems import Problem, raise_any
from stopgo.policy.sql_settings import Dialect, SqlSettings
from stopgo.policy.toml import TomlFile
from stopgo.policy.tools import Tool

# Collected separately, so that the policy that first imports this module does not seem to declare it.
with collecting():

    @action
    class Sql:
        """One thing that a statement does. Its fields are public API: docs/sql.md describes each."""

        tool: str
        understood: bool
        kind: Kind
        tables: set[str]
        written: set[str]
        columns: set[str]
        assigned: set[str]
        star: bool
        has_where: bool
        keys: set[str]
        functions: set[str]


def with_sql(declared: Declarations, config: Config, toml: TomlFile, locked: Mapping[str, Tool]) -> Declarations:
    patterns = [pattern for pattern, settings in config.tools.items() if settings.sql is not None]
    place = ("tools", patterns[0], "sql")
    if find_spec("sqlglot") is None:
        raise_any([toml.problem(place, '`sql` needs an extra. In the checkout, run: pip install ".[sql]"')])
    if "Sql" in {*declared.actions, *locked}:
        raise_any([toml.problem(place, "`sql` gives the action `Sql`, and the policy has its own. Rename that.")])
    raise_any(list(_check_arguments(config, toml, locked)))

    def statements(call: Call) -> Iterator[Sql]:
        if settings := _sql_of(config, call.tool):
            for effect in _effects(call.arguments.get(settings.argument), settings):
                yield _as_action(call.tool, effect)

    statements.__name__ = "stopgo:sql"
    triggers = tuple(Trigger(pattern, {}, {}) for pattern in patterns)
    route = Route(statements, triggers, inspect.signature(statements).parameters, frozenset(), ("Sql",), unwraps=False)
    return replace(declared, actions={**declared.actions, "Sql": action_type(Sql)}, routes=(*declared.routes, route))


def _sql_of(config: Config, tool: str) -> SqlSettings | None:
    given = settings_of(config, tool).sql
    return SqlSettings(given) if isinstance(given, str) else given


def _check_arguments(config: Config, toml: TomlFile, locked: Mapping[str, Tool]) -> Iterator[Problem]:
    for name, tool in locked.items():
        settings = _sql_of(config, name)
        if settings is None or settings.argument in (fields := shape_of(tool.schema).fields):
            continue
        given = settings_of(config, name).sql
        pattern = next(pattern for pattern, each in config.tools.items() if each.sql is given)
        fix = did_you_mean(settings.argument, fields)
        yield toml.problem(("tools", pattern, "sql"), f"`{name}` has no argument `{settings.argument}`.{fix}")


def _effects(value: Any, settings: SqlSettings) -> list[Effect]:
    from stopgo.parsers.sql.statements import effects_of  # Late, since sqlglot is slow to import.

    texts = value if isinstance(value, list) else [value]
    if not texts or not all(isinstance(text, str) for text in texts):
        return [Effect(doubt=f"the argument `{settings.argument}` is not text")]
    if len(texts) > MAX_STATEMENTS:
        return [Effect(doubt=f"there are over {MAX_STATEMENTS} statements")]
    dialects = (settings.dialect,) if settings.dialect else get_args(Dialect)
    found: list[Effect] = []
    for text in texts:
        earlier: set[Effect] = set()
        for dialect in dialects:
            effects = effects_of(text, dialect, settings.schema, settings.functions)
            found += [effect for effect in effects if effect not in earlier]
            earlier.update(effects)
    return found


def _as_action(tool: str, effect: Effect) -> Sql:
    facts = asdict(effect)
    unknown = Missing(Unknown(facts.pop("doubt")))
    for name, value in facts.items():
        if value is None:
            facts[name] = unknown
        elif isinstance(value, frozenset):
            facts[name] = sorted(value)
    return Sql(tool=tool, **facts)
