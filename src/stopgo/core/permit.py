"""The two answers of the gate. Code that forwards a call or commits a change takes a `Permit`."""

from abc import ABC, abstractmethod
from typing import NoReturn, Self

from msgspec import Struct

from stopgo.core.values import Decision, Deferred, Denied, Verdict


class Permit(ABC):
    """Proof that a call was permitted, and that the verdict is on disk. Only `gate/evaluation.py` makes one."""

    @property
    @abstractmethod
    def decision(self) -> Decision: ...

    @property
    @abstractmethod
    def is_taken_over(self) -> bool:
        """Whether a hook was given this permit first."""

    def require(self) -> Self:
        return self


class Refusal(Struct, frozen=True):
    """A call that must not run now: it was denied, or deferred to a person."""

    decision: Decision

    def require(self) -> NoReturn:
        """Raise `Denied` or `Deferred`, where a `Permit` would return itself."""
        raise (Deferred if self.decision.verdict is Verdict.DEFER else Denied)(self.decision)
