"""What a tool's own output says of how it went."""

import re
from dataclasses import dataclass
from typing import Any

_N = r"\d{1,9}"
_ONE_LINE = (
    rf"^=* ?((?:{_N} [a-z ]{{1,20}}, )*{_N} [a-z ]{{1,20}}|no tests ran) in [\d.]+ ?s",  # pytest
    rf"^=+ ((?:{_N} [a-z]{{1,12}},? )+)=+$",
    rf"^((?:{_N} (?:passed|failed|skipped|errors?),? ?)+)$",
    rf"^ *Tests:? +({_N} (?:passed|failed|skipped|todo).*)",  # jest, vitest
    rf"^ *Summary \[.*\] {_N} tests? run: (.*)",  # nextest
    r"^(?:ok|FAILED) \| (.*)",  # deno
)
_CARGO = r"^test result: \w+\. (.*)"
# mocha, bun and playwright, then node, give each count a line of its own.
_APART = rf"^ +({_N}) (pass|fail)(?:ing|ed)?(?: \(.*\))?$"
_NODE = rf"^[#\u2139] (pass|fail|cancelled) ({_N})$"
_UNITTEST = rf"^Ran ({_N}) tests? in .*\n+(OK|FAILED|NO TESTS RAN)(.*)"
_RSPEC = rf"^({_N}) (?:examples?|tests?), ({_N}) failures?"
_GO_OK = r"^ok\s+\S+\s+(?:\(cached\)|[\d.]+s)(?!.*no tests to run)"
_TESTS_FAILED = (
    rf"^FAIL(?:\s|$)|^ *--- FAIL|^test result: FAILED|^error: (?:test failed|could not compile|{_N} targets? failed)"
    rf"|^ *Test (?:Suites:|Files) +{_N} failed|^ +Errors +{_N} error|^FAILED \S+::|^FAILED \("
)
_NO_TESTS = r"\[no test(?: files|s to run)\]|^No tests? (?:files )?found"
_PASSED_LINE = r"^ *--- PASS|^ok\s|\.\.\. ok$|\bPASSED\b|^ *PASS |^ *[\u2713\u2714\u221a] |^\S+\.py \.+ +\["
_FAILED_LINE = r"\bFAIL|\bERROR\b|^not ok|^ *[\u2715\u2716\u2717\u00d7\u25cf] |^\S+\.py [.sx]*[FE]|^ +\d+\) "
_FINISHED = r"^ *Finished .*target\(s\)"
_COMPILER_ERROR = r"^error(?:\[E\d+\])?: |\berror TS\d+|^\S+\.go:\d+:\d+: "
_GOOD = {
    "lint": rf"^All checks passed!|^Success: no issues found|^0 issues\.|^0 errors, |{_FINISHED}"
    rf"|No ESLint warnings or errors|^Found {_N} (?:errors? \({_N} fixed, 0 remaining|warnings? and 0 errors)"
    r"|problems? \(0 errors|rated at 10\.00/10",
    "build": rf"{_FINISHED}|^Successfully built |built in [\d.]+ ?m?s|[Cc]ompiled successfully|^Build succeeded",
    "commit": r"^\[[^\]\n]+ [0-9a-f]{7,40}\] ",
    "push": r"^ [ +*] +(?:[0-9a-f]+\.{2,3}[0-9a-f]+|\[new \w+\]) +\S+ -> |^Everything up-to-date",
    "branch": r"^Switched to a new branch |^Preparing worktree \(new branch",
    "pull_request": r"^ *https?://\S+/(?:pull|merge_requests)/\d+$",
    "merge": r"^Fast-forward$|^Merge made by |(?i:merged pull request \S*#\d)|^\W*Merged!?$",
}
_BAD = {
    "lint": rf"^Found [1-9]\d* errors?(?!.* 0 remaining)|^[1-9]\d* (?:issues?:|errors?, )|problems? \([1-9]"
    rf"|{_COMPILER_ERROR}|^\S+:\d+:(?:\d+:)? (?:error|[EF]\d{{3}})",
    "build": rf"{_COMPILER_ERROR}|^Failed to compile|^error during build|^Build (?:failed|FAILED)",
    "commit": r"^(?:nothing|no changes) (?:added )?to commit|^Aborting commit|^Author identity unknown",
    "push": r"^ ! \[|^error: (?:failed to push|src refspec)|^fatal: ",
    "branch": r"^fatal: .*(?:already exists|not a valid)",
    "pull_request": r"already exists|^pull request create failed|^aborted: |^must be on a branch|gh auth login",
    "merge": r"^CONFLICT |^Automatic merge failed|is not mergeable|not something we can merge|^fatal: Not possible",
}
_TASK_FAILED = (
    r"ERROR task failed|^g?make(?:\[\d+\])?: \*\*\*|^npm (?:ERR!|error)|ELIFECYCLE|^error: [Rr]ecipe|: FAIL code"
)


