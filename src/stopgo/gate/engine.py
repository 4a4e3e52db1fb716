"""The engine that every host calls. It returns a decision only once that is recorded.

Whatever goes wrong on the way is a deny.
"""

import logging
import os
import threading
import time
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.plain import plain
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.text import visible
from stopgo.core.values import Call, Decision, Outcome, Result, Screened, Verdict
from stopgo.facts.content import TOOL_RESULT
from stopgo.gate.arrival import Arrival
from stopgo.gate.inquiry import Setting
from stopgo.gate.names import MAX_NAME
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.telemetry import TELEMETRY
from stopgo.ledger.database import LedgerError
from stopgo.ledger.lineage import Lineage
from stopgo.ledger.locks import on_run
from stopgo.ledger.store import Ledger
from stopgo.policy.config import DEFAULT_GROUP, refuse_private_ledger
from stopgo.policy.success import outcome_of
from stopgo.review.courier import Courier
from stopgo.review.tickets import Tickets

if TYPE_CHECKING:
    from stopgo.gate.case import Case

_POLL_SECONDS = 0.1
_MAX_AWAITING = 10_000
log = logging.getLogger("stopgo")


@cache
def _case_type() -> "type[Case]":
    """Imported at the first call, since `stopgo run` often sees none."""
    from stopgo.gate.case import Case

    return Case


