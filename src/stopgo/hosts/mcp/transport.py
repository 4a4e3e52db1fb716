"""What the two ways of reaching a server have in common."""

from collections.abc import Mapping
from typing import Protocol

from stopgo.core.errors import StopgoError
from stopgo.hosts.mcp.wire import Id, Json, Oversize


class ServerError(StopgoError):
    """A server gave no answer. If the request was `sent`, it may have run."""

    def __init__(self, message: str, *, sent: bool = True) -> None:
        super().__init__(message)
        self.sent = sent


class Receiver(Protocol):
    """Takes the messages and failures that a transport reports."""

    def received(self, data: bytes | Oversize, stream: object = None) -> None:
        """`stream` is the id of the request on whose answer it came, if the transport can tell."""

    def failed(self, request_id: Id, why: str, *, sent: bool) -> None: ...
    def lost(self, why: str, *, unsent: Id | None = None) -> None:
        """The connection is of no more use. Any open request but `unsent` may have run."""


class Transport(Protocol):
    """Carries messages to one server, over stdio or HTTP."""

    def send(self, message: Json, headers: Mapping[str, str], seconds: float) -> None:
        """Raises ServerError. Answers go to the receiver."""

    def listen(self, headers: Mapping[str, str]) -> None:
        """Start receiving the server's own requests and notifications."""

    def abort(self, request_id: Id) -> None: ...
    def close(self) -> None: ...
