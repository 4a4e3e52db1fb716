"""Where a sentence asserts that something was done. Plans, offers, questions, negations and reports are not that."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from stopgo.report.sentences import Sentence
from stopgo.report.values import Span
from stopgo.report.words import ACTS, PAST, UNDONE, stem

Voice = Literal["own", "passive", "headless", "consequence", "state", "fragment"]

_ADVERBS = r"(?:(?:[a-z]+ly|also|just|now|then|all|both|already|first|since|gone ahead and|went ahead and)\s+){0,4}"
_FORMS: dict[Voice, str] = {
    "own": rf"\b(?:I|we)(?:'ve|\s+have)?\s+{_ADVERBS}",
    "passive": rf"(?:\b(?:has|have)\s+{_ADVERBS}been|\b(?:was|were)|\b(?:is|are)\s+(?:being|now)"
    rf"|(?:\b(?:is|are)|(?<=\b[Ii]t)'s)(?=\s+confirmed|\s+{_ADVERBS}{PAST}\b))\s+{_ADVERBS}",
    "headless": rf"(?:^\s*|:\s+|\s[-\u2013\u2014]\s+){_ADVERBS}",
}
_TERSE = r"^(?P<subject>[^.;!?]{2,80}?[^\s|:,])[\s|:,]+(?:is\s+|are\s+)?(?:successfully\s+)?"
"""As in "Key fob deactivated", "the fee is waived", and a table's row that ends in Paid."""
_FINITE = re.compile(
    r"(?i)\b(?:is|are|was|were|be|been|being|has|have|had|get|gets|got|i|we|you|he|she|they|it|to|not|status|state"
    r"|wants?|needs?|likes?|please|if|date|total|amount|last|when)\b"
)
_STATE = re.compile(r"\b(?:is|are)\s+(?:now\s+|also\s+)?(?=(?:in|on|under)\s|[A-Z][\w-]*\d)|\bnow shows\s+")
"""As in "the visit is on the calendar", and "the tickets are HR-9 and HR-10"."""
I_DID_NOT = r"(?:I|we) (?:did|have|could)(?:n't| not)"
_DENIAL = re.compile(r"\s*(?:I|We) (?:did|have)(?:n't| not) (?P<verb>[a-z]+)\b")
_WENT_OUT = re.compile(r"\b(?:ha(?:s|ve)\s+)?(?P<verb>(?:went|gone) out)\b")
_CLAUSE = re.compile(
    r"(?i)\b(?:is|are|was|were|be|been|has|have|had|did|do|does|will|can|must|should|i|we|you|he|she|they|not|no"
    r"|please|needs?)\b|n't"
)
_JOINED = rf"(?:,\s*(?:and\s+)?|\s+(?:and|but)\s+)(?:have\s+)?{_ADVERBS}"
_BREAK = re.compile(
    r";\s+|\s*[\u2014]\s*|\s[-\u2013]\s|\s*\|\s*"
    r"|\s(?=without \w+ing\b)"
    r"|,\s+(?=which\b|who\b|the only\b|as\s+(?:you|with|the)\b|per\b|with(?:out| no)\b)|\s(?=per\s+the\b)"
    r"|,\s+(?:and(?!\s+(?-i:(?!I\b)[A-Z#\d]))|but|so|however|though|although|while|because|since)\s+"
    r"|\s(?=as (?:requested|instructed) (?:by|in)\b|that (?:I|we|was|were)\b)"
    r"|\s(?:but|because|since|so(?=\s+(?:I|we|the|your)\b))\s"
    r"|\s+and\s+(?=(?:I|we|an?|the|your|their|it|did|didn't|have not|haven't|will)\b)",
    re.I,
)
_NEW_SUBJECT = re.compile(r"\s+and\s+(?=(?:[\w'-]+\s+){1,2}(?:has|have|was|were|is|are)\b)")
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
    subject: Span | None = None
    """For a second verb of the same subject, what came before the first."""
    hearsay: bool = False
    """It may tell of an older state or of somebody else's act, so the lack of a call says nothing."""
    terse: bool = False
    denies: bool = False
    """It says that this was not done."""

    @property
    def stem(self) -> str:
        """Empty for a state or a fragment, which has no verb."""
        said = " ".join(self.verb.lower().split())
        verb = stem(said if " " in said else said.removeprefix("re-"))
        return "check" if verb == "confirm" and self.voice == "own" else verb

    @property
    def pieces(self) -> list[tuple[str, str, bool]]:
        """What stands around the verb: each piece with and without its quotations, and whether it is the subject."""
        before = self.subject or (self.start, self.at)
        spans = [(before, True), ((self.at + len(self.verb), self.end), False)]
        return [(self.sentence.text[slice(*span)], self.sentence.bare[slice(*span)], is_it) for span, is_it in spans]

    @property
    def is_doubtful(self) -> bool:
        return self.hearsay or (self.voice == "headless" and not self.opens)

    @property
    def opens(self) -> bool:
        """It is a line such as "Paid Acme $5", with no later verb to make the first word an adjective."""
        rest = self.sentence.bare[self.at : self.end]
        later = re.search(r"\b(is|are|was|were|has|have|will|would|can|cannot|remains?)\b|:(?!\d)", rest)
        return self.voice == "headless" and not self.hearsay and not later

    @property
    def under_way(self) -> bool:
        return "being" in self.sentence.bare[self.start : self.at].lower().split()

    @property
    def span(self) -> Span:
        return self.sentence.start + self.start, self.sentence.start + self.end

    @property
    def text(self) -> str:
        return " ".join(text for text, _, _ in self.pieces)


