"""Our own ledger, as events, in the order in which they were recorded."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import msgspec

from stopgo.core.values import Call, Outcome, Read, Result
from stopgo.gate.brake import BY_POLICY
from stopgo.hosts.replay.events import Answer, Braked, Called, Event, Returned, Started, UserSaid
from stopgo.hosts.replay.files import Progress
from stopgo.ledger.chain import Record
from stopgo.ledger.database import FILE_NAME, Database
from stopgo.ledger.store import CallRecord, Ledger


def is_ledger(path: Path) -> bool:
    if not path.is_file():
        return (path / FILE_NAME).is_file()
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\x00"


def events_in_ledger(path: Path, progress: Progress) -> Iterator[Event]:
    ledger = Ledger(Database(path / FILE_NAME if path.is_dir() else path, create=False))
    try:
        last = ledger.db.row("SELECT max(n) FROM records")[0]
        for record in ledger.chain:
            if event := _event(record):
                yield event
            progress(record.n / last)
    finally:
        ledger.db.close()


def _event(record: Record) -> Event | None:
    body, payload, run = record.body, record.payload or {}, record.body["run"]
    match body["kind"]:
        case "start":
            return Started(run, body["principal"], payload.get("task"), hears_user=False)
        case "user" if payload:
            return UserSaid(run, payload["text"])
        case "call":
            return _called(record)
        case "outcome":
            return Returned(
                run, body["id"], msgspec.convert(payload.get("result", {}), Result), Outcome(body["outcome"])
            )
        case "halt" | "resume" if body["by"] != BY_POLICY:
            return Braked(body["scope"], body["name"], body["kind"] == "halt")
    return None


def _called(record: Record) -> Called:
    body, call = record.body, CallRecord(record, "", None)
    actions, decision = call.actions, call.decision
    unread = next((reason.internal for reason in decision.reasons if reason.rule == "stopgo:bad-input"), None)
    return Called(
        body["run"],
        body["id"],
        decision.call,
        now=body["now"] and datetime.fromisoformat(body["now"]),
        lookups=tuple(_answer(read) for action in actions for read in action.reads if read.kind == "lookup"),
        flaw=unread if actions else "its arguments were erased",
        ran=decision.permitted,
        principal=body["principal"],
        server=actions[0].server if actions else None,
    )


def _answer(read: Read) -> Answer:
    call = Call(read.source, read.arguments)
    return Answer(call, None) if read.error is not None else Answer(call, Result(read.value))
