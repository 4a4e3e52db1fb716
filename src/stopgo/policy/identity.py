"""The settings that name an identity provider, and how to reach it."""

import ipaddress
from typing import Annotated
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

Text = Annotated[str, Meta(min_length=1)]


def is_safe_url(url: str) -> bool:
    """Whether a credential may be sent there: over HTTPS, or to this machine."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or "@" in parts.netloc or not url.isprintable() or "\\" in url:
            return False
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_issuer(issuer: str) -> None:
    if not is_safe_url(issuer) or "?" in issuer or "#" in issuer:
        raise ValueError("`issuer` is a URL such as https://login.example.com. Only loopback may use http://")


class SignIn(Struct, frozen=True):
    """`[sign_in]`: the OpenID Connect provider through which reviewers sign in to the console."""

    issuer: str
    client_id: Text
    client_secret: Text | None = None
    scopes: list[Text] = field(default_factory=lambda: ["email", "profile"])
    name_claim: Text = "email"
    groups_claim: Text = "groups"
    hours: Annotated[float, Meta(gt=0, le=720)] = 12.0
    tokens: bool = True
    """Whether a pasted token also signs in."""
    ca_file: Text | None = None
    proxy: str | None = None

    def __post_init__(self) -> None:
        check_issuer(self.issuer)


class Jwt(Struct, frozen=True):
    """`[jwt]`: the provider whose JWTs name an agent's principal and roles, over HTTP."""

    issuer: str
    audience: Text
    principal_claim: Text = "sub"
    roles_claim: Text = "roles"
    roles: list[Text] = []
    """The roles that a token may give. Any other is ignored."""
    ca_file: Text | None = None
    proxy: str | None = None

    def __post_init__(self) -> None:
        check_issuer(self.issuer)
