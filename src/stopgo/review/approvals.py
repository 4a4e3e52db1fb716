"""Applies reviewers' approvals and standing grants to a call that the rules have judged.

They can turn only a defer into a permit, and only for the rules that a reviewer was shown.
The tickets that several calls share, under `@per`, are found by `review.shared`.
"""

import secrets
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.reviewers import DEFAULT_GROUP, Requester, Roster
from stopgo.core.values import Action, Call, Decision, Reason, Verdict
from stopgo.core.verdicts import is_denied_by_a_rule
from stopgo.ledger import tickets
from stopgo.ledger.grants import Grant
from stopgo.ledger.locks import Lock, Rank, on_run
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import OPEN, Kind, Subject, Terms, Ticket, ticket_for
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import matches
from stopgo.review.budget import Budget
from stopgo.review.roster import current_roster, roster_for, terms_for
from stopgo.review.shared import SharedTickets, Sharing, key_of, request_ticket

_chance = secrets.SystemRandom()


def request_key(principal: str, task: object, server: str, call: Call) -> str:
    """A key that is the same for identical requests, whichever run or process makes them."""
    return jsonio.digest([principal, task, server, call])


def _first_release_key(policy: Policy, principal: str, task: object, action: Action) -> str:
    """The key that stopgo 0.1 gave a ticket: from the policy's real path, and the arguments with their defaults."""
    folder = str(policy.source.folder.path.resolve())
    return jsonio.digest([folder, principal, task, action.server, action.name, action.facts])


class _NewTicket(Struct, frozen=True):
    """A ticket to open once its call is recorded."""

    id: str
    kind: Kind
    terms: Terms
    subject: Subject | None = None