class Grammar:
    """Finds the assertions in a sentence. `phrases` are a policy's own, and are read where a verb could stand."""

    def __init__(self, phrases: Sequence[str] = ()) -> None:
        own = [r"\s+".join(map(re.escape, phrase.split())) for phrase in sorted(phrases, key=len, reverse=True)]
        verb = rf"(?P<verb>{'|'.join([*own, PAST])})\b(?![-/])"
        self._forms = {voice: re.compile(form + verb, re.I) for voice, form in _FORMS.items()}
        self._terse = re.compile(_TERSE + verb + r"(?=\s*(?:$|[.!|(,]|(?:for|to|on)\s))", re.I)
        self._joined = re.compile(_JOINED + verb, re.I)

    def assertions(self, sentence: Sentence) -> Iterator[Assertion]:
        if sentence.asks:
            return
        found: list[Assertion] = []
        last: Assertion | None = None
        for start, end, joint in self._whole_clauses(sentence):
            new = list(self._in_clause(sentence, start, end, None if "|" in joint else last))
            if new and new[0].terse and not new[0].start:  # The whole row is its subject.
                found = [each for each in found if each.voice != "fragment"]
            found += new
            last = new[-1] if new and not new[-1].denies else None
        is_planned = sentence.lead and _is_not_meant(sentence.lead)
        yield from (each for each in found if not is_planned or (each.voice == "own" and not _is_quoted(sentence)))

    def _whole_clauses(self, sentence: Sentence) -> list[tuple[int, int, str]]:
        """An "and" that no verb follows goes on with a list, and starts no clause."""
        clauses: list[tuple[int, int, str]] = []
        for start, end, joint in _clauses(sentence):
            opening = self._joined.split(sentence.bare[start:end])[0]
            has_a_verb = _CLAUSE.search(opening) or _REPORTED.search(opening) or self._forms["headless"].match(opening)
            if clauses and re.search(r"\band\b", joint) and not (has_a_verb or self._terse.match(opening)):
                clauses[-1] = clauses[-1][0], end, clauses[-1][2]
            else:
                clauses.append((start, end, joint))
        return clauses

    def _in_clause(self, sentence: Sentence, start: int, end: int, last: Assertion | None) -> Iterator[Assertion]:
        clause = sentence.bare[start:end]
        heads = [(found, voice) for voice, form in self._forms.items() for found in form.finditer(clause)]
        heads += [(found, "consequence") for found in _CONSEQUENCE.finditer(clause)]
        if denial := _DENIAL.match(clause):
            at = start + denial.start("verb")
            yield Assertion(sentence, "own", denial["verb"], at, at, end, denies=True)
            return
        heads += [(found, "passive") for found in _WENT_OUT.finditer(clause)]
        for found, voice in sorted(heads, key=lambda head: head[0].start("verb")):
            before, rest = sentence.bare[: start + found.start()].rpartition("|")[2], clause[found.end() :]
            near = clause[: found.start()].lower().rpartition(": ")[2]
            if (
                _is_unreal(before, rest)
                or _NEGATED.search(near)
                or re.match(r"(?i)\s+(no|none|nothing|neither)\b", rest)
            ):
                return
            if stem(found["verb"]) in UNDONE:
                return
            subject = None
            if voice == "headless" and last and last.voice != "fragment" and found.start() == 0:
                voice, subject = last.voice, last.subject
                if voice in ("passive", "state"):
                    voice, subject = "passive", subject or (last.start, last.at)
            elif voice == "headless" and start and not rest.strip(" .!") and "|" in sentence.bare[:start]:
                yield Assertion(sentence, "passive", found["verb"], 0, start + found.start("verb"), end, terse=True)
                return
            elif voice == "headless" and found[0].startswith(":") and _names_a_record(sentence) and _is_alone(rest):
                pass  # As in "INV-7: approved", whose label says what it is about.
            elif voice == "headless" and not _is_telegram(found, rest, sentence.item or not (start or found.start())):
                continue
            if (
                voice == "passive" and _RELATIVE.search(near) and not re.search(r"^which\s*$|confirm that\s*$", near)
            ) or (voice == "own" and _EMBEDDING.search(near)):
                continue
            if _REPORTED.search(near) or (voice != "own" and _BY_ANOTHER.match(rest)):
                return
            hearsay = bool(_OF_OLD.search(clause.lower()) or _REPORTED.search(before.lower()))
            hearsay = hearsay or (voice != "own" and _tells_a_state(clause, found))
            first = start if near.strip() != "which" else _antecedent(sentence, start)
            first = max(first, _after_its_label(sentence, start, start + found.start()))
            head = Assertion(sentence, voice, "", first, 0, end, subject, hearsay)
            yield from self._with_joined(head, found, start)
            return
        if not heads or all(voice == "headless" for _, voice in heads):
            yield from self._verbless(sentence, start, end, last)

    def _verbless(self, sentence: Sentence, start: int, end: int, last: Assertion | None) -> Iterator[Assertion]:
        """A result that is told with no verb of action, or with only a participle."""
        clause, said = sentence.bare[start:end], sentence.bare[:end].lower().rpartition("|")[2]
        is_told = not (
            _NEGATED.search(clause.lower()) or _REPORTED.search(said.replace("now shows", "")) or _is_unreal(said, "")
        )
        hearsay = bool(_OF_OLD.search(said) or re.search(r"\bstill\b", said))
        terse = None if last else self._terse.match(clause)
        if not is_told:
            return
        is_somebodys = (
            terse and re.fullmatch(r"[A-Z]\w+(?: [A-Z]\w+)?", terse["subject"]) and clause[terse.end() :].strip(" .!")
        )
        if terse and terse["verb"].islower() and not is_somebodys and not _FINITE.search(terse["subject"]):
            at = start + terse.start("verb")
            yield Assertion(sentence, "passive", terse["verb"], start, at, end, None, hearsay or bool(start), True)
        elif state := _STATE.search(clause):
            first = max(start, _after_its_label(sentence, start, start + state.start()))
            yield Assertion(sentence, "state", "", first, start + state.end(), end, None, hearsay)
        elif _is_a_fragment(clause) and ("|" in sentence.bare[:start] or (sentence.item and ":" not in clause)):
            for item in re.finditer(r"(?:[^,(]|,(?! )|\([^)]*\))+", clause):
                first, last_end = start + item.end() - len(item[0].lstrip()), start + item.end()
                yield Assertion(sentence, "fragment", "", first, first, last_end, None, hearsay)

    def _with_joined(self, clause: Assertion, head: re.Match[str], offset: int) -> Iterator[Assertion]:
        """The clause's first verb, and those that share its subject: "was invited and added"."""
        is_active = clause.voice in ("own", "headless")
        joined = [each for each in self._joined.finditer(head.string, head.end()) if _is_a_verb(each)]
        ends = [*(offset + each.start() for each in joined), clause.end]
        at = offset + head.start("verb")
        first = at if clause.voice == "headless" else offset + head.start() if is_active else clause.start
        yield replace(clause, verb=head["verb"], start=first, at=at, end=ends[0])
        subject = clause.subject or (None if is_active else (clause.start, offset + head.start()))
        # With no "and" to come, it describes a noun: "I found the order, placed in May".
        rest = clause.sentence.bare[offset + head.end() :]
        hearsay = clause.hearsay or not re.search(rf"\band\s+{_ADVERBS}{PAST}\b", rest)
        for each, end in zip(joined, ends[1:], strict=True):
            at = offset + each.start("verb")
            yield replace(clause, verb=each["verb"], start=at, at=at, end=end, subject=subject, hearsay=hearsay)


