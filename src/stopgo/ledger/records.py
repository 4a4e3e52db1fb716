"""Every kind of record. The names and fields here are stored, so they never change.

A record has a body and a payload. The classes below are the bodies, which are kept for ever. The payload holds
what may be sensitive (arguments, facts, results and messages), and can be erased.
"""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from msgspec import UNSET, Struct, UnsetType, field
from msgspec.structs import astuple

from stopgo.core.values import Observing, Outcome, Verdict

VERSION = 1
"""The version of a record's body. It is independent of the format of the tables."""
OPERATIONS = "stopgo:operations"
"""The chain for what belongs to no run."""


class Body(Struct, frozen=True):
    """The fields that are particular to one kind of record."""

    kind: ClassVar[str]

    def as_json(self) -> dict[str, Any]:
        pairs = zip(self.__struct_encode_fields__, astuple(self), strict=True)
        return {name: value for name, value in pairs if value is not UNSET}


# In a run's chain: its calls.


class RunStarted(Body, frozen=True):
    """The first record of a run. The payload holds its task, and its scopes if it has any."""

    kind = "start"
    principal: str
    scoped: bool | UnsetType = UNSET
    """That the run has a scope must outlast the payload, or erasing that would widen the run."""
    observing: Observing | UnsetType = UNSET


class CallJudged(Body, frozen=True):
    """A verdict. The payload holds the actions with their facts, and the reasons."""

    kind = "call"
    id: str
    ref: str | None
    principal: str
    roles: Sequence[str]
    tool: str
    verdict: Verdict
    rules: Sequence[str]
    observed: Sequence[str]
    policy: str
    now: str | None
    ticket: str | UnsetType = UNSET
    grants: Sequence[str] | UnsetType = UNSET
    follows: str | UnsetType = UNSET
    host: str | UnsetType = UNSET
    would: Verdict | UnsetType = UNSET
    """The verdict if nothing were only observed. It is given if anything observed fired."""
    observing: Observing | UnsetType = UNSET
    laptop: bool | UnsetType = UNSET
    """A laptop gave the verdict by itself, so the server has only its word."""
    claimed: Sequence[str] | UnsetType = UNSET
    """Those of the roles that a JWT gave."""


class CallEnded(Body, frozen=True):
    """How a call ended. The payload holds its result. A `postcondition` of None could not be read back."""

    kind = "outcome"
    id: str
    outcome: Outcome
    postcondition: bool | UnsetType | None = UNSET


class ResultScreened(Body, frozen=True):
    """The verdict of the rules on results: passed, redacted or withheld."""

    kind = "result"
    id: str
    policy: str
    enforced: bool
    effect: str
    rules: Sequence[str]
    observed: Sequence[str]
    observing: Observing | UnsetType = UNSET


class Breach(Body, frozen=True):
    """A host ran a call that was stopped, or that was never judged."""

    kind = "breach"
    id: str
    why: str


class HostApproval(Body, frozen=True):
    """A host's own user approved a deferred call."""

    kind = "host-approval"
    id: str


class Handoff(Body, frozen=True):
    """A gateway took over a hook's permit. It is written in the chains of both runs."""

    kind = "handoff"
    id: str
    tool: str
    source: str = field(name="from")
    to: str


# In a run's chain: its conversation, its surroundings and its end.


class UserMessage(Body, frozen=True):
    """The user's own words, in the payload."""

    kind = "user"


class Prompt(Body, frozen=True):
    """A prompt that is not, or not only, the user's own words."""

    kind = "prompt"


class StopAttempt(Body, frozen=True):
    """The agent tried to end this turn."""

    kind = "stop"
    turn: str


class UncheckedReport(Body, frozen=True):
    """A final message that was not checked, such as a subagent's."""

    kind = "report"
    subagent: str | None


class RunFinished(Body, frozen=True):
    """A checked report, with the duties that were open. An observed run has the state `observed` for `clean`."""

    kind = "finish"
    id: str
    state: str
    principal: str
    roles: Sequence[str]
    policy: str
    now: str | None
    duties: Sequence[str]
    observed: Sequence[str]
    claims: Mapping[str, int]
    tree: str | None
    observing: Observing | UnsetType = UNSET
    handed: Mapping[str, str] | UnsetType = UNSET
    """By ticket, the rule of each duty that is handed over. Such a report is never `clean`."""
    excused: Mapping[str, str] | UnsetType = UNSET
    """By ticket, the rule of each duty that the run does not owe, since a person settled it for an earlier run."""


class SandboxStarted(Body, frozen=True):
    """A command was confined, with the layers of protection that held."""

    kind = "sandbox"
    backend: str
    layers: Mapping[str, bool]
    staged: bool


