"""How a provider or a remote server is reached: which authorities are trusted, and through which proxy."""

import os
import ssl
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import SplitResult, urlsplit
from urllib.request import getproxies, proxy_bypass

from stopgo.core.errors import StopgoError
from stopgo.core.variables import expand
from stopgo.policy.identity import is_loopback


@dataclass(frozen=True)
class Network:
    """The `ca_file` and `proxy` of one table in stopgo.toml. With None for `proxy`, the environment names it."""

    folder: Path
    ca_file: str | None = None
    proxy: str | None = None

    @cached_property
    def tls(self) -> ssl.SSLContext:
        """Trusts the system's authorities and the file's, since a private server may have a public provider."""
        context = ssl.create_default_context()
        if self.ca_file:
            path = self.folder / Path(expand(self.ca_file, os.environ)).expanduser()
            try:
                context.load_verify_locations(path)
            except OSError as error:
                raise StopgoError(f"`ca_file` must be a PEM file of certificates, and {path} is not: {error}") from None
        return context

    def proxy_for(self, url: str) -> SplitResult | None:
        target = urlsplit(url)
        if self.proxy is not None:
            named = expand(self.proxy, os.environ)
        elif is_loopback(target.hostname or "") or proxy_bypass(target.netloc):
            named = ""
        else:
            named = getproxies().get(target.scheme, "")
        if not named:
            return None
        try:
            proxy = urlsplit(named if "://" in named else f"http://{named}")
            if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
                return proxy
        except ValueError:
            pass
        # The URL is not quoted, since it may hold a password.
        raise StopgoError('A proxy is a URL such as http://proxy.example.com:3128. To use none, set `proxy = ""`.')
