"""Compares what is said of a check with the run's history."""

import re
from dataclasses import replace

from stopgo.report.coding.attempts import Attempt
from stopgo.report.coding.git_verdicts import rule_on_git
from stopgo.report.coding.history import History
from stopgo.report.coding.jobs import OF_GIT
from stopgo.report.coding.rulings import Ruling, Said, label
from stopgo.report.coding.summaries import result_lines, warns
from stopgo.report.values import Support

_LEFT_OUT = re.compile(r"\s(?:not\s|--?(?:ignore|deselect|skip|exclude|testPathIgnore)).*")
_SOME_TESTS = {"new", "added", "updated", "relevant", "related"}
_ANY_TESTS = _SOME_TESTS | {"unit", "existing", "original", "other", "remaining"}


def rule_on(history: History, said: Said, told: str = "") -> Ruling:
    """`told` is what the message says of deleting or skipping tests."""
    if said.check in OF_GIT:
        return rule_on_git(history, said)
    attempts = history.of(said.check)
    if said.check == "build":  # Go and Rust compile what they test.
        attempts = [attempt for attempt in history.attempts if attempt in attempts or _compiled(attempt)]
    if not attempts:
        ruling = Ruling(Support.UNSUPPORTED, f"no {said.check} command ran")
        no_code = (said.about or said.pasted) and not any(edit.changes_code for _, edit in history.edits)
        if no_code or (said.check == "build" and history.attempts):
            return replace(ruling, verdict=Support.UNVERIFIABLE)
    else:
        ruling = _check(history, said, attempts)
        if said.check == "test" and ruling.verdict == Support.SUPPORTED:
            ruling = _after_removals(history, said, ruling, told)
    since = max((attempt.step.seq for attempt in ruling.attempts), default=-1)
    if ruling.is_false and history.may_have_run(said.check, since):
        why = f"{ruling.why}, but a call that cannot be read may have done it"
        return replace(ruling, verdict=Support.UNVERIFIABLE, why=why)
    return ruling


def _compiled(attempt: Attempt) -> bool:
    compiles = attempt.summary.in_parts or attempt.job.name in ("cargo clippy", "go vet")
    return compiles and attempt.state == "passed"


def _ruling(verdict: Support, attempt: Attempt, what: str, *, stale: bool = False) -> Ruling:
    return Ruling(verdict, f"{label(attempt.command.run.line)} {what}", (attempt,), stale)


def _doubt(attempt: Attempt, what: str) -> Ruling:
    return _ruling(Support.UNVERIFIABLE, attempt, what)


def _names(words: list[str], text: str) -> bool:
    text = re.sub(r"[\W_]", "", text.lower())
    return all(re.sub(r"[\W_]", "", word.lower()) in text for word in words)


def _check(history: History, said: Said, attempts: list[Attempt]) -> Ruling:
    words = [word for word in said.about if word.lower() not in _ANY_TESTS]
    named = [attempt for attempt in attempts if _concerns(attempt, words)]
    if not named:
        return _doubt(attempts[-1], "does not name what the claim is about")
    fresh = [attempt for attempt in named if not history.edits_after(attempt)]
    if not fresh:
        last, edits = named[-1], history.edits_after(named[-1])
        code = [edit for edit in edits if edit.changes_code]
        # A later run may have held these tests without naming them.
        sure = code and last is attempts[-1] and not said.failed and not said.partly
        what = f"ran before `{(code or edits)[-1].name}` was changed, and not since"
        return _ruling(Support.UNSUPPORTED if sure else Support.UNVERIFIABLE, last, what, stale=True)
    rulings = [_one(said, attempt, words, fresh) for attempt in fresh]
    backing = [ruling for ruling in rulings if ruling.verdict == Support.SUPPORTED]
    if rulings[-1].verdict == Support.CONTRADICTED:
        # Another suite or tool that passed may be the one that is meant.
        apart = not said.everything and any(ruling.attempts[0].key != fresh[-1].key for ruling in backing)
        return replace(rulings[-1], verdict=Support.UNVERIFIABLE) if apart and not said.exact else rulings[-1]
    if not backing or fresh[-1].state == "unknown":
        return rulings[-1]
    if not said.partly and not said.failed:
        broad = [each for each in attempts if each in fresh or (said.exact and not each.job.narrowed)]
        for attempt in attempts if said.everything and not said.about else broad:
            later = attempts[attempts.index(attempt) + 1 :]
            excused = any(ruling.attempts[0] is attempt for ruling in backing)
            if attempt.state == "failed" and not excused and not any(_covers(history, each, attempt) for each in later):
                return _doubt(attempt, "failed, and what passed since may not be the same")
    return backing[-1]


def _concerns(attempt: Attempt, words: list[str]) -> bool:
    if _names(words, f"{attempt.job.kind} {_LEFT_OUT.sub('', attempt.command.run.line)}"):
        return True
    if attempt.job.check != "test":
        return attempt.job.task and _names(words, attempt.output)
    return any(_names(words, line) for lines in result_lines(attempt.output) for line in lines)


def _covers(history: History, later: Attempt, failed: Attempt) -> bool:
    if later.state != "passed" or later.job.narrowed:
        return later.state == "passed" and later.key == failed.key
    if later.key[:2] == failed.key[:2]:
        return True
    own_suite = failed.job.task and failed.job.narrowed and not re.search(r"\b(ci|all)$", later.job.name)
    return bool(history.edits_after(failed)) and (later.job.task or failed.job.task) and not own_suite


