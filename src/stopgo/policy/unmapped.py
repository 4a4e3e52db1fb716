"""The fallback route for tools that nothing maps to the built-in actions, so that their paths are judged anyway.

`stopgo.coding` is imported inside the functions, so that a policy without the built-in actions does not load it.
"""

import re
from collections.abc import Iterator, Sequence

from stopgo.core.shapes import Shape
from stopgo.facts.routes import Trigger
from stopgo.policy.catalog import Catalog
from stopgo.policy.declarations import Route
from stopgo.policy.host_tools import OPENS_NO_FILE
from stopgo.policy.tools import METHODS
from stopgo.policy.validation import actions_named

_NAME = "unmapped"
_MAIL_FOLDER = re.compile(r"(?i)(?:(?:source|target|destination|parent|new|from|to|mail)_?)?folders?(?:_?names?)?")
_SAVES = re.compile(r"(?i)download|export|import|save|upload")
"""A tool of a mail server whose folder may be on the disk."""
_BUILT_IN = ("Exec", "ReadFile", "WriteFile", "Fetch")


def unmapped_routes(catalog: Catalog, tool: str, own: Sequence[tuple[Route, Trigger]]) -> list[tuple[Route, Trigger]]:
    """The route that guesses, if the policy has rules on the built-in actions and none of `own` maps the tool."""
    gives = _ruled_on(catalog)
    if catalog.is_staged(tool):  # What it writes is judged later, from the staged changes.
        gives = [name for name in gives if name != "WriteFile"]
    if not gives or tool in METHODS or (tool in OPENS_NO_FILE and tool not in catalog.tools):
        return []
    if any(_maps(route, trigger) for route, trigger in own):
        return []
    from stopgo.coding.calls.unmapped import Unmapped
    from stopgo.policy.builtin import route_of

    read_only = catalog.settings_for(tool).read_only
    if read_only is None and tool in catalog.tools:
        read_only = catalog.tools[tool].read_only
    senders = (service for service in catalog.source.declared.services if tool in service.tools)
    attached = next((service.file_arguments(tool) for service in senders), None)
    reader = Unmapped(tool, read_only, catalog.input_of(tool).fields, attached)
    route = route_of(_NAME, reader, [tool], gives, catalog.config)
    return [(route, route.triggers[0])]


def is_guess(route: Route) -> bool:
    return route.name == f"stopgo:{_NAME}"


def guessed_arguments(catalog: Catalog, tool: str) -> list[str]:
    """The paths and commands of an unmapped tool whose use stopgo can only guess."""
    from stopgo.coding.calls.effects import FILESYSTEM_PATHS, FILESYSTEM_SERVER, own_name

    found = paths_and_commands(catalog, tool)
    server = catalog.config.servers.get(catalog.server_of(tool))
    is_known = own_name(tool) in FILESYSTEM_SERVER and FILESYSTEM_PATHS.issuperset(found)
    if is_known or (server and server.builtin):
        return []
    mail_tools = (service.tools[0] for service in catalog.source.declared.services if service.medium == "mail")
    if server and catalog.server_of(tool) in map(catalog.server_of, mail_tools) and not _SAVES.search(own_name(tool)):
        return [name for name in found if not _MAIL_FOLDER.fullmatch(name)]
    return found


def paths_and_commands(catalog: Catalog, tool: str) -> list[str]:
    from stopgo.coding.calls.arguments import kind_of
    from stopgo.coding.calls.effects import is_about_files

    kinds = {"command", "path", "patch"}
    if is_about_files(tool):
        kinds.add("maybe path")
    return sorted({name for name in _text_fields(catalog.input_of(tool)) if kind_of(name, tool) in kinds})


def _text_fields(shape: Shape, name: str = "") -> Iterator[str]:
    if name and shape.kind in ("string", "any"):
        yield name
    for inner in (*shape.options, *filter(None, [shape.item])):
        yield from _text_fields(inner, name)
    for key, field in shape.fields.items():
        yield from _text_fields(field, key)


def _ruled_on(catalog: Catalog) -> list[str]:
    """The built-in actions that some rule or route names."""
    loaded = [name for name in _BUILT_IN if name in catalog.actions]
    loaded = [name for name in loaded if catalog.actions[name].cls.__module__.startswith("stopgo.")]
    if len(loaded) < 2:  # The broker loads Fetch alone.
        return []
    named = actions_named(catalog.source.rules)
    named |= {trigger.tool for route in catalog.source.declared.routes for trigger in route.triggers}
    return [name for name in loaded if name in named]


def _maps(route: Route, trigger: Trigger) -> bool:
    """Whether the route maps every call of its tool. One with `matching` leaves the other calls unread."""
    return not trigger.matching and (route.unwraps or not set(route.gives).isdisjoint(_BUILT_IN))
