"""Mask secrets in a stream, wherever its chunks happen to end."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from urllib.parse import quote


class Scrubber:
    """Masks secrets in a reply as it streams.

    A mask is as long as its secret, so Content-Length stays right. A secret never contains a line end.
    """

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms = {form for secret in secrets for form in _forms(secret) if form}
        self._reach = max(map(len, self._forms), default=1) - 1
        self._held = self._held_masked = b""

    def whole(self, data: bytes) -> bytes:
        return self._masked(data, data)

    def is_in_name(self, name: bytes) -> bool:
        """Whether a header's name contains a secret. Names arrive in lower case."""
        return any(form.lower() in name for form in self._forms)

    def feed(self, chunk: bytes) -> bytes:
        """Returns the bytes that can be sent now. A complete line is never held back, so events stream as they come.

        The amount held back does not depend on whether it looks like a secret, or the delay would confirm a guess.
        """
        data = self._held + chunk
        masked = self._masked(data, self._held_masked + chunk)
        cut = max(len(data) - self._reach, data.rfind(b"\n") + 1, data.rfind(b"\r") + 1)
        self._held, self._held_masked = data[cut:], masked[cut:]
        return masked[:cut]

    def end(self) -> bytes:
        rest = self._held_masked
        self._held = self._held_masked = b""
        return rest

    def _masked(self, data: bytes, onto: bytes) -> bytes:
        masked = bytearray(onto)
        for form in self._forms:
            at = -1
            while (at := data.find(form, at + 1)) >= 0:
                masked[at : at + len(form)] = b"*" * len(form)
        return bytes(masked)


def _forms(secret: str) -> Iterator[bytes]:
    """The secret as it is, and as it looks in JSON, a URL and base64."""
    escaped = json.dumps(secret)[1:-1]
    for text in (secret, escaped, escaped.replace("/", "\\/"), quote(secret), quote(secret, safe="")):
        yield text.encode()
    for shift in range(3):
        # Only the characters that do not depend on the bytes around it.
        data = bytes(shift) + secret.encode()
        yield b64encode(data)[(shift * 4 + 2) // 3 : len(data) * 4 // 3]
