"""Signing a person in with OpenID Connect's authorization code flow."""

import hmac
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.text import visible
from stopgo.core.variables import expand
from stopgo.identity.errors import BadToken, Unavailable
from stopgo.identity.issuer import checked, document, oauth_client
from stopgo.identity.network import Network
from stopgo.identity.provider import claim, names_in, provider_at
from stopgo.policy.identity import SignIn


@dataclass(frozen=True)
class Identity:
    """Who the provider says that a person is."""

    name: str
    subject: str
    groups: list[str]


class Flow:
    """One attempt to sign in. All that it must remember follows from `seed`, a secret that the browser keeps."""

    def __init__(self, settings: SignIn, folder: Path, redirect_uri: str, seed: str) -> None:
        self._settings = settings
        self._provider = provider_at(settings.issuer, Network(folder, settings.ca_file, settings.proxy))
        self._redirect_uri = redirect_uri
        self._state, self._nonce, self._verifier = (jsonio.digest([seed, use]) for use in ("state", "nonce", "pkce"))

    def url(self) -> str:
        """Where to send the browser."""
        metadata = self._provider.metadata
        scope = list(dict.fromkeys(["openid", *self._settings.scopes]))
        with oauth_client(metadata, self._provider.network, self._settings.client_id, self._secret()) as client:
            return client.create_authorization_url(
                checked(metadata.authorization_endpoint),
                self._state,
                self._verifier,
                nonce=self._nonce,
                scope=scope,
                redirect_uri=self._redirect_uri,
            )[0]

    def finish(self, query: dict[str, str]) -> Identity:
        """`query` is what the browser came back with."""
        if not hmac.compare_digest(query.get("state", "").encode(), self._state.encode()):
            raise StopgoError("This sign-in was not started in this browser, or a later one was. Try again.")
        metadata, client_id = self._provider.metadata, self._settings.client_id
        code = metadata.check_response(query)
        with oauth_client(metadata, self._provider.network, client_id, self._secret()) as client:
            tokens = client.fetch_token(
                metadata.token_endpoint, code=code, code_verifier=self._verifier, redirect_uri=self._redirect_uri
            )
        claims = self._provider.verify(str(tokens.get("id_token")), client_id)
        if claims.get("nonce") != self._nonce or claims.get("azp", client_id) != client_id:
            raise BadToken("The provider's ID token is for another sign-in.")
        wanted = (self._settings.name_claim, self._settings.groups_claim)
        is_short = any(claim(claims, name) is None for name in wanted) or "email_verified" not in claims
        if is_short and metadata.userinfo_endpoint:
            claims = self._with_user_info(claims, str(tokens.get("access_token")))
        return identity_in(claims, self._settings)

    def _with_user_info(self, claims: dict[str, Any], access_token: str) -> dict[str, Any]:
        """Many providers leave a person's details out of the ID token."""
        more = document(self._provider.metadata.userinfo_endpoint, dict, self._provider.network, access_token)
        if more is None:
            return claims
        if more.get("sub") != claims["sub"] or ("email" in claims and more.get("email") not in (None, claims["email"])):
            raise BadToken("The provider's user info is about someone else.")
        return more | claims

    def _secret(self) -> str | None:
        try:
            return self._settings.client_secret and expand(self._settings.client_secret, os.environ)
        except StopgoError as error:
            raise Unavailable(f"`client_secret` under [sign_in] cannot be used: {error}.") from None


def identity_in(claims: Mapping[str, Any], settings: SignIn) -> Identity:
    name = claim(claims, settings.name_claim)
    fix = "Check `name_claim` and `scopes` under [sign_in]."
    if not isinstance(name, str) or not 0 < len(name) <= 256 or name != visible(name).strip():
        raise BadToken(f"The provider gave no usable `{settings.name_claim}` claim. {fix}")
    if settings.name_claim == "email":
        # Some providers let a person type any address.
        if claims.get("email_verified") is not True and claims.get("email_verified") != "true":
            raise BadToken(f"The provider does not say that the address `{name}` is verified. {fix}")
        name = name.lower() if name.isascii() else name
    return Identity(name, str(claims["sub"]), names_in(claims, settings.groups_claim) or [])
