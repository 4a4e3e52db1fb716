"""Checks the tools and arguments that settings and routes name. A misspelt one would guard nothing."""

from collections.abc import Iterable, Iterator, Sequence

from stopgo.core.errors import did_you_mean
from stopgo.facts.routes import Trigger
from stopgo.office.settings import field_of, listed
from stopgo.policy.catalog import Catalog
from stopgo.policy.declarations import Route
from stopgo.policy.problems import Problem
from stopgo.policy.python import problem_at
from stopgo.policy.tools import METHODS, names_matching


def check_tool_names(catalog: Catalog) -> Iterator[Problem]:
    if catalog.typed:
        yield from _check_sensitive_arguments(catalog)
        yield from _check_settings(catalog)
        yield from _check_python(catalog)
        yield from _check_mappings(catalog)
        yield from _check_declared(catalog)


def _check_sensitive_arguments(catalog: Catalog) -> Iterator[Problem]:
    """A misspelt `destination`, `target` or `file` would leave the real argument unwatched."""
    for pattern, settings in catalog.config.tools.items():
        inputs = [catalog.input_of(name) for name in names_matching(pattern, catalog.tools)]
        if not inputs or any(shape.free for shape in inputs):
            continue
        known = {name for shape in inputs for name in shape.fields}
        named = {"destination": settings.destination, "target": settings.target, "file": [settings.file]}
        for setting, names in named.items():
            for name in names or ():
                if name and name.split(".")[0] not in known:
                    text = f"`{pattern}` has no argument `{name}`.{did_you_mean(name, known)}"
                    yield catalog.source.toml.problem(("tools", pattern, setting), text)


def _check_settings(catalog: Catalog) -> Iterator[Problem]:
    config = catalog.config
    toml = catalog.source.toml
    for pattern in config.tools:
        if not names_matching(pattern, catalog.inputs) and pattern not in catalog.mapped_tools:
            yield toml.problem(("tools", pattern), _no_tool(catalog, pattern))
    if config.review.audit:
        for pattern in config.review.audit_tools:
            if not names_matching(pattern, catalog.tools):
                yield toml.problem(("review", "audit_tools"), _no_tool(catalog, pattern))
    for name, authorizer in config.authorizers.items():
        for pattern in authorizer.tools:
            if not names_matching(pattern, catalog.contexts):
                yield toml.problem(("authorizers", name, "tools"), _no_tool(catalog, pattern))
    for name, lookup in config.lookups.items():
        if name not in catalog.tools:
            if name not in catalog.mapped_tools:
                yield toml.problem(("lookups", name), _no_tool(catalog, name))
        elif catalog.tools[name].read_only is False and not (
            lookup.side_effect or catalog.settings_for(name).read_only
        ):
            fix = "Set side_effect = true if a lookup may do that, or read_only = true under [tools]."
            yield toml.problem(("lookups", name), f"The server says that `{name}` writes. {fix}")
    for name in config.former_names.keys() - catalog.actions.keys() - catalog.inputs.keys():
        suggestion = did_you_mean(name, [*catalog.actions, *catalog.tools])
        yield toml.problem(("former_names", name), f"There is no tool or action `{name}`.{suggestion}")


def _check_python(catalog: Catalog) -> Iterator[Problem]:
    declared = catalog.source.declared
    folder = catalog.source.folder
    for name in catalog.actions.keys() & catalog.tools.keys():
        message = f"A tool is also named `{name}`. Rename the action."
        table = next((each for each in ("actions", "forms", "records") if name in getattr(catalog.config, each)), None)
        if table is None:
            yield problem_at(catalog.actions[name].cls, folder, message)
        else:
            yield catalog.source.toml.problem((table, name), message)
    for test in declared.success_tests:
        if not names_matching(test.tool, catalog.tools):
            yield problem_at(test.function, folder, _no_tool(catalog, test.tool))
    for route in (route for route in declared.routes if not route.name.startswith("stopgo:actions.")):
        for trigger in route.triggers:
            yield from (problem_at(route.function, folder, text) for text in _check_trigger(catalog, route, trigger))


def _check_trigger(catalog: Catalog, route: Route, trigger: Trigger) -> Iterator[str]:
    if trigger.on_action:
        kind = catalog.actions.get(trigger.tool)
        if kind is None or not kind.cls.__module__.startswith("stopgo.coding."):
            yield f"The policy's own `{trigger.tool}` takes the place of the built-in one. Rename it."
        return
    inputs = [catalog.input_of(name) for name in names_matching(trigger.tool, catalog.inputs)]
    if not inputs:
        if trigger.tool not in catalog.mapped_tools:
            yield _no_tool(catalog, trigger.tool)
    elif not trigger.watches and not any(shape.free for shape in inputs):
        known = {name for shape in inputs for name in shape.fields}
        if any(other.watches for other in route.triggers):
            known |= {"file", "row"}
        for name in route.arguments_read(trigger):
            if name not in known:
                yield f"`{trigger.tool}` has no argument `{name}`.{did_you_mean(name, known)}"


def _check_mappings(catalog: Catalog) -> Iterator[Problem]:
    """A server may switch some of its tools off. If it lists none of them, it is another server."""
    for server, tools in catalog.source.declared.mapped_tools.items():
        if tools.isdisjoint(catalog.tools):
            name = catalog.config.mappings[server]
            text = f"No tool of the mapping `{name}` is listed, such as `{min(tools)}`. Check both names on this line."
            yield catalog.source.toml.problem(("mappings", server), text)


def _check_declared(catalog: Catalog) -> Iterator[Problem]:
    """The tools and arguments that `[actions]`, `[forms]` and `[records]` name."""
    config, toml = catalog.config, catalog.source.toml
    for name, action in config.actions.items():
        paths = [path for field in map(field_of, action.fields.values()) for path in field.own_sources]
        arguments = {path.partition(".")[0] for path in (*paths, *listed(action.each))}
        arguments -= {"each"} if action.each else set()
        for text in _check_arguments(catalog, listed(action.tools), arguments):
            yield toml.problem(("actions", name), text)
    for name, form in config.forms.items():
        yield from (
            toml.problem(("forms", name, "tools"), text) for text in _check_arguments(catalog, listed(form.tools))
        )
    for name, record in config.records.items():
        if record.lookup and record.lookup in catalog.tools:
            for text in _check_arguments(catalog, [record.lookup], record.arguments or listed(record.key)):
                yield toml.problem(("records", name), text)


def _check_arguments(catalog: Catalog, patterns: Sequence[str], arguments: Iterable[str] = ()) -> Iterator[str]:
    """Each pattern must match a tool, and some tool must have each argument."""
    inputs = []
    for pattern in patterns:
        found = [catalog.input_of(name) for name in names_matching(pattern, catalog.inputs)]
        if not found:
            yield _no_tool(catalog, pattern)
        inputs += found
    known = {name for shape in inputs for name in shape.fields}
    if inputs and not any(shape.free for shape in inputs):
        for name in sorted(set(arguments) - known):
            yield f"`{patterns[0]}` has no argument `{name}`.{did_you_mean(name, known)}"


def _no_tool(catalog: Catalog, name: str) -> str:
    return f"There is no tool `{name}`.{did_you_mean(name, catalog.tools.keys() - METHODS.keys())}"
