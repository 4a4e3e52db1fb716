"""One request to an authorizer."""

import os
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib import request as http
from urllib.parse import urlsplit

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.text import visible
from stopgo.core.variables import expand
from stopgo.identity.network import Network
from stopgo.policy.authorizers import URL_FORM, Authorizer
from stopgo.policy.identity import is_safe_url

MAX_ANSWER_BYTES = 64 * 1024


def post(settings: Authorizer, folder: Path, body: Any, seconds: float) -> Any:
    """The JSON of an answer with status 200. Anything else raises, with no word of the token or the URL."""
    url = expand(settings.url, os.environ)
    if not is_safe_url(url):
        raise StopgoError(URL_FORM)
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    if settings.token:
        token = expand(settings.token, os.environ).strip()
        if not (token.isascii() and token.isprintable()):
            raise StopgoError("its token is not one line of ASCII")
        headers["Authorization"] = f"Bearer {token}"
    opener = _opener(Network(folder, settings.ca_file, settings.proxy), url)
    try:
        with opener.open(http.Request(url, jsonio.dumps(body), headers), timeout=seconds) as answer:
            status, data = answer.status, answer.read(MAX_ANSWER_BYTES + 1)
    except OSError as error:
        raise StopgoError(f"it cannot be reached: {getattr(error, 'reason', error)}") from None
    except (HTTPException, ValueError) as error:
        raise StopgoError(f"the exchange failed with {type(error).__name__}. Check `url`") from None
    if status != 200:
        raise StopgoError(f"it answered with status {status}: {visible(data[:300].decode(errors='replace').strip())}")
    if len(data) > MAX_ANSWER_BYTES:
        raise StopgoError(f"its answer is over {MAX_ANSWER_BYTES // 1024} KiB. Point `url` at the decision alone")
    try:
        return jsonio.loads(data)
    except ValueError as error:
        raise StopgoError(f"its answer is not strict JSON: {error}") from None


@lru_cache(maxsize=32)
def _opener(network: Network, url: str) -> http.OpenerDirector:
    """It has no handler for redirects, which would take the token and the facts elsewhere."""
    scheme = urlsplit(url).scheme
    opener = http.OpenerDirector()
    if proxy := network.proxy_for(url):
        opener.add_handler(http.ProxyHandler({scheme: proxy.geturl()}))
    opener.add_handler(http.HTTPHandler())
    if scheme == "https":
        opener.add_handler(http.HTTPSHandler(context=network.tls))
    return opener
