"""The duties that runs have left open. What each is about lies in its run's payload, so that it can be erased."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import Any

from msgspec import Struct, convert

from stopgo.core import jsonio
from stopgo.core.values import Reason
from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database
from stopgo.ledger.records import OPERATIONS, DutyClosed, DutyLeft, DutyRestarted, RunFinished
from stopgo.ledger.tickets import Ticket, Tickets

BY_A_RUN = "run "
"""How `by` starts when a run closed a step, and not a person."""


class Case(Struct, frozen=True, omit_defaults=True):
    """One use of a procedure: for a record, for an item in a mailbox or a channel, or for a run."""

    procedure: str
    subject: str
    """What it is for, such as `invoice INV-7`."""
    cause: str
    """Why it started."""
    started: date | None
    key: str | None = None
    item: dict[str, Any] | None = None
    only_waits: bool = False
    """A record's state started it, and no run has touched the record. It ends if that state does."""


class OpenDuty(Struct, frozen=True):
    """A step that a run left. `case` and `reason` are None once that run is erased."""

    id: str
    rule: str
    run: str
    due: date | None
    case: Case | None = None
    reason: Reason | None = None


class Duties:
    """The store of open duties."""

    def __init__(self, database: Database, chain: Chain, tickets: Tickets) -> None:
        self._db = database
        self._chain = chain
        self._tickets = tickets

    def id_of(self, rule: str, subject: str) -> str:
        """Salted, so that the id does not give away a subject that was erased."""
        return f"d_{jsonio.digest([self._db.salt, rule, subject.casefold()])[:12]}"

    def open(self) -> list[OpenDuty]:
        """Those that are due first."""
        events = [*self._chain.of_run(OPERATIONS, DutyLeft), *self._chain.of_run(OPERATIONS, DutyClosed)]
        latest = {each.body["id"]: each.body for each in sorted(events, key=lambda each: each.body["seq"])}
        left = [body for body in latest.values() if body["kind"] == DutyLeft.kind]
        details: dict[tuple[str, str], Any] = {}
        for run in {body["left_by"] for body in left}:
            for finish in self._chain.of_run(run, RunFinished):
                details |= {(run, name): each for name, each in (finish.payload or {}).get("left", {}).items()}
        found = []
        for body in left:
            fields = {"id": body["id"], "rule": body["rule"], "run": body["left_by"], "due": body["due"]}
            found.append(convert(fields | details.get((body["left_by"], body["id"]), {}), OpenDuty))
        return sorted(found, key=lambda each: (each.due or date.min, each.rule, each.id))

    def leave(self, duties: Sequence[OpenDuty]) -> Mapping[str, Any]:
        """Returns what the caller must store under `left`, in the payload of the run's report."""
        for duty in duties:
            due = duty.due.isoformat() if duty.due else None
            self._chain.append(OPERATIONS, DutyLeft(duty.id, duty.rule, duty.run, due))
        return {duty.id: {"case": duty.case, "reason": duty.reason} for duty in duties}

    def close(self, ids: Collection[str], by: str, why: str | None = None) -> None:
        for duty_id in sorted(ids):
            self._chain.append(OPERATIONS, DutyClosed(duty_id, by), {"why": why} if why else None)

    def reopen(self, ids: Collection[str]) -> None:
        """Leaves closed steps open again, as they last stood."""
        closed = set(ids) - {duty.id for duty in self.open()}
        for body in {each["id"]: each for each in self._chain.bodies(OPERATIONS, DutyLeft)}.values():
            if body["id"] in closed:
                self._chain.append(OPERATIONS, DutyLeft(body["id"], body["rule"], body["left_by"], body["due"]))

    def handed_over(self, rules: Collection[str]) -> dict[str, Ticket]:
        """By a case's id, the ticket that covers it. That ends when a run finds the step met, or starts it again."""
        tickets = self._tickets.hand_overs(rules)
        # An earlier release can give a plain approval, which settles nothing.
        tickets = [each for each in tickets if each.state != "approved" or self._tickets.settlement(each)]
        if not tickets:
            return {}
        closings = self._chain.of_run(OPERATIONS, DutyClosed)
        met = {each.body["id"]: each.n for each in closings if each.body["by"].startswith(BY_A_RUN)}
        restarts = self._chain.bodies(OPERATIONS, DutyRestarted)
        ended = {(body["id"], body["ticket"]) for body in restarts}
        return {
            case: ticket
            for ticket in tickets
            for case in ticket.terms.cases
            if (case, ticket.id) not in ended and met.get(case, 0) < ticket.record
        }

    def restart(self, tickets: Mapping[str, str]) -> None:
        """`tickets` gives, by a case's id, the ticket that covers it no longer."""
        for duty_id, ticket_id in sorted(tickets.items()):
            self._chain.append(OPERATIONS, DutyRestarted(duty_id, ticket_id))
