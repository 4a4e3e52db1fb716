"""The in-toto statement that a receipt signs, written and read one record at a time. docs/receipts.md specifies it."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct, field

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.ledger.receipts.notes import Invalid

STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:stopgo:receipt:v1"
MAX_BYTES = 256 * 1024 * 1024
_SCAN_BYTES = 1 << 20

T = TypeVar("T")


class Incomplete(Invalid):
    """A part of the receipt is missing."""


class TooLarge(StopgoError):
    """The run does not fit in a receipt."""

    def __init__(self) -> None:
        super().__init__(
            f"The receipt would be over the limit of {MAX_BYTES >> 20} MiB. Use --withhold, or shorter runs."
        )


class Strict(Struct, frozen=True, forbid_unknown_fields=True):
    """A JSON object that may have no field beyond those that are declared."""


class Payload(Strict, frozen=True):
    """The sensitive part of a record, and the salt of its digest."""

    salt: str
    data: str


class ReceiptEntry(Strict, frozen=True):
    """A record as the ledger stores it, with the proof that it is in the signed tree."""

    body: str
    payload: Payload | None
    index: int
    proof: list[str]


class Consistency(Strict, frozen=True):
    """The proof that the signed tree continues an earlier one of this size."""

    size: int
    proof: list[str]


class Predicate(Strict, frozen=True):
    """What the statement says of the run."""

    run: str
    policies: list[str]
    layers: list[str]
    clean: bool
    checkpoint: str
    consistency: list[Consistency]
    records: list[ReceiptEntry]
    """Empty in memory. `write_statement` and `read_statement` pass the run's records separately."""
    related: list[ReceiptEntry]
    end: ReceiptEntry | None = None


class Statement(Strict, frozen=True):
    """An in-toto statement about one run."""

    type: str = field(name="_type")
    subject: list[dict[str, Any]]
    predicate_type: str = field(name="predicateType")
    predicate: Predicate


def write_statement(statement: Statement, records: Iterable[ReceiptEntry]) -> bytearray:
    """The JSON of the statement, with these records in it."""
    # Quotes inside a JSON string are escaped, so only the real key can match.
    before, key, after = msgspec.json.encode(statement).partition(b'"records":[')
    text = bytearray(before + key)
    for seq, entry in enumerate(records):
        if seq:
            text += b","
        text += msgspec.json.encode(entry)
        if len(text) > MAX_BYTES:
            raise TooLarge
    text += after
    return text


def read_statement(text: memoryview) -> tuple[Statement, list[Raw]]:
    """The statement, and the JSON of each of its records. Those point into `text`, and are not yet parsed."""
    members = members_of(text)
    fields = {name: parse_value(raw) for name, raw in members.items() if name != "predicate"}
    if (fields.get("_type"), fields.get("predicateType")) != (STATEMENT_TYPE, PREDICATE_TYPE):
        raise Invalid(f"the statement is not a {PREDICATE_TYPE}, which is all that this stopgo reads")
    predicate = members_of(members["predicate"]) if "predicate" in members else {}
    fields["predicate"] = {name: [] if name == "records" else parse_value(raw) for name, raw in predicate.items()}
    statement = convert(fields, Statement)
    return statement, _split(predicate["records"], list[Raw])


def members_of(text: bytes | memoryview | Raw) -> dict[str, Raw]:
    """Split a JSON object into its members, without parsing or copying their values."""
    members = _split(text, dict[str, Raw])
    # msgspec keeps only the last of a repeated key. The quotes of the one that it dropped are then left over.
    if _count_quotes(text) != sum(2 + _count_quotes(raw) for raw in members.values()):
        raise Invalid("the file is not a receipt: a key appears twice in one object, or has a quote in it")
    return members


def parse_value(text: bytes | Raw) -> Any:
    try:
        return jsonio.loads(bytes(text))
    except jsonio.BadJson as error:
        raise Invalid(f"the file is not a receipt: {error}") from None


def convert(value: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise Invalid(f"the file is not a receipt: {str(error)[:200]}") from None


def _split(text: bytes | memoryview | Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Invalid(f"the file is not a receipt: {str(error)[:200]}") from None


def _count_quotes(text: bytes | memoryview | Raw) -> int:
    view = memoryview(text)
    return sum(bytes(view[start : start + _SCAN_BYTES]).count(b'"') for start in range(0, len(view), _SCAN_BYTES))
