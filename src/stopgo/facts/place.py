"""Where a call is made: what routes need to make sense of a path."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    """The folders and the host of a call."""

    cwd: str | None = None
    """None if the host does not say."""
    home: str | None = None
    policy: str | None = None
    state: str | None = None
    local: bool = False
    """Whether paths name this machine's files as they are now. If not, as in a replay, no route may read the disk."""
    workspace: str | None = None
    """Where the run began, if that is known. The agent can change `cwd`, but not this."""
    host: str | None = None
    """The hook, framework or API that brought the call. Hosts read the same argument differently."""
    bases: tuple[str, ...] = ()
    """The folders of the policies that `policy` extends."""
