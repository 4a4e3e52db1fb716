"""Turns the two wrapper tools of Softeria/ms-365-mcp-server into the calls that they carry."""

import re
from typing import Any
from urllib.parse import parse_qsl, unquote

from stopgo.core.errors import Unclear
from stopgo.core.values import Call
from stopgo.policy.mappings.mapping import Arguments, list_in, object_in

_MAIL = "/me/messages/{messageId}"
_SHARED = "/users/{userId}/messages/{messageId}"
_EVENT = "/me/events/{eventId}"
_CHAT = "/chats/{chatId}/messages"
_CHANNEL = "/teams/{teamId}/channels/{channelId}/messages"

ACTIONS = {
    "/me/sendMail": "send-mail",
    f"{_MAIL}/reply": "reply-mail-message",
    f"{_MAIL}/replyAll": "reply-all-mail-message",
    f"{_MAIL}/forward": "forward-mail-message",
    f"{_MAIL}/createReply": "create-reply-draft",
    f"{_MAIL}/createReplyAll": "create-reply-all-draft",
    f"{_MAIL}/createForward": "create-forward-draft",
    f"{_MAIL}/send": "send-draft-message",
    f"{_MAIL}/move": "move-mail-message",
    "/users/{userId}/sendMail": "send-shared-mailbox-mail",
    f"{_SHARED}/reply": "reply-shared-mailbox-mail",
    f"{_SHARED}/replyAll": "reply-all-shared-mailbox-mail",
    f"{_SHARED}/forward": "forward-shared-mailbox-mail",
    f"{_SHARED}/createReply": "create-shared-mailbox-reply-draft",
    f"{_SHARED}/createReplyAll": "create-shared-mailbox-reply-all-draft",
    f"{_SHARED}/createForward": "create-shared-mailbox-forward-draft",
    f"{_SHARED}/send": "send-shared-mailbox-draft",
    f"{_EVENT}/accept": "accept-calendar-event",
    f"{_EVENT}/decline": "decline-calendar-event",
    f"{_EVENT}/tentativelyAccept": "tentatively-accept-calendar-event",
    f"{_EVENT}/cancel": "cancel-calendar-event",
    f"{_EVENT}/forward": "forward-calendar-event",
}
"""Graph's actions. Their tools spell the body's fields with a capital, where Graph takes either case."""
TOOLS = {
    "POST": {
        **ACTIONS,
        "/me/messages": "create-draft-email",
        "/users/{userId}/messages": "create-shared-mailbox-draft",
        f"{_MAIL}/attachments": "add-mail-attachment",
        "/me/events": "create-calendar-event",
        "/me/calendars/{calendarId}/events": "create-specific-calendar-event",
        _CHAT: "send-chat-message",
        f"{_CHAT}/{{chatMessageId}}/replies": "reply-to-chat-message",
        _CHANNEL: "send-channel-message",
        f"{_CHANNEL}/{{chatMessageId}}/replies": "reply-to-channel-message",
    },
    "PATCH": {
        _MAIL: "update-mail-message",
        _SHARED: "update-shared-mailbox-message",
        _EVENT: "update-calendar-event",
        "/me/calendars/{calendarId}/events/{eventId}": "update-specific-calendar-event",
        f"{_CHAT}/{{chatMessageId}}": "update-chat-message",
        f"{_CHANNEL}/{{chatMessageId}}": "update-channel-message",
    },
    "DELETE": {_MAIL: "delete-mail-message", _EVENT: "delete-calendar-event"},
    "GET": {
        "/me": "get-current-user",
        "/users": "list-users",
        "/me/messages": "list-mail-messages",
        _MAIL: "get-mail-message",
        f"{_MAIL}/attachments": "list-mail-attachments",
        "/me/mailFolders": "list-mail-folders",
        "/me/mailFolders/{mailFolderId}/messages": "list-mail-folder-messages",
        "/users/{userId}/messages": "list-shared-mailbox-messages",
        _SHARED: "get-shared-mailbox-message",
        "/me/events": "list-calendar-events",
        _EVENT: "get-calendar-event",
        "/me/chats": "list-chats",
        _CHAT: "list-chat-messages",
        "/me/joinedTeams": "list-joined-teams",
        "/teams/{teamId}/channels": "list-team-channels",
        _CHANNEL: "list-channel-messages",
    },
}
"""For each method and path, the tool that makes the same request."""
_ID = re.compile(r"[\w=+@:-][\w=+@:.-]*")
"""Leaves out `..`, `$value` and brackets, with which a path could mean something else."""
_TEXT_OPTIONS = ("select", "expand", "filter", "search", "orderby")


def executed_call(arguments: Arguments) -> list[Call]:
    if not isinstance(arguments.get("tool_name"), str):
        raise Unclear("`tool_name` must name a tool.")
    return [Call(arguments["tool_name"], object_in(arguments.get("parameters"), "parameters"))]


def batched_calls(arguments: Arguments) -> list[Call]:
    body = object_in(arguments.get("body"), "body")
    if body.keys() != {"requests"} or "requests" in arguments:
        raise Unclear("A batch must have `requests` in its `body`, and nothing else.")
    account = {"account": arguments["account"]} if "account" in arguments else {}
    calls = [_call_for(object_in(request, "requests")) for request in list_in(body["requests"], "requests")]
    return [Call(call.tool, {**call.arguments, **account}) for call in calls]


def _call_for(request: dict[str, Any]) -> Call:
    method = str(request.get("method")).upper()
    path, _, query = str(request.get("url")).partition("?")
    unclear = Unclear(f"stopgo cannot tell which tool `{method[:10]} {path[:100]}` stands for. Call that tool itself.")
    if request.keys() - {"id", "method", "url", "headers", "body", "dependsOn"}:
        raise unclear
    for name, value in object_in(request.get("headers"), "headers").items():
        is_json = name.lower() == "content-type" and str(value).lower().startswith("application/json")
        if not is_json and name.lower() not in ("prefer", "consistencylevel", "if-match"):
            raise unclear  # Another header could change the method, or make the body a whole MIME mail.
    for pattern, tool in TOOLS.get(method, {}).items():
        if (arguments := _ids_in(path, pattern)) is None:
            continue
        for name, value in parse_qsl(query, keep_blank_values=True):
            option = name.removeprefix("$").lower()
            if method == "GET" and option in _TEXT_OPTIONS:
                arguments[option] = value
            elif method == "GET" and option in ("top", "skip") and re.fullmatch("[0-9]{1,9}", value):
                arguments[option] = int(value)
            else:
                raise unclear
        if body := object_in(request.get("body"), "body"):
            is_action = method == "POST" and pattern in ACTIONS
            arguments["body"] = {key[:1].upper() + key[1:]: body[key] for key in body} if is_action else body
        return Call(tool, arguments)
    raise unclear


def _ids_in(path: str, pattern: str) -> dict[str, Any] | None:
    """The values of the pattern's placeholders, or None if the path is another one."""
    given = path.removeprefix("/").split("/")
    wanted = pattern.removeprefix("/").split("/")
    if len(given) != len(wanted):
        return None
    ids: dict[str, Any] = {}
    for segment, name in zip(map(unquote, given), wanted, strict=True):
        if name.startswith("{") and _ID.fullmatch(segment):
            ids[name.strip("{}")] = segment
        elif name.startswith("{") or segment.lower() != name.lower():
            return None
    return ids
