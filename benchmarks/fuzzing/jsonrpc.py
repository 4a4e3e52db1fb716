"""Lines from an MCP client or server. What is accepted is forwarded with the same meaning."""

import io
import json
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from fuzzing import Target
from fuzzing.mutation import encoded, json_mutator
from stopgo.core import jsonio
from stopgo.hosts.mcp import wire

_TEXT = {"type": "text", "text": '{"paid": true, "amount": 12.50}'}
_MESSAGES = (
    {"id": 1, "method": "tools/call", "params": {"name": "pay", "arguments": {"amount": 12.5, "to": ["Zoë"]}}},
    {"id": "a", "method": "initialize", "params": {"protocolVersion": "2025-11-25", "_meta": {"progressToken": 7}}},
    {"method": "notifications/cancelled", "params": {"requestId": 1}},
    {"id": 1, "result": {"content": [_TEXT, {"type": "image"}], "isError": False}},
    {"id": 2, "result": {"content": [_TEXT], "structuredContent": {"result": [1e22]}}},
    {"id": None, "error": {"code": -32601, "message": "No such method.", "data": {}}},
)


def target(scratch: Path) -> Iterator[Target]:
    seeds = [encoded({"jsonrpc": "2.0", **message}) for message in _MESSAGES]
    seeds.append(b"\n".join(seeds[:2]))
    yield Target(seeds, json_mutator(seeds), _check)


def _check(data: bytes) -> bool:
    accepted = [_check_line(line) for line in wire.read_lines(io.BytesIO(data))]
    _check_line(wire.Oversize(data, data))
    return any(accepted)


def _check_line(line: bytes | wire.Oversize) -> bool:
    try:
        message = wire.parse(line)
    except wire.BadMessage as error:
        assert wire.parse(jsonio.dumps(wire.response(error.id, error)))["id"] == error.id, "the refusal is no message"
        return False
    meant = _meaning(line.removeprefix(b"\xef\xbb\xbf"))
    for written in (jsonio.dumps(message), jsonio.dumps_ascii(message).encode()):
        assert len(written.splitlines()) == 1, "it is written as several lines"
        assert _meaning(written) == meant, "it is written with another meaning"
        assert jsonio.digest(wire.parse(written)) == jsonio.digest(message), "it is read back as another message"
    if "error" in message:
        assert type(message["error"]["code"]) is int, "an error's code is no integer"
    if "result" in message:
        jsonio.dumps(wire.tool_result(message["result"]).value)
    return True


def _meaning(line: bytes) -> Any:
    """The line as the standard library reads it. Numbers are tagged, because in Python True equals 1."""

    def number(text: str) -> tuple[str, Decimal]:
        assert Decimal(text).is_finite(), "a number is not finite"
        return "number", Decimal(text)

    def members(pairs: list) -> dict:
        assert len(dict(pairs)) == len(pairs), "a key appears twice"
        return dict(pairs)

    numbers = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), number)
    return json.loads(line.decode(), object_pairs_hook=members, **numbers)
