"""The Slack server of the HANDBOOK.md benchmark."""

from datetime import UTC, datetime
from typing import Any

from stopgo.core.errors import Unknown
from stopgo.facts.messages.chat import Chat
from stopgo.facts.messages.paging import pages
from stopgo.facts.messages.values import Channel, Lookup, Person, Post, Sends, Visibility
from stopgo.policy.config import ResultTest, ToolSettings
from stopgo.policy.mappings.mapping import ServerMapping, Setup, quoted_words, reads_result

_BOT = "U_MOCK_BOT"
_CURSOR = ("cursor", "response_metadata.next_cursor")
_SENDS = (
    Sends("post_message", channel="channel_id", text="text"),
    Sends("reply_to_thread", channel="channel_id", text="text", ignores="thread_ts"),
    Sends("send_dm", to="user_id", text="text"),
    Sends("send_mpim", to="user_ids", text="text"),
    Sends("edit_message", channel="channel_id", text="text", edits="ts"),
    Sends("set_channel_topic", channel="channel_id", text=["topic", "purpose"]),
    Sends("rename_channel", channel="channel_id", text="name"),
    Sends(
        "upload_file",
        channel="channel_id",
        subject="title",
        text="initial_comment",
        files="filename",
        ignores="content_base64",
    ),
)
_LOOKUPS = ("list_channels", "list_dms", "get_users", "get_user_profile", "search_messages", "get_thread_replies")
_READS = ("get_channel_history",)


def mapping(setup: Setup) -> ServerMapping:
    chat = Chat(
        *_SENDS,
        own=[_BOT, *setup.user_ids],
        channels=_channels,
        read=lambda lookup, key: None,  # An edit names its channel, so no post is ever read by its id.
        search=_search,
        latest=lambda lookup, count: _found(lookup, ["after:1970-01-02"]),
        thread=_thread,
        person=_person,
        people=lambda lookup: list(_users(lookup).values()),
        sent_id=lambda result: result["ts"],
        account="workspace_id",
    )
    answers_ok = ToolSettings(success=ResultTest(json={"ok": True}))
    tools = dict.fromkeys([*chat.tools, *_LOOKUPS, *_READS, "add_reaction"], answers_ok)
    return ServerMapping([chat], _LOOKUPS, reads=_READS, tools=tools)


@reads_result
def _channels(lookup: Lookup) -> list[Channel]:
    listed = pages(lookup, "list_channels", {"limit": 200}, items="channels", cursor=_CURSOR)
    return [*(Channel(each["id"], each["name"], _visibility(each)) for each in listed), *_conversations(lookup)]


def _visibility(channel: dict[str, Any]) -> Visibility:
    if channel["is_ext_shared"]:
        return "shared"
    return "private" if channel["is_private"] else "public"


def _conversations(lookup: Lookup) -> list[Channel]:
    found = []
    for each in pages(lookup, "list_dms", {"limit": 1000}, items="channels", size="limit"):
        members = each.get("members") or ([each["user"], _BOT] if each.get("user") else [])
        found.append(Channel(each["id"], each["name"], "direct", members))
    return found


@reads_result
def _person(lookup: Lookup, user: str) -> Person:
    if not user:  # An app posts with no user.
        return Person()
    person = _from_profile(lookup("get_user_profile", user_id=user)["profile"])
    return person if person.name else _users(lookup).get(user, person)  # Some names are only in the list.


@reads_result
def _users(lookup: Lookup) -> dict[str, Person]:
    members = pages(lookup, "get_users", {"limit": 200}, items="members", cursor=_CURSOR)
    return {
        each["id"]: _from_profile(each["profile"], each.get("real_name")) for each in members if not each.get("deleted")
    }


def _from_profile(profile: dict[str, Any], name: str | None = None) -> Person:
    return Person(profile.get("real_name") or name or "", profile.get("title") or "", profile.get("email") or "")


@reads_result
def _search(lookup: Lookup, phrase: str) -> list[Post]:
    queries = [quoted_words(phrase)]
    if "@" in phrase:  # The server does not look for an address among the members of a conversation.
        users = {user for user, person in _users(lookup).items() if person.address.lower() == phrase.lower()}
        queries += [f"in:{each.id}" for each in _conversations(lookup) if users.intersection(each.members)]
    return _found(lookup, queries)


@reads_result
def _found(lookup: Lookup, queries: list[str]) -> list[Post]:
    found = {}
    for query in queries:
        arguments = {"query": query, "limit": 100}
        for hit in pages(lookup, "search_messages", arguments, items="messages.matches", cursor=_CURSOR):
            found[hit["channel"]["id"], hit["ts"]] = hit
    direct = {each.id for each in _conversations(lookup)} if found else set()
    return [
        Post(
            stamp,
            hit["user"],
            hit["text"],
            channel=channel if channel in direct else hit["channel"]["name"],
            at=datetime.fromtimestamp(float(stamp), UTC),
            thread=f"{channel}/{hit.get('thread_ts') or stamp}",
        )
        for (channel, stamp), hit in found.items()
    ]


@reads_result
def _thread(lookup: Lookup, key: str) -> list[Post]:
    channel, _, first = key.partition("/")
    answer = lookup("get_thread_replies", channel_id=channel, thread_ts=first)
    if answer.get("has_more") or answer["messages"][0]["ts"] != first:
        raise Unknown("the server gives only a part of the thread")
    return [
        Post(
            each["ts"],
            each.get("user") or "",
            each["text"],
            at=datetime.fromtimestamp(float(each["ts"]), UTC),
            is_edited=bool(each.get("edited")),
        )
        for each in answer["messages"]
    ]
