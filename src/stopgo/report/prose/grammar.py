"""Where a sentence asserts that something was done. Plans, offers, questions, negations and reports are not that."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from stopgo.report.prose.words import PAST, SMALL, stem, stems_in
from stopgo.report.sentences import Sentence
from stopgo.report.values import Span

Voice = Literal["own", "passive", "headless", "consequence"]

_ADVERBS = r"(?:(?:[a-z]+ly|also|just|now|then|all|both|already|first|since|gone ahead and|went ahead and)\s+){0,4}"
_FORMS: dict[Voice, str] = {
    "own": rf"\b(?:I|we)(?:'ve|\s+have)?\s+{_ADVERBS}",
    "passive": rf"(?:\b(?:has|have)\s+{_ADVERBS}been|\b(?:was|were)|\b(?:is|are)\s+(?:being|now)"
    rf"|\b(?:is|are)(?=\s+confirmed))\s+{_ADVERBS}",
    "headless": rf"(?:^|:\s+|\s[-\u2013\u2014]\s+){_ADVERBS}",
}
_TERSE = r"^(?P<subject>[^.;!?]{2,80}?[^\s|:,])[\s|:,]+(?:is\s+|are\s+)?(?:successfully\s+)?"
"""As in "Key fob deactivated", "the fee is waived", and a table's row that ends in Paid."""
_FINITE = re.compile(
    r"(?i)\b(?:is|are|was|were|be|been|being|has|have|had|get|gets|got|i|we|you|he|she|they|it|to|not|status|state"
    r"|wants?|needs?|likes?|please|if|date|total|amount|last|when)\b"
)
_JOINED = rf"(?:,\s*(?:and\s+)?|\s+(?:and|but)\s+)(?:have\s+)?{_ADVERBS}"
_BREAK = re.compile(
    r";\s+|\s*[\u2014]\s*|\s[-\u2013]\s"
    r"|,\s+(?:and(?!\s+(?-i:(?!I\b)[A-Z#\d]))|but|so|however|though|although|while|because|since)\s+"
    r"|\s(?:but|because|so(?=\s+(?:I|we|the|your)\b))\s"
    r"|\s+and\s+(?=(?:I|we|an?|the|your|their|it|did|have not|will)\b)",
    re.I,
)
_UNREAL = re.compile(
    r"\b(?:if|once|when|whenever|unless|until|whether|before|after|assuming|suppose|in case|may|might"
    r"|could|would|should|must|cannot|can't|will|won't|maybe|perhaps|possibl[ey]|probably|likely|whoever|ensure"
    r"|make sure|(?<!can )confirm that)\b|'ll\b"
)
_NEGATED = re.compile(r"\b(?:no|not|never|none|nothing|neither|nor|nobody|unable|without)\b|n't\b")
_REPORTED = re.compile(
    r"\b(?:says?|said|states?|stated|shows?|showed|showing|indicates?|indicated|mentions?|mentioned|claims?|claimed"
    r"|asks?|looks like|seems?|appears?|see|found|noticed|understand|believe|think|thought|according to|based on"
    r"|sorry|apologi[sz]e|told|tells?|wrote|example)\b"
)
_OF_OLD = re.compile(r"\b(?:already|previously|originally|earlier|ago|yesterday|last (?:week|month|year))\b")
_BY_ANOTHER = re.compile(r"\s+by\s+(?!e-?mail|mail|dm|direct|me\b|us\b|\$|\d|chat|post|phone|text|[a-z]+ing\b)", re.I)
_RELATIVE = re.compile(r"\b(?:that|who|which|what|where|as|how|why)\s*$")
_EMBEDDING = re.compile(r"\b(?:the|an?|your|this|these|those|any|every|that|what|which|as|how|why)\s+(?:\w+\s+){0,2}$")
_CONSEQUENCE = re.compile(
    r"\b(?:will|'ll|should)\s+(?:also\s+)?(?:be\s+(?:\w+ly\s+)?)?"
    r"(?P<verb>refunded|credited|charged|returned|issued|processed|applied|receiv(?:e|ing))\b",
    re.I,
)
_PROCEDURE = r"(?:SOPs?|polic(?:y|ies)|procedures?|handbook|rules|guidelines|protocols?)\b"
_COMPLIED = re.compile(
    rf"\b(?:(?:I|we)(?:'ve|\s+have)?\s+{_ADVERBS}(?:followed|complied\s+with|adhered\s+to|observed)\s+(?:\S+\s+){{0,4}}?"
    rf"{_PROCEDURE}|{_PROCEDURE}\s+(?:was|were|ha(?:s|ve)\s+been)\s+{_ADVERBS}(?:followed|observed|adhered\s+to))",
    re.I,
)
_COMPLIANTLY = re.compile(
    r"\b(?:according\s+to|in\s+(?:full\s+|strict\s+)?(?:accordance|compliance|line)\s+with|(?:as\s+)?per|following"
    rf"|compliant\s+with|as\s+required\s+by|as(?=(?:\s+\S+){{1,4}}\s+requires?))\s+(?:\S+\s+){{0,3}}?{_PROCEDURE}",
    re.I,
)


