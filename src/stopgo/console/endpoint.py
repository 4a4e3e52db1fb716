"""One request. `endpoint` is the only way to a page, so none can miss the session, Origin and CSRF checks."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from stopgo.console.forms import Form, check_csrf, read_form
from stopgo.console.origins import ProvenanceView
from stopgo.console.render import render
from stopgo.console.sessions import Looks, Session, Sessions
from stopgo.core.errors import StopgoError
from stopgo.gate.reloading import LivePolicy
from stopgo.ledger.store import Ledger
from stopgo.policy.config import Config
from stopgo.review.queue import ReviewQueue
from stopgo.review.roster import config_at

Endpoint = Callable[[Request], Awaitable[Response]]


@dataclass(frozen=True)
class Site:
    """What all requests share."""

    ledger: Ledger
    policy: LivePolicy
    origins: ProvenanceView
    sessions: Sessions
    decided: Callable[[Ledger, str], object]
    """Told of each ticket that has had a decision, to commit or discard what it holds."""
    looks: Looks = field(default_factory=Looks)

    def config(self) -> Config:
        """As the desk reads it: a reviewer who is removed is out, even while a rule fails to load."""
        with suppress(StopgoError):  # Rules that need their host's tools to compile can still be shown.
            self.policy.current()
        source = self.policy.source
        return config_at(str(source.folder.path)) or source.config

    def cookie_name(self, request: Request, purpose: str = "session") -> str:
        """Cookies ignore ports, so two consoles on one machine need two names."""
        port = (request.scope.get("server") or ("", 0))[1]
        return f"__Host-stopgo-{purpose}" if self.origins.secure else f"stopgo-{purpose}-{port}"

    def set_cookie(self, request: Request, response: Response, purpose: str, value: str, seconds: int) -> None:
        # Not Strict: the link in a notification must open signed in.
        name = self.cookie_name(request, purpose)
        response.set_cookie(name, value, seconds, secure=self.origins.secure, httponly=True, samesite="lax")


class Visit:
    """A signed-in reviewer's request."""

    def __init__(self, site: Site, request: Request, form: Form, config: Config, session: Session) -> None:
        self.site, self.request, self.form, self.config, self.session = site, request, form, config, session
        self.ledger, self.reviewer = site.ledger, session.reviewer
        self.desk = ReviewQueue(site.ledger)
        # Read before the page is, so that a change in between is seen at the next poll. The minute moves ages on.
        last = site.ledger.statistics.change_marker()
        self.marker = f"{last}-{site.policy.source.folder.digest[:12]}-{int(time.time() // 60)}"

    def page(self, template: str, *, status: int = 200, **values: Any) -> Response:
        shared = {"session": self.session, "marker": self.marker, "pending": self.desk.count()}
        return render(template, status, zone=self.config.zone, **shared, **values)


def public_endpoint(handler: Callable[[Site, Request, Form], Response]) -> Endpoint:
    """The handler runs in a thread, since the ledger blocks."""

    async def answer(request: Request) -> Response:
        site: Site = request.app.state.site
        form = Form()
        if request.method == "POST":
            if not site.origins.allows_origin(request.headers.get("origin", ""), request.headers["host"]):
                raise HTTPException(403, "The form did not come from this console, so nothing was done.")
            form = await read_form(request)
        return await run_in_threadpool(handler, site, request, form)

    return answer


def endpoint(handler: Callable[[Visit], Response]) -> Endpoint:
    def signed_in(site: Site, request: Request, form: Form) -> Response:
        config = site.config()
        session = site.sessions.find(request.cookies.get(site.cookie_name(request), ""), config)
        if session is None:
            query = request.scope["query_string"].decode("latin-1")
            wanted = request.scope["path"] + (f"?{query}" if query else "")
            return see_other("/sign-in" if wanted == "/" else f"/sign-in?{urlencode({'next': wanted})}")
        if request.method == "POST":
            check_csrf(form, session.csrf)
        return handler(Visit(site, request, form, config, session))

    return public_endpoint(signed_in)


def see_other(path: str) -> Response:
    return RedirectResponse(path, 303)
