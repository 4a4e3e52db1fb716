"""The ledger: what is written for a run, a call, an outcome and a halt, and how it is read back."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec import Struct

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.values import Action, Call, Decision, Outcome, Principal, Read, Reason, Result, Verdict
from stopgo.ledger.chain import OPERATIONS, Chain, Record
from stopgo.ledger.database import Database, NoLedger, open_database
from stopgo.ledger.locks import on_run
from stopgo.ledger.sqlite import Sqlite
from stopgo.ledger.state import State
from stopgo.ledger.tallies import Entry, Tallies, micros

Scope = Literal["run", "principal"]
STOPPED, RUNNING = "stopped", "running"
"""With the three outcomes, the states of a call."""

_VERDICT_COLUMNS = {Verdict.PERMIT: "permitted", Verdict.DEFER: "deferred", Verdict.DENY: "denied"}
_CALL_COLUMNS = "record, state, outcome_record, breach"


class Evidence(Struct, frozen=True):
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
    follows: str | None = None
    """The deferred call that this one is, judged again. It is not counted twice."""


class CallRecord(Struct, frozen=True):
    """A call as the ledger holds it."""

    record: Record
    state: str
    outcome_record: int | None
    breach: int = 0
    """Whether it ran although it was stopped, or without being judged."""

    @property
    def decision(self) -> Decision:
        body, payload = self.record.body, self.record.payload
        verdict = Verdict(body["verdict"])
        observed: tuple[Reason, ...]
        if payload is None:
            reasons, observed = tuple(Reason(rule, verdict, body["tool"]) for rule in body["rules"]), ()
        else:
            reasons, observed = (msgspec.convert(payload[key], tuple[Reason, ...]) for key in ("reasons", "observed"))
        call = Call(body["tool"], (payload or {}).get("sent", self.arguments))
        grants = tuple(body.get("grants", ()))
        return Decision(body["id"], body["run"], call, verdict, reasons, observed, body.get("ticket"), grants)

    @property
    def actions(self) -> list[Action]:
        return msgspec.convert((self.record.payload or {}).get("actions", []), list[Action])

    @property
    def arguments(self) -> dict[str, Any]:
        return arguments_in(self.record.payload or {})


def arguments_in(payload: dict[str, Any]) -> dict[str, Any]:
    """The call's own action comes first, and holds its arguments."""
    arguments: dict[str, Any] = payload["actions"][0]["facts"]["input"] if payload else {}
    return arguments


