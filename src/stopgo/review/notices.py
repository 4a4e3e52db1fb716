"""What a notification says. It links to the ticket, and holds no argument and no fact."""

import base64
import hmac
import html

from stopgo.core import jsonio
from stopgo.ledger.tickets import Ticket
from stopgo.review.summary import iso


def ticket_url(console_url: str, ticket: Ticket) -> str:
    return f"{console_url.rstrip('/')}/tickets/{ticket.id}"


def webhook_body(ticket: Ticket, console_url: str) -> bytes:
    data = {
        "id": ticket.id,
        "url": ticket_url(console_url, ticket),
        "tool": ticket.tool,
        "principal": ticket.principal,
        "run": ticket.run,
        "rules": sorted(ticket.terms.rules),
        "groups": sorted(ticket.terms.roster.groups),
        "expires": iso(ticket.expires),
    }
    return jsonio.dumps({"type": "ticket.opened", "timestamp": iso(ticket.opened), "data": data})


def slack_body(ticket: Ticket, console_url: str) -> bytes:
    """Names go in a plain-text block, where Slack makes no link and no mention of them."""
    summary = f"{ticket.principal} wants to call {ticket.tool}. Rules: {', '.join(sorted(ticket.terms.rules))}."
    if ticket.terms.cases:
        summary = f"{ticket.principal} hands over the duty {next(iter(ticket.terms.rules))}."
    link = f"<{html.escape(ticket_url(console_url, ticket), quote=False)}|Review {ticket.id}>"
    blocks = [
        {"type": "section", "text": {"type": "plain_text", "text": html.escape(summary[:500], quote=False)}},
        {"type": "section", "text": {"type": "mrkdwn", "text": link}},
    ]
    return jsonio.dumps(
        {"text": f"A {'duty' if ticket.terms.cases else 'call'} needs a person: {link}", "blocks": blocks}
    )


def signed_headers(secret: str, message_id: str, sent: int, body: bytes) -> dict[str, str]:
    """The headers of the Standard Webhooks specification. A secret that starts with `whsec_` is base64."""
    key = base64.b64decode(secret.removeprefix("whsec_") + "==") if secret.startswith("whsec_") else secret.encode()
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{sent}.".encode() + body, "sha256")).decode()
    return {"webhook-id": message_id, "webhook-timestamp": str(sent), "webhook-signature": f"v1,{signature}"}
