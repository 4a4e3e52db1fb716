"""Adds the services, routes and settings of `[mappings]` to a policy."""

import dataclasses
import importlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec.structs import asdict, replace

from stopgo.core.errors import did_you_mean
from stopgo.core.values import Call
from stopgo.facts.declared import collecting
from stopgo.facts.messages.mapped import offering
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Message
from stopgo.facts.routes import Trigger
from stopgo.facts.world import World
from stopgo.policy.config import Config, Lookup, ToolSettings, settings_of
from stopgo.policy.declarations import Declarations, Route, action_type, read_declarations
from stopgo.policy.folder import Folder
from stopgo.policy.mappings.mapping import Arguments, ServerMapping, Setup
from stopgo.policy.problems import Problem, raise_any
from stopgo.policy.toml import TomlFile
from stopgo.policy.tools import DEFAULT_SERVER

MAPPINGS = {
    "handbook/mail": "handbook_mail",
    "handbook/slack": "handbook_slack",
    "handbook/jira": "handbook_jira",
    "handbook/calendar": "handbook_calendar",
    "korotovsky/slack-mcp-server": "slack",
    "taylorwilsdon/google_workspace_mcp": "google",
    "Softeria/ms-365-mcp-server": "microsoft",
    "sooperset/mcp-atlassian": "atlassian",
}
"""The module of each mapping. Only those that a policy names are imported."""


def build(name: str, setup: Setup) -> ServerMapping:
    module = importlib.import_module(f"{__package__}.{MAPPINGS[name]}")
    with collecting():  # Drops the routes that a service declares, since their tools have no prefix yet.
        mapping: ServerMapping = module.mapping(setup)
    return mapping


def read_with_mappings(folder: Folder, toml: TomlFile, config: Config) -> tuple[Config, Declarations]:
    raise_any(list(_check_names(toml, config)))
    setup = Setup(config.directory.agent, config.zone)
    services: dict[str, list[Service]] = {}
    routes: list[Route] = []
    mapped_tools = {}
    dispatchers = {}
    for server, name in config.mappings.items():
        mapping = build(name, setup)
        prefix = "" if server == DEFAULT_SERVER else f"{server}__"
        services[server] = [service.on_server(prefix, mapping.default_account) for service in mapping.services]
        routes += [_sending_route(name, service) for service in services[server]]
        routes += [_wrapper_route(name, prefix, tool, unwrap) for tool, unwrap in mapping.wrappers.items()]
        config = _with_settings(config, mapping, prefix)
        sending = [tool for service in mapping.services for tool in service.tools]
        named = [*sending, *mapping.lookups, *mapping.reads, *mapping.tools, *mapping.wrappers]
        mapped_tools[server] = frozenset(prefix + tool for tool in named)
        if mapping.dispatcher:
            dispatchers[prefix] = prefix + mapping.dispatcher
    with offering(services):
        declared = read_declarations(folder)
    raise_any(list(_check_python(toml, declared, services)))
    return config, dataclasses.replace(
        declared,
        actions={**declared.actions, Message.__name__: action_type(Message)},
        routes=(*routes, *declared.routes),
        services=(*(service for each in services.values() for service in each), *declared.services),
        mapped_tools=mapped_tools,
        dispatchers=dispatchers,
    )


def _check_names(toml: TomlFile, config: Config) -> Iterator[Problem]:
    for server, name in config.mappings.items():
        if name not in MAPPINGS:
            fix = did_you_mean(name, MAPPINGS) or f" The mappings are {', '.join(MAPPINGS)}."
            yield toml.problem(("mappings", server), f"There is no mapping `{name}`.{fix}")


def _check_python(toml: TomlFile, declared: Declarations, services: dict[str, list[Service]]) -> Iterator[Problem]:
    own = declared.actions.get(Message.__name__)
    by_hand = {tool for service in declared.services for tool in service.tools}
    for server, mapped in services.items():
        if own and own.cls is not Message:
            yield toml.problem(("mappings", server), "The policy has its own action `Message`. Rename that one.")
        if twice := by_hand.intersection(tool for service in mapped for tool in service.tools):
            text = f"The policy's Python maps `{min(twice)}` too, so each message would count twice. Keep one."
            yield toml.problem(("mappings", server), text)


def _with_settings(config: Config, mapping: ServerMapping, prefix: str) -> Config:
    """Add the mapping's settings, except where the policy gives one, by the tool's name or by a pattern."""
    lookups = dict(config.lookups)
    for tool in mapping.lookups:
        lookup = lookups.get(prefix + tool, Lookup())
        if lookup.side_effect is None:
            lookup = replace(lookup, side_effect=tool in mapping.side_effects)
        lookups[prefix + tool] = lookup
    reads = [tool for tool in (*mapping.reads, *mapping.lookups) if tool not in mapping.side_effects]
    brought = dict(mapping.tools)
    for tool in reads:
        if not lookups.get(prefix + tool, Lookup()).side_effect:
            brought[tool] = replace(brought.get(tool, ToolSettings()), read_only=True)
    tools = dict(config.tools)
    for tool, settings in brought.items():
        given = asdict(settings_of(config, prefix + tool))
        added = {key: value for key, value in asdict(settings).items() if value is not None and given[key] is None}
        if added:
            tools[prefix + tool] = replace(tools.get(prefix + tool, ToolSettings()), **added)
    return replace(config, lookups=lookups, tools=tools)


def _sending_route(name: str, service: Service) -> Route:
    def function(call: Call, world: World) -> Message | None:
        return service.message(call, world) if service.sends(call) else None

    return _route(name, function, service.tools, gives=(Message.__name__,))


def _wrapper_route(name: str, prefix: str, tool: str, unwrap: Callable[[Arguments], list[Call]]) -> Route:
    def function(call: Call) -> list[Call]:
        return [Call(prefix + inner.tool, inner.arguments) for inner in unwrap(call.arguments)]

    return _route(name, function, [prefix + tool], gives=())


def _route(name: str, function: Callable[..., Any], tools: Iterable[str], gives: tuple[str, ...]) -> Route:
    function.__name__ = name
    triggers = tuple(Trigger(tool, {}, {}) for tool in tools)
    return Route(function, triggers, inspect.signature(function).parameters, frozenset(), gives, unwraps=not gives)
