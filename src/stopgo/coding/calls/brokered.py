"""Turns a request at the sandbox's broker into a Fetch."""

from collections.abc import Iterator, Mapping
from typing import Any

from stopgo.coding.actions.files import Files
from stopgo.coding.actions.partial import unknown
from stopgo.coding.actions.types import Fetch


def brokered(arguments: Mapping[str, Any], files: Files) -> Iterator[Fetch]:
    """The broker has already normalized the host and the path."""
    scheme, host, port, path = (arguments[name] for name in ("scheme", "host", "port", "path"))
    authority = f"[{host}]" if ":" in host else host
    if (scheme, port) not in (("http", 80), ("https", 443)):
        authority += f":{port}"
    if arguments["method"] == "CONNECT":
        # Any request can pass inside, so a rule against one must stop the tunnel.
        hidden = unknown("a tunnel does not show what passes through it")
        yield Fetch(hidden, host, port, hidden, hidden, f"*://{authority}/*")
    else:
        query = f"?{arguments['query']}" if arguments.get("query") else ""
        yield Fetch(scheme, host, port, path, arguments["method"], f"{scheme}://{authority}{path}{query}")
