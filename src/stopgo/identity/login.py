"""A person's login to a remote server: the authorization code flow, with a redirect to a port of this machine."""

import hmac
import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from stopgo.core.errors import StopgoError
from stopgo.core.text import brief
from stopgo.identity.discovery import authority_of
from stopgo.identity.errors import Unavailable
from stopgo.identity.grants import tokens_in
from stopgo.identity.issuer import checked, oauth_client, options, reaching
from stopgo.identity.logins import Login
from stopgo.identity.metadata import Metadata
from stopgo.identity.remote import Remote

_OFFLINE = "offline_access"


class _Registered(Struct, frozen=True):
    """What stopgo reads of RFC 7591's answer."""

    client_id: str
    client_secret: str | None = None
    token_endpoint_auth_method: str | None = None


def log_in(remote: Remote, earlier: Login | None, show: Callable[[str, Sequence[str]], None], seconds: float) -> Login:
    """`show` takes the URL that the person must open, and the scopes that it asks for."""
    authority = authority_of(remote)
    metadata, settings = authority.metadata, remote.oauth
    if "S256" not in metadata.code_challenge_methods_supported:
        raise StopgoError(f"{metadata.issuer} does not say that it supports PKCE with S256, which MCP requires.")
    keeps_scopes = earlier and settings.scopes is None and earlier.metadata.issuer == metadata.issuer
    scopes = [*authority.scopes, *(earlier.scopes if earlier and keeps_scopes else ())]
    # Asked for alone, it would stand in place of the provider's default scopes.
    if scopes and _OFFLINE in metadata.scopes_supported:
        scopes.append(_OFFLINE)
    scopes = list(dict.fromkeys(scopes))
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(48)
    with _listening(settings.redirect_port, state) as (redirect_uri, answers):
        registered = (
            _Registered(settings.client_id) if settings.client_id else _register(remote, metadata, redirect_uri)
        )
        if method := registered.token_endpoint_auth_method:
            metadata = replace(metadata, token_endpoint_auth_methods_supported=[method])
        secret = settings.client_secret or registered.client_secret
        with oauth_client(metadata, remote.network, registered.client_id, secret, redirect_uri=redirect_uri) as client:
            # An OpenID Connect provider gives a refresh token only if it has asked for consent.
            extra: dict[str, Any] = {"prompt": "consent"} if _OFFLINE in scopes else {}
            url, _ = client.create_authorization_url(
                checked(metadata.authorization_endpoint),
                state,
                verifier,
                scope=scopes or None,
                resource=authority.resource,
                **extra,
            )
            show(url, scopes)
            try:
                code = metadata.check_response(answers.get(timeout=seconds))
            except Empty:
                raise StopgoError(f"No browser came back in {seconds:g} s. Try again.") from None
            answer = client.fetch_token(
                metadata.token_endpoint, code=code, code_verifier=verifier, resource=authority.resource
            )
    tokens = tokens_in(answer)
    return Login(1, metadata, authority.resource, registered.client_id, registered.client_secret, scopes, tokens)


def _register(remote: Remote, metadata: Metadata, redirect_uri: str) -> _Registered:
    fix = (
        f"Register a client there with the redirect URI {redirect_uri}, "
        f"and give `issuer`, `client_id` and `redirect_port` under [servers.{remote.name}.oauth]."
    )
    if not (url := metadata.registration_endpoint):
        raise StopgoError(f"{metadata.issuer} does not let a client register itself. {fix}")
    client = {
        "client_name": "stopgo",
        "application_type": "native",
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }
    with reaching(url), httpx2.Client(**options(url, remote.network)) as http:
        response = http.post(url, json=client)
        if not response.is_success:
            raise Unavailable(f"{metadata.issuer} refused to register a client: {brief(response.text)}. {fix}")
        found = msgspec.json.decode(response.content, type=_Registered)
    return replace(found, client_secret=None) if found.token_endpoint_auth_method == "none" else found


@contextmanager
def _listening(port: int, state: str) -> Iterator[tuple[str, SimpleQueue[dict[str, str]]]]:
    """The redirect URI, and the queries that arrive there with the right `state`. Other requests change nothing."""
    answers: SimpleQueue[dict[str, str]] = SimpleQueue()

    class Callback(BaseHTTPRequestHandler):
        """Answers the browser."""

        timeout = 10

        def do_GET(self) -> None:
            query = dict(parse_qsl(urlsplit(self.path).query))
            is_ours = hmac.compare_digest(query.get("state", "").encode(), state.encode())
            text = b"Close this page, and go back to the terminal.\n" if is_ours else b"This is not the login.\n"
            try:
                self.send_response(200 if is_ours else 400)
                self.send_header("Content-Type", "text/plain")
                self.send_header("Content-Length", str(len(text)))
                self.end_headers()
                self.wfile.write(text)
            finally:
                if is_ours:
                    answers.put(query)

        def log_message(self, format: str, *args: Any) -> None:
            """The request's line holds the code."""

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Callback)
    except OSError as error:
        raise StopgoError(
            f"Port {port} cannot be used: {error.strerror}. Free it, or change `redirect_port`."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/callback", answers
        finally:
            server.shutdown()
