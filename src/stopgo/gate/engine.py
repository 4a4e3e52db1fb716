"""The one path.

1. Check the brake, so that a halted run makes no lookups.
2. Gather the facts, holding no lock.
3. Decide.
4. In one transaction: check that history has not moved, check the brake again, record, and reserve.

Only then is the decision returned. Whatever goes wrong on the way is a deny.
"""

import logging
import secrets
import time
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.plain import plain
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.text import visible
from stopgo.core.values import Action, Call, Decision, Outcome, Principal, Reason, Result, Verdict, strictest
from stopgo.gate.brake import apply_budgets, halt_reason
from stopgo.gate.deadline import Overdue, within
from stopgo.gate.inquiry import Inquiry, Setting
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.routing import Routing
from stopgo.ledger.database import LedgerError
from stopgo.ledger.store import Evidence, Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.success import outcome_of

MAX_NAME = 256
log = logging.getLogger("stopgo")


class Engine:
    def __init__(self, policy: LivePolicy, ledger: Ledger) -> None:
        self.policy = policy
        self.ledger = ledger

    def start(self, run: str, principal: str, task: dict[str, Any] | None) -> dict[str, Any]:
        """Open or rejoin a run, and return its task."""
        for what, name in (("run", run), ("principal", principal)):
            if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME or name != visible(name):
                raise StopgoError(f"A {what}'s name is 1 to {MAX_NAME} printable characters, not {name!r:.80}.")
        if run.startswith("stopgo:"):
            raise StopgoError("Run names that start with `stopgo:` are reserved. Choose another.")
        source = self.policy.source
        source.principal(principal)
        try:
            checked = None if task is None else conform(source.task, plain(task), "task")
        except (Mismatch, jsonio.BadJson) as error:
            raise StopgoError(f"The task does not fit [task] in stopgo.toml: {error}.") from None
        return self.ledger.start_run(run, principal, checked)

    def decide(
        self,
        setting: Setting,
        call: Call,
        *,
        ref: str | None = None,
        server: str | None = None,
        flaw: str | None = None,
        ran: bool | None = None,
    ) -> Decision:
        """Judge and record a call.

        `flaw` says why the host could not read it. `ran` says whether a recorded call ran, whatever
        its verdict is now.
        """
        case = _Case(self, self.policy.current(), setting, call, ref, ran)
        try:
            return case.decide(server, flaw)
        except LedgerError as error:
            log.error("%s", error)
            return case.refuse("stopgo:ledger", "The ledger cannot be written, so nothing can run.", error)
        except Exception as error:
            log.exception("A call could not be judged.")
            decision = case.refuse("stopgo:error", "The call could not be judged.", error)
            with suppress(Exception):
                case.record_unjudged(decision)
            return decision

    def finish(self, decision: Decision, result: Result, outcome: Outcome | None = None) -> Outcome:
        """Record how a call ended. If that cannot be written, the call stays in flight and keeps its share."""
        outcome = outcome or outcome_of(self.policy.last_good(), decision.call.tool, result)
        try:
            self.ledger.record_outcome(decision.id, outcome, result)
        except LedgerError as error:
            log.error("The outcome of %s was not recorded. %s", decision.id, error)
        return outcome

    def is_offered(self, principal: str, tool: str, server: str) -> bool:
        """Whether the agent should be shown a tool."""
        policy = self.policy.current()
        if not policy.knows(tool) or policy.is_hidden(tool) or not self.policy.is_accepted(policy, tool):
            return False
        return policy.judge_for(tool).can_permit(policy.source.principal(principal), server)


