"""The engine that every host calls. It returns a decision only once that is recorded.

Any error while a call is judged denies it.
"""

import logging
import os
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.permit import Permit, Refusal
from stopgo.core.plain import plain
from stopgo.core.reviewers import DEFAULT_GROUP
from stopgo.core.scope import ERASED, Scopes
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.text import visible
from stopgo.core.values import Decision, Outcome, Result, Screened, Verdict
from stopgo.facts.content import TOOL_RESULT
from stopgo.gate.names import MAX_NAME
from stopgo.gate.reloading import LivePolicy, observing_warning
from stopgo.gate.request import CallRequest, RunContext, ScopeRequest
from stopgo.gate.telemetry import TELEMETRY
from stopgo.ledger.database import LedgerError
from stopgo.ledger.locks import on_run
from stopgo.ledger.runs import RunTerms
from stopgo.ledger.store import Ledger
from stopgo.policy.config import refuse_private_ledger
from stopgo.policy.success import outcome_of
from stopgo.review.notifier import Notifier

if TYPE_CHECKING:
    from stopgo.report.values import Report

_POLL_SECONDS = 0.1
_MAX_AWAITING = 10_000
log = logging.getLogger("stopgo")


class Engine:
    """A live policy and a ledger. Every host brings its calls and their outcomes here. `observes` is `--observe`."""

    has_a_server = False
    """The ledger is a laptop's journal."""

    def __init__(self, policy: LivePolicy, ledger: Ledger, *, observes: bool = False) -> None:
        if ledger.db.folder and not (ledger.db.concurrent or self.has_a_server):
            refuse_private_ledger(policy.source.config)
        if ledger.db.folder and (warning := observing_warning(policy.source, by_flag=observes)):
            log.warning("%s", warning)
        self.observes = observes
        self.policy = policy
        self.ledger = ledger
        self.notifier = Notifier(ledger, lambda: policy.source)
        self._awaiting: dict[str, RunContext] = {}
        """The context of each running call that has postconditions. It is needed to check them afterwards."""

    def names_for(self, run: str, principal: str) -> tuple[str, str]:
        """The names in the ledger of the run and the principal that an operator gives."""
        return run, principal

    def start(
        self,
        run: str,
        principal: str,
        task: dict[str, Any] | None,
        parent: str | None = None,
        scope: ScopeRequest | None = None,
        roles: frozenset[str] = frozenset(),
    ) -> RunTerms:
        """Open or rejoin a run. It shares its labels with its `parent`, and stays within that one's scopes."""
        for what, name in (("run", run), ("principal", principal)):
            if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME or name != visible(name):
                raise StopgoError(f"A {what}'s name is 1 to {MAX_NAME} printable characters, not {name!r:.80}.")
        if run.startswith("stopgo:"):
            raise StopgoError("Run names that start with `stopgo:` are reserved. Choose another.")
        source = self.policy.source
        source.principal(principal, roles)
        try:
            checked = None if task is None else conform(source.task, plain(task), "task")
        except (Mismatch, jsonio.BadJson) as error:
            raise StopgoError(f"The task does not fit [task] in stopgo.toml: {error}.") from None
        self.policy.note_rules()
        parent = parent or os.environ.get("STOPGO_PARENT_RUN")
        if not parent or parent == run or self.ledger.db.folder is None:
            return self.ledger.runs.start(
                run, principal, checked, self._scopes_for(run, scope, ()), observed=self.observes
            )
        if (inherited := self.ledger.runs.terms_of(parent)) is None:
            raise StopgoError(f"There is no run `{parent}` to be the parent of `{run}`. Start that one first.")
        if self.observes and not inherited.observed:
            raise StopgoError(f"The run `{parent}` is enforced, so its child `{run}` cannot be observed.")
        if ERASED in inherited.scopes:
            raise StopgoError(f"The scope of `{parent}` was erased, so `{run}` cannot be kept within it.")
        scopes = self._scopes_for(run, scope, inherited.scopes)
        with self.ledger.transaction(on_run(run), on_run(parent)):
            started = self.ledger.runs.start(run, principal, checked, scopes, observed=self.observes)
            self.ledger.lineage.adopt(run, parent)
        return started

    def _scopes_for(self, run: str, request: ScopeRequest | None, inherited: Scopes) -> Scopes:
        """The scopes that the run must have. Those of a new run are checked first."""
        request = request or ScopeRequest()
        if not (request.scopes or inherited) or self.ledger.runs.exists(run):
            return inherited + request.scopes
        from stopgo.gate.scope.start import checked_scopes

        return checked_scopes(self.policy.source, self.ledger, request, inherited)

    def authorize(
        self, run_context: RunContext, request: CallRequest, cancelled: threading.Event | None = None
    ) -> Permit | Refusal:
        """Judge and record a call. A deferred one waits briefly, and is judged again if a person answers.

        Once `cancelled` is set it stops waiting, and uses no approval.
        """
        started = time.monotonic()
        answer = self.authorize_now(run_context, request)
        decision = answer.decision
        if decision.verdict is not Verdict.DEFER or decision.ticket is None:
            return answer
        # Half of the host's timeout is reserved for judging again and for the tool itself.
        deadline = min(time.monotonic() + self.policy.source.config.review.wait, started + run_context.host_timeout / 2)
        if not self._is_answered(decision.ticket, deadline, cancelled or threading.Event()):
            return answer
        return self.authorize_now(run_context, replace(request, call=decision.call, retry_of=decision.id))

    def authorize_now(self, run_context: RunContext, request: CallRequest) -> Permit | Refusal:
        """As `authorize`, with no wait for a reviewer."""
        from stopgo.gate.evaluation import evaluate  # Imported late, since `stopgo run` often sees no call.

        started = time.monotonic()
        answer = evaluate(self.policy, self.ledger, run_context, request)
        decision = answer.decision
        if decision.ticket and decision.verdict is Verdict.DEFER:
            self.notifier.wake()
        if (decision.permitted or request.ran) and self.policy.last_good().postconditions_for(decision.call.tool):
            self._awaiting[decision.id] = run_context
            for forgotten in list(self._awaiting)[:-_MAX_AWAITING]:
                self._awaiting.pop(forgotten, None)
        TELEMETRY.decided(run_context, decision, request.host_call_id, started)
        return answer

    def answer_at_host(self, ticket_id: str, host: str, *, approves: bool, why: str | None = None) -> None:
        """Take the answer of a framework's own approval step, for a ticket that needs no named reviewer."""
        from stopgo.review.queue import ReviewQueue

        review_queue = ReviewQueue(self.ledger)
        ticket = review_queue.tickets.get(ticket_id)
        groups = review_queue.roster(ticket).groups
        is_open = ticket.state == "pending" or (ticket.state == "approved" and not approves)
        if is_open and list(groups) == [DEFAULT_GROUP] and groups[DEFAULT_GROUP].is_open:
            answer = review_queue.approve if approves else review_queue.deny
            answer(ticket.id, f"the user of {host}", why)

    def finish(
        self, decision: Decision, result: Result, outcome: Outcome | None = None, run_context: RunContext | None = None
    ) -> Outcome:
        """Record how a call ended. If that cannot be written, the call stays running and keeps its reservation."""
        policy = self.policy.last_good()
        checked = None
        outcome = outcome or outcome_of(policy, decision.call.tool, result)
        run_context = self._awaiting.pop(decision.id, run_context)
        recorded = run_context is not None and run_context.recorded
        if outcome is Outcome.SUCCESS and not recorded and policy.postconditions_for(decision.call.tool):
            from stopgo.gate.readback import read_back

            checked = read_back(policy, self.ledger, run_context, decision.call, result)
            if not checked[0]:
                # Not a failure: the tool may have had some other effect, so the call keeps its reservation.
                outcome = Outcome.UNKNOWN
        try:
            self.ledger.calls.record_outcome(decision.id, outcome, result, checked)
        except LedgerError as error:
            log.error("The outcome of %s was not recorded. %s", decision.id, error)
        TELEMETRY.finished(decision.id, outcome, result)
        if policy.tracks_origins:
            from stopgo.gate.provenance.index import keep_up

            keep_up(policy, self.ledger, decision.run)
        return outcome

    def finish_elsewhere(
        self, run_context: RunContext, text: str, claims: Any, *, hands_over: bool, can_return: bool, takes_claims: bool
    ) -> "Report | None":
        """On a laptop: the server's check of a report that needs it. None if the report is checked here."""
        return None

    @property
    def screens_results(self) -> bool:
        return TOOL_RESULT in self.policy.source.declared.content

    def screen(self, decision: Decision, value: Any, *, enforced: bool = True) -> Screened:
        """Judge and record a call's result or error. `enforced` is false if the host will show it regardless."""
        if not self.screens_results:
            return Screened(decision, "passed", value)
        from stopgo.gate.screening import screen

        return screen(self.policy.last_good(), self.ledger, decision, value, enforced=enforced, observed=self.observes)

    def is_offered(self, run_context: RunContext, tool: str, server: str) -> bool:
        """Whether the agent should be shown a tool."""
        if run_context.scopes:
            from stopgo.gate.scope.calls import tool_breaches

            if tool_breaches(run_context.scopes, tool):
                return False
        policy = self.policy.current()
        if run_context.observed or policy.source.observes_all:
            return True
        if not policy.knows(tool) or policy.is_hidden(tool) or not self.policy.is_accepted(policy, tool):
            return False
        return policy.evaluator_for(tool).can_permit(
            policy.source.principal(run_context.principal, run_context.roles), server
        )

    def close(self) -> None:
        self.notifier.stop()
        self.ledger.db.close()

    def _is_answered(self, ticket_id: str, deadline: float, cancelled: threading.Event) -> bool:
        with suppress(LedgerError):
            while (left := deadline - time.monotonic()) > 0 and not cancelled.wait(min(left, _POLL_SECONDS)):
                if self.ledger.tickets.get(ticket_id).state != "pending":
                    return True
        return False
