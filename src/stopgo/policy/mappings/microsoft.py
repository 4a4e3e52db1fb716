"""Softeria/ms-365-mcp-server: Outlook's mail and calendar, Teams, and what is written to Excel and SharePoint."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from stopgo.core.errors import Unknown
from stopgo.facts.messages.calendar import START, Calendar
from stopgo.facts.messages.chat import Chat
from stopgo.facts.messages.documents import Documents
from stopgo.facts.messages.mail import Mail
from stopgo.facts.messages.values import Adapted, Channel, Lookup, Person, Post, Sends, Visibility
from stopgo.policy.mappings.graph_batch import batched_calls, executed_call
from stopgo.policy.mappings.graph_bodies import flattened, nested
from stopgo.policy.mappings.mapping import ServerMapping, Setup, any_of, reads_result

_DISPATCHER = "execute-tool"
_LOOKUPS = (
    *("get-current-user", "list-users", "get-mail-message", "get-shared-mailbox-message", "list-mail-messages"),
    *("get-calendar-event", "list-calendar-events", "list-chats", "list-joined-teams", "list-team-channels"),
)
_MAIL_FIELDS = "id,from,subject,body,toRecipients,ccRecipients,bccRecipients,replyTo,sentDateTime,isDraft"
_EVENT_FIELDS = "id,subject,body,organizer,attendees,start,isCancelled"
_MAX_HITS = 250
_MAX_MEMBERS = 25
"""Graph gives no more of a chat's members than this, and does not say that it stopped."""
_VISIBILITY: dict[str, Visibility] = {"standard": "public", "private": "private"}
_CONTENT: dict[str, Any] = {
    "subject": "subject",
    "text": "text",
    "html": "html",
    "files": "files",
    "reshape": flattened,
    "compose": nested,
}


def mapping(setup: Setup) -> ServerMapping:
    def own(lookup: Lookup) -> list[str]:
        return [*setup.addresses, *_own_addresses(lookup)]

    mail = Mail(
        *_mail_tools(),
        own=own,
        read=_read_mail,
        search=_search_mail,
        latest=_latest_mail,
        person=_person,
        people=_people,
        account="account",
    )
    calendar = Calendar(*_event_tools(), own=own, read=_read_event, search=_search_events, account="account")
    chat = Chat(
        *_chat_tools(),
        own=lambda lookup: [address.lower() for address in own(lookup)],
        channels=_channels,
        person=lambda lookup, member: Person(address=member if "@" in member else ""),
        account="account",
    )
    return ServerMapping(
        [mail, calendar, chat, Documents(*_document_tools(), account="account")],
        lookups=[*_LOOKUPS, _DISPATCHER],
        side_effects=[_DISPATCHER],  # The mapping only reads through it, but the agent's calls of it may write.
        wrappers={"graph-batch": batched_calls, _DISPATCHER: executed_call},
        dispatcher=_DISPATCHER,
    )


def _mail_tools() -> list[Sends]:
    def tools(*names: str, **parts: Any) -> list[Sends]:
        addressed: dict[str, Any] = {"to": "torecipients", "cc": "ccrecipients", "bcc": "bccrecipients"}
        ignored = ["from", "sender", "replyto", "importance"]
        return [Adapted(name, **addressed, **_CONTENT, ignores=ignored, **parts) for name in names]

    rewrites = any_of("subject", "text", "files", "torecipients", "ccrecipients", "bccrecipients")
    return [
        *tools("send-mail", "send-shared-mailbox-mail"),
        *tools("reply-mail-message", "reply-shared-mailbox-mail", replies_to="mail"),
        *tools("reply-all-mail-message", "reply-all-shared-mailbox-mail", replies_to="mail", reply_all=True),
        *tools("forward-mail-message", "forward-shared-mailbox-mail", forwards="mail"),
        *tools("send-draft-message", "send-shared-mailbox-draft", edits="mail"),
        *tools("create-draft-email", "create-shared-mailbox-draft", is_draft=True),
        *tools("create-reply-draft", "create-shared-mailbox-reply-draft", replies_to="mail", is_draft=True),
        *tools(
            "create-reply-all-draft",
            "create-shared-mailbox-reply-all-draft",
            replies_to="mail",
            reply_all=True,
            is_draft=True,
        ),
        *tools("create-forward-draft", "create-shared-mailbox-forward-draft", forwards="mail", is_draft=True),
        # The same tools mark a mail as read, which is no message.
        *tools(
            "update-mail-message",
            "update-shared-mailbox-message",
            edits="mail",
            is_draft=True,
            when=lambda fields: rewrites(fields) or any(fields["html"]),
        ),
        Adapted(
            "share-drive-item",
            to="recipients",
            text="message",
            files="driveitemid",
            ignores="password",
            reshape=flattened,
        ),
    ]


