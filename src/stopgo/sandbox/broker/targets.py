"""Normalises hosts and paths, and refuses any that two servers could read differently."""

import re
import string
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from urllib.parse import unquote

_AUTHORITY = re.compile(r"(\[[0-9a-f:.]+\]|[a-z0-9_.-]{1,254})(?::([1-9][0-9]{0,4}))?")
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_NUMERIC = re.compile(r"[0-9]+|0x[0-9a-f]*")
_URL = re.compile(r"(https?)://([^/?]*)(.*)", re.IGNORECASE)
_PATH = re.compile(r"/(?:[A-Za-z0-9._~!$&'()*+,=:@/\[\]-]|%[0-9A-Fa-f]{2})*")
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "._~-")
_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Address:
    """The scheme, host and port of a request's target."""

    scheme: str
    """Empty for a tunnel."""
    host: str
    port: int

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if (self.scheme, self.port) in (("http", 80), ("https", 443)) else f"{host}:{self.port}"


class Malformed(ValueError):
    """A request cannot be read. The message completes the sentence "The call cannot be read: ..."."""


def address_of(authority: str, scheme: str) -> Address:
    found = _AUTHORITY.fullmatch(authority.lower()) if authority.isascii() else None
    if not found:
        raise Malformed("the host is not a plain name or address with an optional port")
    port = int(found[2]) if found[2] else _PORTS.get(scheme, 0)
    if not 0 < port < 65_536:
        raise Malformed("the port is missing or out of range")
    return Address(scheme, _host(found[1]), port)


def _host(text: str) -> str:
    name = text.removesuffix(".")
    try:
        if text.startswith("["):
            address = IPv6Address(text[1:-1])
            return str(address.ipv4_mapped or address)
        # A resolver reads 0x7f.1 and 2130706433 as addresses, which a rule on the host would miss.
        if _NUMERIC.fullmatch(name.rpartition(".")[2]):
            return str(IPv4Address(name))
    except ValueError:
        raise Malformed("the host is an address that is not in its usual form") from None
    if not _NAME.fullmatch(name):
        raise Malformed("the host has an empty or overlong label")
    return name


def split_url(url: str) -> tuple[Address, str]:
    """The address, and the path with its query."""
    found = _URL.fullmatch(url)
    if not found:
        raise Malformed("the target is neither a path nor an http URL")
    return address_of(found[2], found[1].lower()), found[3] if found[3].startswith("/") else f"/{found[3]}"


def normal_path(path: str, *, encoded_slash: bool = False) -> str:
    """Returns the path to send. The rules see this path after one round of percent-decoding."""
    if not _PATH.fullmatch(path):
        raise Malformed("the path holds `;`, a backslash, a stray `%` or a character that must be encoded")
    if "%2f" in path.lower() and not encoded_slash:
        raise Malformed("the path holds an encoded slash, which this route does not allow")
    try:
        decoded = unquote(path, errors="strict")
    except UnicodeError:
        raise Malformed("the path is not UTF-8") from None
    if not decoded.isprintable() or re.search(r"[%\\;?#]", decoded):
        raise Malformed("the path holds an encoded control character, `%`, `;`, `?`, `#` or backslash")
    if "//" in decoded or any(segment and not segment.strip(". ") for segment in decoded.split("/")):
        raise Malformed("the path holds `//`, `.` or `..`")
    return re.sub("%..", _normal_escape, path)


def _normal_escape(escape: re.Match[str]) -> str:
    character = unquote(escape[0])
    return character if character in _UNRESERVED else escape[0].upper()
