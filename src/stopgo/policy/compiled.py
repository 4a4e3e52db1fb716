"""A policy, checked against the tools and ready to judge."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from stopgo.core.context import relaxed
from stopgo.core.evaluator import RuleEvaluator
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.values import Action, Call
from stopgo.facts.content import TOOL_INPUT
from stopgo.facts.duties import FINISH
from stopgo.facts.routes import Trigger
from stopgo.policy.arguments import arguments_read
from stopgo.policy.catalog import Catalog
from stopgo.policy.checks.duties import check_duties
from stopgo.policy.checks.tool_names import check_tool_names
from stopgo.policy.declarations import Route
from stopgo.policy.history import history_subjects
from stopgo.policy.problems import raise_any
from stopgo.policy.source import Source
from stopgo.policy.tools import DEFAULT_SERVER, METHODS, Tool, matches
from stopgo.policy.unmapped import unmapped_routes
from stopgo.policy.validation import check_rules


class Policy(Catalog):
    """A catalog that has passed every check, with the evaluator and the routes of each tool. Raises `PolicyError`."""

    def __init__(
        self,
        source: Source,
        offer: Mapping[str, Tool] | None = None,
        functions: Mapping[str, Tool] | None = None,
        down: Collection[str] = (),
    ) -> None:
        super().__init__(source, offer, functions, down)
        self.rule_by_id = {rule.id: rule for rule in source.rules}
        self.digest = source.folder.digest
        self.evaluator_for = lru_cache(maxsize=4096)(self._evaluator_for)
        self.routes_for = lru_cache(maxsize=4096)(self._routes_for)
        self.needs_outcome_of = lru_cache(maxsize=4096)(self._needs_outcome_of)
        self._check()

    def judged_input(self, call: Call) -> dict[str, Any]:
        """The arguments as rules see them, with defaults. Raises Mismatch if one that is read does not fit."""
        shape = self.input_of(call.tool)
        try:
            judged: dict[str, Any] = conform(shape, call.arguments)
        except Mismatch:
            if self.is_function(call.tool) or call.tool in METHODS:
                raise
            wanted = arguments_read(self, call.tool, self.routes_for(call.tool))
            judged = conform(relaxed(shape, wanted), call.arguments)
        return judged

    def actions_of(self, tool: str) -> list[str]:
        """The actions that a call of the tool can carry, apart from those of calls that it wraps."""
        routed = [name for route, _ in self.routes_for(tool) for name in route.gives]
        return [tool, *routed, *([TOOL_INPUT] if TOOL_INPUT in self.content else [])]

    def is_shared(self, actions: Sequence[Action]) -> bool:
        """Whether any of the actions counts toward a total or a prerequisite that spans runs."""
        return any(matches(name, action.name) for name in self._shared_subjects for action in actions)

    @cached_property
    def _shared_subjects(self) -> frozenset[str]:
        counted = {
            running.after or name
            for name, kind in self.actions.items()
            for running in kind.running.values()
            if running.window.across != "run"
        }
        return history_subjects(self.source.folder, across_runs=True) | counted

    def _evaluator_for(self, action: str) -> RuleEvaluator:
        private = self.actions[action].private if action in self.actions else frozenset()
        return RuleEvaluator(
            action, self.context_of(action), self.rules_for(action), private, needs_permit=self.needs_permit(action)
        )

    def _routes_for(self, tool: str) -> list[tuple[Route, Trigger]]:
        routes = self.source.declared.routes
        pairs = [(route, trigger) for route in routes for trigger in route.triggers]
        found = [(route, trigger) for route, trigger in pairs if not trigger.on_action and matches(trigger.tool, tool)]
        found += unmapped_routes(self, tool, found)
        # Routes on actions come last, since they take what the others give.
        given = {name for route, _ in found for name in route.gives}
        return found + [(route, trigger) for route, trigger in pairs if trigger.on_action and trigger.tool in given]

    def _needs_outcome_of(self, tool: str) -> bool:
        """Whether a ceiling, a prerequisite, a duty or a label can depend on how a call of the tool ended."""
        if self.tracks_origins or self.content or self.routes_for(tool) or self.postconditions_for(tool):
            return True
        asked = set(self.history_subjects)
        for kind in self.actions.values():
            asked |= {running.after for running in kind.running.values() if running.after}
            asked |= {name for duty in kind.unmatched.values() for name in (duty.each, duty.needs)}
        return FINISH in self.actions or any(matches(pattern, tool) for pattern in asked)

    def _check(self) -> None:
        company = self.source.declared.company
        starts = [each.condition for own in company.starts.values() for each in own] if company else []
        rules = (*self.source.rules, *starts)
        entities = {
            "Action": self.contexts,
            "Principal": self.config.principals or None,
            "Role": self.config.roles,
            "Server": {*self.config.servers, *(tool.server for tool in self.tools.values()), DEFAULT_SERVER},
        }
        raise_any([*check_rules(rules, self.contexts, entities), *check_tool_names(self), *check_duties(self)])
        redacts = any("redact" in rule.tree.get("annotations", ()) for rule in rules)
        if self.content or self.config.patterns or self.source.declared.classifiers or redacts:
            # Imported late, so that a policy without rules on content does not load the detectors.
            from stopgo.policy.checks.content import check_content

            raise_any(check_content(self))