def _event_tools() -> list[Sends]:
    def tools(*names: str, **parts: Any) -> list[Sends]:
        details = [START, "end", "location", "locations", "recurrence"]
        invited = ["attendees", "torecipients"]
        return [Adapted(name, to=invited, details=details, ignores="calendarid", **_CONTENT, **parts) for name in names]

    return [
        *tools("create-calendar-event", "create-specific-calendar-event"),
        *tools("update-calendar-event", "update-specific-calendar-event", "cancel-calendar-event", edits="eventid"),
        *tools("forward-calendar-event", forwards="eventid"),
        *tools(
            "accept-calendar-event", "decline-calendar-event", "tentatively-accept-calendar-event", replies_to="eventid"
        ),
    ]


def _chat_tools() -> list[Sends]:
    in_chats = ("send-chat-message", "reply-to-chat-message", "update-chat-message")
    in_channels = (
        "send-channel-message",
        "reply-to-channel-message",
        "update-channel-message",
        "update-channel-message-reply",
    )
    ignored = ["teamid", "chatmessageid", "chatmessageid1", "importance", "hostedcontents"]
    return [
        *(Adapted(name, channel="chatid", ignores=ignored, **_CONTENT) for name in in_chats),
        *(Adapted(name, channel="channelid", ignores=ignored, **_CONTENT) for name in in_channels),
    ]


def _document_tools() -> list[Sends]:
    cells = ("update-excel-range", "add-excel-table-rows", "update-excel-table-row")
    items = ("create-sharepoint-list-item", "update-sharepoint-list-item")
    return [
        *(Sends(name, channel=["driveItemId", "driveItem-id"], ignores="driveId") for name in cells),
        *(Sends(name, channel=["listId", "list-id"], ignores="siteId") for name in items),
    ]


def _ask(lookup: Lookup, tool: str, **arguments: Any) -> Any:
    """In its discovery mode, the server runs a tool only through `execute-tool`."""
    try:
        return lookup(tool, **arguments)
    except Unknown:
        # `execute-tool` reads the account among the parameters, and not beside them.
        account = getattr(lookup, "keywords", {})
        return lookup(_DISPATCHER, tool_name=tool, parameters={**account, **arguments})


@reads_result
def _listed(lookup: Lookup, tool: str, **arguments: Any) -> list[dict[str, Any]]:
    result = _ask(lookup, tool, **arguments)
    if result.get("@odata.nextLink"):
        raise Unknown(f"`{tool}` gave only a part of its list")
    return list(result["value"])


@reads_result
def _own_addresses(lookup: Lookup) -> list[str]:
    user = _ask(lookup, "get-current-user", select="mail,userPrincipalName")
    return [user.get("mail") or user["userPrincipalName"]]


@reads_result
def _people(lookup: Lookup, **query: Any) -> list[Person]:
    users = _listed(lookup, "list-users", select="displayName,jobTitle,mail", top=999, fetchAllPages=True, **query)
    return [Person(user["displayName"], user.get("jobTitle") or "", (user.get("mail") or "").lower()) for user in users]


def _person(lookup: Lookup, address: str) -> Person | None:
    return next(iter(_people(lookup, filter=f"mail eq {_literal(address)}")), None)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _addresses(people: list[dict[str, Any]]) -> list[str]:
    return [person["emailAddress"]["address"] for person in people]