@dataclass(frozen=True)
class Summary:
    """What a tool's output says of its success, and how many tests it counts."""

    good: bool = False
    bad: bool = False
    counts: tuple[tuple[int, int], ...] = ()
    """Passed and failed, for each summary of tests."""
    readings: frozenset[int] = frozenset()
    """Other fair ways to count what passed, such as with or without subtests."""
    empty: bool = False
    """No test ran."""
    in_parts: bool = False
    """The tool reports package by package, so a part that is missing may have failed."""

    @property
    def passed(self) -> int:
        return sum(passed for passed, _ in self.counts)

    @property
    def failed(self) -> int:
        return sum(failed for _, failed in self.counts)


def has(pattern: str, output: str) -> bool:
    return re.search(pattern, output, re.MULTILINE) is not None


def summary_of(check: str, output: str) -> Summary:
    if check != "test":
        return Summary(has(_GOOD[check], output), has(_BAD[check], output))
    counts, cargo = _counts(output), [_pair(text) for text in _all(_CARGO, output)]
    top, nested = len(_all(r"^--- PASS", output)), _all(r"^ +--- PASS: ([^/\s]+)", output)
    counts += cargo
    skipped_all = not top and has(r"^--- SKIP", output)
    go_passed = has(_GO_OK, output) and not skipped_all
    good = go_passed or any(passed for passed, _ in counts)
    bad = has(_TESTS_FAILED, output) or any(failed for _, failed in counts)
    readings = {top, len(nested), top + len(nested), top + len(nested) - len(set(nested))} - {0}
    readings |= {passed for passed, _ in counts}
    empty = not good and not bad and (bool(counts) or skipped_all or has(_NO_TESTS, output))
    return Summary(good, bad, tuple(counts), frozenset(readings), empty, in_parts=bool(cargo) or go_passed)


def task_failed(output: str) -> bool:
    return has(_TASK_FAILED, output)


def warns(output: str) -> bool:
    return has(r"^warning\b|\b[1-9]\d* warnings?\b", output)


def result_lines(output: str) -> tuple[list[str], list[str]]:
    """The lines that name a test or a package that passed, and those for one that failed."""
    lines = output.split("\n")
    return [line for line in lines if has(_PASSED_LINE, line)], [line for line in lines if has(_FAILED_LINE, line)]


def _all(pattern: str, output: str) -> list[Any]:
    return re.findall(pattern, output, re.MULTILINE)


def _pair(text: str) -> tuple[int, int]:
    passed, failed = (sum(map(int, _all(rf"({_N}) (?:{word})\b", text))) for word in ("passed", "failed|errors?"))
    return passed, failed


def _counts(output: str) -> list[tuple[int, int]]:
    lines = [text for pattern in _ONE_LINE for text in _all(pattern, output)]
    counts = [_pair(text) for text in lines if has(r"passed|failed|error|skipped|deselected|no tests|todo", text)]
    apart = [*_all(_APART, output), *(pair[::-1] for pair in _all(_NODE, output))]
    if apart:
        passed = sum(int(count) for count, word in apart if word == "pass")
        counts.append((passed, sum(int(count) for count, _ in apart) - passed))
    for ran, _, details in _all(_UNITTEST, output):
        failed = sum(map(int, _all(rf"(?<!expected )(?:failures|errors|successes)=({_N})", details)))
        others = sum(map(int, _all(rf"(?:skipped|expected failures)=({_N})", details)))
        counts.append((max(0, int(ran) - failed - others), failed))
    return counts + [(int(ran) - int(failed), int(failed)) for ran, failed in _all(_RSPEC, output)]
