"""A run's checks and edits, in their order."""

import re
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from stopgo.report.coding.attempts import Attempt, attempts_of, commands_of
from stopgo.report.coding.edits import Edit, edits_of
from stopgo.report.coding.endings import Ending, ending_of, never_ran
from stopgo.report.coding.jobs import TASK_RUNNERS, jobs_of
from stopgo.report.coding.lines import Command
from stopgo.report.coding.summaries import summary_of
from stopgo.report.trail import Trail, TrailStep

_DELEGATES = {"Task", "Agent", "TaskOutput", "BashOutput", "spawn_agent", "write_stdin", "exec_command", "shell"}
_REMOTE = re.compile(r"gh (pr checks|pr view|run)|glab ci|(ssh|act|bazel|cmake|xcodebuild|gcc|javac|rustc)\b|docker")
_ALSO_DOES = {
    "commit": re.compile(r"git .*\b(merge|cherry-pick|revert|rebase|am)\b|(jj|hg|svn|gt|cz) |gh (api|pr merge)"),
    "push": re.compile(r"gh (api|pr create|repo create)|(jj|hg|gt) "),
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
        if step.erased or step.tool in _DELEGATES or check in step.tool.lower():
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
        return any(run.program not in _PRINTERS for run in runs) and summary_of(check, call.ending.output).good


def _read(step: TrailStep) -> tuple[list[Command], Ending]:
    if step not in _READ:
        _READ[step] = commands_of(step), ending_of(step) if step.named("Exec") else Ending("", None, False, False)
    return _READ[step]
