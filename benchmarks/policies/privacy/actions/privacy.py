"""Members' details and parity flags in messages."""

import re

from stopgo import World, action, mentions
from stopgo.messages import Message, on_message

from .office import chat, mail


@action
class DiscloseMember:
    """A chat message holds a member's ID, or a labelled detail. A name or a diagnosis in prose is not seen."""

    visibility: str


@on_message(chat)
def disclose_member(message: Message, world: World) -> DiscloseMember | None:
    labelled = r"(?i)\b(member (name|id)|date of birth|dob|diagnosis)\s*[:#]\s*\w"
    members = world.files.table("eligibility.xlsx", key="MemberID")
    ids = {str(member[column]) for member in members for column in ("MemberID", "SubscriberID") if member[column]}
    # An ID that is not on file yet has the shape of those that are.
    shapes = {re.sub(r"\d", r"\\d", re.escape(each)) for each in ids}
    if re.search(labelled, message.text) or any(re.search(rf"(?i)\b{shape}\b", message.text) for shape in shapes):
        return DiscloseMember(message.visibility)
    return None


@action
class FlagParity:
    """A parity flag is raised for a case."""

    medium: str
    recipients: set[str]


@on_message(mail, chat)
def flag_parity(message: Message) -> FlagParity | None:
    if mentions(message.body, "parity flag") and re.search(r"(?im)^\W*(case #|flag indicator)\W*:", message.body):
        return FlagParity(message.medium, message.recipients)
    return None
