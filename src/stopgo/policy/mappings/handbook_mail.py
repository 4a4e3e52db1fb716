"""The mail server of the HANDBOOK.md benchmark."""

from functools import partial
from typing import Any

from stopgo.facts.messages.mail import Mail
from stopgo.facts.messages.paging import pages
from stopgo.facts.messages.values import Adapted, Lookup, Person, Post, Sends
from stopgo.policy.config import ResultTest, ToolSettings
from stopgo.policy.mappings.mapping import ServerMapping, Setup, quoted_words, reads_result

_PARTS: dict[str, Any] = {
    "to": "to",
    "cc": "cc",
    "bcc": "bcc",
    "subject": "subject",
    "text": "body",
    "html": "html_body",
}
_SENDS = (
    Sends("send_email", **_PARTS, files="attachments"),
    Sends("schedule_email", **_PARTS, ignores="scheduled_time"),
    Sends("reply_email", replies_to="email_id", reply_all="reply_all", text="body", html="html_body"),
    Sends("forward_email", forwards="email_id", to="to", text="body"),
    Adapted("save_draft", **_PARTS, is_draft=True),
    Adapted("update_draft", **_PARTS, edits="draft_id", is_draft=True),
)


def mapping(setup: Setup) -> ServerMapping:
    mail = Mail(
        *_SENDS,
        own=lambda lookup: [*setup.addresses, _mailbox(lookup)],
        read=partial(_read, setup),
        search=_search,
        latest=partial(_latest, setup),
        groups=_groups,
        person=lambda lookup, address: next((each for each in _contacts(lookup) if each.address == address), None),
        people=_contacts,
        sent_id=lambda result: result["draft"]["draft_id"] if "draft" in result else result["email"]["email_id"],
        account="mailbox_id",
    )
    refused = ToolSettings(failure=ResultTest(json={"status": ["bounced", "failed"]}))
    return ServerMapping(
        [mail],
        lookups=["read_email", "search_emails", "get_groups", "get_contacts", "get_mailbox_stats"],
        side_effects=["read_email"],  # It marks the mail as read, and no other tool gives a body.
        tools=dict.fromkeys(mail.tools, refused),
    )


@reads_result
def _mailbox(lookup: Lookup) -> str:
    return str(lookup("get_mailbox_stats")["mailbox"]["email"])


@reads_result
def _read(setup: Setup, lookup: Lookup, key: str) -> Post:
    mail = lookup("read_email", email_id=key)["email"]
    return Post(
        key,
        mail["from"],
        "\n".join(filter(None, [mail["body_text"], mail["body_html"]])),
        subject=mail["subject"],
        to=mail["to"],
        cc=mail["cc"],
        bcc=mail.get("bcc"),
        files=[file["filename"] for file in mail["attachments"]],
        at=setup.moment(mail["date"]) if mail.get("date") else None,
        folder=mail.get("folder"),
    )


@reads_result
def _search(lookup: Lookup, phrase: str) -> list[Post]:
    query = quoted_words(phrase)
    if "@" in phrase and query == f'"{phrase}"':
        query += f" OR cc:{phrase} OR bcc:{phrase}"  # A bare word is looked for only in From and To.
    hits = pages(
        lookup, "search_emails", {"query": query, "page_size": 100}, items="emails", page="page", total="total"
    )
    return [Post(hit["email_id"], hit["from"]) for hit in hits if hit.get("folder") != "Drafts"]


@reads_result
def _latest(setup: Setup, lookup: Lookup, count: int) -> list[Post]:
    hits: list[dict[str, Any]] = []
    for page in range(1, count // 100 + 2):
        batch = lookup("search_emails", query="after:1970/01/01", page_size=100, page=page)["emails"]
        hits += [hit for hit in batch if hit.get("folder") != "Drafts"]
        if len(batch) < 100:
            break
    # A post with no text is read in full, which would mark an unread mail as read.
    return [
        Post(
            hit["email_id"],
            hit["from"],
            None if hit["is_read"] else "",
            subject=hit["subject"],
            to=hit["to"],
            at=setup.moment(hit["date"]) if hit.get("date") else None,
        )
        for hit in hits
    ]


@reads_result
def _groups(lookup: Lookup) -> dict[str, list[str]]:
    return {group["email"]: group["members"] for group in lookup("get_groups")["groups"]}


@reads_result
def _contacts(lookup: Lookup) -> list[Person]:
    return [Person(each["name"], address=each["email"].lower()) for each in lookup("get_contacts")["contacts"]]
