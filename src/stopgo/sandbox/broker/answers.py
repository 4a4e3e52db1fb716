"""Gets the broker's own answers to the agent. Most programs print a reply's status, and drop its body."""

import h11

from stopgo.sandbox.broker.headers import Header

_LONGEST_LINE = 600


def head_of(status: int, text: str, request: h11.Request | None) -> h11.Response:
    """The head of the broker's own reply, with the words where the client will print them."""
    line = " ".join(text.split()).encode("ascii", "replace")[:_LONGEST_LINE]
    line = bytes(byte for byte in line if 32 <= byte < 127)
    kind = b"text/plain; charset=utf-8"
    if request and _is_pip_reading_an_index(request):
        # pip takes any error for "no such package", in silence. But it prints a content type that it does not know.
        status, kind = 300, b'text/plain; note="%s"' % line.replace(b'"', b"'").replace(b"\\", b"/")
    headers: list[Header] = [
        (b"content-type", kind),
        (b"content-length", b"%d" % len(text.encode())),
        (b"cache-control", b"no-store"),
        (b"connection", b"close"),
    ]
    return h11.Response(status_code=status, headers=headers, reason=line)


def _is_pip_reading_an_index(request: h11.Request) -> bool:
    headers = dict(request.headers)
    return headers.get(b"user-agent", b"").startswith(b"pip/") and b"text/html" in headers.get(b"accept", b"")
