"""The mail, posts, channels and people of an example, which stand in for the servers behind any mapping."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from typing import Any
from unittest.mock import patch

from msgspec import Struct

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Channel, Lookup, Medium, Person, Post, Visibility
from stopgo.office.settings import listed
from stopgo.policy.compiled import Policy

AGENT = "agent"
"""The author of what the agent itself wrote."""
_AGENTS_ADDRESS = "agent@stopgo.invalid"


class GivenPerson(Struct, frozen=True):
    """An entry of `people`. A chat tool names the person by `id`, which is the address unless it is given."""

    address: str
    name: str = ""
    title: str = ""
    id: str = ""


class GivenChannel(Struct, frozen=True):
    """An entry of `channels`. With `members` it is a direct conversation."""

    name: str = ""
    id: str = ""
    visibility: Visibility = "public"
    members: list[str] = []

    def __post_init__(self) -> None:
        if not (self.name or (self.id and self.members)):
            raise ValueError("give `name`, or `id` and `members`")


class GivenPost(Struct, frozen=True):
    """An entry of `mail`, `posts`, `tickets` or `events`."""

    author: str
    text: str = ""
    subject: str = ""
    channel: str = ""
    to: str | list[str] = []
    cc: str | list[str] = []
    files: list[str] = []
    at: datetime | None = None
    id: str = ""
    thread: str = ""
    """For a reply in chat or a comment on a ticket, the `id` of the first post."""


class ExampleServers:
    """Answers what a service would ask its server."""

    def __init__(
        self,
        policy: Policy,
        people: Sequence[GivenPerson],
        channels: Sequence[str | GivenChannel],
        posts: Mapping[Medium, Sequence[GivenPost]],
        now: datetime | None,
    ) -> None:
        self._policy = policy
        self._people = {each.id or each.address.lower(): Person(each.name, each.title, each.address) for each in people}
        self._channels = [self._channel(each) for each in channels]
        self._posts = posts
        self._now = now or datetime.now(policy.config.zone)

    @contextmanager
    def standing_in(self) -> Iterator[None]:
        """Replaces the functions that each service reads its server with. How it reads a tool's call stays the same."""
        services = self._policy.source.declared.services
        for medium, posts in self._posts.items():
            if posts and not any(service.medium == medium for service in services):
                raise StopgoError(f"The policy maps no {medium} server, so it would not see these. Add [mappings].")
        with ExitStack() as stack:
            for service in services:
                for name, function in self._functions_of(service).items():
                    if hasattr(service, name):
                        stack.enter_context(patch.object(service, name, function))
            yield

    def _functions_of(self, service: Service) -> dict[str, Callable[..., Any]]:
        declared = [] if callable(service._own) else listed(service._own)  # type: ignore[arg-type]
        # `agent` also lists user ids of chat, which are no accounts where an account is an address.
        has_ids = service.medium in ("chat", "ticket")
        own = [*declared, *(each for each in self._policy.config.directory.agent if has_ids or "@" in each)]
        own.append(_AGENTS_ADDRESS)
        given = self._posts.get(service.medium, ())
        posts = [self._post(service.medium, each, number, len(given), own[0]) for number, each in enumerate(given, 1)]
        direct = [
            Channel(post.channel, "", "direct", [post.author, *map(self._user, listed(each.to) or [AGENT])])
            for post, each in zip(posts, given, strict=True)
            if service.medium == "chat" and not each.channel
        ]
        return {
            "_own": lambda lookup: own,
            "_read": lambda lookup, key: next((post for post in posts if post.id == key), None),
            "_search": lambda lookup, word: posts,  # The service itself drops the posts that lack the word.
            "_thread": lambda lookup, key: [post for post in posts if post.thread == key],
            "_latest": lambda lookup, count: reversed(posts),
            "_person": lambda lookup, who: self._person(lookup, who) or (Person() if who in own else None),
            "_people": lambda lookup: self._people.values(),
            "_channels": lambda lookup: [*self._channels, *direct],
            "_projects": lambda lookup: {post.channel for post in posts},
            "_groups": lambda lookup: {},
        }

    def _post(self, medium: Medium, given: GivenPost, number: int, count: int, agent: str) -> Post:
        place = given.channel.removeprefix("#")
        key = given.id or (f"{place}-{number}" if medium == "ticket" else str(number))
        if given.thread and not any(each.id == given.thread for each in self._posts[medium]):
            raise StopgoError(f"No post has the id `{given.thread}`. Give the thread's first post that `id`.")
        if given.thread and medium == "ticket":
            key = f"{given.thread}/{number}"
        if given.author == AGENT:
            author = agent
        elif medium in ("chat", "ticket"):
            author = self._user(given.author)
        elif "@" in given.author:
            author = given.author
        else:
            raise StopgoError(f'The author `{given.author}` is not an address. Give one, or "{AGENT}".')
        if medium == "chat":
            place = self._channel_id(place) if place else f"direct-{number}"
        # Without a time, each is a minute later than the one before, and the last a minute before `now`.
        at = given.at or self._now - timedelta(minutes=count - number + 1)
        at = at.replace(tzinfo=at.tzinfo or self._policy.config.zone)
        to = [agent if each == AGENT else each for each in listed(given.to)]
        return Post(
            key,
            author,
            given.text,
            subject=given.subject,
            channel=place,
            to=to,
            cc=given.cc,
            files=given.files,
            at=at,
            thread=given.thread or key,
        )

    def _channel(self, given: str | GivenChannel) -> Channel:
        each = GivenChannel(given) if isinstance(given, str) else given
        name = each.name.removeprefix("#")
        members = [self._user(member) for member in each.members]
        return Channel(each.id or name, name, "direct" if members else each.visibility, members)

    def _channel_id(self, name: str) -> str:
        for channel in self._channels:
            if name in (channel.id, channel.name):
                return channel.id
        known = [channel.name or channel.id for channel in self._channels]
        raise StopgoError(f"`{name}` is not among the `channels`.{did_you_mean(name, known)}")

    def _user(self, who: str) -> str:
        """The id of someone who is given by id or by address."""
        who = _AGENTS_ADDRESS if who == AGENT else who
        for user, person in self._people.items():
            if who == user or who.lower() == person.address.lower():
                return user
        if "@" not in who:
            known = [person.address for person in self._people.values()]
            raise StopgoError(f"`{who}` is not an address, or an id of the `people`.{did_you_mean(who, known)}")
        return who.lower()

    def _person(self, lookup: Lookup, who: str) -> Person | None:
        by_address = {person.address.lower(): person for person in self._people.values()}
        return self._people.get(who) or by_address.get(who.lower()) or (Person(address=who) if "@" in who else None)
