"""JSON-RPC messages, and their framing as lines."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.values import Result
from stopgo.policy.success import result_from_text

Json = dict[str, Any]
Id = str | int

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
NO_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
REFUSED = 403

LEGACY_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSION = "2026-07-28"
META = "io.modelcontextprotocol/"
VERSION_KEY, CAPABILITIES_KEY, CLIENT_KEY = (
    META + key for key in ("protocolVersion", "clientCapabilities", "clientInfo")
)
SERVER_KEY = META + "serverInfo"
SUBSCRIPTION_KEY = META + "subscriptionId"

_EDGE = 4096
_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[^"\\]{0,200}")'
_LEADING_ID = re.compile(rb'\s*\{(?:\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*,)*\s*' + _ID)
_LEADING_KIND = re.compile(
    rb'\s*\{(?:\s*"(?:jsonrpc|id)"\s*:\s*(?:"[^"\\]*"|-?\d+)\s*,)*\s*"(method|params|result|error)"\s*:'
)
_TRAILING_ID = re.compile(_ID + rb'(?:\s*,\s*"jsonrpc"\s*:\s*"2.0")?\s*\}\s*$')


class RpcError(Exception):
    """Answers the request with a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.body: Json = {"code": code, "message": message} | ({} if data is None else {"data": data})


class Oversize(Struct, frozen=True):
    """A line that was over the limit, and was dropped but for its two ends."""

    start: bytes
    end: bytes


class BadMessage(RpcError):
    """A malformed message. `hint` is a lenient reading, used to address the answer and never forwarded."""

    def __init__(self, code: int, why: str, hint: Json) -> None:
        super().__init__(code, f"stopgo refused the message: {why}.")
        self.why = why
        self.hint = hint
        self.id: Id | None = hint["id"] if is_id(hint.get("id")) else None
        self.is_response = "method" not in hint and ("result" in hint or "error" in hint)


def read_lines(stream: IO[bytes]) -> Iterator[bytes | Oversize]:
    """Lines end at a line feed and nowhere else. No more than the limit is ever held."""
    while line := stream.readline(jsonio.MAX_BYTES + 2):
        if len(line) - _ending(line) <= jsonio.MAX_BYTES:
            if not line.isspace():
                yield line
            continue
        start = line[:_EDGE]
        end = line[-_EDGE:]
        while not end.endswith(b"\n") and (line := stream.readline(1 << 20)):
            end = (end + line)[-_EDGE:]
        yield Oversize(start, end)


def parse(line: bytes | Oversize) -> Json:
    """A well-formed request, notification or response, with no key beyond JSON-RPC's own."""
    if isinstance(line, Oversize):
        raise BadMessage(INVALID_REQUEST, "it is over the limit of 16 MiB", _hint_at_ends(line.start, line.end))
    line = line.removeprefix(b"\xef\xbb\xbf")
    try:
        message = jsonio.loads(line)
    except jsonio.BadJson as error:
        raise BadMessage(PARSE_ERROR, str(error), _leniently(line)) from None
    if not isinstance(message, dict):
        raise BadMessage(INVALID_REQUEST, "a message is one JSON object, and batches are not taken", {})
    if problem := _problem_in(message):
        raise BadMessage(INVALID_REQUEST, problem, message)
    return message


def is_id(value: Any) -> bool:
    """An id is sent back, so it must not be a number that strict JSON refuses."""
    return isinstance(value, str) or (type(value) is int and value.bit_length() < 1024)


def request(request_id: Id | None, method: str, params: Json | None = None) -> Json:
    """A request, or with no id a notification."""
    message: Json = {"jsonrpc": "2.0"} | ({} if request_id is None else {"id": request_id})
    return message | {"method": method} | ({} if params is None else {"params": params})


def response(request_id: Id | None, answer: Json | RpcError) -> Json:
    body = {"error": answer.body} if isinstance(answer, RpcError) else {"result": answer}
    return {"jsonrpc": "2.0", "id": request_id, **body}


def result_in(message: Json) -> Json:
    """The result of a response. Raises its error."""
    if "error" in message:
        error = message["error"]
        raise RpcError(error["code"], str(error.get("message", "")), error.get("data"))
    result: Json = message["result"]
    return result


def object_at(holder: Json, key: str) -> Json:
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def list_at(holder: Json, key: str) -> list[Json]:
    value = holder.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def error_result(text: str) -> Json:
    return {"content": [{"type": "text", "text": text}], "isError": True}


def tool_result(result: Json) -> Result:
    """What a tool gave back, as a transcript would hold it, so that live calls and replays agree."""
    is_error = result.get("isError") not in (None, False)
    blocks = list_at(result, "content")
    text = "\n".join(str(block.get("text", f"[{block.get('type')}]")) for block in blocks)
    from_text = result_from_text(text, is_error)
    structured = result.get("structuredContent")
    if structured is None or structured == from_text.value:
        return from_text
    if isinstance(structured, dict) and len(structured) == 1:
        # Servers wrap what is not an object: {"result": [...]}, {"content": "..."}.
        ((key, value),) = structured.items()
        if value == text:
            return from_text
        if key == "result":
            return Result(value, is_error)
    return Result(structured, is_error)


def _ending(line: bytes) -> int:
    return 2 if line.endswith(b"\r\n") else int(line.endswith((b"\n", b"\r")))


def _problem_in(message: Json) -> str | None:
    if message.get("jsonrpc") != "2.0":
        return '`jsonrpc` must be "2.0"'
    allowed = {"jsonrpc", "id", "method", "params"} if "method" in message else {"jsonrpc", "id", "result", "error"}
    if not message.keys() <= allowed:
        return f"it has a key that JSON-RPC does not: {json.dumps(min(message.keys() - allowed)[:40])}"
    if "method" in message:
        if not isinstance(message["method"], str) or not isinstance(message.get("params", {}), dict | None):
            return "`method` must be a string and `params` an object"
        return None if is_id(message.get("id", 0)) else "`id` must be a string or an integer"
    if ("result" in message) == ("error" in message) or not isinstance(message.get("result", {}), dict):
        return "a response holds either a `result` object or an `error`"
    if "error" in message and type(object_at(message, "error").get("code")) is not int:
        return "an error needs an integer `code`"
    return None if message.get("id") is None or is_id(message["id"]) else "`id` must be a string or an integer"


def _leniently(line: bytes) -> Json:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return _hint_at_ends(line[:_EDGE], line[-_EDGE:])
    return value if isinstance(value, dict) else {}


def _hint_at_ends(start: bytes, end: bytes) -> Json:
    """The id, and a key that tells a request from a response, since each side numbers its own."""
    kind = _LEADING_KIND.match(start)
    found = _LEADING_ID.match(start) or _TRAILING_ID.search(end)
    hint: Json = {kind[1].decode().replace("params", "method"): None} if kind else {}
    with suppress(ValueError):
        hint |= {"id": json.loads(found[1])} if found else {}
    return hint
