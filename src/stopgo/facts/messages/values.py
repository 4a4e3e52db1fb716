"""The action for an outgoing message, and what a mapping says about a server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from datetime import datetime
from typing import Any, Literal

from stopgo.facts.actions import action

Medium = Literal["mail", "chat", "ticket", "event", "document"]
Visibility = Literal["public", "private", "shared", "direct"]
Lookup = Callable[..., Any]
"""`world.lookup`, bound to the account of the call that is being judged."""
Names = str | Sequence[str]


@action
class Message:
    """A mail, a chat message, a ticket, a calendar event or text in a shared document goes out, or is edited."""

    medium: Medium
    to: set[str]
    cc: set[str]
    bcc: set[str]
    recipients: set[str]
    """`to`, `cc` and `bcc` together, and the members of each group among them."""
    domains: set[str]
    channel: str
    visibility: Visibility
    subject: str
    body: str
    """What the agent wrote."""
    text: str
    """All that the recipients can read: the subject, the body, and what is forwarded."""
    files: set[str]


@dataclass(frozen=True)
class Person:
    """An entry in the server's directory."""

    name: str = ""
    title: str = ""
    address: str = ""


@dataclass(frozen=True)
class Channel:
    """A chat channel or a direct conversation."""

    id: str
    name: str
    visibility: Visibility
    members: Sequence[str] = ()
    """The user ids in a direct conversation."""


@dataclass(frozen=True)
class Post:
    """A mail, a chat message, a ticket, a comment or an event that is on the server."""

    id: str
    author: str
    """An address in mail, a user id in chat."""
    text: str | None = None
    """None in a search's summary: the post is then read in full."""
    _: KW_ONLY
    subject: str = ""
    channel: str = ""
    to: Names | None = None
    cc: Names | None = None
    bcc: Names | None = None
    reply_to: Names | None = None
    files: Sequence[str] = ()
    at: datetime | None = None
    """When it was written, or when an event starts. It has a time zone."""
    folder: str | None = None
    """Where a mail is filed, if the server says so."""
    thread: str = ""
    """In chat, the key that `thread` takes for the thread which the post starts or is in. Empty if there is none."""
    is_edited: bool = False


@dataclass(frozen=True)
class Sends:
    """A tool that sends. Each setting names the argument, or the arguments, that hold that part."""

    tool: str
    _: KW_ONLY
    to: Names = ()
    cc: Names = ()
    bcc: Names = ()
    channel: Names = ()
    subject: Names = ()
    text: Names = ()
    html: Names = ()
    files: Names = ()
    replies_to: Names = ()
    reply_all: Names | bool = ()
    """True for a tool that always replies to all."""
    forwards: Names = ()
    edits: Names = ()
    ignores: Names = ()
    """Arguments that no recipient sees, and that add no recipient."""

    def __post_init__(self) -> None:
        if not isinstance(self.tool, str) or "*" in self.tool:
            raise TypeError('Sends needs the exact name of one tool: Sends("send_email", to="to", text="body")')
        if not (self.to or self.cc or self.bcc or self.channel or self.replies_to or self.edits):
            raise TypeError(f"Say where `{self.tool}` sends: give `to`, `channel`, `replies_to` or `edits`.")

    def names(self, part: str) -> list[str]:
        named = getattr(self, part)
        if isinstance(named, bool):
            return []
        return [named] if isinstance(named, str) else list(named)

    @property
    def arguments(self) -> list[str]:
        return [name for part in fields(Sends)[1:] for name in self.names(part.name)]


@dataclass(frozen=True, kw_only=True)
class Adapted(Sends):
    """A tool of a ready mapping that needs more than the names of its arguments."""

    reshape: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None
    """Turns the call's arguments, which may be nested or encoded, into those that the other settings name."""
    details: Names = ()
    """Arguments that readers see, but that are not prose, such as labels. They are in `text` and not in `body`."""
    context: Callable[[Lookup, Mapping[str, Any]], Sequence[str]] | None = None
    """Gives more for `text`, such as the status that a transition leads to."""
    when: Callable[[Mapping[str, Any]], bool] | None = None
    """For a tool with other uses too: whether a call, once reshaped, sends anything."""
    is_draft: bool = False
    compose: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None
    """The reverse of `reshape`, where the server would not take its result. A backtest makes calls with it."""

    @property
    def arguments(self) -> list[str]:
        return [*super().arguments, *self.names("details")]
