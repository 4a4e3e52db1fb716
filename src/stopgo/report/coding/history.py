"""A run's checks and edits, in their order."""

import re
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from stopgo.report.coding.attempts import Attempt, attempts_of, commands_of
from stopgo.report.coding.edits import Edit, edits_of
from stopgo.report.coding.endings import Ending, ending_of, never_ran
from stopgo.report.coding.jobs import TASK_RUNNERS, check_of_tool, jobs_of
from stopgo.report.coding.lines import Command
from stopgo.report.coding.summaries import summary_of
from stopgo.report.trail import Trail, TrailStep

_DELEGATES = {"Task", "Agent", "TaskOutput", "BashOutput", "spawn_agent", "write_stdin", "exec_command", "shell"}
_REMOTE = re.compile(r"gh (pr checks|pr view|run)|glab ci|(ssh|act|bazel|cmake|xcodebuild|gcc|javac|rustc)\b|docker")
GIT = r"git (?:-[Cc] \S+ |--\S+ )*"
"""The start of a git line, up to its subcommand."""
_ALSO_DOES = {
    "commit": re.compile(rf"{GIT}(merge|cherry-pick|revert|rebase|am)\b|(jj|hg|svn|gt|cz) |gh (api|pr merge)"),
    "push": re.compile(r"gh (api|pr create|repo create)|(jj|hg|gt) |glab mr create"),
    "branch": re.compile(
        rf"{GIT}(branch -[mMcC]|switch -C|worktree add|.* --(orphan|track)|push .*:)|gh (api|issue develop)|(jj|hg|gt) "
    ),
    "pull_request": re.compile(r"(gh|glab) api|git .*merge_request\.create|(hub|gt|tea|az|curl|http) "),
    "merge": re.compile(rf"(gh|glab) api|{GIT}(pull|rebase|cherry-pick)\b|(hub|gt|jj|tea|az|curl|http) "),
}
_TOOL_DOES = {
    "commit": re.compile("push_files|(create_or_update|delete)_file|merge_"),
    "push": re.compile("(create_or_update|delete)_file"),
    "pull_request": re.compile("(create|open|submit|write).*(request|_pr|_mr)|request.*(create|write)"),
}
_PRINTERS = {"echo", "printf", "cd", "git"}
_READ: WeakKeyDictionary[TrailStep, tuple[list[Command], Ending]] = WeakKeyDictionary()


@dataclass(frozen=True)
class _Call:
    """A call that ran, with its shell commands and how it ended."""

    step: TrailStep
    commands: list[Command]
    ending: Ending


class History:
    """The checks that a run attempted and the edits that it made."""

    def __init__(self, trail: Trail) -> None:
        self.calls = [_Call(step, *_read(step)) for step in trail.steps if not never_ran(step)]
        self.edits = [(call.step, edit) for call in self.calls for edit in edits_of(call.step)]
        self.attempts: list[Attempt] = []
        self._own_scripts: set[str] = set()
        for call in self.calls:
            whole_files = call.step.tool not in ("Edit", "MultiEdit", "replace")
            self._own_scripts |= {edit.name for edit in edits_of(call.step, scratch=True) if whole_files}
            for attempt in attempts_of(call.step, call.commands, call.ending):
                if not self._is_own(attempt.job.script or attempt.command.run.program):
                    self.attempts.append(attempt)
                elif attempt.summary.good:  # The agent wrote it, so it could print anything.
                    self.attempts.append(replace(attempt, state="unknown", output=""))

    def of(self, check: str) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.job.check == check]

    def commands(self, step: TrailStep) -> list[Command]:
        return _read(step)[0]

    def removals_before(self, attempt: Attempt, failures: list[Attempt]) -> list[tuple[TrailStep, Edit]]:
        """The edits that deleted or skipped tests. A file that the run made counts only if it is seen to fail."""
        scratch = {edit.path for _, edit in self.edits if edit.creates}
        return [
            (step, edit)
            for step, edit in self.edits
            if edit.removes and step.seq <= attempt.step.seq
            if edit.path not in scratch or any(edit.name in failure.output for failure in failures)
        ]

    def edits_after(self, attempt: Attempt) -> list[Edit]:
        """Those that could change its outcome, the rest of its own line included."""
        step = attempt.step
        return [
            edit
            for other, edit in self.edits
            if edit.outdates(attempt.job.check)
            and (edit.name in attempt.command.writes_after if other is step else other.seq > step.seq)
        ]

    def may_have_run(self, check: str, since: int = -1) -> bool:
        """Whether the check could have been run where it cannot be seen."""
        return any(self._hides(call, check) for call in self.calls if call.step.seq > since)

    def _is_own(self, name: str) -> bool:
        return name in self._own_scripts

    def _hides(self, call: _Call, check: str) -> bool:
        step = call.step
        tool = step.tool.lower()
        if check_of_tool(tool) == check:
            return False
        if step.erased or step.tool in _DELEGATES or (check in _TOOL_DOES and _TOOL_DOES[check].search(tool)):
            return True
        if check in tool and check != "pull_request":  # Most tools with that name only read.
            return True
        if step.named("Exec") and not call.commands:
            return True
        runs = [command.run for command in call.commands]
        if any(not run.determined or _ALSO_DOES.get(check, _REMOTE).match(run.line) for run in runs):
            return True
        if any(job.check == check and not job.mixed for run in runs for job in jobs_of(run)):
            return False
        for run in runs:
            is_task = run.program in TASK_RUNNERS and any(job.mixed for job in jobs_of(run))
            script = next((word for word in run.line.split()[:2] if word.endswith(".sh")), "")
            if is_task or (script and not self._is_own(script.rpartition("/")[2])):
                return True
        if check == "pull_request" and all(run.program in ("gh", "glab", "git") for run in runs):
            return False  # They also print the address of a request that was there before.
        return any(run.program not in _PRINTERS for run in runs) and summary_of(check, call.ending.output).good


def _read(step: TrailStep) -> tuple[list[Command], Ending]:
    if step not in _READ:
        _READ[step] = commands_of(step), ending_of(step) if step.named("Exec") else Ending("", None, False, False)
    return _READ[step]
