"""korotovsky/slack-mcp-server, which answers in CSV."""

import csv
import io
import re
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from stopgo.core.errors import Unknown
from stopgo.facts.messages.chat import Chat
from stopgo.facts.messages.paging import pages
from stopgo.facts.messages.values import Adapted, Channel, Lookup, Person, Post, Visibility
from stopgo.policy.mappings.mapping import Arguments, ServerMapping, Setup, quoted_words, reads_result, required

_KINDS: dict[str, Visibility] = {"public_channel": "public", "private_channel": "private", "im,mpim": "direct"}
_USER_ID = re.compile(r"[UW][A-Z0-9]{6,}")
_GROUP = re.compile(r"[@#]?mpdm-(.+)-\d+")
_HIT_CHANNEL = re.compile(r"#(\S+)|\w+ \(#(\S+)\)")
_KEPT_IN_RESULTS = re.compile(r"[\w\s.,:/?=&%-]+")
"""The server drops every other character from the text that it returns."""
_SENT_ID = re.compile(r"(?m)(?:^|\(ts=)(\d+\.\d+)[,)]")
"""Older versions answer a post with its row, and newer ones with a sentence."""
_HIT_COLUMNS = ("MsgID", "UserID", "Channel", "Text")
_NO_USERS = "No users found matching the query."


def mapping(setup: Setup) -> ServerMapping:
    chat = Chat(
        # The server reads `payload` when `text` is empty, although its schema does not list it.
        Adapted(
            "conversations_add_message",
            channel="channel_id",
            to="users",
            text=["text", "payload", "blocks"],
            ignores=["thread_ts", "content_type"],
            reshape=_addressed,
        ),
        own=lambda lookup: required(setup.user_ids, "Slack user id"),
        channels=_channels,
        search=partial(_search, setup),
        latest=partial(_latest, setup),
        thread=_thread,
        person=_person,
        sent_id=lambda result: _SENT_ID.findall(result)[0],
    )
    lookups = ["channels_list", "users_search", "conversations_search_messages", "conversations_replies"]
    return ServerMapping([chat], lookups)


def rows_of(result: Any, *columns: str) -> list[dict[str, str]]:
    """The rows of a CSV answer, which must have these columns."""
    try:
        header, *rows = csv.reader(io.StringIO(result, newline=""), strict=True)
        if set(columns) <= set(header):
            return [dict(zip(header, row, strict=True)) for row in rows]
    except (csv.Error, TypeError, ValueError):
        pass
    raise Unknown("the server's answer is not the table that its mapping expects")


def _addressed(arguments: Arguments) -> Arguments:
    """`channel_id` may also be `@name` or a user's id, for a direct message."""
    place = str(arguments.get("channel_id"))
    if place.startswith("@") or _USER_ID.fullmatch(place):
        return {**arguments, "channel_id": None, "users": _members(place)}
    return {**arguments, "users": None}


def _members(name: str) -> list[str]:
    """A conversation is named `@ann`, or `@mpdm-ann--bob--cy-1` for a group."""
    group = _GROUP.fullmatch(name)
    return [f"@{member}" for member in group[1].split("--")] if group else [name]


def _all_rows(lookup: Lookup, tool: str, arguments: Arguments, *columns: str) -> list[dict[str, str]]:
    def page(tool: str, /, **asked: Any) -> dict[str, Any]:
        rows = rows_of(lookup(tool, **asked), *columns, "Cursor")
        return {"rows": rows, "next": rows[-1]["Cursor"] if rows else ""}

    return pages(page, tool, arguments, items="rows", cursor=("cursor", "next"))


@reads_result
def _channels(lookup: Lookup) -> list[Channel]:
    found = []
    for kinds, visibility in _KINDS.items():
        for row in _all_rows(lookup, "channels_list", {"channel_types": kinds, "limit": 999}, "ID", "Name"):
            members = _members(row["Name"]) if visibility == "direct" else ()
            found.append(Channel(row["ID"], row["Name"].removeprefix("#"), visibility, members))
    return found


