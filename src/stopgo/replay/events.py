"""The events of a recording, whatever its format."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from stopgo.core.scope import Scopes
from stopgo.core.values import Action, Call, Outcome, Read, Result
from stopgo.gate.effects.workspace import Staged
from stopgo.ledger.halts import Scope


class Started(Struct, frozen=True):
    """A run began. `hears_user` says whether the recording holds all that the user said."""

    run: str
    principal: str | None = None
    task: dict[str, Any] | None = None
    hears_user: bool = True
    scopes: Scopes = ()
    roles: tuple[str, ...] | None = ()
    """The roles in the principal's JWT. None if each call gives its own."""


class UserSaid(Struct, frozen=True):
    """A message from the user."""

    run: str
    text: str


class AgentSaid(Struct, frozen=True):
    """A message from the agent, with its place in the recording."""

    run: str
    index: int
    text: str


class Answer(Struct, frozen=True):
    """What a lookup gave just before a call. None if it gave nothing."""

    call: Call
    result: Result | None


class Called(Struct, frozen=True):
    """The agent made a tool call. `flaw` says why its arguments cannot be read, if they cannot."""

    run: str
    id: str
    call: Call
    now: datetime | None = None
    lookups: tuple[Answer, ...] = ()
    flaw: str | None = None
    ran: bool = True
    principal: str | None = None
    server: str | None = None
    host: str | None = None
    cwd: str | None = None
    workspace: str | None = None
    home: str | None = None
    key: str | None = None
    """The key by which `Returned` refers to this call, where `id` may not be unique in the run."""
    given: Action | None = None
    """An action with its facts, in place of a call."""
    namespace: str | None = None
    """The namespace or the MCP server that the recording gives beside the tool's name."""
    has_files: bool = False
    """Rules may read the files under `cwd`. Only an example has any."""
    staged: Staged | None = None
    roles: tuple[str, ...] | None = None
    """The roles in the caller's JWT, if they may not be the run's."""
    answers: tuple[Read, ...] = ()
    """What the authorizers answered."""


class Returned(Struct, frozen=True):
    """A call's result came back."""

    run: str
    key: str
    result: Result | None
    """None if it was erased, or cannot be read for sure."""
    outcome: Outcome | None = None


class HaltChanged(Struct, frozen=True):
    """An operator halted or resumed a run or a principal."""

    scope: Scope
    name: str
    halted: bool


Event = Started | UserSaid | AgentSaid | Called | Returned | HaltChanged
