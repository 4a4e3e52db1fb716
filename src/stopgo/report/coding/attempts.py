"""The checks that one call ran, and how each of them ended."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from stopgo.report.coding.endings import Ending
from stopgo.report.coding.jobs import Job, jobs_of
from stopgo.report.coding.lines import Command, commands_in, fact
from stopgo.report.coding.summaries import Summary, summary_of, task_failed
from stopgo.report.trail import TrailStep

State = Literal["passed", "failed", "unknown"]

_QUIET = {
    "cd", "pushd", "popd", "export", "source", ".", "set", "unset", "true", "false", ":", "sleep", "pwd", "mkdir",
    "exit",
}  # fmt: skip
_HARMLESS = _QUIET | {
    "rm", "cp", "mv", "touch", "ls", "wc", "date", "which", "test", "[", "gofmt", "goimports", "black", "isort", "ruff",
    "prettier", "rustfmt", "pip", "chmod",
}  # fmt: skip
_HARMLESS_STEP = re.compile(r"\S+ (?:run )?(?:fmt|format|install|ci|sync|clean|mod|add|status|stash|checkout|switch)\b")
_LIKE_A_SUMMARY = re.compile(
    r"(?i)\d\W*(pass|issue|error|example|test)|pass\W*\d|ok\s+\S+\s|passed!"
    r"|success:|finished|built|compiled|->|/pull/|merge|switched|fast-forward|\[|\\[0x]|%"
)
_READERS = {"cat", "tee", "tail", "head", "grep", "egrep", "rg"}
_FAILURES = ("FAIL\t", "test result: FAILED. 0 passed; 1 failed")
_FAIL_IF_EMPTY = {"pytest", "py.test", "jest", "vitest"}
_SILENT = {"go build", "go vet", "tsc", "eslint", "flake8", "staticcheck", "shellcheck"}


@dataclass(frozen=True, eq=False)
class Attempt:
    """One run of a check, such as a test command, and its result."""

    step: TrailStep
    job: Job
    command: Command
    state: State
    summary: Summary
    output: str
    """Empty where something else in the line could have printed it."""
    whole: bool
    """None of the output was dropped, so its counts are totals."""

    @property
    def key(self) -> tuple[str, str, frozenset[str]]:
        run = self.command.run
        return self.job.name, fact(run, "directory"), frozenset(run.operands if self.job.narrowed else ())


def commands_of(step: TrailStep) -> list[Command]:
    recorded = {action.facts.get("program") for action in step.named("Exec")}
    texts = [value for value in step.arguments.values() if isinstance(value, str)]
    line = step.arguments.get("command", step.arguments.get("cmd", texts[0] if len(texts) == 1 else None))
    line = shlex.join(map(str, line)) if isinstance(line, list) else line
    return commands_in(line) if recorded and isinstance(line, str) else []


def attempts_of(step: TrailStep, commands: list[Command], ending: Ending) -> Iterator[Attempt]:
    found = [(command, job) for command in commands for job in jobs_of(command.run)]
    # Of `pnpm exec jest` and `hatch run pytest`, the inner program is the one that counts.
    direct = {command.source for command, job in found if not job.task}
    found = [(command, job) for command, job in found if not (job.task and command.source in direct)]
    sources = {command.source for command, _ in found}
    for command, job in found:
        filters = [other for other in commands if _filters(other, command, step)]
        others = [other for other in commands if other.source != command.source and other not in filters]
        forged = any(other.source not in sources and _could_forge(other, job) for other in others)
        forged = forged or any(other.run.program not in _READERS | {"sort", "uniq"} for other in filters)
        output = "" if forged else ending.output
        summary = summary_of(job.check, output)
        whole = not ending.cut and not forged and _drops_nothing(filters, output)
        shared = any(peer.check == job.check and other is not command for other, peer in found)
        state = _by_status(job, command, others, ending, summary)
        if state is None and ending.finished and not forged:
            state = _by_output(job, command, filters, ending, summary, whole=whole)
            if state == "passed" and shared and job.check != "test":
                state = "unknown"  # The line that shows a pass may be the other tool's.
            if state == "passed" and not summary.good and (others and not all(map(_is_quiet, others))):
                state = "unknown"
        if not job.mixed or summary.good or summary.bad:
            yield Attempt(step, job, command, state or "unknown", summary, output, whole)


def _by_status(job: Job, command: Command, others: list[Command], ending: Ending, summary: Summary) -> State | None:
    if not command.position.decides or ending.status is None:
        return None
    if ending.status != 0:
        if not all(_is_quiet(other) for other in others if other.position.decides):
            return None
        # Tests can all pass and the program still fail, as it does for too little coverage.
        return "unknown" if summary.good and not summary.bad and (job.check == "test" or job.mixed) else "failed"
    if job.check == "merge":  # It also exits with 0 if there was nothing to merge, or if the merge is only queued.
        return "passed" if summary.good else "unknown"
    if job.check != "test":
        return "unknown" if summary.bad and job.task else "passed"
    if summary.bad or summary.empty:
        return "failed" if summary.bad else "unknown"
    must_have_run = job.name in _FAIL_IF_EMPTY and "--passWithNoTests" not in command.run.flags
    return "passed" if summary.good or must_have_run else "unknown"


def _by_output(
    job: Job, command: Command, filters: list[Command], ending: Ending, summary: Summary, *, whole: bool
) -> State:
    if summary.bad:
        return "unknown" if summary.good and job.of_git else "failed"
    if not command.position.awaited or (job.task and task_failed(ending.output)):
        return "unknown"
    if not summary.good:
        silent = job.name in _SILENT and whole and filters and ending.status == 0 and not ending.output.strip()
        return "passed" if silent else "unknown"
    if job.of_git or (job.name in _FAIL_IF_EMPTY | {"unittest", "ruff check", "mypy"}):
        return "passed"  # These tools sum up in one line.
    if ending.cut or (summary.in_parts and "timeout" in command.run.wrappers):
        return "unknown"
    return "passed" if whole or _keeps_failures(filters, ending.output, summary) else "unknown"


def _is_quiet(command: Command) -> bool:
    return command.run.program in _QUIET | {"echo"}


def _could_forge(other: Command, job: Job) -> bool:
    run = other.run
    if run.program in ("echo", "printf"):
        return bool(_LIKE_A_SUMMARY.search(run.line))
    if run.program == "git" and job.of_git:
        return False
    if (
        other.position.stage
        and run.program in _READERS
        and not any("." in word or "/" in word for word in run.operands)
    ):
        return False
    is_message = run.program == "cat" and not run.operands and not other.position.awaited
    return not (is_message or run.program in _HARMLESS or _HARMLESS_STEP.match(run.line) or "--stat" in run.flags)


def _filters(other: Command, command: Command, step: TrailStep) -> bool:
    """Whether `other` stands between the command and the output: later in its pipe, or reading its log."""
    if other.position.pipe and other.position.pipe == command.position.pipe:
        files = other.run.program in ("cat", "tail", "head") and not all(map(str.isdecimal, other.run.operands - {"-"}))
        return other.position.stage > command.position.stage and not files
    logs = {action.facts.get("name") for action in step.named("WriteFile")} - command.writes_after
    return other.run.program in _READERS and any(word.rpartition("/")[2] in logs for word in other.run.operands)


def _limit(command: Command) -> int:
    """The lines that `head` or `tail` lets through, or 0 if it does not count lines."""
    found = re.fullmatch(r"\w+(?: (?:-n ?|--lines=|-)(\d{1,9}))?(?: [^-\s]\S*)?", command.run.line)
    return int(found[1] or 10) if found else 0


def _drops_nothing(filters: list[Command], output: str) -> bool:
    lines = output.count("\n") + 3  # A host may trim blank lines at the ends.
    return all(
        each.run.program in ("cat", "tee") or (each.run.program in ("head", "tail") and _limit(each) > lines)
        for each in filters
    )


def _keeps_failures(filters: list[Command], output: str, summary: Summary) -> bool:
    """Whether the filters would have let a failure through. Runners print failures last, so `tail` keeps them."""
    for each in filters:
        if each.run.program in ("grep", "egrep", "rg"):
            if not summary.in_parts or not _lets_through(each, _FAILURES[bool(summary.counts)]):
                return False
        elif each.run.program != "tail" and not _drops_nothing([each], output):
            return False
    return True


def _lets_through(grep: Command, failure: str) -> bool:
    if grep.run.flags - {"-E", "-i", "-e", "-a", "-Ei", "-iE"}:
        return False
    extended = grep.run.program != "grep" or "-E" in grep.run.flags
    text, failure = (text.lower() if "-i" in grep.run.flags else text for text in (grep.run.operand_text, failure))
    choices = [choice.strip("^()" if extended else "^") for choice in text.split("|" if extended else "\\|")]
    return any(choice and choice in failure for choice in choices)
