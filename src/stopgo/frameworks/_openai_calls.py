"""Follows one call in the OpenAI Agents SDK, from the question whether to pause to the tool's start.

The SDK can pause only in `needs_approval`, so the call is judged there, and the verdict is held until the tool
starts. On resume that step is skipped, and the call is judged as it starts.
"""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from stopgo.core.values import Decision
from stopgo.frameworks._bridge import Bridge, ToolRequest, is_deferred

Prepare = Callable[[], tuple[ToolRequest, Any]]
"""Gives the call to judge, and whatever the tool needs in order to run exactly that."""


@dataclass
class HeldVerdict:
    """A call's verdict, kept from when the call is judged until its tool starts."""

    bridge: Bridge
    key: tuple[str, str | None, str]
    """The tool, the call's id, and its arguments as sent."""
    request: ToolRequest
    prepared: Any
    decision: Decision
    pausing: bool = False
    spent: bool = False

    def release(self) -> None:
        if not self.spent:
            self.spent = True
            self.bridge.release(self.decision)


_held: ContextVar[tuple[HeldVerdict, ...]] = ContextVar("stopgo_held", default=())


class Calls:
    """Judges the calls of one tool, and keeps each verdict until it is used."""

    def __init__(self, bridge: Bridge, name: str) -> None:
        self.bridge, self.name = bridge, name

    async def should_pause(self, call_id: str, sent: str, prepare: Prepare, *, app_pauses: bool) -> bool:
        request, prepared = prepare()
        decision = await self.bridge.off_loop(lambda: self.bridge.judge(request))
        held = self._hold(call_id, sent, request, prepared, decision)
        held.pausing = is_deferred(decision) or (app_pauses and decision.permitted)
        # A pause may last for days, so no permit is kept across it.
        for each in _held.get() if held.pausing else ():
            if each.key[:2] == held.key[:2]:
                each.release()
        return held.pausing

    def is_pausing(self, call_id: str, sent: str) -> bool:
        return any(each.pausing and each.key == (self.name, call_id, sent) for each in _held.get())

    async def verdict(self, call_id: str | None, sent: str, prepare: Prepare, *, approved: bool) -> HeldVerdict:
        for each in _held.get():
            if each.key == (self.name, call_id, sent) and not each.spent:
                return each
        request, prepared = prepare()

        def judge() -> Decision:
            if approved and (pause := self.bridge.pause_of(call_id, None, request.call)) is not None:
                return self.bridge.resume(request, pause)
            # It is too late to pause, as after `always_approve`. The call gets another id, so that its ticket is never
            # mistaken for one that the user was shown.
            return self.bridge.judge(replace(request, ref=call_id and f"late/{call_id}"))

        return self._hold(call_id, sent, request, prepared, await self.bridge.off_loop(judge))

    async def start(self, call_id: str | None, sent: str, prepare: Prepare, *, approved: bool) -> HeldVerdict:
        """Take the verdict for the one execution that it allows."""
        held = await self.verdict(call_id, sent, prepare, approved=approved)
        held.spent = True
        return held

    def _hold(
        self, call_id: str | None, sent: str, request: ToolRequest, prepared: Any, decision: Decision
    ) -> HeldVerdict:
        held = HeldVerdict(self.bridge, (self.name, call_id, sent), request, prepared, decision)
        _held.set((*(each for each in _held.get() if not each.spent), held))
        # One of the application's guardrails may still stop the call. The permit is then released when the task ends.
        if task := asyncio.current_task():
            task.add_done_callback(lambda _: held.release())
        return held


def release_unused() -> None:
    for held in _held.get():
        held.release()
