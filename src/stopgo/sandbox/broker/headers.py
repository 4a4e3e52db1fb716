"""Which headers cross the broker, in each direction."""

import re
from collections.abc import Iterable, Iterator

import h11

from stopgo.sandbox.broker.grants import Route
from stopgo.sandbox.broker.plan import BODILESS, Plan
from stopgo.sandbox.broker.scrub import Scrubber

Header = tuple[bytes, bytes]

_HOP_BY_HOP = re.compile(rb"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|alt-svc|http2-settings")
_OURS = re.compile(rb"host|content-length|expect")
# With a key of its own, an agent could send data to another account on a granted host.
_CREDENTIAL = re.compile(rb"(.*-)?(authorization|auth|cookie|(api|access|subscription)-?key|token|secret|password)")
# Some servers take the method, host or path from these, and not from what was judged.
_OVERRIDING = re.compile(rb"forwarded|x-(forwarded|original|rewrite)-.*|x-(http-)?(method|host)(-override)?|x-real-ip")
# Each would let a secret come back in a form that the scrubber cannot see.
_RESHAPING = re.compile(rb"accept-encoding|accept-charset|(request-|if-)?range")


def request_headers(request: h11.Request, plan: Plan, length: int) -> list[Header]:
    route = plan.route
    added = [(name.lower().encode(), value.encode()) for name, value in route.headers.items()] if route else []
    dropped = [_OURS, _CREDENTIAL, _OVERRIDING]
    if route and route.secrets:
        dropped.append(_RESHAPING)
        added.append((b"accept-encoding", b"identity"))
    if length or plan.method not in BODILESS:
        added.append((b"content-length", b"%d" % length))
    replaced = {_dashed(name) for name, _ in added}
    kept = [
        (name, value)
        for name, value in _end_to_end(request.headers)
        if _dashed(name) not in replaced and not any(pattern.fullmatch(_dashed(name)) for pattern in dropped)
    ]
    return [(b"host", plan.address.authority.encode()), *kept, *added, (b"connection", b"close")]


def reply_headers(reply: h11.Response, route: Route | None, scrubber: Scrubber) -> list[Header]:
    chunked = b"transfer-encoding" in dict(reply.headers)
    kept = []
    for name, value in _end_to_end(reply.headers):
        # A session cookie is a credential too.
        if (name == b"content-length" and chunked) or (name == b"set-cookie" and route and route.secrets):
            continue
        if not scrubber.is_in_name(name):
            kept.append(
                (name, scrubber.whole(_as_broker_path(value, route) if route and name == b"location" else value))
            )
    return [*kept, (b"connection", b"close")]


def is_opaque(reply: h11.Response) -> bool:
    """Whether the body is in a form in which a secret would not be recognised."""
    return any(
        (name == b"content-encoding" and value.lower() not in (b"", b"identity"))
        or (name == b"content-type" and re.search(rb'(?i)charset="?utf-?(16|32|7)', value))
        for name, value in reply.headers
    )


def _end_to_end(headers: Iterable[Header]) -> Iterator[Header]:
    headers = list(headers)
    named = {word.strip().lower() for name, value in headers if name == b"connection" for word in value.split(b",")}
    return ((name, value) for name, value in headers if name not in named and not _HOP_BY_HOP.fullmatch(_dashed(name)))


def _dashed(name: bytes) -> bytes:
    """CGI and similar servers treat `_` and `-` in a header's name as the same."""
    return name.replace(b"_", b"-")


def _as_broker_path(location: bytes, route: Route) -> bytes:
    """Rewrites a redirect within the route to the broker's own path. If the agent follows it, that is judged too."""
    origin = f"{route.address.scheme}://{route.address.authority}"
    for prefix in (f"{origin}{route.base}/".encode(), f"{route.base}/".encode()):
        if location.startswith(prefix) and not location.startswith(b"//"):
            return f"/{route.name}/".encode() + location[len(prefix) :]
    return location
