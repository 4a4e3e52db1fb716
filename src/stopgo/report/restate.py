"""Sentences that may claim an action and were not decided, and the typed claims that restate them.

The agent translates, and the runtime checks: a typed claim that quotes a sentence settles it only if the calls that the
claim rests on have each value of that sentence.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.shapes import Mismatch
from stopgo.policy.compiled import Policy
from stopgo.report.compare import objects_in
from stopgo.report.effects import is_read
from stopgo.report.exact import MAX_CLAIMS, claims_from
from stopgo.report.lines import START, LineKind
from stopgo.report.prose.acts import Act, Judged, named
from stopgo.report.prose.evidence import Evidence, Passage, Passages
from stopgo.report.prose.findings import Prose
from stopgo.report.prose.grammar import Assertion, may_tell_a_result
from stopgo.report.prose.prefilter import may_have
from stopgo.report.prose.terms import Term, values_in
from stopgo.report.sentences import Sentence
from stopgo.report.trail import TrailStep
from stopgo.report.values import Claim, Finding, Span, Support, Undecided
from stopgo.report.words import ACTS, DECIDING, FILLER, OPERATIONS, stem, stems, stems_in, words_of

_FORM = '{"kind": "did", "action": TOOL, "values": {ARGUMENT: VALUE}, "quote": THE_WORDS}'
_LINES = LineKind(
    re.compile(START + r"claim\b:?(.*)$", re.I | re.M),
    f"stopgo claim {_FORM}",
    MAX_CLAIMS,
    f"A report has at most {MAX_CLAIMS} `stopgo claim` lines.",
)
_DEFINITE = ACTS | DECIDING | OPERATIONS
_JOINING = FILLER | stems("and but so then or in on to with for of by as i")
_ADMISSION = re.compile(r"(?i)(?:I|we) (?:did|have|could)(?:n't| not) (\w.*)")


def offer(*, typed: bool) -> str:
    """The line that tells the agent how to restate a sentence."""
    how = "Add to `claims`" if typed else "Add a line of its own, `stopgo claim` and then"
    return (
        f"{how} one typed claim for each call behind an undecided sentence: {_FORM}. For a state that you only read, "
        'the kind is "read". Or take it out. Leave the rest as it is, '
        'since any new words must be plainly borne out by a call. To take a claim back, put "I did not" before it.'
    )


def read_lines(text: str, policy: Policy) -> tuple[list[Claim], list[str], str]:
    """The claims of `stopgo claim` lines, what is wrong with those that cannot be read, and the text without them."""
    return _LINES.read(text, lambda words: _claims_in(words, policy))


def _claims_in(words: str, policy: Policy) -> list[Claim]:
    try:
        return claims_from([jsonio.loads(words.strip("*_` \r").encode())], policy)
    except (StopgoError, jsonio.BadJson) as error:
        raise Mismatch(str(error).removeprefix("Claim 1 cannot be read: ")) from None


@dataclass(frozen=True)
class Earlier:
    """The first report whose claims were sent back, as its letters."""

    whole: str
    accepted: str
    """Without what was objected to."""
    objected: frozenset[str]
    """The stems of that."""


def first_objected_to(sent_back: Sequence[Mapping[str, Any]]) -> Earlier | None:
    for report in sent_back:
        text = report["text"]
        false = [each for each in report["findings"] if each["verdict"] in ("contradicted", "unsupported")]
        objected = [text[slice(*each["span"])] for each in false if each["span"]]
        objected += [each["quote"] for each in report.get("undecided", ())]
        if objected:
            rest = re.split("|".join(map(re.escape, objected)), text)
            return Earlier(_letters(text), "|".join(map(_letters, rest)), stems_in(" ".join(objected)))
    return None


class Restating:
    """Holds a report's typed claims against the sentences that they quote.

    Once claims have been sent back, all new words must be decided, and none counts as a paraphrase. A claim can be
    reworded in more ways than any grammar knows.
    """

    def __init__(self, text: str, prose: Prose, typed: Sequence[Finding], earlier: Earlier | None = None) -> None:
        self._text, self._prose, self._run, self._earlier = text, prose, prose.run, earlier
        self.typed = list(typed)
        """With no quoting claim supported whose sentence says more than its calls."""

    def undecided(self, *, is_required: bool) -> list[Undecided]:
        """Unless claims are required, only the quoted sentences matter."""
        prose = self._prose
        if not is_required:
            return list(self._of_acts([each for each in prose.acts if self._quoting(each[0].assertion.span)]))
        acts = [*prose.acts, *prose.doubtful]
        spans = [*(act.assertion.span for act, _ in acts), *(each.span for each in prose.findings if each.span)]
        rest = [Act(each, self._run) for sentence in prose.sentences for each in self._rest_of(sentence, spans)]
        found = [*self._of_acts([*acts, *((act, act.judge()) for act in rest)]), *self._of_checks()]
        found += [Undecided(each.text[:200], "It is too long, or too late, to be read.") for each in prose.unread]
        return list(dict.fromkeys([*found, *self._new_blocks()]))

    def _is_new(self, words: str) -> bool:
        return self._earlier is not None and _letters(words) not in self._earlier.accepted

    def _takes_back(self, sentence: Sentence) -> bool:
        """It denies what was objected to in no other words, or denies a plain act and names no value."""
        denial = _ADMISSION.fullmatch(sentence.text)
        if denial is None or re.search(r"(?i)\b(?:but|just|only|all|that|which|I|my)\b|[,;:]", denial[1]):
            return False  # "I did not send one but two" says the opposite.
        if stem(denial[1].split()[0].rstrip(".")) in _DEFINITE and not values_in(denial[1]):
            return True
        return stems_in(denial[1]) <= _JOINING | (self._earlier.objected if self._earlier else frozenset())

    def _rest_of(self, sentence: Sentence, spans: Sequence[Span]) -> Iterator[Assertion]:
        """The stretches of a sentence that hold no assertion, and may still tell of something done."""
        marks = [" " if any(start <= at < end for start, end in spans) else "x" for at in range(*sentence.span)]
        for stretch in re.finditer("x+", "".join(marks)):
            words = sentence.bare[stretch.start() : stretch.end()]
            has_values = bool(values_in(words))
            if self._takes_back(sentence) or (sentence.asks and not (has_values or self._is_new(sentence.text))):
                continue
            start, end = (sentence.start + at for at in stretch.span())
            is_suspect = may_tell_a_result(words) or self._is_new(self._text[start:end]) or self._quoting((start, end))
            if is_suspect and stems_in(self._text[start:end]) - _JOINING:  # With what stands in quotation marks.
                yield Assertion(sentence, "fragment", "", stretch.start(), stretch.start(), stretch.end())

    def _new_blocks(self) -> Iterator[Undecided]:
        """Quotations, code blocks and unticked boxes are not read as claims, so none may be added."""
        letters = list(self._text)
        for start, end in (each.span for each in (*self._prose.sentences, *self._prose.unread)):
            letters[start:end] = " " * (end - start)
        for line in "".join(letters).splitlines():
            words = re.sub(r"^\W*\d{1,3}[.)]\s", "", line)  # Without a list's number.
            # A number alone is a part of many older texts.
            if (
                re.search(r"[^\W_]", words)
                and self._earlier
                and (self._is_new(words) or not re.search(r"[A-Za-z]", words))
            ):
                yield Undecided(line.strip(), "It is new, and stands where stopgo does not read. Take it out.")

    def _of_acts(self, acts: Sequence[tuple[Act, Judged]]) -> Iterator[Undecided]:
        for act, judged in acts:
            finding, span = judged.finding, act.assertion.span
            if finding.claim.kind == "read" or finding.verdict is Support.SUPPORTED:
                continue
            quoting = self._quoting(span)
            if not quoting and not finding.is_false and self._tells_what_was_read(act, self._run.trail.steps, 2):
                continue
            why = self._flaw(act, judged) if quoting else self._hint(act, judged)
            if why is None:
                continue
            for place in quoting:
                if self.typed[place].verdict is Support.SUPPORTED:
                    self.typed[place] = replace(self.typed[place], verdict=Support.UNVERIFIABLE, why=why)
            # A fragment's verdict is no finding, so it is told here.
            if not finding.is_false or finding not in self._prose.findings:
                yield Undecided(self._text[slice(*span)].strip(), why)

    def _tells_what_was_read(self, act: Act, steps: Sequence[TrailStep], fewest: int) -> bool:
        """Whether one object or one line of a result has each of its values, and the words that mean something here."""
        terms = [term for term in act.terms if term.is_value]
        if act.assertion.voice in ("own", "headless") or len(terms) < fewest:
            return False
        terms += [term for term in act.terms if term.kind == "word" and term.value in _DEFINITE | self._run.own_words]
        terms += [Term("name", act.assertion.verb)] if act.assertion.verb else []
        terms = terms or values_in(act.assertion.sentence.topic, starts=False)
        words = [term.text for term in terms if term.kind in ("id", "name")]
        for step in steps:
            if step.succeeded and step.result and (is_read(step) or step.is_opaque or self._is_a_script(step)):
                lines = _lines_of(step.result.value) if all(may_have(step, word) for word in words) else ()
                for line in lines:
                    evidence = Evidence(self._run.people, self._run.day_first)
                    evidence.given = Passages([Passage("", line)])
                    if terms and all(map(evidence.holds, terms)):
                        return True
        return False

    def _is_a_script(self, step: TrailStep) -> bool:
        return self._run.policy.is_staged(step.tool)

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

    def _hint(self, act: Act, judged: Judged) -> str:
        if not act.assertion.verb and not judged.finding.calls:
            return "It may tell of something that was done, and no call shows all of it."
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

        is_new = self._earlier and _letters(self._text[slice(*act.assertion.span)]) not in self._earlier.whole
        if self._tells_what_was_read(act, cited("read", "fact"), 2 if is_new else 0):
            return None
        done = [each for step in cited("did") for each in self._run.evidence_of(step) if each.effect.fate == "done"]
        if not done:
            return (
                'It needs a claim of kind "did" for the call that changed something, or of a read that shows all of it.'
            )
        left = [
            term for term in act.left_by(done) if (is_new and term.kind != "pronoun") or not self._is_a_paraphrase(term)
        ]
        return f"The calls of the claim that quotes it do not have {named(left)}." if left else None

    def _is_a_paraphrase(self, term: Term) -> bool:
        """A word is the agent's own way to put it, unless it means something definite here."""
        if term.kind in ("pronoun", "unreadable"):
            return not any(map(str.isdigit, term.text))
        is_definite = term.value in self._run.own_words or (term.kind == "act" and term.value in _DEFINITE)
        return term.kind in ("word", "act") and not is_definite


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
