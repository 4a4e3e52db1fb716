"""From a call to a durable permit.

1. Take a private copy of the call, so that nobody can change it once it is judged.
2. If a hook has just been given a permit for this same call, take that permit over, and go to 9.
3. Gather the facts. No lock is held, since lookups are slow.
4. Apply the rules. This does no I/O. In an observed run, the reasons that do not bind are set aside here.

Then, in one transaction:

5. Lock the history that the facts depend on, and read it again. If it has changed, go back to 2.
6. Deny the call if its run or principal is halted.
7. If the call is deferred, use an approval or a grant to permit it. If there is none, open a ticket.
8. Record the verdict, and reserve the call's amount against each ceiling.

9. Only after the commit, make the `Permit`.

An error in any step denies the call.

On a laptop, a call that needs anything shared goes to the server after step 4. The server takes it through all the
steps, and answers once its verdict is on disk. The laptop then records a copy, and goes to 9.

Two terms recur. A call's *standing* is what the ledger holds that bears on it whatever its facts are: a halt, open
tickets, and permits that a hook has offered. `request.ran` marks a call that is judged after the fact, in a replay or
because a host ran it unasked. It counts toward ceilings whatever its verdict, and nothing is forwarded for it.
"""

import logging
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.permit import Permit, Refusal
from stopgo.core.plain import plain
from stopgo.core.text import visible
from stopgo.core.values import Action, Call, Decision, Principal, Reason, Verdict
from stopgo.core.verdicts import apply_rules, combine
from stopgo.gate import halts, handoff, renames
from stopgo.gate.gathering import Gatherer, Moved, Routing, unrouted
from stopgo.gate.names import MAX_NAME
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import CallRequest, RunContext
from stopgo.ledger.calls import RUNNING, Grounds, Standing
from stopgo.ledger.database import LedgerError
from stopgo.ledger.locks import on_run
from stopgo.ledger.store import Ledger
from stopgo.policy.observation import Observation
from stopgo.review.approvals import ApprovalCheck

log = logging.getLogger("stopgo")


def evaluate(live: LivePolicy, ledger: Ledger, run_context: RunContext, request: CallRequest) -> Permit | Refusal:
    """Judge and record one call. Raises PolicyError only if no version of the policy has ever loaded."""
    evaluation = Evaluation(live, ledger, run_context, request)
    try:
        decision = evaluation.run()
        if not decision.permitted:
            return Refusal(decision)
        is_taken_over = decision.id != evaluation.id  # In step 2, the decision keeps the id of the hook's call.
        return _permit(ledger, decision, is_taken_over=is_taken_over)  # Step 9.
    except LedgerError as error:
        log.error("%s", error)
        return Refusal(evaluation.denial("stopgo:ledger", "The ledger cannot be written, so nothing can run.", error))
    except Exception as error:
        log.exception("A call could not be judged.")
        decision = evaluation.denial("stopgo:error", "The call could not be judged.", error)
        with suppress(Exception):
            evaluation.record_unjudged(decision)
        return Refusal(decision)


def recover_permit(ledger: Ledger, call_id: str) -> Permit | None:
    """Step 9 again, for a permit on disk that has no outcome, so that a commit which a crash cut short can finish."""
    call = ledger.calls.get(call_id)
    if call is None or call.state != RUNNING or not call.decision.permitted:
        return None
    return _permit(ledger, call.decision)


@dataclass
class _Proposal:
    """A verdict that is not recorded yet, and what the transaction needs in order to record it."""

    decision: Decision
    routing: Routing
    actions: list[Action]
    approvals: ApprovalCheck
    untrusted: Sequence[str]
    """The values that the call would store and that came only from an untrusted source."""


