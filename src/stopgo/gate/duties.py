"""Judges a run's duties: the rules on `Finish`, and the steps of its procedures. An error leaves a duty open."""

import logging
import time

from msgspec.structs import replace

from stopgo.core.errors import Unknown
from stopgo.core.values import Action, Call, Reason, Verdict
from stopgo.facts.duties import FINISH, FINISH_CALL
from stopgo.gate.deadline import within
from stopgo.gate.fact_source import FactSource
from stopgo.gate.routing import Routing, blank_actions
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import DEFAULT_SERVER
from stopgo.report.duties import Owed, derived_fact
from stopgo.report.trail import Trail

log = logging.getLogger("stopgo")


def judge_duties(policy: Policy, fact_source: FactSource, trail: Trail, text: str) -> Owed:
    if FINISH not in policy.actions:
        return Owed()
    seconds = fact_source.deadline - time.monotonic() + 1
    try:
        return within(seconds, lambda: _judge(policy, fact_source, trail, text), ("duties", policy.digest))
    except Exception as error:
        log.warning("The duties could not be judged: %r", error)
        return Owed(reasons=[gate_duty("The duties could not be judged.")])


def _judge(policy: Policy, fact_source: FactSource, trail: Trail, text: str) -> Owed:
    actions, reasons = _gather(policy, fact_source, trail, text)
    owed = Owed()
    if policy.config.procedures:
        from stopgo.gate.procedures.owed import Procedures

        owed = Procedures(policy, fact_source, trail).owed()
    owed.reasons += reasons
    principal = policy.source.principal(fact_source.principal, fact_source.roles)
    for action in actions:
        stops, would = policy.evaluator_for(FINISH).decide(principal, action, fact_source.task, fact_source.at)
        owed.reasons += stops
        owed.observed += would
    owed.actions += actions
    return owed


def _gather(policy: Policy, fact_source: FactSource, trail: Trail, text: str) -> tuple[list[Action], list[Reason]]:
    """The `Finish` actions with their facts, and the reasons that routing them gave."""
    kind = policy.actions[FINISH]
    routing = Routing(policy, fact_source, lambda tool: True)
    if own := routing.admit(Call(FINISH_CALL, {"report": text})):
        routing.follow(own)
    routes = [route for route, _ in policy.routes_for(FINISH_CALL) if FINISH in route.gives]
    actions = [action for action in routing.actions if action.name == FINISH]
    if not actions:
        actions = blank_actions(policy, routes[0], DEFAULT_SERVER) if routes else [Action(FINISH, DEFAULT_SERVER)]
    facts, unknown = {}, {}
    paths = [use.path for rule in policy.rules_for(FINISH) for use in rule.uses]
    read = {path[1] if path[0] == "length" else path[0] for path in paths if path}
    for name in sorted(kind.derived & read):
        try:
            facts[name] = derived_fact(kind, name, trail)
        except Unknown as error:
            unknown[name] = str(error)
    return [
        replace(
            action,
            facts=action.facts | facts,
            unknown={name: why for name, why in action.unknown.items() if name not in kind.derived} | unknown,
        )
        for action in actions
        if action.name == FINISH
    ], routing.reasons


def gate_duty(detail: str) -> Reason:
    """An open duty that the gate itself raises."""
    return Reason("stopgo:report", Verdict.DENY, FINISH, detail)
