"""Stores standing grants. Each lifts one rule for one principal and certain values, for a limited time and count."""

import secrets
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.counting import fields_of
from stopgo.core.errors import StopgoError
from stopgo.core.values import Action
from stopgo.ledger import tickets
from stopgo.ledger.chain import Chain
from stopgo.ledger.database import Database
from stopgo.ledger.records import OPERATIONS, GrantCreated, GrantRevoked, GrantSigned
from stopgo.ledger.tickets import Ticket

MAX_USES = 1000
MAX_SECONDS = 30 * 86_400
_COLUMNS = "id, ticket, rule, fingerprint, principal, uses, uses_left, until, revoked_by, record"


class Grant(Struct, frozen=True):
    """A standing approval for some further calls that agree with a ticket on named values."""

    id: str
    ticket: str
    rule: str
    fingerprint: str
    principal: str
    uses: int
    uses_left: int
    until: float
    revoked_by: str | None
    action: str
    values: dict[str, Any] | None
    """None once erased, and then it covers nothing."""
    signers: tuple[str, ...]

    @property
    def state(self) -> str:
        if self.revoked_by:
            return "revoked"
        if not self.uses_left:
            return "spent"
        return "expired" if self.until <= tickets.now() else "open"

    def covers(self, action: Action) -> bool:
        fields = fields_of(action)
        return (
            bool(self.values)
            and action.name == self.action
            and all(name in fields for name in self.values or ())
            and jsonio.canonical({name: fields[name] for name in self.values or ()}) == jsonio.canonical(self.values)
        )


class Grants:
    """The store of grants."""

    def __init__(self, database: Database, chain: Chain) -> None:
        self._db = database
        self._chain = chain

    def create(
        self, ticket: Ticket, rule: str, action: str, values: Mapping[str, Any], uses: int, until: float
    ) -> Grant:
        grant_id = f"g_{secrets.token_hex(6)}"
        fingerprint = ticket.terms.rules[rule].fingerprint
        body = GrantCreated(grant_id, ticket.id, rule, ticket.principal, uses, int(until))
        record = self._chain.append(OPERATIONS, body, {"action": action, "values": dict(values)})
        self._db.run(
            f"INSERT INTO grants ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
            grant_id,
            ticket.id,
            rule,
            fingerprint,
            ticket.principal,
            uses,
            uses,
            until,
            record,
        )
        return self.get(grant_id)

    def sign(self, grant: Grant, reviewer: str, why: str | None) -> None:
        if reviewer in grant.signers:
            raise StopgoError(f"`{reviewer}` has already signed the grant {grant.id}.")
        self._chain.append(OPERATIONS, GrantSigned(grant.id, reviewer), {"why": why})
        self._db.run("INSERT INTO grant_signers (grant_id, reviewer) VALUES (?, ?)", grant.id, reviewer)

    def revoke(self, grant: Grant, reviewer: str, why: str | None) -> None:
        self._chain.append(OPERATIONS, GrantRevoked(grant.id, reviewer), {"why": why})
        self._db.run("UPDATE grants SET revoked_by = ? WHERE id = ?", reviewer, grant.id)

    def revoke_all(self, ticket_id: str, by: str, why: str) -> None:
        for grant in self.of_ticket(ticket_id):
            if grant.state == "open":
                self.revoke(grant, by, why)

    def use(self, grant: Grant) -> None:
        self._db.run("UPDATE grants SET uses_left = uses_left - 1 WHERE id = ?", grant.id)

    def get(self, grant_id: str) -> Grant:
        if not (found := self._where("id = ?", grant_id)):
            raise StopgoError(f"There is no grant `{grant_id}`. `stopgo review grants` shows the ids.")
        return found[0]

    def open_for(self, principal: str, rule: str) -> list[Grant]:
        condition = "principal = ? AND rule = ? AND until > ? AND uses_left > 0 AND revoked_by IS NULL ORDER BY until"
        return self._where(condition, principal, rule, tickets.now())

    def any_open(self, principal: str) -> bool:
        query = (
            "SELECT 1 FROM grants WHERE principal = ? AND until > ? AND uses_left > 0 AND revoked_by IS NULL LIMIT 1"
        )
        return self._db.row(query, principal, tickets.now()) is not None

    def of_ticket(self, ticket_id: str) -> list[Grant]:
        return self._where("ticket = ? ORDER BY record", ticket_id)

    def count(self) -> int:
        return int(self._db.row("SELECT count(*) FROM grants")[0])

    def latest(self, count: int = 200) -> list[Grant]:
        """Open grants first, then the newest."""
        order = "CASE WHEN until > ? AND uses_left > 0 AND revoked_by IS NULL THEN 0 ELSE 1 END, record DESC"
        return self._where(f"1 = 1 ORDER BY {order} LIMIT ?", tickets.now(), count)

    def _where(self, condition: str, *parameters: Any) -> list[Grant]:
        grants = []
        for *row, record in self._db.rows(f"SELECT {_COLUMNS} FROM grants WHERE {condition}", *parameters):
            payload = self._chain.get(record).payload or {}
            signers = self._db.rows("SELECT reviewer FROM grant_signers WHERE grant_id = ? ORDER BY 1", row[0])
            row += [payload.get("action", ""), payload.get("values"), tuple(name for (name,) in signers)]
            grants.append(Grant(*row))
        return grants
