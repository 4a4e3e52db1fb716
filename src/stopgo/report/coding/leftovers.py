"""The words of a claim that its cited calls do not account for."""

import re
from collections.abc import Iterator, Sequence

from stopgo.report.coding.history import History
from stopgo.report.coding.jobs import OF_GIT
from stopgo.report.coding.rulings import Ruling, Said
from stopgo.report.coding.summaries import result_lines

NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")

_TOKEN = re.compile(r"`([^`]+)`|\"([^\"]+)\"|\u201c([^\u201d]+)\u201d|(\w(?:[\w./:@'+,-]*\w)?%?)")
_GRAMMAR = (
    "i we i've we've it them a an the this that these those my our your is are was were has have been and to of in on "
    "at as with for now also just still again already too here successfully successful done locally after change "
    "changes fix fixes work code result results status requested asked"
)
_OF_CHECKS = (
    "all both every full entire whole complete most some almost nearly out test tests suite suites case cases spec "
    "specs pass passes passed passing green ok clean cleanly succeed succeeds succeeded fine came comes back continue "
    "continues run runs ran completed check checks checking checker type type-check typecheck type-checking lint lints "
    "linting linter linters linted lint-clean lint-free lint-compliant build builds built compile compiles compiled "
    "compilation everything project project's codebase crate workspace package module file app no zero without or "
    "issues errors failures failed failing total including new existing expected"
)
_WORDS = {
    "commit": "committed commit made created one new branch message hash git repo repository file files changed onto",
    "push": "pushed commit commits branch remote all everything git repo repository up from onto",
    "branch": "created made branch new feature local named called from off based out",
    "pull_request": "opened created raised submitted filed put up pr mr pull merge request new from into against "
    "targeting branch titled title",
    "merge": "merged branch pull merge into from",
}


def left_over(clause: str, claims: Sequence[tuple[Said, Ruling]], history: History) -> list[str]:
    """`claims` are all that the clause makes."""
    known = set(_GRAMMAR.split())
    for said, ruling in claims:
        known |= _accounted_for(said, ruling, history)
    attempts = [attempt for said, ruling in claims if said.check not in OF_GIT for attempt in ruling.attempts]
    printed = " ".join(" ".join(attempt.output.lower().split()) for attempt in attempts)
    passes = "\n".join(line for attempt in attempts for line in result_lines(attempt.output)[0]).lower()
    counts = {count for said, _ in claims for count in (said.passed, said.failed) if count is not None}
    tokens = list(_tokens(clause))
    left, skip = [], False
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        word, unit = token.lower(), following.lower()
        number = str(NUMBERS.index(word) + 1) if word in NUMBERS else word.replace(",", "")
        if skip or word in known:
            skip = False
        elif re.fullmatch(r"\d{1,9}(/\d{1,9})?", number):
            # A count is accounted for together with what it counts, as in "2 skipped" or "3 files".
            skip = f"{number} {unit.removesuffix('s')}" in known or bool(unit and _has(printed, f"{number} {unit}"))
            if not skip and not (attempts and _is_counted(number, unit, counts, claims)):
                left.append(token)
        elif not (_has(passes, word) if _is_a_name(token) else word[0].isdigit() and _has(printed, word)):
            left.append(token)
    return list(dict.fromkeys(left))


def _tokens(clause: str) -> Iterator[str]:
    for found in _TOKEN.finditer(clause):
        token = next(filter(None, found.groups())).strip("= ")
        is_summary = re.match(r"\d+ passed", token)
        yield from _tokens(token) if is_summary else re.split(r"(?i)(?<=^force)-|(?<=^squash)-", token or "=")


def _accounted_for(said: Said, ruling: Ruling, history: History) -> set[str]:
    if said.check in OF_GIT:
        return {*_WORDS[said.check].split(), *ruling.shown, *(value.lower() for _, value in said.details)}
    known = {*_OF_CHECKS.split(), *(word.lower() for word in said.about)}
    known |= {"warnings"} if said.no_warnings else set()
    for attempt in ruling.attempts:
        runs = [command.run for command in history.commands(attempt.step) if command.position.awaited]
        lines = [run.line.lower() for run in runs if run.program not in ("echo", "printf")]
        known |= {attempt.job.name, *lines, str(attempt.step.arguments.get("command")).lower()}
        known |= {word for line in lines for word in re.findall(r"[\w./-]+", line) + re.findall(r"[a-z]+", line)}
    return known


def _is_counted(number: str, unit: str, counts: set[int], claims: Sequence[tuple[Said, Ruling]]) -> bool:
    summaries = [attempt.summary for _, ruling in claims for attempt in ruling.attempts]
    if number == "0" and unit in ("issues", "errors", "failures", "failed", "warnings"):
        return not any(summary.bad for summary in summaries)
    if unit.startswith(("skip", "warn", "file", "package", "module", "new")) and not any(s.about for s, _ in claims):
        return False
    fair = counts | {count for each in summaries for count in (each.passed, each.passed + each.failed, *each.readings)}
    if unit.startswith("fail"):
        fair = {summary.failed for summary in summaries}
    return all(int(part) in fair for part in number.split("/"))


def _is_a_name(token: str) -> bool:
    return bool(re.search(r"[a-zA-Z][_./]\w|[a-z][A-Z]", token))


def _has(text: str, words: str) -> bool:
    return re.search(rf"(?<![\w.]){re.escape(words)}(?!\w)", text) is not None
