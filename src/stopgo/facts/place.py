"""Where a call is made: what routes need to make sense of a path."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    cwd: str | None = None
    """The workspace. None if the host does not say."""
    home: str | None = None
    policy: str | None = None
    state: str | None = None
    local: bool = False
    """Paths name this machine's files now. If not, as in a replay, no route may look at the disk."""
