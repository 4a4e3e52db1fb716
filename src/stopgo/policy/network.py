"""The [broker] settings: the network that a confined command is granted."""

import re
from typing import Annotated

from msgspec import Meta, Struct, field

from stopgo.sandbox.broker.targets import Malformed, address_of, normal_path, split_url

VARIABLE = re.compile(r"\$\{(\w+)\}")
_Seconds = Annotated[float, Meta(gt=0, le=86_400)]
_Positive = Annotated[int, Meta(gt=0)]
_SECRET_HEADER = re.compile(r"(?i)(.*-)?(authorization|cookie|(api)?key|token|secret)")
_BROKERS_HEADER = re.compile(r"(?i)host|connection|content-length|transfer-encoding|accept-encoding|upgrade|expect")


class BrokerRoute(Struct, frozen=True):
    """`[broker.routes.NAME]`: an HTTP API that the command may call. The broker adds its credentials."""

    url: str
    methods: list[str] = field(default_factory=lambda: ["GET", "HEAD"])
    paths: list[str] = field(default_factory=lambda: ["/"])
    headers: dict[str, str] = {}
    env: dict[str, str] = {}
    private: bool = False
    encoded_slash: bool = False
    ca_file: str | None = None

    def __post_init__(self) -> None:
        try:
            address, base = split_url(self.url)
            normal_path(base)
        except Malformed:
            raise ValueError("`url` is a plain base URL, such as https://api.example.com/v1") from None
        if not self.methods or not all(re.fullmatch("(?!CONNECT$|TRACE$)[A-Z]+", name) for name in self.methods):
            raise ValueError('`methods` are in capitals, such as ["GET", "POST"], and not CONNECT or TRACE')
        if not self.paths or not all(re.fullmatch("/[^*?%]*", path) for path in self.paths):
            raise ValueError('`paths` are prefixes below the URL, such as ["/v1/messages"], with no `*`, `?` or `%`')
        for name, value in self.headers.items():
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or _BROKERS_HEADER.fullmatch(name):
                raise ValueError(f"`{name}` is not a header that a route can set")
            if _SECRET_HEADER.fullmatch(name) and not VARIABLE.search(value):
                raise ValueError(f'the agent can read this file, so take `{name}` from a variable: "${{API_KEY}}"')
        if any(map(VARIABLE.search, self.headers.values())) and address.scheme == "http" and not self.private:
            raise ValueError("a credential is sent only over https://, or to a host marked `private = true`")
        if any(map(VARIABLE.search, self.env.values())):
            raise ValueError("`env` is given to the agent, so it takes no ${...}. Put the credential in `headers`")


class BrokerTunnel(Struct, frozen=True):
    """`[[broker.tunnels]]`: hosts that the command may connect to. The broker does not see inside."""

    hosts: list[str]
    ports: list[Annotated[int, Meta(gt=0, lt=65_536)]] = field(default_factory=lambda: [443])
    private: bool = False

    def __post_init__(self) -> None:
        if not self.patterns or not self.ports:
            raise ValueError("give at least one of `hosts` and one of `ports`")
        if self.private and "*" in self.hosts:
            raise ValueError("`*` with `private = true` would open this machine and its network. Name the hosts")

    @property
    def patterns(self) -> list[str]:
        """The hosts, spelt as the broker spells that of a request."""
        return [host if host == "*" else _pattern(host) for host in self.hosts]


def _pattern(host: str) -> str:
    name = host.removeprefix("*.")
    try:
        plain = address_of(f"{name}:1", "").host
    except Malformed:
        raise ValueError(f"`{host}` is not a host. Write example.com or *.example.com, with no port") from None
    return plain if name == host else f"*.{plain}"


class BrokerProxy(Struct, frozen=True):
    """`[broker.proxy]`: the company's proxy, through which the broker reaches other hosts."""

    url: str
    ca_file: str | None = None
    bypass: list[str] = []

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise ValueError('the agent can read this file, so take a `url` with a login from a variable: "${PROXY}"')
        if not VARIABLE.fullmatch(self.url) and not re.fullmatch(r"http://[^/?#\s]+/?", self.url):
            raise ValueError('`url` is http://HOST:PORT, or a variable that holds one, such as "${HTTPS_PROXY}"')
        for host in self.bypass:
            _pattern(host)

    @property
    def patterns(self) -> list[str]:
        return list(map(_pattern, self.bypass))


class Broker(Struct, frozen=True):
    """`[broker]`: the routes and tunnels, and the limits on their traffic."""

    routes: dict[str, BrokerRoute] = {}
    tunnels: list[BrokerTunnel] = []
    proxy: BrokerProxy | None = None
    request_mb: _Positive = 32
    reply_mb: _Positive = 4096
    idle_timeout: _Seconds = 600.0
    timeout: _Seconds = 3600.0
    connections: _Positive = 128

    def __post_init__(self) -> None:
        env: dict[str, str] = {}
        for name, route in self.routes.items():
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]*", name):
                raise ValueError(f"`{name}` cannot name a route. Use letters, digits, `_` and `-`")
            for variable, value in route.env.items():
                if env.setdefault(variable, value) != value:
                    raise ValueError(f"two routes set {variable} in `env`. Keep one")

    @property
    def grants_any(self) -> bool:
        return bool(self.routes or self.tunnels)
