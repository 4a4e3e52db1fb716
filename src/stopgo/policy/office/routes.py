"""Adds the declared actions to a policy, with the routes that give them."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from stopgo.core.context import Wanted, wanted_by
from stopgo.core.errors import Unclear, did_you_mean
from stopgo.core.rules import Expr, Rule, Use, condition, operator, path_of, walk
from stopgo.core.values import Action, Call
from stopgo.facts.actions import Running
from stopgo.facts.messages.service import Service
from stopgo.facts.routes import COMMIT, Trigger
from stopgo.facts.windows import Window
from stopgo.facts.world import World
from stopgo.office.calendar import Calendar
from stopgo.office.calls import call_actions
from stopgo.office.company import Company, StartRule, Systems
from stopgo.office.facts import ActionBuilder
from stopgo.office.mentions import naming_actions
from stopgo.office.outgoing import SEND, Outgoing
from stopgo.office.settings import Field, ProcedureSettings, field_of, listed
from stopgo.policy.config import Config
from stopgo.policy.declarations import OFFICE_MODULE, ActionType, Declarations, Route
from stopgo.policy.office.rules import start_rules
from stopgo.policy.office.shapes import VERBS, action_names, fields_of_action, shape_of_action
from stopgo.policy.problems import Problem, raise_any
from stopgo.policy.toml import TomlFile
from stopgo.policy.validation import actions_named

_COMPARISONS = ("==", "!=", "contains", "containsAny", "containsAll")

Reader = Callable[[ActionBuilder, Call], Iterable[Action | Unclear]]


def with_office(declared: Declarations, rules: Sequence[Rule], config: Config, toml: TomlFile) -> Declarations:
    names = [name for name in action_names(config) if name != SEND or SEND not in declared.actions]
    raise_any(
        [*_clashes(names, declared, config, toml), *_without_services(declared, config, toml), *_lookups(config, toml)]
    )
    # A form or a declared action is always given, since a duty or a total may count it.
    starts = {name: start_rules(config, toml, name) for name in config.procedures}
    every_start = [start for own in starts.values() for start in own]
    rules = [*rules, *(start.condition for start in every_start)]
    calls = [name for each in config.procedures.values() for step in each.steps.values() for name in listed(step.call)]
    given = {*config.forms, *config.actions, *actions_named(rules), *calls}.intersection(names)
    company = Company(
        config.records,
        config.actions,
        config.forms,
        config.signoffs,
        config.holds,
        config.recipients,
        config.procedures,
        starts,
        config.directory,
        Calendar(config.calendar),
        config.zone,
        declared.services,
        {name: _wanted(config, name, rules, every_start) for name in given},
        _spellings(rule for rule in rules if not rule.observed and given & (rule.actions or set())),
    )
    actions = {name: _action_type(config, name, company.wanted.get(name, {})) for name in names}
    routes = [route for route in _routes(company) if route.gives and route.triggers]
    return dataclasses.replace(
        declared, actions={**declared.actions, **actions}, routes=(*declared.routes, *routes), company=company
    )


def _clashes(names: Collection[str], declared: Declarations, config: Config, toml: TomlFile) -> Iterator[Problem]:
    for name in declared.actions.keys() & set(names):
        table = next(each for each in ("records", "forms", "actions") if name in getattr(config, each))
        yield toml.problem((table, name), f"The policy's Python also has an action `{name}`. Rename one.")


def _without_services(declared: Declarations, config: Config, toml: TomlFile) -> Iterator[Problem]:
    holds = {name: hold for name, hold in config.holds.items() if hold.starts}
    tables: dict[str, Mapping[str, object]] = {
        "forms": config.forms,
        "signoffs": config.signoffs,
        "holds": holds,
        "recipients": config.recipients,
        "procedures": {name: each for name, each in config.procedures.items() if _needs_messages(each)},
    }
    fix = 'Name the mail or chat server under [mappings], such as slack = "korotovsky/slack-mcp-server".'
    for table, entries in tables.items():
        if entries and not declared.services:
            yield toml.problem((table, next(iter(entries))), f"No server's messages can be seen. {fix}")


def _needs_messages(procedure: ProcedureSettings) -> bool:
    return any(start.is_item for start in procedure.starts) or any(step.to for step in procedure.steps.values())


def _lookups(config: Config, toml: TomlFile) -> Iterator[Problem]:
    """Checked here, since a mapping brings lookups of its own."""
    for name, record in config.records.items():
        if record.lookup and record.lookup not in config.lookups:
            fix = f"Add [lookups.{record.lookup}].{did_you_mean(record.lookup, config.lookups)}"
            yield toml.problem(("records", name, "lookup"), f"`{record.lookup}` is not declared as a lookup. {fix}")


def _wanted(config: Config, name: str, rules: Sequence[Rule], starts: Sequence[StartRule]) -> Wanted:
    # The end of the run must be able to tell which record an action that starts a procedure was about.
    uses = [Use((*start.path.split("."), "key"), "value") for start in starts if start.path and start.action == name]
    for rule in (rule for rule in rules if rule.covers(name)):
        for use in rule.needs:
            uses.append(Use(use.path[1:] if use.path[:1] == ("length",) else use.path, use.how))
    # An action's own values are always recorded, so that totals and duties can count by them.
    uses += [Use((each,), "value") for each, field in fields_of_action(config, name).items() if not field.record]
    if name in config.forms:  # Also without `once`, so that adding it later finds each earlier message placed.
        uses.append(Use(("identity",), "value"))
    return wanted_by(uses)


def _spellings(rules: Iterable[Rule]) -> dict[str, list[str]]:
    """By a field's name, the texts that rules compare it with."""
    found: dict[str, dict[str, None]] = {}
    for node in (node for rule in rules for node in walk(condition(rule.tree))):
        name, body = operator(node)
        for one, other in (("left", "right"), ("right", "left")) if name in _COMPARISONS else ():
            if path := path_of(body[one]):
                found.setdefault(path[-1], {}).update(dict.fromkeys(_texts(body[other])))
    return {name: list(texts) for name, texts in found.items() if texts}


