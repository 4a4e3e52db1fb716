"""Who a mail goes to, and what they will read."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime

from stopgo.core.errors import Unclear, Unknown
from stopgo.facts.actions import maybe
from stopgo.facts.choice import one
from stopgo.facts.messages.draft import Draft, joined, words_in
from stopgo.facts.messages.service import Directory, Latest, Own, People, Read, Search, SentId, Service
from stopgo.facts.messages.values import Lookup, Message, Person, Post, Sends
from stopgo.facts.world import World
from stopgo.parsers.addresses import addresses, domains

Groups = Callable[[Lookup], Mapping[str, Iterable[str]]]
_ANSWERS = re.compile(r"(?i)^(?:\s*(?:re|aw|sv|fwd?)\s*:)+")
_NOT_RECIPIENTS = {"from", "sender", "reply", "references", "thread"}
"""Words in the names of a mail's other headers that hold an address, or an id that is spelt like one."""


class Mail(Service):
    """Connects a mail server's tools to `Message`."""

    medium = "mail"
    _UNSUPPORTED = ("channel",)

    def __init__(
        self,
        *tools: Sends,
        own: Own,
        read: Read | None = None,
        search: Search | None = None,
        groups: Groups | None = None,
        person: Directory | None = None,
        sent_id: SentId | None = None,
        account: str | None = None,
        people: People | None = None,
        latest: Latest | None = None,
    ) -> None:
        super().__init__(tools, own, read, search, person, sent_id, account, people, latest)
        self._groups = groups

    def author(self, world: World, post: Post) -> Person:
        """The sender. For one who is in no directory, only the address, since anyone can choose a display name."""
        address = self._identity(post.author)
        listed = self._person(self._lookup(world), address) if self._person else None
        return listed or Person(address=address)

    def _threads(self, world: World, phrase: str) -> Iterable[list[Post]]:
        """Not every server gives a thread's id, so a thread is the mails with one subject."""
        hits = self.posts(world, phrase, by_agent=None)
        yield from ([hit] for hit in hits if not _topic_of(hit))
        for topic in dict.fromkeys(filter(None, map(_topic_of, hits))):
            found = {mail.id: mail for mail in (*hits, *self.posts(world, topic, by_agent=None))}
            mails = (mail for mail in found.values() if _topic_of(mail) == topic)
            yield sorted(mails, key=lambda mail: mail.at or datetime.min.replace(tzinfo=UTC))

    def _identity(self, author: str) -> str:
        return one(addresses(author), "sender")

    def _resolve(self, draft: Draft, lookup: Lookup) -> Message:
        def posts(*parts: str) -> list[Post]:
            return self._referred(draft, lookup, *parts)

        to, cc, bcc = (self._addressed(draft, lookup, field) for field in ("to", "cc", "bcc"))
        recipients = maybe(lambda: self._recipients(draft, lookup, to | cc | bcc))
        subject = maybe(
            lambda: (
                joined(*draft.values("subject"))
                or joined(*(post.subject for post in posts("replies_to", "forwards", "edits")))
            )
        )
        # A reply quotes the mail. That discloses something only if the agent adds a recipient.
        adds = any(draft.values(field) for field in ("to", "cc", "bcc")) or _unmapped_addresses(draft)
        quotes = ["replies_to"] if adds else []
        carried = maybe(lambda: posts("forwards", "edits", *quotes))
        written = maybe(lambda: joined(draft.body, *draft.details(lookup)))
        return Message(
            medium="mail",
            to=to,
            cc=cc,
            bcc=bcc,
            recipients=recipients,
            domains=maybe(lambda: domains(list(recipients))),
            channel="",
            visibility="direct",
            subject=subject,
            body=draft.body,
            text=maybe(lambda: joined(subject, written, *(joined(post.subject, post.text) for post in carried))),
            files=maybe(lambda: draft.files.union(*(post.files for post in posts("forwards", "edits")))),
        )

    def _recipients(self, draft: Draft, lookup: Lookup, addressed: set[str]) -> set[str]:
        if others := _unmapped_addresses(draft):
            addressed = addressed | (others - self._accounts(lookup))
        # An empty set would pass every list of allowed recipients.
        if not addressed and (draft.unmapped or draft.values("edits")):
            raise Unknown("the mapping finds no recipient, and the server may")
        return self._with_members(lookup, addressed)

    def _addressed(self, draft: Draft, lookup: Lookup, field: str) -> set[str]:
        def resolve() -> set[str]:
            found = addresses(draft.values(field))
            for post in self._referred(draft, lookup, "edits"):
                found |= addresses(getattr(post, field))
            if field == "to" or (field == "cc" and draft.to_all):
                for post in self._referred(draft, lookup, "replies_to"):
                    found |= self._answered(lookup, post, field, draft.to_all)
            return found

        return maybe(resolve)

    def _answered(self, lookup: Lookup, post: Post, field: str, to_all: bool) -> set[str]:
        """Who a reply goes to. Servers differ on Reply-To and on replies to one's own mail, so count every choice."""
        if to_all and post.to is None and post.cc is None:
            raise Unknown(f"`read` gives no recipients for the message `{post.id}`")
        if field == "cc":
            return addresses(post.cc) - self._accounts(lookup)
        if not (found := addresses(post.author, post.reply_to)):
            raise Unknown(f"the message `{post.id}` has no sender")
        if to_all or self._is_own(lookup, post):
            found |= addresses(post.to) - self._accounts(lookup)
        return found

    def _with_members(self, lookup: Lookup, addressed: set[str]) -> set[str]:
        listed = self._groups(lookup) if self._groups and addressed else {}
        groups = {self._identity(group): members for group, members in listed.items()}
        found = set(addressed)
        waiting = list(addressed)
        while waiting:
            members = addresses(groups.get(waiting.pop())) - found
            found |= members
            waiting += members
        return found


def _topic_of(mail: Post) -> str:
    topic = " ".join(_ANSWERS.sub("", mail.subject).lower().split())
    return topic if any(map(str.isalnum, topic)) else ""


def _unmapped_addresses(draft: Draft) -> set[str]:
    """The addresses of arguments that the mapping does not name, such as a forgotten `bcc`."""
    found: set[str] = set()
    for name, texts in draft.unmapped.items():
        words = words_in(name)
        if words & _NOT_RECIPIENTS or words == {"message", "id"}:
            continue
        for text in (text for text in texts if "@" in text):
            try:
                found |= addresses(text)
            except Unclear:
                if len(text.split()) == 1 or words & {"to", "cc", "bcc", "recipient", "recipients"}:
                    raise  # Anything else is a sentence that mentions an address.
    return found
