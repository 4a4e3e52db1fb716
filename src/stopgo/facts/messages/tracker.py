"""Which project a ticket is in, and what its readers will see."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from stopgo.core.errors import Unknown
from stopgo.facts.actions import maybe
from stopgo.facts.messages.draft import Draft, joined
from stopgo.facts.messages.service import Directory, Own, People, Read, Search, SentId, Service
from stopgo.facts.messages.values import Channel, Lookup, Message, Post, Sends
from stopgo.facts.world import World

TICKET_KEY = re.compile(r"[A-Z][A-Z0-9_]*-[0-9]+")


class Tracker(Service):
    """Connects an issue tracker's tools to `Message`.

    A ticket's `Post` has its key as `id`, and its project's key as `channel`. A comment's `id` is `KEY/ID`.
    """

    medium = "ticket"
    _UNSUPPORTED = ("to", "cc", "bcc", "reply_all", "forwards")

    def __init__(
        self,
        *tools: Sends,
        own: Own,
        read: Read,
        search: Search | None = None,
        projects: Callable[[Lookup], Iterable[str]] | None = None,
        person: Directory | None = None,
        sent_id: SentId | None = None,
        account: str | None = None,
        people: People | None = None,
    ) -> None:
        super().__init__(tools, own, read, search, person, sent_id, account, people)
        self._projects = projects

    def channels(self, world: World) -> list[Channel]:
        keys = self._projects(self._lookup(world)) if self._projects else ()
        return [Channel(key, key, "private") for key in keys]

    def _resolve(self, draft: Draft, lookup: Lookup) -> Message:
        tickets = maybe(lambda: self._referred(draft, lookup, "edits", "replies_to"))
        # A ticket's project is looked up, since a ticket that was moved still answers to its old key.
        projects = maybe(lambda: _projects_of(draft, tickets))
        recipients = maybe(lambda: {f"#{project}" for project in projects})
        subject = joined(*draft.values("subject"))

        def text() -> str:
            referred = (joined(ticket.id, ticket.subject) for ticket in tickets)
            return joined(subject, draft.body, *draft.details(lookup), *referred)

        return Message(
            medium="ticket",
            to=recipients,
            cc=set(),
            bcc=set(),
            recipients=recipients,
            domains=set(),
            channel=maybe(lambda: projects[0]),
            visibility="private",
            subject=subject,
            body=draft.body,
            text=maybe(text),
            files=draft.files,
        )

    def _threads(self, world: World, phrase: str) -> Iterable[list[Post]]:
        """A ticket and its comments. The search gives all the comments of each ticket that it finds."""
        lookup = self._lookup(world)
        tickets: dict[str, list[Post]] = {}
        for hit in self._hits(lookup, phrase):
            tickets.setdefault(hit.id.partition("/")[0], []).append(hit)
        for key, hits in tickets.items():
            posts = [hit if hit.text is not None else self._post(lookup, hit.id) for hit in hits]
            ticket = next((post for post in posts if post.id == key), None) or self._post(lookup, key)
            yield [self._placed(lookup, post) for post in (ticket, *(each for each in posts if each.id != key))]

    def _placed(self, lookup: Lookup, post: Post) -> Post:
        return replace(post, to=[f"#{post.channel}"])

    def _searchable(self, post: Post) -> str:
        return joined(post.id.partition("/")[0], super()._searchable(post))

    def _stands_for_agent(self, lookup: Lookup, post: Post) -> bool:
        """A ticket need not be opened again, whoever opened it. A comment counts only for its author."""
        return "/" not in post.id or self._is_own(lookup, post)


def _projects_of(draft: Draft, tickets: list[Post]) -> list[str]:
    projects = [*(key.strip().upper() for key in draft.values("channel")), *(ticket.channel for ticket in tickets)]
    if not projects or not all(TICKET_KEY.fullmatch(f"{key}-1") for key in projects):
        raise Unknown("the ticket's project is not given by its key")
    return projects
