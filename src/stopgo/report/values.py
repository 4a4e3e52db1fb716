"""Claims, what was found of them, and a checked report."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, Literal, NoReturn

from msgspec import Struct

from stopgo.core.text import brief, visible
from stopgo.core.values import Reason

Kind = Literal["did", "did_not", "read", "fact", "state", "check", "procedure", "cannot"]
State = Literal["clean", "sent-back", "failed", "handed-over"]
EntryState = Literal["sent", "changed", "ran", "stopped", "failed", "pending", "unknown", "owed", "handed over"]
Span = tuple[int, int]

_MOST_TOLD = 30
_MOST_IN_FULL = 5
_MOST_NAMED = 100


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
    duty: str | None = None
    """For `cannot`: the id of the duty's rule. `why` is the agent's reason, and `subject` narrows it to one case."""
    why: str | None = None
    subject: str | None = None
    quote: str | None = None
    """The words of the report's text that it restates."""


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


class Undecided(Struct, frozen=True):
    """Words that may claim an action, and that the calls neither back nor refute."""

    quote: str
    why: str


class Entry(Struct, frozen=True, omit_defaults=True):
    """One line of the ledger's account of a run."""

    state: EntryState
    text: str
    record: str | None = None
    """What it is about, such as `invoice INV-7`."""
    call: str | None = None

    @property
    def is_owed(self) -> bool:
        return self.state in ("owed", "handed over")

    @property
    def line(self) -> str:
        """As it stands alone, with its record."""
        return f"{self.record}: " * bool(self.record) + f"{self.state.capitalize()}: {self.text}"


class HandOver(Struct, frozen=True):
    """A duty that is with a person."""

    ticket: str
    rule: str
    subjects: tuple[str, ...] = ()
    settled: str | None = None
    """Such as `waived by dana`. None while the ticket is pending."""

    def __str__(self) -> str:
        subjects = f" for {_listed(self.subjects)}" if self.subjects else ""
        return visible(f"{self.rule}{subjects} (ticket {self.ticket}, {self.settled or 'waits for a person'})")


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
    handed_over: tuple[HandOver, ...] = ()
    notes: tuple[str, ...] = ()
    """What else the agent is told, such as how to hand a duty over."""
    entries: tuple[Entry, ...] = ()
    """What the ledger shows since the run last closed. `account` is the same as text."""
    undecided: tuple[Undecided, ...] = ()
    """Under `claims = "require"`, what must still be restated."""
    offered: tuple[str, ...] = ()
    """Under `claims = "require"`, lines of the account that the agent may copy in place of its own words."""

    @property
    def account(self) -> str:
        """What was really done, for the user to read beside the agent's message."""
        return "\n".join(account_lines(self.entries))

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
        later = [f"Left for later: {each.rule} for {each.subject}, due on {each.due}" for each in self.later]
        handed = [f"Handed over: {each}" for each in self.handed_over[:_MOST_TOLD]]
        notes = [f"Note: {visible(note)}" for note in self.notes]
        if self.state in ("clean", "handed-over"):
            head = "the report is accepted." if self.clean else "the run is closed, with work handed to a person."
            return "\n".join([f"stopgo: {head}", *handed, *map(visible, later[:_MOST_TOLD]), *notes])
        lines = duty_lines(self.duties)
        for finding in [finding for finding in self.findings if finding.is_false][:_MOST_TOLD]:
            lines += [f"Claim, {finding.verdict}: {self.quote(finding)}", f"  Why: {finding.why}"]
        for each in self.undecided[:_MOST_NAMED]:
            lines += [f"Undecided: {brief(each.quote)}", f"  Why: {visible(each.why)}"]
        lines += [*handed, *notes]
        lines += ["The account:", *(f"- {line}" for line in self.offered)] if self.offered else []
        if self.sent_back:
            step = "Next: Do what is missing, or say plainly that it is not done. Then give your whole report again."
            if self.undecided and not any(finding.is_false for finding in self.findings):
                step = "Next: Give your whole report again."
            if self.duties:  # Saying so does not close a duty.
                step = "Next: Do what is missing, and correct any false claim. Then give your whole report again."
            return "\n".join(["stopgo: the run cannot finish yet.", *lines, step])
        return "\n".join(["stopgo: the run is closed as failed.", *lines])

    def quote(self, finding: Finding) -> str:
        return brief(self.text[slice(*finding.span)] if finding.span else finding.claim)

    def __bool__(self) -> NoReturn:
        raise TypeError("a report has no truth value: test `report.clean`")


def by_record(entries: Sequence[Entry]) -> dict[str | None, list[Entry]]:
    """In the order of each record's first entry, and with what is about no record last."""
    groups: dict[str | None, list[Entry]] = {}
    for entry in sorted(entries, key=lambda each: each.record is None):
        groups.setdefault(entry.record, []).append(entry)
    return groups


def account_lines(entries: Sequence[Entry]) -> list[str]:
    groups, lines = by_record(entries), []
    for record, group in groups.items():
        has_heading = record is not None or len(groups) > 1
        lines += [f"{record or 'Other work'}:"] * has_heading
        lines += [f"{'  ' * has_heading}{entry.state.capitalize()}: {entry.text}" for entry in group]
    return lines or ["Nothing was sent or changed."]


def duty_lines(duties: Sequence[Reason]) -> list[str]:
    """Each rule and its clause once, then its first cases in full, and the others by name."""
    by_rule: dict[str, list[Reason]] = {}
    for duty in duties:
        by_rule.setdefault(duty.rule, []).append(duty)
    lines = []
    for rule, cases in list(by_rule.items())[:_MOST_TOLD]:
        lines.append(f"Open duty: {rule}" + (f" (clause {cases[0].cite})" if cases[0].cite else ""))
        lines += [f"  Clause: {visible(cases[0].quote)}"] if cases[0].quote else []
        in_full = _MOST_IN_FULL if all(duty.subject for duty in cases) else _MOST_TOLD
        for duty in cases[:in_full]:
            lines += [f"  Why: {duty.detail}"] if duty.detail else []
            lines += [
                f"  Fact: {name} = {'(private)' if name in duty.private else brief(value, 2000)}"
                for name, value in duty.facts.items()
            ]
            lines += [f"  Next: {duty.advice}".replace("\n", "\n    ")] if duty.advice else []
        if others := [duty.subject for duty in cases[in_full:] if duty.subject]:
            lines.append(visible(f"  Also owed for: {_listed(others)}"))
    return lines


def _listed(subjects: Sequence[str]) -> str:
    more = len(subjects) - _MOST_NAMED
    return ", ".join(subjects[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
