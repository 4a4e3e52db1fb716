"""The reviewer's side: the queue, and each decision. Nothing that an agent can reach calls this."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

from stopgo.core.counting import fields_of
from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.core.reviewers import Roster
from stopgo.core.values import Action
from stopgo.ledger import tickets
from stopgo.ledger.calls import CallRecord
from stopgo.ledger.grants import MAX_SECONDS, MAX_USES, Grant
from stopgo.ledger.locks import Lock, Rank, on_run
from stopgo.ledger.records import MeasureFinding
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import Choice, Kind, Ticket, Vote
from stopgo.review.budget import Budget
from stopgo.review.roster import config_at, current_roster

MAX_REASON = 2000


class ReviewQueue:
    """Lists tickets, and records reviewers' decisions on tickets and grants.

    Make one for each command or page, since it caches what it has read of policies and budgets.
    """

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.tickets = ledger.tickets
        self.grants = ledger.grants
        self._config_at = cache(config_at)
        self._next_up: dict[tuple[str, str], set[str] | None] = {}
        self.tickets.expire()

    def queue(self, kind: Kind = "review", *, limit: int = 2**62, offset: int = 0) -> list[Ticket]:
        """Pending tickets, highest stakes first, then oldest first."""
        return self.tickets.pending(kind, limit, offset)

    def closed(self, kind: Kind = "review", *, limit: int = 2**62, offset: int = 0) -> list[Ticket]:
        """The tickets that are no longer pending, newest first."""
        return self.tickets.closed(kind, limit, offset)

    def count(self, kind: Kind = "review") -> int:
        return self.tickets.count(kind, pending=True)

    def call_of(self, ticket: Ticket) -> CallRecord:
        call = self.ledger.calls.get(ticket.call)
        if call is None:
            raise StopgoError(f"The call of ticket {ticket.id} is missing. Run `stopgo log --verify`.")
        return call

    def finding(self, ticket: Ticket) -> dict[str, Any] | None:
        """What a model judge found, if a judge opened the ticket."""
        if ticket.kind != "audit":
            return None
        for record in self.ledger.chain.of_run(ticket.run, MeasureFinding):
            if record.body["id"] == ticket.id:
                details = record.payload or dict.fromkeys(("clause", "reason", "model"), "(erased)")
                return {"measure": record.body["measure"], "cite": record.body["cite"], **details}
        return None

    def roster(self, ticket: Ticket, groups: Sequence[str] = ()) -> Roster:
        """The ticket's reviewers, from the policy as it is now.

        If the policy cannot be read, the ticket's own copy is used. The gate checks again before it permits the call.
        """
        recorded = ticket.terms.roster
        config = self._config_at(ticket.policy)
        names = groups or list(recorded.groups)
        if config is None:
            copy = Roster({name: recorded.groups[name] for name in names}, recorded.barred)
            return copy.including(self.ledger.sign_ins.people(), tickets.now())
        return current_roster(config, names, ticket.principal, self.ledger.sign_ins)

    def lacking(self, ticket: Ticket) -> dict[str, int]:
        """How many more approvals the ticket needs from each group."""
        return self.roster(ticket).lacking(self.tickets.approvers(ticket)) if ticket.kind == "review" else {}

    def budgets(self, ticket: Ticket) -> list[Budget]:
        config = self._config_at(ticket.policy)
        zone = config.zone if config else ZoneInfo("UTC")
        groups = self.roster(ticket).groups if ticket.kind == "review" else {}
        return [Budget(self.ledger.tickets, name, group, zone) for name, group in groups.items()]

    def is_waiting(self, ticket: Ticket) -> bool:
        """Whether tickets with higher stakes take what is left of a group's budget."""
        if ticket.state != "pending":
            return False
        for budget in self.budgets(ticket):
            key = (ticket.policy, budget.name)
            if key not in self._next_up:
                self._next_up[key] = budget.next_up()
            next_up = self._next_up[key]
            if next_up is not None and ticket.id not in next_up and not budget.has_seen(ticket.id):
                return True
        return False

    def approve(self, ticket_id: str, reviewer: str, why: str | None = None, *, looked: float | None = None) -> Ticket:
        """Records an approval. On an audit ticket, it means that the call was right."""
        _refuse_hand_over(self.tickets.get(ticket_id))
        with self._transaction(ticket_id):
            self._approve(ticket_id, Vote(reviewer, True, tickets.now(), checked_reason(why)), looked)
        return self.tickets.get(ticket_id)

    def settle(
        self, ticket_id: str, reviewer: str, choice: Choice, why: str | None = None, *, looked: float | None = None
    ) -> Ticket:
        """Waives a duty that was handed over, or takes it on. All who make up a quorum must choose the same."""
        with self._transaction(ticket_id):
            ticket = self.tickets.get(ticket_id)
            if not ticket.terms.cases:
                raise StopgoError(f"{ticket.id} is about a call, not a duty. Approve or deny it.")
            other = next((vote for vote in self.tickets.votes(ticket) if vote.choice not in (None, choice)), None)
            if other and ticket.state == "pending":
                raise StopgoError(f"`{other.reviewer}` chose to {other.choice} {ticket.id}. Do the same, or deny it.")
            self._approve(ticket_id, Vote(reviewer, True, tickets.now(), checked_reason(why), choice), looked)
            if choice == "waive" and not self.lacking(ticket):
                left = {duty.id for duty in self.ledger.duties.open()}
                self.ledger.duties.close(left.intersection(ticket.terms.cases), reviewer)
        return self.tickets.get(ticket_id)

    def _approve(self, ticket_id: str, vote: Vote, looked: float | None) -> None:
        ticket = self._ticket_in_state(ticket_id, "pending")
        self.roster(ticket).check_approver(vote.reviewer)
        if vote.reviewer in self.tickets.approvers(ticket) and self.lacking(ticket):
            raise StopgoError(f"`{vote.reviewer}` has already approved {ticket.id}. It needs someone else.")
        if self.call_of(ticket).record.payload is None:
            raise StopgoError(f"The arguments of {ticket.id} were erased, so it cannot be approved.")
        self._vote(ticket, vote, looked)
        if not self.lacking(ticket):
            self.tickets.move(ticket, "approved")

    def deny(self, ticket_id: str, reviewer: str, why: str | None = None, *, looked: float | None = None) -> Ticket:
        """Denies a ticket. One denial is enough, and it also withdraws an approval that has not been used."""
        with self._transaction(ticket_id):
            ticket = self._ticket_in_state(ticket_id, *tickets.OPEN)
            self.roster(ticket).check_member(reviewer)
            self._vote(ticket, Vote(reviewer, False, tickets.now(), checked_reason(why)), looked)
            self.tickets.move(ticket, "denied")
            if ticket.terms.cases and ticket.state == "approved":
                self.ledger.duties.reopen(ticket.terms.cases)
        return self.tickets.get(ticket_id)

    def reopen(self, ticket_id: str, reviewer: str, why: str | None = None) -> Ticket:
        """Take back a denial. That approves nothing: the next identical call opens a new ticket."""
        with self._transaction(ticket_id):
            ticket = self._ticket_in_state(ticket_id, "denied")
            self.roster(ticket).check_approver(reviewer)
            self.tickets.reopen(ticket, reviewer, checked_reason(why))
        return self.tickets.get(ticket_id)

    def grantable(self, ticket: Ticket) -> dict[str, Action]:
        """The ticket's rules that a grant can lift, each with the action that it fired on."""
        call = self.call_of(ticket)
        actions = () if ticket.terms.per or ticket.terms.cases else call.actions
        return {
            reason.rule: actions[reason.position]
            for reason in reversed(call.decision.reasons)
            if actions
            and reason.rule in ticket.terms.rules
            and not reason.unknown
            and not reason.rule.startswith("stopgo:")
        }

    def grant(
        self,
        ticket_id: str,
        reviewer: str,
        *,
        same: Sequence[str],
        uses: int,
        seconds: float,
        rule: str | None = None,
        why: str | None = None,
        looked: float | None = None,
    ) -> Grant:
        """Approve a ticket, and let `uses` further calls past its rule if they agree with it on `same`."""
        if not 0 < uses <= MAX_USES or not 0 < seconds <= MAX_SECONDS:
            raise StopgoError(f"A grant has 1 to {MAX_USES} uses, and lasts at most 30 days.")
        with self._transaction(ticket_id):
            ticket = self._ticket_in_state(ticket_id, "pending")
            _refuse_hand_over(ticket)
            if ticket.terms.per:
                raise StopgoError(f"{ticket.id} already covers every call with its `{ticket.terms.per}`. Approve it.")
            actions = self.grantable(ticket)
            if not actions:
                raise StopgoError(
                    f"{ticket.id} rests on unclear or unknown facts, so it can only be approved as it is."
                )
            rule = rule or (next(iter(actions)) if len(actions) == 1 else "")
            if rule not in actions:
                raise StopgoError(f"Name the rule to grant with --rule: {', '.join(sorted(actions))}.")
            values = _values(actions[rule], same)
            grant = self.grants.create(ticket, rule, actions[rule].name, values, uses, tickets.now() + seconds)
            return self.sign(grant.id, reviewer, why, looked=looked)

    def sign(self, grant_id: str, reviewer: str, why: str | None = None, *, looked: float | None = None) -> Grant:
        """Signs a grant, which takes effect once it has its group's quorum.

        This also approves its ticket, if pending.
        """
        with self._transaction(self.grants.get(grant_id).ticket):
            grant = self._open_grant(grant_id)
            ticket = self.tickets.get(grant.ticket)
            self.grant_roster(grant).check_approver(reviewer)
            if ticket.state == "pending" and reviewer not in self.tickets.approvers(ticket):
                self.approve(ticket.id, reviewer, why, looked=looked)
            self.grants.sign(grant, reviewer, checked_reason(why))
        return self.grants.get(grant_id)

    def revoke(self, grant_id: str, reviewer: str, why: str | None = None) -> Grant:
        with self._transaction(self.grants.get(grant_id).ticket):
            grant = self._open_grant(grant_id)
            self.grant_roster(grant).check_member(reviewer)
            self.grants.revoke(grant, reviewer, checked_reason(why))
        return self.grants.get(grant_id)

    def grant_roster(self, grant: Grant) -> Roster:
        ticket = self.tickets.get(grant.ticket)
        return self.roster(ticket, ticket.terms.rules[grant.rule].groups)

    def _transaction(self, ticket_id: str) -> AbstractContextManager[None]:
        ticket = self.tickets.get(ticket_id)
        budgets = [Lock(Rank.BUDGET, each.name) for each in self.budgets(ticket) if each.group.budget is not None]
        return self.ledger.transaction(on_run(ticket.run), Lock(Rank.GRANTS, ticket.principal), *budgets)

    def _vote(self, ticket: Ticket, vote: Vote, looked: float | None) -> None:
        mine = self.roster(ticket).groups_of(vote.reviewer)
        for budget in self.budgets(ticket):
            if budget.name not in mine:
                continue
            # A budget never stops a denial.
            if vote.approves and budget.holds_back(ticket.id):
                if budget.left:
                    first = "Decide the tickets with higher stakes first"
                else:
                    first = f"Wait for the next {budget.group.per}"
                raise StopgoError(f"{budget} {first}, or raise `budget` in stopgo.toml.")
            budget.spend(ticket.id)
        self.tickets.vote(ticket, vote, looked)
        if not vote.approves:
            self.grants.revoke_all(ticket.id, vote.reviewer, "its ticket was denied")

    def _ticket_in_state(self, ticket_id: str, *states: str) -> Ticket:
        self.tickets.expire()
        ticket = self.tickets.get(ticket_id)
        if ticket.state not in states:
            undo = f" To take that back: stopgo review reopen {ticket.id}" if ticket.state == "denied" else ""
            raise StopgoError(f"Ticket {ticket.id} is {ticket.state}, so there is nothing to decide.{undo}")
        return ticket

    def _open_grant(self, grant_id: str) -> Grant:
        grant = self.grants.get(grant_id)
        if grant.state != "open":
            raise StopgoError(f"Grant {grant.id} is {grant.state}.")
        return grant


def _refuse_hand_over(ticket: Ticket) -> None:
    if ticket.terms.cases:
        raise StopgoError(
            f"{ticket.id} is a duty that was handed over, so say what becomes of it: "
            f"`stopgo review waive {ticket.id}` if nobody need do it, or `stopgo review take {ticket.id}` if you will."
        )


def _values(action: Action, names: Sequence[str]) -> dict[str, Any]:
    fields = {name: value for name, value in fields_of(action).items() if value is not None}
    if not names:
        raise StopgoError(f"A grant is for named values. Choose among: {', '.join(fields) or 'none'}.")
    for name in names:
        if name not in fields:
            raise StopgoError(f"`{action.name}` has no value `{name}` here.{did_you_mean(name, fields)}")
    return {name: fields[name] for name in names}


def checked_reason(why: str | None) -> str | None:
    if why and len(why) > MAX_REASON:
        raise StopgoError(f"A reason is at most {MAX_REASON} characters. Shorten it.")
    return (why or "").strip() or None
