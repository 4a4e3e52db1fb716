"""The names under which this server may be reached, and the check that a request uses one."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from stopgo.core.errors import StopgoError

LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{1,5})?", re.ASCII)


@dataclass(frozen=True)
class AllowedOrigins:
    """The Host and Origin headers that this server accepts."""

    bound: str
    """The address or name that the server listens on."""
    console_url: Callable[[], str]
    others: frozenset[str] = frozenset()
    """More names, such as those of a Kubernetes Service."""

    @property
    def public(self) -> str:
        """`console_url`, as a browser writes it in an Origin header."""
        url = self.console_url().lower().rstrip("/")
        return url.removesuffix(":443" if url.startswith("https:") else ":80")

    @property
    def secure(self) -> bool:
        return self.public.startswith("https:")

    def allows_host(self, host: str, reached: str | None = None) -> bool:
        """`reached` is the local address of the connection. Ports are not compared, since a tunnel changes them."""
        name = _name_in(host)
        named = {self.bound.lower(), reached, _name_in(self.public)} - {"0.0.0.0", "::"}
        return name is not None and name in LOOPBACK | named | self.others

    def allows_origin(self, origin: str, host: str) -> bool:
        """Accepts the page's own origin, or the public one behind a proxy.

        Another port of this machine is another site.
        """
        origin = origin.lower()
        if origin == self.public and (self.secure or _name_in(origin) not in LOOPBACK):
            return True
        downgraded = self.secure and _name_in(host) == _name_in(self.public)
        return origin == f"http://{host.lower()}" and not downgraded


class HostCheck:
    """ASGI middleware that refuses other host names, so that a web page cannot reach the server by DNS rebinding."""

    def __init__(self, app: ASGIApp, origins: AllowedOrigins) -> None:
        self._app = app
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan":
            hosts = Headers(scope=scope).getlist("host")
            reached = (scope.get("server") or [None])[0]
            if len(hosts) != 1 or "/" in hosts[0] or not self._origins.allows_host(hosts[0], reached):
                fix = "To use it, set `console_url` under [review] in stopgo.toml, or pass --allow-host."
                app = PlainTextResponse(f"stopgo does not answer to this host name. {fix}\n", 421)
        await app(scope, receive, send)


def host_names(given: Iterable[str]) -> frozenset[str]:
    """The values of --allow-host. A wildcard is refused, since it would let in a name that anyone can register."""
    names = set()
    for text in given:
        if "/" in text or (name := _name_in(text)) is None:
            raise StopgoError(f"--allow-host takes one exact host name, such as stopgo.tools.svc, not {text!r:.80}.")
        names.add(name)
    return frozenset(names)


def _name_in(url_or_host: str) -> str | None:
    found = _AUTHORITY.fullmatch(url_or_host.lower().rpartition("://")[2])
    return (found[1] or found[2]) if found else None
