"""A policy, checked against the tools and ready to judge."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any

from stopgo.core.context import relaxed
from stopgo.core.errors import did_you_mean
from stopgo.core.evaluator import RuleEvaluator
from stopgo.core.jsonschema import shape_of
from stopgo.core.rules import Rule
from stopgo.core.shapes import Mismatch, Shape, conform
from stopgo.core.values import Call
from stopgo.facts.duties import FINISH, Postcondition
from stopgo.facts.routes import Trigger
from stopgo.policy.arguments import arguments_read, history_subjects
from stopgo.policy.config import settings_of
from stopgo.policy.declarations import Route
from stopgo.policy.finish import check_duties, is_duty
from stopgo.policy.host_tools import HOST_TOOLS
from stopgo.policy.problems import Problem, raise_any
from stopgo.policy.python import problem_at
from stopgo.policy.schema import context_shape
from stopgo.policy.source import Source
from stopgo.policy.tools import DEFAULT_SERVER, METHODS, Tool, matches, names_matching, server_of
from stopgo.policy.unmapped import unmapped_routes
from stopgo.policy.validation import check_rules, entities_in

_ANY_TOOL = "*"
"""Stands for the tools that no rule names, when there is no list of tools."""


class Policy:
    """Tool types come from the lock, else from what the servers `offer`; and from guarded `functions`.

    With none of these, they come from the rules alone. So do those of the servers that are `down`, and have
    never listed theirs.
    """

    def __init__(
        self,
        source: Source,
        offer: Mapping[str, Tool] | None = None,
        functions: Mapping[str, Tool] | None = None,
        down: Collection[str] = (),
    ) -> None:
        self.source = source
        self.config = source.config
        self.actions = source.declared.actions
        self.content = source.declared.content
        self.rule_by_id = {rule.id: rule for rule in source.rules}
        self.digest = source.folder.digest
        self.tracks_origins = any(
            each.trusted or each.confidential or each.destination or each.target or each.file
            for each in self.config.tools.values()
        )
        listed = source.lock if source.lock is not None else offer
        self.typed = listed is not None or bool(functions)
        stand_ins = _stand_ins(source, down) if down and source.lock is None else {}
        self.tools = {**stand_ins, **(listed or {}), **(functions or {}), **METHODS}
        self._inputs = {name: shape_of(tool.schema) for name, tool in self.tools.items()}
        named = {name for rule in source.rules for kind, name in entities_in(rule) if kind == "Action"}
        if self.typed:
            self._inputs = {name: shape_of(schema) for name, schema in HOST_TOOLS.items()} | self._inputs
        assumed = named & HOST_TOOLS.keys() if self.typed else {*named, _ANY_TOOL}
        triggers = {trigger.tool for route in source.declared.routes for trigger in route.triggers}
        self._named = {*self.tools, *({*named, *triggers} - HOST_TOOLS.keys())} - self.actions.keys() - METHODS.keys()
        self.needs_types = not self.typed and bool(
            self._named or any(use.path[:1] == ("input",) for rule in source.rules for use in rule.uses)
        )
        """It speaks of tools, and there is no list to check that against."""
        self.contexts = {name: self._context(name) for name in sorted({*self.tools, *self.actions, *assumed})}
        self.evaluator_for = lru_cache(maxsize=4096)(self._evaluator_for)
        self.routes_for = lru_cache(maxsize=4096)(self._routes_for)
        self.settings_for = lru_cache(maxsize=4096)(partial(settings_of, self.config))
        servers = {*self.config.servers, *(tool.server for tool in self.tools.values()), DEFAULT_SERVER}
        names = {
            "Action": self.contexts,
            "Principal": self.config.principals or None,
            "Role": self.config.roles,
            "Server": servers,
        }
        raise_any([*check_rules(source.rules, self.contexts, names), *self._check_tool_names(), *check_duties(self)])
        redacts = any("redact" in rule.tree.get("annotations", ()) for rule in source.rules)
        if self.content or self.config.patterns or source.declared.classifiers or redacts:
            from stopgo.policy.content import check_content

            raise_any(list(check_content(self)))

    def knows(self, tool: str, *, from_hook: bool = False) -> bool:
        """A hook also brings tools that no list could hold, so only a configured server's must be listed."""
        unlisted = not self.typed or (from_hook and server_of(tool, self.config.servers) == DEFAULT_SERVER)
        return tool not in self.actions and (tool in self._inputs or unlisted)

    def name_in_host(self, name: str) -> str:
        """The policy's name for what a coding host calls `mcp__server__tool`. Any other name is itself."""
        server, _, tool = name.removeprefix("mcp__").partition("__")
        return self.name_of(server, tool) if name.startswith("mcp__") and tool and name not in self._named else name

    def name_of(self, server: str, tool: str) -> str:
        """The policy's name for a tool that a host has from the MCP server that it calls `server`."""
        full = f"{server}__{tool}"
        if server in self.config.servers or full in self._named:
            return full
        # The host's server may be a gateway, whose names are already the policy's.
        is_ours = tool in self._named or server_of(tool, self.config.servers) != DEFAULT_SERVER
        return tool if is_ours else full

    def is_hidden(self, tool: str) -> bool:
        return tool in self.config.lookups and self.config.lookups[tool].hidden

    def input_of(self, tool: str) -> Shape:
        return self._inputs.get(tool) or Shape("record", free=True)

    def judged_input(self, call: Call) -> dict[str, Any]:
        """The arguments as rules see them, with defaults. Raises Mismatch if one that is read does not fit."""
        shape = self.input_of(call.tool)
        try:
            judged: dict[str, Any] = conform(shape, call.arguments)
        except Mismatch:
            if self.is_function(call.tool) or call.tool in METHODS:
                raise
            judged = conform(relaxed(shape, arguments_read(self, call.tool)), call.arguments)
        return judged

    def is_function(self, tool: str) -> bool:
        """A Python function has no server to check its arguments, and its defaults are surely its own."""
        return tool in self.tools and self.tools[tool].is_function

    @cached_property
    def history_subjects(self) -> frozenset[str]:
        return history_subjects(self.source.folder)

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
        if action == FINISH and FINISH in self.actions:  # A rule on every action is about calls, and is no duty.
            return [rule for rule in self.source.rules if is_duty(rule)]
        if action in self.content:
            return [rule for rule in self.source.rules if rule.forbids and action in (rule.actions or ())]
        return [rule for rule in self.source.rules if rule.covers(action)]

    def facts_read(self, action: str) -> set[str]:
        """The facts of `ToolInput` or `ToolResult` that some rule reads."""
        if action not in self.content:
            return set()
        paths, facts = [use.path for rule in self.rules_for(action) for use in rule.uses], self.actions[action].hints
        return {fact for fact in facts if any(path in ((), ("length",)) or fact in path[:2] for path in paths)}

    def postconditions_for(self, tool: str) -> list[Postcondition]:
        declared = self.source.declared.postconditions
        return [each for each in declared if matches(each.tool, tool)] if declared else []

    def needs_permit(self, action: str) -> bool:
        return action not in self.content and not (action == FINISH and FINISH in self.actions)

    def context_of(self, action: str) -> Shape:
        return self.contexts.get(action) or self._context(action)

    def _context(self, name: str) -> Shape:
        facts = self.actions[name].shape.fields if name in self.actions else {"input": self.input_of(name)}
        return context_shape(facts, self.source.task, self.rules_for(name))

    def _evaluator_for(self, action: str) -> RuleEvaluator:
        private = self.actions[action].private if action in self.actions else frozenset()
        return RuleEvaluator(
            action, self.context_of(action), self.rules_for(action), private, needs_permit=self.needs_permit(action)
        )

    def _routes_for(self, tool: str) -> list[tuple[Route, Trigger]]:
        routes = self.source.declared.routes
        found = [(route, trigger) for route in routes for trigger in route.triggers if matches(trigger.tool, tool)]
        return found + unmapped_routes(self, tool, found)

    def _check_tool_names(self) -> Iterator[Problem]:
        if not self.typed:
            return
        toml, folder = self.source.toml, self.source.folder
        if self.tracks_origins:
            from stopgo.policy.flows import check_arguments

            yield from check_arguments(self)
        for name in self.actions.keys() & self.tools.keys():
            yield problem_at(self.actions[name].cls, folder, f"A tool is also named `{name}`. Rename the action.")
        for pattern in self.config.tools:
            if not names_matching(pattern, self._inputs):
                yield toml.problem(("tools", pattern), self._no_tool(pattern))
        for pattern in self.config.review.audit_tools if self.config.review.audit else ():
            if not names_matching(pattern, self.tools):
                yield toml.problem(("review", "audit_tools"), self._no_tool(pattern))
        for name, lookup in self.config.lookups.items():
            if name not in self.tools:
                yield toml.problem(("lookups", name), self._no_tool(name))
            elif (
                not lookup.side_effect and self.tools[name].read_only is False and not self.settings_for(name).read_only
            ):
                fix = "Set side_effect = true if a lookup may do that, or read_only = true under [tools]."
                yield toml.problem(("lookups", name), f"The server says that `{name}` writes. {fix}")
        for name in self.config.former_names.keys() - self.actions.keys() - self._inputs.keys():
            known = [*self.actions, *self.tools]
            yield toml.problem(
                ("former_names", name), f"There is no tool or action `{name}`.{did_you_mean(name, known)}"
            )
        for test in self.source.declared.success_tests:
            if not names_matching(test.tool, self.tools):
                yield problem_at(test.function, folder, self._no_tool(test.tool))
        for route in self.source.declared.routes:
            for trigger in route.triggers:
                yield from (problem_at(route.function, folder, text) for text in self._check_trigger(route, trigger))

    def _check_trigger(self, route: Route, trigger: Trigger) -> Iterator[str]:
        inputs = [self.input_of(name) for name in names_matching(trigger.tool, self._inputs)]
        if not inputs:
            yield self._no_tool(trigger.tool)
        elif not trigger.watches and not any(shape.free for shape in inputs):
            known = {name for shape in inputs for name in shape.fields}
            known |= {"file", "row"} if any(other.watches for other in route.triggers) else set()
            for name in route.arguments_read(trigger):
                if name not in known:
                    yield f"`{trigger.tool}` has no argument `{name}`.{did_you_mean(name, known)}"

    def _no_tool(self, name: str) -> str:
        return f"There is no tool `{name}`.{did_you_mean(name, self.tools.keys() - METHODS.keys())}"


def _stand_ins(source: Source, servers: Collection[str]) -> dict[str, Tool]:
    """Each tool of these servers that the policy names, untyped. No real tool has its digest, so none can run."""
    declared, config = source.declared, source.config
    names = {name for rule in source.rules for kind, name in entities_in(rule) if kind == "Action"}
    names |= {trigger.tool for route in declared.routes for trigger in route.triggers}
    names |= {each.tool for each in declared.success_tests} | {each.tool for each in declared.postconditions}
    names |= {*config.tools, *config.lookups, *config.review.audit_tools, *config.report.phrases, *config.former_names}
    names |= history_subjects(source.folder)
    for kind in declared.actions.values():
        names |= {running.after for running in kind.running.values() if running.after}
        names |= {name for duty in kind.unmatched.values() for name in (duty.each, duty.needs)}
    # A pattern such as `*__search` may be meant for any of them.
    names |= {server + name[1:] for name in names if name.startswith("*__") for server in servers}
    found = {name: server_of(name, servers) for name in names}
    untyped = {"type": "object"}
    return {name: Tool(server, "", None, untyped) for name, server in found.items() if server != DEFAULT_SERVER}
