"""The routes, tunnels and limits that a policy grants to the broker, and the callback that asks the gate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stopgo.core.permit import Permit
from stopgo.core.values import Outcome, Result
from stopgo.sandbox.broker.targets import Address

if TYPE_CHECKING:
    import ssl


@dataclass(frozen=True)
class Route:
    """A named route: requests to `/NAME/...` go to one base URL."""

    name: str
    address: Address
    base: str = ""
    """The path of the base URL, with no slash at its end."""
    methods: tuple[str, ...] = ("GET", "HEAD")
    paths: tuple[str, ...] = ("/",)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)
    private: bool = False
    encoded_slash: bool = False
    tls: "ssl.SSLContext | None" = None

    def covers(self, path: str) -> bool:
        """Prefixes match whole segments, so `/v1` does not cover `/v1-admin`."""
        return any(f"{path}/".startswith(f"{prefix.rstrip('/')}/") for prefix in self.paths)


@dataclass(frozen=True)
class Tunnel:
    """A grant to open connections to a host on some ports."""

    host: str
    """A name, an address, `*.example.com` for any name below that one, or `*`."""
    ports: tuple[int, ...] = (443,)
    private: bool = False

    def covers(self, address: Address) -> bool:
        return _matches(self.host, address.host) and address.port in self.ports


@dataclass(frozen=True)
class Proxy:
    """A company's proxy, through which the broker reaches every host but those in `bypass`."""

    address: Address
    authorization: str = field(default="", repr=False)
    bypass: tuple[str, ...] = ()
    certificates: str = ""
    """The authorities that sign the proxy's own certificates, if it opens TLS, as PEM."""

    def carries(self, address: Address) -> bool:
        return not any(_matches(pattern, address.host) for pattern in self.bypass)


def _matches(pattern: str, host: str) -> bool:
    return host.endswith(pattern[1:]) if pattern.startswith("*") else host == pattern


@dataclass(frozen=True)
class Limits:
    """The broker's limits on size, time and the number of connections."""

    request_bytes: int = 32 << 20
    reply_bytes: int = 4096 << 20
    idle_seconds: float = 600.0
    total_seconds: float = 3600.0
    head_seconds: float = 30.0
    connect_seconds: float = 15.0
    connections: int = 128


@dataclass(frozen=True)
class Grants:
    """Everything that the broker may reach, and its limits."""

    routes: Mapping[str, Route] = field(default_factory=dict)
    tunnels: tuple[Tunnel, ...] = ()
    limits: Limits = Limits()
    proxy: Proxy | None = None


class RequestRefused(Exception):
    """The request was refused, and nothing was sent. The message is for the agent."""


@dataclass(frozen=True)
class Passage:
    """A permitted request, and how to record its outcome."""

    permit: Permit
    finish: Callable[[Result, Outcome], object]


Decide = Callable[[dict[str, Any], str | None], Passage]
"""Asks the gate about a request, given its facts and any parse error. Raises RequestRefused unless it is permitted."""
