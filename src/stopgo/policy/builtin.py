"""Adds Exec, ReadFile, WriteFile and Fetch, with their routes, to a policy that speaks of them."""

import inspect
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from stopgo.core.rules import Rule
from stopgo.core.values import Call
from stopgo.facts.routes import Trigger
from stopgo.facts.system import tools
from stopgo.facts.system.actions import ACTIONS, SystemAction
from stopgo.facts.system.brokered import brokered
from stopgo.facts.system.files import Files
from stopgo.facts.world import World
from stopgo.policy.config import Config
from stopgo.policy.declarations import Declarations, Route, action_type
from stopgo.policy.tools import BROKER_REQUEST
from stopgo.policy.validation import entities_in

_GIVES = {
    "shell": "Exec ReadFile WriteFile Fetch",
    "powershell": "Exec",
    "read": "ReadFile",
    "read_many": "ReadFile",
    "search": "ReadFile",
    "listing": "ReadFile",
    "write": "WriteFile",
    "patch": "WriteFile",
    "staged": "WriteFile",
    "fetch": "Fetch ReadFile",
    "broker": "Fetch",
    "fetch_from_prompt": "Fetch ReadFile",
}


def with_builtins(
    declared: Declarations, rules: Sequence[Rule], config: Config, locked: Collection[str]
) -> Declarations:
    """They load together, so that a policy which lists the programs it permits does not overlook a redirect."""
    own = {name for name, kind in declared.actions.items() if kind.cls not in ACTIONS}
    available = {cls.__name__: cls for cls in ACTIONS if cls.__name__ not in {*own, *locked}}
    named = {*declared.actions, *(name for route in declared.routes for name in route.gives)}
    # A rule that reads `context.input` speaks of a tool, even if that is called Fetch.
    for rule in rules:
        if not any(use.path[:1] == ("input",) for use in rule.uses):
            named |= {name for kind, name in entities_in(rule) if kind == "Action"}
    readers: list[tuple[str, tools.Reader, list[str]]] = [("broker", brokered, [BROKER_REQUEST])]
    if not named.isdisjoint(available):
        readers += _tool_readers(config)
    elif config.broker.grants_any and "Fetch" in available:
        available = {"Fetch": available["Fetch"]}
    else:
        return declared
    routes = (_route(name, reader, names, available) for name, reader, names in readers)
    return replace(
        declared,
        actions={**declared.actions, **{name: action_type(cls) for name, cls in available.items()}},
        routes=(*declared.routes, *(route for route in routes if route.gives)),
    )


def _tool_readers(config: Config) -> list[tuple[str, tools.Reader, list[str]]]:
    shells = {name: settings.shell for name, settings in config.tools.items() if settings.shell}
    readers: list[tuple[str, tools.Reader, list[str]]] = [
        (reader.__name__, reader, [name for name in names if name not in shells])
        for reader, names in tools.READERS.items()
    ]
    return readers + [("shell", partial(tools.shell, key=key), [name]) for name, key in shells.items()]


def _route(name: str, reader: tools.Reader, tool_names: list[str], available: Collection[str]) -> Route:
    gives = tuple(action for action in _GIVES[name].split() if action in available)

    def function(call: Call, world: World) -> Iterator[SystemAction]:
        return (action for action in reader(call.arguments, Files(world.place)) if type(action).__name__ in gives)

    function.__name__ = f"stopgo:{name}"
    triggers = tuple(Trigger(tool, {}, {}) for tool in tool_names)
    return Route(function, triggers, inspect.signature(function).parameters, frozenset(), gives, unwraps=False)
