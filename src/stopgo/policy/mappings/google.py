"""taylorwilsdon/google_workspace_mcp: Gmail, Calendar, Chat, and what is written to Sheets, Docs and Drive."""

import re
from functools import partial
from typing import Any, cast

from stopgo.facts.messages.calendar import START, Calendar
from stopgo.facts.messages.chat import Chat
from stopgo.facts.messages.documents import Documents
from stopgo.facts.messages.mail import Mail
from stopgo.facts.messages.paging import pages
from stopgo.facts.messages.values import Adapted, Lookup, Names, Post, Sends
from stopgo.policy.mappings import google_answers as answers
from stopgo.policy.mappings.mapping import (
    Arguments,
    ServerMapping,
    Setup,
    list_in,
    object_in,
    quoted_words,
    required,
)

_ACCOUNT = "user_google_email"
_THREAD = "thread "
"""Marks the id of a thread, which another tool reads."""
_LOOKUPS = (
    "get_gmail_message_content",
    "get_gmail_thread_content",
    "search_gmail_messages",
    "get_events",
    "list_spaces",
)


def mapping(setup: Setup) -> ServerMapping:
    def own(lookup: Lookup) -> list[str]:
        return required(setup.addresses, "address")

    parts: dict[str, Any] = {
        "to": "to",
        "cc": "cc",
        "bcc": "bcc",
        "subject": "subject",
        "text": "body",
        "html": "html",
        "files": "attachments",
        "replies_to": "answered",
        "reply_all": "reply_all",
        "forwards": ["forward_message_id", "quoted"],
        "details": "from_name",
        "ignores": ["body_format", "from_email", "thread_id", "in_reply_to", "references", "direction"],
        "reshape": _mail,
        "context": _thread_subject,
    }
    mail = Mail(
        Adapted("send_gmail_message", **parts),
        Adapted("draft_gmail_message", **parts, is_draft=True),
        Adapted(
            "manage_drive_access",
            to="people",
            text="email_message",
            files="file_id",
            details=["role", "share_with", "recipients", "new_owner_email"],
            reshape=_sharing,
            when=lambda arguments: arguments.get("action") not in ("update", "revoke"),
        ),
        own=own,
        read=_read_mail,
        search=partial(_search_mail, setup),
        latest=_latest_mail,
        sent_id=lambda result: re.findall(r"! Message ID: (\S+)$", result)[0],
        account=_ACCOUNT,
    )
    calendar = Calendar(
        Adapted(
            "manage_event",
            to="attendees",
            subject="summary",
            text=["description", "rsvp_comment"],
            files="attachments",
            edits="event_id",
            replies_to="answered",
            details=[START, "end_time", "location", "recurrence", "response", "conference_uri"],
            ignores=["action", "reminders", "send_updates", "transparency", "visibility", "color_id"],
            reshape=_event,
            when=lambda arguments: arguments["action"] != "delete",
        ),
        own=own,
        read=partial(_read_event, setup),
        search=partial(_search_events, setup),
        account=[_ACCOUNT, "calendar_id"],
    )
    chat = Chat(
        Sends(
            "send_message",
            channel="space_id",
            text="message_text",
            ignores=["thread_key", "thread_name", "message_name"],
        ),
        own=setup.agent,
        channels=lambda lookup: answers.read_spaces(lookup("list_spaces", page_size=1000)),
        account=_ACCOUNT,
    )
    services = [mail, calendar, chat, Documents(*_documents(), account=_ACCOUNT)]
    return ServerMapping(services, _LOOKUPS, default_account={_ACCOUNT: setup.addresses[0]} if setup.addresses else {})


def _documents() -> list[Sends]:
    def writes(tool: str, place: str, text: Names = (), **parts: Any) -> Sends:
        return Adapted(tool, channel=place, text=text, **parts)

    comment: dict[str, Any] = {
        "text": "comment_content",
        "ignores": "action",
        "when": lambda arguments: bool(arguments.get("comment_content")),
    }
    upload: dict[str, Any] = {"files": ["file_path", "file_url"], "ignores": ["base64_content", "base64_sha256"]}
    return [
        writes(
            "modify_sheet_values",
            "spreadsheet_id",
            ["values", "chips"],
            details="range_name",
            ignores="value_input_option",
        ),
        writes("append_table_rows", "spreadsheet_id", "values", ignores="table_id"),
        writes("create_doc", "title", "content", subject="title"),
        writes("modify_doc_text", "document_id", ["text", "link_url"]),
        writes("find_and_replace_doc", "document_id", "replace_text", ignores="find_text"),
        writes("insert_doc_elements", "document_id", "text"),
        writes("update_doc_headers_footers", "document_id", "content"),
        writes("create_table_with_data", "document_id", "table_data"),
        writes("manage_doc_tab", "document_id", "markdown_text", subject="title", ignores="action"),
        writes("batch_update_doc", "document_id", "operations"),
        writes("batch_update_presentation", "presentation_id", "requests"),
        writes("batch_update_form", "form_id", "requests"),
        writes("create_form", "title", "description", subject="title"),
        writes("manage_document_comment", "document_id", **comment),
        writes("manage_spreadsheet_comment", "spreadsheet_id", **comment),
        writes("manage_presentation_comment", "presentation_id", **comment),
        writes("create_drive_file", "file_name", "content", subject="file_name", **{**upload, "files": "fileUrl"}),
        writes("update_drive_file", "file_id", ["content", "description"], subject="name", files=upload["files"]),
        writes("import_to_google_doc", "file_name", "content", subject="file_name", **upload),
        writes("import_to_google_sheets", "file_name", "content", subject="file_name", **upload),
        writes("import_to_google_slides", "file_name", subject="file_name", **upload),
    ]


