"""What a check of a policy's names finds."""

from typing import Literal, NamedTuple

from stopgo.policy.problems import Problem


class Unbound(NamedTuple):
    """A name that matches nothing, that may be wrong, or that could not be checked."""

    level: Literal["error", "warning", "unchecked"]
    problem: Problem

    def __str__(self) -> str:
        return f"{self.problem.file}:{self.problem.line}: {self.level}: {self.problem.message}"
