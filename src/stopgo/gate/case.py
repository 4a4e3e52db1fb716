"""One call on its way to a verdict.

1. Check the brake, so that a halted run makes no lookups.
2. Gather the facts, holding no lock.
3. Decide.
4. In one transaction: check that history has not moved, check the brake again, apply tickets and grants,
   record, and reserve.
"""

import os
import time
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.plain import plain
from stopgo.core.text import visible
from stopgo.core.values import Action, Call, Decision, Principal, Reason, Verdict, strictest
from stopgo.gate.arrival import Arrival as Arrival
from stopgo.gate.brake import apply_budgets, halt_reason
from stopgo.gate.deadline import Overdue, within
from stopgo.gate.inquiry import Inquiry, Setting
from stopgo.gate.names import MAX_NAME
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.routing import Routing, blank_actions
from stopgo.ledger.locks import on_run
from stopgo.ledger.store import Evidence, Ledger
from stopgo.policy.config import DEFAULT_GROUP
from stopgo.review.release import Release, terms_for
from stopgo.review.tickets import Ticket


class Case:
    def __init__(self, live: LivePolicy, ledger: Ledger, setting: Setting, arrival: Arrival) -> None:
        self._live, self._ledger, self._setting, self._arrival = live, ledger, setting, arrival
        self._policy = live.current()
        self._id = f"c_{os.urandom(8).hex()}"
        self._call = Call(visible(str(arrival.call.tool)[:MAX_NAME]))
        self._flaw = arrival.flaw

    def decide(self) -> Decision:
        setting = self._setting
        self._flaw = self._flaw or self._copy_call()
        principal = self._policy.source.principal(setting.principal)
        inquiry = Inquiry(self._policy, self._ledger, setting)
        release = (
            Release(self._ledger, self._policy, setting.principal, [setting.task, setting.from_hook and setting.cwd])
            if setting.reviewed
            else None
        )
        while True:
            routing = self._gather(inquiry)
            routing.add_content()
            decision = self._judge(principal, inquiry, routing)
            actions = routing.actions or self._as_sent()
            ticket = release.find(decision, actions[0]) if release else None
            same = self._same_facts(ticket, routing, inquiry) if ticket and decision.verdict is Verdict.DEFER else False
            tracked = self._policy.tracks_origins
            judged = replace(decision, call=self._as_judged(actions))
            stores = tracked and decision.verdict is not Verdict.DENY and self._policy.writes(decision.call.tool)
            unvouched = inquiry.origins.unvouched(judged) if stores else []
            with self._ledger.db.transaction(on_run(setting.run), *(release.locks(decision) if release else ())):
                if self._ledger.db.concurrent and (decision.verdict is not Verdict.DENY or self._arrival.ran):
                    inquiry.hold_history(actions)
                moved = decision.verdict is not Verdict.DENY and inquiry.history_moved()
                if (release and release.ticket_moved()) or moved:
                    if time.monotonic() < inquiry.deadline:
                        continue
                    decision = self.refuse("stopgo:busy", "Other calls kept changing the totals. Retry.")
                decision = self._braked(decision)
                asks = ticket is None and self._is_for_the_hosts_prompt(decision)
                decision = release.settle(decision, actions, same) if release and not asks else decision
                # No word comes before an asked call runs, so it holds its share of each ceiling from now.
                self._record(decision, Evidence(principal, self._policy.digest, inquiry.moment, actions), runs=asks)
                if tracked and (decision.permitted or asks or self._arrival.ran):
                    inquiry.origins.hand_on(replace(decision, call=judged.call), actions, unvouched)
                if release:
                    release.follow_up(decision)
                apply_budgets(self._ledger, self._policy.config.brake, setting.run, before_call=False)
            return decision

    def refuse(self, rule: str, detail: str, internal: str | None = None) -> Decision:
        reason = Reason(rule, Verdict.DENY, self._call.tool, detail, internal=internal)
        return Decision(self._id, self._setting.run, self._call, Verdict.DENY, (reason,))

    def record_unjudged(self, decision: Decision) -> None:
        self._record(decision, Evidence(Principal(self._setting.principal), self._policy.digest, None, self._as_sent()))

    def _copy_call(self) -> str | None:
        """Take a private copy of the arguments, or say what is wrong with them."""
        sent = self._arrival.call
        try:
            arguments = plain(sent.arguments)
        except jsonio.BadJson as error:
            return str(error)
        if not isinstance(arguments, dict):
            return "the arguments must be an object"
        self._call = Call(self._call.tool, arguments)
        return None if self._call.tool == sent.tool else "the tool's name is not printable text"

    def _gather(self, inquiry: Inquiry) -> Routing:
        def fresh() -> Routing:
            return Routing(self._policy, inquiry, lambda tool: self._live.is_accepted(self._policy, tool))

        routing = fresh()
        looks_up = self._policy.routes_for(self._call.tool) or self._policy.content
        if looks_up and not self._arrival.ran and (halted := halt_reason(self._ledger, self._setting, self._call.tool)):
            routing.reasons.append(halted)
        elif self._arrival.refusal:
            routing.reasons += self.refuse(*self._arrival.refusal).reasons
        elif self._flaw:
            routing.reasons += self.refuse(
                "stopgo:bad-input", f"The call cannot be read: {self._flaw}.", self._flaw
            ).reasons
        elif self._arrival.given and self._setting.recorded:
            routing.assume(self._arrival.given)
        elif (own := routing.admit(self._call, self._arrival.server)) and self._policy.routes_for(own.name):
            try:
                # Past the deadline lookups fail at once, so a route that only waited on them still returns.
                seconds = inquiry.deadline - time.monotonic() + 1
                within(seconds, lambda: routing.follow(own), ("routes", self._policy.digest, own.name))
            except Overdue:
                late = fresh()
                late.reasons += self.refuse("stopgo:timeout", "The facts took too long to get. Retry later.").reasons
                return late
        return routing

    def _judge(self, principal: Principal, inquiry: Inquiry, routing: Routing) -> Decision:
        reasons, observed = list(routing.reasons), list(routing.observed)
        for position, action in enumerate(routing.actions):
            if not action.unclear:
                judge = self._policy.judge_for(action.name)
                stops, would = judge.decide(principal, action, self._setting.task, inquiry.at)
                reasons += [replace(reason, position=position) for reason in stops] if position else stops
                observed += [replace(reason, position=position) for reason in would] if position else would
        if not reasons and all(action.unclear for action in routing.actions):
            reasons += self.refuse("stopgo:no-permit", "The call reached no rule, so nothing permits it.").reasons
        call = self._as_judged(routing.actions) if self._policy.is_function(self._call.tool) else self._call
        verdict = strictest(reason.verdict for reason in reasons) if reasons else Verdict.PERMIT
        return Decision(self._id, self._setting.run, call, verdict, tuple(reasons), tuple(observed))

    def _as_judged(self, actions: Sequence[Action]) -> Call:
        """The call with its defaults filled in."""
        return Call(self._call.tool, actions[0].facts["input"]) if actions else self._call

    def _same_facts(self, ticket: Ticket, routing: Routing, inquiry: Inquiry) -> bool | None:
        """Whether the facts are those that the reviewer saw. None if some cannot be had now.

        The clock and the totals are not compared. To leave them out, whatever a route made of them,
        the facts are worked out again from today's lookups with the ticket's clock and totals.
        """
        then = self._ledger.call(ticket.call)
        if then is None or then.record.payload is None:
            return False
        seen = _evidence(then.actions, then.decision.reasons)
        if _evidence(routing.actions, routing.reasons) == seen:
            return True
        again = self._gather(inquiry.as_of(then))
        again.add_content()
        if _evidence(again.actions, again.reasons) == seen:
            return True
        return None if _failed_lookups(again.actions) - _failed_lookups(then.actions) else False

    def _braked(self, decision: Decision) -> Decision:
        if self._arrival.follows is None:
            apply_budgets(self._ledger, self._policy.config.brake, self._setting.run, before_call=True)
        halted = halt_reason(self._ledger, self._setting, self._call.tool)
        return replace(decision, verdict=Verdict.DENY, reasons=(halted,)) if halted else decision

    def _is_for_the_hosts_prompt(self, decision: Decision) -> bool:
        if not self._setting.prompts or decision.verdict is not Verdict.DEFER:
            return False
        groups = terms_for(self._policy, self._setting.principal, decision.reasons).roster.groups
        return list(groups) == [DEFAULT_GROUP] and DEFAULT_GROUP not in self._policy.config.reviewers

    def _record(self, decision: Decision, evidence: Evidence, *, runs: bool = False) -> None:
        arrival = self._arrival
        runs = (runs or decision.permitted) if arrival.ran is None else arrival.ran
        setting = self._setting
        evidence = replace(
            evidence,
            ref=arrival.ref,
            follows=arrival.follows,
            host=setting.host,
            cwd=setting.cwd,
            workspace=setting.workspace,
            home=setting.home,
        )
        self._ledger.record_call(decision, evidence, runs=runs)

    def _as_sent(self) -> list[Action]:
        """For a call that was not routed. If a recording says that it ran, it may have done all that it can do."""
        tool, server = self._call.tool, self._policy.server_of(self._call.tool)
        routes = self._policy.routes_for(tool) if self._arrival.ran else []
        blank = [action for route, _ in routes for action in blank_actions(self._policy, route, server, unclear=True)]
        return [Action(tool, server, {"input": self._call.arguments}), *blank]


def _evidence(actions: Sequence[Action], reasons: Sequence[Reason]) -> str:
    """What a reviewer goes by: the facts, or where a route could not work them out, what it had read."""
    shown: list[Any] = [reason.internal for reason in reasons if reason.rule == "stopgo:unclear"]
    for action in actions:
        raw = (
            [(read.source, read.value) for read in action.reads if read.kind in ("lookup", "file")]
            if action.unclear
            else []
        )
        shown.append((action.name, action.facts, sorted(action.unknown), raw))
    return jsonio.canonical(shown)


def _failed_lookups(actions: Sequence[Action]) -> set[str]:
    return {
        jsonio.canonical([read.source, read.arguments]) for action in actions for read in action.reads if read.error
    }
