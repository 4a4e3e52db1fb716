"""The tools and actions that a policy can judge, with the type, the settings and the rules of each."""

from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache, partial

from stopgo.core.jsonschema import shape_of
from stopgo.core.rules import Rule
from stopgo.core.shapes import Shape
from stopgo.facts.duties import Postcondition, is_finish
from stopgo.office.settings import listed
from stopgo.policy.config import settings_of
from stopgo.policy.finish import is_duty
from stopgo.policy.history import history_subjects
from stopgo.policy.host_tools import HOST_TOOLS
from stopgo.policy.schema import context_shape
from stopgo.policy.source import Source
from stopgo.policy.tools import DEFAULT_SERVER, METHODS, Tool, matches, server_of
from stopgo.policy.validation import actions_named

_ANY_TOOL = "*"
"""Stands for the tools that no rule names, when there is no list of tools."""


class Catalog:
    """A policy's source joined with its tools, before any check. `Policy` adds the checks and the evaluators.

    The tools come from the lock or, without one, from what the servers `offer`. Guarded `functions` are added.
    With none of these, types are inferred from the rules alone. The same goes for a server that is `down` and has
    never listed its tools.
    """

    def __init__(
        self,
        source: Source,
        offer: Mapping[str, Tool] | None,
        functions: Mapping[str, Tool] | None,
        down: Collection[str],
    ) -> None:
        self.source = source
        self.config = source.config
        self.actions = source.declared.actions
        self.content = source.declared.content
        self.settings_for = lru_cache(maxsize=4096)(partial(settings_of, self.config))
        self.tracks_origins = any(
            each.trusted or each.confidential or each.destination or each.target or each.file
            for each in self.config.tools.values()
        )

        listed = source.lock if source.lock is not None else offer
        self.typed = listed is not None or bool(functions)
        """Whether there is a list of tools."""
        placeholders = _placeholders(source, down) if down and source.lock is None else {}
        self.tools = {**placeholders, **(listed or {}), **(functions or {}), **METHODS}
        self.inputs = {name: shape_of(tool.schema) for name, tool in self.tools.items()}
        """The type of each tool's arguments. If there is a list of tools, the coding hosts' own are here too."""
        if self.typed:
            self.inputs = {name: shape_of(schema) for name, schema in HOST_TOOLS.items()} | self.inputs

        in_rules = actions_named(source.rules)
        in_routes = {trigger.tool for route in source.declared.routes for trigger in route.triggers}
        own_tools = self.tools.keys() | ((in_rules | in_routes) - HOST_TOOLS.keys())
        self._own_tools = own_tools - self.actions.keys() - METHODS.keys()
        reads_input = any(use.path[:1] == ("input",) for rule in source.rules for use in rule.needs)
        self.needs_types = not self.typed and (bool(self._own_tools) or reads_input)
        """The policy refers to tools, and there is no list to check them against."""

        assumed = in_rules & HOST_TOOLS.keys() if self.typed else {*in_rules, _ANY_TOOL}
        self.contexts = {name: self._context(name) for name in sorted({*self.tools, *self.actions, *assumed})}
        """The type of `context` for each tool and action."""

    def knows(self, tool: str, *, from_hook: bool = False) -> bool:
        """Whether the tool can be judged. A hook brings unlisted tools, so only a configured server's need listing."""
        may_be_unlisted = not self.typed or (from_hook and server_of(tool, self.config.servers) == DEFAULT_SERVER)
        return tool not in self.actions and (tool in self.inputs or may_be_unlisted)

    def is_dispatched(self, tool: str) -> bool:
        """Whether the tool is on a server that lists one wrapper in place of its tools."""
        dispatchers = self.source.declared.dispatchers.items()
        is_behind = any(tool.startswith(prefix) and wrapper in self.tools for prefix, wrapper in dispatchers)
        return is_behind and tool not in self.actions

    def name_in_host(self, name: str) -> str:
        """The policy's name for what a coding host calls `mcp__server__tool`. Any other name is unchanged."""
        server, _, tool = name.removeprefix("mcp__").partition("__")
        if name.startswith("mcp__") and tool and name not in self._own_tools:
            return self.name_of(server, tool)
        return name

    def name_of(self, server: str, tool: str) -> str:
        """The policy's name for a tool that a host has from the MCP server that it calls `server`."""
        full = f"{server}__{tool}"
        if server in self.config.servers or full in self._own_tools:
            return full
        # The host's server may be a gateway, whose names are already the policy's.
        is_ours = tool in self._own_tools or server_of(tool, self.config.servers) != DEFAULT_SERVER
        return tool if is_ours else full

    def is_hidden(self, tool: str) -> bool:
        return self.is_lookup_only(tool) and not self.source.observes_all

    def is_lookup_only(self, tool: str) -> bool:
        return tool in self.config.lookups and self.config.lookups[tool].hidden

    def input_of(self, tool: str) -> Shape:
        return self.inputs.get(tool) or Shape("record", free=True)

    def is_function(self, tool: str) -> bool:
        """Whether it is a guarded Python function. No server checks its arguments, and its defaults are known."""
        return tool in self.tools and self.tools[tool].is_function

    @cached_property
    def history_subjects(self) -> frozenset[str]:
        return history_subjects(self.source.folder)

    @cached_property
    def mapped_tools(self) -> frozenset[str]:
        """The tools that `[mappings]` name. A server may have switched some of them off."""
        return frozenset().union(*self.source.declared.mapped_tools.values())

    def server_of(self, tool: str) -> str:
        return self.tools[tool].server if tool in self.tools else server_of(tool, self.config.servers)

    def writes(self, tool: str) -> bool:
        """Whatever is not known to be read-only counts as writing."""
        if (declared := self.settings_for(tool).read_only) is not None:
            return not declared
        if tool in self.config.lookups:
            return bool(self.config.lookups[tool].side_effect)
        return not (tool in self.tools and self.tools[tool].read_only)

    def is_staged(self, tool: str) -> bool:
        server = self.config.servers.get(server_of(tool, self.config.servers))
        return bool(self.settings_for(tool).staged or (server and server.builtin))

    def rules_for(self, action: str) -> list[Rule]:
        if is_finish(action) and action in self.actions:  # A rule on every action is about calls, and is no duty.
            return [rule for rule in self.source.rules if is_duty(rule) and rule.covers(action)]
        if action in self.content:
            return [rule for rule in self.source.rules if rule.forbids and action in (rule.actions or ())]
        return [rule for rule in self.source.rules if rule.covers(action)]

    def facts_read(self, action: str) -> set[str]:
        """The facts of `ToolInput` or `ToolResult` that some rule reads."""
        if action not in self.content:
            return set()
        paths = [use.path for rule in self.rules_for(action) for use in rule.needs]
        facts = self.actions[action].hints
        return {fact for fact in facts if any(path in ((), ("length",)) or fact in path[:2] for path in paths)}

    def postconditions_for(self, tool: str) -> list[Postcondition]:
        declared = self.source.declared.postconditions
        return [each for each in declared if matches(each.tool, tool)] if declared else []

    def needs_permit(self, action: str) -> bool:
        return action not in self.content and not (is_finish(action) and action in self.actions)

    def context_of(self, action: str) -> Shape:
        return self.contexts.get(action) or self._context(action)

    def _context(self, name: str) -> Shape:
        facts = self.actions[name].shape.fields if name in self.actions else {"input": self.input_of(name)}
        return context_shape(facts, self.source.task, self.rules_for(name))