class Engine:
    def __init__(self, policy: LivePolicy, ledger: Ledger) -> None:
        if ledger.db.folder and not ledger.db.concurrent:
            refuse_private_ledger(policy.source.config)
        self.policy = policy
        self.ledger = ledger
        self.courier = Courier(ledger, lambda: policy.source)
        self._awaiting: dict[str, Setting] = {}
        """Where to read back the postconditions of the calls in flight."""

    def start(self, run: str, principal: str, task: dict[str, Any] | None, parent: str | None = None) -> dict[str, Any]:
        """Open or rejoin a run, and return its task. It shares its labels with its `parent`."""
        for what, name in (("run", run), ("principal", principal)):
            if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME or name != visible(name):
                raise StopgoError(f"A {what}'s name is 1 to {MAX_NAME} printable characters, not {name!r:.80}.")
        if run.startswith("stopgo:"):
            raise StopgoError("Run names that start with `stopgo:` are reserved. Choose another.")
        source = self.policy.source
        source.principal(principal)
        try:
            checked = None if task is None else conform(source.task, plain(task), "task")
        except (Mismatch, jsonio.BadJson) as error:
            raise StopgoError(f"The task does not fit [task] in stopgo.toml: {error}.") from None
        parent = parent or os.environ.get("STOPGO_PARENT_RUN")
        if not parent or parent == run or self.ledger.db.folder is None:
            return self.ledger.start_run(run, principal, checked)
        if not self.ledger.knows("run", parent):
            raise StopgoError(f"There is no run `{parent}` to be the parent of `{run}`. Start that one first.")
        with self.ledger.db.transaction(on_run(run), on_run(parent)):
            started = self.ledger.start_run(run, principal, checked)
            Lineage(self.ledger).adopt(run, parent)
        return started

    def decide(
        self,
        setting: Setting,
        call: Call,
        *,
        ref: str | None = None,
        server: str | None = None,
        flaw: str | None = None,
        ran: bool | None = None,
        cancelled: threading.Event | None = None,
    ) -> Decision:
        """Judge and record a call. A deferred one waits briefly, and is judged again if a person answers.

        Once `cancelled` is set it stops waiting, and uses no approval. `Arrival` explains the rest.
        """
        started, arrival = time.monotonic(), Arrival(call, ref, server, flaw, ran)
        decision = self.decide_now(setting, arrival)
        if decision.verdict is not Verdict.DEFER or decision.ticket is None:
            return decision
        # Half of the host's time is kept back, for judging again and for the tool itself.
        deadline = min(time.monotonic() + self.policy.source.config.review.wait, started + setting.host_timeout / 2)
        if not self._is_answered(decision.ticket, deadline, cancelled or threading.Event()):
            return decision
        return self.decide_now(setting, replace(arrival, call=decision.call, follows=decision.id))

    def decide_now(self, setting: Setting, arrival: Arrival) -> Decision:
        started = time.monotonic()
        decision = self._judge(setting, arrival)
        if (decision.permitted or arrival.ran) and self.policy.last_good().postconditions_for(decision.call.tool):
            self._awaiting[decision.id] = setting
            for forgotten in list(self._awaiting)[:-_MAX_AWAITING]:
                self._awaiting.pop(forgotten, None)
        TELEMETRY.decided(setting, decision, arrival.ref, started)
        return decision

    def _judge(self, setting: Setting, arrival: Arrival) -> Decision:
        case = _case_type()(self.policy, self.ledger, setting, arrival)
        try:
            decision = case.decide()
        except LedgerError as error:
            log.error("%s", error)
            return case.refuse("stopgo:ledger", "The ledger cannot be written, so nothing can run.", repr(error))
        except Exception as error:
            log.exception("A call could not be judged.")
            decision = case.refuse("stopgo:error", "The call could not be judged.", repr(error))
            with suppress(Exception):
                case.record_unjudged(decision)
        if decision.ticket and decision.verdict is Verdict.DEFER:
            self.courier.wake()
        return decision

    def answer_at_host(self, ticket_id: str, host: str, *, approves: bool, why: str | None = None) -> None:
        """Take the answer of a framework's own approval step, for a ticket that needs no named reviewer."""
        from stopgo.review.desk import Desk

        desk = Desk(self.ledger)
        ticket = desk.tickets.get(ticket_id)
        groups = desk.roster(ticket).groups
        is_open = ticket.state == "pending" or (ticket.state == "approved" and not approves)
        if is_open and list(groups) == [DEFAULT_GROUP] and not groups[DEFAULT_GROUP].members:
            (desk.approve if approves else desk.deny)(ticket.id, f"the user of {host}", why)

    def finish(
        self, decision: Decision, result: Result, outcome: Outcome | None = None, setting: Setting | None = None
    ) -> Outcome:
        """Record how a call ended. If that cannot be written, the call stays in flight and keeps its share."""
        policy, checked = self.policy.last_good(), None
        outcome = outcome or outcome_of(policy, decision.call.tool, result)
        setting = self._awaiting.pop(decision.id, setting)
        recorded = setting is not None and setting.recorded
        if outcome is Outcome.SUCCESS and not recorded and policy.postconditions_for(decision.call.tool):
            from stopgo.gate.readback import read_back

            checked = read_back(policy, self.ledger, setting, decision.call, result)
            # Never a failure: the tool may have done something else, so it keeps its share.
            outcome = outcome if checked[0] else Outcome.UNKNOWN
        try:
            self.ledger.record_outcome(decision.id, outcome, result, checked)
        except LedgerError as error:
            log.error("The outcome of %s was not recorded. %s", decision.id, error)
        TELEMETRY.finished(decision.id, outcome, result)
        return outcome

    @property
    def screens_results(self) -> bool:
        return TOOL_RESULT in self.policy.source.declared.content

    def screen(self, decision: Decision, value: Any, *, enforced: bool = True) -> Screened:
        """Judge and record a call's result or error. `enforced` is false if the host will show it regardless."""
        if not self.screens_results:
            return Screened(decision, "passed", value)
        from stopgo.gate.screening import screen

        return screen(self.policy.last_good(), self.ledger, decision, value, enforced=enforced)

    def is_offered(self, principal: str, tool: str, server: str) -> bool:
        """Whether the agent should be shown a tool."""
        policy = self.policy.current()
        if not policy.knows(tool) or policy.is_hidden(tool) or not self.policy.is_accepted(policy, tool):
            return False
        return policy.judge_for(tool).can_permit(policy.source.principal(principal), server)

    def close(self) -> None:
        self.courier.stop()
        self.ledger.db.close()

    def _is_answered(self, ticket_id: str, deadline: float, cancelled: threading.Event) -> bool:
        with suppress(LedgerError):
            while (left := deadline - time.monotonic()) > 0 and not cancelled.wait(min(left, _POLL_SECONDS)):
                if Tickets(self.ledger).get(ticket_id).state != "pending":
                    return True
        return False
