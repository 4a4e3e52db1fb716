"""What still stops a call while a whole run is only observed. Every other reason is recorded, and stops nothing."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from stopgo.core.values import Decision, Observing, Reason, strictest
from stopgo.policy.compiled import Policy
from stopgo.policy.observing import GUARDS
from stopgo.policy.tools import METHODS

_ROUTE_FAILED = ("stopgo:unclear", "stopgo:unknown", "stopgo:route-error")
NOT_ROUTED = ("stopgo:timeout", "stopgo:tool-changed", "stopgo:unknown-tool", "stopgo:bad-input")
_NOT_JUDGED = ("stopgo:error", "stopgo:report")


@dataclass(frozen=True)
class Observation:
    """How one call, result or report is observed. With neither the flag nor the setting, every reason binds."""

    policy: Policy
    by_flag: bool
    is_scoped: bool = False

    @property
    def is_total(self) -> bool:
        return self.by_flag or self.policy.source.observes_all

    @property
    def mark(self) -> Observing | None:
        """What the record says, so that its run has no clean receipt."""
        if self.by_flag:
            return "flag"
        return "settings" if self.policy.source.is_observing else None

    def applied_to(self, decision: Decision) -> Decision:
        if not self.is_total:
            return decision
        binding, lifted = self.split(decision.reasons)
        verdict = strictest(reason.verdict for reason in binding)
        return replace(decision, verdict=verdict, reasons=tuple(binding), observed=(*decision.observed, *lifted))

    def split(self, reasons: Sequence[Reason]) -> tuple[list[Reason], list[Reason]]:
        """The reasons that bind, and those that are only observed."""
        binding: list[Reason] = []
        lifted: list[Reason] = []
        for reason in reasons:
            (lifted if self.is_total and not self._binds(reason) else binding).append(reason)
        return binding, lifted

    @cached_property
    def _binding_rules(self) -> set[str]:
        enforced = {rule.id for rule in self.policy.source.rules if rule.forbids and not rule.observed}
        return enforced & GUARDS if self.by_flag else enforced

    def _binds(self, reason: Reason) -> bool:
        """A reason of stopgo's own binds unless it is named here, so a new one fails closed."""
        if not reason.rule.startswith("stopgo:"):
            return reason.rule in self._binding_rules
        if reason.rule in ("stopgo:no-permit", "stopgo:authorizer", "stopgo:authorizer-error"):
            return False
        if reason.rule == "stopgo:rule-error":
            return any(f"Rule `{rule}` " in (reason.detail or "") for rule in self._binding_rules)
        if self._is_unreadable(reason):
            return True
        if reason.rule in (*_ROUTE_FAILED, *NOT_ROUTED):
            return self.is_scoped or self._hides_a_binding_rule(reason)
        return reason.rule not in _NOT_JUDGED or self._has_a_binding_rule([reason.action])

    def _is_unreadable(self, reason: Reason) -> bool:
        if reason.rule == "stopgo:bad-input":  # With no `internal`, an argument only lacks the type that a rule reads.
            return reason.internal is not None or reason.action in METHODS
        # A tool with the name of an action would pass for that action in history.
        return reason.rule == "stopgo:unknown-tool" and reason.action in self.policy.actions

    def _hides_a_binding_rule(self, reason: Reason) -> bool:
        """Whether the facts that are missing might have fired a rule that still binds."""
        if any(route.unwraps for route, _ in self.policy.routes_for(reason.action)):
            return bool(self._binding_rules)
        if reason.rule in _ROUTE_FAILED:
            on_every_action = [rule.id for rule in self.policy.source.rules if rule.actions is None]
            return not self._binding_rules.isdisjoint([*reason.unchecked, *on_every_action])
        return self._has_a_binding_rule(self.policy.actions_of(reason.action))

    def _has_a_binding_rule(self, actions: Sequence[str]) -> bool:
        return any(rule.id in self._binding_rules for action in actions for rule in self.policy.rules_for(action))
