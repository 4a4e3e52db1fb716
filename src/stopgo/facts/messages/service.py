"""What all services share: a server's sending tools, its search, and which posts are the agent's own."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import Any, ClassVar, Self

from stopgo.core.errors import Unclear, Unknown
from stopgo.core.values import Call, Outcome
from stopgo.facts.declared import declare
from stopgo.facts.messages.draft import Draft, joined
from stopgo.facts.messages.routes import declare_sending
from stopgo.facts.messages.values import Adapted, Channel, Lookup, Medium, Message, Names, Person, Post, Sends
from stopgo.facts.world import PastCall, World
from stopgo.parsers.addresses import addresses
from stopgo.parsers.tokens import mentions

MAX_LATEST = 200
Own = str | Collection[str] | Callable[[Lookup], Iterable[str]]
Read = Callable[[Lookup, str], Post | None]
Search = Callable[[Lookup, str], Iterable[Post]]
Latest = Callable[[Lookup, int], Iterable[Post]]
Directory = Callable[[Lookup, str], Person | None]
People = Callable[[Lookup], Iterable[Person]]
SentId = Callable[[Any], object]


class Service(ABC):
    """The base of `Mail`, `Chat` and the other media. Creating one declares a route for each sending tool."""

    medium: ClassVar[Medium]
    _UNSUPPORTED: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        tools: Sequence[Sends],
        own: Own,
        read: Read | None,
        search: Search | None,
        person: Directory | None,
        sent_id: SentId | None,
        account: Names | None,
        people: People | None,
        latest: Latest | None = None,
    ) -> None:
        self._tools = {sends.tool: sends for sends in tools}
        self._own = own
        self._read = read
        self._search = search
        self._person = person
        self._sent_id = sent_id
        self._account = tuple(_many(account or ()))
        self._people = people
        self._latest = latest
        self.cutoff: datetime | None = None
        """In a backtest: searches leave out what was written at this time or later."""
        self._prefix = ""
        self._default_account: Mapping[str, str] = {}
        kind = type(self).__name__
        if not tools or len(self._tools) < len(tools):
            raise TypeError(f"{kind} needs one `Sends` for each tool that sends.")
        for sends in tools:
            if part := next((part for part in self._UNSUPPORTED if getattr(sends, part)), None):
                raise TypeError(f"{kind} has no `{part}`, which is given for `{sends.tool}`.")
            if read is None and (sends.replies_to or sends.forwards or sends.edits):
                raise TypeError(f"`{sends.tool}` refers to another message, so {kind} needs `read`.")
            declare_sending(self, sends, self._account)
        declare(self)

    def on_server(self, prefix: str, default_account: Mapping[str, str]) -> Self:
        """A copy for a server whose tools have this prefix. Its functions go on asking for tools without it.

        `default_account` has the arguments that pick an account for a lookup, unless a call picks another.
        """
        moved = copy.copy(self)
        moved._prefix = prefix
        moved._default_account = default_account
        moved._tools = {prefix + tool: replace(sends, tool=prefix + tool) for tool, sends in self._tools.items()}
        return moved

    @property
    def tools(self) -> tuple[str, ...]:
        """The tools that send."""
        return tuple(self._tools)

    @property
    def drafts(self) -> frozenset[str]:
        """Those of `tools` that only save a draft."""
        return frozenset(tool for tool, sends in self._tools.items() if isinstance(sends, Adapted) and sends.is_draft)

    @property
    def has_search(self) -> bool:
        return self._search is not None

    @property
    def has_threads(self) -> bool:
        return self.has_search

    @property
    def plain_tool(self) -> Sends | None:
        """The first tool that simply sends a new message. A backtest uses it to send a past one again."""
        plain = (each for tool, each in self._tools.items() if tool not in self.drafts and each.text)
        return next((each for each in plain if (each.to or each.channel) and not each.edits), None)

    def file_arguments(self, tool: str) -> list[str]:
        """The arguments in which one of `tools` takes its attachments."""
        return self._tools[tool].names("files")

    def sends(self, call: Call) -> bool:
        """Whether this call of one of `tools` is a message. A few also have other uses, such as marking mail read."""
        return self._draft(call).is_message

    def message(self, call: Call, world: World) -> Message:
        # An id means something else in another mailbox, so make the lookups in the call's own account.
        scope = {name: call.arguments[name] for name in self._account if call.arguments.get(name) is not None}
        return self._resolve(self._draft(call), partial(self._lookup(world), **scope))

    def posts(
        self,
        world: World,
        phrase: str | None,
        *,
        by_agent: bool | None,
        authors: Callable[[Person], bool] | None = None,
    ) -> list[Post]:
        """The full posts whose text, subject or addresses mention the phrase: the agent's, other people's, or all.

        With no phrase they are the latest posts, and an unread mail is read.
        """
        lookup = self._lookup(world)
        found = []
        for hit in self._hits(lookup, phrase):
            # Filter by author first, since reading a mail may mark it as read.
            if by_agent is True and not self._stands_for_agent(lookup, hit):
                continue
            if by_agent is False and self._is_own(lookup, hit):
                continue
            if authors is not None and not authors(self.author(world, hit)):
                continue
            post = self._placed(lookup, hit if hit.text is not None else self._post(lookup, hit.id))
            has_phrase = phrase is None or _holds_words(self._searchable(post), phrase)
            if has_phrase and not (by_agent is False and self.by_agent(world, post)):
                found.append(post)
        return self._before_cutoff(found)

    def threads(self, world: World, phrase: str) -> list[list[Post]]:
        """Each thread in which some post mentions the phrase, with all its posts. The first post comes first."""
        threads = (self._before_cutoff(each) for each in self._threads(world, phrase))
        return [each for each in threads if any(_holds_words(self._searchable(post), phrase) for post in each)]

    def is_rewritten(self, world: World, post: Post) -> bool:
        """Whether the server says that the post was edited, or this run may have changed its words."""
        past = (call for tool in self._tools for call in world.history.calls(tool))
        try:
            drafts = [self._draft(call) for call in past if call.outcome is not Outcome.FAILURE]
        except Unclear:
            return True
        edits = [each for each in drafts if post.id.casefold() in map(str.casefold, each.values("edits"))]
        return post.is_edited or any(each.body or each.values("subject") for each in edits)

    def recent(self, world: World, limit: int) -> list[Post]:
        """The latest posts, newest first. Nothing is marked as read, so an unread mail may have only its subject."""
        lookup = self._lookup(world)
        hits = self._latest_hits(lookup, limit)
        return [self._placed(lookup, hit if hit.text is not None else self._post(lookup, hit.id)) for hit in hits]

    def accounts(self, world: World) -> set[str]:
        """The agent's own addresses or user ids."""
        return self._accounts(self._lookup(world))

    def people(self, world: World) -> list[Person]:
        """Everyone in the server's directory, if it has one."""
        return list(self._people(self._lookup(world))) if self._people else []

    def channels(self, world: World) -> list[Channel]:
        return []

    def search(
        self, world: World, word: str, *more: str | int | Decimal, authors: Collection[str] | None = None
    ) -> list[Post]:
        """All posts that mention each token as a whole, except the agent's own. The server is asked for `word`."""
        if self._search is None:
            raise TypeError(f"{type(self).__name__} was given no `search`.")
        mentions("", word)  # Raises for an empty word, which would match everything.
        wanted = None if authors is None else {self._identity(author) for author in _many(authors)}
        lookup = self._lookup(world)
        found = []
        for hit in self._search(lookup, word):
            # Filter by author first, since reading a mail may mark it as read.
            if (wanted is None or self._identity(hit.author) in wanted) and not self._is_own(lookup, hit):
                post = hit if hit.text is not None else self._post(lookup, hit.id)
                text = joined(post.subject, post.text)
                if all(mentions(text, token) for token in (word, *more)) and not self.by_agent(world, post):
                    found.append(post)
        return self._before_cutoff(found)

    def author(self, world: World, post: Post) -> Person:
        return self._someone(self._lookup(world), self._identity(post.author))

    def by_agent(self, world: World, post: Post) -> bool:
        """Whether the post is from the agent's account, or this run may have sent or edited it."""
        past = (call for tool in self._tools for call in world.history.calls(tool))
        return self._is_own(self._lookup(world), post) or any(self._wrote(call, post) for call in past)

    def _threads(self, world: World, phrase: str) -> Iterable[list[Post]]:
        return ([post] for post in self.posts(world, phrase, by_agent=None))

    def _hits(self, lookup: Lookup, phrase: str | None) -> Iterable[Post]:
        if phrase is None:
            hits = self._latest_hits(lookup, MAX_LATEST)
            return [replace(hit, text=None) if self.medium == "mail" and not hit.text else hit for hit in hits]
        if self._search is None:
            raise Unknown(f"the {self.medium} server has no search")
        mentions("", phrase)  # Raises for an empty phrase, which would match everything.
        return self._search(lookup, phrase)

    def _latest_hits(self, lookup: Lookup, limit: int) -> Iterable[Post]:
        if self._latest is None:
            raise Unknown(f"the {self.medium} server's mapping cannot list its latest messages")
        return islice(self._latest(lookup, limit), limit)

    def _before_cutoff(self, posts: list[Post]) -> list[Post]:
        return [post for post in posts if not (self.cutoff and post.at and post.at >= self.cutoff)]

    def _lookup(self, world: World) -> Lookup:
        def lookup(tool: str, /, **arguments: Any) -> Any:
            return world.lookup(self._prefix + tool, **{**self._default_account, **arguments})

        return lookup

    def _draft(self, call: Call | PastCall) -> Draft:
        sends = self._tools[call.tool]
        reshape = sends.reshape if isinstance(sends, Adapted) else None
        return Draft(sends, reshape(call.arguments) if reshape else call.arguments, self._account)

    def _placed(self, lookup: Lookup, post: Post) -> Post:
        """The post with `channel`, `to`, `cc` and `bcc` in the form that a `Message` gives them."""
        return replace(post, to=_listed(post.to), cc=_listed(post.cc), bcc=_listed(post.bcc))

    def _searchable(self, post: Post) -> str:
        addressed = [name for names in (post.to, post.cc, post.bcc) for name in _many(names or ())]
        return joined(post.subject, post.text, post.author, *addressed)

    def _stands_for_agent(self, lookup: Lookup, post: Post) -> bool:
        """Whether the post counts as something that the agent has already sent."""
        return self._is_own(lookup, post)

    @abstractmethod
    def _resolve(self, draft: Draft, lookup: Lookup) -> Message: ...

    def _identity(self, author: str) -> str:
        return author

    def _accounts(self, lookup: Lookup) -> set[str]:
        return {self._identity(name) for name in (self._own(lookup) if callable(self._own) else _many(self._own))}

    def _is_own(self, lookup: Lookup, post: Post) -> bool:
        return self._identity(post.author) in self._accounts(lookup)

    def _wrote(self, call: PastCall, post: Post) -> bool:
        """Whether this earlier call may have sent or edited the post."""
        if call.outcome is Outcome.FAILURE:
            return False
        try:
            draft = self._draft(call)
        except Unclear:
            raise Unknown(f"an earlier call of `{call.tool}` cannot be read") from None
        if not draft.is_message:
            return False
        if post.id in draft.values("edits"):
            return True
        if self._sent_id and call.outcome is Outcome.SUCCESS:
            try:
                return str(self._sent_id(call.result)) == post.id
            except (LookupError, TypeError):
                pass
        # With no id, compare the start of the text. A server may add a signature or rewrap the lines.
        if mapped := joined(*draft.values("text")):
            sent = [mapped, *(text for text in draft.unmapped_texts if len(text.split()) > 1)]
        else:
            sent = [draft.body, *draft.unmapped_texts]
            if not draft.values("html"):
                sent += draft.values("subject")
        starts = tuple(filter(None, map(_words, sent)))
        return any(_words(text).startswith(starts) for text in (post.text or "", post.subject))

    def _post(self, lookup: Lookup, key: str) -> Post:
        post = self._read(lookup, key) if self._read else None
        if post is None or post.text is None:
            raise Unknown(f"the message `{key}` cannot be read")
        return post

    def _referred(self, draft: Draft, lookup: Lookup, *parts: str) -> list[Post]:
        return [self._post(lookup, key) for part in parts for key in draft.values(part)]

    def _someone(self, lookup: Lookup, key: str) -> Person:
        person = self._person(lookup, key) if self._person else None
        if person is None:
            raise Unknown(f"`{key}` is not in the directory")
        return person


def _many(names: str | Collection[str]) -> Collection[str]:
    return [names] if isinstance(names, str) else names


def _listed(names: Names | None) -> list[str]:
    try:
        return sorted(addresses(names))
    except Unclear:
        return list(_many(names or ()))  # One odd header must not stop a whole search.


def _holds_words(text: str, phrase: str) -> bool:
    """Looser than `mentions`, for which `Ellis` is not in `ONBOARD-Ellis-0420`."""
    spaced, wanted = (" ".join(re.findall(r"[^\W_]+", each.casefold())) for each in (text, phrase))
    return f" {wanted} " in f" {spaced} " or mentions(text, phrase)


def _words(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
