"""The console as an ASGI application."""

import logging
from collections.abc import Callable
from http import HTTPStatus

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from stopgo.console.endpoint import Site, endpoint, public_endpoint
from stopgo.console.headers import SecurityHeaders
from stopgo.console.origins import AllowedOrigins, HostCheck
from stopgo.console.pages import evidence, grants, handbook, queue, rules, runs, search, sign_in, ticket
from stopgo.console.render import render
from stopgo.console.run_reports import RunReports
from stopgo.console.sessions import Sessions
from stopgo.console.slack import clicked
from stopgo.core.errors import StopgoError
from stopgo.gate.reloading import LivePolicy
from stopgo.ledger.store import Ledger
from stopgo.review.stops import Stops

log = logging.getLogger("stopgo")


def create_app(
    ledger: Ledger,
    policy: LivePolicy,
    origins: AllowedOrigins,
    decided: Callable[[Ledger, str], object] = lambda ledger, ticket: None,
) -> Starlette:
    """Builds the console.

    The middleware also covers routes that are added later, but sessions and CSRF checks do not.
    """
    forms = ["GET", "POST"]
    app = Starlette(
        routes=[
            Route("/sign-in", public_endpoint(sign_in.sign_in), methods=forms),
            Route(sign_in.START, public_endpoint(sign_in.go_to_provider)),
            Route(sign_in.CALLBACK, public_endpoint(sign_in.back_from_provider)),
            Route("/sign-out", endpoint(sign_in.sign_out), methods=["POST"]),
            Route("/", endpoint(queue.queue)),
            Route("/audit", endpoint(queue.audit)),
            Route("/tickets/{id}", endpoint(ticket.ticket), methods=forms),
            Route("/grants", endpoint(grants.grants), methods=forms),
            Route("/runs", endpoint(runs.runs)),
            # A run's name may be `..` or hold a slash, so it goes in the query.
            Route("/run", endpoint(runs.run)),
            Route("/calls/{id}", endpoint(runs.call)),
            Route("/rules", endpoint(rules.rules)),
            Route("/rule", endpoint(rules.rule), methods=forms),
            Route("/example", endpoint(rules.example)),
            Route("/search", endpoint(search.search)),
            Route("/record", endpoint(search.record)),
            Route("/evidence", endpoint(evidence.evidence), methods=forms),
            Route("/words", endpoint(lambda visit: visit.page("words.html"))),
            Route("/handbook", endpoint(handbook.handbook)),
            Route("/changes", endpoint(lambda visit: PlainTextResponse(visit.marker))),
            Route("/slack/{name}", clicked, methods=["POST"]),
            Mount("/static", StaticFiles(packages=[("stopgo.console", "static")])),
        ],
        middleware=[Middleware(SecurityHeaders), Middleware(HostCheck, origins)],
        exception_handlers={HTTPException: _error_page, StopgoError: _error_page},
    )
    app.router.redirect_slashes = False
    app.state.site = Site(ledger, policy, origins, Sessions(ledger), Stops(ledger), RunReports(ledger), decided)
    policy.note_rules()
    return app


def _error_page(request: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        # The message may name files, and the reader may not be signed in.
        log.error("%s", error)
        error = HTTPException(503, "The ledger cannot be used just now. The output of `stopgo serve` says why.")
    title = HTTPStatus(error.status_code).phrase
    reason = getattr(request.state, "reason", None)
    response = render("error.html", error.status_code, title=title, detail=error.detail, reason=reason, sign_in=None)
    response.headers.update(error.headers or {})
    return response
