"""What a host hands to the gate: a call, and the run that it belongs to."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from stopgo.core.errors import Unknown
from stopgo.core.reviewers import Requester
from stopgo.core.scope import Scopes
from stopgo.core.values import Action, Call, Read, Result
from stopgo.gate.central import Central, LaptopFacts

if TYPE_CHECKING:
    from stopgo.gate.effects.workspace import Staged

HOOK_HOSTS = ("claude-code", "codex", "gemini", "claude-agent-sdk")
Lookups = Callable[[Call, float], Result]
"""Calls a tool on behalf of the gate. The second argument is the time limit in seconds."""


def no_lookups(call: Call, seconds: float) -> Result:
    raise Unknown("nothing here can answer it")


def system_clock() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class RunContext:
    """The run and principal that a call belongs to, and what its host provides."""

    run: str
    principal: str
    task: dict[str, Any] = field(default_factory=dict)
    lookups: Lookups = no_lookups
    clock: Callable[[], datetime | None] = system_clock
    recorded: bool = False
    """The call is from a recording, which may also hold calls made after it."""
    host: str | None = None
    """The hook, framework or API that brought the call."""
    cwd: str | None = None
    workspace: str | None = None
    home: str | None = None
    local: bool = False
    """The paths in calls are this machine's."""
    files_at: str | None = None
    """In a replay: the folder whose files rules read, in place of the recorded workspace."""
    staged: "Staged | None" = None
    """The changes that the call would commit."""
    prompts: bool = False
    """The host can ask its own user, and obeys the answer."""
    host_timeout: float = math.inf
    """The seconds after which the host gives up on a call. A deferred call is answered well before that."""
    named_run: bool = True
    """The operator named the run. Otherwise its name was generated, and it may stand in for a hook's run."""
    scopes: Scopes = ()
    named_tools: tuple[str, ...] = ()
    """The tools that `--scope` names, for a gateway to check once its servers have listed theirs."""
    stages: bool = False
    """The host stages the tools that the policy marks as staged."""
    observed: bool = False
    """The operator started the host with `--observe`. Nothing that an agent sends may set this."""
    central: Central | None = None
    """On a laptop: the server, which decides all that is shared."""
    roles: frozenset[str] = frozenset()
    """The roles in the caller's JWT, once that has been verified."""

    @property
    def from_hook(self) -> bool:
        return self.host in HOOK_HOSTS

    def reviewed_as(self) -> Requester | None:
        """The requester that a ticket would name. None for a recording or on a laptop, which keep no tickets."""
        if self.recorded or self.central:
            return None
        return Requester(self.principal, [self.task, self.from_hook and self.cwd], self.prompts)


class ScopeRequest(Struct, frozen=True):
    """The scopes that an operator gives a run, and what its host knows that helps to check them."""

    scopes: Scopes = ()
    workspace: str | None = None
    tools: Collection[str] = ()
    """The host's tools, beside those in the lock."""
    any_tool: bool = False
    """The host also has tools that nothing lists."""
    sees_writes: bool = False
    """The host shows what is written, whatever the policy declares."""


class CallRequest(Struct, frozen=True):
    """A call as its host hands it over."""

    call: Call
    host_call_id: str | None = None
    server: str | None = None
    parse_error: str | None = None
    """Why the host could not read the call."""
    ran: bool | None = None
    """Whether a recorded call ran, whatever its verdict is now."""
    refusal: tuple[str, str] | None = None
    """A rule id and a cause, if the host already knows that the call cannot run."""
    retry_of: str | None = None
    """The id of the deferred call, if this is that call being judged again after its wait."""
    assumed_action: Action | None = None
    """In a replay only: an action with its facts, to be judged in place of the call."""
    handoff: Literal["offer", "take"] | None = None
    """A hook offers its permit to the gateway behind it, and the gateway takes it, so that the call counts once."""
    id: str | None = None
    """The id that a laptop has given the call, so that asking twice records it once."""
    laptop_facts: LaptopFacts | None = None
    answers: tuple[Read, ...] = ()
    """In a replay only: what the authorizers answered."""