class Ledger:
    def __init__(self, database: Database) -> None:
        self.db = database
        self.chain = Chain(database)
        self.tallies = Tallies(database, self.chain)

    @classmethod
    def open(cls, state: str | Path | None = None, *, create: bool = True) -> Self:
        """`state` is a folder or a PostgreSQL URL."""
        return cls(open_database(State.named(state), create=create))

    @classmethod
    def find(cls) -> Self | None:
        """That of STOPGO_STATE, unless nothing has been recorded there."""
        try:
            return cls.open(create=False)
        except NoLedger:
            return None

    @classmethod
    def in_memory(cls) -> Self:
        return cls(Sqlite(None))

    def start_run(self, run: str, principal: str, task: dict[str, Any] | None) -> dict[str, Any]:
        """Open a run or rejoin it. Returns its task, which is set once."""
        query = "SELECT n FROM records WHERE run = ? AND seq = 0"
        if (row := self.db.row(query, run)) is None:  # A hook rejoins at every event, so that takes no lock.
            with self.db.transaction(on_run(run)):
                if (row := self.db.row(query, run)) is None:
                    self.chain.append(run, "start", {"principal": principal}, {"task": task or {}})
                    return task or {}
        first: dict[str, Any] = (self.chain.get(row[0]).payload or {}).get("task", {})
        if task is not None and jsonio.canonical(task) != jsonio.canonical(first):
            raise StopgoError(f"Run `{run}` was started with another task. Give the new task a new run.")
        return first

    def workspace_of(self, run: str, first: str | None = None) -> str | None:
        """The folder in which a run began. `first` sets it, once."""
        if first:
            self.db.run("UPDATE runs SET workspace = ? WHERE run = ? AND workspace IS NULL", first, run)
        row = self.db.row("SELECT workspace FROM runs WHERE run = ?", run)
        return row[0] if row else None

    def record_user(self, run: str, text: str | None) -> None:
        """Record a message. With None, only that the host shows the user's messages."""
        with self.db.transaction(on_run(run)):
            if text is not None:
                self.chain.append(run, "user", {}, {"text": text})
            self.db.run("UPDATE runs SET hears_user = 1 WHERE run = ?", run)

    def hears_user(self, run: str) -> bool:
        return self.db.row("SELECT 1 FROM runs WHERE run = ? AND hears_user = 1", run) is not None

    def user_messages(self, run: str) -> list[str] | None:
        """None if the host does not show them, or they were erased."""
        if not self.hears_user(run):
            return None
        records = self.chain.of_run(run, "user")
        texts = [record.payload["text"] for record in records if record.payload]
        return texts if len(texts) == len(records) else None

    def record_call(self, decision: Decision, evidence: Evidence, *, runs: bool) -> None:
        """Record a verdict. If the call `runs`, its share of each ceiling is reserved with it."""
        principal, tool, at = evidence.principal.name, decision.call.tool, micros(evidence.now)
        fields: dict[str, Any] = {
            "id": decision.id,
            "ref": evidence.ref,
            "principal": principal,
            "roles": sorted(evidence.principal.roles),
            "tool": tool,
            "verdict": decision.verdict,
            "rules": decision.rules,
            "observed": sorted({reason.rule for reason in decision.observed}),
            "policy": evidence.policy,
            "now": evidence.now and evidence.now.isoformat(),
        }
        links = {
            "ticket": decision.ticket,
            "grants": decision.grants,
            "follows": evidence.follows,
            "host": evidence.host,
        }
        fields |= {name: link for name, link in links.items() if link}
        payload: dict[str, Any] = {
            "actions": evidence.actions,
            "reasons": decision.reasons,
            "observed": decision.observed,
        }
        if evidence.actions and decision.call.arguments != evidence.actions[0].facts["input"]:
            payload["sent"] = decision.call.arguments  # Without the defaults that the rules saw.
        payload |= {"cwd": evidence.cwd, "workspace": evidence.workspace, "home": evidence.home} if evidence.cwd else {}
        with self.db.transaction(on_run(decision.run)):
            n = self.chain.append(decision.run, "call", fields, payload)
            self.db.run(
                "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, 0)",
                *(n, decision.id, decision.run, principal, tool, decision.verdict.value, at),
                *(RUNNING if runs else STOPPED, evidence.ref),
            )
            self._count(decision, n, new=evidence.follows is None)
            if runs:
                self.tallies.reserve(Entry(n, decision.run, principal, at), evidence.actions, tool)

    def _count(self, decision: Decision, record: int, *, new: bool) -> None:
        column = _VERDICT_COLUMNS[decision.verdict]
        self.db.run(
            f"UPDATE runs SET calls = calls + ?, denials = denials + ?, {column} = {column} + 1, last_call = ? "
            "WHERE run = ?",
            *(int(new), int(decision.verdict is Verdict.DENY), record, decision.run),
        )
        hits = {(rule, decision.verdict.value) for rule in decision.rules}
        hits |= {(reason.rule, "observe") for reason in decision.observed}
        if hits:  # Each writer has rows of its own, so that runs do not meet at a rule's counter.
            self.db.run_many(
                "INSERT INTO hits VALUES (?, ?, ?, ?, 1) "
                "ON CONFLICT (rule, hour, effect, writer) DO UPDATE SET count = hits.count + 1",
                [(rule, int(time.time() // 3600), effect, self.db.writer) for rule, effect in hits],
            )

    def record_outcome(
        self,
        call_id: str,
        outcome: Outcome,
        result: Result,
        read_back: tuple[bool | None, Sequence[Read]] | None = None,
    ) -> None:
        """Settle a call. A failure releases its reservations. Only an unknown outcome can be settled again."""
        with self.db.transaction():
            if self.db.concurrent and (row := self.db.row("SELECT record, run, tool FROM calls WHERE id = ?", call_id)):
                self.db.lock(on_run(row[1]))
                self.tallies.hold_call(row[0], row[2])
            row = self.db.row("SELECT record, run, state FROM calls WHERE id = ?", call_id)
            if row is None or row[2] not in (RUNNING, Outcome.UNKNOWN):
                raise StopgoError(f"Call `{call_id}` is not running, so it can have no outcome.")
            record, run, _ = row
            fields: dict[str, Any] = {"id": call_id, "outcome": outcome}
            payload: dict[str, Any] = {"result": result}
            if read_back:
                fields["postcondition"], payload["reads"] = read_back
            n = self.chain.append(run, "outcome", fields, payload)
            self.db.run("UPDATE calls SET state = ?, outcome_record = ? WHERE record = ?", outcome.value, n, record)
            if outcome is Outcome.SUCCESS:
                self.tallies.confirm(record)
            elif outcome is Outcome.FAILURE:
                self.tallies.release(record)

    def record_breach(self, call: CallRecord, why: str) -> None:
        """The call ran after all, so it counts from here on."""
        body, n = call.record.body, call.record.n
        with self.db.transaction(on_run(body["run"])):
            self.chain.append(body["run"], "breach", {"id": body["id"], "why": why}, {})
            self.db.run("UPDATE calls SET breach = 1 WHERE record = ?", n)
            if row := self.db.row(
                "UPDATE calls SET state = ? WHERE record = ? AND state = ? RETURNING at", RUNNING, n, STOPPED
            ):
                self.tallies.reserve(Entry(n, body["run"], body["principal"], row[0]), call.actions, body["tool"])

    def result_of(self, call: CallRecord) -> Result | None:
        payload = self.chain.get(call.outcome_record).payload if call.outcome_record else None
        return msgspec.convert(payload["result"], Result) if payload else None

    def screenings_of(self, call: CallRecord) -> list[Record]:
        """What the rules on results made of the call's result, each time that a host was to show it."""
        body = call.record.body
        return [record for record in self.chain.of_run(body["run"], "result") if record.body["id"] == body["id"]]

    def call(self, call_id: str) -> CallRecord | None:
        row = self.db.row(f"SELECT {_CALL_COLUMNS} FROM calls WHERE id = ?", call_id)
        return None if row is None else CallRecord(self.chain.get(row[0]), *row[1:])

    def calls(self, *, last: int | None = None, **equal: str | None) -> Iterator[CallRecord]:
        """Calls, oldest first. `equal` takes run, principal, tool, verdict, state and ref."""
        given = {column: value for column, value in equal.items() if value is not None}
        where = " AND ".join([f"{column} = ?" for column in given] or ["1 = 1"])
        query = f"SELECT {_CALL_COLUMNS} FROM calls WHERE {where} ORDER BY record DESC LIMIT ?"
        for row in reversed(self.db.rows(query, *given.values(), 2**62 if last is None else last)):
            yield CallRecord(self.chain.get(row[0]), *row[1:])

    def spent(self, run: str) -> tuple[int, int]:
        """A run's calls and denials, since it started or was last resumed."""
        calls, denials = self.db.row("SELECT calls, denials FROM runs WHERE run = ?", run) or (0, 0)
        return calls, denials

    def knows(self, scope: Scope, name: str) -> bool:
        table = "runs" if scope == "run" else "calls"
        return self.db.row(f"SELECT 1 FROM {table} WHERE {scope} = ? LIMIT 1", name) is not None

    def halt(self, scope: Scope, name: str, why: str, by: str) -> None:
        with self.db.transaction():
            self.chain.append(OPERATIONS, "halt", {"scope": scope, "name": name, "by": by}, {"why": why})
            self.db.run(
                "INSERT INTO halts VALUES (?, ?, ?) ON CONFLICT (scope, name) DO UPDATE SET why = excluded.why",
                *(scope, name, why),
            )

    def resume(self, scope: Scope, name: str, by: str) -> bool:
        """Lift a halt, and give a run its budgets anew. False if there was none."""
        with self.db.transaction(on_run(name if scope == "run" else OPERATIONS), on_run(OPERATIONS)):
            if not self.db.rows("DELETE FROM halts WHERE scope = ? AND name = ? RETURNING 1", scope, name):
                return False
            self.chain.append(OPERATIONS, "resume", {"scope": scope, "name": name, "by": by}, {})
            if scope == "run":
                self.db.run("UPDATE runs SET calls = 0, denials = 0 WHERE run = ?", name)
        return True

    def halted(self, run: str, principal: str) -> str | None:
        """Why this run or principal is halted, if it is."""
        row = self.db.row(
            "SELECT scope, why FROM halts WHERE (scope = 'run' AND name = ?) OR (scope = 'principal' AND name = ?)",
            *(run, principal),
        )
        return None if row is None else f"This {row[0]} is halted: {row[1]}"

    def record_sandbox(
        self, run: str, backend: str, layers: Mapping[str, bool], staged: bool, command: Sequence[str]
    ) -> None:
        fields = {"backend": backend, "layers": dict(layers), "staged": staged}
        self.chain.append(run, "sandbox", fields, {"command": list(command)})

    def note(self, kind: str, text: str) -> None:
        self.chain.append(OPERATIONS, kind, {}, {"text": text})