@reads_result
def _read_mail(lookup: Lookup, key: str) -> Post:
    mailbox, _, mail_id = key.rpartition(" ")
    query = {"messageId": mail_id, "select": _MAIL_FIELDS, "expand": "attachments($select=name)"}
    if mailbox:
        mail = _ask(lookup, "get-shared-mailbox-message", userId=mailbox, **query)
    else:
        mail = _ask(lookup, "get-mail-message", **query)
    return Post(
        key,
        _addresses([mail["from"]])[0] if mail.get("from") else "",
        mail["body"]["content"],
        subject=mail.get("subject") or "",
        to=_addresses(mail["toRecipients"]),
        cc=_addresses(mail["ccRecipients"]),
        bcc=_addresses(mail["bccRecipients"]),
        reply_to=_addresses(mail["replyTo"]),
        files=[attachment["name"] for attachment in mail.get("attachments", ())],
        at=datetime.fromisoformat(mail["sentDateTime"]) if mail.get("sentDateTime") else None,
    )


@reads_result
def _search_mail(lookup: Lookup, phrase: str) -> list[Post]:
    # Lower case and no punctuation, so that no word is read as an operator.
    words = " ".join(re.findall(r"\w[\w@.+-]*", phrase.lower()))
    query = f"{words} OR participants:{words}" if "@" in words and " " not in words else words
    hits = _listed(lookup, "list-mail-messages", search=f'"{query}"', select="id,from,isDraft", top=_MAX_HITS)
    if len(hits) >= _MAX_HITS:
        raise Unknown(f"{_MAX_HITS} or more mails match")
    return [Post(hit["id"], _addresses([hit["from"]])[0]) for hit in hits if not hit["isDraft"]]


@reads_result
def _latest_mail(lookup: Lookup, count: int) -> list[Post]:
    hits = _ask(lookup, "list-mail-messages", select="id,from,isDraft", top=min(count, 1000))["value"]
    return [Post(hit["id"], _addresses([hit["from"]])[0]) for hit in hits if not hit["isDraft"]]


@reads_result
def _event(event: dict[str, Any]) -> Post:
    start = event["start"]
    return Post(
        event["id"],
        _addresses([event["organizer"]])[0],
        event["body"]["content"],
        subject=event.get("subject") or "",
        to=_addresses(event["attendees"]),
        at=datetime.fromisoformat(start["dateTime"] + "+00:00") if start["timeZone"] == "UTC" else None,
    )


def _read_event(lookup: Lookup, key: str) -> Post:
    return _event(_ask(lookup, "get-calendar-event", eventId=key, select=_EVENT_FIELDS))


@reads_result
def _search_events(lookup: Lookup, phrase: str) -> list[Post]:
    query = {"filter": f"contains(subject,{_literal(phrase)})", "select": _EVENT_FIELDS, "top": _MAX_HITS}
    return [_event(event) for event in _listed(lookup, "list-calendar-events", **query) if not event["isCancelled"]]


def _channels(lookup: Lookup) -> Iterator[Channel]:
    """Each team takes a lookup, so the list is made only as far as it is read."""
    yield from _chats(lookup)
    for team in _listed(lookup, "list-joined-teams", fetchAllPages=True):
        yield from _channels_of(lookup, team)


@reads_result
def _chats(lookup: Lookup) -> list[Channel]:
    found = []
    for chat in _listed(lookup, "list-chats", expand="members", fetchAllPages=True):
        members = [(member.get("email") or member["id"]).lower() for member in chat["members"]]
        found.append(Channel(chat["id"], "", "direct", members if len(members) < _MAX_MEMBERS else ()))
    return found


@reads_result
def _channels_of(lookup: Lookup, team: dict[str, Any]) -> list[Channel]:
    """Every team has a General channel, so a channel's name starts with its team's."""
    return [
        Channel(
            each["id"],
            f"{team['displayName']}/{each['displayName']}",
            _VISIBILITY.get(each["membershipType"], "shared"),
        )
        for each in _listed(lookup, "list-team-channels", teamId=team["id"], fetchAllPages=True)
    ]
