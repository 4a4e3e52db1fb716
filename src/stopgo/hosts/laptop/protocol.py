"""The requests that a laptop makes of the server, and the answers.

Each answer is signed together with the request, which holds a nonce. So it cannot be forged, or played again.
"""

import hashlib
import secrets
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from stopgo.core import jsonio
from stopgo.core.values import Call
from stopgo.gate.central import LaptopFacts
from stopgo.ledger.journals import Cursor, Entry
from stopgo.report.values import Report

SYNC, DECIDE, FINISH = "/v1/laptop/sync", "/v1/laptop/decide", "/v1/laptop/finish"
KEY_HEADER, SIGNATURE_HEADER = "Stopgo-Key", "Stopgo-Signature"
MAX_BYTES = 128 * 1024 * 1024
MAX_ENTRIES = 100
MAX_DEPTH = 2 * jsonio.MAX_DEPTH
"""A call's arguments lie some levels down in a message."""

T = TypeVar("T")
Name = Annotated[str, Meta(max_length=256)]
CallId = Annotated[str, Meta(pattern=r"\Ac_[0-9a-f]{16}\Z")]


class Request(Struct, frozen=True, kw_only=True):
    """What every request has."""

    v: Literal[1] = 1
    nonce: str = field(default_factory=lambda: secrets.token_hex(16))
    name: str | None
    """Whose token the laptop believes that it has. None at first use."""


class Sync(Request, frozen=True, kw_only=True):
    """Hands over records, and asks for what has changed."""

    journal: Name
    after: Cursor
    start: Cursor = Cursor()
    """Where the journal begins, for a server that does not know it."""
    entries: Annotated[list[Entry], Meta(max_length=MAX_ENTRIES)] = []
    serial: int = 0
    """That of the laptop's policy."""
    operations: int | None = None
    """As in the last answer whose halts the laptop took."""
    ticket: Name | None = None


class SignedPolicy(Struct, frozen=True):
    """A `Bundle` as JSON, with a signature of its own, so that the laptop can check it whenever it loads it."""

    bundle: str
    signature: bytes


class Synced(Struct, frozen=True):
    """The answer to `Sync`. The policy and the halts are None if the laptop has them."""

    name: str
    cursor: Cursor
    digest: str
    policy: SignedPolicy | None
    operations: int
    halts: list[tuple[Literal["run", "principal"], str, str]] | None
    is_answered: bool = False
    """The ticket that was asked about waits no longer."""
    refused: int = 0
    """How many of the request's records were kept as refused."""


class InRun(Request, frozen=True, kw_only=True):
    """A request about one run, with what the laptop's host says of it."""

    policy: str
    run: Name
    host: Name | None
    cwd: str | None
    workspace: str | None
    home: str | None


class Decide(InRun, frozen=True, kw_only=True):
    """Asks for a verdict. The answer is a `Ruling`, and is the same if the request is repeated."""

    id: CallId
    call: Call
    facts: LaptopFacts
    server: Name | None = None
    ref: Name | None = None
    retry_of: CallId | None = None
    prompts: bool = False


class Finish(InRun, frozen=True, kw_only=True):
    """Asks for the check of a final report."""

    text: str
    claims: Any = ()
    can_return: bool = True
    takes_claims: bool = False


class Finished(Struct, frozen=True):
    """The answer to `Finish`, with the body of its record."""

    report: Report
    body: dict[str, Any]


def decode(data: bytes | str, kind: type[T]) -> T:
    """Raises ValueError."""
    try:
        return msgspec.convert(jsonio.loads(data, max_depth=MAX_DEPTH), kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None


def answer_to_sign(path: str, request: bytes, answer: bytes) -> bytes:
    return b"stopgo laptop answer v1\0" + path.encode() + b"\0" + _hash(request) + _hash(answer)


def policy_to_sign(bundle: str) -> bytes:
    return b"stopgo laptop policy v1\0" + _hash(bundle.encode(errors="surrogatepass"))


def run_of(laptop: str, run: str) -> str:
    """A laptop's runs are named after it, so that it can neither join nor take the name of another's."""
    return run if is_run_of(laptop, run) else f"{laptop}/{run}"


def is_run_of(laptop: str, run: str) -> bool:
    return run.startswith(f"{laptop}/")


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
