"""Finds the authorization server of an MCP server, as the MCP specification has it."""

from dataclasses import dataclass
from urllib.parse import urlsplit

import httpx2
from msgspec import Struct

from stopgo.core.text import brief
from stopgo.identity.challenge import bearer_challenge
from stopgo.identity.errors import Unavailable
from stopgo.identity.issuer import checked, discover, document, options, reaching
from stopgo.identity.metadata import Metadata
from stopgo.identity.remote import Remote
from stopgo.policy.identity import is_loopback

_WELL_KNOWN = "/.well-known/oauth-protected-resource"


class _Resource(Struct, frozen=True):
    """What stopgo reads of RFC 9728's document."""

    resource: str
    authorization_servers: list[str] = []
    scopes_supported: list[str] = []


@dataclass(frozen=True)
class Authority:
    """Where to get a token for a server, and what to ask for."""

    metadata: Metadata
    resource: str
    scopes: list[str]


def authority_of(remote: Remote) -> Authority:
    challenge = _challenge_of(remote)
    found = _resource_of(remote, challenge.get("resource_metadata"))
    issuer = remote.oauth.issuer
    if issuer and found.authorization_servers and issuer not in found.authorization_servers:
        named = brief(found.authorization_servers)
        raise Unavailable(f"The server takes tokens from {named}, and its `issuer` is {issuer}. Check which is right.")
    # A server of the 2025-03-26 specification names none, and is its own.
    issuer = issuer or _not_local(remote, next(iter(found.authorization_servers), _origin(remote.url)))
    metadata = discover(issuer, remote.network)
    if not remote.oauth.issuer:
        for url in filter(
            None, (metadata.token_endpoint, metadata.registration_endpoint, metadata.revocation_endpoint)
        ):
            _not_local(remote, url)
    scopes = remote.oauth.scopes
    if scopes is None:
        scopes = challenge.get("scope", "").split() or found.scopes_supported
    return Authority(metadata, found.resource, scopes)


def _challenge_of(remote: Remote) -> dict[str, str]:
    headers = {"Accept": "application/json, text/event-stream", **remote.headers}
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    with (
        reaching(_origin(remote.url)),
        httpx2.Client(**options(remote.url, remote.network)) as client,
        client.stream("POST", remote.url, json=ping, headers=headers) as response,
    ):
        return bearer_challenge(response.headers.get("WWW-Authenticate", ""))


def _resource_of(remote: Remote, named: str | None) -> _Resource:
    origin, path = _origin(remote.url), urlsplit(remote.url).path.rstrip("/")
    urls = [_not_local(remote, named)] if named else [origin + _WELL_KNOWN + path, origin + _WELL_KNOWN]
    for url in dict.fromkeys(urls):
        if found := document(url, _Resource, remote.network):
            # Otherwise a server could have a token made for another one, and then use it there.
            covers = f"{path}/".startswith(urlsplit(checked(found.resource)).path.rstrip("/") + "/")
            if _origin(found.resource) != origin or not covers:
                raise Unavailable(f"The server's metadata is about {brief(found.resource)}, which is not its `url`.")
            return found
    if named:
        raise Unavailable(f"The server names metadata at {brief(named)}, and there is none.")
    return _Resource(origin + path)


def _not_local(remote: Remote, url: str) -> str:
    """A server elsewhere may not point stopgo at a port of this machine."""
    if is_loopback(urlsplit(checked(url)).hostname or "") and not is_loopback(urlsplit(remote.url).hostname or ""):
        raise Unavailable(f"The server is not on this machine, so it cannot name {brief(url)}.")
    return url


def _origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(':443' if parts.scheme == 'https' else ':80')}"
