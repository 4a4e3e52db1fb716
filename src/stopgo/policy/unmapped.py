"""Tools that no route maps to the built-in actions. Their paths and commands are judged all the same."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from stopgo.core.shapes import Shape
from stopgo.facts.routes import Trigger
from stopgo.policy.declarations import Route
from stopgo.policy.host_tools import OPENS_NO_FILE
from stopgo.policy.tools import METHODS
from stopgo.policy.validation import entities_in

if TYPE_CHECKING:
    from stopgo.policy.compiled import Policy

_NAME = "unmapped"
_BUILT_IN = ("Exec", "ReadFile", "WriteFile", "Fetch")


def unmapped_routes(policy: "Policy", tool: str, own: Sequence[tuple[Route, Trigger]]) -> list[tuple[Route, Trigger]]:
    """The route that guesses, if the policy has rules on the built-in actions and none of `own` maps the tool."""
    gives = _ruled_on(policy)
    if policy.is_staged(tool):  # What it writes is judged when it has been seen.
        gives = [name for name in gives if name != "WriteFile"]
    if not gives or tool in METHODS or (tool in OPENS_NO_FILE and tool not in policy.tools):
        return []
    if any(_maps(route, trigger) for route, trigger in own):
        return []
    # Imported late, so that a policy without the built-in actions does not pay for them.
    from stopgo.coding.actions.unmapped import Unmapped
    from stopgo.policy.builtin import route_of

    read_only = policy.settings_for(tool).read_only
    if read_only is None and tool in policy.tools:
        read_only = policy.tools[tool].read_only
    route = route_of(_NAME, Unmapped(tool, read_only, policy.input_of(tool).fields), [tool], gives)
    return [(route, route.triggers[0])]


def is_guess(route: Route) -> bool:
    return route.name == f"stopgo:{_NAME}"


def unmapped_arguments(policy: "Policy", tool: str) -> list[str]:
    """The paths and commands in a tool's schema of which stopgo can only guess the use."""
    if policy.is_hidden(tool) or not any(is_guess(route) for route, _ in policy.routes_for(tool)):
        return []
    from stopgo.coding.actions.effects import FILESYSTEM_PATHS, FILESYSTEM_SERVER, own_name

    found, server = paths_and_commands(policy, tool), policy.config.servers.get(policy.server_of(tool))
    is_known = own_name(tool) in FILESYSTEM_SERVER and FILESYSTEM_PATHS.issuperset(found)
    return [] if is_known or (server and server.builtin) else found


def paths_and_commands(policy: "Policy", tool: str) -> list[str]:
    from stopgo.coding.actions.arguments import kind_of
    from stopgo.coding.actions.effects import is_about_files

    kinds = {"command", "path", "patch", *["maybe path"] * is_about_files(tool)}
    return sorted({name for name in _text_fields(policy.input_of(tool)) if kind_of(name, tool) in kinds})


def _text_fields(shape: Shape, name: str = "") -> Iterator[str]:
    if name and shape.kind in ("string", "any"):
        yield name
    for inner in (*shape.options, *filter(None, [shape.item])):
        yield from _text_fields(inner, name)
    for key, field in shape.fields.items():
        yield from _text_fields(field, key)


def _ruled_on(policy: "Policy") -> list[str]:
    loaded = [name for name in _BUILT_IN if name in policy.actions]
    loaded = [name for name in loaded if policy.actions[name].cls.__module__.startswith("stopgo.")]
    if len(loaded) < 2:  # The broker loads Fetch alone.
        return []
    named = {name for rule in policy.source.rules for kind, name in entities_in(rule) if kind == "Action"}
    return [name for name in loaded if name in named]


def _maps(route: Route, trigger: Trigger) -> bool:
    """A route that `matching` narrows leaves the other calls unread."""
    return not trigger.matching and (route.unwraps or not set(route.gives).isdisjoint(_BUILT_IN))
