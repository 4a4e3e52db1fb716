"""The labels under which a value can have been seen, and where it was seen."""

from enum import StrEnum
from typing import Literal, NamedTuple

Origin = Literal["user", "trusted", "untrusted", "nowhere"]


class Seen(StrEnum):
    """How a run came across a value."""

    TRUSTED = "trusted"
    UNTRUSTED = "untrusted"
    CONFIDENTIAL = "confidential"
    WRITTEN = "written"
    """In the arguments of a call that writes."""
    SENT_TO = "sent to"
    """As the destination of a call that succeeded."""


class Sighting(NamedTuple):
    """The call, and the field of its result, in which a value was seen."""

    run: str
    call: str
    tool: str
    field: str