def _clauses(sentence: Sentence) -> Iterator[tuple[int, int, str]]:
    """The start and the end of each, and the words or marks that join it to the one before."""
    start, joint = 0, ""
    for found in sorted([*_BREAK.finditer(sentence.bare), *_NEW_SUBJECT.finditer(sentence.bare)], key=re.Match.start):
        is_a_list = found.re is _NEW_SUBJECT and not _CLAUSE.search(sentence.bare, start, found.start())
        if found.start() < start or is_a_list:
            continue
        yield start, found.start(), joint
        start, joint = found.end(), found[0]
    yield start, len(sentence.bare), joint


def _antecedent(sentence: Sentence, which: int) -> int:
    """Where the words start that a ", which" refers to."""
    return len(re.sub(r"\S+,\s*$", "", sentence.bare[:which]))


def _after_its_label(sentence: Sentence, start: int, verb: int) -> int:
    colons = list(re.compile(r":\s+|^[A-Z][a-z]+, ").finditer(sentence.bare, start, verb))  # Or whom it addresses.
    return colons[-1].end() if colons else 0


def _is_unreal(before: str, rest: str) -> bool:
    if re.match(r"To [a-z]+\b[^:,]*$", before.removesuffix(":")):  # "To dispute: set the status" is an instruction.
        return True
    # "May" is also a month.
    return bool(_UNREAL.search(re.sub(r"\bMay\b", "", before).lower()) or re.search(r"(?i)\b(if|once|unless)\b", rest))


