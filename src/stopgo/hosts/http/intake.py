"""Takes a laptop's records into the central ledger, in order and once each.

A laptop may be stolen, so it can write only to runs of its own, and only the kinds of record that are listed here.
None of them opens, decides or uses a ticket or a grant. A record that is refused is kept as such, so none is lost, and
none holds up those behind it.
"""

import logging
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, ValidationError, convert

from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import Requester
from stopgo.core.scope import Scopes
from stopgo.core.text import visible
from stopgo.core.values import Action, Call, Decision, Outcome, Principal, Read, Reason, Result, Verdict
from stopgo.gate import halts
from stopgo.gate.names import MAX_NAME
from stopgo.hosts.laptop.protocol import decode, is_run_of, run_of
from stopgo.ledger import records
from stopgo.ledger.calls import RUNNING, CallRecord, Grounds
from stopgo.ledger.database import LedgerError
from stopgo.ledger.journals import TRIMMER, Cursor, Cursors, Entry
from stopgo.ledger.locks import on_run
from stopgo.ledger.receipts.erase import keep_erased
from stopgo.ledger.records import Body
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.report.values import Report
from stopgo.review.approvals import ApprovalCheck

Json = dict[str, Any]
_LONGEST_NAME = 2000
_ON_ARRIVAL = "stopgo:arrival"
log = logging.getLogger("stopgo")


class _Text(Struct):
    """The payload of a message."""

    text: str


class _Terms(Struct):
    """The payload of a run's start."""

    task: Json
    scope: Scopes = ()


class _Judged(Struct):
    """The payload of a verdict on a call or a result."""

    actions: list[Action]
    reasons: tuple[Reason, ...]
    observed: tuple[Reason, ...]
    sent: Json | None = None
    cwd: str | None = None
    workspace: str | None = None
    home: str | None = None


class _Ended(Struct):
    """The payload of an outcome."""

    result: Result
    reads: list[Read] | None = None


class _Finished(Struct, forbid_unknown_fields=True):
    """The payload of a checked report. It leaves no step for a later run."""

    report: Report
    actions: list[Action]
    reads: list[Read]
    observed: list[Reason] = []


class _Confined(Struct):
    """The payload of a sandbox's start."""

    command: list[str]


class _Linked(Struct):
    """The payload of a link between runs."""

    path: str | None


class _Nothing(Struct, forbid_unknown_fields=True):
    """An empty payload."""


_PLAIN: dict[type[Body], type[Struct]] = {
    records.Prompt: _Text,
    records.UncheckedReport: _Text,
    records.StopAttempt: _Nothing,
    records.SandboxStarted: _Confined,
}
"""The kinds that only add to their run's chain, with their payloads."""
_Time = Annotated[datetime, Meta(tz=True)] | None


def is_own_run(ledger: Ledger, laptop: str, run: str) -> bool:
    """Whether the run exists, and is this laptop's."""
    first = ledger.chain.page(run, 0, 1) if _is_a_name(run) and is_run_of(laptop, run) else []
    return bool(first) and first[0].body.get("principal") == laptop


def _is_a_name(text: str) -> bool:
    return 0 < len(text) <= MAX_NAME and text == visible(text)


