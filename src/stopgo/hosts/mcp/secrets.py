"""Secrets go to the server that needs them, and are scrubbed from whatever it sends back."""

import json
import os
import re
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from stopgo.core.errors import StopgoError
from stopgo.core.variables import REFERENCE, SECRET_NAME
from stopgo.ledger.state import without_password
from stopgo.ledger.tokens import LAPTOP_VARIABLE, REVIEWER_VARIABLE

MIN_LENGTH = 8
"""Scrubbing anything shorter would garble honest results."""
MAX_TOKENS = 16
"""How many of a server's latest tokens are scrubbed. Each one more slows every message."""


class Secrets:
    """Collects the servers' secrets, and replaces each with `[secret]` in their output."""

    def __init__(self) -> None:
        self._values: list[str] = []
        self._fixed: set[str] = set()
        self._tokens: dict[str, list[str]] = {}
        self._lock = threading.Lock()

    def expand(self, text: str, where: str, *, secret: bool = True) -> str:
        """Replace each ${NAME} with the gateway's environment variable."""

        def value(found: re.Match[str]) -> str:
            if found[1] not in os.environ:
                raise StopgoError(f"{where} needs the environment variable {found[1]}. Set it for the gateway.")
            if secret or SECRET_NAME.search(found[1]):
                self._add(os.environ[found[1]])
            return os.environ[found[1]]

        return REFERENCE.sub(value, text)

    def notice(self, named: Mapping[str, str]) -> None:
        """Take as secret each value whose name says that it is one."""
        for name, value in named.items():
            if SECRET_NAME.search(name) and not os.path.isabs(value):
                self._add(re.sub(r"(?i)^(bearer|basic|token) +", "", value))

    def notice_tokens(self, server: str, tokens: Iterable[str]) -> None:
        """Take as secret the tokens that a server has now."""
        with self._lock:
            earlier = self._tokens.get(server, [])
            now = list(tokens)
            latest = [*(each for each in earlier if each not in now), *now][-MAX_TOKENS:]
            if latest != earlier:
                self._tokens[server] = latest
                self._rebuild()

    def scrub(self, value: Any) -> Any:
        if not self._values:
            return value
        if isinstance(value, str):
            for secret in self._values:
                value = value.replace(secret, "[secret]")
        elif isinstance(value, dict):
            return {self.scrub(key): self.scrub(item) for key, item in value.items()}
        elif isinstance(value, list):
            return [self.scrub(item) for item in value]
        return value

    def _add(self, secret: str) -> None:
        with self._lock:
            self._fixed |= _spellings(secret)
            self._rebuild()

    def _rebuild(self) -> None:
        tokens = (_spellings(token) for latest in self._tokens.values() for token in latest)
        self._values = sorted(self._fixed.union(*tokens), key=len, reverse=True)


def without_own_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """The environment for a child process, without what would let it approve a call."""
    tokens = (REVIEWER_VARIABLE, LAPTOP_VARIABLE)
    return {name: value for name, value in without_password(environment).items() if name not in tokens}


def _spellings(secret: str) -> set[str]:
    # Also line by line, as a log is read, and as it looks inside JSON that is itself inside a string.
    parts = {part for part in (secret, *map(str.strip, secret.splitlines())) if len(part) >= MIN_LENGTH}
    return parts | {json.dumps(part, ensure_ascii=plain)[1:-1] for part in parts for plain in (True, False)}
