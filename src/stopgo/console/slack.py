"""The route that Slack calls when a reviewer clicks a button. Slack's signature takes the place of a session."""

import logging
import os
import time
from urllib.parse import parse_qs

import msgspec
from starlette.background import BackgroundTask
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from stopgo.console.endpoint import Site
from stopgo.console.forms import read_body
from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.text import visible
from stopgo.core.variables import expand
from stopgo.ledger.database import LedgerError
from stopgo.ledger.tickets import Ticket
from stopgo.policy.config import Notify
from stopgo.review import slack, webhook
from stopgo.review.notifier import SEND_SECONDS, is_for
from stopgo.review.queue import ReviewQueue

_SLACK = "https://hooks.slack.com/"
log = logging.getLogger("stopgo")


async def clicked(request: Request) -> Response:
    """Slack waits three seconds for an answer, so the decision is made after it, and reported to `response_url`."""
    site: Site = request.app.state.site
    body = await read_body(request)
    config = await run_in_threadpool(site.config)
    name = request.path_params["name"]
    target = config.notify.get(name)
    if target is None or target.signing_secret is None:
        raise HTTPException(404, "No [notify] table of this name has a `signing_secret`.")
    try:
        secret = expand(target.signing_secret, os.environ)
        own_server = "/".join(expand(target.url, os.environ).split("/")[:3]) + "/"
    except StopgoError as error:
        log.error("A click in Slack was refused, since %s.", error)
        raise HTTPException(503, "Slack is not set up. The output of `stopgo serve` says why.") from None
    timestamp, signature = (request.headers.get(f"x-slack-{each}", "") for each in ("request-timestamp", "signature"))
    if not slack.is_signed(secret, timestamp, signature, body, time.time()):
        log.warning("A request to /slack/%s was refused. If Slack sent it, check `signing_secret` and the clock.", name)
        raise HTTPException(401, "The signature is wrong, or over five minutes old.")
    try:
        (payload,) = parse_qs(body.decode(), max_num_fields=10)["payload"]
        click = msgspec.convert(jsonio.loads(payload), slack.Click)
    except (KeyError, ValueError, msgspec.ValidationError, jsonio.BadJson):
        raise HTTPException(400, "This is not a click on one of stopgo's buttons.") from None
    if not click.response_url.startswith((_SLACK, own_server)):
        raise HTTPException(400, "The `response_url` is not Slack's.")
    return Response(background=BackgroundTask(_answer, site, target, click, config.review.console_url))


def _answer(site: Site, target: Notify, click: slack.Click, console_url: str) -> None:
    messages = []
    try:
        reviewer = _reviewer(target, click)
        queue = ReviewQueue(site.ledger)
        ticket = _ticket(site, queue, target, click.actions[0].value)
        queue.roster(ticket).check_member(reviewer)
        try:
            if click.actions[0].action_id == "show":
                messages.append(slack.details(queue, ticket))
            else:
                _decide(queue, ticket, reviewer, click)
                site.decided(site.ledger, ticket.id)
        finally:
            # Even after a refusal, since the ticket may have been decided elsewhere.
            ticket = queue.tickets.get(ticket.id)
            if ticket.state != "pending" or queue.tickets.votes(ticket):
                messages.append(slack.renewed(queue, ticket, console_url))
    except LedgerError as error:
        log.error("%s", error)
        messages.append(slack.aside("The ledger cannot be used just now, so your click may not count. Try again."))
    except StopgoError as refusal:
        messages.append(slack.aside(visible(str(refusal))))
    for message in messages:
        if failure := webhook.post(click.response_url, jsonio.dumps(message), {}, SEND_SECONDS):
            log.warning("Slack was not told the result of a click: %s. The console shows it.", failure)


def _reviewer(target: Notify, click: slack.Click) -> str:
    """By id, since people choose their own names in Slack."""
    reviewer = target.users.get(click.user.id) if click.workspace in target.workspaces else None
    if reviewer is None:
        raise StopgoError(
            f"You are not a reviewer here, so nothing was done. To become one, {click.user.id} must be in `users` "
            f"and {click.workspace} in `workspaces`, under [notify] in stopgo.toml."
        )
    return reviewer


def _ticket(site: Site, queue: ReviewQueue, target: Notify, ticket_id: str) -> Ticket:
    """Only a ticket that is announced there. Another policy's reviewers may have the same names."""
    ticket = queue.tickets.find(ticket_id)
    folder = site.policy.source.folder.path
    if ticket and ticket.policy in (str(folder), str(folder.resolve())) and is_for(target, ticket):
        return ticket
    raise StopgoError("That ticket cannot be decided from this channel. Open it in the console.")


def _decide(queue: ReviewQueue, ticket: Ticket, reviewer: str, click: slack.Click) -> None:
    why = f"In Slack, as {click.user.id}."
    match click.actions[0].action_id:
        case "approve":
            queue.approve(ticket.id, reviewer, why)
        case "deny":
            queue.deny(ticket.id, reviewer, why)
        case "waive" | "take" as choice:
            queue.settle(ticket.id, reviewer, choice, why)
