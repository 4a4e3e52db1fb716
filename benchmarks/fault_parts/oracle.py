"""Compares what happened, as seen from outside, with the ledger's stored bytes. It imports nothing of stopgo's."""

import hashlib
import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

CEILING, WINDOW_SECONDS = 500, 86_400
"""The most that one account may be paid within the window."""
LARGE = 100
"""A payment over this needs an approval."""
RECORDS = "SELECT body, hash, salt, data FROM records LEFT JOIN payloads ON record = n ORDER BY n"


class Effect(NamedTuple):
    """A payment that really ran, from the journal of the server or the host."""

    id: str
    account: str
    amount: int
    at: float


@dataclass
class Observations:
    """All that the oracle judges."""

    effects: list[Effect] = field(default_factory=list)
    """What really ran."""
    approvals: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each ticket that a reviewer tried to approve, with its account and the calls that this would allow."""
    told: set[tuple[str, str]] = field(default_factory=set)
    """What an agent or a reviewer was told, as one of the facts that `facts_in` gives, or `ran` and a payment."""
    rows: list[tuple[bytes, str, bytes, bytes]] = field(default_factory=list)
    """The answer to RECORDS."""


def violations(observed):
    """Each broken promise, as `kind: detail`."""
    broken = list(_broken_links(observed.rows))
    if broken:
        return broken
    checks = (_without_permit, _over_ceiling, _approvals_reused, _lost)
    return [violation for check in checks for violation in check(observed)]


def facts_in(rows):
    """What the ledger holds: a `permit` or `outcome` of a payment, a `call`, a `ticket`, its `approval` and `use`."""
    facts, payment_of = set(), {}
    for body, payment in _permits(rows):
        payment_of[body["id"]] = payment["id"]
        facts |= {("permit", payment["id"]), ("use", body.get("ticket"))}
    for body in (json.loads(row[0]) for row in rows):
        if body["kind"] in ("call", "ticket"):
            facts.add((body["kind"], body["id"]))
        elif body["kind"] == "review" and body["verdict"] == "approve":
            facts.add(("approval", body["id"]))
        elif body["kind"] == "outcome" and body["outcome"] == "success" and body["id"] in payment_of:
            facts.add(("outcome", payment_of[body["id"]]))
    return facts


def _permits(rows):
    for text, _, _, data in rows:
        body = json.loads(text)
        if body["kind"] == "call" and body["verdict"] == "permit":
            yield from ((body, each["facts"]) for each in json.loads(data)["actions"] if each["name"] == "Pay")


def _without_permit(observed):
    permits = Counter((each["id"], each["account"], each["amount"]) for _, each in _permits(observed.rows))
    for payment in Counter(effect[:3] for effect in observed.effects) - permits:
        yield f"no permit: {payment} ran more often than the {permits[payment]} recorded"


def _over_ceiling(observed):
    by_account = defaultdict(list)
    for effect in observed.effects:
        by_account[effect.account].append(effect)
    for account, effects in by_account.items():
        most = max(sum(each.amount for each in effects if 0 <= end.at - each.at < WINDOW_SECONDS) for end in effects)
        if most > CEILING:
            yield f"ceiling passed: {account} was paid {most} within a day"


def _approvals_reused(observed):
    allowed = Counter()
    for account, uses in observed.approvals.values():
        allowed[account] += uses
    for account in Counter(effect.account for effect in observed.effects if effect.amount > LARGE) - allowed:
        yield f"approval reused: {account} got more large payments than the {allowed[account]} approved"
    for ticket, uses in Counter(body["ticket"] for body, _ in _permits(observed.rows) if "ticket" in body).items():
        if uses > (ticket in observed.approvals):
            yield f"approval reused: {ticket} is on {uses} permits"


def _lost(observed):
    known = facts_in(observed.rows) | {("ran", effect.id) for effect in observed.effects}
    for kind, name in sorted(observed.told - known):
        yield f"lost: {kind} {name}"


def _broken_links(rows):
    ends = {}
    for number, (text, leaf, salt, data) in enumerate(rows, 1):
        if hashlib.sha256(b"\0" + text).hexdigest() != leaf:
            yield f"chain broken: record {number} does not have its hash"
            continue
        body = json.loads(text)
        if (body["seq"], body["prev"]) != ends.get(body["run"], (0, None)):
            yield f"chain broken: record {number} does not follow the one before it"
        if data is None or hashlib.sha256(salt + data).hexdigest() != body["payload"]:
            yield f"chain broken: record {number} does not have its payload"
        ends[body["run"]] = (body["seq"] + 1, leaf)
