"""One attempt to deliver a notification."""

import os
import urllib.error
import urllib.request
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.core.variables import expand
from stopgo.ledger import tickets
from stopgo.ledger.tickets import Ticket
from stopgo.policy.config import Notify
from stopgo.review.notices import signed_headers, slack_body, webhook_body


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Makes a redirect an error, so that a notification goes only to the configured URL."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def send(ticket: Ticket, target: Notify, console_url: str, seconds: float) -> str | None:
    """Returns why the delivery failed, or None. The reason never contains the URL, which for Slack is the secret."""
    body = (slack_body if target.format == "slack" else webhook_body)(ticket, console_url)
    try:
        url = expand(target.url, os.environ)
        headers = {"Content-Type": "application/json", "User-Agent": "stopgo"}
        if not url.startswith(("https://", "http://")):
            return "its `url` does not start with https://"
        if target.secret:
            headers |= signed_headers(expand(target.secret, os.environ), ticket.id, int(tickets.now()), body)
        opener = urllib.request.build_opener(_NoRedirects)
        opener.open(urllib.request.Request(url, body, headers), timeout=seconds).close()
    except urllib.error.HTTPError as error:
        error.close()
        return f"HTTP {error.code}"
    except StopgoError as error:
        return str(error)
    except Exception as error:
        return type(getattr(error, "reason", error)).__name__
    return None
