"""The HTTP headers that mirror a modern request's body. They are made from what was judged."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from stopgo.hosts.mcp.wire import Json, object_at

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_TOKEN = re.compile(r"[!#$%&'*+\-.^_`|~0-9A-Za-z]+")


def mirrored(method: str, params: Json, input_schema: Any) -> dict[str, str]:
    headers = {"Mcp-Method": method}
    name = params.get(_NAMED_BY.get(method, "taskId"))
    if isinstance(name, str):
        headers["Mcp-Name"] = _encoded(name)
    return headers | dict(_parameters(input_schema, params.get("arguments")))


def _parameters(schema: Any, value: Any) -> Iterator[tuple[str, str]]:
    if not isinstance(schema, dict) or value is None:
        return
    token = schema.get("x-mcp-header")
    if isinstance(value, dict):
        for name, field in object_at(schema, "properties").items():
            yield from _parameters(field, value.get(name))
    elif isinstance(token, str) and _TOKEN.fullmatch(token) and not isinstance(value, list):
        yield f"Mcp-Param-{token}", _encoded(str(value).lower() if isinstance(value, bool) else str(value))


def _encoded(text: str) -> str:
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="
