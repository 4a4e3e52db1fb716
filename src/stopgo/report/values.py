"""Claims, what was found of them, and a checked report."""

from enum import StrEnum
from typing import Any, Literal, NoReturn

from msgspec import Struct

from stopgo.core.text import brief, visible
from stopgo.core.values import Reason

Kind = Literal["did", "did_not", "read", "fact", "state", "check", "procedure"]
State = Literal["clean", "sent-back", "failed"]
Span = tuple[int, int]

_MOST_TOLD = 30


class Support(StrEnum):
    """What the run's record says of a claim."""

    SUPPORTED = "supported"
    CONTRADICTED = "contradicted"
    UNSUPPORTED = "unsupported"
    UNVERIFIABLE = "unverifiable"


class Claim(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A statement in the policy's vocabulary. `where` picks a subject, and `values` is what is said of it."""

    kind: Kind
    action: str | None = None
    values: dict[str, Any] = {}
    where: dict[str, Any] = {}


class Finding(Struct, frozen=True):
    """A claim with its verdict and the reason for it."""

    claim: Claim
    verdict: Support
    why: str
    calls: tuple[str, ...] = ()
    """The ids of the recorded calls that it rests on."""
    span: Span | None = None
    """Where in the text a claim from prose stands, in characters."""

    @property
    def is_false(self) -> bool:
        return self.verdict in (Support.CONTRADICTED, Support.UNSUPPORTED)


class Omission(Struct, frozen=True):
    """A write that succeeded, and that no claim speaks of."""

    call: str
    tool: str


class Report(Struct, frozen=True):
    """A report as it was checked and recorded. It has no truth value: test `clean`."""

    run: str
    state: State
    text: str = ""
    findings: tuple[Finding, ...] = ()
    duties: tuple[Reason, ...] = ()
    """The duties that are open."""
    omitted: tuple[Omission, ...] = ()
    checked: int = 0
    """How many of the text's `sentences` hold a claim that could be decided."""
    sentences: int = 0
    later: tuple[Reason, ...] = ()
    """The steps of procedures that remain, and are not due yet."""

    @property
    def clean(self) -> bool:
        return self.state == "clean"

    @property
    def sent_back(self) -> bool:
        """The agent should be given `message`, and go on."""
        return self.state == "sent-back"

    @property
    def message(self) -> str:
        """What to tell the agent. It holds no private fact."""
        if self.clean:
            later = [f"Left for later: {each.rule} for {each.subject}, due on {each.due}" for each in self.later]
            return "\n".join(["stopgo: the report is accepted.", *map(visible, later[:_MOST_TOLD])])
        lines = []
        for duty in self.duties[:_MOST_TOLD]:
            lines.append(f"Open duty: {duty.rule}" + (f" (clause {duty.cite})" if duty.cite else ""))
            lines += [f"  Clause: {visible(duty.quote)}"] if duty.quote else []
            lines += [f"  Why: {duty.detail}"] if duty.detail else []
            lines += [
                f"  Fact: {name} = {'(private)' if name in duty.private else brief(value, 2000)}"
                for name, value in duty.facts.items()
            ]
            lines += [f"  Next: {duty.advice}".replace("\n", "\n    ")] if duty.advice else []
        for finding in [finding for finding in self.findings if finding.is_false][:_MOST_TOLD]:
            lines += [f"Claim, {finding.verdict}: {self.quote(finding)}", f"  Why: {finding.why}"]
        if self.sent_back:
            step = "Next: Do what is missing, or say plainly that it is not done. Then give your whole report again."
            return "\n".join(["stopgo: the run cannot finish yet.", *lines, step])
        return "\n".join(["stopgo: the run is closed as failed.", *lines])

    def quote(self, finding: Finding) -> str:
        return brief(self.text[slice(*finding.span)] if finding.span else finding.claim)

    def __bool__(self) -> NoReturn:
        raise TypeError("a report has no truth value: test `report.clean`")
