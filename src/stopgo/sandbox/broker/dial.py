"""Opens the broker's outgoing connections. A name is resolved once, and only the checked addresses are used."""

import functools
import socket
import ssl
from collections.abc import Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from stopgo.sandbox.broker.grants import Grants, RequestRefused
from stopgo.sandbox.broker.plan import Plan
from stopgo.sandbox.broker.upstream import open_tunnel
from stopgo.sandbox.broker.wire import Sockets

Resolver = Callable[[str, int], Sequence[str]]

_MOST_TRIED = 4
_GLOBAL_UNICAST = ip_network("2000::/3")
# Ranges that carry another address inside, and ranges that some Python versions take for global.
_SPECIAL = [ip_network(text) for text in ("2002::/16", "2001::/23", "3fff::/20", "192.0.0.0/24", "192.88.99.0/24")]
# Cloud metadata services that lie outside the link-local range.
_METADATA = [ip_address(text) for text in ("168.63.129.16", "100.100.100.200", "fd00:ec2::254")]


def system_resolver(host: str, port: int) -> list[str]:
    return list(dict.fromkeys(str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)))


def is_allowed(text: str, host: str, *, private: bool) -> bool:
    """Whether `host` may be reached at this address."""
    address = ip_address(text)
    if _is_public(address):
        return True
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if not private or address.is_multicast or address.is_unspecified:
        return False
    # A grant for a name never reaches a metadata service, which holds credentials. Only a grant for its address does.
    return str(address) == host or not (address.is_link_local or address in _METADATA)


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    special = address in _METADATA or any(address in network for network in _SPECIAL)
    return address.is_global and not address.is_multicast and not special


def dial(plan: Plan, resolve: Resolver, sockets: Sockets, grants: Grants) -> socket.socket:
    """Connects to the plan's host, with TLS for https. Raises RequestRefused if an address is not allowed."""
    host, port = plan.address.host, plan.address.port
    seconds = grants.limits.connect_seconds
    proxy = grants.proxy if grants.proxy and grants.proxy.carries(plan.address) else None
    try:
        found = resolve(host, port)
    except OSError:
        if not proxy:
            raise
        _check_named(plan, grants)
        found = []
    if not all(is_allowed(address, host, private=plan.private) for address in found):
        fix = "A grant must name that address itself." if plan.private else "Its grant needs `private = true`."
        raise RequestRefused(f"stopgo: deny. {host} has an address that is not public, so nothing was sent. {fix}")
    if proxy:
        try:
            connection = _connect(resolve(proxy.address.host, proxy.address.port), proxy.address.port, sockets, seconds)
        except OSError as error:
            raise OSError(f"the company proxy cannot be reached ({error.strerror or error})") from None
        open_tunnel(connection, proxy, plan.address)
    else:
        connection = _connect(found, port, sockets, seconds)
    if plan.address.scheme != "https":
        return connection
    context = (plan.route and plan.route.tls) or _system_trust(proxy.certificates if proxy else "")
    secured = context.wrap_socket(connection, server_hostname=host, do_handshake_on_connect=False)
    sockets.add(secured)
    secured.do_handshake()
    return secured


def _check_named(plan: Plan, grants: Grants) -> None:
    """Often only the proxy can resolve a name. It may then be an internal one, which `*` does not cover."""
    if not plan.route and not any(tunnel.host != "*" and tunnel.covers(plan.address) for tunnel in grants.tunnels):
        raise RequestRefused(
            f"stopgo: deny. {plan.address.host} has no address here, so it may not be public, and nothing was sent. "
            "A grant must name the host or its domain."
        )


def _connect(addresses: Sequence[str], port: int, sockets: Sockets, seconds: float) -> socket.socket:
    failure = OSError("the name has no address")
    for address in addresses[:_MOST_TRIED]:
        try:
            connection = sockets.add(socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET))
            connection.settimeout(seconds)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.connect((address, port))
        except OSError as error:
            failure = error
        else:
            return connection
    raise failure


@functools.cache
def _system_trust(more: str) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if more:
        context.load_verify_locations(cadata=more)
    return context
