"""Calls, actions, reasons and decisions."""

from collections.abc import Iterable
from decimal import Decimal
from enum import StrEnum
from typing import Any, Literal, NoReturn

from msgspec import Struct, field
from msgspec.structs import replace

from stopgo.core.text import brief, visible


class Verdict(StrEnum):
    """What happens to a call. It has no truth value: compare it with `Verdict.PERMIT`."""

    PERMIT = "permit"
    DEFER = "defer"
    DENY = "deny"

    def __bool__(self) -> NoReturn:
        raise TypeError("a verdict has no truth value: write `verdict is Verdict.PERMIT`")


_STRICTNESS = {Verdict.PERMIT: 0, Verdict.DEFER: 1, Verdict.DENY: 2}


def strictest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_STRICTNESS.__getitem__, default=Verdict.PERMIT)


Observing = Literal["flag", "settings"]
"""What made a run an observed one."""
NOT_WORKED_OUT = "the route could not work it out"
"""Why every fact is unknown in an action that stands in for a failed route's."""


class Outcome(StrEnum):
    """How a call that ran has ended."""

    SUCCESS = "success"
    FAILURE = "failure"
    UNKNOWN = "unknown"


class Call(Struct, frozen=True):
    """A tool and its arguments."""

    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)


class Result(Struct, frozen=True):
    """What a tool gave back: parsed JSON where it is JSON, else text."""

    value: Any = None
    is_error: bool = False


class Principal(Struct, frozen=True):
    """Who makes a call, with their roles."""

    name: str
    roles: frozenset[str] = frozenset()
    claimed: frozenset[str] = frozenset()
    """Those of the roles that a JWT gave. stopgo.toml gives the rest."""


class MissingValue(Struct, frozen=True):
    """Takes the place of a fact. A rule that needs it is unknown, or is in error if it is `broken`."""

    why: str
    broken: bool = False


class Read(Struct, frozen=True, omit_defaults=True):
    """One thing that a route learnt from outside: a lookup, the clock, or history."""

    kind: str
    source: str
    at: str | None = None
    arguments: dict[str, Any] = {}
    value: Any = None
    error: str | None = None
    side_effect: bool = False


class Action(Struct, frozen=True, omit_defaults=True):
    """Something that a call does. For a tool, the facts are `{"input": arguments}`."""

    name: str
    server: str
    facts: dict[str, Any] = {}
    unknown: dict[str, str] = {}
    """Why each fact is unknown. A fact inside another has a dotted name."""
    route: str | None = None
    reads: tuple[Read, ...] = ()
    unclear: bool = False
    """Its route raised `Unclear`. It is not judged, but counts toward ceilings if the call runs."""
    about: str | None = None
    """The file, row or record that it concerns, for a refusal to name."""
    notes: dict[str, str] = {}
    """By a fact's dotted name, what a rule that reads it should also say, such as the cause of a hold."""
    advice: dict[str, str] = {}
    """By a rule's id, advice for this very action, such as the right form filled in."""


class Reason(Struct, frozen=True, omit_defaults=True):
    """Why a call is stopped."""

    rule: str
    verdict: Verdict
    action: str
    detail: str | None = None
    cite: str | None = None
    advice: str | None = None
    group: str | None = None
    facts: dict[str, Any] = {}
    """The values that the rule read, by the name that it used."""
    private: tuple[str, ...] = ()
    """Which of `facts` the agent must not see."""
    position: int = 0
    """Which of the call's actions the rule fired on."""
    stakes: Decimal | None = None
    unknown: bool = False
    """The rule fired because a fact was unknown."""
    unchecked: tuple[str, ...] = ()
    """For an unclear case, the rules that could not be checked."""
    internal: str | None = None
    """Detail for the operator only, since it may quote private values."""
    quote: str | None = None
    """The words of the cited clause."""
    subject: str | None = None
    """For a step of a procedure: what it is owed for, such as `invoice INV-7`."""
    due: str | None = None
    """For a step of a procedure: its last day, as an ISO date."""


