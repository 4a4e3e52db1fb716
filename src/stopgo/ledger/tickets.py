"""Tickets, and the ledger records that open, decide and close them.

pending -> approved -> used
   |          |
   +----------+-> denied, expired or superseded

A shared ticket is never used up. It stays approved until it expires.
Nor is the ticket of a hand-over, and that one never expires.
"""

import secrets
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import UNSET, Struct

from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import Roster
from stopgo.core.values import Decision
from stopgo.ledger.calls import HAND_OVER
from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import TicketMoved, TicketOpened, TicketReviewed

State = Literal["pending", "approved", "used", "denied", "expired", "superseded"]
Kind = Literal["review", "audit"]
Choice = Literal["waive", "take"]
CHOSEN = {"waive": "waived", "take": "taken on"}
OPEN = ("pending", "approved")

_RUNS_AT_ONCE = 50
_COLUMNS = "id, kind, state, call, run, principal, tool, stakes, opened, expires, policy, record, terms"


class RuleCopy(Struct, frozen=True):
    """A rule as it stood when the ticket was opened."""

    fingerprint: str
    text: str
    groups: tuple[str, ...]


class Terms(Struct, frozen=True, omit_defaults=True):
    """What a ticket asks: which rules to lift, and whose approval that takes."""

    rules: dict[str, RuleCopy]
    roster: Roster
    per: str | None = None
    """For a shared ticket, the fact that its calls agree on. The value is in a payload, where it can be erased."""
    cases: tuple[str, ...] = ()
    """For a hand-over, the ids of the cases that it covers."""


class Subject(Struct, frozen=True):
    """What a shared ticket is about: every call of the principal that the rule defers with this value of a fact."""

    principal: str
    rule: str
    fact: str
    value: str


class Ticket(Struct, frozen=True):
    """A call that waits for a person, or a permitted one that was sampled for an audit."""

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
    """One reviewer's answer to a ticket."""

    reviewer: str
    approves: bool
    at: float
    why: str | None
    choice: Choice | None = None


class VoteFilter(Struct, frozen=True):
    """The votes of one reviewer, in a period, or both."""

    reviewer: str | None = None
    since: float | None = None
    until: float | None = None

    def query(self, kind: Kind) -> tuple[str, list[Any]]:
        tests = {"kind = ?": kind, "reviewer = ?": self.reviewer, "at >= ?": self.since, "at < ?": self.until}
        given = {test: value for test, value in tests.items() if value is not None}
        return f"FROM votes JOIN tickets ON id = ticket WHERE {' AND '.join(given)}", list(given.values())


def now() -> float:
    return time.time()


