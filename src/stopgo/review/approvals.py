"""Applies reviewers' approvals and standing grants to a call that the rules have judged.

They can turn only a defer into a permit, and only for the rules that a reviewer was shown.
"""

import secrets
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.reviewers import DEFAULT_GROUP, Requester, Roster
from stopgo.core.values import Action, Call, Decision, Reason, Verdict
from stopgo.ledger import tickets
from stopgo.ledger.grants import Grant
from stopgo.ledger.locks import Lock, Rank, on_run
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import OPEN, Kind, RuleCopy, Terms, Ticket, ticket_for
from stopgo.policy.compiled import Policy
from stopgo.policy.tools import matches
from stopgo.review.budget import Budget
from stopgo.review.roster import groups_for, roster_for

_chance = secrets.SystemRandom()


def request_key(principal: str, task: object, server: str, call: Call) -> str:
    """A key that is the same for identical requests, whichever run or process makes them."""
    return jsonio.digest([principal, task, server, call])


def _first_release_key(policy: Policy, principal: str, task: object, action: Action) -> str:
    """The key that stopgo 0.1 gave a ticket: from the policy's real path, and the arguments with their defaults."""
    folder = str(policy.source.folder.path.resolve())
    return jsonio.digest([folder, principal, task, action.server, action.name, action.facts])


