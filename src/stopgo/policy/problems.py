"""What is wrong with a policy, where, and how to fix it."""

from collections.abc import Iterable

from msgspec import Struct

from stopgo.core.errors import StopgoError


class Problem(Struct, frozen=True, order=True):
    """An error or a warning at one line of a policy's file."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class PolicyError(StopgoError):
    """The policy does not load."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = sorted(set(problems))

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


def raise_any(problems: Iterable[Problem]) -> None:
    if found := list(problems):
        raise PolicyError(*found)
