"""Strict JSON. It refuses input that parsers disagree on, so a server reads the same values that were judged."""

import hashlib
import json
import re
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn, Self

import msgspec

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64
# Past this, a server that reads numbers as doubles sees infinity.
_LARGEST = Decimal("1.7976931348623157e308")
_NUMERAL = re.compile(r"-?\d{1,40}(\.\d{1,40})?", re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")


class BadJson(ValueError):
    """Not JSON, over a limit, or JSON that two parsers could read differently."""


class Number(Decimal):
    """An exact number that remembers how it was spelt, so that it is forwarded unchanged."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def loads(data: bytes | str, *, max_depth: int = MAX_DEPTH) -> Any:
    """Parse one JSON value. Fractions become exact decimals."""
    try:
        value = _DECODER.decode(data.decode() if isinstance(data, bytes) else data)
    except RecursionError:
        raise _too_deep(max_depth) from None
    except UnicodeDecodeError:
        raise BadJson("the text is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise BadJson(f"invalid JSON at line {error.lineno}, column {error.colno}: {error.msg}") from None
    _check_depth(value, max_depth)
    return value


def load_own(data: bytes) -> Any:
    """Parse what stopgo itself has stored."""
    try:
        return json.loads(data, parse_float=Decimal)
    except (ValueError, RecursionError) as error:
        raise BadJson(str(error)) from None


def dumps(value: Any) -> bytes:
    """One line of UTF-8, with no raw line break in it."""
    try:
        return _ENCODER.encode(value)
    except UnicodeEncodeError:
        return dumps_ascii(value).encode()


def dumps_ascii(value: Any) -> str:
    """One line of ASCII, safe for a terminal."""
    return _write(value, canonical=False)


def canonical(value: Any) -> str:
    """The same text for equal values: keys are sorted, and 5.0 is 5."""
    return _write(value, canonical=True)


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def is_number(value: object) -> bool:
    return isinstance(value, int | Decimal) and not isinstance(value, bool)


def numeral(text: str) -> Decimal | None:
    """The value of a plain numeral such as "12.50". Any other spelling is None."""
    return Decimal(text) if _NUMERAL.fullmatch(text) else None


def has_surrogate(text: str) -> bool:
    return not text.isascii() and _SURROGATE.search(text) is not None


def _write(value: Any, *, canonical: bool) -> str:
    if isinstance(value, msgspec.Struct):
        value = msgspec.structs.asdict(value)
    if isinstance(value, dict):
        items = sorted(value.items()) if canonical else value.items()
        pairs = (f"{json.dumps(key)}:{_write(item, canonical=canonical)}" for key, item in items)
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_write(item, canonical=canonical) for item in value) + "]"
    if canonical and is_number(value):
        # Decimal.normalize would round to 28 digits.
        sign, digits, exponent = Decimal(value).as_tuple()
        kept = "".join(map(str, digits)).rstrip("0")
        if not kept:
            return "0"
        minus = "-" if sign else ""
        return f"{minus}{kept}e{int(exponent) + len(digits) - len(kept)}"
    if isinstance(value, Decimal):
        return value.text if isinstance(value, Number) else str(value)
    return json.dumps(value, allow_nan=False)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise BadJson(f"the key {json.dumps(key[:80])} appears twice in one object")
            seen.add(key)
    return result


def _fraction(text: str) -> Number:
    try:
        number = Number(text)
    except InvalidOperation:
        raise BadJson(f"the number {text[:40]} is out of range") from None
    if number.copy_abs() > _LARGEST or len(text) > 1000:
        raise BadJson(f"the number {text[:40]} is out of range")
    return number


def _integer(text: str) -> int:
    return int(text) if len(text) < 300 else int(_fraction(text))


def _constant(text: str) -> NoReturn:
    raise BadJson(f"{text} is not a JSON number")


def _check_depth(value: Any, max_depth: int) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(max_depth):
        if not level:
            return
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    if level:
        raise _too_deep(max_depth)


def _too_deep(max_depth: int) -> BadJson:
    return BadJson(f"the JSON is nested more than {max_depth} levels deep")


def _raw_number(value: object) -> msgspec.Raw:
    if isinstance(value, Number):
        return msgspec.Raw(value.text.encode())
    raise TypeError(f"{type(value).__name__} is not a JSON value")


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=_fraction, parse_int=_integer, parse_constant=_constant
)
_ENCODER = msgspec.json.Encoder(enc_hook=_raw_number, decimal_format="number")
