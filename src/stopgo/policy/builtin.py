"""Adds Exec, ReadFile, WriteFile and Fetch, with their routes, to a policy that names one of them."""

import inspect
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from stopgo.coding.actions.files import Files
from stopgo.coding.actions.types import ACTIONS, SystemAction
from stopgo.coding.calls import tools
from stopgo.coding.calls.brokered import brokered
from stopgo.core.jsonschema import shape_of
from stopgo.core.rules import Rule
from stopgo.core.values import Call
from stopgo.facts.routes import Trigger
from stopgo.facts.world import World
from stopgo.policy.config import Config
from stopgo.policy.declarations import Declarations, Route, action_type
from stopgo.policy.host_tools import RESOURCE_TOOLS
from stopgo.policy.tools import BROKER_REQUEST, Tool
from stopgo.policy.validation import actions_named

_ALL = "Exec ReadFile WriteFile Fetch"
_ROUTES: dict[tools.Reader, tuple[str, str]] = {
    tools.shell: ("shell", _ALL),
    tools.monitor: ("shell", _ALL),
    tools.gemini_shell: ("shell", _ALL),
    tools.exit_worktree: ("shell", _ALL),
    tools.powershell: ("powershell", "Exec"),
    tools.read: ("read", "ReadFile"),
    tools.gemini_read: ("read", "ReadFile"),
    tools.read_many: ("read_many", "ReadFile"),
    tools.search: ("search", "ReadFile"),
    tools.listing: ("listing", "ReadFile"),
    tools.resource: ("resource", "ReadFile"),
    tools.upload: ("upload", "ReadFile WriteFile"),
    tools.write: ("write", "WriteFile"),
    tools.gemini_write: ("write", "WriteFile"),
    tools.gemini_replace: ("write", "WriteFile"),
    tools.patch: ("patch", "WriteFile"),
    tools.staged: ("staged", "WriteFile"),
    tools.fetch: ("fetch", "Fetch ReadFile"),
    tools.fetch_from_prompt: ("fetch_from_prompt", "Fetch ReadFile"),
}
"""The name of each reader's route, which the ledger keeps, and the actions that it gives."""
_READ_RESOURCE = "resources/read"


def with_builtins(
    declared: Declarations, rules: Sequence[Rule], config: Config, lock: Mapping[str, Tool] | tuple[()]
) -> Declarations:
    """Add all four if any is named, so that a policy which lists permitted programs also judges their redirects."""
    locked = dict(lock)
    own = {name for name, kind in declared.actions.items() if kind.cls not in ACTIONS}
    available = {cls.__name__: cls for cls in ACTIONS if cls.__name__ not in {*own, *locked}}
    named = {*declared.actions, *(name for route in declared.routes for name in route.gives)}
    named |= {trigger.tool for route in declared.routes for trigger in route.triggers if trigger.on_action}
    # A rule that reads `context.input` is about a tool, even if that tool is called Fetch.
    for rule in rules:
        if not any(use.path[:1] == ("input",) for use in rule.uses):
            named |= actions_named([rule])
    if _READ_RESOURCE in actions_named(rules):
        declared = replace(declared, routes=(*declared.routes, _resource_route(locked)))
    routes = []
    if not named.isdisjoint(available):
        routes = list(_tool_routes(config, locked, available))
    elif config.broker.grants_any and "Fetch" in available:
        available = {"Fetch": available["Fetch"]}
    else:
        return declared
    routes.insert(0, route_of("broker", brokered, [BROKER_REQUEST], ["Fetch"] if "Fetch" in available else [], config))
    return replace(
        declared,
        actions={**declared.actions, **{name: action_type(cls) for name, cls in available.items()}},
        routes=(*declared.routes, *(route for route in routes if route.gives)),
    )


def route_of(name: str, reader: tools.Reader, tool_names: Iterable[str], gives: Sequence[str], config: Config) -> Route:
    """A built-in route that runs `reader` for these tools, and keeps the actions that `gives` names."""

    def function(call: Call, world: World) -> Iterator[SystemAction]:
        actions = reader(call.arguments, Files(world.place, config.coding))
        return (action for action in actions if type(action).__name__ in gives)

    function.__name__ = f"stopgo:{name}"
    triggers = tuple(Trigger(tool, {}, {}) for tool in tool_names)
    return Route(function, triggers, inspect.signature(function).parameters, frozenset(), tuple(gives), unwraps=False)


def _tool_routes(config: Config, locked: Mapping[str, Tool], available: Collection[str]) -> Iterator[Route]:
    def given(actions: str) -> list[str]:
        return [action for action in actions.split() if action in available]

    shells = {name: settings.shell for name, settings in config.tools.items() if settings.shell}
    for reader, names in tools.READERS.items():
        name, actions = _ROUTES[reader]
        yield route_of(name, reader, [tool for tool in names if tool not in shells], given(actions), config)
    for tool, key in shells.items():
        listed = shape_of(locked[tool].schema).fields if tool in locked else ()
        yield route_of("shell", partial(tools.named_shell, key=key, listed=listed), [tool], given(_ALL), config)


def _resource_route(locked: Collection[str]) -> Route:
    """Unwrap a host's own tool for reading resources, so that rules on `resources/read` apply to it too."""

    def function(call: Call, world: World) -> Call:
        uri = call.arguments.get("uri")
        # Gemini puts the server's name and a colon before the URI.
        if isinstance(uri, str) and world.place.host == "gemini":
            uri = uri.partition(":")[2]
        return Call(_READ_RESOURCE, {"uri": uri})

    function.__name__ = "stopgo:resource"
    triggers = tuple(Trigger(tool, {}, {}) for tool in RESOURCE_TOOLS if tool not in locked)
    return Route(function, triggers, inspect.signature(function).parameters, frozenset(), (), unwraps=True)
