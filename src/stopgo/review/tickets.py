"""Tickets, and the ledger records that open, decide and close them.

pending -> approved -> used
   |          |
   +----------+-> denied, expired or superseded
"""

import secrets
import time
from typing import Any, Literal

import msgspec
from msgspec import Struct

from stopgo.core.errors import StopgoError
from stopgo.core.values import Decision
from stopgo.ledger.locks import on_run
from stopgo.ledger.store import Ledger
from stopgo.review.roster import Roster

State = Literal["pending", "approved", "used", "denied", "expired", "superseded"]
Kind = Literal["review", "audit"]
OPEN = ("pending", "approved")

_RUNS_AT_ONCE = 50
_COLUMNS = "id, kind, state, call, run, principal, tool, stakes, opened, expires, policy, record, terms"


class RuleCopy(Struct, frozen=True):
    """A rule as it stood when the ticket was opened."""

    fingerprint: str
    text: str
    groups: tuple[str, ...]


class Terms(Struct, frozen=True):
    rules: dict[str, RuleCopy]
    roster: Roster


class Ticket(Struct, frozen=True):
    id: str
    kind: Kind
    state: State
    call: str
    """The id of the deferred call. Its record holds the arguments and the facts."""
    run: str
    principal: str
    tool: str
    stakes: float
    opened: float
    expires: float | None
    policy: str
    """The policy's folder."""
    record: int
    terms: Terms


class Vote(Struct, frozen=True):
    reviewer: str
    approves: bool
    at: float
    why: str | None


def now() -> float:
    return time.time()


class Tickets:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._db = ledger.db

    def new_id(self, kind: Kind = "review") -> str:
        return f"{'t' if kind == 'review' else 'a'}_{secrets.token_hex(6)}"

    def open(self, ticket: Ticket, key: str | None) -> None:
        """`key` names the request, so that an identical one finds this ticket."""
        expires = ticket.expires and int(ticket.expires)
        fields = {"id": ticket.id, "call": ticket.call, "purpose": ticket.kind, "expires": expires}
        rules = {name: rule.fingerprint for name, rule in ticket.terms.rules.items()}
        record = self.ledger.chain.append(ticket.run, "ticket", {**fields, "rules": rules}, {})
        row = msgspec.structs.astuple(ticket)[:-2]
        self._db.run(
            f"INSERT INTO tickets ({_COLUMNS}, request) VALUES ({', '.join('?' * 14)})",
            *(*row, record, msgspec.json.encode(ticket.terms).decode(), key),
        )
        self._db.run_many("INSERT INTO ticket_rules VALUES (?, ?)", [(rule, ticket.id) for rule in rules])
        groups = ticket.terms.roster.groups if ticket.kind == "review" else ()
        self._db.run_many("INSERT INTO ticket_groups VALUES (?, ?, NULL)", [(ticket.id, group) for group in groups])

    def get(self, ticket_id: str) -> Ticket:
        if not (found := self.where("id = ?", ticket_id)):
            raise StopgoError(f"There is no ticket `{ticket_id}`. `stopgo review list` shows the ids.")
        return found[0]

    def for_request(self, key: str, old_key: str) -> list[tuple[str, Ticket]]:
        """The request's tickets under any policy, with their stored keys, which are `key:policy digest`."""
        condition = "request > ? AND request < ? OR request = ? ORDER BY record"
        rows = self._db.rows(f"SELECT request, id FROM tickets WHERE {condition}", f"{key}:", f"{key};", old_key)
        return [(stored, self.get(ticket_id)) for stored, ticket_id in rows]

    def any_for(self, principal: str, tool: str) -> bool:
        query = "SELECT 1 FROM tickets WHERE principal = ? AND tool = ? AND request IS NOT NULL LIMIT 1"
        return self._db.row(query, principal, tool) is not None

    def where(self, condition: str, *parameters: Any) -> list[Ticket]:
        rows = self._db.rows(f"SELECT {_COLUMNS} FROM tickets WHERE {condition}", *parameters)
        return [Ticket(*row[:-1], msgspec.json.decode(row[-1], type=Terms)) for row in rows]  # type: ignore[call-arg]

    def move(self, ticket: Ticket, state: State, *, call: str | None = None, why: str | None = None) -> None:
        fields = {"id": ticket.id, "state": state, "call": call, "why": why}
        self.ledger.chain.append(ticket.run, "ticket-state", fields, {})
        self._db.run("UPDATE tickets SET state = ? WHERE id = ?", state, ticket.id)
        if state == "approved":
            self._db.run("UPDATE tickets SET approved = 1 WHERE id = ?", ticket.id)
        if state in ("used", "superseded"):
            self.forget(ticket)

    def forget(self, ticket: Ticket) -> None:
        """The next identical request starts afresh."""
        self._db.run("UPDATE tickets SET request = NULL WHERE id = ?", ticket.id)

    def expire(self) -> None:
        """It waits for no run. Whoever holds a ticket's run calls this before acting on the ticket."""
        due, moment = "state IN ('pending', 'approved') AND expires <= ?", now()
        runs = sorted({run for (run,) in self._db.rows(f"SELECT run FROM tickets WHERE {due}", moment)})
        for start in range(0, len(runs), _RUNS_AT_ONCE):
            with self._db.transaction():
                for run in runs[start : start + _RUNS_AT_ONCE]:
                    for ticket in (
                        self.where(f"{due} AND run = ?", moment, run) if self._db.try_lock(on_run(run)) else ()
                    ):
                        self.move(ticket, "expired")

    def vote(self, ticket: Ticket, vote: Vote, looked: float | None) -> None:
        """`looked` is how long the reviewer had the ticket in view, where that is known."""
        fields = {"id": ticket.id, "by": vote.reviewer, "verdict": "approve" if vote.approves else "deny"}
        record = self.ledger.chain.append(ticket.run, "review", fields, {"why": vote.why})
        seconds = max(vote.at - ticket.opened, 0) if looked is None else looked
        self._db.run(
            "INSERT INTO votes VALUES (?, ?, ?, ?, ?, ?)",
            *(ticket.id, record, vote.reviewer, int(vote.approves), vote.at, seconds),
        )

    def votes(self, ticket: Ticket) -> list[Vote]:
        rows = self._db.rows(
            "SELECT reviewer, approves, at, record FROM votes WHERE ticket = ? ORDER BY record", ticket.id
        )
        return [
            Vote(reviewer, bool(approves), at, (self.ledger.chain.get(record).payload or {}).get("why"))
            for reviewer, approves, at, record in rows
        ]

    def approvers(self, ticket: Ticket) -> list[str]:
        return [
            row[0] for row in self._db.rows("SELECT reviewer FROM votes WHERE ticket = ? AND approves = 1", ticket.id)
        ]


def ticket_for(
    ticket_id: str, kind: Kind, decision: Decision, principal: str, policy: str, terms: Terms, seconds: float | None
) -> Ticket:
    stakes = [float(reason.stakes or 0) for reason in decision.deciding if reason.rule in terms.rules]
    opened = now()
    expires = None if seconds is None else opened + seconds
    call, tool = decision.id, decision.call.tool
    return Ticket(
        ticket_id,
        kind,
        "pending",
        call,
        decision.run,
        principal,
        tool,
        max(stakes, default=0),
        opened,
        expires,
        policy,
        0,
        terms,
    )