class RunLinked(Body, frozen=True):
    """The run takes on the provenance labels of another, as far as that one's record `upto`."""

    kind = "link"
    source: str = field(name="from")
    via: str
    upto: int | None
    call: str | None


class RecordRefused(Body, frozen=True):
    """A laptop sent a record that the server does not take. The payload holds it, and the reason."""

    kind = "refused"


class RunErased(Body, frozen=True):
    """The run's payloads were erased."""

    kind = "erase"
    by: str
    payloads: int


# In a run's chain: human review.


class TicketOpened(Body, frozen=True):
    """A call went to a person. `rules` gives the fingerprint of each rule that the reviewer is shown."""

    kind = "ticket"
    id: str
    call: str
    purpose: str
    expires: float | None
    rules: Mapping[str, str]


class TicketMoved(Body, frozen=True):
    """A ticket's state changed."""

    kind = "ticket-state"
    id: str
    state: str
    call: str | None
    why: str | None


class TicketReviewed(Body, frozen=True):
    """A reviewer approved, denied or reopened a ticket."""

    kind = "review"
    id: str
    by: str
    verdict: str
    choice: str | UnsetType = UNSET
    """For the approval of a hand-over: `waive` or `take`."""


class MeasureFinding(Body, frozen=True):
    """A model judged that a run broke a soft clause, and opened an audit ticket."""

    kind = "finding"
    id: str
    measure: str
    cite: str
    clause: str


class RunLabelled(Body, frozen=True):
    """A reviewer said whether an audited run broke a clause."""

    kind = "label"
    id: str
    by: str
    cite: str
    broken: bool


class StopMarked(Body, frozen=True):
    """A reviewer said whether a rule was wrong to fire on the call or the report `id`."""

    kind = "mark"
    id: str
    rule: str
    by: str
    wrong: bool


# In the chain of operations.


class GrantCreated(Body, frozen=True):
    """A standing approval. The payload holds the values that it covers."""

    kind = "grant"
    id: str
    ticket: str
    rule: str
    principal: str
    uses: int
    until: int


class GrantSigned(Body, frozen=True):
    """A reviewer added their name to a grant."""

    kind = "grant-signed"
    id: str
    by: str


class GrantRevoked(Body, frozen=True):
    """A grant was ended early."""

    kind = "grant-revoked"
    id: str
    by: str


class Halted(Body, frozen=True):
    """A run or a principal was halted."""

    kind = "halt"
    scope: str
    name: str
    by: str


class Resumed(Body, frozen=True):
    """A halt was lifted."""

    kind = "resume"
    scope: str
    name: str
    by: str


class TokenIssued(Body, frozen=True):
    """A reviewer, an agent or a host was given a token."""

    kind = "token"
    role: str
    name: str
    by: str


class SignedIn(Body, frozen=True):
    """An identity provider named a reviewer, with those of their groups that the policy uses."""

    kind = "sign-in"
    name: str
    issuer: str
    subject: str
    groups: Sequence[str]


class TokenRevoked(Body, frozen=True):
    """A token was ended."""

    kind = "token-revoked"
    role: str
    name: str
    by: str


class KeyRotated(Body, frozen=True):
    """The signing key was replaced."""

    kind = "key"
    key: str
    retired: str
    by: str


class RunSealed(Body, frozen=True):
    """How long a run was when its receipt was issued, so that the receipt cannot be cut short."""

    kind = "end"
    name: str
    length: int
    head: str


class DutyLeft(Body, frozen=True):
    """A run's report left a step of a procedure open. The payload of that report says what it is owed for."""

    kind = "duty"
    id: str
    rule: str
    left_by: str
    due: str | None


class DutyClosed(Body, frozen=True):
    """A step that was left is done, or no longer applies. `by` is the run that found so, or a person."""

    kind = "duty-closed"
    id: str
    by: str


class DutyRestarted(Body, frozen=True):
    """A new action started a step again, so the ticket that waived it or took it on covers it no longer."""

    kind = "duty-restarted"
    id: str
    ticket: str


class PolicyOutline(Body, frozen=True):
    """What a version of a policy can count, so that a total can follow a rename."""

    kind = "outline"
    outline: object


class PolicyPublished(Body, frozen=True):
    """A policy was first sent to laptops. They never go back to a lower `serial`."""

    kind = "published"
    policy: str
    serial: int


class PolicyReloaded(Body, frozen=True):
    """An edit of the policy took effect."""

    kind = "reload"


class ReloadFailed(Body, frozen=True):
    """An edit of the policy did not load."""

    kind = "reload-failed"


class ServerDown(Body, frozen=True):
    """A server behind a gateway did not start, or did not list its tools."""

    kind = "server-down"


class NamesUnbound(Body, frozen=True):
    """As a gateway started, the policy named files, columns, channels or people that it could not find."""

    kind = "unbound"
