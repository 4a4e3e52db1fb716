"""Signing in and out."""

import re
import secrets

from starlette.requests import Request
from starlette.responses import Response

from stopgo.console.endpoint import PageRequest, Site, see_other
from stopgo.console.forms import Form, check_csrf
from stopgo.console.render import render
from stopgo.console.sessions import SESSION_SECONDS
from stopgo.core.errors import StopgoError
from stopgo.ledger.database import LedgerError

_OWN_PAGE = re.compile(r"/([a-z]+(/\w+)?)?(\?[\w=&%+.~-]*)?", re.ASCII)


def sign_in(site: Site, request: Request, form: Form) -> Response:
    wanted = form.get("next") or request.query_params.get("next", "")
    wanted = wanted if _OWN_PAGE.fullmatch(wanted) else "/"
    # There is no session yet, so this form's CSRF token is kept in a cookie of its own.
    csrf = request.cookies.get(site.cookie_name(request, "sign-in"), "")
    error = None
    if request.method == "POST":
        check_csrf(form, csrf)
        try:
            cookie = site.sessions.start(form.get("token", ""), site.config())
        except LedgerError:
            raise
        except StopgoError as refusal:
            error = str(refusal)
        else:
            site.sessions.end(request.cookies.get(site.cookie_name(request), ""))
            response = see_other(wanted)
            site.set_cookie(request, response, "session", cookie, SESSION_SECONDS)
            return response
    csrf = csrf if re.fullmatch("[0-9a-f]{64}", csrf) else secrets.token_hex(32)
    response = render("sign_in.html", 403 if error else 200, csrf=csrf, next=wanted, error=error)
    site.set_cookie(request, response, "sign-in", csrf, SESSION_SECONDS)
    return response


def sign_out(visit: PageRequest) -> Response:
    site = visit.site
    request = visit.request
    response = see_other("/sign-in")
    site.sessions.end(request.cookies[site.cookie_name(request)])
    site.set_cookie(request, response, "session", "", 0)
    return response
