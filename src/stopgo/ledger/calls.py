"""Stores each call's verdict and outcome, and reserves its amount against each ceiling in between."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import msgspec
from msgspec import UNSET, Struct

from stopgo.core.errors import StopgoError
from stopgo.core.values import (
    NOT_WORKED_OUT,
    Action,
    Call,
    Decision,
    Observing,
    Outcome,
    Principal,
    Read,
    Reason,
    Result,
    Verdict,
    strictest,
)
from stopgo.ledger.chain import Chain, Record
from stopgo.ledger.counters import CountedCall, Counters, Share, micros
from stopgo.ledger.database import Database
from stopgo.ledger.halts import HALT_SQL
from stopgo.ledger.locks import Lock, on_run
from stopgo.ledger.records import Breach, CallEnded, CallJudged, ResultScreened

STOPPED, RUNNING = "stopped", "running"
"""A call's state is one of these two, or one of the three outcomes."""

HAND_OVER = "run/hand-over"
"""The tool of the deferred call that stands for a duty handed to a person. The gate makes it, not the agent."""

_MAX_REMEMBERED = 4096
_COUNT_IN_RUN = {
    verdict: (
        f"INSERT INTO runs (run, length, head, last_call, calls, denials, {column}) "
        f"VALUES (?, 1, ?, ?, ?, {int(verdict is Verdict.DENY)}, 1) ON CONFLICT (run) DO UPDATE SET "
        "length = runs.length + 1, head = excluded.head, last_call = excluded.last_call, "
        f"calls = runs.calls + excluded.calls, denials = runs.denials + excluded.denials, {column} = runs.{column} + 1"
    )
    for verdict, column in ((Verdict.PERMIT, "permitted"), (Verdict.DEFER, "deferred"), (Verdict.DENY, "denied"))
}
"""Moves the head of the run's chain, and counts the verdict in the same row."""
_CALL_COLUMNS = "record, state, outcome_record, breach"
_STATE_AND_SHARES = (
    "SELECT record, run, state, series, key, t.at, amount, succeeded, proves "
    "FROM calls LEFT JOIN tallies t ON call = record WHERE id = ?"
)
_STANDING = (
    f"SELECT ({HALT_SQL}), "
    "EXISTS (SELECT 1 FROM tickets WHERE principal = ? AND tool = ? AND request IS NOT NULL), "
    "EXISTS (SELECT 1 FROM handoffs WHERE tool = ?)"
)


class Standing(Struct, frozen=True):
    """The halt, tickets and hand-off offers that can affect any call of one tool, whatever its facts are."""

    halt: str | None = None
    has_tickets: bool = False
    has_offers: bool = False

    def adds_to(self, earlier: "Standing") -> bool:
        """Whether there are tickets or offers now, where there were none."""
        return self.has_tickets > earlier.has_tickets or self.has_offers > earlier.has_offers


class Grounds(Struct, frozen=True):
    """What a decision was made from."""

    principal: Principal
    policy: str
    now: datetime | None
    actions: Sequence[Action] = ()
    ref: str | None = None
    """The host's own id for the call."""
    host: str | None = None
    cwd: str | None = None
    workspace: str | None = None
    home: str | None = None
    retry_of: str | None = None
    """The id of the deferred call, if this is that call being judged again. It is not counted twice."""
    observing: Observing | None = None
    is_counted: bool = True
    """Whether it counts toward the run's budget of calls."""
    by_laptop: bool = False


class CallRecord(Struct, frozen=True):
    """A call as the ledger holds it."""

    record: Record
    state: str
    outcome_record: int | None
    breach: int = 0
    """Whether it ran although it was stopped, or without being judged."""

    @property
    def decision(self) -> Decision:
        body = self.record.body
        payload = self.record.payload
        verdict = Verdict(body["verdict"])
        observed: tuple[Reason, ...]
        if payload is None:
            reasons = tuple(Reason(rule, verdict, body["tool"]) for rule in body["rules"])
            observed = ()
        else:
            reasons, observed = (msgspec.convert(payload[key], tuple[Reason, ...]) for key in ("reasons", "observed"))
        call = Call(body["tool"], (payload or {}).get("sent", self.arguments))
        grants = tuple(body.get("grants", ()))
        return Decision(body["id"], body["run"], call, verdict, reasons, observed, body.get("ticket"), grants)

    @property
    def would(self) -> Verdict:
        """The verdict if nothing were only observed."""
        body = self.record.body
        if "would" in body or not body["observed"]:
            return Verdict(body.get("would", body["verdict"]))
        # An earlier release kept that only in the payload. Once it is erased, assume the worst.
        return _would(self.decision, self.actions) if self.record.payload else Verdict.DENY

    @property
    def actions(self) -> list[Action]:
        return msgspec.convert((self.record.payload or {}).get("actions", []), list[Action])

    @property
    def arguments(self) -> dict[str, Any]:
        return arguments_in(self.record.payload or {})