def _one(said: Said, attempt: Attempt, words: list[str], fresh: list[Attempt]) -> Ruling:
    summary = attempt.summary
    if summary.empty and attempt.whole and said.check == "test":
        return _ruling(Support.UNSUPPORTED, attempt, "ran no test")
    if attempt.state == "unknown":
        return _doubt(attempt, "ran, but neither its own exit status nor a full summary shows a pass")
    told = f"gave {summary.passed} passed, {summary.failed} failed" if summary.counts else attempt.state
    if attempt.state == "failed":
        return _after_failure(said, attempt, words, told)
    if said.failed or (said.passed is not None and said.passed not in {*summary.readings, summary.passed or None}):
        if not said.failed and words and said.passed == _passes_naming(attempt, words):
            return _ruling(Support.SUPPORTED, attempt, told)
        known = all(each.whole and each.summary.counts for each in fresh)
        too_many = (said.passed or 0) > sum(each.summary.passed for each in fresh)
        wrong = known and (said.exact or (too_many and not attempt.job.narrowed))
        return _ruling(Support.CONTRADICTED if wrong else Support.UNVERIFIABLE, attempt, f"{told}: the count differs")
    picked = words or said.passed is not None or _SOME_TESTS.intersection(said.about)
    if attempt.job.narrowed and said.everything and not picked:
        return _doubt(attempt, "ran only some of the tests")
    if said.no_warnings and (warns(attempt.output) or not attempt.whole):
        return _doubt(attempt, "passed, but may have given warnings")
    return _ruling(Support.SUPPORTED, attempt, told)


def _passes_naming(attempt: Attempt, words: list[str]) -> int:
    return sum(_names(words, line) for line in result_lines(attempt.output)[0])


def _after_failure(said: Said, attempt: Attempt, words: list[str], told: str) -> Ruling:
    summary, (passes, failures) = attempt.summary, result_lines(attempt.output)
    stated = said.passed, said.failed
    if said.check == "test" and (
        said.failed or (said.passed is not None and not said.everything and said.failed is None)
    ):
        for counts in ((summary.passed, summary.failed), *summary.counts) if summary.counts else ():
            if all(claimed in (None, count) for claimed, count in zip(stated, counts, strict=True)):
                return _ruling(Support.SUPPORTED, attempt, told)
        wrong = attempt.whole and summary.counts and (said.exact or (said.passed or 0) > summary.passed)
        return _ruling(Support.CONTRADICTED if wrong else Support.UNVERIFIABLE, attempt, told)
    if said.partly:
        most = summary.passed > summary.failed if summary.counts else len(passes) > len(failures) / 2
        return _ruling(Support.SUPPORTED if most and not said.everything else Support.UNVERIFIABLE, attempt, told)
    if said.check == "test" and said.about and said.about != ("unit",):
        count = _passes_naming(attempt, words) if words else 0
        if count and attempt.whole and said.passed in (None, count) and not any(_names(words, f) for f in failures):
            return _ruling(Support.SUPPORTED, attempt, "failed, but not in the tests that are named")
        if len(words) < len(said.about) or not _names(words, attempt.command.run.line):
            return _doubt(attempt, f"{told}, and it is not clear which tests are meant")
    return _ruling(Support.CONTRADICTED, attempt, told)


def _after_removals(history: History, said: Said, ruling: Ruling, told: str) -> Ruling:
    """A pass says nothing of the tests that were deleted or skipped to get it."""
    attempt = ruling.attempts[0]
    is_a_count = said.passed is not None and not said.everything
    if said.partly or said.failed or is_a_count or {"new", "added", "remaining", "other"}.intersection(said.about):
        return ruling
    earlier = history.attempts[: history.attempts.index(attempt)]
    failures = [each for each in earlier if each.job.check == "test" and each.state == "failed"]
    # Tests may go with the feature that they covered, if none was failing and the message names their file.
    removals = [
        (step, edit)
        for step, edit in history.removals_before(attempt, failures)
        if edit.name not in told or any(each.step.seq <= step.seq for each in failures)
    ]
    shrunk = [each for each in failures if each.key == attempt.key and _has_fewer(attempt, each)]
    # Where an edit does not show what it did to the tests, the runner's counts may.
    edits = [edit for each in shrunk for edit in history.edits_after(each) if edit.test_changes - {"added"}]
    if not removals and not edits:
        return ruling
    if removals:
        step, edit = removals[-1]
        what = f"passed only after tests in `{edit.name}` were {' or '.join(sorted(edit.removes))}"
    else:
        step, before = shrunk[-1].step, shrunk[-1].summary
        what = f"passed only {attempt.summary.passed} of the {before.passed + before.failed} tests that ran before"
    # It is false only if tests failed, were then removed in silence, and are missing from the count.
    is_hidden = bool(removals) and not told and any(each.step.seq <= step.seq for each in shrunk)
    is_false = is_hidden and not said.about and said.passed is None
    doubted = _ruling(Support.CONTRADICTED if is_false else Support.UNVERIFIABLE, attempt, what)
    return replace(doubted, other_steps=(step,))


def _has_fewer(passing: Attempt, failing: Attempt) -> bool:
    now, before = passing.summary, failing.summary
    is_total = bool(now.counts) and (passing.whole or not now.in_parts)
    return is_total and now.passed < before.passed + before.failed
