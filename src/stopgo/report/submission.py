"""A report's text, divided into its prose and the lines that are addressed to stopgo."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from stopgo.policy.compiled import Policy
from stopgo.report import cannot, restate
from stopgo.report.values import Claim, Entry

MAX_REPORT = 200_000


@dataclass(frozen=True)
class Submission:
    """`prose` has the offsets of `text`, with blanks in place of what is not prose."""

    text: str
    prose: str
    claims: list[Claim]
    faults: list[str]
    """What is wrong with each line that cannot be read."""
    told: frozenset[str | None] = frozenset()
    """The calls whose lines it has copied from the account."""

    @classmethod
    def of(cls, text: str, policy: Policy) -> "Submission":
        cannots, unreadable, rest = cannot.read_lines(text[:MAX_REPORT], policy)
        restated, miswritten, rest = restate.read_lines(rest, policy)
        too_long = [f"The report is over {MAX_REPORT:,} characters. Give a shorter one."] * (len(text) > MAX_REPORT)
        return cls(text, rest, [*cannots, *restated], [*unreadable, *miswritten, *too_long])

    def without(self, account: Sequence[Entry]) -> "Submission":
        """A whole line of the ledger's account is no claim of the agent's."""
        calls = {each.line: each.call for each in account}
        lines = [(line, line.strip().removeprefix("- ")) for line in self.prose.split("\n")]
        prose = "\n".join(" " * len(line) if bare in calls else line for line, bare in lines)
        return replace(self, prose=prose, told=frozenset(calls[bare] for _, bare in lines if bare in calls))
