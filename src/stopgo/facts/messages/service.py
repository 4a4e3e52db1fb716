"""What mail and chat share: a server's sending tools, its search, and which posts are the agent's own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, ClassVar

from stopgo.core.errors import Unknown
from stopgo.core.values import Call, Outcome
from stopgo.facts.messages.draft import Draft, joined
from stopgo.facts.messages.routes import declare_sending
from stopgo.facts.messages.values import Lookup, Message, Person, Post, Sends
from stopgo.facts.world import PastCall, World
from stopgo.parsers.tokens import mentions

Own = str | Collection[str] | Callable[[Lookup], Iterable[str]]
Read = Callable[[Lookup, str], Post | None]
Search = Callable[[Lookup, str], Iterable[Post]]
Directory = Callable[[Lookup, str], Person | None]
SentId = Callable[[Any], object]


class Service(ABC):
    """The base of `Mail` and `Chat`. Creating one declares a route for each of its sending tools."""

    _UNSUPPORTED: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        tools: Sequence[Sends],
        own: Own,
        read: Read | None,
        search: Search | None,
        person: Directory | None,
        sent_id: SentId | None,
        account: str | None,
    ) -> None:
        self._tools = {sends.tool: sends for sends in tools}
        self._own = own
        self._read = read
        self._search = search
        self._person = person
        self._sent_id = sent_id
        self._account = account
        kind = type(self).__name__
        if not tools or len(self._tools) < len(tools):
            raise TypeError(f"{kind} needs one `Sends` for each tool that sends.")
        for sends in tools:
            if part := next((part for part in self._UNSUPPORTED if getattr(sends, part)), None):
                raise TypeError(f"{kind} has no `{part}`, which is given for `{sends.tool}`.")
            if read is None and (sends.replies_to or sends.forwards or sends.edits):
                raise TypeError(f"`{sends.tool}` refers to another message, so {kind} needs `read`.")
            declare_sending(self, sends, [account] if account else [])

    def search(
        self, world: World, word: str, *more: str | int | Decimal, authors: Collection[str] | None = None
    ) -> list[Post]:
        """All posts that mention each token as a whole, except the agent's own. The server is asked for `word`."""
        if self._search is None:
            raise TypeError(f"{type(self).__name__} was given no `search`.")
        mentions("", word)  # Raises for an empty word, which would match everything.
        wanted = None if authors is None else {self._identity(author) for author in _many(authors)}
        found = []
        for hit in self._search(world.lookup, word):
            # Filter by author first, since reading a mail may mark it as read.
            if (wanted is None or self._identity(hit.author) in wanted) and not self._is_own(world.lookup, hit):
                post = hit if hit.text is not None else self._post(world.lookup, hit.id)
                text = joined(post.subject, post.text)
                if all(mentions(text, token) for token in (word, *more)) and not self.by_agent(world, post):
                    found.append(post)
        return found

    def author(self, world: World, post: Post) -> Person:
        return self._someone(world.lookup, self._identity(post.author))

    def by_agent(self, world: World, post: Post) -> bool:
        """Whether the post is from the agent's account, or this run may have sent or edited it."""
        past = (call for tool in self._tools for call in world.history.calls(tool))
        return self._is_own(world.lookup, post) or any(self._wrote(call, post) for call in past)

    def _message(self, call: Call, world: World) -> Message:
        # An id means something else in another mailbox, so make the lookups in the call's own account.
        scope = {name: value for name, value in call.arguments.items() if name == self._account and value is not None}
        return self._resolve(self._draft(call), partial(world.lookup, **scope))

    def _draft(self, call: Call | PastCall) -> Draft:
        return Draft(self._tools[call.tool], call.arguments, self._account)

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
        draft = self._draft(call)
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


def _words(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
