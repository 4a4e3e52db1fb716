"""Flattens the nested arguments of Softeria/ms-365-mcp-server into those of a message.

Graph reads a field in any case, and the server moves a field that was put at the wrong depth. So each field is
found by its folded name, at every depth that either of them accepts.
"""

from typing import Any

from stopgo.core.errors import Unclear
from stopgo.facts.messages.calendar import START
from stopgo.policy.mappings.mapping import Arguments, list_in, object_in

_IDS = ("messageId", "userId", "eventId", "calendarId", "chatId", "teamId", "channelId", "chatMessageId", "groupId")
_PEOPLE = ("torecipients", "ccrecipients", "bccrecipients", "attendees", "recipients")
_ENVELOPES = ("body", "message", "post")


def flattened(arguments: Arguments) -> Arguments:
    """The fields under their folded names, with `text`, `html`, `files` and `mail` (the mail referred to)."""
    for name in arguments:
        # The server fills a path's `:messageId` from any argument whose name it starts with.
        if any(whole.startswith(name) and whole != name for whole in _IDS):
            raise Unclear(f"`{name}` is not an argument of this tool.")
    fields: dict[str, Any] = {}
    _gather(arguments, fields)
    for name in fields.keys() & _PEOPLE:
        fields[name] = [_address(each, name) for each in list_in(fields[name], name)]
    content = fields.pop("content", None)
    is_html = str(fields.pop("contenttype", "")).lower() != "text"
    attached = [
        _folded(object_in(each, "attachments")) for each in list_in(fields.pop("attachments", None), "attachments")
    ]
    times = {name: _folded(object_in(fields.pop(name, None), name)) for name in (START, "end")}
    mail = fields.pop("messageid", None)
    mailbox = fields.pop("userid", None)
    return {
        **fields,
        **{name: time.get("datetime") for name, time in times.items()},
        "text": None if is_html else content,
        "html": [content if is_html else None, fields.get("comment")],
        "comment": None,
        "files": [each.get("name") or "an attachment with no name" for each in attached],
        "cards": [each.get("content") for each in attached],
        "mail": f"{mailbox} {mail}" if mailbox and mail else mail,
    }


def nested(fields: Arguments) -> Arguments:
    """Arguments that `flattened` turns into these fields."""
    message = {name: value for name, value in fields.items() if name not in ("text", "files", *_PEOPLE)}
    for name in fields.keys() & _PEOPLE:
        message[name] = [{"emailAddress": {"address": address}} for address in fields[name].split(", ")]
    return {**message, "body": {"contentType": "text", "content": fields.get("text", "")}}


def _gather(given: Arguments, fields: dict[str, Any]) -> None:
    for name, value in _folded(given).items():
        if name in _ENVELOPES and (isinstance(value, dict) or (name == "body" and value)):
            _gather(object_in(value, name), fields)
        elif value is None or name.startswith("@"):
            continue
        elif name in ("text", "html", "files", "cards", "mail"):
            raise Unclear(f"`{name}` is not an argument of this tool.")
        elif fields.setdefault(name, value) != value:
            raise Unclear(f"`{name}` is given twice. Give it once.")


def _folded(given: Arguments) -> dict[str, Any]:
    folded = {name.replace("-", "").lower(): value for name, value in given.items()}
    if len(folded) < len(given):
        raise Unclear("A field is given in two spellings. Give it once.")
    return folded


def _address(person: Any, name: str) -> str:
    entry = _folded(object_in(person, name))
    address = _folded(object_in(entry.get("emailaddress"), name)).get("address") or entry.get("email")
    if not isinstance(address, str) or entry.get("objectid") or entry.get("alias"):
        raise Unclear(f"Each of `{name}` must be given by its address.")
    return address
