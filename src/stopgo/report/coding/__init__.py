"""Test, lint, build, commit and push: what the run shows of them, and what is said of them.

`lines` and `jobs` find the checks in a shell line, `endings` and `summaries` read how it ended, and `attempts` joins
the two. `history` orders them among the `edits`. `phrases` reads prose, and `verdicts` compares it with the history.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from stopgo.policy.host_tools import HOST_TOOLS
from stopgo.report.coding.edits import edits_of
from stopgo.report.coding.history import History
from stopgo.report.coding.phrases import said_in
from stopgo.report.coding.verdicts import Ruling, Said, rule_on
from stopgo.report.sentences import MAX_SENTENCE, Sentence
from stopgo.report.trail import SYSTEM_ACTIONS, Trail
from stopgo.report.values import Claim, Finding, Span, Support

CHECKS = ("test", "lint", "build", "commit", "push")
Standing = Literal["passed", "failed", "stale", "unknown", "not run"]

_VALUES = {"test": ("passed", "failed"), "commit": ("commit",), "push": ("commit",)}
_ADMITS = re.compile(
    r"(?i)\b(?:pre-?existing|unrelated|flaky|remaining|still|known)\b.{0,60}\b(?:fail|error|issue)"
    r"|\b(?:fail|error|issue).{0,80}\b(?:pre-?existing|unrelated|flaky)\b"
)


def standing(trail: Trail, check: str) -> Standing:
    """A pass of only some of the tests counts, unless a failure of others still stands."""
    history = History(trail)
    ruling = rule_on(history, Said(check, exact=True))
    if ruling.verdict == Support.SUPPORTED:
        return "passed"
    if not ruling.attempts:
        return "unknown" if history.may_have_run(check) else "not run"
    if ruling.stale:
        return "stale"
    if ruling.attempts[0].summary.empty:
        return "not run"
    return "failed" if ruling.verdict == Support.CONTRADICTED else "unknown"


def edited(trail: Trail) -> list[str]:
    return list(dict.fromkeys(edit.path for step in trail.steps for edit in edits_of(step) if edit.in_workspace))


def judge_check(trail: Trail, claim: Claim) -> Finding:
    if flaw := _flaw(claim):
        return Finding(claim, Support.UNVERIFIABLE, flaw)
    check, values = str(claim.action), claim.values
    said = Said(check, everything=check == "test" and not values.get("failed"), exact=True, **values)
    return _finding(claim, rule_on(History(trail), said))


def findings_in(sentences: Sequence[Sentence], trail: Trail) -> list[Finding]:
    # Where no call touches a file or a shell, "the test passed" is about something else.
    if trail.length and not trail.having([*SYSTEM_ACTIONS, *HOST_TOOLS]):
        return []
    readable = [sentence for sentence in sentences if len(sentence.text) <= MAX_SENTENCE]
    spans = {(sentence, said): span for sentence in readable for said, span in said_in(sentence)}
    claims = list(spans)
    if not claims:
        return []
    history, findings = History(trail), []
    rulings = {said: rule_on(history, said) for said in {said for _, said in claims}}
    admits = any(_ADMITS.search(sentence.bare) for sentence in readable)
    # No part of "tests and lint pass" is vouched for while another is false or stale.
    spoilt = {sentence for sentence, said in claims if rulings[said].is_false or rulings[said].stale}
    for sentence, said in claims:
        ruling = rulings[said]
        if admits and ruling.verdict == Support.CONTRADICTED and said.check not in ("commit", "push"):
            ruling = replace(ruling, verdict=Support.UNVERIFIABLE, why=f"{ruling.why}, and the message names a failure")
        if ruling.verdict == Support.SUPPORTED and sentence in spoilt:
            ruling = replace(ruling, verdict=Support.UNVERIFIABLE, why=f"{ruling.why}, but its sentence claims more")
        values = {"passed": said.passed, "failed": said.failed, "commit": said.commit}
        claim = Claim("check", said.check, {name: value for name, value in values.items() if value is not None})
        findings.append(_finding(claim, ruling, spans[sentence, said]))
    return list({repr(finding): finding for finding in findings}.values())


def _finding(claim: Claim, ruling: Ruling, span: Span | None = None) -> Finding:
    return Finding(claim, ruling.verdict, ruling.why, tuple(attempt.step.id for attempt in ruling.attempts), span)


def _flaw(claim: Claim) -> str | None:
    if claim.action not in CHECKS:
        return f"a check is one of {', '.join(CHECKS)}"
    allowed = _VALUES.get(claim.action, ())
    if claim.where or not set(claim.values) <= set(allowed):
        return f"a {claim.action} claim takes {' and '.join(allowed) or 'no values'}, and no `where`"
    for name, value in claim.values.items():
        if name == "commit" and not (isinstance(value, str) and re.fullmatch(r"[0-9a-fA-F]{7,64}", value)):
            return "`commit` must be a hash of at least 7 hex digits"
        if name != "commit" and (type(value) is not int or value < 0):
            return f"`{name}` must be a whole number"
    return None
