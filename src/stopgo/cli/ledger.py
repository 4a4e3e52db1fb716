"""`stopgo log`, `explain` and `stop`: list recorded calls, explain one, and halt a run or a principal."""

import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Any

from msgspec import to_builtins

from stopgo.cli import refused
from stopgo.cli.explanation import print_call, print_ticket
from stopgo.cli.follow import stream
from stopgo.cli.output import complain, emit, plural, report, say, table
from stopgo.core.errors import StopgoError
from stopgo.core.scope import describe
from stopgo.ledger.calls import CallRecord
from stopgo.ledger.database import local_user
from stopgo.ledger.halts import Scope
from stopgo.ledger.records import SandboxStarted
from stopgo.ledger.search.finder import Search
from stopgo.ledger.state import State, nothing_recorded
from stopgo.ledger.store import Ledger
from stopgo.review.queue import ReviewQueue

_FIELDS = ("run", "id", "tool", "verdict", "rules", "observed", "principal", "at", "policy", "ref")
_LONG_BACKLOG = 20_000


def log(args: Namespace) -> int:
    if args.since and args.until and args.since >= args.until:
        raise StopgoError("--since is not before --until, so no call can match. Swap them.")
    if args.refused:
        refused.check_flags(args)
    filters = ("since", "until", "run", "principal", "tool", "verdict")
    search = Search(text=args.search, **{name: getattr(args, name) for name in filters})
    if args.follow or args.after is not None or args.cursor_file is not None:
        return stream(args, search)
    ledger = Ledger.open(create=False) if args.verify else Ledger.find()
    if ledger is None:
        complain(nothing_recorded())
        return 0
    if args.verify:
        return _verify(ledger, args.json)
    if args.refused:
        return refused.list_refused(ledger, args)
    if args.index:
        _update_index(ledger)
        report(args.json, {"indexed": True}, "The search index is up to date.")
        return 0
    if args.run:
        refused.warn_of_refused(ledger, args.run)
    calls = _calls(ledger, search, args.would, args.last)
    scopes_of = cache(ledger.runs.scopes_of)
    if args.json:
        for call in calls:
            scopes = scopes_of(call.record.body["run"])
            emit(_summary(call) | ({"scope": to_builtins(scopes)} if scopes else {}))
        return 0
    rows = [
        (line["at"][:19], line["run"], line["id"], line["tool"], _verdict(line), line["outcome"], _rules(line))
        for line in map(_summary, calls)
    ]
    if rows:
        table(("Time (UTC)", "Run", "Id", "Tool", "Verdict", "Outcome", "Rules"), rows)
    else:
        say("No call matches.")
    for run in dict.fromkeys([args.run] if args.run else [row[1] for row in rows]):
        if scopes := scopes_of(run):
            say(f"The scope of {run}: {describe(scopes)}.")
    return 0


def explain(args: Namespace) -> int:
    ledger = Ledger.open(create=False)
    call = ledger.calls.get(args.id)
    if call is None and (duty := next((each for each in ledger.duties.open() if each.id == args.id), None)):
        from stopgo.cli import duties

        if args.json:
            emit(duties.fields_of(duty))
        else:
            duties.print_duty(duty)
        return 0
    if call is None:
        return _explain_run(ledger, args)
    if args.html:
        raise StopgoError(f"--html takes a run, and that is a call. Its run is `{call.decision.run}`.")
    line = _summary(call)
    decision = call.decision
    result = ledger.calls.result_of(call)
    if args.json:
        evidence = {"input": call.arguments, "actions": call.actions, "result": result and result.value}
        if records := ledger.calls.screenings_of(call):
            fields = ("effect", "enforced", "rules")
            evidence["screenings"] = [
                {key: each.body[key] for key in fields} | (each.payload or {}) for each in records
            ]
        emit(
            {**line, **evidence, "reasons": decision.reasons + decision.observed, "erased": call.record.payload is None}
        )
        return 0
    print_call(ledger, call)
    if decision.ticket:
        reviews = ReviewQueue(ledger)
        say()
        print_ticket(reviews, reviews.tickets.get(decision.ticket))
    return 0


