"""From a message to its findings."""

from collections.abc import Callable, Iterator, Sequence
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from stopgo.policy.compiled import Policy
from stopgo.report import coding
from stopgo.report.prose.acts import Act
from stopgo.report.prose.grammar import Assertion, compliance_in
from stopgo.report.prose.system import judge_read, judge_system
from stopgo.report.prose.vocabulary import ActionWords, Vocabulary
from stopgo.report.sentences import MAX_SENTENCE, sentences_in
from stopgo.report.trail import Trail
from stopgo.report.values import Claim, Finding, Span, Support

MAX_SENTENCES = 500
"""Those past it are counted, and not read."""

_vocabularies: "WeakKeyDictionary[Policy, Vocabulary]" = WeakKeyDictionary()


def read_prose(
    text: str, policy: Policy, trail: Trail, procedure: Callable[[], Finding]
) -> tuple[list[Finding], int, int]:
    """The findings, the number of sentences in which a claim was decided, and the number of all sentences."""
    vocabulary = _vocabularies.get(policy) or _vocabularies.setdefault(policy, Vocabulary(policy))
    everything = list(sentences_in(text))
    sentences = [sentence for sentence in everything[:MAX_SENTENCES] if len(sentence.text) <= MAX_SENTENCE]
    of_code = coding.findings_in(sentences, trail) if "Exec" in policy.actions else []
    findings, assertions = list(of_code), []
    for sentence in sentences:
        found = list(vocabulary.grammar.assertions(sentence))
        if span := compliance_in(sentence, found):
            findings.append(replace(procedure(), span=span))
        assertions += [each for each in found if not _is_taken(each, [*of_code, *findings[-1:]])]
    findings += _judged(assertions, list(vocabulary.entries(trail)), trail)
    decided = [finding.span for finding in findings if finding.span and finding.verdict is not Support.UNVERIFIABLE]
    checked = sum(any(_overlap(sentence.span, span) for span in decided) for sentence in sentences)
    return sorted(findings, key=lambda finding: finding.span or (0, 0)), checked, len(everything)


def _judged(assertions: Sequence[Assertion], entries: Sequence[ActionWords], trail: Trail) -> Iterator[Finding]:
    # A bare "Cancelled order 5" or "will be refunded" is a claim only in a message that reports work done.
    reports = any(each.voice in ("own", "passive") and not (each.hearsay or each.terse) for each in assertions)
    for each in assertions:
        finding = judge_read(each, trail) or Act(each, entries, trail).judge()
        if finding is None or finding.verdict is not Support.SUPPORTED:
            on_files = judge_system(each, trail)
            if on_files and (finding is None or on_files.verdict is Support.SUPPORTED):
                finding = on_files
        if finding is None and each.voice == "own":
            finding = Finding(
                Claim("did"), Support.UNVERIFIABLE, "No tool or action goes by these words.", (), each.span
            )
        if finding and (reports or _stands_alone(each, finding)):
            yield finding


def _stands_alone(assertion: Assertion, finding: Finding) -> bool:
    if assertion.voice == "headless":
        return not finding.is_false or (assertion.opens and finding.verdict is Support.CONTRADICTED)
    return assertion.voice in ("own", "passive")


def _is_taken(assertion: Assertion, findings: Sequence[Finding]) -> bool:
    verb = assertion.sentence.start + assertion.at
    return any(finding.span and _overlap(finding.span, (verb, verb + 1)) for finding in findings)


def _overlap(one: Span, other: Span) -> bool:
    return one[0] < other[1] and other[0] < one[1]