def _texts(expression: Expr) -> list[str]:
    values = (item.get("Value") for item in expression.get("Set", [expression]))
    return [value for value in values if isinstance(value, str)]


def _action_type(config: Config, name: str, wanted: Wanted) -> ActionType:
    shape, fields = shape_of_action(config, name, wanted), fields_of_action(config, name)
    running = {each: _running(field) for each, field in fields.items() if field.is_running}
    if name in config.forms and (form := config.forms[name]).once:
        running["times"] = Running(None, ("identity",), Window(timedelta(form.days) if form.days else None))
    private = {
        each for each, field in fields.items() if field.record and _leads_to_private(config, field.record, set())
    }
    cls = type(name, (), {"__module__": OFFICE_MODULE})
    hints: Mapping[str, Any] = dict.fromkeys(shape.fields, Any)
    return ActionType(cls, shape, frozenset(private), running, hints, {}, frozenset())


def _running(field: Field) -> Running:
    across = field.across or ("run" if field.after else "all")
    window = Window(timedelta(field.days) if field.days else None, field.per, across)
    return Running(field.total, tuple(listed(field.by)), window, field.after)


def _leads_to_private(config: Config, kind: str, seen: set[str]) -> bool:
    record = config.records[kind]
    seen.add(kind)
    links = {each.record for each in map(field_of, record.fields.values()) if each.record} - seen
    return record.private or any(_leads_to_private(config, link, seen) for link in links)


def _routes(company: Company) -> Iterator[Route]:
    touches = [name for kind in company.records for name in naming_actions(kind)]
    for service in company.services:
        reader = partial(_of_message, service)
        yield _route(company, "messages", reader, service.tools, [*company.forms, *touches, SEND])
    rows = [f"{kind}.{verb}" for kind in company.records for verb in VERBS]
    yield _route(company, "records", _of_changes, [COMMIT], [*rows, *touches])
    for name, action in company.actions.items():
        links = [each.record for each in map(field_of, action.fields.values()) if each.record]
        yield _route(company, f"actions.{name}", partial(_of_call, name), listed(action.tools), [name, *links])


def _of_message(service: Service, builder: ActionBuilder, call: Call) -> Iterator[Action | Unclear]:
    """If this raised Unclear, an approved message would count as every form, for every record, from then on."""
    try:
        if service.sends(call):
            yield from Outgoing(builder, service, call).actions()
    except Unclear as error:
        yield error


def _of_changes(builder: ActionBuilder, call: Call) -> Iterable[Action | Unclear]:
    from stopgo.office.changes import Changes  # Late, since it loads the readers of tables.

    return Changes(builder, call.arguments.get("changes") or []).actions()


def _of_call(name: str, builder: ActionBuilder, call: Call) -> Iterable[Action]:
    return call_actions(builder, name, call)


def _route(company: Company, name: str, reader: Reader, tools: Iterable[str], gives: Iterable[str]) -> Route:
    def function(call: Call, world: World) -> list[Action | Unclear]:
        return list(reader(ActionBuilder(Systems(company, world)), call))

    function.__name__ = f"stopgo:{name}"
    triggers = tuple(Trigger(tool, {}, {}) for tool in tools)
    given = tuple(each for each in dict.fromkeys(gives) if each in company.wanted)
    return Route(function, triggers, inspect.signature(function).parameters, frozenset(), given, unwraps=False)