def stop(args: Namespace) -> int:
    scope: Scope = "principal" if args.principal else "run"
    name = args.principal or args.run
    if not name:  # Such as an unset shell variable.
        raise StopgoError("The name is empty. Give a run, or --principal NAME.")
    ledger = Ledger.open()
    if scope == "run" and not ledger.runs.exists(name) and ledger.calls.any_by(name):
        scope = "principal"
    if args.resume:
        if not ledger.halts.lift(scope, name, local_user()):
            raise StopgoError(f"The {scope} `{name}` is not halted.")
    else:
        ledger.halts.add(scope, name, args.reason or "an operator stopped it.", local_user())
        is_known = ledger.runs.exists(name) if scope == "run" else ledger.calls.any_by(name)
        if not is_known:
            complain(f"No {scope} `{name}` is recorded in {State.named()}. Check the name: `stopgo log` lists them.")
    text = f"The {scope} `{name}` " + ("may go on." if args.resume else "is halted from its next call.")
    report(args.json, {scope: name, "halted": not args.resume}, text)
    return 0


def _calls(ledger: Ledger, search: Search, would: str | None, last: int | None) -> Iterable[CallRecord]:
    """Oldest first."""
    if search.phrases() or search.since or search.until:
        _update_index(ledger)
        newest = (hit.call for hit in ledger.search.find(search) if would in (None, hit.call.would))
        return reversed(list(islice(newest, last)))
    calls = ledger.calls.find(
        last=None if would else last,
        run=search.run,
        principal=search.principal,
        tool=search.tool,
        verdict=search.verdict,
    )
    return deque((call for call in calls if call.would == would), maxlen=last) if would else calls


def _update_index(ledger: Ledger) -> None:
    if (backlog := ledger.search.index.backlog()) > _LONG_BACKLOG:
        complain(f"Adding {plural(backlog, 'record')} to the search index. If you stop this, it goes on from there.")
    ledger.search.index.update()


def _explain_run(ledger: Ledger, args: Namespace) -> int:
    from stopgo.cli.run_reports import print_reports
    from stopgo.console.reports import exported, reports_of

    if not ledger.runs.exists(args.id):
        raise StopgoError(f"There is no call or run `{args.id}`. `stopgo log` lists them.")
    if args.html and args.json:
        raise StopgoError("Give --html or --json, not both.")
    if args.html:
        sys.stdout.buffer.write(exported(ledger, args.id).encode())
        return 0
    sandboxes = ledger.chain.bodies(args.id, SandboxStarted)
    reports = reports_of(ledger, args.id)
    for body in sandboxes:
        held = ", ".join(name for name, holds in body["layers"].items() if holds)
        staged = ", staged" if body["staged"] else ""
        text = f"{body['at']}: {body['backend']}{staged}. Held: {held}."
        report(args.json, {field: body[field] for field in ("run", "at", "backend", "staged", "layers")}, text)
    print_reports(reports, args.json)
    if not sandboxes and not reports.attempts:
        complain(f"The run `{args.id}` has no report. `stopgo log --run` lists its calls.")
    return 0


def _verify(ledger: Ledger, as_json: bool) -> int:
    faults = list(ledger.chain.faults())
    records = ledger.statistics.records()
    if not as_json:
        for fault in faults:
            say(fault)
    text = f"{plural(records, 'record')}: " + (
        f"{plural(len(faults), 'fault')}." if faults else "every hash and link holds."
    )
    report(as_json, {"records": records, "faults": faults}, text)
    return int(bool(faults))


def _summary(call: CallRecord) -> dict[str, Any]:
    body = call.record.body
    links = {"ticket": body.get("ticket"), "grants": body.get("grants", [])}
    fields = {field: body[field] for field in _FIELDS} | {"would": call.would.value}
    return {**fields, **links, "outcome": call.state, "breach": bool(call.breach)}


def _verdict(line: dict[str, Any]) -> str:
    return str(line["verdict"]) if line["would"] == line["verdict"] else f"{line['verdict']} (would {line['would']})"


def _rules(line: dict[str, Any]) -> str:
    breach = ["BREACH"] if line["breach"] else []
    observed = [f"{rule} (observed)" for rule in line["observed"]]
    return ", ".join([*breach, *line["rules"], *observed])