def terms_for(policy: Policy, principal: str, reasons: Sequence[Reason]) -> Terms:
    """What a ticket records about its rules and its reviewers, so that a later change to either can be seen."""
    group_of_rule = {rule.id: rule.group for rule in policy.source.rules if rule.defers}
    rules: dict[str, RuleCopy] = {}
    for reason in reasons:
        rule = policy.rule_by_id.get(reason.rule)
        earlier = rules[reason.rule].groups if reason.rule in rules else ()
        groups = tuple(sorted({*earlier, *groups_for(reason, group_of_rule)}))
        # Rewording a rule's advice keeps its approvals. Changing what it says, or who decides, does not.
        meaning: object
        if rule:
            meaning = {**rule.tree, "annotations": None}
        else:
            meaning = sorted({name for each in reasons for name in each.unchecked})
        rules[reason.rule] = RuleCopy(jsonio.digest([meaning, groups]), rule.text if rule else "", groups)
    groups_needed = [group for rule in rules.values() for group in rule.groups]
    return Terms(rules, roster_for(policy.config, groups_needed or [DEFAULT_GROUP], principal))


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
        self._after: Callable[[Decision], None] | None = None

    def find(self, decision: Decision, own: Action, *, has_tickets: bool) -> Ticket | None:
        """The ticket of an identical request. `has_tickets` is whether the principal has any for this tool."""
        defers = decision.verdict is Verdict.DEFER
        if self._requester is None or not (defers or has_tickets):
            return None
        if defers:
            self._deferred = decision
            self._has_grants = self._grants.any_open(self._principal)
        circumstances = self._requester.circumstances
        self._key = request_key(self._principal, circumstances, own.server, decision.call)
        self._old_key = _first_release_key(self._policy, self._principal, circumstances, own)
        self._ticket = self._current_ticket()
        return self._ticket

    def _current_ticket(self) -> Ticket | None:
        """This policy's ticket for the request.

        Several policies may share a ledger. A ticket is ours if its policy has the same files or the same folder.
        """
        self._tickets.expire()
        folder = self._policy.source.folder
        for key, ticket in self._tickets.for_request(self._key or "", self._old_key):
            if key in (self._stored_key, self._old_key) or Path(ticket.policy).resolve() == folder.path.resolve():
                return ticket
        return None

    @property
    def _stored_key(self) -> str:
        return f"{self._key}:{self._policy.digest}"

    def locks(self) -> list[Lock]:
        """The locks on everything that `settle` may change, given what `find` found."""
        if self._key is None:
            return []
        locks = [Lock(Rank.REQUEST, self._key)]
        if self._ticket:
            locks.append(on_run(self._ticket.run))
        if self._deferred is not None and self._ledger.db.concurrent:
            groups = terms_for(self._policy, self._principal, self._deferred.reasons).roster.groups
            locks += [Lock(Rank.BUDGET, name) for name, group in groups.items() if group.budget is not None]
        if self._has_grants:
            locks.append(Lock(Rank.GRANTS, self._principal))
        return locks

    def ticket_moved(self) -> bool:
        """Whether the request's ticket was replaced since `find`, or the principal has got a first grant."""
        if self._key is None:
            return False
        if self._deferred is not None and not self._has_grants and self._grants.any_open(self._principal):
            return True
        found = self._ticket
        self._ticket = self._current_ticket()
        return (found and found.id) != (self._ticket and self._ticket.id)

    def settle(self, decision: Decision, actions: Sequence[Action]) -> Decision:
        """Returns the final decision, after approvals, grants, denials and budgets.

        It may also sample the call for audit.
        """
        ticket = self._ticket
        if self._requester is None:
            return decision
        if decision.verdict is Verdict.DEFER:
            self.is_for_host = ticket is None and self._requester.host_can_ask and self._needs_no_reviewer(decision)
            return decision if self.is_for_host else self._settle_defer(decision, actions, self.same_facts)
        # A denial by an outage or a halt says nothing about the call, so it leaves an approval unused.
        certain = any(not reason.unknown and not reason.rule.startswith("stopgo:") for reason in decision.deciding)
        if ticket and ticket.state in OPEN and (decision.permitted or certain):
            why = "the rules now permit the call" if decision.permitted else "a rule now denies the call"
            self._tickets.move(ticket, "superseded", call=decision.id, why=why)
        if decision.permitted and self._is_sampled(decision.call.tool):
            roster = roster_for(self._policy.config, [self._policy.config.review.audit_group], self._principal)
            self._after = lambda final: self._open(self._tickets.new_id("audit"), "audit", final, Terms({}, roster))
        return decision

    def follow_up(self, decision: Decision) -> None:
        """Opens any new ticket. A ticket refers to its call, so this runs after the call is recorded."""
        if self._after:
            self._after(decision)

    def _needs_no_reviewer(self, decision: Decision) -> bool:
        groups = terms_for(self._policy, self._principal, decision.reasons).roster.groups
        return list(groups) == [DEFAULT_GROUP] and DEFAULT_GROUP not in self._policy.config.reviewers

    def _settle_defer(self, decision: Decision, actions: Sequence[Action], same_facts: bool | None) -> Decision:
        ticket = self._ticket
        if ticket and (refusal := self._closed_refusal(ticket, same_facts)):
            return _denied(decision, ticket.id, *refusal)
        ticket = ticket if ticket and ticket.state in OPEN else None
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
        grants, remaining = self._match_grants([r for r in decision.reasons if r.rule not in approved], actions, terms)
        if not remaining:
            return self._permit(decision, ticket, bool(approved), grants)
        if ticket and ticket.state == "pending" and {reason.rule for reason in remaining} <= shown:
            return replace(decision, ticket=ticket.id)
        note = None
        if ticket:
            why = "its rules or reviewers have changed" if same_facts else "a fact has changed"
            self._tickets.move(ticket, "superseded", call=decision.id, why=why)
            note = f"Ticket {ticket.id} no longer applies: {why}."
            remaining += [reason for reason in decision.reasons if reason.rule in approved]
        return self._new_ticket(replace(decision, note=note), terms_for(self._policy, self._principal, remaining))

    def _closed_refusal(self, ticket: Ticket, same_facts: bool | None) -> tuple[str, str, str] | None:
        """The rule id, detail and advice with which a denied or expired ticket denies the call.

        A denial stands until its ticket would have expired, so an agent cannot wear reviewers down by asking again.
        """
        if ticket.state in OPEN:
            return None
        if ticket.state == "denied" and same_facts is not False and tickets.now() < (ticket.expires or 0):
            why = next((vote.why for vote in self._tickets.votes(ticket) if not vote.approves), None)
            detail = f"A reviewer denied this call: {why}" if why else "A reviewer denied this call."
            return "stopgo:review-denied", detail, "Tell the user. Do not reach the same result another way."
        self._tickets.forget(ticket)
        if ticket.state == "expired":
            return "stopgo:review-expired", "Its ticket expired.", "Tell the user. Calling again opens a new ticket."
        return None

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

    def _permit(self, decision: Decision, ticket: Ticket | None, approved: bool, grants: list[Grant]) -> Decision:
        for grant in grants:
            self._grants.use(grant)
        if ticket:
            why = None if approved else "a grant covers the call"
            self._tickets.move(ticket, "used" if approved else "superseded", call=decision.id, why=why)
        used = ticket.id if ticket and approved else None
        return replace(decision, verdict=Verdict.PERMIT, ticket=used, grants=tuple(grant.id for grant in grants))

    def _new_ticket(self, decision: Decision, terms: Terms) -> Decision:
        for name, group in terms.roster.groups.items():
            budget = Budget(self._tickets, name, group, self._policy.config.zone)
            if not budget.is_full():
                continue
            if group.over_budget == "deny":
                return _denied(decision, None, "stopgo:review-budget", str(budget), "Tell the user. Try again later.")
            decision = replace(decision, note=f"{budget} The ticket may wait long.")
        ticket_id = self._tickets.new_id()
        self._after = lambda final: self._open(ticket_id, "review", final, terms)
        return replace(decision, ticket=ticket_id)

    def _open(self, ticket_id: str, kind: Kind, decision: Decision, terms: Terms) -> None:
        seconds = self._policy.config.review.expires if kind == "review" else None
        folder = str(self._policy.source.folder.path)  # Not resolved: a deploy may point the link elsewhere.
        ticket = ticket_for(ticket_id, kind, decision, self._principal, folder, terms, seconds)
        self._tickets.open(ticket, self._stored_key if kind == "review" else None)

    def _is_sampled(self, tool: str) -> bool:
        review = self._policy.config.review
        return _chance.random() < review.audit and any(matches(pattern, tool) for pattern in review.audit_tools)

    def _roster(self, groups: Sequence[str]) -> Roster:
        return roster_for(self._policy.config, groups, self._principal)


def _denied(decision: Decision, ticket: str | None, rule: str, detail: str, advice: str) -> Decision:
    reason = Reason(rule, Verdict.DENY, decision.call.tool, detail, advice=advice)
    return replace(decision, verdict=Verdict.DENY, reasons=(*decision.reasons, reason), ticket=ticket)
