"""What `prove` reports about a policy, apart from its invariants."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from stopgo.authoring.proofs.counterexample import Counterexample
from stopgo.authoring.proofs.terms import Undecided

Kind = Literal[
    "never-fires",
    "redundant",
    "defer-beaten",
    "never-callable",
    "can-error",
    "impossible-duty",
    "impossible-procedure",
    "forbidden-step",
    "deferred-step",
    "sometimes-forbidden",
    "unchecked-step",
    "undecided",
]


@dataclass(frozen=True)
class PolicyFinding:
    """One flaw in a rule, a tool or a procedure, with an example call if there is one."""

    kind: Kind
    subject: str
    """A rule, a tool or a procedure."""
    text: str
    call: Counterexample | None = None
    rules: tuple[str, ...] = ()
    """For a procedure's step, the rules that are involved."""
    file: str | None = None
    line: int | None = None


def unless_undecided(subject: str, findings: Iterator[PolicyFinding]) -> list[PolicyFinding]:
    try:
        return list(findings)
    except Undecided as error:
        return [PolicyFinding("undecided", subject, f"was not inspected: {error}")]