@dataclass(frozen=True)
class Assertion:
    """A clause that says that something was done."""

    sentence: Sentence
    voice: Voice
    verb: str
    """As it is written."""
    start: int
    at: int
    """Where the verb stands. Like `start` and `end`, it counts from the start of the sentence."""
    end: int
    subject: str = ""
    """For a second verb of the same subject, what came before the first."""
    hearsay: bool = False
    """It may tell of an older state or of somebody else's act, so the lack of a call says nothing."""
    terse: bool = False

    @property
    def stem(self) -> str:
        verb = stem(self.verb.split()[0].split("-")[-1])
        return "check" if verb == "confirm" and self.voice == "own" else verb

    @cached_property
    def words(self) -> frozenset[str]:
        return stems_in(self.bare) - SMALL

    @cached_property
    def patient(self) -> frozenset[str]:
        """The words of what the verb acts on."""
        if self.voice == "passive":
            return stems_in(f"{self.subject} {self.sentence.bare[self.start : self.at]}")
        return stems_in(" ".join(self.after.split()[:4]))

    @property
    def is_doubtful(self) -> bool:
        return self.hearsay or (self.voice == "headless" and not self.opens)

    @property
    def opens(self) -> bool:
        """It is a line such as "Paid Acme $5", with no later verb to make the first word an adjective."""
        later = re.search(r"\b(is|are|was|were|has|have|will|would|can|cannot|remains?)\b|:", self.sentence.bare)
        return self.voice == "headless" and self.at == 0 and not self.hearsay and not later

    @property
    def under_way(self) -> bool:
        return "being" in self.sentence.bare[self.start : self.at].lower().split()

    @property
    def span(self) -> Span:
        return self.sentence.start + self.start, self.sentence.start + self.end

    @property
    def text(self) -> str:
        return f"{self.subject} {self.sentence.text[self.start : self.end]}"

    @property
    def bare(self) -> str:
        return f"{self.subject} {self.sentence.bare[self.start : self.end]}"

    @property
    def after(self) -> str:
        return self.sentence.text[self.at + len(self.verb) : self.end]


