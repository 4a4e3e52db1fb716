"""Sentences that may claim an action and were not decided, and the typed claims that restate them.

The agent translates, and the runtime checks: a typed claim that quotes a sentence settles it only if the calls that the
claim rests on have each value of that sentence.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.text import brief
from stopgo.policy.compiled import Policy
from stopgo.report.compare import objects_in
from stopgo.report.exact import MAX_CLAIMS, claims_from
from stopgo.report.prose.acts import Act, Judged, named
from stopgo.report.prose.evidence import Evidence, Passage, Passages
from stopgo.report.prose.findings import Prose
from stopgo.report.prose.grammar import is_negated
from stopgo.report.prose.kinds import Run
from stopgo.report.prose.terms import Term, values_in
from stopgo.report.sentences import without_quoted_blocks
from stopgo.report.trail import TrailStep
from stopgo.report.values import Claim, Finding, Span, Support, Undecided
from stopgo.report.words import ACTS, DECIDING, OPERATIONS, stem, stems_in, words_of

_LINE = re.compile(r"^ {0,12}(?:(?:[-+*\u2022]|\d{1,3}[.)]) +)?[*_`]{0,4}stopgo claim\b:?(.*)$", re.I | re.M)
_FORM = '{"kind": "did", "action": TOOL, "values": {ARGUMENT: VALUE}, "quote": THE_WORDS}'
_ALIKE = 0.6
"""A line with this share of a claim's words is taken for the same claim."""


def offer(*, typed: bool) -> str:
    """The line that tells the agent how to restate a sentence."""
    how = "Add to `claims`" if typed else "Add a line of its own, `stopgo claim` and then"
    return (
        f"{how} one typed claim for each call behind an undecided sentence: {_FORM}. For a state that you only read, "
        'the kind is "read". Or say it with the values that the record has, or take it out.'
    )


def read_lines(text: str, policy: Policy) -> tuple[list[Claim], list[str], str]:
    """The claims of `stopgo claim` lines, what is wrong with those that cannot be read, and the text without them."""
    claims: list[Claim] = []
    faults: list[str] = []
    rest = list(text)
    for count, line in enumerate(_LINE.finditer(without_quoted_blocks(text))):
        if count == MAX_CLAIMS:
            faults.append(f"A report has at most {MAX_CLAIMS} `stopgo claim` lines.")
            break
        rest[line.start() : line.end()] = " " * len(line[0])
        try:
            claims += claims_from([jsonio.loads(line[1].strip("*_` \r").encode())], policy)
        except (StopgoError, jsonio.BadJson) as error:
            cause = str(error).removeprefix("Claim 1 cannot be read: ").rstrip(".")
            faults.append(
                f"The line {brief(line[0].strip(), 120)} cannot be read: {cause}. Its form is: stopgo claim {_FORM}"
            )
    return claims, faults, "".join(rest)


