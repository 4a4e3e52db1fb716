"""Hands duties that the agent cannot meet to a person, and applies what people decided of earlier ones.

A hand-over is recorded as a deferred call of `run/hand-over`, so its ticket is reviewed like any other.
The ticket lists the cases that it covers by their salted ids, which outlast an erasure.
"""

import logging
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.rules import Rule
from stopgo.core.text import brief
from stopgo.core.values import Action, Call, Decision, Reason, Verdict
from stopgo.facts.duties import finish_of
from stopgo.gate.deadline import within
from stopgo.gate.fact_source import FactSource
from stopgo.ledger.calls import HAND_OVER, Grounds
from stopgo.ledger.locks import Lock, Rank, on_run
from stopgo.ledger.tickets import Ticket, ticket_for
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import DEFAULT_SERVER
from stopgo.report.cannot import UNKNOWN_STEPS, duty_ids
from stopgo.report.trail import Trail
from stopgo.report.values import Claim, HandOver
from stopgo.review.roster import terms_for

LOCK = Lock(Rank.REQUEST, HAND_OVER)
"""Held while a hand-over opens, so that two runs cannot each open a ticket for one case."""
_RESTART_SECONDS = 10

log = logging.getLogger("stopgo")


@dataclass
class Remaining:
    """A run's duties, once the hand-overs are taken out."""

    duties: list[Reason] = field(default_factory=list)
    later: list[Reason] = field(default_factory=list)
    handed: list[tuple[Ticket, Reason]] = field(default_factory=list)
    """The run handed these over itself, or owes them while another run's ticket is pending."""
    excused: list[tuple[Ticket, Reason]] = field(default_factory=list)
    """Another run handed these over, and a person has waived them or taken them on."""


