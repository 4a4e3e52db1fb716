"""One attempt to deliver a notification."""

import os
import urllib.error
import urllib.request
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.variables import expand
from stopgo.ledger import tickets
from stopgo.ledger.tickets import Ticket
from stopgo.policy.config import Notify
from stopgo.review.notices import signed_headers, webhook_body
from stopgo.review.slack import announcement


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Makes a redirect an error, so that a notification goes only to the configured URL."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def send(ticket: Ticket, target: Notify, console_url: str, seconds: float) -> str | None:
    """Returns why the delivery failed, or None. The reason never contains the URL, which for Slack is the secret."""
    if target.format == "slack":
        body = jsonio.dumps(announcement(ticket, console_url, buttons=target.signing_secret is not None))
    else:
        body = webhook_body(ticket, console_url)
    try:
        url = expand(target.url, os.environ)
        headers = {}
        if target.secret:
            headers = signed_headers(expand(target.secret, os.environ), ticket.id, int(tickets.now()), body)
    except StopgoError as error:
        return str(error)
    except ValueError:
        return "its `secret` is not valid"
    return post(url, body, headers, seconds)


def post(url: str, body: bytes, headers: dict[str, str], seconds: float) -> str | None:
    """Sends JSON, and returns why that failed, or None."""
    if not url.startswith(("https://", "http://")):
        return "its `url` does not start with https://"
    headers = {"Content-Type": "application/json", "User-Agent": "stopgo", **headers}
    try:
        opener = urllib.request.build_opener(_NoRedirects)
        opener.open(urllib.request.Request(url, body, headers), timeout=seconds).close()
    except urllib.error.HTTPError as error:
        error.close()
        return f"HTTP {error.code}"
    except Exception as error:
        return type(getattr(error, "reason", error)).__name__
    return None
