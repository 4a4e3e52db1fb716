"""Gathers the facts of one call. Routes run here, with no lock held and with a deadline."""

import time
from collections.abc import Sequence
from typing import Any

from stopgo.core import jsonio
from stopgo.core.values import Action, Call, Decision, Reason, Verdict
from stopgo.facts.world import World
from stopgo.gate.deadline import Overdue, within
from stopgo.gate.fact_source import FactSource, Moved
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import CallRequest, RunContext
from stopgo.gate.routing import Routing, blank_actions
from stopgo.ledger.calls import CallRecord
from stopgo.ledger.store import Ledger
from stopgo.policy.authorizers import covering
from stopgo.policy.compiled import Policy

__all__ = ["Gatherer", "Moved", "Routing", "unrouted"]


class Gatherer:
    """Gathers a call's actions, and does so again if the history changes. Each lookup is made only once."""

    def __init__(
        self, live: LivePolicy, policy: Policy, ledger: Ledger, run_context: RunContext, request: CallRequest
    ) -> None:
        self.source = FactSource(policy, ledger, run_context, request.laptop_facts)
        self._live = live
        self._policy = policy
        self._run_context = run_context
        self._request = request

    def gather(self, call: Call, obstacle: Reason | None) -> Routing:
        """With an `obstacle` the call cannot run whatever its facts are, so none is fetched."""
        self.source.forget_history()
        if obstacle is None:
            routing = self._route(call, self.source)
            self._ask_authorizers(routing)
            return routing
        routing = self._routing(self.source)
        routing.reasons.append(obstacle)
        return routing

    def needs_server(self, routing: Routing, proposed: Decision) -> bool:
        """On a laptop: whether the call needs a person or an authorizer, or reads or adds to a shared total."""
        is_denied = proposed.verdict is Verdict.DENY
        if self._request.ran or (is_denied and any(each.verdict is Verdict.DENY for each in routing.reasons)):
            return False
        if proposed.verdict is Verdict.DEFER or self.source.has_read_other_runs:
            return True
        is_asked_about = bool(covering(self._policy.config.authorizers, routing.actions))
        return not is_denied and (is_asked_about or self._policy.is_shared(routing.actions))

    def are_as_reviewed(self, call: Call, routing: Routing, reviewed: CallRecord | None) -> bool | None:
        """Whether the facts are those that the reviewer saw. None if a lookup for one of them now fails.

        The clock and the totals are not compared. A route may have derived other facts from them, so the
        routes run again with the current lookups and with the ticket's clock and totals.
        """
        if reviewed is None or reviewed.record.payload is None:
            return False
        seen = _evidence(reviewed.actions, reviewed.decision.reasons)
        if _evidence(routing.actions, routing.reasons) == seen:
            return True
        again = self._route(call, self.source.as_of(reviewed))
        if _evidence(again.actions, again.reasons) == seen:
            return True
        return None if _failed_lookups(again.actions) - _failed_lookups(reviewed.actions) else False

    def _route(self, call: Call, source: FactSource) -> Routing:
        routing = self._routing(source)
        assumed = self._request.assumed_action
        if assumed and self._run_context.recorded:
            routing.assume(assumed)
        elif (own := routing.admit(call, self._request.server)) and self._needs_facts(own):
            try:
                # Past the deadline lookups fail at once, so a route that only waited on them still returns.
                seconds = source.deadline - time.monotonic() + 1
                within(seconds, lambda: self._follow(routing, own, source), ("routes", self._policy.digest, own.name))
            except Overdue:
                late = self._routing(source)  # The abandoned thread may still write to `routing`.
                late.deny("stopgo:timeout", call.tool, "The facts took too long to get. Retry later.")
                return late
        if self._request.laptop_facts and self._request.laptop_facts.out_of_scope:
            routing.add_reasons(self._request.laptop_facts.out_of_scope)
        routing.add_content()
        return routing

    def _ask_authorizers(self, routing: Routing) -> None:
        """A laptop leaves this to its server. A call that could not be routed is denied, and has no facts to send."""
        if not self._policy.config.authorizers or self._run_context.central:
            return
        if not any(reason.verdict is Verdict.DENY for reason in routing.reasons):
            from stopgo.gate.authorizers.asking import ask_authorizers

            ask_authorizers(self._policy, self.source, self._request, routing)

    def _needs_facts(self, own: Action) -> bool:
        return bool(self._run_context.scopes or self._policy.routes_for(own.name))

    def _follow(self, routing: Routing, own: Action, source: FactSource) -> None:
        """Run the routes, and deny what they show to be outside the run's scope."""
        if not self._run_context.scopes:
            routing.follow(own)
            return
        from stopgo.gate.scope.calls import ScopeCheck, tool_breaches

        reasons = tool_breaches(self._run_context.scopes, own.name)
        # A tool outside the scope causes no lookup, unless it has run all the same and must be counted.
        if not reasons or self._request.ran:
            routing.follow(own)
            reasons = ScopeCheck(self._policy, self._run_context, World(source), routing.actions).breaches()
        routing.add_reasons(reasons)
        source.laptop.out_of_scope = reasons

    def _routing(self, source: FactSource) -> Routing:
        return Routing(self._policy, source, lambda tool: self._live.is_accepted(self._policy, tool))


def unrouted(policy: Policy, call: Call, *, ran: bool) -> list[Action]:
    """The actions of a call that reached no route. If it `ran` all the same, it may have done all that it can do."""
    server = policy.server_of(call.tool)
    routes = policy.routes_for(call.tool) if ran else []
    blank = [action for route, _ in routes for action in blank_actions(policy, route, server, unclear=True)]
    return [Action(call.tool, server, {"input": call.arguments}), *blank]


def _evidence(actions: Sequence[Action], reasons: Sequence[Reason]) -> str:
    """What a reviewer is shown: the facts, or the raw reads of a route that could not compute them."""
    shown: list[Any] = [reason.internal for reason in reasons if reason.rule == "stopgo:unclear"]
    for action in actions:
        raw = []
        if action.unclear:
            raw = [(read.source, read.value) for read in action.reads if read.kind in ("lookup", "file")]
        shown.append((action.name, action.facts, sorted(action.unknown), raw))
    return jsonio.canonical(shown)


def _failed_lookups(actions: Sequence[Action]) -> set[str]:
    return {
        jsonio.canonical([read.source, read.arguments]) for action in actions for read in action.reads if read.error
    }
