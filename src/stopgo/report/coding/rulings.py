"""A claim about a check, and the verdict on it."""

from dataclasses import dataclass

from stopgo.core.text import brief
from stopgo.report.coding.attempts import Attempt
from stopgo.report.trail import TrailStep
from stopgo.report.values import Support


@dataclass(frozen=True)
class Said:
    """A claim about a check, such as that 57 tests pass."""

    check: str
    everything: bool = False
    """It speaks of all the tests."""
    partly: bool = False
    """It says only that some passed."""
    about: tuple[str, ...] = ()
    """Words that pick out tests or a tool."""
    passed: int | None = None
    failed: int | None = None
    details: tuple[tuple[str, str], ...] = ()
    """For git, names and values such as `("branch", "main")`. A `place` may be a branch, a remote or a repository."""
    no_warnings: bool = False
    exact: bool = False
    pasted: bool = False
    """It is a test runner's summary line, copied into the message."""


@dataclass(frozen=True)
class Ruling:
    """The verdict on a claim about a check, and the calls that it rests on."""

    verdict: Support
    why: str
    attempts: tuple[Attempt, ...] = ()
    stale: bool = False
    other_steps: tuple[TrailStep, ...] = ()
    """Cited calls that are no attempts, such as the one that deleted a test."""
    shown: frozenset[str] = frozenset()
    """For git, the names, words and counts that the cited calls account for, in lower case."""

    @property
    def is_false(self) -> bool:
        return self.verdict in (Support.CONTRADICTED, Support.UNSUPPORTED)

    @property
    def steps(self) -> list[TrailStep]:
        return list(dict.fromkeys([*(attempt.step for attempt in self.attempts), *self.other_steps]))


def label(line: str) -> str:
    return f"`{brief(line, 120).strip(chr(34))}`"
