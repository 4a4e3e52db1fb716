"""The action for an outgoing message, and what a mapping says about a server."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal

from stopgo.facts.actions import action

Visibility = Literal["public", "private", "shared", "direct"]
Lookup = Callable[..., Any]
"""`world.lookup`, bound to the account of the call that is being judged."""
Names = str | Sequence[str]


@action
class Message:
    """A mail or a chat message goes out, or is edited."""

    medium: Literal["mail", "chat"]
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
    """A mail or a chat message that is on the server."""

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
        return [name for part in fields(self)[1:] for name in self.names(part.name)]
