"""Slack's protocol: the messages about a ticket, and the signed request that a click on one makes."""

import hmac
import html
import re
from typing import Any, Literal

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.text import visible
from stopgo.ledger.tickets import Ticket
from stopgo.review.notices import ticket_url
from stopgo.review.queue import ReviewQueue
from stopgo.review.summary import covers_text, hand_over_text

MAX_AGE_SECONDS = 300
_MAX_TEXT = 3000
"""Slack refuses a section with more characters."""
_MAX_VALUE = 300
_CUT = "... (cut short: the console has all of it)"
_TIMESTAMP = re.compile(r"[0-9]{1,12}")
_LABELS = {"approve": "Approve", "waive": "Waive", "take": "Take it on", "deny": "Deny", "show": "Show details"}
_DONE = {"approve": "approved", "waive": "waived it", "take": "took it on", "deny": "denied"}

Message = dict[str, Any]


class _User(Struct, frozen=True):
    """Who clicked. In a shared channel, they can be from another workspace than the app's."""

    id: str
    team_id: str | None = None


class _Team(Struct, frozen=True):
    """A workspace."""

    id: str


class _Button(Struct, frozen=True):
    """The button that was clicked. Its value is a ticket's id."""

    action_id: Literal["approve", "waive", "take", "deny", "show"]
    value: str


class Click(Struct, frozen=True):
    """The parts of a `block_actions` payload that stopgo reads."""

    type: Literal["block_actions"]
    user: _User
    actions: tuple[_Button]
    response_url: str
    team: _Team | None = None

    @property
    def workspace(self) -> str | None:
        return self.user.team_id or (self.team.id if self.team else None)


def is_signed(secret: str, timestamp: str, signature: str, body: bytes, now: float) -> bool:
    """Whether Slack signed these bytes in the last five minutes."""
    if not _TIMESTAMP.fullmatch(timestamp) or abs(now - int(timestamp)) > MAX_AGE_SECONDS:
        return False
    digest = hmac.digest(secret.encode(errors="surrogateescape"), f"v0:{timestamp}:".encode() + body, "sha256")
    return hmac.compare_digest(f"v0={digest.hex()}".encode(), signature.encode(errors="replace"))


def announcement(ticket: Ticket, console_url: str, *, buttons: bool, standing: str | None = None) -> Message:
    """What the whole channel sees. It holds no argument and no fact."""
    summary = f"{ticket.principal} wants to call {ticket.tool}. Rules: {', '.join(sorted(ticket.terms.rules))}."
    if ticket.terms.cases:
        summary = f"{ticket.principal} hands over the duty {next(iter(ticket.terms.rules))}."
    link = f"<{html.escape(ticket_url(console_url, ticket), quote=False)}|Review {ticket.id}>"
    blocks = [_section(visible(summary[:500]))]
    if ticket.terms.per:
        blocks.append(_section(f"A decision covers all of its calls with the same {ticket.terms.per}."))
    blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": link}})
    if standing:
        blocks.append(_section(visible(standing)))
    if buttons:
        choices = ("waive", "take") if ticket.terms.cases else ("approve",)
        blocks.append({"type": "actions", "elements": [_button(each, ticket) for each in ("show", *choices, "deny")]})
    subject = "duty" if ticket.terms.cases else "call"
    news = "needs a person" if ticket.state == "pending" else "needs no more review"
    return {"text": f"A {subject} {news}: {link}", "blocks": blocks}


def renewed(queue: ReviewQueue, ticket: Ticket, console_url: str) -> Message:
    """Replaces the announcement, with who has decided and what the ticket still needs."""
    votes = queue.tickets.votes(ticket)
    said = [f"{vote.reviewer} {_DONE[vote.choice or ('approve' if vote.approves else 'deny')]}." for vote in votes]
    is_pending = ticket.state == "pending"
    if is_pending:
        said += [f"It needs {count} more from {group}." for group, count in queue.lacking(ticket).items()]
    else:
        said.append(f"The ticket is {ticket.state}.")
    return announcement(ticket, console_url, buttons=is_pending, standing=" ".join(said)) | {"replace_original": True}


def details(queue: ReviewQueue, ticket: Ticket) -> Message:
    """The grounds and the arguments, for one reviewer. Private facts stay in the console."""
    call = queue.call_of(ticket)
    if call.record.payload is None:
        return aside(f"The arguments of {ticket.id} were erased.")
    grounds = [f"Ticket {ticket.id}", hand_over_text(queue, ticket)]
    reasons = [reason for reason in call.decision.reasons if reason.rule in ticket.terms.rules]
    if not any(reason.private for reason in reasons):
        grounds.append(covers_text(queue, ticket))
    for reason in reasons:
        grounds += [f"Rule: {reason.rule}", reason.quote, reason.detail]
        grounds += [
            f"{name} = (private)" if name in reason.private else _line(name, value)
            for name, value in reason.facts.items()
        ]
    arguments = [_line(name, value) for name, value in call.arguments.items()]
    return aside(
        "\n".join(visible(line) for line in grounds if line),
        "\n".join(["The agent wrote these arguments:", *arguments]),
    )


def aside(*texts: str) -> Message:
    """A message that only the person who clicked sees."""
    blocks = [_section(text) for text in texts]
    return {"response_type": "ephemeral", "replace_original": False, "text": "From stopgo", "blocks": blocks}


def _line(name: str, value: Any) -> str:
    text = visible(f"{name} = {jsonio.dumps(value).decode()}")
    return text if len(text) <= _MAX_VALUE else text[:_MAX_VALUE] + _CUT


def _section(text: str) -> Message:
    """In plain text, Slack makes no link, mention or emoji of what an agent wrote."""
    text = html.escape(text, quote=False)
    if len(text) > _MAX_TEXT:
        text = text[: _MAX_TEXT - len(_CUT)] + _CUT
    return {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}


def _button(action: str, ticket: Ticket) -> Message:
    label = {"type": "plain_text", "text": _LABELS[action]}
    style = {"show": {}, "deny": {"style": "danger"}}.get(action, {"style": "primary"})
    return {"type": "button", "action_id": action, "value": ticket.id, "text": label, **style}