def _placeholders(source: Source, servers: Collection[str]) -> dict[str, Tool]:
    """An untyped entry for each tool of these servers that the policy names. Its digest is empty, so none can run."""
    declared = source.declared
    config = source.config
    names = actions_named(source.rules)
    names |= {trigger.tool for route in declared.routes for trigger in route.triggers}
    names |= {each.tool for each in declared.success_tests} | {each.tool for each in declared.postconditions}
    names |= {*config.tools, *config.lookups, *config.review.audit_tools, *config.report.phrases, *config.former_names}
    names |= {name for authorizer in config.authorizers.values() for name in authorizer.tools}
    names |= history_subjects(source.folder)
    for procedure in config.procedures.values():
        names |= {start.action for start in procedure.starts if start.action}
        names |= {name for step in procedure.steps.values() for name in listed(step.call)}
    for kind in declared.actions.values():
        names |= {running.after for running in kind.running.values() if running.after}
        names |= {name for duty in kind.unmatched.values() for name in (duty.each, duty.needs)}
    # A pattern such as `*__search` may be meant for any of them.
    names |= {server + name[1:] for name in names if name.startswith("*__") for server in servers}
    found = {name: server_of(name, servers) for name in names}
    untyped = {"type": "object"}
    return {name: Tool(server, "", None, untyped) for name, server in found.items() if server != DEFAULT_SERVER}