class _Case:
    """One call on its way to a verdict."""

    def __init__(
        self, engine: Engine, policy: Policy, setting: Setting, call: Call, ref: str | None, ran: bool | None
    ) -> None:
        self._live, self._ledger = engine.policy, engine.ledger
        self._policy, self._setting, self._ref, self._ran = policy, setting, ref, ran
        self._id = f"c_{secrets.token_hex(8)}"
        self._sent = call
        self._call = Call(visible(str(call.tool)[:MAX_NAME]))

    def decide(self, server: str | None, flaw: str | None) -> Decision:
        flaw = flaw or self._copy_call()
        principal = self._policy.source.principal(self._setting.principal)
        inquiry = Inquiry(self._policy, self._ledger, self._setting)
        while True:
            routing = self._gather(inquiry, server, flaw)
            decision = self._judge(principal, inquiry, routing)
            actions = routing.actions or [self._as_sent()]
            evidence = Evidence(principal, self._policy.digest, inquiry.moment, actions, self._ref)
            with self._ledger.db.transaction():
                if decision.verdict is not Verdict.DENY and inquiry.history_moved():
                    if time.monotonic() < inquiry.deadline:
                        continue
                    decision = self.refuse("stopgo:busy", "Other calls kept changing the totals. Retry.")
                return self._commit(decision, evidence)

    def refuse(self, rule: str, detail: str, error: Exception | None = None) -> Decision:
        reason = Reason(rule, Verdict.DENY, self._call.tool, detail, internal=repr(error) if error else None)
        return Decision(self._id, self._setting.run, self._call, Verdict.DENY, (reason,))

    def record_unjudged(self, decision: Decision) -> None:
        evidence = Evidence(Principal(self._setting.principal), self._policy.digest, None, [self._as_sent()], self._ref)
        self._ledger.record_call(decision, evidence, runs=bool(self._ran))

    def _copy_call(self) -> str | None:
        """Take a private copy of the arguments, or say what is wrong with them."""
        try:
            arguments = plain(self._sent.arguments)
        except jsonio.BadJson as error:
            return str(error)
        if not isinstance(arguments, dict):
            return "the arguments must be an object"
        self._call = Call(self._call.tool, arguments)
        return None if self._call.tool == self._sent.tool else "the tool's name is not printable text"

    def _gather(self, inquiry: Inquiry, server: str | None, flaw: str | None) -> Routing:
        def fresh() -> Routing:
            return Routing(self._policy, inquiry, lambda tool: self._live.is_accepted(self._policy, tool))

        routing = fresh()
        if halted := halt_reason(self._ledger, self._setting, self._call.tool):
            routing.reasons.append(halted)
        elif flaw:
            detail = f"The call cannot be read: {flaw}."
            routing.reasons.append(Reason("stopgo:bad-input", Verdict.DENY, self._call.tool, detail, internal=flaw))
        elif (own := routing.admit(self._call, server)) and self._policy.routes_for(own.name):
            try:
                # Past the deadline lookups fail at once, so a route that only waited on them still returns.
                within(inquiry.deadline - time.monotonic() + 1, lambda: routing.follow(own))
            except Overdue:
                late = fresh()
                late.reasons += self.refuse("stopgo:timeout", "The facts took too long to get. Retry later.").reasons
                return late
        return routing

    def _judge(self, principal: Principal, inquiry: Inquiry, routing: Routing) -> Decision:
        reasons, observed = list(routing.reasons), list(routing.observed)
        for action in routing.actions:
            if not action.unclear:
                stops, would = self._policy.judge_for(action.name).decide(
                    principal, action, self._setting.task, inquiry.at
                )
                reasons += stops
                observed += would
        call = Call(self._call.tool, routing.actions[0].facts["input"]) if routing.actions else self._call
        verdict = strictest(reason.verdict for reason in reasons)
        return Decision(self._id, self._setting.run, call, verdict, tuple(reasons), tuple(observed))

    def _commit(self, decision: Decision, evidence: Evidence) -> Decision:
        brake = self._policy.config.brake
        apply_budgets(self._ledger, brake, self._setting.run, before_call=True)
        if halted := halt_reason(self._ledger, self._setting, self._call.tool):
            decision = replace(decision, verdict=Verdict.DENY, reasons=(halted,))
        self._ledger.record_call(decision, evidence, runs=decision.permitted if self._ran is None else self._ran)
        apply_budgets(self._ledger, brake, self._setting.run, before_call=False)
        return decision

    def _as_sent(self) -> Action:
        return Action(self._call.tool, self._policy.server_of(self._call.tool), {"input": self._call.arguments})
