"""Tickets and grants as plain values, for the command line and the console."""

import json
from datetime import UTC, datetime
from typing import Any

from stopgo.core.counting import fields_of
from stopgo.core.evaluator import UNKNOWN_STAKES
from stopgo.ledger.grants import Grant
from stopgo.ledger.tickets import Ticket
from stopgo.review.queue import ReviewQueue


def iso(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def stakes_text(stakes: float | None) -> str:
    return "unknown" if stakes is None else f"{stakes:,.2f}".removesuffix(".00")


def covers_text(queue: ReviewQueue, ticket: Ticket) -> str | None:
    """What a decision on a shared ticket covers. None for a ticket that is about one call."""
    if ticket.terms.per is None:
        return None
    subject = queue.tickets.subject(ticket)
    value = json.dumps(subject.value, ensure_ascii=False) if subject else "(erased)"
    return (
        f"A decision covers every call by `{ticket.principal}` that `{next(iter(ticket.terms.rules))}` defers "
        f"with `{ticket.terms.per}` = {value}, whatever its other arguments, until {iso(ticket.expires)}."
    )


def hand_over_text(queue: ReviewQueue, ticket: Ticket) -> str | None:
    """What a hand-over asks, or what became of it. None for any other ticket."""
    if not ticket.terms.cases:
        return None
    subjects = queue.call_of(ticket).arguments.get("subjects")
    duty = f"`{next(iter(ticket.terms.rules))}`" + (f" for {', '.join(subjects)}" if subjects else "")
    standing = {
        "pending": "Waive it if nobody need do it, take it on if you will, or deny this if the agent must.",
        "approved": f"It is {queue.tickets.settlement(ticket) or 'still owed, since nobody waived it or took it on'}.",
        "denied": "That was denied, so it is still owed.",
    }.get(ticket.state, "The ticket no longer applies.")
    return f"`{ticket.principal}` says that the duty {duty} cannot be met or does not apply. {standing}"


def ticket_summary(queue: ReviewQueue, ticket: Ticket) -> dict[str, Any]:
    return {
        "id": ticket.id,
        "tool": ticket.tool,
        "input": queue.call_of(ticket).arguments,
        "kind": ticket.kind,
        "state": ticket.state,
        "waiting": queue.is_waiting(ticket),
        "rules": sorted(ticket.terms.rules),
        "groups": sorted(ticket.terms.roster.groups),
        "needs": queue.lacking(ticket) if ticket.state == "pending" else {},
        "stakes": None if ticket.stakes >= UNKNOWN_STAKES else ticket.stakes,
        "run": ticket.run,
        "principal": ticket.principal,
        "call": ticket.call,
        "opened": iso(ticket.opened),
        "expires": iso(ticket.expires),
        **({"finding": finding} if (finding := queue.finding(ticket)) else {}),
        **({"covers": covers} if (covers := covers_text(queue, ticket)) else {}),
        **({"hand_over": text} if (text := hand_over_text(queue, ticket)) else {}),
        "votes": [
            {
                "by": vote.reviewer,
                "verdict": vote.choice or ("approve" if vote.approves else "deny"),
                "at": iso(vote.at),
                "why": vote.why,
            }
            for vote in queue.tickets.votes(ticket)
        ],
    }


def grant_summary(queue: ReviewQueue, grant: Grant) -> dict[str, Any]:
    ticket = queue.tickets.get(grant.ticket)
    state = "ended" if grant.state == "open" and _has_ended(queue, grant, ticket) else grant.state
    needs = queue.grant_roster(grant).lacking(grant.signers) if state == "open" else {}
    action = queue.grantable(ticket).get(grant.rule)
    fields = fields_of(action) if action else {}
    return {
        "id": grant.id,
        "state": "unsigned" if needs else state,
        "needs": needs,
        "ticket": grant.ticket,
        "rule": grant.rule,
        "principal": grant.principal,
        "action": grant.action,
        "values": grant.values,
        "free": [name for name in fields if name not in (grant.values or ())],
        "uses": grant.uses,
        "uses_left": grant.uses_left,
        "until": iso(grant.until),
        "signers": grant.signers,
    }


def _has_ended(queue: ReviewQueue, grant: Grant, ticket: Ticket) -> bool:
    """Whether its values were erased, or its rule has changed in the latest version that any host has loaded."""
    if grant.values is None:
        return True
    version = queue.ledger.rule_versions.latest(ticket.policy)
    if version is None:
        return False
    return grant.rule not in version.rules or version.rules[grant.rule].fingerprint != grant.fingerprint
