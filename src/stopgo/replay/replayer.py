"""Feeds events to the same engine that guards live calls, over a ledger in memory."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError, Unknown
from stopgo.core.plain import plain
from stopgo.core.scope import Scopes
from stopgo.core.shapes import Mismatch, conform
from stopgo.core.values import Call, Decision, Outcome, Result, Verdict
from stopgo.facts.routes import COMMIT
from stopgo.gate.engine import Engine
from stopgo.gate.fact_source import FactSource
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import CallRequest, Lookups, RunContext, ScopeRequest
from stopgo.ledger.store import Ledger
from stopgo.replay.events import AgentSaid, Called, Event, HaltChanged, Returned, Started, UserSaid
from stopgo.replay.tool_names import ToolNames
from stopgo.report.procedure import judge_procedure
from stopgo.report.trail import Trail, TrailReader
from stopgo.report.values import Report


@dataclass
class _Run:
    """What the replayer tracks for one run."""

    run_context: RunContext
    open: dict[str, tuple[Called, Decision, int]] = field(default_factory=dict)
    """Calls that await a result, each with the count of writes at its start."""
    answers: dict[str, Result | None] = field(default_factory=dict)
    """Results since the last write, by call."""
    writes: int = 0


class Replayer:
    """Judges recorded events under one policy. `principal` and `task` are used for runs that name none.

    `scopes` narrow every run, beside any scope that it was recorded with.
    Rules read their files from `workspace`. Without one, files are unknown.
    `lookups` answers what a recording does not.
    """

    def __init__(
        self,
        policy: LivePolicy,
        principal: str,
        task: dict[str, Any] | None = None,
        workspace: str | None = None,
        scopes: Scopes = (),
        lookups: Lookups | None = None,
    ) -> None:
        self._policy = policy.current()
        self._engine = Engine(policy, Ledger.in_memory())
        self._principal, self._task = principal, task
        self._workspace = workspace
        self._lookups = lookups
        self._scope = ScopeRequest(scopes, any_tool=True, sees_writes=True)
        self._names = ToolNames(self._policy)
        self._runs: dict[str, _Run] = {}

    @property
    def ledger(self) -> Ledger:
        return self._engine.ledger

    @property
    def runs(self) -> int:
        return len(self._runs)

    def judge(self, events: Iterable[Event]) -> Iterator[tuple[Called, Decision]]:
        ledger = self._engine.ledger
        for event in events:
            match event:
                case Started():
                    self._start(event)
                case UserSaid():
                    ledger.runs.record_user(event.run, event.text)
                case Called():
                    yield event, self._decide(self._runs[event.run], event)
                case Returned():
                    self._finish(self._runs[event.run], event)
                case HaltChanged(halted=True):
                    ledger.halts.add(event.scope, event.name, "an operator stopped it.", "replay")
                case HaltChanged():
                    ledger.halts.lift(event.scope, event.name, "replay")

    def is_unmapped(self, called: Called, decision: Decision) -> bool:
        """Whether a call passed with no rule, route or list knowing its tool. Raises if that looks like a mistake."""
        tool = decision.call.tool
        if not decision.permitted or self._names.knows(tool):
            return False
        record = self._engine.ledger.calls.get(decision.id)
        if record and any(action.route for action in record.actions):
            return False
        self._names.check_unmapped(called, tool)
        return True

    def check(self, events: Iterable[Event]) -> Iterator[tuple[AgentSaid, Report, Trail]]:
        """Check each message of the agent against the calls that came before it."""
        from stopgo.gate.finish_run import checked
        from stopgo.report.submission import Submission

        readers: dict[str, TrailReader] = {}
        for event in events:
            if not isinstance(event, AgentSaid):
                deque(self.judge([event]), maxlen=0)
                continue
            if event.run not in readers:
                readers[event.run] = TrailReader(self._engine.ledger, event.run, enforced=False)
            trail = readers[event.run].read(self._policy)
            procedure = partial(judge_procedure, self._policy, trail, None)
            yield (
                event,
                checked(event.run, Submission.of(event.text, self._policy), self._policy, trail, procedure),
                trail,
            )

    def duties(self, end: Called) -> Decision:
        """The duties that would be open if the run ended here, as the reasons of a denial."""
        from stopgo.gate.duties import judge_duties

        ledger = self._engine.ledger
        fact_source = FactSource(self._policy, ledger, self._run_context(self._runs[end.run], end))
        trail = TrailReader(ledger, end.run).read(self._policy)
        owed = judge_duties(self._policy, fact_source, trail, end.call.arguments.get("report", ""))
        verdict = Verdict.DENY if owed.reasons else Verdict.PERMIT
        return Decision(end.id, end.run, end.call, verdict, tuple(owed.reasons), observed=tuple(owed.observed))

    def _start(self, event: Started) -> None:
        principal = event.principal or self._principal
        # A recording may hold a task that this policy does not read.
        task = event.task and {name: value for name, value in event.task.items() if name in self._policy.config.task}
        roles = frozenset(event.roles or ())
        possible = self._policy.config.jwt_roles if event.roles is None else roles
        try:
            terms = self._engine.start(event.run, principal, task or self._task, scope=self._scope, roles=possible)
        except StopgoError as error:
            raise StopgoError(f"Run `{event.run}`: {error}") from None
        if event.hears_user:
            self._engine.ledger.runs.record_user(event.run, None)
        scopes = event.scopes + terms.scopes
        self._runs[event.run] = _Run(
            RunContext(event.run, principal, terms.task, recorded=True, scopes=scopes, roles=roles)
        )

    def _run_context(self, run: _Run, event: Called) -> RunContext:
        recorded = {self._key(answer.call): answer.result for answer in event.lookups}

        def look_up(call: Call, seconds: float) -> Result:
            key = self._key(call)
            result = recorded[key] if key in recorded else run.answers.get(key)
            if result is not None:
                return result
            if self._lookups is None:
                raise Unknown("the recording holds no answer")
            return self._lookups(call, seconds)

        principal = event.principal or run.run_context.principal
        run_context = replace(run.run_context, principal=principal, lookups=look_up, clock=lambda: event.now)
        return replace(
            run_context,
            roles=run_context.roles if event.roles is None else frozenset(event.roles),
            host=event.host,
            cwd=event.cwd,
            workspace=event.workspace,
            home=event.home or _home_above(event.cwd),
            local=event.has_files,
            staged=event.staged,
            # A recording does not hold the staged files. With the workspace alone, an edit would look like no change.
            files_at=None if event.call.tool == COMMIT else self._workspace,
        )

    def _decide(self, run: _Run, event: Called) -> Decision:
        run_context = self._run_context(run, event)
        call = Call(self._names.of(event), event.call.arguments)
        request = CallRequest(
            call, event.id, event.server, event.flaw, event.ran, assumed_action=event.given, answers=event.answers
        )
        decision = self._engine.authorize_now(run_context, request).decision
        if event.ran:
            self._note_write(run, decision)
            run.open[event.key or event.id] = (event, decision, run.writes)
        return decision

    def _finish(self, run: _Run, event: Returned) -> None:
        if event.key not in run.open:
            return
        called, decision, writes = run.open[event.key]
        stated = event.outcome or (None if event.result else Outcome.UNKNOWN)
        # A ledger can settle an unknown outcome later.
        if self._engine.finish(decision, event.result or Result(), stated, run.run_context) is not Outcome.UNKNOWN:
            del run.open[event.key]
        self._note_write(run, decision)
        if writes == run.writes and called.call.tool in self._policy.config.lookups and not called.flaw:
            # A recorded failure may carry a result that looks like an answer.
            doubtful = event.outcome not in (None, Outcome.SUCCESS) and event.result and not event.result.is_error
            run.answers[self._key(called.call)] = None if doubtful else event.result

    def _note_write(self, run: _Run, decision: Decision) -> None:
        """Forget earlier reads. This runs as a write starts and as it ends, so no overlapping read is reused."""
        if self._policy.writes(decision.call.tool):
            run.writes += 1
            run.answers.clear()

    def _key(self, call: Call) -> str:
        try:
            return jsonio.canonical([call.tool, conform(self._policy.input_of(call.tool), plain(call.arguments))])
        except (Mismatch, jsonio.BadJson):
            return ""


def _home_above(cwd: str | None) -> str | None:
    """Guess the home folder from the working folder, for a recording that does not give it."""
    found = re.match(r"/(?:(?:home|Users)/[^/]+|root)(?=/|$)", cwd or "")
    return found[0] if found else None
