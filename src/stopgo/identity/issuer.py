"""An authorization server: finding its metadata, and asking it for tokens. No redirect is followed."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx2
import msgspec
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.httpx_client import OAuth2Client

from stopgo.core.text import brief
from stopgo.identity.errors import Refused, Unavailable
from stopgo.identity.metadata import Metadata
from stopgo.identity.network import Network
from stopgo.policy.identity import is_safe_url

SECONDS = 10
MAX_BYTES = 1 << 20
T = TypeVar("T")


def discover(issuer: str, network: Network, *, openid: bool = False) -> Metadata:
    parts = urlsplit(issuer)
    origin, path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
    urls = [f"{origin}/.well-known/{name}{path}" for name in ("oauth-authorization-server", "openid-configuration")]
    urls.append(f"{origin}{path}/.well-known/openid-configuration")
    for url in dict.fromkeys(reversed(urls) if openid else urls):
        if found := document(url, Metadata, network):
            if found.issuer != issuer:
                raise Unavailable(f"{url} is about the issuer {brief(found.issuer, 200)}, and not exactly {issuer}.")
            return found
    raise Unavailable(f"{issuer} publishes no OAuth or OpenID Connect metadata. Check the issuer's URL.")


def document(url: str, kind: type[T], network: Network, bearer: str | None = None) -> T | None:
    """A JSON document, or None if the server has none at that URL."""
    headers = {"Accept": "application/json"} | ({"Authorization": f"Bearer {bearer}"} if bearer else {})
    with reaching(url), httpx2.Client(**options(url, network)) as client:
        response = client.get(url, headers=headers)
        if response.status_code >= 500:
            response.raise_for_status()
        if response.status_code != 200 or "html" in response.headers.get("content-type", ""):
            return None
        fields = msgspec.json.decode(response.content, type=dict[str, Any])
        # Many servers write null for a field that they lack.
        return msgspec.convert({name: value for name, value in fields.items() if value is not None}, kind)


@contextmanager
def oauth_client(
    metadata: Metadata, network: Network, client_id: str, secret: str | None, **settings: Any
) -> Iterator[OAuth2Client]:
    """A client for the server's token endpoint. Errors in the block become `Refused` or `Unavailable`."""
    method = "none"
    if secret:
        has_basic = "client_secret_basic" in metadata.token_endpoint_auth_methods_supported
        method = "client_secret_basic" if has_basic else "client_secret_post"
    settings = {"token_endpoint_auth_method": method, "revocation_endpoint_auth_method": method, **settings}
    url = metadata.token_endpoint
    with (
        reaching(url),
        OAuth2Client(client_id, secret, code_challenge_method="S256", **settings, **options(url, network)) as client,
    ):
        yield client


def options(url: str, network: Network) -> dict[str, Any]:
    proxy = network.proxy_for(checked(url))
    return {
        "verify": network.tls,
        "proxy": proxy and proxy.geturl(),
        "trust_env": False,
        "timeout": SECONDS,
        "headers": {"Accept-Encoding": "identity"},
        "event_hooks": {"response": [_bound]},
    }


class _Bounded(httpx2.SyncByteStream):
    """An answer's body, within limits of size and time. The client's own timeout is only for each read."""

    def __init__(self, response: httpx2.Response) -> None:
        assert isinstance(response.stream, httpx2.SyncByteStream)
        self._stream, self._host = response.stream, response.url.host

    def __iter__(self) -> Iterator[bytes]:
        size, deadline = 0, time.monotonic() + SECONDS
        for chunk in self._stream:
            size += len(chunk)
            if size > MAX_BYTES or time.monotonic() > deadline:
                raise Unavailable(f"{self._host} sent more than {MAX_BYTES:,} bytes, or took over {SECONDS} s.")
            yield chunk

    def close(self) -> None:
        self._stream.close()


def _bound(response: httpx2.Response) -> None:
    # None was asked for, and a small compressed body could unpack to any size.
    response.headers.pop("Content-Encoding", None)
    response.stream = _Bounded(response)


def checked(url: str) -> str:
    if not is_safe_url(url):
        raise Unavailable(f"The endpoint {brief(url, 200)} is missing, or is neither HTTPS nor on this machine.")
    return url


@contextmanager
def reaching(url: str) -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        raise Refused(error.error, error.description) from None
    except httpx2.HTTPStatusError as error:
        raise Unavailable(f"{url} answered HTTP {error.response.status_code}.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        fix = " For a private authority, set `ca_file`." if "CERTIFICATE_VERIFY_FAILED" in str(error) else ""
        raise Unavailable(f"{url} cannot be reached ({error or type(error).__name__}).{fix}") from None
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise Unavailable(f"The answer of {url} cannot be read ({error}).") from None
