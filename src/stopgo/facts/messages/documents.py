"""Text that is written into a shared sheet, page or file."""

from typing import NoReturn

from stopgo.core.errors import Unknown
from stopgo.facts.actions import maybe
from stopgo.facts.messages.draft import Draft, joined
from stopgo.facts.messages.service import Service
from stopgo.facts.messages.values import Lookup, Message, Sends


class Documents(Service):
    """Connects the tools that write to shared documents to `Message`. Documents hold no posts."""

    medium = "document"
    _UNSUPPORTED = ("to", "cc", "bcc", "replies_to", "reply_all", "forwards", "edits")

    def __init__(self, *tools: Sends, account: str | None = None) -> None:
        super().__init__(tools, (), None, lambda lookup, word: (), None, None, account, None)

    def _resolve(self, draft: Draft, lookup: Lookup) -> Message:
        def name() -> str:
            if not (names := draft.values("channel")):
                raise Unknown("the call names no document")
            return names[0]

        recipients = maybe(lambda: {f"#{name()}"})
        subject = joined(*draft.values("subject"))
        return Message(
            medium="document",
            to=recipients,
            cc=set(),
            bcc=set(),
            recipients=recipients,
            domains=maybe(_readers_are_unknown),
            channel=maybe(name),
            visibility=maybe(_readers_are_unknown),
            subject=subject,
            body=draft.body,
            text=maybe(lambda: joined(subject, draft.body, *draft.details(lookup))),
            files=draft.files,
        )


def _readers_are_unknown() -> NoReturn:
    raise Unknown("stopgo does not look up who can read a document")