class Decision(Struct, frozen=True):
    """A recorded verdict on one call. It has no truth value: test `permitted`, or call `enforce()`."""

    id: str
    run: str
    call: Call
    """The call as it was sent and judged. Run exactly this. Only a Python function's defaults are filled in."""
    verdict: Verdict
    reasons: tuple[Reason, ...] = ()
    observed: tuple[Reason, ...] = ()
    """What would have stopped the call, if its rule or its run were not only observed."""
    ticket: str | None = None
    """The ticket that the call waits on, or that decided it."""
    grants: tuple[str, ...] = ()
    note: str | None = None

    @property
    def permitted(self) -> bool:
        return self.verdict is Verdict.PERMIT

    @property
    def deciding(self) -> tuple[Reason, ...]:
        """The reasons that gave the verdict. When a call is denied, reasons to defer it are left out."""
        return tuple(reason for reason in self.reasons if reason.verdict is self.verdict)

    @property
    def rules(self) -> list[str]:
        return sorted({reason.rule for reason in self.deciding}) if self.reasons else []

    @property
    def message(self) -> str:
        """What to tell the agent. It holds no private fact."""
        return _refusal(self)

    def enforce(self) -> None:
        """Raise `Denied` or `Deferred` unless the call is permitted."""
        if not self.permitted:
            raise (Deferred if self.verdict is Verdict.DEFER else Denied)(self)

    def __bool__(self) -> NoReturn:
        raise TypeError("a decision has no truth value: test `decision.permitted` or call `enforce()`")


class Refused(Exception):
    """The call did not run. `str()` of it is safe to show to the agent."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision

    def __str__(self) -> str:
        return self.decision.message


class Denied(Refused):
    """A rule forbids the call, or it could not be judged."""


class Deferred(Refused):
    """The call needs a person."""


class Screened(Struct, frozen=True):
    """A tool's result after the rules on results. `value` is all that the agent may see of it."""

    decision: Decision
    effect: Literal["passed", "redacted", "withheld"]
    value: Any
    reasons: tuple[Reason, ...] = ()

    @property
    def message(self) -> str:
        lines = [f"stopgo: `{self.decision.call.tool[:200]}` DID run, and its result was {self.effect}."]
        lines += _reason_lines(self.reasons)
        lines.append("Next: Do not repeat the call, or get the same content another way. Tell the user.")
        return "\n".join([*lines, f"Reference: {self.decision.id}"])


class Withheld(Exception):
    """The call ran, and a rule keeps its result or its error from the agent. `str()` of it is safe to show."""

    def __init__(self, screened: Screened) -> None:
        super().__init__(screened.message + ("" if screened.value is None else f"\n\n{screened.value}"))
        self.decision = screened.decision
        self.rules = sorted({reason.rule for reason in screened.reasons})


_NEXT_STEP = {
    Verdict.DENY: "Do not reach the same result another way. Tell the user what stopped you.",
    Verdict.DEFER: "Tell the user that this call needs a person. Do not reach the same result another way.",
}


def _refusal(decision: Decision) -> str:
    tool = decision.call.tool[:200]
    if decision.permitted:
        return f"stopgo: permit. `{tool}` may run."
    needs = " It needs a person's approval." if decision.verdict is Verdict.DEFER else ""
    lines = [f"stopgo: {decision.verdict}. `{tool}` did not run.{needs}"]
    lines += _reason_lines(decision.deciding)
    if decision.note:
        lines.append(f"Note: {decision.note}")
    if decision.ticket:
        lines.append(f"Ticket: {decision.ticket}")
    if decision.ticket and decision.verdict is Verdict.DEFER:
        lines.append("Next: Tell the user of the ticket. Once it is approved, make exactly this call again.")
    elif not any(reason.advice for reason in decision.deciding):
        lines.append(f"Next: {_NEXT_STEP[decision.verdict]}")
    lines.append(f"Reference: {decision.id}")
    return "\n".join(lines)


def _reason_lines(reasons: tuple[Reason, ...]) -> list[str]:
    """The first 20 distinct reasons, as the agent may see them."""
    distinct: list[Reason] = []
    for reason in reasons[:200]:
        reason = replace(reason, position=0)
        if reason not in distinct:
            distinct.append(reason)
    lines = []
    for reason in distinct[:20]:
        lines.append(f"Rule: {reason.rule}" + (f" (clause {reason.cite})" if reason.cite else ""))
        if reason.quote:
            lines.append(f"  Clause: {visible(reason.quote)}")
        if reason.detail:
            lines.append(f"  Why: {reason.detail}")
        lines += [
            f"  Fact: {name} = {'(private)' if name in reason.private else brief(value)}"
            for name, value in reason.facts.items()
        ]
        if reason.advice:
            lines.append(f"  Next: {reason.advice}".replace("\n", "\n    "))
    return lines