class Restating:
    """Holds a report's typed claims against the sentences that they quote."""

    def __init__(self, text: str, prose: Prose, typed: Sequence[Finding]) -> None:
        self._text, self._prose, self._run = text, prose, prose.run
        self.typed = list(typed)
        """With no quoting claim supported whose sentence says more than its calls."""
        self._settled: list[Span] = []
        self.undecided = [*self._of_acts(), *self._of_checks()]
        self.undecided += [
            Undecided(each.text[:200], "It is too long, or too late, to be read.") for each in prose.unread
        ]

    def still_said(self, earlier: Prose) -> list[Undecided]:
        """What was sent back before, and now stands in a shape that is not read as a claim, such as a quotation."""
        covered = [each.span for each in self._prose.findings if each.span] + self._settled
        found = []
        for act, judged in earlier.acts:
            left = [term for term in judged.left if term.kind != "topic"]
            if judged.finding.verdict is Support.SUPPORTED or not left:
                continue
            wrong, whole = (
                stems_in(" ".join(term.text for term in left)),
                stems_in(f"{act.assertion.verb} {act.assertion.text}"),
            )
            for line in re.finditer(r"[^\n]+?(?:[.!?](?= [A-Z])|$)", self._blanked(covered), re.M):
                said = stems_in(line[0])
                if wrong <= said and len(whole & said) >= _ALIKE * len(whole) and not is_negated(line[0]):
                    found.append(Undecided(line[0].strip(), "It repeats a claim that was sent back. State it plainly."))
        return list(dict.fromkeys(found))

    def _blanked(self, spans: Sequence[Span]) -> str:
        letters = list(self._text)
        for start, end in spans:
            letters[start:end] = " " * (end - start)
        return "".join(letters)

    def _of_acts(self) -> Iterator[Undecided]:
        for act, judged in (*self._prose.acts, *self._prose.doubtful):
            finding, span = judged.finding, act.assertion.span
            if finding.claim.kind == "read" or finding.verdict is Support.SUPPORTED:
                continue
            why = self._flaw(act, judged) if (quoting := self._quoting(span)) else self._hint(judged)
            if why is None:
                self._settled.append(span)
                continue
            for place in quoting:
                if self.typed[place].verdict is Support.SUPPORTED:
                    self.typed[place] = replace(self.typed[place], verdict=Support.UNVERIFIABLE, why=why)
            if not finding.is_false:
                yield Undecided(self._text[slice(*span)].strip(), why)

    def _of_checks(self) -> Iterator[Undecided]:
        for each in self._prose.findings:
            if each.span and each.claim.kind == "check" and each.verdict is Support.UNVERIFIABLE:
                restated = [self.typed[place] for place in self._quoting(each.span)]
                if not any(
                    other.verdict is Support.SUPPORTED
                    and (other.claim.kind, other.claim.action) == ("check", each.claim.action)
                    and each.claim.values.items() <= other.claim.values.items()
                    for other in restated
                ):
                    yield Undecided(self._text[slice(*each.span)].strip(), each.why)

    def _quoting(self, span: Span) -> list[int]:
        """The places of the typed claims that quote these words, a part of them, or their sentence."""
        said = _letters(self._text[slice(*span)])
        quotes = [_letters(each.claim.quote or "") for each in self.typed]
        return [place for place, quote in enumerate(quotes) if quote and (said in quote or quote in said)]

    def _hint(self, judged: Judged) -> str:
        nearest = judged.finding.claim.action
        return judged.finding.why + (f" The nearest call is of `{nearest}`." if nearest else "")

    def _flaw(self, act: Act, judged: Judged) -> str | None:
        """Why the claims that quote it do not settle it."""
        quoting = [self.typed[place] for place in self._quoting(act.assertion.span)]
        if judged.finding.is_false:
            return judged.finding.why
        if not any(each.verdict is Support.SUPPORTED for each in quoting):
            return "No claim that quotes it is supported."
        steps = {step.id: step for step in self._run.trail.steps}

        def cited(*kinds: str) -> list[TrailStep]:
            backed = (each for each in quoting if each.verdict is Support.SUPPORTED and each.claim.kind in kinds)
            return list(dict.fromkeys(steps[call] for each in backed for call in each.calls))

        if act.assertion.voice not in ("own", "headless") and _shows_a_state(act, cited("read", "fact"), self._run):
            return None
        done = [each for step in cited("did") for each in self._run.evidence_of(step) if each.effect.fate == "done"]
        if not done:
            return (
                'It needs a claim of kind "did" for the call that changed something, or of a read that shows all of it.'
            )
        left = [term for term in act.left_by(done) if not self._is_a_paraphrase(term)]
        return f"The calls of the claim that quotes it do not have {named(left)}." if left else None

    def _is_a_paraphrase(self, term: Term) -> bool:
        """A word is the agent's own way to put it, unless it means something definite here."""
        if term.kind == "pronoun":
            return not term.value
        is_definite = term.value in self._run.own_words or (term.kind == "act" and term.value in _DEFINITE)
        return term.kind in ("word", "act") and not is_definite


_DEFINITE = ACTS | DECIDING | OPERATIONS


def _shows_a_state(act: Act, reads: Sequence[TrailStep], run: Run) -> bool:
    """Whether one object or one line of what was read has each of its values, and its verb."""
    terms = [term for term in act.terms if term.is_value] or values_in(act.assertion.sentence.topic, starts=False)
    terms += [Term("name", act.assertion.verb)] if stem(act.assertion.verb) in _DEFINITE else []
    for step in reads:
        result = step.result.value if step.result else None
        for line in _lines_of(result):
            evidence = Evidence(run.people, run.day_first)
            evidence.given = Passages([Passage("", line)])
            if terms and all(map(evidence.holds, terms)):
                return True
    return False


def _lines_of(result: object) -> Iterator[str]:
    texts = [result] if isinstance(result, str) else []
    for each in objects_in(result):
        flat = [str(value) for value in each.values() if not isinstance(value, dict | list)]
        texts += [value for value in flat if "\n" in value]
        yield " ".join(value for value in flat if "\n" not in value)
    for text in texts:
        yield from text.splitlines()


def _letters(text: str) -> str:
    """Without markup, spaces and case, which a quotation seldom keeps."""
    return "".join(words_of(text.lower()))
