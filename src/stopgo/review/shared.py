"""Finds the tickets that a call shares with others, because a rule marked `@per` defers them on the same value.

Such a ticket is about one rule and one value, and nothing else. Its approval is not spent by use.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.values import Action, Reason
from stopgo.ledger import tickets
from stopgo.ledger.locks import Lock, Rank, on_run
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import OPEN, Subject, Terms, Ticket, Tickets
from stopgo.policy.compiled import Policy
from stopgo.review.roster import current_roster, terms_for

MAX_SUBJECTS = 10
"""A call with more values than this gets one ticket of its own, so that it cannot flood the queue."""


class Sharing(Struct):
    """How the shared tickets bear on one deferred call."""

    unshared: list[Reason]
    """The reasons that need a ticket of the call's own, or a grant."""
    approved: list[str] = []
    pending: dict[Subject, str] = {}
    unasked: dict[Subject, Terms] = {}
    """The subjects that need a new ticket."""


def request_ticket(store: Tickets, policy: Policy, key: str, old_key: str = "") -> Ticket | None:
    """This policy's ticket for a key.

    Several policies may share a ledger. A ticket is ours if its policy has the same files or the same folder.
    """
    folder = policy.source.folder.path
    for stored, ticket in store.for_request(key, old_key):
        if stored in (f"{key}:{policy.digest}", old_key) or Path(ticket.policy).resolve() == folder.resolve():
            return ticket
    return None


def subject_of(policy: Policy, principal: str, reason: Reason, actions: Sequence[Action]) -> Subject | None:
    """What the reason shares with other calls. None unless its rule has `@per` and the value is known."""
    rule = policy.rule_by_id.get(reason.rule)
    if rule is None or rule.per is None:
        return None
    value = rule.shared_value(actions[reason.position])
    return None if value is None else Subject(principal, rule.id, ".".join(rule.per), value)


def key_of(subject: Subject) -> str:
    return jsonio.digest({"per": subject})


class SharedTickets:
    """The shared tickets of one call. `refresh` needs no lock, and the rest run under `locks`."""

    def __init__(
        self, ledger: Ledger, policy: Policy, principal: str, reasons: Sequence[Reason], actions: Sequence[Action]
    ) -> None:
        self._store = ledger.tickets
        self._sign_ins = ledger.sign_ins
        self._policy = policy
        self._reasons = [(reason, subject_of(policy, principal, reason, actions)) for reason in reasons]
        self._tickets: dict[Subject, Ticket | None] = {subject: None for _, subject in self._reasons if subject}

    def refresh(self) -> bool:
        """Reads the tickets again. Returns whether any was opened or replaced since the last time."""
        before = {ticket.id for ticket in self._found()}
        for subject in self._tickets:
            self._tickets[subject] = request_ticket(self._store, self._policy, key_of(subject))
        return before != {ticket.id for ticket in self._found()}

    def locks(self) -> list[Lock]:
        locks = [Lock(Rank.REQUEST, key_of(subject)) for subject in self._tickets]
        return locks + [on_run(ticket.run) for ticket in self._found()]

    def any_stands(self) -> bool:
        """Whether a reviewer has been asked, or has answered, about one of the call's values."""
        return self.denial() is not None or any(ticket.state in OPEN for ticket in self._found())

    def denial(self) -> Ticket | None:
        """A denied ticket that still stands. It does so until it would have expired."""
        denied = (ticket for ticket in self._found() if ticket.state == "denied")
        return next((ticket for ticket in denied if tickets.now() < (ticket.expires or 0)), None)

    def apply(self, call_id: str) -> Sharing:
        """Sorts the call's reasons by their tickets, and closes those that no longer apply. Check `denial` first."""
        sharing = Sharing([])
        for reason, subject in self._reasons:
            # What a reviewer approved says nothing of a rule that could not be checked.
            if subject is None or reason.unknown:
                sharing.unshared.append(reason)
                continue
            terms = terms_for(self._policy, subject.principal, [reason])
            ticket = self._tickets[subject]
            if ticket and not self._keep(ticket, terms, call_id):
                ticket = self._tickets[subject] = None
            if ticket and ticket.state == "approved":
                sharing.approved.append(ticket.id)
            elif len(self._tickets) > MAX_SUBJECTS:
                sharing.unshared.append(reason)
            elif ticket:
                sharing.pending[subject] = ticket.id
            else:
                sharing.unasked[subject] = Terms(terms.rules, terms.roster, subject.fact)
        return sharing

    def _keep(self, ticket: Ticket, terms: Terms, call_id: str) -> bool:
        """Whether the ticket is open under today's rule and reviewers. If not, it makes way for a new one."""
        if ticket.state not in OPEN:
            self._store.forget(ticket)
            return False
        roster = current_roster(self._policy.config, ticket.terms.roster.groups, ticket.principal, self._sign_ins)
        lacks_quorum = ticket.state == "approved" and roster.lacking(self._store.approvers(ticket))
        if lacks_quorum or _fingerprints(ticket.terms) != _fingerprints(terms):
            why = "its rules or reviewers have changed"
        elif self._store.subject(ticket) is None:
            why = "its value was erased"
        else:
            return True
        self._store.move(ticket, "superseded", call=call_id, why=why)
        return False

    def _found(self) -> list[Ticket]:
        return [ticket for ticket in self._tickets.values() if ticket]


def _fingerprints(terms: Terms) -> dict[str, str]:
    return {name: rule.fingerprint for name, rule in terms.rules.items()}
