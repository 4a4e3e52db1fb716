"""What passes between a laptop's gate and the server's, for a call that the laptop may not decide alone.

Both run the same routes. Only the laptop can see its own files, so where a route reads those, the server uses the
laptop's result in place of its own. The rules, the totals, the tickets and the halts are the server's.
"""

from collections.abc import Sequence
from typing import Any, Protocol

from msgspec import Struct

from stopgo.core.values import Action, Call, Decision, Read, Reason
from stopgo.policy.compiled import Policy


class RouteResult(Struct, frozen=True):
    """All that came of one route for one call."""

    actions: list[Action]
    calls: list[Call]
    reasons: list[Reason]
    observed: list[Reason]
    reads: tuple[Read, ...]


class LaptopFacts(Struct):
    """What a laptop has found out about a call, and a server cannot."""

    routes: dict[str, RouteResult] = {}
    lookups: dict[str, Read] = {}
    """Those that were answered, so that none is made twice."""
    origins: dict[str, Any] = {}
    """Its answers about provenance. Only the laptop knows what its own calls have stored, and in which files."""
    out_of_scope: list[Reason] = []


class Ruling(Struct, frozen=True):
    """A server's verdict, which is in the central ledger unless it is a denial."""

    decision: Decision
    actions: list[Action]
    may_run: bool = False
    """It is permitted, or left to the host's own prompt."""


class Central(Protocol):
    """The server, as a laptop's gate sees it during one call."""

    def __call__(self, policy: Policy, proposed: Decision, actions: Sequence[Action], facts: LaptopFacts) -> Ruling:
        """The server's verdict, or a denial if there is none."""