@reads_result
def _user(lookup: Lookup, key: str) -> dict[str, str] | None:
    """The user with this id or `@name`. The server's search also gives those who merely resemble it."""
    column = "UserName" if key.startswith("@") else "UserID"
    wanted = key.removeprefix("@")
    result = lookup("users_search", query=wanted, limit=100) if wanted else _NO_USERS
    rows = [] if result == _NO_USERS else rows_of(result, "UserID", "UserName", "RealName", "Title", "Email")
    return next((row for row in rows if row[column] == wanted), None)


def _person(lookup: Lookup, key: str) -> Person | None:
    if not key:  # An app posts with no user.
        return Person()
    user = _user(lookup, key)
    return Person(user["RealName"], user["Title"], user["Email"]) if user else None


@reads_result
def _search(setup: Setup, lookup: Lookup, phrase: str) -> list[Post]:
    if not _KEPT_IN_RESULTS.fullmatch(phrase):
        raise Unknown("the server drops some of the phrase's characters from its results")
    query = {"search_query": quoted_words(phrase), "limit": 100}
    return _posts(setup, lookup, _all_rows(lookup, "conversations_search_messages", query, *_HIT_COLUMNS))


@reads_result
def _latest(setup: Setup, lookup: Lookup, count: int) -> list[Post]:
    """The server sorts a search by score and not by time, so these are only some of the last 90 days' posts."""
    since = datetime.now(setup.zone).date() - timedelta(days=90)
    found = lookup("conversations_search_messages", filter_date_after=since.isoformat(), limit=min(count, 100))
    return _posts(setup, lookup, rows_of(found, *_HIT_COLUMNS))


@reads_result
def _thread(lookup: Lookup, key: str) -> list[Post]:
    name, _, first = key.rpartition("/")
    if _USER_ID.fullmatch(name):
        place = f"@{(_user(lookup, name) or {})['UserName']}"
    else:
        place = f"@{name}" if _GROUP.fullmatch(name) else f"#{name}"
    # Without a number for `limit`, the server gives only the last day's replies.
    answer = lookup("conversations_replies", channel_id=place, thread_ts=first, limit="999")
    rows = rows_of(answer, "MsgID", "UserID", "Text", "Cursor")
    if rows[-1]["Cursor"] or rows[0]["MsgID"] != first:
        raise Unknown("the server gives only a part of the thread")
    return [
        Post(row["MsgID"], row["UserID"], row["Text"], at=datetime.fromtimestamp(float(row["MsgID"]), UTC))
        for row in rows
    ]


def _posts(setup: Setup, lookup: Lookup, rows: list[dict[str, str]]) -> list[Post]:
    found = []
    for row in rows:
        if not (named := _HIT_CHANNEL.fullmatch(row["Channel"])):
            raise Unknown("the server does not say which channel a post is in")
        name = named[1] or named[2]
        is_direct = _USER_ID.fullmatch(name) or _GROUP.fullmatch(name)
        post = Post(
            row["MsgID"],
            row["UserID"],
            row["Text"],
            channel="" if is_direct else name,
            to=_readers(setup, lookup, name, row["UserID"]) if is_direct else None,
            at=datetime.fromtimestamp(float(row["MsgID"]), UTC),
            thread=f"{name}/{row.get('ThreadTs') or row['MsgID']}",
        )
        found.append(post)
    return found


def _readers(setup: Setup, lookup: Lookup, conversation: str, author: str) -> list[str]:
    """In search results, a conversation of two has the other user's id as its name."""
    members = setup.user_ids if conversation == author else _members(conversation)
    users = {member: _user(lookup, member) or {"UserID": member, "Email": ""} for member in members}
    return [user["Email"] or f"@{user['UserID']}" for user in users.values() if user["UserID"] != author]
