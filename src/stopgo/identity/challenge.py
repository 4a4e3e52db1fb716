"""Reading a server's `WWW-Authenticate` header."""

import re

MAX_LENGTH = 8192
_PART = re.compile(r'([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*+)"?|([^\s,]*)))?', re.DOTALL)


def bearer_challenge(header: str) -> dict[str, str]:
    """The parameters of the Bearer scheme, by their names in lower case."""
    found: dict[str, str] = {}
    scheme = ""
    for part in _PART.finditer(header[:MAX_LENGTH]):
        name, quoted, bare = part.groups()
        if quoted is None and bare is None:
            scheme = name.lower()
        elif scheme == "bearer":
            found.setdefault(name.lower(), bare if quoted is None else re.sub(r"(?s)\\(.)", r"\1", quoted))
    return found
