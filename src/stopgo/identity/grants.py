"""The requests that get, renew and revoke a server's tokens. Each names the server as its `resource`."""

import time
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from authlib.integrations.httpx_client import OAuth2Client

from stopgo.identity.discovery import Authority
from stopgo.identity.errors import Unavailable
from stopgo.identity.issuer import checked, oauth_client
from stopgo.identity.logins import Login, Tokens
from stopgo.identity.remote import Remote, checked_token

EARLY_SECONDS = 60


def client_credentials(remote: Remote, authority: Authority) -> Tokens:
    metadata, settings = authority.metadata, remote.oauth
    with oauth_client(metadata, remote.network, settings.client_id or "", settings.client_secret) as client:
        scope = authority.scopes or None
        return tokens_in(
            client.fetch_token(
                metadata.token_endpoint, grant_type="client_credentials", scope=scope, resource=authority.resource
            )
        )


def refresh(remote: Remote, login: Login) -> Tokens:
    with _client_of(remote, login) as client:
        url = login.metadata.token_endpoint
        return tokens_in(client.refresh_token(url, login.tokens.refresh, resource=login.resource))


def revoke(remote: Remote, login: Login) -> None:
    if not login.metadata.revocation_endpoint:
        raise Unavailable("The provider offers no way to revoke a token.")
    token, kind = login.tokens.refresh, "refresh_token"
    if token is None:
        token, kind = login.tokens.access, "access_token"
    with _client_of(remote, login) as client:
        client.revoke_token(checked(login.metadata.revocation_endpoint), token, kind).raise_for_status()


def tokens_in(answer: Mapping[str, Any]) -> Tokens:
    if str(answer.get("token_type", "bearer")).lower() != "bearer":
        raise Unavailable("The provider did not give a bearer token.")
    access = checked_token(answer.get("access_token"), "The provider")
    renewal = str(answer["refresh_token"]) if answer.get("refresh_token") else None
    seconds = str(answer.get("expires_in"))
    if not seconds.replace(".", "", 1).isdecimal() or not 0 < (lasts := float(seconds)) < 2**40:
        return Tokens(access, renewal, None, None)
    ends = time.time() + lasts
    return Tokens(access, renewal, ends - min(EARLY_SECONDS, lasts / 2), ends)


def _client_of(remote: Remote, login: Login) -> AbstractContextManager[OAuth2Client]:
    is_configured = (login.client_id, login.metadata.issuer) == (remote.oauth.client_id, remote.oauth.issuer)
    secret = remote.oauth.client_secret if is_configured else login.client_secret
    return oauth_client(login.metadata, remote.network, login.client_id, secret)
