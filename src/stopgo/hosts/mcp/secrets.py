"""Secrets go to the server that needs them, and are scrubbed from whatever it sends back."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from stopgo.core.errors import StopgoError

MIN_LENGTH = 8
"""Scrubbing anything shorter would garble honest results."""
_REFERENCE = re.compile(r"\$\{(\w+)\}")
_SECRET_NAME = re.compile(r"(^|[_-])(TOKEN|SECRET|PASSWORD|PASSWD|(API)?KEY|CREDENTIALS?|AUTHORIZATION|COOKIE)$", re.I)


class Secrets:
    """Collects the servers' secrets, and replaces each with `[secret]` in their output."""

    def __init__(self) -> None:
        self._values: list[str] = []

    def expand(self, text: str, where: str, *, secret: bool = True) -> str:
        """Replace each ${NAME} with the gateway's environment variable."""

        def value(found: re.Match[str]) -> str:
            if found[1] not in os.environ:
                raise StopgoError(f"{where} needs the environment variable {found[1]}. Set it for the gateway.")
            if secret or _SECRET_NAME.search(found[1]):
                self._add(os.environ[found[1]])
            return os.environ[found[1]]

        return _REFERENCE.sub(value, text)

    def notice(self, named: Mapping[str, str]) -> None:
        """Take as secret each value whose name says that it is one."""
        for name, value in named.items():
            if _SECRET_NAME.search(name) and not os.path.isabs(value):
                self._add(re.sub(r"(?i)^(bearer|basic|token) +", "", value))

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
        # Also line by line, as a log is read, and as it looks inside JSON that is itself inside a string.
        parts = {part for part in (secret, *map(str.strip, secret.splitlines())) if len(part) >= MIN_LENGTH}
        escaped = {json.dumps(part, ensure_ascii=plain)[1:-1] for part in parts for plain in (True, False)}
        self._values = sorted({*self._values, *parts, *escaped}, key=len, reverse=True)
