"""Reading a posted form, within bounds."""

import hmac
from urllib.parse import parse_qsl

from starlette.datastructures import ImmutableMultiDict
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

MAX_BYTES = 64 * 1024
_MAX_FIELDS = 500

Form = ImmutableMultiDict[str, str]


async def read_body(request: Request) -> bytes:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BYTES:
                raise HTTPException(413, "The form is too large. Shorten the reason.")
    except ClientDisconnect:
        raise HTTPException(400, "The form cannot be read.") from None
    return body


async def read_form(request: Request) -> Form:
    if request.headers.get("content-type", "").partition(";")[0].strip() != "application/x-www-form-urlencoded":
        raise HTTPException(415, "The console takes only its own forms.")
    body = await read_body(request)
    try:
        fields = parse_qsl(body.decode(), max_num_fields=_MAX_FIELDS)
    except ValueError:
        raise HTTPException(400, "The form cannot be read.") from None
    return Form([(name, value.replace("\r\n", "\n")) for name, value in fields])


def check_csrf(form: Form, expected: str) -> None:
    if not expected or not hmac.compare_digest(form.get("csrf", "").encode(), expected.encode()):
        raise HTTPException(403, "The form is out of date, so nothing was done. Reload the page and try again.")


def whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isdecimal() and len(text) < 10 else None
