"""Signing in, with a pasted token or through an OpenID Connect provider, and signing out."""

import logging
import re
import secrets
import time
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from stopgo.console.endpoint import PageRequest, Site, see_other
from stopgo.console.forms import Form, check_csrf
from stopgo.console.render import render
from stopgo.console.sessions import SESSION_SECONDS, session_seconds, takes_tokens
from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import Person
from stopgo.identity.errors import Unavailable
from stopgo.ledger.database import LedgerError
from stopgo.policy.config import Config

if TYPE_CHECKING:
    from stopgo.identity.sign_in import Flow

START, CALLBACK = "/sign-in/start", "/sign-in/callback"
_FLOW_SECONDS = 600
_OWN_PAGE = re.compile(r"/([a-z]+(/\w+)?)?(\?[\w=&%+.~-]*)?", re.ASCII)
log = logging.getLogger("stopgo")


def sign_in(site: Site, request: Request, form: Form) -> Response:
    wanted = _own_page(form.get("next") or request.query_params.get("next", ""))
    if request.method != "POST":
        return _page(site, request, wanted)
    check_csrf(form, request.cookies.get(site.cookie_name(request, "sign-in"), ""))
    config = site.config()
    try:
        return _signed_in(site, request, site.sessions.start(form.get("token", ""), config), config, wanted)
    except StopgoError as error:
        return _failed(site, request, wanted, error)


def go_to_provider(site: Site, request: Request, form: Form) -> Response:
    wanted = _own_page(request.query_params.get("next", ""))
    seed = secrets.token_hex(32)
    try:
        response = see_other(_flow(site, site.config(), seed).url())
    except StopgoError as error:
        return _failed(site, request, wanted, error)
    # The browser keeps this, so the provider may send it back to any node.
    site.set_cookie(request, response, "provider", f"{seed}.{quote(wanted, safe='')}", _FLOW_SECONDS)
    return response


def back_from_provider(site: Site, request: Request, form: Form) -> Response:
    seed, _, wanted = request.cookies.get(site.cookie_name(request, "provider"), "").partition(".")
    wanted = _own_page(unquote(wanted))
    config = site.config()
    flow = _flow(site, config, seed)
    try:
        if not _is_secret(seed) or config.sign_in is None:
            raise StopgoError("This sign-in was not started in this browser, or took too long. Try again.")
        who = flow.finish(dict(request.query_params))
        until = time.time() + session_seconds(config)
        person = Person(who.name, config.sign_in.issuer, who.subject, tuple(who.groups), until)
        response = _signed_in(site, request, site.sessions.start_for(person, config), config, wanted)
    except StopgoError as error:
        return _failed(site, request, wanted, error)
    site.set_cookie(request, response, "provider", "", 0)
    return response


def sign_out(visit: PageRequest) -> Response:
    response = see_other("/sign-in")
    visit.site.sessions.end(visit.cookie)
    visit.site.set_cookie(visit.request, response, "session", "", 0)
    return response


def _flow(site: Site, config: Config, seed: str) -> "Flow":
    if config.sign_in is None:
        raise HTTPException(404, "This console has no identity provider. Sign in with a token.")
    from stopgo.identity.sign_in import Flow  # Its libraries are slow to load.

    return Flow(config.sign_in, site.policy.source.folder.path, site.origins.public + CALLBACK, seed)


def _signed_in(site: Site, request: Request, cookie: str, config: Config, wanted: str) -> Response:
    site.sessions.end(request.cookies.get(site.cookie_name(request), ""))
    response = see_other(wanted)
    site.set_cookie(request, response, "session", cookie, int(session_seconds(config)))
    return response


def _failed(site: Site, request: Request, wanted: str, error: StopgoError) -> Response:
    if isinstance(error, LedgerError):
        raise error
    if not isinstance(error, Unavailable):
        return _page(site, request, wanted, str(error), 403)
    # The message may name files and hosts, and the reader is not signed in.
    log.error("%s", error)
    return _page(site, request, wanted, "The provider cannot be used. The output of `stopgo serve` says why.", 503)


def _page(site: Site, request: Request, wanted: str, error: str | None = None, status: int = 200) -> Response:
    # There is no session yet, so this form's CSRF token is kept in a cookie of its own.
    csrf = request.cookies.get(site.cookie_name(request, "sign-in"), "")
    csrf = csrf if _is_secret(csrf) else secrets.token_hex(32)
    config = site.config()
    # The provider sends the browser back to `console_url`, so the flow's cookie must be set there.
    provider = config.sign_in and f"{site.origins.public}{START}?{urlencode({'next': wanted})}"
    response = render(
        "sign_in.html", status, csrf=csrf, next=wanted, error=error, provider=provider, tokens=takes_tokens(config)
    )
    site.set_cookie(request, response, "sign-in", csrf, SESSION_SECONDS)
    return response


def _own_page(wanted: str) -> str:
    return wanted if _OWN_PAGE.fullmatch(wanted) else "/"


def _is_secret(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{64}", text) is not None
