"""Reads a stopgo ledger as events, in the order in which they were recorded."""

import functools
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from stopgo.core.errors import StopgoError
from stopgo.core.values import Call, Outcome, Read, Result
from stopgo.gate.halts import BY_POLICY
from stopgo.ledger.calls import CallRecord, is_hand_over
from stopgo.ledger.chain import Record
from stopgo.ledger.records import CallEnded, Halted, UserMessage
from stopgo.ledger.runs import terms_in
from stopgo.ledger.sqlite import Sqlite
from stopgo.ledger.state import State
from stopgo.ledger.store import Ledger, open_database
from stopgo.policy.authorizers import answers_in
from stopgo.replay.events import AgentSaid, Answer, Called, Event, HaltChanged, Returned, Started, UserSaid
from stopgo.replay.names import RunNames


def is_ledger(path: Path | State) -> bool:
    if isinstance(path, State):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\x00"


def ledger_at(path: Path | State) -> Ledger:
    return Ledger(open_database(path, create=False) if isinstance(path, State) else Sqlite(path, create=False))


def events_in_ledger(path: Path | State, names: RunNames) -> list[Event]:
    ledger = ledger_at(path)
    try:
        if fault := next(ledger.chain.faults(), None):
            raise StopgoError(f"{path} is damaged: {fault}. Restore it from a backup.")
        records = list(ledger.chain)
    finally:
        ledger.db.close()
    # If one of a user's messages was erased, drop them all. The rest would look like all that the user said.
    partly_erased = {
        record.body["run"] for record in records if record.body["kind"] == UserMessage.kind and record.payload is None
    }
    usable = (record for record in records if record.body["kind"] != "user" or record.body["run"] not in partly_erased)
    name = functools.cache(names.take)
    # A stopped call can have run too: its host asked the user, or did not obey.
    ended = {record.body["id"] for record in records if record.body["kind"] == CallEnded.kind}
    events = (event for record in usable if (event := _event(record, name)))
    return [replace(event, ran=True) if isinstance(event, Called) and event.id in ended else event for event in events]


def _event(record: Record, name: Callable[[str], str]) -> Event | None:
    body, payload = record.body, record.payload or {}
    match body["kind"]:
        case "start":
            scopes = terms_in(record).scopes
            return Started(
                name(body["run"]), body["principal"], payload.get("task"), hears_user=False, scopes=scopes, roles=None
            )
        case "user":
            return UserSaid(name(body["run"]), payload["text"])
        case "finish" if payload:
            return AgentSaid(name(body["run"]), body["seq"], payload["report"]["text"])
        case "call" if not is_hand_over(body):
            return _called(record, name(body["run"]))
        case "outcome":
            result = msgspec.convert(payload["result"], Result) if payload else None
            return Returned(name(body["run"]), body["id"], result, Outcome(body["outcome"]))
        case "halt" | "resume" if body["by"] != BY_POLICY:
            target = name(body["name"]) if body["scope"] == "run" else body["name"]
            return HaltChanged(body["scope"], target, body["kind"] == Halted.kind)
    return None


def _called(record: Record, run: str) -> Called:
    body = record.body
    call = CallRecord(record, "", None)
    actions, decision = call.actions, call.decision
    parse_error = next((reason.internal for reason in decision.reasons if reason.rule == "stopgo:bad-input"), None)
    return Called(
        run,
        body["id"],
        decision.call,
        now=body["now"] and datetime.fromisoformat(body["now"]),
        lookups=tuple(_answer(read) for action in actions for read in action.reads if read.kind == "lookup"),
        flaw=parse_error if actions else "its arguments were erased",
        ran=decision.permitted,
        principal=body["principal"],
        roles=tuple(body.get("claimed", ())),
        server=actions[0].server if actions else None,
        host=body.get("host"),
        cwd=(record.payload or {}).get("cwd"),
        workspace=(record.payload or {}).get("workspace"),
        home=(record.payload or {}).get("home"),
        answers=answers_in(actions),
    )


def _answer(read: Read) -> Answer:
    call = Call(read.source, read.arguments)
    return Answer(call, None) if read.error is not None else Answer(call, Result(read.value))
