"""Works out where a request would go. The same plan is judged and then carried out."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import h11

from stopgo.core.errors import did_you_mean
from stopgo.sandbox.broker.grants import Grants, Route
from stopgo.sandbox.broker.targets import Address, Malformed, address_of, normal_path, split_url

BODILESS = ("GET", "HEAD")
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True)
class Plan:
    """Where one request would go, and which grant covers it."""

    method: str
    address: Address
    path: str = ""
    query: str = ""
    route: Route | None = None
    private: bool = False
    not_granted: str = ""
    """If no grant covers the request, the reason. Otherwise empty."""

    @property
    def target(self) -> str:
        return f"{self.path}?{self.query}" if self.query else self.path

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "route": self.route.name if self.route else "",
            "method": self.method,
            "scheme": self.address.scheme,
            "host": self.address.host,
            "port": self.address.port,
            "path": unquote(self.path),
            "query": self.query,
            **({"not_granted": self.not_granted} if self.not_granted else {}),
        }


def plan_for(request: h11.Request, grants: Grants) -> Plan:
    """Raises Malformed for a request that two servers could read differently."""
    method = request.method.decode()
    target = request.target.decode()
    headers = dict(request.headers)
    host = headers.get(b"host", b"").decode("latin-1")
    _check_framing(method, target, headers)
    if method == "CONNECT":
        address = address_of(target, "")
        if host and address_of(host, "https").host != address.host:
            raise Malformed("the Host header names another host than the target")
        return _through_tunnel(method, address, "", "", grants)
    if target.startswith("/"):
        address = address_of(host, "http")
        if address.host not in _LOOPBACK:
            raise Malformed("the Host header does not name the broker")
        return _on_route(method, address, target, grants)
    address, rest = split_url(target)
    if address_of(host, address.scheme) != address:
        raise Malformed("the Host header names another host than the target")
    path, _, query = rest.partition("?")
    # A client that obeys the proxy variables sends even a request for the broker itself in this form.
    if address.host in _LOOPBACK and path.split("/")[1] in grants.routes:
        return _on_route(method, address, rest, grants)
    return _through_tunnel(method, address, normal_path(path), query, grants)


def _check_framing(method: str, target: str, headers: dict[bytes, bytes]) -> None:
    if not (method.isalpha() and method.isupper()):
        raise Malformed("the method is not in capital letters")
    if "#" in target:
        raise Malformed("the target holds a fragment")
    if b"transfer-encoding" in headers and b"content-length" in headers:
        raise Malformed("it has both Content-Length and Transfer-Encoding")
    has_body = b"transfer-encoding" in headers or int(headers.get(b"content-length", 0))
    if has_body and method in (*BODILESS, "CONNECT"):
        raise Malformed(f"a {method} request may have no body")


def _on_route(method: str, broker: Address, target: str, grants: Grants) -> Plan:
    whole, _, query = target.partition("?")
    name = whole.split("/")[1]
    route = grants.routes.get(name)
    if route is None:
        why = f"The broker has no route `{name[:80]}`.{did_you_mean(name[:80], grants.routes)}"
        return Plan(method, broker, normal_path(whole), query, not_granted=why)
    rest = whole[1 + len(name) :]
    path = rest and normal_path(rest, encoded_slash=route.encoded_slash)
    why = ""
    if method not in route.methods:
        why = f"The route `{name}` allows only {', '.join(route.methods)}."
    elif not route.covers(unquote(path)):
        why = f"The route `{name}` allows only paths under {', '.join(route.paths)}."
    return Plan(method, route.address, route.base + path or "/", query, route, route.private, why)


def _through_tunnel(method: str, address: Address, path: str, query: str, grants: Grants) -> Plan:
    """A tunnel's grant also covers a plain proxy request, since that shows the gate more and can do less."""
    covering = [tunnel for tunnel in grants.tunnels if tunnel.covers(address)]
    why = ""
    if not covering:
        why = f"No tunnel to {address.host}, port {address.port}, is granted."
        route = next((route for route in grants.routes.values() if route.address.host == address.host), None)
        if route:
            why += f" The route `{route.name}` leads there: use $STOPGO_BROKER/{route.name} as the base URL."
    return Plan(method, address, path, query, private=any(tunnel.private for tunnel in covering), not_granted=why)
