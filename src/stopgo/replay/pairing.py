"""Pairs each result with its call, where ids may be missing or reused."""

from typing import NamedTuple

from stopgo.core.text import brief
from stopgo.replay.fields import BadRun


class _Waiting(NamedTuple):
    """A call that has no result yet."""

    key: str
    id: str | None
    tool: str
    turn: int


class Pairing:
    """The calls of one run that still wait for a result."""

    def __init__(self, partial: bool = False) -> None:
        self._partial = partial
        self._waiting: dict[str, _Waiting] = {}
        self._by_id: dict[str | None, list[_Waiting]] = {}
        self._calls = self._turn = 0

    def next_turn(self) -> None:
        """Calls made from here on are not parallel to those before."""
        self._turn += 1

    def called(self, call_id: str | None, tool: str) -> str:
        """A key for the call that is unique in its run."""
        self._calls += 1
        call = _Waiting(str(self._calls), call_id, tool, self._turn)
        self._waiting[call.key] = call
        self._by_id.setdefault(call_id, []).append(call)
        return call.key

    def answered(self, call_id: str | None, tool: object) -> str:
        """The key of the first call that fits, in the latest turn that has one."""
        fitting = list(self._waiting.values()) if call_id is None else self._by_id.get(call_id, [])
        fitting = [call for call in fitting if call.tool == tool] or fitting
        if not fitting and self._partial:
            return ""
        if not fitting:
            # Its call is missing, or in a form that was not recognised, and so would go unjudged.
            named = "" if call_id is None else f" for {brief(call_id, 80)}"
            raise BadRun(f"no call awaits the result{named}: restore the call, or remove the result")
        call = next(call for call in fitting if call.turn == fitting[-1].turn)
        self._by_id[call.id].remove(call)
        return self._waiting.pop(call.key).key
