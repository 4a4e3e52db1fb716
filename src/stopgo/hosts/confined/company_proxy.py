"""Turns `[broker.proxy]` into the proxy that the broker uses, and the certificates that programs inside trust."""

import base64
import os
import re
import ssl
from pathlib import Path
from urllib.parse import unquote_to_bytes

from stopgo.core.errors import StopgoError
from stopgo.policy import network
from stopgo.sandbox.broker.grants import Proxy
from stopgo.sandbox.broker.targets import Malformed, address_of

_URL = re.compile(r"(?:http://|(?!\w+://))(?:(.*)@)?([^/@]+)/?")
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
)  # fmt: skip


def proxy_from(settings: network.BrokerProxy, policy: Path) -> Proxy:
    url = settings.url
    if variable := network.VARIABLE.fullmatch(url):
        url = os.environ.get(variable[1], "").strip()
        if not url:
            raise StopgoError(f"[broker.proxy] needs the environment variable {variable[1]}. Set it for `stopgo run`.")
    # The value is not quoted, since it may hold a password.
    malformed = StopgoError(
        f"[broker.proxy]: {settings.url} must be http://HOST:PORT or http://USER:PASSWORD@HOST:PORT."
    )
    if not (found := _URL.fullmatch(url)):
        raise malformed
    try:
        address = address_of(found[2], "http")
    except Malformed:
        raise malformed from None
    authorization = f"Basic {base64.b64encode(unquote_to_bytes(found[1])).decode()}" if found[1] else ""
    return Proxy(address, authorization, tuple(settings.patterns), _certificates(settings, policy))


def trust_files(settings: network.Broker, policy: Path) -> dict[str, bytes]:
    """In a tunnel, the program inside checks the certificate itself. So it gets the proxy's beside the system's."""
    if not (settings.proxy and settings.proxy.ca_file and settings.tunnels):
        return {}
    system = next((Path(path).read_bytes() for path in _BUNDLES if os.path.isfile(path)), b"")
    return dict.fromkeys(_BUNDLE_VARIABLES, system + b"\n" + _certificates(settings.proxy, policy).encode())


def _certificates(settings: network.BrokerProxy, policy: Path) -> str:
    """Only the certificates, in case the file holds a key too."""
    if not settings.ca_file:
        return ""
    try:
        text = (policy / settings.ca_file).read_text(encoding="latin-1")
        certificates = "".join(f"{block}\n" for block in _CERTIFICATE.findall(text))
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=certificates)
    except (OSError, ValueError) as error:
        raise StopgoError(f"[broker.proxy]: `ca_file` cannot be read as PEM certificates: {error}.") from None
    return certificates
