"""Wraps each page's handler, so that no page can miss the session, Origin and CSRF checks."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse

from stopgo.console.forms import Form, check_csrf, read_form
from stopgo.console.grounds import Explainer
from stopgo.console.origins import AllowedOrigins
from stopgo.console.render import file_name, render
from stopgo.console.run_reports import RunReports
from stopgo.console.sessions import Sessions
from stopgo.core.errors import StopgoError
from stopgo.gate.reloading import LivePolicy
from stopgo.ledger.sign_ins import Session
from stopgo.ledger.store import Ledger
from stopgo.policy.config import Config
from stopgo.review.queue import ReviewQueue
from stopgo.review.roster import config_at
from stopgo.review.stops import Stops

Endpoint = Callable[[Request], Awaitable[Response]]
_CATCH_UP_SECONDS = 10


@dataclass(frozen=True)
class Site:
    """What all requests share."""

    ledger: Ledger
    policy: LivePolicy
    origins: AllowedOrigins
    sessions: Sessions
    stops: Stops
    reports: RunReports
    decided: Callable[[Ledger, str], object]
    """Called after each decision on a ticket, to commit or discard the ticket's staged changes."""

    def config(self) -> Config:
        """The settings as they are now, so that a removed reviewer loses access even while a rule fails to load."""
        with suppress(StopgoError):  # Rules that need their host's tools to compile can still be shown.
            self.policy.current()
        source = self.policy.source
        return config_at(str(source.folder.path)) or source.config

    def cookie_name(self, request: Request, purpose: str = "session") -> str:
        """Cookies ignore ports, so two consoles on one machine need two names."""
        port = (request.scope.get("server") or ("", 0))[1]
        return f"__Host-stopgo-{purpose}" if self.origins.secure else f"stopgo-{purpose}-{port}"

    def set_cookie(self, request: Request, response: Response, purpose: str, value: str, seconds: int) -> None:
        # SameSite is not Strict, because the link in a notification must open signed in.
        name = self.cookie_name(request, purpose)
        response.set_cookie(name, value, seconds, secure=self.origins.secure, httponly=True, samesite="lax")


class PageRequest:
    """A signed-in reviewer's request."""

    def __init__(self, site: Site, request: Request, form: Form, config: Config, session: Session) -> None:
        self.site = site
        self.request = request
        self.form = form
        self.config = config
        self.session = session
        self.cookie = request.cookies[site.cookie_name(request)]
        self.ledger = site.ledger
        self.reviewer = session.reviewer
        self.review_queue = ReviewQueue(site.ledger)
        self.explainer = Explainer(site.ledger, site.policy.source)
        # The marker is read before the page is, so that a change in between is seen at the next poll.
        # It includes the minute, so that ages such as "5 min ago" are refreshed.
        last = site.ledger.statistics.change_marker()
        self.marker = f"{last}-{site.policy.source.folder.digest[:12]}-{int(time.time() // 60)}"

    def catch_up(self) -> None:
        """Brings the search index up to date. A page that needs it is refused, and never shown incomplete."""
        index = self.ledger.search.index
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        for _ in index.steps():
            if time.monotonic() > deadline:
                raise HTTPException(503, f"The search index has {index.backlog():,} records to add. Reload shortly.")

    def note_view(self, ticket_id: str) -> None:
        self.site.sessions.note_view(self.cookie, self.session, ticket_id)

    def looked_at(self, ticket_id: str) -> float | None:
        """The seconds since this session first showed the ticket."""
        first = self.session.views.get(ticket_id)
        return None if first is None else max(time.time() - first, 0)

    def page(self, template: str, *, status: int = 200, **values: Any) -> Response:
        shared = {"session": self.session, "marker": self.marker, "pending": self.review_queue.count()}
        return render(template, status, zone=self.config.zone, **shared, **values)


def public_endpoint(handler: Callable[[Site, Request, Form], Response]) -> Endpoint:
    """An endpoint that needs no session. The handler runs in a thread, since the ledger blocks."""

    async def answer(request: Request) -> Response:
        site: Site = request.app.state.site
        form = Form()
        if request.method == "POST":
            if not site.origins.allows_origin(request.headers.get("origin", ""), request.headers["host"]):
                raise HTTPException(403, "The form did not come from this console, so nothing was done.")
            form = await read_form(request)
            request.state.reason = form.get("why")  # If the form is refused, the error's page gives it back.
        return await run_in_threadpool(handler, site, request, form)

    return answer


def endpoint(handler: Callable[[PageRequest], Response]) -> Endpoint:
    """An endpoint for signed-in reviewers only."""

    def signed_in(site: Site, request: Request, form: Form) -> Response:
        config = site.config()
        session = site.sessions.find(request.cookies.get(site.cookie_name(request), ""), config)
        if session is None:
            query = request.scope["query_string"].decode("latin-1")
            wanted = request.scope["path"] + (f"?{query}" if query else "")
            sign_in = "/sign-in" if wanted == "/" else f"/sign-in?{urlencode({'next': wanted})}"
            if not form.get("why"):
                return see_other(sign_in)
            detail = "Your session has ended, so nothing was done."
            return render("error.html", 403, title="Signed out", detail=detail, reason=form["why"], sign_in=sign_in)
        if request.method == "POST":
            check_csrf(form, session.csrf)
        return handler(PageRequest(site, request, form, config, session))

    return public_endpoint(signed_in)


def see_other(path: str) -> Response:
    return RedirectResponse(path, 303)


def download(content: bytes | Iterator[bytes], name: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{file_name(name)}"'}
    if isinstance(content, bytes):
        return Response(content, headers=headers, media_type=media_type)
    return StreamingResponse(content, headers=headers, media_type=media_type)
