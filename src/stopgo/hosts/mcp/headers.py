"""The HTTP headers that mirror a modern request's body. Those sent to a server are made from the judged call."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from stopgo.core import jsonio
from stopgo.hosts.mcp.wire import HEADER_MISMATCH, VERSION_KEY, Json, RpcError, object_at

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_TOKEN = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")
_WRAPPED = re.compile(r"=\?base64\?(.*)\?=")


def mirrored(method: str, params: Json, input_schema: Any) -> dict[str, str]:
    headers = {"Mcp-Method": method}
    name = params.get(_NAMED_BY.get(method, "taskId"))
    if isinstance(name, str):
        headers["Mcp-Name"] = _encoded(name)
    parameters = _parameters(input_schema, params.get("arguments"))
    return headers | {header: _encoded(_text(value)) for header, value in parameters if value is not None}


def check_routing(headers: Mapping[str, str], method: str, params: Json) -> None:
    """Raise RpcError if a header differs from the body, so that a proxy sees the same request as the gate."""
    if headers.get("mcp-protocol-version") != object_at(params, "_meta").get(VERSION_KEY):
        raise _mismatch("MCP-Protocol-Version")
    if headers.get("mcp-method") != method:
        raise _mismatch("Mcp-Method")
    name = params.get(_NAMED_BY.get(method, "taskId"))
    if isinstance(name, str):
        _check(headers, "Mcp-Name", name)


def check_parameters(headers: Mapping[str, str], input_schema: Any, arguments: Any) -> None:
    for header, value in _parameters(input_schema, arguments):
        _check(headers, header, value)


def _check(headers: Mapping[str, str], header: str, value: Any) -> None:
    sent = headers.get(header.lower())
    if sent is None or value is None:
        agrees = sent is value
    else:
        text = _decoded(sent)
        agrees = text == _text(value) or (jsonio.is_number(value) and jsonio.numeral(text or "") == value)
    if not agrees:
        raise _mismatch(header)


def _mismatch(header: str) -> RpcError:
    return RpcError(HEADER_MISMATCH, f"The {header} header does not match the body.")


def _parameters(schema: Any, value: Any) -> Iterator[tuple[str, Any]]:
    """Each header that the schema declares, with None if it has no value to carry."""
    if not isinstance(schema, dict):
        return
    for name, field in object_at(schema, "properties").items():
        yield from _parameters(field, value.get(name) if isinstance(value, dict) else None)
    token = schema.get("x-mcp-header")
    if isinstance(token, str) and _TOKEN.fullmatch(token):
        yield f"Mcp-Param-{token}", None if isinstance(value, dict | list) else value


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _decoded(sent: str) -> str | None:
    if not (wrapped := _WRAPPED.fullmatch(sent)):
        return sent
    with suppress(ValueError):
        data = base64.b64decode(wrapped[1], validate=True)
        if base64.b64encode(data).decode() == wrapped[1]:
            return data.decode()
    return None


def _encoded(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
