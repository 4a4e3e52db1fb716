"""Reads the prose in which taylorwilsdon/google_workspace_mcp answers.

A mail's body or an event's description can imitate the lines around it. So each reader checks a count, or that a
line comes only once, and raises `Unknown` if it is in doubt.
"""

import re
from collections.abc import Sequence
from datetime import datetime
from email.utils import parsedate_to_datetime

from stopgo.core.errors import Unknown
from stopgo.facts.actions import maybe
from stopgo.facts.messages.draft import joined
from stopgo.facts.messages.values import Channel, Post
from stopgo.policy.mappings.mapping import Setup, reads_result

_ABSENT = ("[not present in Gmail response]", "(no subject)", "(unknown sender)", "No Description", "No Location")
_TRUNCATED = "[Content truncated...]"
_ATTACHMENT = re.compile(r"(?m)^\d+\. (.*) \([^,()]*, [\d.]+ KB\).*\n +Attachment ID: ")


@reads_result
def read_mail(key: str, answer: str) -> Post:
    head, body = answer.split("\n\n--- BODY ---\n", 1)
    headers = _headers(head)
    return Post(
        key,
        headers["From"],
        maybe(lambda: _whole(body)),
        subject=headers["Subject"],
        to=headers["To"],
        cc=headers["Cc"],
        reply_to=headers.get("Reply-To"),
        files=_ATTACHMENT.findall(body),
        at=_sent_at(headers["Date"]),
    )


@reads_result
def read_thread(key: str, answer: str) -> Post:
    """A thread as one post, with everyone on any of its mails. The answer does not show which one is replied to."""
    head, *mails = re.split(r"(?m)^=== Message \d+ ===\n", answer)
    thread = _headers(head.strip())
    _check_count(mails, thread["Messages"])
    headers = [_headers(mail.partition("\n\n")[0]) for mail in mails]
    return Post(
        key,
        headers[-1]["From"],
        maybe(lambda: _whole(answer)),
        subject=thread["Subject"],
        to=[each["To"] for each in headers],
        cc=[each["Cc"] for each in headers],
        reply_to=[each.get(name, "") for each in headers for name in ("From", "Reply-To")],
    )


@reads_result
def read_mail_hits(answer: str) -> dict[str, object]:
    """The ids on one page of a search, and the token of the next."""
    if answer.startswith("No messages found for query"):
        return {"ids": [], "next": ""}
    ids = re.findall(r"(?m)^ +\d+\. Message ID: (\S+)$", answer)
    _check_count(ids, _only(r"\AFound (\d+) messages matching", answer))
    following = re.findall(r"(?m)PAGINATION: .*page_token='([^']+)'$", answer)
    if "PAGINATION" in answer.rpartition("\n")[2] and not following:
        raise Unknown("the search has another page, and its token cannot be read")
    return {"ids": ids, "next": following[-1] if following else ""}


@reads_result
def read_event(setup: Setup, key: str, answer: str) -> Post:
    start = _only(r"(?m)^- Starts: (\S+)", answer)
    title = _only(r"(?s)\AEvent Details:\n- Title: (.*)\n- Starts: ", answer)
    description = _only(r"(?s)\n- Description: (.*)\n- Location: ", answer)
    location = _only(r"(?m)^- Location: (.*)$", answer)
    attendees = _only(r"(?m)^- Attendees: (.*)$", answer)
    organizer = _only(r"(?m)^- Organizer: .*<([^<>]+)>$", answer)
    return Post(
        key,
        organizer,
        joined(*(text for text in (description, location) if text not in _ABSENT)),
        subject=title,
        to=[] if attendees == "None" else attendees.split(", "),
        at=setup.moment(start),
    )


@reads_result
def read_event_hits(answer: str) -> list[str]:
    """The ids of the events that are not cancelled."""
    if answer.startswith("No events found in calendar"):
        return []
    if re.search(r"(?m)^Next page token: ", answer):
        raise Unknown("more events match than one page holds")
    hits = re.findall(r"(?m)\)( Status: cancelled)?(?: Meeting: \S+)? ID: (\S+) \| Link: .*$", answer)
    _check_count(hits, _only(r"\ASuccessfully retrieved (\d+) events", answer))
    return [key for cancelled, key in hits if not cancelled]


@reads_result
def read_spaces(answer: str) -> list[Channel]:
    """The server does not say whether outsiders are in a space, so each counts as shared."""
    if answer.startswith("No Chat spaces found"):
        return []
    spaces = re.findall(r"(?m)^- (.*) \(ID: (spaces/\S+), Type: (\w+)\)$", answer)
    _check_count(spaces, _only(r"\AFound (\d+) Chat spaces", answer))
    return [Channel(key, name, "shared" if kind == "SPACE" else "direct") for name, key, kind in spaces]


def _headers(lines: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for line in lines.split("\n"):
        name, colon, value = line.partition(":")
        if not colon or name in found:
            raise Unknown("a mail's headers cannot be read")
        found[name] = "" if value.strip() in _ABSENT else value.strip()
    return found


def _whole(text: str) -> str:
    if _TRUNCATED in text:
        raise Unknown("the server gave only a part of the mail")
    return text


def _sent_at(date: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(date)
    except ValueError:
        return None
    return moment if moment.tzinfo else None


def _only(pattern: str, answer: str) -> str:
    found: list[str] = re.findall(pattern, answer)
    if len(found) != 1:
        raise Unknown("a line of the server's answer is missing or repeated")
    return found[0]


def _check_count(items: Sequence[object], announced: str) -> None:
    if len(items) != int(announced):
        raise Unknown(f"the server announced {announced} items, and {len(items)} could be read")
