"""What a notification says. It links to the ticket, and holds no argument and no fact."""

import base64
import hmac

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


def signed_headers(secret: str, message_id: str, sent: int, body: bytes) -> dict[str, str]:
    """The headers of the Standard Webhooks specification. A secret that starts with `whsec_` is base64."""
    key = base64.b64decode(secret.removeprefix("whsec_") + "==") if secret.startswith("whsec_") else secret.encode()
    signature = base64.b64encode(hmac.digest(key, f"{message_id}.{sent}.".encode() + body, "sha256")).decode()
    return {"webhook-id": message_id, "webhook-timestamp": str(sent), "webhook-signature": f"v1,{signature}"}