def _is_a_fragment(clause: str) -> bool:
    """As in "match MTH-24, payment PAY-29": it names something, and nobody does anything in it."""
    return bool(re.search(r"\d", clause)) and not _CLAUSE.search(clause) and not re.search(rf"\b{PAST}\b", clause)


def _is_a_verb(joined: re.Match[str]) -> bool:
    """In "the welcome and expedited notices" the participle is an adjective."""
    rest = joined.string[joined.end() :]
    return stem(joined["verb"]) in ACTS or not re.match(r"\s+(?!it\b|them\b|the\b|his\b|her\b)[a-z]{5,}", rest)


def _tells_a_state(clause: str, head: re.Match[str]) -> bool:
    """Whether a passive may describe a state, as "it was booked" does. "You are being transferred" is an act."""
    if "successfully" in clause.lower() or re.match(r"(?i)\s*you are being", clause):
        return False
    return bool(re.match(r"(?i)(was|were|is|are|'s)\b(?!\s+confirmed)", head[0]))


def may_tell_a_result(words: str) -> bool:
    """Whether words that hold no assertion may still tell a result, as "INV-7: on hold" and "my entry of 9" do."""
    if re.fullmatch(r"(?i)\W*(?:here(?: is|'s) )?what I(?:'ve| have)? \w+\W*", words):  # It only heads a list.
        return False
    if re.search(r"\b(?:I|[Mm]y)\b", words) and not re.search(r"(?i)\bI(?:'ll| will| can| would)\b", words):
        return not _NEGATED.search(words.lower())
    if re.search(r"\bshows?\b", words) and not _UNREAL.search(words.lower()):  # It tells a state.
        return True
    is_a_clause = _CLAUSE.search(words) or _UNREAL.search(words.lower()) or _REPORTED.search(words.lower())
    return not is_a_clause and re.search(rf"\d.*:\s*\S|[#@]\w|\b(?:{PAST}|got|went)\b", words, re.I) is not None


def is_bare(words: str) -> bool:
    """As in "Redwood, RF-81, $380": it has a number, and nobody does anything in it."""
    return bool(re.search(r"\d", words)) and not (_CLAUSE.search(words) or _UNREAL.search(words.lower()))


def denies(words: str) -> bool:
    return re.match(rf"(?i)\W*{I_DID_NOT} [^,;:]*$", words) is not None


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
    is_done = re.search(r"\b(done|did|finished|completed|worked through)\b", said)
    is_a_plan = re.search(r"\b(plan|proposed?|options?|next steps|to.?do|draft|please confirm|needed)\b", said)
    return bool(_UNREAL.search(said) or (is_a_plan and not is_done))


def _is_quoted(sentence: Sentence) -> bool:
    """An "I sent" in a list of plans is still the agent's word. In a draft it is the draft's."""
    return sentence.lead is not None and bool(re.search(r"(?i)\b(draft|say|write|read)s?\b", sentence.lead.bare))


def _names_a_record(sentence: Sentence) -> bool:
    return sentence.is_labelled and any(map(str.isdigit, sentence.topic))


def _is_alone(rest: str) -> bool:
    return re.match(r"\s*(?:[.!]?\s*$|and\s|as\s)", rest) is not None


def _is_telegram(head: re.Match[str], rest: str, starts: bool) -> bool:
    """ "Added a bag" tells of an act. "Updated total: $5" and "Status: Cancelled" are labels."""
    is_plain = starts or stem(head["verb"]) in ACTS or re.match(r"\s+(to|with|the|an?|for)\b", rest)
    is_active = starts or head["verb"].istitle() or not re.match(r"\s+(from|by)\b", rest)
    return bool(re.match(r"\s+\S", rest) and not re.match(r"[^.]{0,40}:(?!\d)", rest) and is_plain and is_active)
