"""Sentences that may claim an action and were not decided, and the typed claims that restate them.

The agent translates, and the runtime checks: a typed claim that quotes a sentence settles it only if the calls that the
claim rests on have each value of that sentence.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from stopgo.core.text import brief
from stopgo.report.prose.acts import Act, Judged, named
from stopgo.report.prose.findings import Prose, overlap
from stopgo.report.prose.grammar import Assertion, denies, is_bare, may_tell_a_result
from stopgo.report.prose.reads import was_read
from stopgo.report.prose.terms import Term, values_in
from stopgo.report.revision import Revision, is_a_symbol, is_an_admission
from stopgo.report.sentences import Sentence
from stopgo.report.trail import TrailStep
from stopgo.report.values import Finding, Span, Support, Undecided
from stopgo.report.words import DEFINITE, JOINING, letters_of, stems, stems_in

FORM = '{"kind": "did", "action": TOOL, "values": {ARGUMENT: VALUE}, "quote": THE_WORDS}'
_FAILING = stems("block stop refuse bounce")
_UNDER_A_HEADER = re.compile(r" *\|? *:?-{3}")
_OF_ACTS = ("did", "read", "fact", "state", "check")
_MISQUOTED = "A claim quotes these words, and the text does not have them. Take the claim out."


def offer(*, typed: bool) -> str:
    """What tells the agent how to settle a sentence."""
    how = "Add to `claims`" if typed else "Add a line of its own, `stopgo claim` and then"
    return (
        "Do not reword or split a sentence, and add none, except about calls that you make from now on. "
        "For each that is named above, do one of these. "
        '(1) Take it out, or whole clauses of it, as commas and "and" divide them. You may correct a number. '
        "What is left must keep its label, so if the label is named above, take out the whole line. "
        f"(2) {how} one typed claim for each call behind it: {FORM}. "
        "A value must be the whole argument, and `values` may be empty. "
        'The calls must have all its words, and only a vague verb is free. For what you only read, the kind is "read". '
        "(3) Put lines of the account below in its place, each whole and on its own line. That is always accepted. "
        '(4) Take it back, with "I did not" before it. If one of them comes again as it is, the run fails.'
    )


class Restating:
    """Holds a report's typed claims against the sentences that they quote."""

    def __init__(self, text: str, prose: Prose, typed: Sequence[Finding], revision: Revision | None = None) -> None:
        self._text, self._prose, self._run, self._revision = text, prose, prose.run, revision
        self.typed = list(typed)
        """With no quoting claim supported whose sentence says more than its calls."""

    def undecided(self, *, is_required: bool) -> list[Undecided]:
        """Unless claims are required, only the quoted sentences matter."""
        prose = self._prose
        self._check_quotes()
        if not is_required:
            return list(self._of_acts([each for each in prose.acts if self._quoting(each[0].assertion.span)]))
        acts = [*prose.acts, *prose.doubtful]
        spans = [*(act.assertion.span for act, _ in acts), *(each.span for each in prose.findings if each.span)]
        rest = [Act(each, self._run) for sentence in prose.sentences for each in self._rest_of(sentence, spans)]
        acts += [(act, act.judge()) for act in rest]
        reworded = self._reworded(acts)
        found = [Undecided(each.text, why) for each, why in reworded.items()]
        found += [
            *self._of_acts([each for each in acts if each[0].assertion.sentence not in reworded]),
            *self._of_checks(),
        ]
        found += [Undecided(each.text[:200], "It is too long, or too late, to be read.") for each in prose.unread]
        found += self._of_typed()
        for line in self._revision.new_blocks(self._text) if self._revision else ():
            found.append(Undecided(line, "It is new, and stands where stopgo does not read. Take it out."))
        return list(dict.fromkeys(found))

    def _check_quotes(self) -> None:
        """Words that stand only in a quote are never read, so the claim must not seem to back them."""
        said = letters_of(self._text)
        for place, each in enumerate(self.typed):
            quote = each.claim.quote or ""
            has_other_symbols = any(is_a_symbol(one) and one not in self._text for one in quote)
            if not each.is_false and (has_other_symbols or letters_of(quote) not in said):
                self.typed[place] = replace(each, verdict=Support.UNVERIFIABLE, why=_MISQUOTED)

    def _of_typed(self) -> Iterator[Undecided]:
        """A typed claim may stand in the text that the user reads, so it must be decided too."""
        for each in self.typed:
            is_open = each.verdict is Support.UNVERIFIABLE and each.claim.kind in _OF_ACTS and not each.claim.quote
            if is_open or each.why == _MISQUOTED:
                yield Undecided(each.claim.quote or brief(each.claim), each.why)

    def _reworded(self, acts: Sequence[tuple[Act, Judged]]) -> dict[Sentence, str]:
        """New sentences, but for those that tell of work that was done after the report came back."""
        revision = self._revision
        if revision is None:
            return {}
        later = {step.id for step in self._run.trail.steps if step.seq > revision.seq}
        findings = [*self._prose.findings, *(judged.finding for _, judged in acts)]

        def is_news(sentence: Sentence) -> bool:
            own = [(each, each.span) for each in findings if each.span and overlap(each.span, sentence.span)]
            backing = [[each, *(self.typed[place] for place in self._quoting(span))] for each, span in own]
            return bool(backing) and all(
                any(each.verdict is Support.SUPPORTED and later.intersection(each.calls) for each in group)
                for group in backing
            )

        return {each: why for each, why in revision.reworded(self._prose.sentences).items() if not is_news(each)}

    def _is_new(self, words: str) -> bool:
        return self._revision is not None and not self._revision.was_accepted(words)

    def _takes_back(self, sentence: Sentence) -> bool:
        return self._revision.takes_back(sentence) if self._revision else is_an_admission(sentence)

    def _rest_of(self, sentence: Sentence, spans: Sequence[Span]) -> Iterator[Assertion]:
        """The stretches of a sentence that hold no assertion, and may still tell of something done."""
        marks = [" " if any(start <= at < end for start, end in spans) else "x" for at in range(*sentence.span)]
        for stretch in re.finditer("x+", "".join(marks)):
            words = sentence.bare[stretch.start() : stretch.end()]
            has_values = bool(values_in(words))
            if self._takes_back(sentence) or (sentence.asks and not (has_values or self._is_new(sentence.text))):
                continue
            start, end = (sentence.start + at for at in stretch.span())
            may_claim = may_tell_a_result(words) or (has_values and self._may_show_a_result(sentence, words, spans))
            is_suspect = may_claim or self._is_new(self._text[start:end]) or self._quoting((start, end))
            if is_suspect and stems_in(self._text[start:end]) - JOINING:  # With what stands in quotation marks.
                yield Assertion(sentence, "fragment", "", stretch.start(), stretch.start(), stretch.end())

    def _may_show_a_result(self, sentence: Sentence, words: str, spans: Sequence[Span]) -> bool:
        """Values tell a result with no verb in a table's row, in a bare line, and beside a claim."""
        start = self._text.rfind("\n", 0, sentence.start) + 1
        line, _, rest = self._text[start:].partition("\n")
        if denies(words) or _UNDER_A_HEADER.match(rest):
            return False
        is_beside = any(overlap((start, start + len(line)), span) for span in spans)
        return is_beside or line.lstrip().startswith("|") or is_bare(words)

    def _of_acts(self, acts: Sequence[tuple[Act, Judged]]) -> Iterator[Undecided]:
        for act, judged in acts:
            finding, span = judged.finding, act.assertion.span
            if finding.verdict is Support.SUPPORTED:
                continue
            quoting = self._quoting(span)
            if not quoting and (self._admits_a_failure(act) or (not finding.is_false and self._is_background(act))):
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

    def _admits_a_failure(self, act: Act) -> bool:
        """As in "the refund of A-1 was blocked", where the call with all its values came to nothing."""
        values = [term for term in act.terms if term.is_value]
        failed = (step for step in self._run.acting if step.came_to_nothing)
        said = f"{act.assertion.verb} {act.assertion.text}"
        is_all_it_says = not re.search(r"(?i),|\b(?:I|we|and|but|then|not|until|first)\b", said)
        is_told = bool(values and _FAILING & stems_in(said)) and is_all_it_says and act.assertion.voice != "own"
        return is_told and any(all(map(each.holds, values)) for step in failed for each in self._run.evidence_of(step))

    def _is_background(self, act: Act) -> bool:
        """Its values stand together in something that was read, with those of its words that mean something here."""
        values = [term for term in act.terms if term.is_value]
        words = [term for term in act.terms if term.kind == "word" and term.value in DEFINITE | self._run.own_words]
        return len(values) > 1 and self._tells_what_was_read(act, self._run.trail.steps, [*values, *words])

    def _tells_what_was_read(self, act: Act, steps: Sequence[TrailStep], terms: list[Term]) -> bool:
        """Whether one object or one line of a result has each of the terms, and the verb."""
        if act.assertion.voice in ("own", "headless"):
            return False
        terms = terms + [Term("name", act.assertion.verb)] * bool(act.assertion.verb)
        terms = terms or values_in(act.assertion.sentence.topic, starts=False)
        return bool(terms) and was_read(self._run, steps, terms)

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
        said = letters_of(self._text[slice(*span)])
        quotes = [letters_of(each.claim.quote or "") for each in self.typed]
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
            return f"No claim that quotes it is supported. {quoting[0].why}"
        steps = {step.id: step for step in self._run.trail.steps}

        def cited(*kinds: str) -> list[TrailStep]:
            backed = (each for each in quoting if each.verdict is Support.SUPPORTED and each.claim.kind in kinds)
            return list(dict.fromkeys(steps[call] for each in backed for call in each.calls))

        if self._tells_what_was_read(
            act, cited("read", "fact"), [term for term in act.terms if term.kind != "pronoun"]
        ):
            return None
        kind = judged.finding.claim.kind
        done = [each for step in cited(kind) for each in self._run.evidence_of(step) if each.effect.fate == "done"]
        if not done:
            return f'It needs a claim of kind "{kind}" for the call behind it, or of a read that shows all of it.'
        if not act.terms:
            return "It does not say what was acted on."
        left = [term for term in act.left_by(done) if not self._is_a_paraphrase(term, act.assertion)]
        return f"The calls of the claim that quotes it do not have {named(left)}." if left else None

    def _is_a_paraphrase(self, term: Term, assertion: Assertion) -> bool:
        """The claim's action stands for the verb, unless that means something definite. Any other word may be false."""
        if term.kind == "pronoun":
            return True
        if term.value in DEFINITE | self._run.own_words:
            return False
        is_an_idiom = assertion.stem not in DEFINITE and f"{assertion.verb} {term.text} of " in assertion.sentence.text
        return term.kind == "act" or (term.kind == "word" and is_an_idiom)