class HandOvers:
    """The hand-overs that bear on one report."""

    def __init__(self, policy: Policy, source: FactSource, duties: Sequence[Reason], later: Sequence[Reason]) -> None:
        self._policy = policy
        self._source = source
        self._ledger = source.ledger
        self._run = source.run_context.run
        self._duties = duties
        self._later = later
        self._tickets: dict[str, Ticket] = {}
        """By a case's id, the latest ticket that covers it."""
        self.restarted: dict[str, str] = {}
        """By a case's id, the settled ticket that no longer covers it, since this run has started it again."""
        self.refresh()

    def refresh(self) -> None:
        rules = {reason.rule for reason in (*self._duties, *self._later)}
        found = self._ledger.duties.handed_over(rules)
        self._tickets = {case: ticket for case, ticket in found.items() if self.restarted.get(case) != ticket.id}

    def find_restarts(self, trail: Trail) -> None:
        """A decision is about the case that the reviewer saw. A later action on the same record is a new one."""
        settled: defaultdict[tuple[str, str], list[Reason]] = defaultdict(list)
        for reason in filter(_is_a_step, (*self._duties, *self._later)):
            if (ticket := self._ticket_of(reason)) and ticket.state == "approved":
                settled[reason.action, ticket.id].append(reason)
        for (action, ticket_id), reasons in settled.items():
            opened = self._ledger.tickets.get(ticket_id).record
            subjects = self._started_by(action, Trail([step for step in trail.steps if step.seq > opened]))
            for reason in (each for each in reasons if (each.subject or "").casefold() in subjects):
                self.restarted |= dict.fromkeys(self._cases(reason), ticket_id)
        if self.restarted:
            self.refresh()

    def remaining(self) -> Remaining:
        found = Remaining()
        for reasons, still_open in ((self._duties, found.duties), (self._later, found.later)):
            for reason in reasons:
                ticket = self._ticket_of(reason)
                if ticket is None or ticket.state == "denied" or not self._has_exit(reason):
                    still_open.append(reason)
                elif ticket.run != self._run and ticket.state == "approved":
                    found.excused.append((ticket, reason))
                elif ticket.run == self._run or reasons is self._duties:
                    found.handed.append((ticket, reason))
                else:
                    still_open.append(reason)
        return found

    def can_hand_over(self, reason: Reason) -> bool:
        return self._has_exit(reason) and self._ticket_of(reason) is None

    def open(self, claims: Sequence[Claim]) -> list[str]:
        """Opens a ticket for each claim that covers something new. Returns what to tell the agent of the others."""
        notes = []
        # A reason for one case is more telling than one for them all, so it goes first.
        for claim in sorted(claims, key=lambda each: not each.subject):
            of_the_duty = [reason for reason in (*self._duties, *self._later) if reason.rule == claim.duty]
            meant = [reason for reason in of_the_duty if _is_about(reason, claim.subject)]
            if new := list(filter(self.can_hand_over, meant)):
                self._open_ticket(claim, new)
            if not meant:
                which = f" for {brief(claim.subject, 80)}" if of_the_duty else ""
                notes.append(f"`{claim.duty}` is not open{which}, so nothing was handed over.")
            elif not all(map(self._has_exit, meant)):
                notes.append(f"`{claim.duty}` has no exit: the policy does not let it be handed over.")
        return notes

    def denials(self) -> Iterator[str]:
        denied = {ticket.id: ticket for ticket in map(self._ticket_of, self._duties) if ticket}
        for ticket in (each for each in denied.values() if each.state == "denied"):
            why = next((vote.why for vote in self._ledger.tickets.votes(ticket) if not vote.approves), None)
            refusal = f"A reviewer denied the hand-over of `{next(iter(ticket.terms.rules))}` ({ticket.id})"
            yield f"{refusal}, so it is still owed" + (f": {why}" if why else ".")

    def withdraw_needless(self) -> None:
        """Closes the run's pending tickets whose duties it has met after all."""
        if any(reason.rule.startswith("stopgo:") for reason in self._duties):  # What remains is not known.
            return
        needed = {ticket.id for ticket in map(self._ticket_of, (*self._duties, *self._later)) if ticket}
        for ticket in self._ledger.tickets.pending_hand_overs(self._run):
            is_open = any(reason.rule in ticket.terms.rules and not _is_a_step(reason) for reason in self._duties)
            if ticket.id not in needed and not is_open:
                self._ledger.tickets.move(ticket, "superseded", why="the duty is no longer open")

    def withdraw_met(self) -> None:
        """Closes other runs' pending tickets whose steps are all met. One whose run is busy is left for later."""
        tickets, rules = self._ledger.tickets, duty_ids(self._policy)
        found = tickets.hand_overs(rules)  # First, so that a ticket which opens meanwhile is not among them.
        needed = {ticket.id for ticket in self._ledger.duties.handed_over(rules).values()}
        for ticket in (each for each in found if each.terms.cases):
            if ticket.state != "pending" or ticket.id in needed or not self._ledger.db.try_lock(on_run(ticket.run)):
                continue
            if tickets.get(ticket.id).state == "pending":
                tickets.move(ticket, "superseded", why="the duty is no longer open")

    def told(self, handed: Sequence[tuple[Ticket, Reason]]) -> tuple[HandOver, ...]:
        """One entry for each ticket."""
        found = []
        for ticket in {ticket.id: ticket for ticket, _ in handed}.values():
            reasons = [reason for each, reason in handed if each.id == ticket.id]
            subjects = tuple(reason.subject for reason in reasons if reason.subject)
            found.append(HandOver(ticket.id, reasons[0].rule, subjects, self._ledger.tickets.settlement(ticket)))
        return tuple(found)

    def _open_ticket(self, claim: Claim, reasons: Sequence[Reason]) -> None:
        policy, source, tickets = self._policy, self._source, self._ledger.tickets
        deferred = [replace(reason, verdict=Verdict.DEFER, position=0) for reason in reasons]
        groups = {rule.group for reason in reasons for rule in self._rules_behind(reason)}
        terms = terms_for(policy, source.principal, [replace(deferred[0], group=group) for group in groups])
        terms = replace(terms, cases=tuple(case for reason in reasons for case in self._cases(reason)))
        subjects = [reason.subject for reason in reasons if reason.subject]
        call = Call(HAND_OVER, {"duty": claim.duty, "subjects": subjects, "why": claim.why})
        ticket_id = tickets.new_id()
        decision = Decision(f"c_{secrets.token_hex(8)}", self._run, call, Verdict.DEFER, (*deferred,), (), ticket_id)
        actions = [Action(HAND_OVER, DEFAULT_SERVER, {"input": call.arguments})]
        principal = policy.source.principal(source.principal, source.roles)
        grounds = Grounds(principal, policy.digest, source.moment, actions, is_counted=False)
        self._ledger.calls.record(decision, grounds, runs=False)
        # It never expires, since that would let the duty drop out of sight.
        ticket = ticket_for(ticket_id, "review", decision, principal.name, str(policy.source.folder.path), terms, None)
        tickets.open(ticket, None)
        self._tickets |= dict.fromkeys(terms.cases, ticket)

    def _ticket_of(self, reason: Reason) -> Ticket | None:
        """The latest of the tickets that together cover all of a duty."""
        cases = self._cases(reason) if self._tickets else []
        covering = [self._tickets[case] for case in cases if case in self._tickets]
        if denied := [ticket for ticket in covering if ticket.state == "denied"]:
            return denied[0]
        return max(covering, key=lambda each: each.opened) if covering and len(covering) == len(cases) else None

    def _cases(self, reason: Reason) -> list[str]:
        """Only a procedure's step outlives its run. Any other duty is covered for the values that it had then."""
        id_of = self._ledger.duties.id_of
        if _is_a_step(reason):
            return [id_of(reason.rule, reason.subject or "")]
        values = [
            [name, each]
            for name, value in reason.facts.items()
            for each in (value if isinstance(value, list | tuple | set | frozenset) else [value])
        ]
        return [id_of(reason.rule, jsonio.digest([self._run, each])) for each in (reason.subject, *values)]

    def _rules_behind(self, reason: Reason) -> list[Rule]:
        if reason.rule == UNKNOWN_STEPS:
            return list(self._policy.rules_for(reason.action))
        return [rule] if (rule := self._policy.rule_by_id.get(reason.rule)) else []

    def _has_exit(self, reason: Reason) -> bool:
        rules = self._rules_behind(reason)
        return bool(rules) and all(rule.has_exit for rule in rules)

    def _started_by(self, action: str, trail: Trail) -> set[str]:
        """The subjects for which some calls start a procedure. If that cannot be told, all are owed again."""
        from stopgo.facts.world import World
        from stopgo.gate.procedures.starts import Starts
        from stopgo.office.company import Systems

        company = self._policy.source.declared.company
        assert company is not None
        name = action.removeprefix(finish_of(""))

        def subjects() -> set[str]:
            starts = Starts(self._policy, self._source, Systems(company, World(self._source)), name)
            return {facts.case.subject.casefold() for facts in starts.by_the_run(trail, has_queue=False)}

        try:
            return within(_RESTART_SECONDS, subjects, ("restarts", self._policy.digest))
        except Exception as error:
            log.warning("It is not known whether `%s` has started again: %r", name, error)
            return {(reason.subject or "").casefold() for reason in (*self._duties, *self._later)}


def _is_a_step(reason: Reason) -> bool:
    return reason.subject is not None and not reason.rule.startswith("stopgo:")


def _is_about(reason: Reason, subject: str | None) -> bool:
    """`subject` is the whole subject, or a record's key. A duty that has no subject is one case."""
    if not subject or reason.subject is None:
        return True
    said, whole = (" ".join(each.casefold().split()) for each in (subject, reason.subject))
    return said in (whole, whole.partition(" ")[2])