class Evaluation:
    """Takes one call through steps 1 to 8."""

    def __init__(self, live: LivePolicy, ledger: Ledger, run_context: RunContext, request: CallRequest) -> None:
        self._live = live
        self._ledger = ledger
        self._run_context = run_context
        self._request = request
        self._policy = live.current()
        self._observation = Observation(self._policy, run_context.observed, bool(run_context.scopes))
        self.id = request.id or f"c_{os.urandom(8).hex()}"
        self._call = Call(visible(str(request.call.tool)[:MAX_NAME]))

    def run(self) -> Decision:
        """When this returns, the decision is on disk."""
        parse_error = self._request.parse_error or self._copy_call()  # Step 1.
        standing = self._first_standing()
        obstacle = self._obstacle(parse_error, standing)
        gatherer = Gatherer(self._live, self._policy, self._ledger, self._run_context, self._request)
        while True:
            if obstacle is None and standing.has_offers and (taken := self._take_over()) is not None:  # Step 2.
                return taken
            routing = gatherer.gather(self._call, obstacle)  # Step 3.
            proposal = self._propose(gatherer, routing, standing)  # Step 4.
            if (ruled := self._ask_server(gatherer, proposal)) is not None:
                return ruled
            with self._ledger.transaction(on_run(self._run_context.run), *proposal.approvals.locks()):
                self._prefetch()
                is_current = self._bring_up_to_date(gatherer, proposal)  # Step 5.
                assumed = standing
                standing = self._read_standing()
                if standing.adds_to(assumed) or not is_current:
                    if time.monotonic() < gatherer.source.deadline:
                        continue
                    proposal.decision = self.denial("stopgo:busy", "Other calls kept changing the totals. Retry.")
                decision = self._deny_if_halted(proposal.decision, standing)  # Step 6.
                decision = proposal.approvals.settle(decision, proposal.actions)  # Step 7.
                self._record(gatherer, proposal, decision)  # Step 8.
            return decision

    def _copy_call(self) -> str | None:
        """Step 1. Returns what is wrong with the call, if anything."""
        sent = self._request.call
        try:
            arguments = plain(sent.arguments)
        except jsonio.BadJson as error:
            return str(error)
        if not isinstance(arguments, dict):
            return "the arguments must be an object"
        self._call = Call(self._call.tool, arguments)
        return None if self._call.tool == sent.tool else "the tool's name is not printable text"

    def _first_standing(self) -> Standing:
        """The halts, tickets and hand-offs to assume before the transaction.

        Step 5 reads them again, so a guess is enough. The exception is a call that needs a lookup, a classifier or an
        authorizer, because a halted run must not contact other systems.
        """
        config = self._policy.config
        if self._policy.content or config.authorizers or (config.lookups and self._policy.routes_for(self._call.tool)):
            return self._read_standing()
        return self._ledger.calls.likely_standing(self._run_context.principal, self._call.tool)

    def _read_standing(self) -> Standing:
        return self._ledger.calls.standing(self._run_context.run, self._run_context.principal, self._call.tool)

    def _obstacle(self, parse_error: str | None, standing: Standing) -> Reason | None:
        """The reason to deny the call before any fact is fetched, if any. A halted run thus makes no lookups."""
        tool = self._call.tool
        if standing.halt and not self._request.ran:
            return halts.halt_reason(tool, standing.halt)
        if self._request.refusal:
            rule, cause = self._request.refusal
            return Reason(rule, Verdict.DENY, tool, cause)
        if parse_error:
            detail = f"The call cannot be read: {parse_error}."
            return Reason("stopgo:bad-input", Verdict.DENY, tool, detail, internal=parse_error)
        return None

    def _take_over(self) -> Decision | None:
        """Step 2. A tool that has changed since the hook judged it is judged again, and so refused."""
        policy = self._policy
        tool = self._call.tool
        if self._request.handoff != "take" or not policy.knows(tool) or not self._live.is_accepted(policy, tool):
            return None
        return handoff.take(self._ledger, policy.digest, self._run_context, self._call)

    def _propose(self, gatherer: Gatherer, routing: Routing, standing: Standing) -> _Proposal:
        """Step 4. It also makes the slow reads for steps 7 and 8, so that no lock is held during them."""
        decision = self._apply_rules(gatherer, routing)
        # A call that was stopped before its routes ran is recorded with its bare arguments.
        actions = routing.actions or unrouted(self._policy, self._call, ran=self._request.ran or decision.permitted)
        # An observed permit opens no audit ticket, and must not close the ticket of an enforced run.
        requester = None if self._observation.is_total and decision.permitted else self._run_context.reviewed_as()
        approvals = ApprovalCheck(self._ledger, self._policy, requester)
        ticket = approvals.find(decision, actions, has_tickets=standing.has_tickets)
        if ticket and decision.verdict is Verdict.DEFER:
            approvals.same_facts = gatherer.are_as_reviewed(self._call, routing, self._ledger.calls.get(ticket.call))
        may_store = (
            self._policy.tracks_origins
            and decision.verdict is not Verdict.DENY
            and self._policy.writes(decision.call.tool)
        )
        untrusted: Sequence[str] = []
        if may_store:
            untrusted = gatherer.source.origins.untrusted_values(_with_defaults(decision, actions))
        return _Proposal(decision, routing, actions, approvals, untrusted)

    def _apply_rules(self, gatherer: Gatherer, routing: Routing) -> Decision:
        policy = self._policy
        run_context = self._run_context
        principal = policy.source.principal(run_context.principal, run_context.roles)
        results = apply_rules(policy.evaluator_for, routing.actions, principal, run_context.task, gatherer.source.at)
        verdict, reasons = combine(self._call.tool, routing.reasons, results)
        observed = (*routing.observed, *results.observed)
        decision = Decision(self.id, run_context.run, self._call, verdict, reasons, observed)
        decision = self._observation.applied_to(decision)
        return _with_defaults(decision, routing.actions) if policy.is_function(self._call.tool) else decision

    def _ask_server(self, gatherer: Gatherer, proposal: _Proposal) -> Decision | None:
        """The server's decision, once its copy is on disk. None if the call is decided here."""
        central = self._run_context.central
        if central is None or not gatherer.needs_server(proposal.routing, proposal.decision):
            return None
        ruling = central(self._policy, proposal.decision, proposal.actions, gatherer.source.laptop_facts())
        proposal.actions = ruling.actions
        proposal.approvals.is_for_host = ruling.may_run
        with self._ledger.transaction(on_run(self._run_context.run)):
            self._record(gatherer, proposal, ruling.decision)
        return ruling.decision

    def _prefetch(self) -> None:
        """Queue the transaction's reads, so that on PostgreSQL they take one round trip."""
        if self._ledger.db.concurrent:
            self._ledger.calls.prefetch_standing(self._run_context.run, self._run_context.principal, self._call.tool)
            self._ledger.chain.prefetch_head(self._run_context.run)
            renames.prefetch(self._policy, self._ledger)

    def _bring_up_to_date(self, gatherer: Gatherer, proposal: _Proposal) -> bool:
        """Step 5. If only running totals have moved, the proposal is judged again. False if it must start over.

        A denial needs no check, because it lets nothing run and the agent may call again.
        """
        verdict = proposal.decision.verdict
        source = gatherer.source
        if (verdict is not Verdict.DENY or self._request.ran) and not source.hold_history(proposal.actions):
            return False
        if verdict is not Verdict.DENY and renames.have_changed(self._policy, self._ledger):
            return False
        moved = Moved.NOTHING if verdict is Verdict.DENY else source.reread_history()
        if moved is Moved.RUNNING_FACTS and verdict is Verdict.PERMIT:
            # Parallel calls on one key could force retries for ever, so judge the new totals here, under the lock.
            proposal.routing.count()
            proposal.decision = self._apply_rules(gatherer, proposal.routing)
            if proposal.decision.verdict is Verdict.DEFER:  # A ticket needs locks that this transaction lacks.
                return False
        elif moved is not Moved.NOTHING:
            return False
        return not proposal.approvals.ticket_moved()

    def _deny_if_halted(self, decision: Decision, standing: Standing) -> Decision:
        """Step 6. A deferred call that is judged again has been counted already."""
        halt = standing.halt
        if self._request.retry_of is None:
            halt = halts.count_call(self._ledger, self._policy, self._run_context.run) or halt
        return halts.denied(decision, halt) if halt else decision

    def _record(self, gatherer: Gatherer, proposal: _Proposal, decision: Decision) -> None:
        """Step 8. Also records what follows from the verdict: labels, tickets, budgets and the hand-off."""
        ledger = self._ledger
        policy = self._policy
        run_context = self._run_context
        request = self._request
        # The host does not tell us when its user approves, so such a call reserves against the ceilings now.
        may_run = decision.permitted or proposal.approvals.is_for_host
        principal = policy.source.principal(run_context.principal, run_context.roles)
        grounds = Grounds(principal, policy.digest, gatherer.source.moment, proposal.actions)
        self._write(decision, grounds, runs=may_run)
        if policy.tracks_origins and (may_run or request.ran):
            judged = _with_defaults(decision, proposal.actions)
            gatherer.source.origins.propagate_labels(judged, proposal.actions, proposal.untrusted)
        proposal.approvals.follow_up(decision)
        halts.count_denial(ledger, policy, run_context.run)
        if decision.permitted and request.handoff == "offer":
            handoff.offer(ledger, policy.digest, run_context, self._call, decision)

    def _write(self, decision: Decision, grounds: Grounds, *, runs: bool) -> None:
        run_context = self._run_context
        request = self._request
        grounds = replace(
            grounds,
            ref=request.host_call_id,
            retry_of=request.retry_of,
            host=run_context.host,
            cwd=run_context.cwd,
            workspace=run_context.workspace,
            home=run_context.home,
            observing=self._observation.mark,
        )
        self._ledger.calls.record(decision, grounds, runs=runs if request.ran is None else request.ran)

    def denial(self, rule: str, detail: str, error: Exception | None = None) -> Decision:
        """A denial for a built-in reason. It is not recorded yet."""
        reason = Reason(rule, Verdict.DENY, self._call.tool, detail, internal=repr(error) if error else None)
        return Decision(self.id, self._run_context.run, self._call, Verdict.DENY, (reason,))

    def record_unjudged(self, decision: Decision) -> None:
        """Record the denial of a call whose evaluation raised an error."""
        actions = unrouted(self._policy, self._call, ran=bool(self._request.ran))
        grounds = Grounds(Principal(self._run_context.principal), self._policy.digest, None, actions)
        self._write(decision, grounds, runs=False)


def _with_defaults(decision: Decision, actions: Sequence[Action]) -> Decision:
    """The decision with the default values of its arguments filled in, as the rules saw them."""
    return replace(decision, call=Call(decision.call.tool, actions[0].facts["input"])) if actions else decision


class _DurablePermit(Permit):
    """The only implementation of `Permit`. Its verdict is on disk."""

    def __init__(self, decision: Decision, is_taken_over: bool) -> None:
        self._decision = decision
        self._is_taken_over = is_taken_over

    @property
    def decision(self) -> Decision:
        return self._decision

    @property
    def is_taken_over(self) -> bool:
        return self._is_taken_over


def _permit(ledger: Ledger, decision: Decision, *, is_taken_over: bool = False) -> Permit:
    """Step 9."""
    if ledger.db.in_transaction:
        raise LedgerError("A call was judged inside another transaction, so its verdict is not on disk.")
    return _DurablePermit(decision, is_taken_over)