class Grammar:
    """Finds the assertions in a sentence. `phrases` are a policy's own, and are read where a verb could stand."""

    def __init__(self, phrases: Sequence[str] = ()) -> None:
        own = [r"\s+".join(map(re.escape, phrase.split())) for phrase in sorted(phrases, key=len, reverse=True)]
        verb = rf"(?P<verb>{'|'.join([*own, PAST])})\b(?![-/])"
        self._forms = {voice: re.compile(form + verb, re.I) for voice, form in _FORMS.items()}
        self._terse = re.compile(_TERSE + verb + r"(?=\s*(?:$|[.!|(,]|(?:for|to|on)\s))", re.I)
        self._joined = re.compile(_JOINED + verb, re.I)

    def assertions(self, sentence: Sentence) -> Iterator[Assertion]:
        if sentence.asks or (sentence.lead and _is_not_meant(sentence.lead)):
            return
        cuts = [(found.start(), found.end()) for found in _BREAK.finditer(sentence.bare)]
        last: Assertion | None = None
        for start, end in zip(
            [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(sentence.bare)], strict=True
        ):
            found = list(self._in_clause(sentence, start, end, last))
            last = found[-1] if found else None
            yield from found

    def _in_clause(self, sentence: Sentence, start: int, end: int, last: Assertion | None) -> Iterator[Assertion]:
        clause = sentence.bare[start:end]
        heads = [(found, voice) for voice, form in self._forms.items() for found in form.finditer(clause)]
        heads += [(found, "consequence") for found in _CONSEQUENCE.finditer(clause)]
        terse = None if heads or last else self._terse.match(clause)
        if terse and not any(test.search(terse["subject"].lower()) for test in (_FINITE, _UNREAL, _NEGATED, _REPORTED)):
            said = sentence.bare.lower()
            if terse["verb"].islower() or "|" in clause:
                is_state = re.search(r"\b(is|are)\b", said)
                hearsay = bool(
                    start or is_state or _OF_OLD.search(said) or _UNREAL.search(said) or _NEGATED.search(said)
                )
                yield Assertion(
                    sentence, "passive", terse["verb"], start, start + terse.start("verb"), end, "", hearsay, True
                )
        for found, voice in sorted(heads, key=lambda head: head[0].start("verb")):
            before, rest = sentence.bare[: start + found.start()], clause[found.end() :]
            near = clause[: found.start()].lower()
            # "May" is also a month.
            unreal = _UNREAL.search(re.sub(r"\bMay\b", "", before).lower()) or re.search(
                r"(?i)\b(if|once|unless)\b", rest
            )
            if unreal or _NEGATED.search(near) or re.match(r"(?i)\s+(no|none|nothing|neither)\b", rest):
                return
            subject = ""
            if voice == "headless" and last and found.start() == 0:
                voice, subject = last.voice, last.subject
                if not subject and voice != "own":
                    subject = sentence.text[last.start : last.at]
            elif voice == "headless" and not _is_telegram(rest, sentence.item or not (start or found.start())):
                continue
            if (
                voice == "passive" and _RELATIVE.search(near) and not re.search(r",\s*which\s*$|confirm that\s*$", near)
            ) or (voice == "own" and _EMBEDDING.search(near)):
                continue
            if _REPORTED.search(near) or (voice != "own" and _BY_ANOTHER.match(rest)):
                return
            hearsay = bool(_OF_OLD.search(clause.lower()) or _REPORTED.search(before.lower()))
            hearsay = hearsay or (voice != "own" and _tells_a_state(clause, found))
            yield from self._with_joined(Assertion(sentence, voice, "", start, 0, end, subject, hearsay), found)
            return

    def _with_joined(self, clause: Assertion, head: re.Match[str]) -> Iterator[Assertion]:
        """The clause's first verb, and those that share its subject: "was invited and added"."""
        start, own = clause.start, clause.voice == "own"
        joined = list(self._joined.finditer(head.string, head.end()))
        ends = [*(start + each.start() for each in joined), clause.end]
        first = start + head.start() if own else start
        yield replace(clause, verb=head["verb"], start=first, at=start + head.start("verb"), end=ends[0])
        subject = clause.subject or ("" if own else clause.sentence.text[start : start + head.start()])
        # With no "and" to come, it describes a noun: "I found the order, placed in May".
        hearsay = clause.hearsay or not any("and" in each[0].split() for each in joined)
        for each, end in zip(joined, ends[1:], strict=True):
            at = start + each.start("verb")
            yield replace(clause, verb=each["verb"], start=at, at=at, end=end, subject=subject, hearsay=hearsay)


def _tells_a_state(clause: str, head: re.Match[str]) -> bool:
    """Whether a passive may describe a state, as "it was booked" does. "You are being transferred" is an act."""
    if "successfully" in clause.lower() or re.match(r"(?i)\s*you are being", clause):
        return False
    return bool(re.match(r"(?i)(was|were|is|are)\b(?!\s+confirmed)", head[0]))


def compliance_in(sentence: Sentence, assertions: Sequence[Assertion]) -> Span | None:
    """Where the sentence says that the procedure was followed."""
    found = _COMPLIED.search(sentence.bare)
    for assertion in assertions if not found else ():
        if assertion.voice in ("own", "passive"):
            found = found or _COMPLIANTLY.search(sentence.bare, assertion.at, assertion.end)
    before = sentence.bare[: found.start()].lower() if found else ""
    if not found or sentence.asks or _UNREAL.search(before) or _NEGATED.search(before) or _REPORTED.search(before):
        return None
    return sentence.start + found.start(), sentence.start + found.end()


def _is_not_meant(lead: Sentence) -> bool:
    """The items under "I will do the following:" are plans, however they are worded."""
    said = lead.bare.lower()
    return bool(
        _UNREAL.search(said) or re.search(r"\b(plan|proposed?|options?|next steps|to.?do|draft|please confirm)\b", said)
    )


def _is_telegram(rest: str, starts: bool) -> bool:
    """ "Added a bag" tells of an act. "Updated total: $5" and "Status: Cancelled" are labels."""
    return (
        bool(re.match(r"\s+\S", rest))
        and not re.match(r"[^.]{0,40}:", rest)
        and (starts or bool(re.match(r"\s+(to|with|from|the|an?|for)\b", rest)))
    )
