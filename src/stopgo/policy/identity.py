"""The settings that name an identity provider, and how to reach it."""

import ipaddress
from typing import Annotated, Literal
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


class OAuth(Struct, frozen=True):
    """`[servers.NAME.oauth]`: the OAuth client that the gateway is to a remote server."""

    grant: Literal["authorization_code", "client_credentials"] = "authorization_code"
    issuer: str | None = None
    client_id: Text | None = None
    client_secret: Text | None = None
    scopes: list[Text] | None = None
    """With None, those that the server asks for."""
    redirect_port: Annotated[int, Meta(ge=0, le=65_535)] = 0

    def __post_init__(self) -> None:
        if self.issuer is not None:
            check_issuer(self.issuer)
        if (self.client_secret or self.grant == "client_credentials") and not (self.client_id and self.client_secret):
            raise ValueError("give both `client_id` and `client_secret`")
        # A client whose id is the URL of its metadata document works with any issuer.
        is_portable = not self.client_secret and (self.client_id or "https://").startswith("https://")
        if not self.issuer and not is_portable:
            raise ValueError("give the `issuer` that knows this client, so that a server cannot send it to another")