class Tickets:
    """The store of tickets and their votes."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain

    def new_id(self, kind: Kind = "review") -> str:
        return f"{'t' if kind == 'review' else 'a'}_{secrets.token_hex(6)}"

    def open(self, ticket: Ticket, key: str | None, subject: Subject | None = None) -> None:
        """`key` names the request, so that an identical one finds this ticket."""
        expires = ticket.expires and int(ticket.expires)
        rules = {name: rule.fingerprint for name, rule in ticket.terms.rules.items()}
        body = TicketOpened(ticket.id, ticket.call, ticket.kind, expires, rules)
        record = self._chain.append(ticket.run, body, msgspec.structs.asdict(subject) if subject else None)
        row = msgspec.structs.astuple(ticket)[:-2]
        self._db.run(
            f"INSERT INTO tickets ({_COLUMNS}, request) VALUES ({', '.join('?' * 14)})",
            *row,
            record,
            msgspec.json.encode(ticket.terms).decode(),
            key,
        )
        self._db.run_many(
            "INSERT INTO ticket_rules (rule, ticket) VALUES (?, ?)", [(rule, ticket.id) for rule in rules]
        )
        groups = ticket.terms.roster.groups if ticket.kind == "review" else ()
        self._db.run_many(
            "INSERT INTO ticket_groups (ticket, name, reviewed) VALUES (?, ?, NULL)",
            [(ticket.id, group) for group in groups],
        )

    def find(self, ticket_id: str) -> Ticket | None:
        return next(iter(self._where("id = ?", ticket_id)), None)

    def get(self, ticket_id: str) -> Ticket:
        if (found := self.find(ticket_id)) is None:
            raise StopgoError(f"There is no ticket `{ticket_id}`. `stopgo review list` shows the ids.")
        return found

    def subject(self, ticket: Ticket) -> Subject | None:
        """What a shared ticket is about. None for any other ticket, and once its run is erased."""
        payload = self._chain.get(ticket.record).payload if ticket.terms.per else None
        return msgspec.convert(payload, Subject) if payload else None

    def pending(self, kind: Kind, limit: int, offset: int) -> list[Ticket]:
        """Highest stakes first, then oldest first."""
        condition = "kind = ? AND state = 'pending' ORDER BY stakes DESC, opened LIMIT ? OFFSET ?"
        return self._where(condition, kind, limit, offset)

    def closed(self, kind: Kind, limit: int, offset: int) -> list[Ticket]:
        """Those that are not pending, newest first."""
        return self._where("kind = ? AND state <> 'pending' ORDER BY record DESC LIMIT ? OFFSET ?", kind, limit, offset)

    def decided(self, kind: Kind, limit: int, offset: int) -> list[Ticket]:
        """Those that are not pending, by their last vote, or else by when they expired or opened. The latest first."""
        when = (
            "coalesce((SELECT max(at) FROM votes WHERE ticket = id), "
            "CASE WHEN state = 'expired' THEN expires END, opened)"
        )
        condition = f"kind = ? AND state <> 'pending' ORDER BY {when} DESC, record DESC LIMIT ? OFFSET ?"
        return self._where(condition, kind, limit, offset)

    def voted_on(self, kind: Kind, votes: VoteFilter, limit: int, offset: int) -> list[Ticket]:
        """Those that have such a vote, with the latest vote first. Some may still wait for a second reviewer."""
        rest, parameters = votes.query(kind)
        query = f"SELECT ticket {rest} GROUP BY ticket ORDER BY max(votes.record) DESC LIMIT ? OFFSET ?"
        return [self.get(ticket_id) for (ticket_id,) in self._db.rows(query, *parameters, limit, offset)]

    def count_voted_on(self, kind: Kind, votes: VoteFilter) -> int:
        rest, parameters = votes.query(kind)
        return int(self._db.row(f"SELECT count(DISTINCT ticket) {rest}", *parameters)[0])

    def voters(self) -> list[str]:
        return [name for (name,) in self._db.rows("SELECT DISTINCT reviewer FROM votes ORDER BY reviewer")]

    def open_hand_overs(self) -> list[Ticket]:
        """Those that are pending or approved, oldest first."""
        condition = "kind = 'review' AND state IN ('pending', 'approved') AND tool = ? ORDER BY record"
        return [ticket for ticket in self._where(condition, HAND_OVER) if ticket.terms.cases]

    def count(self, kind: Kind, *, pending: bool) -> int:
        query = f"SELECT count(*) FROM tickets WHERE kind = ? AND state {'=' if pending else '<>'} 'pending'"
        return int(self._db.row(query, kind)[0])

    def standing_denials(self, principal: str, rule: str) -> list[Ticket]:
        condition = (
            "state = 'denied' AND expires > ? AND principal = ? "
            "AND EXISTS (SELECT 1 FROM ticket_rules WHERE rule = ? AND ticket = id)"
        )
        return self._where(condition, now(), principal, rule)

    def hand_overs(self, rules: Collection[str]) -> list[Ticket]:
        """Those of some duties that are pending, approved or denied, oldest first."""
        condition = (
            "tool = ? AND state <> 'superseded' AND "
            f"id IN (SELECT ticket FROM ticket_rules WHERE rule IN ({', '.join('?' * len(rules))})) ORDER BY record"
        )
        return self._where(condition, HAND_OVER, *rules) if rules else []

    def pending_hand_overs(self, run: str) -> list[Ticket]:
        found = self._where("run = ? AND tool = ? AND state = 'pending'", run, HAND_OVER)
        return [ticket for ticket in found if ticket.terms.cases]

    def settlement(self, ticket: Ticket) -> str | None:
        """How an approved hand-over was settled, such as `waived by dana`. The first to take it on has it."""
        votes = [vote for vote in self.votes(ticket) if vote.choice] if ticket.state == "approved" else []
        if not votes:
            return None
        names = [vote.reviewer for vote in (votes if votes[0].choice == "waive" else votes[:1])]
        return f"{CHOSEN[str(votes[0].choice)]} by {', '.join(dict.fromkeys(names))}"

    def to_announce(self, policy: Path, target: str) -> list[Ticket]:
        """A policy's pending tickets whose notification to the target is due."""
        condition = (
            "kind = 'review' AND state = 'pending' AND policy IN (?, ?) AND NOT EXISTS (SELECT 1 FROM deliveries "
            "WHERE ticket = id AND target = ? AND (due IS NULL OR due > ?)) ORDER BY stakes DESC, opened"
        )
        return self._where(condition, str(policy), str(policy.resolve()), target, now())

    def for_request(self, key: str, old_key: str) -> list[tuple[str, Ticket]]:
        """The request's tickets under any policy, with their stored keys, which are `key:policy digest`."""
        condition = "request > ? AND request < ? OR request = ? ORDER BY record"
        rows = self._db.rows(f"SELECT request, id FROM tickets WHERE {condition}", f"{key}:", f"{key};", old_key)
        return [(stored, self.get(ticket_id)) for stored, ticket_id in rows]

    def _where(self, condition: str, *parameters: Any) -> list[Ticket]:
        rows = self._db.rows(f"SELECT {_COLUMNS} FROM tickets WHERE {condition}", *parameters)
        return [Ticket(*row[:-1], msgspec.json.decode(row[-1], type=Terms)) for row in rows]  # type: ignore[call-arg]

    def move(self, ticket: Ticket, state: State, *, call: str | None = None, why: str | None = None) -> None:
        self._chain.append(ticket.run, TicketMoved(ticket.id, state, call, why))
        self._db.run("UPDATE tickets SET state = ? WHERE id = ?", state, ticket.id)
        if state == "approved":
            self._db.run("UPDATE tickets SET approved = 1 WHERE id = ?", ticket.id)
        if state in ("used", "superseded"):
            self.forget(ticket)

    def forget(self, ticket: Ticket) -> None:
        """Detach the ticket from its request, so that the next identical request opens a new one."""
        self._db.run("UPDATE tickets SET request = NULL WHERE id = ?", ticket.id)

    def expire(self) -> None:
        """Expire overdue tickets. A locked run is skipped, since its lock's holder calls this before it uses one."""
        due = "state IN ('pending', 'approved') AND expires <= ?"
        moment = now()
        runs = sorted({run for (run,) in self._db.rows(f"SELECT run FROM tickets WHERE {due}", moment)})
        for start in range(0, len(runs), _RUNS_AT_ONCE):
            with self._db.transaction():
                for run in runs[start : start + _RUNS_AT_ONCE]:
                    if not self._db.try_lock(on_run(run)):
                        continue
                    for ticket in self._where(f"{due} AND run = ?", moment, run):
                        self.move(ticket, "expired")

    def vote(self, ticket: Ticket, vote: Vote, looked: float | None) -> None:
        """`looked` is how long the reviewer had the ticket in view, where that is known."""
        body = TicketReviewed(ticket.id, vote.reviewer, "approve" if vote.approves else "deny", vote.choice or UNSET)
        record = self._chain.append(ticket.run, body, {"why": vote.why})
        seconds = max(vote.at - ticket.opened, 0) if looked is None else looked
        self._db.run(
            "INSERT INTO votes (ticket, record, reviewer, approves, at, seconds) VALUES (?, ?, ?, ?, ?, ?)",
            ticket.id,
            record,
            vote.reviewer,
            int(vote.approves),
            vote.at,
            seconds,
        )

    def reopen(self, ticket: Ticket, reviewer: str, why: str | None) -> None:
        self._chain.append(ticket.run, TicketReviewed(ticket.id, reviewer, "reopen"), {"why": why})
        self.move(ticket, "superseded", why="its denial was taken back")

    def reviews_since(self, group: str, since: float) -> int:
        query = "SELECT count(*) FROM ticket_groups WHERE name = ? AND reviewed >= ?"
        return int(self._db.row(query, group, since)[0])

    def unreviewed(self, group: str, limit: int) -> list[str]:
        """The ids of the pending tickets on which the group has not voted, highest stakes first."""
        query = (
            "SELECT id FROM tickets CROSS JOIN ticket_groups WHERE ticket = id AND state = 'pending' "
            "AND kind = 'review' AND name = ? AND reviewed IS NULL ORDER BY stakes DESC, opened LIMIT ?"
        )
        return [ticket_id for (ticket_id,) in self._db.rows(query, group, limit)]

    def is_reviewed(self, ticket_id: str, group: str) -> bool:
        query = "SELECT 1 FROM ticket_groups WHERE ticket = ? AND name = ? AND reviewed IS NOT NULL"
        return self._db.row(query, ticket_id, group) is not None

    def mark_reviewed(self, ticket_id: str, group: str) -> None:
        statement = "UPDATE ticket_groups SET reviewed = ? WHERE ticket = ? AND name = ? AND reviewed IS NULL"
        self._db.run(statement, now(), ticket_id, group)

    def votes(self, ticket: Ticket) -> list[Vote]:
        rows = self._db.rows(
            "SELECT reviewer, approves, at, record FROM votes WHERE ticket = ? ORDER BY record", ticket.id
        )
        votes = []
        for reviewer, approves, at, number in rows:
            record = self._chain.get(number)
            why = (record.payload or {}).get("why")
            votes.append(Vote(reviewer, bool(approves), at, why, record.body.get("choice")))
        return votes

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
    call = decision.id
    tool = decision.call.tool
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
