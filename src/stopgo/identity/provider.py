"""An OpenID Connect provider's metadata and keys, and the check of a JWT that it signed."""

import math
import threading
import time
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from joserfc import jwt
from joserfc.errors import InvalidKeyIdError, JoseError
from joserfc.jwk import KeySet
from joserfc.jws import JWSRegistry

from stopgo.core.errors import StopgoError
from stopgo.identity.errors import BadToken, Unavailable
from stopgo.identity.issuer import discover, document
from stopgo.identity.metadata import Metadata
from stopgo.identity.network import Network

FRESH_SECONDS = 300
"""A key that the provider has withdrawn works for this long at most."""
RETRY_SECONDS = 5
LEEWAY_SECONDS = 30
MAX_LENGTH = 32_768
# Only public-key algorithms, so that nobody can sign with a key that is published.
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)] + ["EdDSA", "Ed25519"]


class Provider:
    """One issuer. It is safe to share between threads."""

    def __init__(self, issuer: str, network: Network) -> None:
        self.network = network
        self._issuer = issuer
        self._known: tuple[Metadata, KeySet] | None = None
        self._fetched = self._tried = -math.inf
        self._failure = ""
        self._lock = threading.Lock()

    @property
    def metadata(self) -> Metadata:
        return self._current(FRESH_SECONDS)[0]

    def verify(self, token: str, audience: str) -> dict[str, Any]:
        """The claims of a JWT that the provider signed for this audience, and that is in date."""
        if len(token) > MAX_LENGTH:
            raise BadToken(f"The token is longer than {MAX_LENGTH} characters.")
        required = jwt.JWTClaimsRegistry(
            leeway=LEEWAY_SECONDS,
            iss={"essential": True, "value": self._issuer},
            aud={"essential": True, "value": audience},
            exp={"essential": True},
            sub={"essential": True},
        )
        # Providers add header fields of their own.
        registry = JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
        try:
            try:
                claims = jwt.decode(token, self._current(FRESH_SECONDS)[1], registry=registry).claims
            except InvalidKeyIdError:
                claims = jwt.decode(token, self._current(0)[1], registry=registry).claims
            required.validate(claims)
        except JoseError as error:
            raise BadToken(f"The token is not valid ({error.description or error.error}).") from None
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise BadToken("The token cannot be read as a JWT.") from None
        return claims

    def _current(self, max_age: float) -> tuple[Metadata, KeySet]:
        """Fetches are spaced out, so that tokens with made-up key ids cannot flood the provider."""
        if self._known and time.monotonic() - self._fetched < max_age:
            return self._known
        with self._lock:
            if time.monotonic() - self._tried >= RETRY_SECONDS:
                try:
                    self._known = self._fetch()
                    self._fetched = time.monotonic()
                except StopgoError as error:
                    self._failure = str(error)
                self._tried = time.monotonic()
            if self._known is None or time.monotonic() - self._fetched >= FRESH_SECONDS:
                raise Unavailable(self._failure)
            return self._known

    def _fetch(self) -> tuple[Metadata, KeySet]:
        metadata = discover(self._issuer, self.network, openid=True)
        keys: Any = document(metadata.jwks_uri, dict, self.network)
        try:
            return metadata, KeySet.import_key_set(keys)
        except (JoseError, ValueError, TypeError, KeyError, AttributeError):
            raise Unavailable(f"{metadata.jwks_uri} has no keys that can be read.") from None


@lru_cache(maxsize=8)
def provider_at(issuer: str, network: Network) -> Provider:
    return Provider(issuer, network)


def claim(claims: Mapping[str, Any], name: str) -> Any:
    """The claim of that name, or else the one at that dotted path, such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    value: Any = claims
    for part in name.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return value


def names_in(claims: Mapping[str, Any], name: str) -> list[str] | None:
    """A claim that lists groups or roles. None if it is absent."""
    value = claim(claims, name)
    if isinstance(value, str):
        return value.split() if name in ("scope", "scp") else [value]
    if value is None or (isinstance(value, list) and all(isinstance(each, str) for each in value)):
        return value
    raise BadToken(f"The claim `{name}` is neither a text nor a list of texts.")
