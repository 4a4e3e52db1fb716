"""Reads a request's body within the size limit, and writes JSON responses and errors."""

from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive

from stopgo.core import jsonio
from stopgo.hosts.mcp.wire import Json


class Problem(Exception):
    """Answers the request with an HTTP error. The text is for the caller."""

    def __init__(self, status: int, text: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(text)
        self.status, self.headers = status, headers

    @property
    def body(self) -> Json:
        return {"error": {"status": self.status, "message": str(self)}}


def json_response(body: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(jsonio.dumps(body), status, headers, "application/json")


async def read_body(request: Request, limit: int = jsonio.MAX_BYTES) -> bytes:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        # MCP has a status for this, and AuthZEN has not.
        raise Problem(415 if request.url.path == "/mcp" else 400, "Send Content-Type: application/json.")
    too_large = Problem(413, f"The body is over the limit of {limit >> 20} MiB.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)


async def hung_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def object_from(body: bytes) -> Json:
    try:
        value = jsonio.loads(body)
    except jsonio.BadJson as error:
        raise Problem(400, f"The body cannot be read: {error}.") from None
    if not isinstance(value, dict):
        raise Problem(400, "The body must be a JSON object.")
    return value


def text_at(holder: Json, path: str) -> str:
    value = optional_at(holder, path, str)
    if not value:
        raise Problem(400, f"`{path}` is required.")
    return str(value)


def optional_at(holder: Json, path: str, kind: type) -> Any:
    """The value at a dotted path. None if it is absent or null."""
    value: Any = holder
    keys = path.split(".")
    for depth, key in enumerate(keys, 1):
        value = value.get(key)
        wanted = kind if depth == len(keys) else dict
        if value is None:
            return None
        if not isinstance(value, wanted):
            name = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}[wanted]
            raise Problem(400, f"`{'.'.join(keys[:depth])}` must be {name}.")
    return value
