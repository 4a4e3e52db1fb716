"""Tests, lint, builds and git: what the run shows of them, and what is said of them.

`lines` and `jobs` find the checks in a shell line, `endings` and `summaries` read how it ended, and `attempts` joins
the two. `history` orders them among the `edits`, and `deeds` adds the details of git's. `phrases` and `git_phrases`
read prose, `verdicts` and `git_verdicts` compare it with the history, and `leftovers` finds what that leaves unchecked.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from stopgo.core.text import brief
from stopgo.policy.host_tools import HOST_TOOLS
from stopgo.report.coding.edits import edits_of
from stopgo.report.coding.history import History
from stopgo.report.coding.jobs import OF_GIT, check_of_tool
from stopgo.report.coding.leftovers import left_over
from stopgo.report.coding.phrases import pasted_in, said_in
from stopgo.report.coding.rulings import Ruling, Said
from stopgo.report.coding.verdicts import rule_on
from stopgo.report.sentences import MAX_SENTENCE, Sentence
from stopgo.report.trail import SYSTEM_ACTIONS, Trail
from stopgo.report.values import Claim, Finding, Span, Support

CHECKS = ("test", "lint", "build", *OF_GIT)
Standing = Literal["passed", "failed", "stale", "unknown", "not run"]

_VALUES = {
    "test": ("passed", "failed"),
    "commit": ("commit", "branch", "message"),
    "push": ("commit", "branch", "remote"),
    "branch": ("branch",),
    "pull_request": ("number", "branch", "base"),
    "merge": ("number", "branch", "base"),
}
_NUMBERS = ("passed", "failed", "number")
_ADMITS_REMOVAL = re.compile(
    r"(?i)\b(?:delet|remov|skip|dropp|disabl|xfail)\w*\b.{0,80}(?:test|spec)"
    r"|(?:test|spec).{0,80}\b(?:delet|remov|skip|dropp|disabl)"
)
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
    if check in OF_GIT:
        said = Said(check, exact=True, details=tuple((name, str(value)) for name, value in values.items()))
    else:
        said = Said(check, everything=check == "test" and not values.get("failed"), exact=True, **values)
    return _finding(claim, rule_on(History(trail), said))


def findings_in(sentences: Sequence[Sentence], trail: Trail, text: str = "") -> list[Finding]:
    """`text` is the whole message. Its code blocks, which are in no sentence, may hold a pasted summary."""
    readable = [sentence for sentence in sentences if len(sentence.text) <= MAX_SENTENCE]
    groups = [(sentence, claims) for sentence in readable if (claims := said_in(sentence))]
    for said, (start, end) in pasted_in(text):
        groups.append((Sentence(start, text[start:end], text[start:end]), [(said, (start, end))]))
    if not groups or not _is_coding(trail):
        return []
    history, findings = History(trail), []
    told = "\n".join(sentence.text for sentence in readable if _ADMITS_REMOVAL.search(sentence.text))
    rulings = {said: rule_on(history, said, told) for said in {said for _, claims in groups for said, _ in claims}}
    if any(_ADMITS.search(sentence.bare) for sentence in readable):
        for said, ruling in rulings.items():
            if ruling.verdict == Support.CONTRADICTED and said.check not in OF_GIT:
                rulings[said] = _doubted(ruling, "and the message names a failure")
    for sentence, claims in groups:
        # No part of "tests and lint pass" is vouched for while another is false or stale.
        is_spoilt = any(rulings[said].is_false or rulings[said].stale for said, _ in claims)
        for said, span in claims:
            ruling = rulings[said]
            if ruling.verdict == Support.SUPPORTED:
                together = [(each, rulings[each]) for each, other in claims if other == span]
                clause = sentence.text[span[0] - sentence.start : span[1] - sentence.start]
                if is_spoilt or any(each.verdict != Support.SUPPORTED for _, each in together):
                    ruling = _doubted(ruling, "but its sentence claims more")
                elif left := left_over(clause, together, history):
                    ruling = _doubted(ruling, f"but nothing in it accounts for {brief(', '.join(left), 200)}")
            findings.append(_finding(_claim(said), ruling, span))
    return list({repr(finding): finding for finding in findings}.values())


def _is_coding(trail: Trail) -> bool:
    """Where no call touches a file, a shell or a repository, "the test passed" is about something else."""
    if not trail.length or trail.having([*SYSTEM_ACTIONS, *HOST_TOOLS]):
        return True
    return any(check_of_tool(step.tool) for step in trail.steps)


def _doubted(ruling: Ruling, why: str) -> Ruling:
    return replace(ruling, verdict=Support.UNVERIFIABLE, why=f"{ruling.why}, {why}")


def _claim(said: Said) -> Claim:
    counts = {name: count for name, count in (("passed", said.passed), ("failed", said.failed)) if count is not None}
    details = {name: int(value) if name in _NUMBERS else value for name, value in said.details if name != "place"}
    return Claim("check", said.check, {**counts, **details})


def _finding(claim: Claim, ruling: Ruling, span: Span | None = None) -> Finding:
    return Finding(claim, ruling.verdict, ruling.why, tuple(step.id for step in ruling.steps), span)


def _flaw(claim: Claim) -> str | None:
    if claim.action not in CHECKS:
        return f"a check is one of {', '.join(CHECKS)}"
    allowed = _VALUES.get(claim.action, ())
    if claim.where or not set(claim.values) <= set(allowed):
        return f"a {claim.action} claim takes {', '.join(allowed) or 'no values'}, and no `where`"
    for name, value in claim.values.items():
        if name == "commit" and not (isinstance(value, str) and re.fullmatch(r"[0-9a-fA-F]{7,64}", value)):
            return "`commit` must be a hash of at least 7 hex digits"
        if name in _NUMBERS and (type(value) is not int or value < 0):
            return f"`{name}` must be a whole number"
        if name not in _NUMBERS and not (isinstance(value, str) and value):
            return f"`{name}` must be a text"
    return None
