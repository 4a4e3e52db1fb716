"""The calendar server of the HANDBOOK.md benchmark."""

from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from stopgo.core.errors import Unclear, Unknown
from stopgo.facts.messages.calendar import START, Calendar
from stopgo.facts.messages.draft import joined
from stopgo.facts.messages.values import Adapted, Lookup, Post
from stopgo.policy.config import ResultTest, ToolSettings
from stopgo.policy.mappings.mapping import (
    Arguments,
    ServerMapping,
    Setup,
    list_in,
    object_in,
    quoted_words,
    reads_result,
)

_PARTS: dict[str, Any] = {
    "to": "attendees",
    "subject": "summary",
    "text": "description",
    "details": [START, "end", "location", "recurrence", "guests", "creator", "organizer", "source"],
    "ignores": ["reminders", "transparency", "eventType", "clear_fields"],
}


def mapping(setup: Setup) -> ServerMapping:
    calendar = Calendar(
        Adapted("create_event", reshape=_flattened, **_PARTS),
        Adapted("update_event", edits="eventId", reshape=_flattened, **_PARTS),
        own=["", *setup.addresses],  # An event with no organizer was made from this account.
        read=partial(_read, setup),
        search=partial(_search, setup),
        sent_id=lambda result: result["event"]["id"],
        account=["account_id", "calendar_id"],
    )
    lookups = ["get_event", "search_events"]
    succeeds = ToolSettings(success=ResultTest(json={"status": "success"}))
    tools = dict.fromkeys([*calendar.tools, *lookups, "list_events", "delete_event"], succeeds)
    return ServerMapping([calendar], lookups, reads=["list_events"], tools=tools)


def _flattened(arguments: Arguments) -> Arguments:
    guests = [object_in(guest, "attendees") for guest in list_in(arguments.get("attendees"), "attendees")]
    if not all(guest.get("email") for guest in guests):
        raise Unclear("An attendee has no `email`.")
    times = {name: object_in(arguments.get(name), name) for name in (START, "end")}
    return {
        **arguments,
        **{name: time.get("dateTime") or time.get("date") for name, time in times.items()},
        "attendees": [guest["email"] for guest in guests],
        "guests": [[guest.get("displayName"), guest.get("comment")] for guest in guests],
    }


@reads_result
def _read(setup: Setup, lookup: Lookup, key: str) -> Post:
    return _post(setup, lookup("get_event", eventId=key)["event"])


@reads_result
def _search(setup: Setup, lookup: Lookup, phrase: str) -> list[Post]:
    found = lookup("search_events", query=quoted_words(phrase))
    if found.get("skipped_unparseable"):
        raise Unknown("the calendar skipped events that it could not read")
    return [_post(setup, event) for event in found["events"] if event.get("status") != "cancelled"]


def _post(setup: Setup, event: dict[str, Any]) -> Post:
    start = event["start"]
    if start.get("timeZone"):
        setup = Setup(setup.agent, ZoneInfo(start["timeZone"]))
    organizer = event.get("organizer") or event.get("creator") or {}
    return Post(
        event["id"],
        organizer.get("email") or "",
        joined(event.get("description"), event.get("location")),
        subject=event.get("summary") or "",
        to=[guest["email"] for guest in event.get("attendees") or ()],
        at=setup.moment(start.get("dateTime") or start["date"]),
    )