def is_hand_over(body: dict[str, Any]) -> bool:
    """Whether a record is the call that stands for a hand-over. Such a call never runs."""
    return body.get("tool") == HAND_OVER and body.get("verdict") == Verdict.DEFER and "ticket" in body


def arguments_in(payload: dict[str, Any]) -> dict[str, Any]:
    """The call's own action comes first, and holds its arguments."""
    arguments: dict[str, Any] = payload["actions"][0]["facts"]["input"] if payload else {}
    return arguments


class Calls:
    """The store of calls."""

    def __init__(self, database: Database, chain: Chain, counters: Counters) -> None:
        self._db = database
        self._chain = chain
        self._counters = counters
        self._last_standing: dict[tuple[str, str], Standing] = {}
        self._reserved: dict[str, list[Lock]] = {}
        """The locks that each of this process's running calls took. Keeping them saves a query at the outcome."""

    def standing(self, run: str, principal: str, tool: str) -> Standing:
        halt, has_tickets, has_offers = self._db.row(_STANDING, run, principal, principal, tool, tool)
        if len(self._last_standing) >= _MAX_REMEMBERED:
            self._last_standing.clear()
        self._last_standing[principal, tool] = Standing(None, bool(has_tickets), bool(has_offers))
        return Standing(halt, bool(has_tickets), bool(has_offers))

    def likely_standing(self, principal: str, tool: str) -> Standing:
        """A guess that costs no read. The caller must check it against `standing` before it records anything."""
        return self._last_standing.get((principal, tool)) or Standing()

    def prefetch_standing(self, run: str, principal: str, tool: str) -> None:
        self._db.prefetch(_STANDING, run, principal, principal, tool, tool)

    def record(self, decision: Decision, grounds: Grounds, *, runs: bool) -> None:
        """Record a verdict. If the call `runs`, its amount is reserved against each ceiling too."""
        principal = grounds.principal.name
        tool = decision.call.tool
        at = micros(grounds.now)
        body = CallJudged(
            id=decision.id,
            ref=grounds.ref,
            principal=principal,
            roles=sorted(grounds.principal.roles),
            tool=tool,
            verdict=decision.verdict,
            rules=decision.rules,
            observed=sorted({reason.rule for reason in decision.observed}),
            policy=grounds.policy,
            now=grounds.now.isoformat() if grounds.now else None,
            ticket=decision.ticket or UNSET,
            grants=decision.grants or UNSET,
            follows=grounds.retry_of or UNSET,
            host=grounds.host or UNSET,
            would=_would(decision, grounds.actions) if decision.observed else UNSET,
            observing=grounds.observing or UNSET,
            laptop=grounds.by_laptop or UNSET,
            claimed=sorted(grounds.principal.claimed) or UNSET,
        )
        with self._db.transaction(on_run(decision.run)):
            n, head = self._chain.link(decision.run, body, _payload(decision, grounds))
            is_counted = grounds.is_counted and grounds.retry_of is None
            self._db.run(_COUNT_IN_RUN[decision.verdict], decision.run, head, n, int(is_counted))
            state = RUNNING if runs else STOPPED
            row = (n, decision.id, decision.run, principal, tool, decision.verdict.value, at, state, grounds.ref)
            self._db.run(
                "INSERT INTO calls (record, id, run, principal, tool, verdict, at, state, outcome_record, ref, breach) "
                "VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, 0)",
                *row,
            )
            self._count_hits(decision)
            if runs:
                locks = self._counters.reserve(CountedCall(n, decision.run, principal, at), grounds.actions, tool)
                if self._db.concurrent:
                    if len(self._reserved) >= _MAX_REMEMBERED:  # Other processes recorded their outcomes.
                        self._reserved.clear()
                    self._reserved[decision.id] = [on_run(decision.run), *locks]

    def record_outcome(
        self,
        call_id: str,
        outcome: Outcome,
        result: Result,
        read_back: tuple[bool | None, Sequence[Read]] | None = None,
    ) -> None:
        """Record how a call ended. A failure releases its reservations. Only an unknown outcome can be replaced."""
        body = CallEnded(call_id, outcome, read_back[0] if read_back else UNSET)
        payload = {"result": result, "reads": read_back[1]} if read_back else {"result": result}
        while True:
            locks = self._locks_to_settle(call_id)
            with self._db.transaction(*locks):
                if locks:
                    self._chain.prefetch_head(locks[0].name)
                rows = self._db.rows(_STATE_AND_SHARES, call_id)
                record, run, state = rows[0][:3] if rows else (0, "", STOPPED)
                if state not in (RUNNING, Outcome.UNKNOWN):
                    raise StopgoError(f"Call `{call_id}` is not running, so it can have no outcome.")
                shares = [Share(*row[3:]) for row in rows if row[3] is not None]
                if not self._counters.holds(shares):  # A series was built meanwhile, so there are more keys to lock.
                    continue
                n = self._chain.append(run, body, payload)
                self._db.run(
                    "UPDATE calls SET state = ?, outcome_record = ? WHERE record = ?", outcome.value, n, record
                )
                if outcome is Outcome.SUCCESS:
                    self._counters.confirm(record, shares)
                elif outcome is Outcome.FAILURE:
                    self._counters.release(record, shares)
                return

    def record_breach(self, call: CallRecord, why: str) -> None:
        """Record that a call ran without a permit. From now on it counts toward the ceilings."""
        body = call.record.body
        n = call.record.n
        with self._db.transaction(on_run(body["run"])):
            self._chain.append(body["run"], Breach(body["id"], why))
            self._db.run("UPDATE calls SET breach = 1 WHERE record = ?", n)
            start = "UPDATE calls SET state = ? WHERE record = ? AND state = ? RETURNING at"
            if row := self._db.row(start, RUNNING, n, STOPPED):
                counted = CountedCall(n, body["run"], body["principal"], row[0])
                self._counters.reserve(counted, call.actions, body["tool"])

    def result_of(self, call: CallRecord) -> Result | None:
        payload = self._chain.get(call.outcome_record).payload if call.outcome_record else None
        return msgspec.convert(payload["result"], Result) if payload else None

    def screenings_of(self, call: CallRecord) -> list[Record]:
        """The verdicts on the call's result: one for each time that a host was about to show it."""
        body = call.record.body
        return [record for record in self._chain.of_run(body["run"], ResultScreened) if record.body["id"] == body["id"]]

    def get(self, call_id: str) -> CallRecord | None:
        row = self._db.row(f"SELECT {_CALL_COLUMNS} FROM calls WHERE id = ?", call_id)
        return None if row is None else CallRecord(self._chain.get(row[0]), *row[1:])

    def find(self, *, last: int | None = None, **equal: str | None) -> Iterator[CallRecord]:
        """Calls, oldest first. `equal` takes run, principal, tool, verdict, state and ref."""
        given = {column: value for column, value in equal.items() if value is not None}
        where = " AND ".join([f"{column} = ?" for column in given] or ["1 = 1"])
        query = f"SELECT {_CALL_COLUMNS} FROM calls WHERE {where} ORDER BY record DESC LIMIT ?"
        for row in reversed(self._db.rows(query, *given.values(), 2**62 if last is None else last)):
            yield CallRecord(self._chain.get(row[0]), *row[1:])

    def tool_and_state(self, call_id: str) -> tuple[str, str] | None:
        row: tuple[str, str] | None = self._db.row("SELECT tool, state FROM calls WHERE id = ?", call_id)
        return row

    def count(self, run: str, *, after: int = 0) -> int:
        """How many calls of the run have a record's number above `after`."""
        return int(self._db.row("SELECT count(*) FROM calls WHERE run = ? AND record > ?", run, after)[0])

    def any_after(self, run: str, record: int) -> bool:
        return self._db.row("SELECT 1 FROM calls WHERE run = ? AND record > ? LIMIT 1", run, record) is not None

    def any_by(self, principal: str) -> bool:
        return self._db.row("SELECT 1 FROM calls WHERE principal = ? LIMIT 1", principal) is not None

    def _locks_to_settle(self, call_id: str) -> list[Lock]:
        """The locks for recording an outcome: that of the call's run first, then those of its reservations."""
        if not self._db.concurrent:
            return []
        if locks := self._reserved.pop(call_id, None):
            return locks
        run, locks = self._counters.locks_to_settle(call_id)
        return [on_run(run), *locks] if run else []

    def _count_hits(self, decision: Decision) -> None:
        hits = {(rule, decision.verdict.value) for rule in decision.rules}
        hits |= {(reason.rule, "observe") for reason in decision.observed}
        if hits:  # Each writer has rows of its own, so that runs do not contend for a rule's counter.
            self._db.run_many(
                "INSERT INTO hits (rule, hour, effect, writer, count) VALUES (?, ?, ?, ?, 1) "
                "ON CONFLICT (rule, hour, effect, writer) DO UPDATE SET count = hits.count + 1",
                [(rule, int(time.time() // 3600), effect, self._db.writer) for rule, effect in hits],
            )


def _would(decision: Decision, actions: Sequence[Action]) -> Verdict:
    """Observed rules also fire on the stand-in for a failed route's action. Enforced, only that failure would count."""
    stand_ins = {position for position, action in enumerate(actions) if NOT_WORKED_OUT in action.unknown.values()}
    return strictest(
        [decision.verdict, *(each.verdict for each in decision.observed if each.position not in stand_ins)]
    )


def _payload(decision: Decision, grounds: Grounds) -> dict[str, Any]:
    payload: dict[str, Any] = {"actions": grounds.actions, "reasons": decision.reasons, "observed": decision.observed}
    if grounds.actions and decision.call.arguments != grounds.actions[0].facts["input"]:
        payload["sent"] = decision.call.arguments  # Without the defaults that the rules saw.
    if grounds.cwd:
        payload |= {"cwd": grounds.cwd, "workspace": grounds.workspace, "home": grounds.home}
    return payload
