"""A call on its way in."""

from msgspec import Struct

from stopgo.core.values import Action, Call


class Arrival(Struct, frozen=True):
    """A call as its host hands it over."""

    call: Call
    ref: str | None = None
    """The host's own id for it."""
    server: str | None = None
    flaw: str | None = None
    """Why the host could not read it."""
    ran: bool | None = None
    """Whether a recorded call ran, whatever its verdict is now."""
    refusal: tuple[str, str] | None = None
    """An id and a cause, where the host already knows that the call cannot run."""
    follows: str | None = None
    """The deferred call that this one is, judged again after its wait."""
    given: Action | None = None
    """In a replay only: an action with its facts, to be judged in place of the call."""
