"""A report's text, divided into its prose and the lines that are addressed to stopgo."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.shapes import Mismatch
from stopgo.policy.compiled import Policy
from stopgo.report import cannot
from stopgo.report.compare import objects_in
from stopgo.report.exact import MAX_CLAIMS, claims_from
from stopgo.report.lines import START, LineKind
from stopgo.report.restate import FORM
from stopgo.report.values import Claim, Entry

MAX_REPORT = 200_000
_CLAIM_LINES = LineKind(
    re.compile(START + r"claim\b:?(.*)$", re.I | re.M),
    f"stopgo claim {FORM}",
    MAX_CLAIMS,
    f"A report has at most {MAX_CLAIMS} `stopgo claim` lines.",
)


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
        restated, miswritten, rest = _CLAIM_LINES.read(rest, lambda words: _claims_in(words, policy))
        too_long = [f"The report is over {MAX_REPORT:,} characters. Give a shorter one."] * (len(text) > MAX_REPORT)
        return cls(text, rest, [*cannots, *restated], [*unreadable, *miswritten, *too_long])

    def without(self, account: Sequence[Entry]) -> "Submission":
        """A whole line of the ledger's account is no claim of the agent's."""
        calls = {each.line: each.call for each in account}
        lines = [(line, line.strip().removeprefix("- ")) for line in self.prose.split("\n")]
        prose = "\n".join(" " * len(line) if bare in calls else line for line, bare in lines)
        return replace(self, prose=prose, told=frozenset(calls[bare] for _, bare in lines if bare in calls))


def _claims_in(words: str, policy: Policy) -> list[Claim]:
    try:
        (claim,) = claims_from([jsonio.loads(words.strip("*_` \r").encode())], policy)
    except (StopgoError, jsonio.BadJson) as error:
        raise Mismatch(str(error).removeprefix("Claim 1 cannot be read: ")) from None
    # The user reads the line, so it may hold no words but those that a recorded call must have.
    if claim.kind in ("did_not", "procedure", "state"):
        raise Mismatch(f"a line takes no `{claim.kind}`. Say that in a sentence")
    if any(None in each.values() for each in objects_in([claim.values, claim.where])):
        raise Mismatch("a line takes no null. Leave that field out")
    return [claim]
