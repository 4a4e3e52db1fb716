"""Where a chat message goes, and who can read it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import get_args

from stopgo.core.errors import Unclear, Unknown
from stopgo.facts.actions import maybe
from stopgo.facts.choice import one
from stopgo.facts.messages.draft import Draft, joined, words_in
from stopgo.facts.messages.service import Directory, Latest, Own, People, Read, Search, SentId, Service
from stopgo.facts.messages.values import Channel, Lookup, Message, Post, Sends, Visibility
from stopgo.facts.world import World
from stopgo.parsers.addresses import domains

Channels = Callable[[Lookup], Iterable[Channel]]
Thread = Callable[[Lookup, str], Iterable[Post]]
_PLACE_WORDS = {"channel", "channels", "conversation", "room", "to", "recipient", "recipients", "users"}


class Chat(Service):
    """Connects a chat server's tools to `Message`."""

    medium = "chat"
    _UNSUPPORTED = ("cc", "bcc", "reply_all")

    def __init__(
        self,
        *tools: Sends,
        own: Own,
        channels: Channels,
        read: Read | None = None,
        search: Search | None = None,
        person: Directory | None = None,
        sent_id: SentId | None = None,
        account: str | None = None,
        people: People | None = None,
        latest: Latest | None = None,
        thread: Thread | None = None,
    ) -> None:
        super().__init__(tools, own, read, search, person, sent_id, account, people, latest)
        self._channels = channels
        self._thread = thread

    @property
    def has_threads(self) -> bool:
        return self.has_search and self._thread is not None

    def channels(self, world: World) -> list[Channel]:
        return list(self._channels(self._lookup(world)))

    def _threads(self, world: World, phrase: str) -> Iterable[list[Post]]:
        if self._thread is None:
            raise Unknown("the chat server's mapping cannot read a thread")
        hits = self.posts(world, phrase, by_agent=None)
        yield from ([hit] for hit in hits if not hit.thread)
        for key, hit in {hit.thread: hit for hit in hits if hit.thread}.items():
            yield [replace(post, channel=hit.channel, to=hit.to) for post in self._thread(self._lookup(world), key)]

    def _placed(self, lookup: Lookup, post: Post) -> Post:
        if not post.channel:
            return super()._placed(lookup, post)
        place = next((channel for channel in self._channels(lookup) if channel.id == post.channel), None)
        if place is not None and place.visibility == "direct":
            return replace(post, channel="", to=sorted(self._addresses(lookup, set(place.members) - {post.author})))
        name = place.name if place else post.channel.removeprefix("#")
        return replace(post, channel=name, to=[f"#{name}"])

    def _resolve(self, draft: Draft, lookup: Lookup) -> Message:
        place = maybe(lambda: self._only_place(draft, lookup))
        recipients = maybe(lambda: self._readers(lookup, place))
        subject = joined(*draft.values("subject"))
        # An edit replaces the text, so only a forward carries any along.
        carried = maybe(lambda: self._referred(draft, lookup, "forwards"))
        return Message(
            medium="chat",
            to=recipients,
            cc=set(),
            bcc=set(),
            recipients=recipients,
            domains=maybe(lambda: _domains(place, recipients)),
            channel=maybe(lambda: "" if place.visibility == "direct" else place.name),
            visibility=maybe(lambda: place.visibility),
            subject=subject,
            body=draft.body,
            text=maybe(lambda: joined(subject, draft.body, *draft.details(lookup), *(post.text for post in carried))),
            files=maybe(lambda: {*draft.files, *(name for post in carried for name in post.files)}),
        )

    def _only_place(self, draft: Draft, lookup: Lookup) -> Channel:
        place = self._place(draft, lookup)
        for name, texts in draft.unmapped.items():
            elsewhere = {text.removeprefix("#") for text in texts} - {place.id, place.name, *place.members}
            words = words_in(name) - {"id", "ids", "name", "names"}
            if elsewhere and words and words <= _PLACE_WORDS:
                raise Unknown(f"`{name}` may send it elsewhere too, and the mapping does not name that argument")
        return place

    def _place(self, draft: Draft, lookup: Lookup) -> Channel:
        named = draft.one("channel")
        users = draft.values("to")
        if named and users:
            raise Unclear("The message names both a channel and people. Give one of the two.")
        if users:
            return Channel("", "", "direct", users)
        if named is None:
            places = {post.channel for post in self._referred(draft, lookup, "replies_to", "edits")} - {""}
            if not places:
                raise Unknown("the message names no channel")
            named = one(places, "channel")
        namesakes = []
        for channel in self._channels(lookup):
            if channel.visibility not in get_args(Visibility):
                raise TypeError(f"A channel's visibility is one of {get_args(Visibility)}.")
            if channel.id == named:
                return channel
            if channel.visibility != "direct" and channel.name.casefold() == named.removeprefix("#").casefold():
                namesakes.append(channel)
        if len(namesakes) != 1:
            raise Unknown(f"{len(namesakes) or 'no'} channels are called `{named}`")
        return namesakes[0]

    def _readers(self, lookup: Lookup, place: Channel) -> set[str]:
        if place.visibility != "direct":
            # The channel is the recipient. An empty set would pass every list of allowed recipients.
            return {f"#{place.name}"}
        if not place.members:
            raise Unknown(f"the members of `{place.id}` are not listed")
        others = set(place.members) - self._accounts(lookup) or set(place.members)
        return self._addresses(lookup, others)

    def _addresses(self, lookup: Lookup, users: set[str]) -> set[str]:
        return {self._someone(lookup, user).address.lower() or f"@{user}" for user in sorted(users)}


def _domains(place: Channel, recipients: set[str]) -> set[str]:
    if place.visibility == "shared":
        raise Unknown(f"`{place.name}` is shared with other organizations")
    if place.visibility != "direct":
        return set()
    if any(name.startswith("@") for name in recipients):
        raise Unknown("a recipient has no address")
    return domains(recipients)
