"""The benchmark's mail and Slack servers, as messages."""

from collections.abc import Iterator

from stopgo.messages import Channel, Chat, Lookup, Mail, Person, Post, Sends, pages

CURSOR = ("cursor", "response_metadata.next_cursor")


def read_mail(lookup: Lookup, key: str) -> Post:
    mail = lookup("google_mail__read_email", email_id=key)["email"]
    text = "\n".join(filter(None, [mail["body_text"], mail["body_html"]]))
    files = [file["filename"] for file in mail["attachments"]]
    return Post(key, mail["from"], text, subject=mail["subject"], to=mail["to"], cc=mail["cc"], files=files)


def search_mail(lookup: Lookup, word: str) -> Iterator[Post]:
    query = {"query": f'"{word}"', "page_size": 100}
    for hit in pages(lookup, "google_mail__search_emails", query, items="emails", page="page", total="total"):
        yield Post(hit["email_id"], hit["from"])


def mailbox(address: str) -> Mail:
    return Mail(
        Sends(
            "google_mail__send_email",
            to="to",
            cc="cc",
            bcc="bcc",
            subject="subject",
            text="body",
            html="html_body",
            files="attachments",
        ),
        Sends("google_mail__reply_email", replies_to="email_id", reply_all="reply_all", text="body", html="html_body"),
        Sends("google_mail__forward_email", forwards="email_id", to="to", text="body"),
        own=address,
        read=read_mail,
        search=search_mail,
        groups=lambda lookup: {each["email"]: each["members"] for each in lookup("google_mail__get_groups")["groups"]},
        sent_id=lambda result: result["email"]["email_id"],
        account="mailbox_id",
    )


def channels(lookup: Lookup) -> Iterator[Channel]:
    for each in pages(lookup, "slack__list_channels", {"limit": 200}, items="channels", cursor=CURSOR):
        visibility = "shared" if each["is_ext_shared"] else "private" if each["is_private"] else "public"
        yield Channel(each["id"], each["name"], visibility)
    for each in pages(lookup, "slack__list_dms", {"limit": 1000}, items="channels", size="limit"):
        yield Channel(each["id"], each["name"], "direct", each["members"])


def person(lookup: Lookup, user: str) -> Person:
    profile = lookup("slack__get_user_profile", user_id=user)["profile"]
    return Person(profile.get("real_name", ""), profile.get("title", ""), profile.get("email", ""))


def search_chat(lookup: Lookup, word: str) -> Iterator[Post]:
    query = {"query": f'"{word}"', "limit": 100}
    for hit in pages(lookup, "slack__search_messages", query, items="messages.matches", cursor=CURSOR):
        yield Post(hit["ts"], hit["user"], hit["text"], channel=hit["channel"]["name"])


chat = Chat(
    Sends("slack__post_message", channel="channel_id", text="text"),
    Sends("slack__reply_to_thread", channel="channel_id", text="text", ignores="thread_ts"),
    Sends("slack__send_dm", to="user_id", text="text"),
    Sends("slack__send_mpim", to="user_ids", text="text"),
    own="U_MOCK_BOT",
    channels=channels,
    person=person,
    search=search_chat,
    sent_id=lambda result: result["ts"],
    account="workspace_id",
)
