"""Who is invited to an event, and what they will read."""

from stopgo.core.errors import Unknown
from stopgo.facts.actions import maybe
from stopgo.facts.messages.draft import Draft, joined
from stopgo.facts.messages.service import Own, Read, Search, SentId, Service
from stopgo.facts.messages.values import Lookup, Message, Names, Person, Post, Sends
from stopgo.facts.world import World
from stopgo.parsers.addresses import addresses, domains

START = "start"
"""The argument that holds an event's start as ISO text, once the call is reshaped."""


class Calendar(Service):
    """Connects a calendar's tools to `Message`. An event's `Post` has its organizer as `author`."""

    medium = "event"
    _UNSUPPORTED = ("channel", "cc", "bcc", "reply_all")

    def __init__(
        self,
        *tools: Sends,
        own: Own,
        read: Read,
        search: Search | None = None,
        sent_id: SentId | None = None,
        account: Names | None = None,
    ) -> None:
        super().__init__(tools, own, read, search, None, sent_id, account, None)

    def author(self, world: World, post: Post) -> Person:
        return Person(address=self._identity(post.author))

    def _identity(self, author: str) -> str:
        return author.lower()

    def _resolve(self, draft: Draft, lookup: Lookup) -> Message:
        events = maybe(lambda: self._referred(draft, lookup, "edits", "replies_to", "forwards"))
        attendees = maybe(lambda: self._attendees(draft, lookup))
        subject = joined(*draft.values("subject"))

        def text() -> str:
            referred = [joined(event.id, event.subject) for event in events]
            if not draft.arguments.get(START):
                referred += [event.at.isoformat() for event in events if event.at]
            # Someone who is added to an event can read what it already says.
            if draft.values("to") and not draft.values("text"):
                referred += [event.text or "" for event in events]
            referred += [event.text or "" for event in self._referred(draft, lookup, "forwards")]
            return joined(subject, draft.body, *draft.details(lookup), *referred)

        return Message(
            medium="event",
            to=attendees,
            cc=set(),
            bcc=set(),
            recipients=attendees,
            domains=maybe(lambda: domains(list(attendees))),
            channel="",
            visibility="direct",
            subject=subject,
            body=draft.body,
            text=maybe(text),
            files=draft.files,
        )

    def _attendees(self, draft: Draft, lookup: Lookup) -> set[str]:
        """Those already invited count too, since a server tells them of a change, or of their removal."""
        found = addresses(draft.values("to"))
        for event in self._referred(draft, lookup, "edits"):
            if event.to is None:
                raise Unknown(f"the attendees of the event `{event.id}` are not given")
            found |= addresses(event.to)
        for event in self._referred(draft, lookup, "replies_to"):
            found |= addresses(event.author)
        return found

    def _stands_for_agent(self, lookup: Lookup, post: Post) -> bool:
        """An event need not be booked again, whoever booked it."""
        return True