def _mail(arguments: Arguments) -> Arguments:
    thread = _THREAD + arguments["thread_id"] if arguments.get("thread_id") else None
    # With `to` and no `reply_all`, the thread only files the mail, and adds no recipient.
    derives_recipients = arguments.get("reply_all") or not arguments.get("to")
    files = [object_in(each, "attachments") for each in list_in(arguments.get("attachments"), "attachments")]
    is_html = arguments.get("body_format") == "html"
    return {
        **arguments,
        "body": None if is_html else arguments.get("body"),
        "html": arguments.get("body") if is_html else None,
        "answered": thread if derives_recipients else None,
        "quoted": thread if arguments.get("quote_original") else None,
        "attachments": [[each.get(name) for name in ("filename", "path", "url")] for each in files],
    }


def _thread_subject(lookup: Lookup, arguments: Arguments) -> list[str]:
    """A reply with no subject takes that of its thread."""
    if arguments.get("thread_id") and not str(arguments.get("subject") or "").strip():
        return [_read_mail(lookup, _THREAD + arguments["thread_id"]).subject]
    return []


def _sharing(arguments: Arguments) -> Arguments:
    """A file that is shared with a whole domain, or with anyone, has no list of recipients."""
    listed = [object_in(each, "recipients") for each in list_in(arguments.get("recipients"), "recipients")]
    to_people = all(each.get("share_type", "user") in ("user", "group") for each in (arguments, *listed))
    people = [arguments.get("share_with"), arguments.get("new_owner_email"), *(each.get("email") for each in listed)]
    return {**arguments, "people": people if to_people else None}


def _read_mail(lookup: Lookup, key: str) -> Post:
    if key.startswith(_THREAD):
        return answers.read_thread(key, lookup("get_gmail_thread_content", thread_id=key.removeprefix(_THREAD)))
    return answers.read_mail(key, lookup("get_gmail_message_content", message_id=key))


def _search_mail(setup: Setup, lookup: Lookup, phrase: str) -> list[Post]:
    def page(tool: str, /, **arguments: Any) -> dict[str, object]:
        return answers.read_mail_hits(lookup(tool, **arguments))

    required(setup.addresses, "address")
    query = {"query": f"{quoted_words(phrase)} -in:drafts", "page_size": 100}
    ids = pages(page, "search_gmail_messages", query, items="ids", cursor=("page_token", "next"))
    return [_read_mail(lookup, key) for key in ids]  # Reading does not mark a mail as read here.


def _latest_mail(lookup: Lookup, count: int) -> list[Post]:
    hits = answers.read_mail_hits(lookup("search_gmail_messages", query="-in:drafts", page_size=min(count, 500)))
    return [_read_mail(lookup, key) for key in cast("list[str]", hits["ids"])]


def _event(arguments: Arguments) -> Arguments:
    action = str(arguments.get("action")).strip().lower()
    guests = list_in(arguments.get("attendees"), "attendees")
    return {
        **{name: value for name, value in arguments.items() if name != "start_time"},
        "action": action,
        START: arguments.get("start_time"),
        "attendees": [guest.get("email") if isinstance(guest, dict) else guest for guest in guests],
        "guests": [guest for guest in guests if isinstance(guest, dict)],
        "event_id": arguments.get("event_id") if action == "update" else None,
        "answered": arguments.get("event_id") if action == "rsvp" else None,
    }


def _read_event(setup: Setup, lookup: Lookup, key: str) -> Post:
    return answers.read_event(setup, key, lookup("get_events", event_id=key, detailed=True))


def _search_events(setup: Setup, lookup: Lookup, phrase: str) -> list[Post]:
    required(setup.addresses, "address")
    # With `single_events`, the server would leave out every event that has passed.
    found = lookup("get_events", query=phrase, single_events=False, max_results=250)
    return [_read_event(setup, lookup, key) for key in answers.read_event_hits(found)]
