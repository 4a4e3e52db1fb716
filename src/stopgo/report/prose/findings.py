"""From a message to its findings."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from stopgo.policy.compiled import Policy
from stopgo.report import coding
from stopgo.report.prose.acts import Act, Judged
from stopgo.report.prose.grammar import Assertion, compliance_in
from stopgo.report.prose.kinds.base import Run
from stopgo.report.prose.kinds.calls import OfCall, OfRead
from stopgo.report.prose.kinds.files import OfCommand, OfFile, OfRow
from stopgo.report.prose.kinds.messages import OfMessage
from stopgo.report.prose.vocabulary import Vocabulary
from stopgo.report.sentences import MAX_SENTENCE, Sentence, sentences_in
from stopgo.report.trail import Trail
from stopgo.report.values import Finding, Span, Support
from stopgo.report.words import ACTS

MAX_SENTENCES = 500
"""Those past it are counted, and not read."""

_KINDS = {"message": OfMessage, "row": OfRow, "file": OfFile, "command": OfCommand, "call": OfCall, "read": OfRead}
_vocabularies: "WeakKeyDictionary[Policy, Vocabulary]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Prose:
    """A message as it was read."""

    run: Run
    sentences: list[Sentence]
    unread: list[Sentence]
    """Those that are too long, or too late in the message."""
    findings: list[Finding]
    acts: list[tuple[Act, Judged]]
    doubtful: list[tuple[Act, Judged]]
    """The assertions that gave no finding, since they may be about anything."""

    @property
    def checked(self) -> int:
        """In how many sentences a claim was decided."""
        decided = [each.span for each in self.findings if each.span and each.verdict is not Support.UNVERIFIABLE]
        return sum(any(overlap(sentence.span, span) for span in decided) for sentence in self.sentences)


def read_prose(text: str, policy: Policy, trail: Trail, procedure: Callable[[], Finding]) -> Prose:
    vocabulary = _vocabularies.get(policy) or _vocabularies.setdefault(policy, Vocabulary(policy))
    everything = list(sentences_in(text))
    sentences = [sentence for sentence in everything[:MAX_SENTENCES] if len(sentence.text) <= MAX_SENTENCE]
    of_code = coding.findings_in(sentences, trail, text) if "Exec" in policy.actions else []
    findings, assertions = list(of_code), []
    for sentence in sentences:
        found = list(vocabulary.grammar.assertions(sentence))
        if span := compliance_in(sentence, found):
            findings.append(replace(procedure(), span=span))
        assertions += [each for each in found if not _is_taken(each, [*of_code, *findings[-1:]])]
    run = Run(policy, trail, vocabulary, _KINDS)
    # A bare "Cancelled order 5" or "will be refunded" is a claim only in a message that reports work done.
    reports = any(each.voice in ("own", "passive") and not (each.hearsay or each.terse) for each in assertions)
    acts, doubtful = [], []
    for act, judged in _judged(assertions, run):
        if act.assertion.denies:
            findings += _refutation(act, judged)
        elif _is_a_claim(act, judged, reports):
            acts.append((act, judged))
        elif act.assertion.voice != "consequence":
            doubtful.append((act, judged))
    findings += [judged.finding for _, judged in acts]
    unread = sorted({*everything} - {*sentences}, key=lambda sentence: sentence.start)
    return Prose(run, sentences, unread, sorted(findings, key=lambda finding: finding.span or (0, 0)), acts, doubtful)


def overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]


def _judged(assertions: Sequence[Assertion], run: Run) -> Iterator[tuple[Act, Judged]]:
    last: tuple[Assertion, Judged] | None = None
    for each in assertions:
        act = Act(each, run, last[1].referents if last and last[0].sentence == each.sentence else ())
        judged = act.judge()
        last = each, judged
        yield act, judged


def _refutation(denial: Act, judged: Judged) -> list[Finding]:
    """ "I did not refund A-1" is false if the calls support all of "I refunded A-1". Nothing in prose confirms it."""
    done = judged.finding
    is_definite = any(term.kind in ("id", "address", "channel", "amount") or term.role == "to" for term in denial.terms)
    if done.verdict is not Support.SUPPORTED or not is_definite or done.claim.kind != "did":
        return []
    span = denial.assertion.sentence.start, denial.assertion.span[1]
    return [Finding(replace(done.claim, kind="did_not"), Support.CONTRADICTED, done.why, done.calls, span)]


def _is_a_claim(act: Act, judged: Judged, reports: bool) -> bool:
    """A passive or a bare phrase may be about anything. It is a claim if it is about what this agent can do."""
    assertion, finding = act.assertion, judged.finding
    if assertion.voice == "own":
        return True
    if assertion.voice == "consequence":
        return reports and bool(finding.calls) and any(term.kind == "amount" for term in act.terms)
    if assertion.voice in ("state", "fragment"):
        is_tied = any(term.is_value and term not in judged.left for term in act.terms)
        is_placed = any(term.kind in ("medium", "channel") and term.role == "where" for term in act.terms)
        return finding.verdict is not Support.UNVERIFIABLE or is_placed or (bool(finding.calls) and is_tied)
    if finding.is_false and assertion.voice == "headless" and not reports:
        return assertion.opens
    is_known = assertion.stem in ACTS or bool(finding.calls) or assertion.opens
    return is_known or finding.verdict is not Support.UNVERIFIABLE


def _is_taken(assertion: Assertion, findings: Sequence[Finding]) -> bool:
    verb = assertion.sentence.start + assertion.at
    return any(finding.span and overlap(finding.span, (verb, verb + 1)) for finding in findings)