class ApprovalCheck:
    """Applies approvals and grants to one call. With no `requester`, as for a recording, it does nothing.

    `find` needs no lock. The other methods run in the transaction that records the call.
    """

    def __init__(self, ledger: Ledger, policy: Policy, requester: Requester | None) -> None:
        self.same_facts: bool | None = False
        """Whether the facts match those on the ticket that `find` returned. None if they could not be fetched again."""
        self.is_for_host = False
        """True if `settle` left the defer to the host's own permission prompt."""
        self._ledger = ledger
        self._policy = policy
        self._requester = requester
        self._principal = requester.principal if requester else ""
        self._tickets = ledger.tickets
        self._grants = ledger.grants
        self._key: str | None = None
        self._old_key = ""
        self._ticket: Ticket | None = None
        self._deferred: Decision | None = None
        self._has_grants = False
        self._shared = SharedTickets(ledger, policy, self._principal, (), ())
        self._to_open: list[_NewTicket] = []

    def find(self, decision: Decision, actions: Sequence[Action], *, has_tickets: bool) -> Ticket | None:
        """The ticket of an identical request. `has_tickets` is whether the principal has any for this tool."""
        defers = decision.verdict is Verdict.DEFER
        if self._requester is None or not (defers or has_tickets):
            return None
        if defers:
            self._deferred = decision
            self._has_grants = self._grants.any_open(self._principal)
            self._shared = SharedTickets(self._ledger, self._policy, self._principal, decision.reasons, actions)
        own = actions[0]
        circumstances = self._requester.circumstances
        self._key = request_key(self._principal, circumstances, own.server, decision.call)
        self._old_key = _first_release_key(self._policy, self._principal, circumstances, own)
        self._ticket = self._current_ticket()
        self._shared.refresh()
        return self._ticket

    def _current_ticket(self) -> Ticket | None:
        self._tickets.expire()
        return request_ticket(self._tickets, self._policy, self._key or "", self._old_key)

    def locks(self) -> list[Lock]:
        """The locks on everything that `settle` may change, given what `find` found."""
        if self._key is None:
            return []
        locks = [Lock(Rank.REQUEST, self._key), *self._shared.locks()]
        if self._ticket:
            locks.append(on_run(self._ticket.run))
        if self._deferred is not None and self._ledger.db.concurrent:
            groups = terms_for(self._policy, self._principal, self._deferred.reasons).roster.groups
            locks += [Lock(Rank.BUDGET, name) for name, group in groups.items() if group.budget is not None]
        if self._has_grants:
            locks.append(Lock(Rank.GRANTS, self._principal))
        return locks

    def ticket_moved(self) -> bool:
        """Whether one of the call's tickets was replaced since `find`, or the principal has got a first grant."""
        if self._key is None:
            return False
        if self._deferred is not None and not self._has_grants and self._grants.any_open(self._principal):
            return True
        found = self._ticket
        self._ticket = self._current_ticket()
        return self._shared.refresh() or (found and found.id) != (self._ticket and self._ticket.id)

    def settle(self, decision: Decision, actions: Sequence[Action]) -> Decision:
        """Returns the final decision, after approvals, grants, denials and budgets.

        It may also sample the call for audit.
        """
        ticket = self._ticket
        if self._requester is None:
            return decision
        if decision.verdict is Verdict.DEFER:
            is_new = ticket is None and not self._shared.any_stands()
            self.is_for_host = is_new and self._requester.host_can_ask and self._needs_no_reviewer(decision)
            return decision if self.is_for_host else self._settle_defer(decision, actions)
        if ticket and ticket.state in OPEN and (decision.permitted or is_denied_by_a_rule(decision)):
            why = "the rules now permit the call" if decision.permitted else "a rule now denies the call"
            self._tickets.move(ticket, "superseded", call=decision.id, why=why)
        if decision.permitted and self._is_sampled(decision.call.tool):
            roster = roster_for(self._policy.config, [self._policy.config.review.audit_group], self._principal)
            self._to_open.append(_NewTicket(self._tickets.new_id("audit"), "audit", Terms({}, roster)))
        return decision

    def follow_up(self, decision: Decision) -> None:
        """Opens any new ticket. A ticket refers to its call, so this runs after the call is recorded."""
        folder = str(self._policy.source.folder.path)  # Not resolved: a deploy may point the link elsewhere.
        for new in self._to_open:
            is_review = new.kind == "review"
            seconds = self._policy.config.review.expires if is_review else None
            ticket = ticket_for(new.id, new.kind, decision, self._principal, folder, new.terms, seconds)
            key = key_of(new.subject) if new.subject else self._key
            self._tickets.open(ticket, f"{key}:{self._policy.digest}" if is_review else None, new.subject)

    def _needs_no_reviewer(self, decision: Decision) -> bool:
        groups = terms_for(self._policy, self._principal, decision.reasons).roster.groups
        return list(groups) == [DEFAULT_GROUP] and DEFAULT_GROUP not in self._policy.config.reviewers

    def _settle_defer(self, decision: Decision, actions: Sequence[Action]) -> Decision:
        if self._ticket and (refusal := self._closed_refusal(self._ticket, self.same_facts)):
            return _denied(decision, self._ticket.id, *refusal)
        if denied := self._shared.denial():
            what = f"every call with this `{denied.terms.per}`"
            return _denied(decision, denied.id, *self._reviewers_refusal(denied, what))
        sharing = self._shared.apply(decision.id)
        decision = self._settle_unshared(decision, actions, sharing)
        if decision.verdict is not Verdict.DEFER:
            return decision
        return self._within_budgets(self._wait_on_shared(decision, sharing))

    def _settle_unshared(self, decision: Decision, actions: Sequence[Action], sharing: Sharing) -> Decision:
        """Applies the call's own ticket and any grants. Neither is spent while a shared ticket stops the call."""
        same_facts = self.same_facts
        ticket = self._ticket if self._ticket and self._ticket.state in OPEN else None
        if ticket and same_facts is None:
            return replace(decision, ticket=ticket.id, note="The facts on the ticket could not be confirmed just now.")
        if ticket and not same_facts:
            self._grants.revoke_all(ticket.id, "stopgo", "a fact on its ticket has changed")
        terms = terms_for(self._policy, self._principal, decision.reasons)
        # The rules that a reviewer saw, with the same facts, and that have not changed since.
        shown = set()
        if ticket and same_facts:
            shown = {
                name
                for name, rule in ticket.terms.rules.items()
                if name in terms.rules and terms.rules[name].fingerprint == rule.fingerprint
            }
        approved = shown if ticket and self._is_approved(ticket) else set()
        grants, remaining = self._match_grants([r for r in sharing.unshared if r.rule not in approved], actions, terms)
        if not remaining and (sharing.pending or sharing.unasked):
            return decision
        if not remaining:
            return self._permit(decision, ticket, bool(approved), grants, sharing.approved)
        if ticket and ticket.state == "pending" and {reason.rule for reason in remaining} <= shown:
            return replace(decision, ticket=ticket.id)
        note = None
        if ticket:
            why = "its rules or reviewers have changed" if same_facts else "a fact has changed"
            self._tickets.move(ticket, "superseded", call=decision.id, why=why)
            note = f"Ticket {ticket.id} no longer applies: {why}."
            remaining += [reason for reason in sharing.unshared if reason.rule in approved]
        return replace(decision, note=note, ticket=self._ask(terms_for(self._policy, self._principal, remaining)))

    def _wait_on_shared(self, decision: Decision, sharing: Sharing) -> Decision:
        """Asks about each value that has no ticket yet, and tells the agent what the shared tickets cover."""
        waits_on = sharing.pending | {subject: self._ask(terms, subject) for subject, terms in sharing.unasked.items()}
        for subject, ticket_id in waits_on.items():
            note = f"Ticket {ticket_id} is for every call that `{subject.rule}` defers with this `{subject.fact}`."
            decision = _noted(replace(decision, ticket=decision.ticket or ticket_id), note)
        return decision

    def _closed_refusal(self, ticket: Ticket, same_facts: bool | None) -> tuple[str, str, str] | None:
        """The rule id, detail and advice with which a denied or expired ticket denies the call.

        A denial stands until its ticket would have expired, so an agent cannot wear reviewers down by asking again.
        """
        if ticket.state in OPEN:
            return None
        if ticket.state == "denied" and same_facts is not False and tickets.now() < (ticket.expires or 0):
            return self._reviewers_refusal(ticket, "this call")
        self._tickets.forget(ticket)
        if ticket.state == "expired":
            return "stopgo:review-expired", "Its ticket expired.", "Tell the user. Calling again opens a new ticket."
        return None

    def _reviewers_refusal(self, ticket: Ticket, what: str) -> tuple[str, str, str]:
        why = next((vote.why for vote in self._tickets.votes(ticket) if not vote.approves), None)
        detail = f"A reviewer denied {what}: {why}" if why else f"A reviewer denied {what}."
        return "stopgo:review-denied", detail, "Tell the user. Do not reach the same result another way."

    def _is_approved(self, ticket: Ticket) -> bool:
        """Whether the approvals satisfy today's reviewers and quorums, which may have changed since the vote."""
        roster = self._roster(list(ticket.terms.roster.groups))
        return ticket.state == "approved" and not roster.lacking(self._tickets.approvers(ticket))

    def _match_grants(
        self, reasons: list[Reason], actions: Sequence[Action], terms: Terms
    ) -> tuple[list[Grant], list[Reason]]:
        """Returns the grants that cover some of the reasons, and the reasons that none covers."""
        taken: list[Grant] = []
        remaining = []
        for reason in reasons:
            rule = terms.rules[reason.rule]
            spent = Counter(grant.id for grant in taken)
            usable = (
                grant
                for grant in self._grants.open_for(self._principal, reason.rule)
                if self._has_grants
                and not reason.unknown
                and grant.fingerprint == rule.fingerprint
                and grant.uses_left > spent[grant.id]
                and grant.covers(actions[reason.position])
                and not self._roster(rule.groups).lacking(grant.signers)
                and not self._covers_a_denial(grant)
            )
            if grant := next(usable, None):
                taken.append(grant)
            else:
                remaining.append(reason)
        return taken, remaining

    def _covers_a_denial(self, grant: Grant) -> bool:
        """Whether the grant covers a call that a reviewer denied.

        Such a grant would permit a slight variant of that call.
        """
        denials = self._tickets.standing_denials(grant.principal, grant.rule)
        calls = (self._ledger.calls.get(each.call) for each in denials)
        return any(grant.covers(action) for call in calls if call for action in call.actions)

    def _permit(
        self, decision: Decision, ticket: Ticket | None, approved: bool, grants: list[Grant], shared: list[str]
    ) -> Decision:
        for grant in grants:
            self._grants.use(grant)
        if ticket and approved:
            self._tickets.move(ticket, "used", call=decision.id)
        elif ticket:
            why = f"{'a grant' if grants else 'another ticket'} covers the call"
            self._tickets.move(ticket, "superseded", call=decision.id, why=why)
        # A verdict's record has room for one ticket. Any more are shared ones, and are listed with the grants.
        used = list(dict.fromkeys([ticket.id, *shared] if ticket and approved else shared))
        standing = (*(grant.id for grant in grants), *used[1:])
        return replace(decision, verdict=Verdict.PERMIT, ticket=used[0] if used else None, grants=standing)

    def _ask(self, terms: Terms, subject: Subject | None = None) -> str:
        """Returns the id of a new ticket, which `follow_up` will open."""
        new = _NewTicket(self._tickets.new_id(), "review", terms, subject)
        self._to_open.append(new)
        return new.id

    def _within_budgets(self, decision: Decision) -> Decision:
        """Denies the call, and opens nothing, if a new ticket would go to a group that takes no more."""
        groups = {name: group for new in self._to_open for name, group in new.terms.roster.groups.items()}
        for name, group in groups.items():
            budget = Budget(self._tickets, name, group, self._policy.config.zone)
            if not budget.is_full():
                continue
            if group.over_budget == "deny":
                self._to_open.clear()
                decision = replace(decision, note=None)  # It may name a ticket that now will not be opened.
                return _denied(decision, None, "stopgo:review-budget", str(budget), "Tell the user. Try again later.")
            decision = _noted(decision, f"{budget} The ticket may wait long.")
        return decision

    def _is_sampled(self, tool: str) -> bool:
        review = self._policy.config.review
        return _chance.random() < review.audit and any(matches(pattern, tool) for pattern in review.audit_tools)

    def _roster(self, groups: Sequence[str]) -> Roster:
        return current_roster(self._policy.config, groups, self._principal, self._ledger.sign_ins)


def _noted(decision: Decision, note: str) -> Decision:
    return replace(decision, note=f"{decision.note} {note}" if decision.note else note)


def _denied(decision: Decision, ticket: str | None, rule: str, detail: str, advice: str) -> Decision:
    reason = Reason(rule, Verdict.DENY, decision.call.tool, detail, advice=advice)
    return replace(decision, verdict=Verdict.DENY, reasons=(*decision.reasons, reason), ticket=ticket)