class Intake:
    """Takes in the records of one request."""

    def __init__(self, ledger: Ledger, policy: Policy, laptop: str, journal: str) -> None:
        self.refused = 0
        self._ledger = ledger
        self._policy = policy
        self._laptop = laptop
        self._journal = journal
        self._cursors = Cursors(ledger.db)
        self._own_runs: set[str] = set()
        self._takers: dict[type[Body], Callable[[str, Any, Json], None]] = {
            records.RunStarted: self._start,
            records.UserMessage: self._user,
            records.CallJudged: self._call,
            records.CallEnded: self._outcome,
            records.ResultScreened: self._result,
            records.Breach: self._breach,
            records.HostApproval: self._host_approval,
            records.Handoff: self._handoff,
            records.RunLinked: self._link,
            records.RunFinished: self._finish,
            records.RunErased: self._erased,
            **dict.fromkeys(_PLAIN, self._plain),
        }
        self._kinds = {each.kind: each for each in self._takers}

    def take(self, start: Cursor, after: Cursor, entries: Sequence[Entry]) -> Cursor:
        """Returns how far the journal has arrived. Nothing is taken unless that was `after`."""
        cursor = self._cursors.of(self._laptop, self._journal)
        if (cursor or start) != after:  # It is behind if the ledger was restored, and the laptop then sends again.
            return cursor or start
        if cursor is None and entries:
            self._cursors.begin(self._laptop, self._journal, start)
        for entry in entries:
            if not self._take_one(after, entry):
                return self._cursors.of(self._laptop, self._journal) or after
            after = entry.cursor
        return after

    def _take_one(self, after: Cursor, entry: Entry) -> bool:
        run = entry.run if _is_a_name(entry.run) and is_run_of(self._laptop, entry.run) else None
        try:
            if run is None:
                raise StopgoError("its run is not named after this laptop")
            with self._ledger.transaction(on_run(run)):
                if is_next := self._cursors.advance(self._laptop, self._journal, after, entry.cursor):
                    self._store(run, entry)
                    keep_erased(self._ledger, run, _ON_ARRIVAL)
            return is_next
        except LedgerError:
            raise
        except (StopgoError, ValidationError, ValueError, LookupError, TypeError, ArithmeticError) as error:
            why = str(error)
        run = run if run and self._is_own(run) else run_of(self._laptop, "refused")
        with self._ledger.transaction(on_run(run)):
            if is_next := self._cursors.advance(self._laptop, self._journal, after, entry.cursor):
                self._ledger.runs.start(run, self._laptop, None)
                payload = {"why": why, "body": entry.body, "payload": entry.payload}
                self._ledger.chain.append(run, records.RecordRefused(), payload)
                self.refused += 1
                log.warning("A record of the laptop `%s` is refused, and kept in `%s`: %.200r", self._laptop, run, why)
                keep_erased(self._ledger, run, _ON_ARRIVAL)
        return is_next

    def _store(self, run: str, entry: Entry) -> None:
        fields = decode(entry.body, Json)
        if (kind := self._kinds.get(fields["kind"])) is None:
            raise StopgoError("a laptop may not write this kind of record")
        if entry.payload is None:
            raise StopgoError("its payload was erased on the laptop, or was too large to send")
        if not self._is_own(run) and (kind is not records.RunStarted or self._ledger.runs.exists(run)):
            raise StopgoError("its run was not started by this laptop")
        self._takers[kind](run, convert(fields, kind), decode(entry.payload, Json))

    def _is_own(self, run: str) -> bool:
        if run not in self._own_runs and is_own_run(self._ledger, self._laptop, run):
            self._own_runs.add(run)
        return run in self._own_runs

    def _call_in(self, run: str, call_id: str) -> CallRecord:
        call = self._ledger.calls.get(call_id) if _is_a_name(call_id) else None
        if call is None or call.record.body["run"] != run:
            raise StopgoError("its call is not in this run")
        return call

    def _plain(self, run: str, body: Body, payload: Json) -> None:
        convert(payload, _PLAIN[type(body)])
        self._ledger.chain.append(run, body, payload)

    def _start(self, run: str, body: records.RunStarted, payload: Json) -> None:
        terms = convert(payload, _Terms)
        self._ledger.runs.start(run, self._laptop, terms.task, terms.scope)

    def _user(self, run: str, body: records.UserMessage, payload: Json) -> None:
        self._ledger.runs.record_user(run, convert(payload, _Text).text)

    def _call(self, run: str, body: records.CallJudged, payload: Json) -> None:
        judged = convert(payload, _Judged)
        rules = [each.rule for each in (*judged.reasons, *judged.observed)]
        names = [body.id, body.tool, body.policy, body.host or "", *(each.name for each in judged.actions), *rules]
        if max(map(len, names)) > _LONGEST_NAME or any(name != visible(name) for name in (*names, body.ref or "")):
            raise StopgoError(f"a name in it is not printable, or has over {_LONGEST_NAME:,} characters")
        if self._ledger.calls.tool_and_state(body.id):
            self._copy_of(self._call_in(run, body.id), body)
            return
        if body.ticket or body.grants:
            raise StopgoError("it names a ticket or a grant, and the server did not decide it")
        arguments = convert(judged.actions[0].facts["input"], Json)
        call = Call(body.tool, arguments if judged.sent is None else judged.sent)
        decision = Decision(body.id, run, call, body.verdict, judged.reasons, judged.observed)
        declared = self._policy.config.principals.get(self._laptop)
        grounds = Grounds(
            Principal(self._laptop, frozenset(declared.roles if declared else ())),
            body.policy,
            convert(body.now, _Time),
            judged.actions,
            ref=body.ref,
            host=body.host or None,
            cwd=judged.cwd,
            workspace=judged.workspace,
            home=judged.home,
            retry_of=body.follows or None,
            observing=body.observing or None,
            by_laptop=True,
        )
        self._record(decision, grounds)

    def _record(self, decision: Decision, grounds: Grounds) -> None:
        """Record a verdict that the laptop gave, with what follows from it: the brake, and the sample for audit."""
        ledger = self._ledger
        policy = self._policy
        if decision.verdict is Verdict.DENY and grounds.retry_of is None:
            halts.count_call(ledger, policy, decision.run)
        ledger.calls.record(decision, grounds, runs=decision.permitted)
        if decision.permitted and grounds.policy == policy.digest and policy.is_shared(grounds.actions):
            why = f"`{decision.call.tool}` counts across runs, and the laptop did not ask the server."
            ledger.calls.record_breach(self._call_in(decision.run, decision.id), why)
        if decision.permitted and not policy.source.observes_all:
            sample = ApprovalCheck(ledger, policy, Requester(self._laptop, None, False))
            sample.follow_up(sample.settle(decision, grounds.actions))
        halts.count_denial(ledger, policy, decision.run)

    def _copy_of(self, call: CallRecord, body: records.CallJudged) -> None:
        """The server decided this call. If the laptop denied it for want of that answer, it reserves nothing."""
        if body.verdict is Verdict.DENY and call.state == RUNNING:
            result = Result("The server's answer did not reach the laptop, so the call did not run.", is_error=True)
            self._ledger.calls.record_outcome(body.id, Outcome.FAILURE, result)

    def _outcome(self, run: str, body: records.CallEnded, payload: Json) -> None:
        ended = convert(payload, _Ended)
        self._call_in(run, body.id)
        held = body.postcondition if isinstance(body.postcondition, bool) else None
        read_back = None if ended.reads is None else (held, ended.reads)
        self._ledger.calls.record_outcome(body.id, body.outcome, ended.result, read_back)

    def _result(self, run: str, body: records.ResultScreened, payload: Json) -> None:
        convert(payload, _Judged)
        self._call_in(run, body.id)
        self._ledger.chain.append(run, body, payload)

    def _breach(self, run: str, body: records.Breach, payload: Json) -> None:
        self._ledger.calls.record_breach(self._call_in(run, body.id), visible(body.why)[:500])

    def _host_approval(self, run: str, body: records.HostApproval, payload: Json) -> None:
        call = self._call_in(run, body.id)
        if call.state != RUNNING or call.breach or call.decision.verdict is not Verdict.DEFER:
            raise StopgoError("the server did not leave this call to the host's own prompt")
        self._ledger.chain.append(run, body)

    def _handoff(self, run: str, body: records.Handoff, payload: Json) -> None:
        if not (self._is_own(body.source) and self._is_own(body.to)):
            raise StopgoError("it names a run of another")
        self._call_in(body.source, body.id)
        self._ledger.chain.append(run, body)

    def _link(self, run: str, body: records.RunLinked, payload: Json) -> None:
        if not self._is_own(body.source):
            raise StopgoError("it names a run of another")
        self._ledger.chain.append(run, body, {"path": convert(payload, _Linked).path})

    def _erased(self, run: str, body: records.RunErased, payload: Json) -> None:
        """Only the laptop's copy is gone. Its halt is repeated here, since a laptop drops any that the server lacks."""
        if body.by != TRIMMER and self._ledger.halts.of_run(run) is None:
            self._ledger.halts.add("run", run, "its payloads were erased on the laptop.", self._laptop)

    def _finish(self, run: str, body: records.RunFinished, payload: Json) -> None:
        if any(each["id"] == body.id for each in self._ledger.chain.bodies(run, records.RunFinished)):
            return  # The server checked this report.
        finished = convert(payload, _Finished)
        if body.handed or body.excused or finished.report.handed_over or body.principal != self._laptop:
            raise StopgoError("it names a ticket or another principal, and the server did not check it")
        self._ledger.chain.append(run, body, payload)
