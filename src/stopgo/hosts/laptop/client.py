"""Sends a laptop's request to the server, and returns the answer only if the server's key has signed it."""

import ssl
from email.message import Message
from functools import cached_property
from http.client import HTTPException
from typing import TypeVar
from urllib import request as http

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.text import visible
from stopgo.hosts.laptop import protocol
from stopgo.hosts.laptop.enrolment import Enrolment
from stopgo.ledger.receipts.notes import Invalid, PublicKey, from_base64, parse_keys

SILENCE_SECONDS = 15.0
T = TypeVar("T")


class NoAnswer(StopgoError):
    """The server gave no signed answer. It may have done what it was asked all the same."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """The connection to one server."""

    def __init__(self, enrolment: Enrolment) -> None:
        self._enrolment = enrolment
        self._url = enrolment.address.url

    def ask(self, path: str, request: protocol.Request, kind: type[T]) -> tuple[T, PublicKey]:
        """The answer, and the key that signed it. Before a key is pinned, any key will do."""
        sent = jsonio.dumps(request)
        status, headers, body = self._post(path, sent)
        if status != 200:
            raise NoAnswer(f"{self._url} answered {status}. {_message_in(body)}".strip(), status)
        try:
            key = self._enrolment.key or parse_keys(headers.get(protocol.KEY_HEADER, ""))[0]
            signature = from_base64(headers.get(protocol.SIGNATURE_HEADER, ""))
        except (Invalid, StopgoError):
            raise NoAnswer(f"{self._url} is not `stopgo serve`: its answer is not signed. Check --server.") from None
        if not key.signed(protocol.answer_to_sign(path, sent, body), signature):
            raise NoAnswer(
                f"The answer from {self._url} is not signed with the key {key}, so it may be a false server. "
                "If your administrator has changed the key, install again with --key."
            )
        try:
            return protocol.decode(body, kind), key
        except ValueError as error:
            raise NoAnswer(f"The server's answer cannot be read: {error}. Install the server's release.") from None

    def _post(self, path: str, body: bytes) -> tuple[int, Message, bytes]:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self._enrolment.token()}"}
        try:
            with self._opener.open(http.Request(self._url + path, body, headers), timeout=SILENCE_SECONDS) as answer:
                data = answer.read(protocol.MAX_BYTES)
                if answer.length:
                    raise NoAnswer(f"The answer from {self._url} was cut short.")
                return answer.status, answer.headers, data
        except (OSError, HTTPException, ValueError) as error:
            cause = getattr(error, "reason", error)
            fix = " For a private CA, set SSL_CERT_FILE." if isinstance(error.__context__, ssl.SSLError) else ""
            raise NoAnswer(f"{self._url} cannot be reached: {visible(str(cause))[:200]}.{fix}") from None

    @cached_property
    def _opener(self) -> http.OpenerDirector:
        """It has no handler for redirects, which would take the token elsewhere."""
        opener = http.OpenerDirector()
        if not self._enrolment.address.is_loopback:
            opener.add_handler(http.ProxyHandler())
        if self._url.startswith("https:"):
            opener.add_handler(http.HTTPSHandler(context=ssl.create_default_context(cafile=self._enrolment.ca_file)))
        else:
            opener.add_handler(http.HTTPHandler())
        return opener


def _message_in(body: bytes) -> str:
    """An error is not signed, and the agent may be shown it. So it is quoted, and kept short."""
    try:
        text = str(jsonio.loads(body)["error"]["message"])
    except (ValueError, LookupError, TypeError):
        text = body[:200].decode(errors="replace")
    return f'It said: "{visible(text.strip()[:200])}"' if text.strip() else ""
