"""Turns a URL into a Fetch, or into a ReadFile for `file:`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv6Address
from socket import inet_aton, inet_ntoa
from typing import Any
from urllib.parse import unquote

from stopgo.coding.actions.files import Files, normal
from stopgo.coding.actions.partial import ANY, BRACKET, ONE, STAR, exactly, is_known, shown, unknown
from stopgo.coding.actions.types import Fetch, ReadFile

_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443, "ftp": 21, "ftps": 990, "ssh": 22, "sftp": 22, "git": 9418}
_URL = re.compile(r"(?:([A-Za-z][A-Za-z0-9+.-]*):/+)?([^/?#]*)([^?#]*)")
_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::([0-9]{0,5}))?")
_UNGLOBBED = str.maketrans({STAR: "*", ONE: "?", BRACKET: "["})


def requests(url: str, method: str, files: Files, default_scheme: str = "http") -> Iterator[Fetch | ReadFile]:
    url = url.translate(_UNGLOBBED).strip()
    if local := re.match(r"(?i)file:(?://[^/]*)?([^?#]*)", url):
        yield from files.reads(unquote(local[1]).replace("\0", ANY), files.cwd)
        return
    parts = _URL.match(url)
    assert parts  # Every group may be empty.
    scheme = (parts[1] or (default_scheme if is_known(parts[2]) else ANY)).lower()
    host, port = _address(parts[2], scheme)
    path = normal(unquote(parts[3]) or "/") if is_known(parts[2]) else ANY
    yield Fetch(exactly(scheme), host, port, exactly(path), exactly(method.upper()), shown(url))


def _address(authority: str, scheme: str) -> tuple[Any, Any]:
    found = _HOST_AND_PORT.fullmatch(authority.rpartition("@")[2])
    # Clients disagree on where a host ends when there is a backslash, a space or a second `@`.
    if not found or not is_known(authority) or re.search(r"[\\\s{]|@.*@", authority):
        missing = unknown("the URL does not name one host for sure")
        return missing, missing
    port = int(found[2]) if found[2] else _PORTS.get(scheme) or unknown("the URL names no port")
    return _canonical(found[1].lower().rstrip(".")), port


def _canonical(host: str) -> Any:
    """One spelling for each host, so that `0x7f.1` meets a rule on `127.0.0.1`."""
    with suppress(OSError, ValueError):
        return inet_ntoa(inet_aton(host))
    try:
        if host.startswith("["):
            address = IPv6Address(host[1:-1])
            return str(address.ipv4_mapped or address)
        return host.encode("idna").decode()
    except ValueError:
        return unknown("the URL's host is malformed")
