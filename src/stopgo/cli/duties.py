"""`stopgo duties`: the steps of procedures that are open, and those that are overdue."""

import time
from argparse import Namespace
from datetime import date, datetime

from stopgo.cli.output import complain, emit, plural, report, say, table
from stopgo.cli.review import current_reviewer
from stopgo.core.errors import StopgoError
from stopgo.core.scope import RunScope
from stopgo.gate.duties import judge_duties
from stopgo.gate.fact_source import FactSource
from stopgo.gate.names import principal_name, task_from
from stopgo.gate.request import RunContext
from stopgo.ledger.duties import OpenDuty
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import CHOSEN, Ticket
from stopgo.report.trail import Trail
from stopgo.review.queue import ReviewQueue

_NO_RUN = "stopgo:duties"
_SECONDS = 600


def duties(args: Namespace) -> int:
    if args.close:
        return _close(args)
    ledger = Ledger.find() or Ledger.in_memory()
    if args.live or args.workspace:
        found, today = _on_the_systems(args, ledger)
    elif args.now or args.queue:
        raise StopgoError("--now and --queue go with --live or --workspace, which ask the systems.")
    else:
        found, today = ledger.duties.open(), datetime.now().astimezone().date()
    tickets = ledger.duties.handed_over({duty.rule for duty in found})
    standing = {duty.id: _standing(ledger, tickets[duty.id]) for duty in found if duty.id in tickets}
    found = [duty for duty in found if not standing.get(duty.id, "").startswith(CHOSEN["waive"])]
    late = [duty for duty in found if duty.due is None or duty.due < today]
    shown = late if args.overdue else found
    for duty in shown if args.json else ():
        emit({**fields_of(duty), "overdue": duty in late, "handed_over": standing.get(duty.id)})
    for duty in shown if args.why and not args.json else ():
        print_duty(duty)
        if duty.id in standing:
            say(f"  Handed over: {standing[duty.id]}")
        say()
    if shown and not (args.json or args.why):
        rows = [(*_row(duty, duty in late), standing.get(duty.id, "")) for duty in shown]
        table(("Duty", "Step", "For", "Due", "Left by", "Handed over"), rows)
        say()
    if not args.json:
        say(f"{plural(len(found), 'step')} open, {len(late):,} overdue.")
    return int(bool(late))


def fields_of(duty: OpenDuty) -> dict[str, object]:
    reason = duty.reason
    details = {"subject": reason.subject, "why": reason.detail, "advice": reason.advice} if reason else {}
    return {"id": duty.id, "rule": duty.rule, "due": duty.due and str(duty.due), "run": duty.run or None, **details}


def print_duty(duty: OpenDuty) -> None:
    """Why a step is owed, for `explain` and for `duties --why`."""
    say(f"{duty.id}: {duty.rule} is due {f'on {duty.due}' if duty.due else 'at once'}.")
    if duty.reason is None:
        say(f"  Its run, {duty.run}, was erased. Close it with: stopgo duties --close {duty.id}")
        return
    reason = duty.reason
    clause = f"Clause {reason.cite}: {reason.quote}" if reason.quote else reason.cite and f"Clause {reason.cite}"
    for line in "\n".join(filter(None, (reason.detail, clause, reason.advice))).split("\n"):
        say(f"  {line}")


def _standing(ledger: Ledger, ticket: Ticket) -> str:
    return f"{ledger.tickets.settlement(ticket) or ticket.state} ({ticket.id})"


def _row(duty: OpenDuty, is_late: bool) -> tuple[str, ...]:
    subject = (duty.reason.subject or "") if duty.reason else "(erased)"
    return duty.id, duty.rule, subject, f"{duty.due or 'at once'}{', overdue' if is_late else ''}", duty.run or "no run"


def _on_the_systems(args: Namespace, ledger: Ledger) -> tuple[list[OpenDuty], date]:
    """What a run with every queue would owe now. Nothing is recorded."""
    from stopgo.cli.trying import systems_for

    with systems_for(args) as (systems, now):
        policy = systems.policy
        known = {each.queue or name for name, each in policy.config.procedures.items()}
        if not known or not known.issuperset(args.queue):
            raise StopgoError(f"The policy's procedures have these queues: {', '.join(sorted(known)) or 'none'}.")
        systems.start()
        run_context = RunContext(
            _NO_RUN,
            principal_name(args.principal),
            task_from(args.task, policy.config) or {},
            systems.look_up,
            lambda: now,
            cwd=systems.workspace,
            local=systems.workspace is not None,
            scopes=(RunScope(queues=tuple(args.queue or known)),),
        )
        source = FactSource(policy, ledger, run_context)
        source.deadline = time.monotonic() + _SECONDS
        owed = judge_duties(policy, source, Trail(()), "")
        for tool in sorted(systems.refused):
            complain(f"`{tool}` was not called, since it may change something. Give --side-effects to allow that.")
    if failed := [each for each in owed.reasons if each.rule in ("stopgo:procedure", "stopgo:report")]:
        raise StopgoError(" ".join(each.detail or "" for each in failed))
    stored = {duty.id: duty for duty in ledger.duties.open()}
    found = [duty for duty in stored.values() if duty.case is None]
    for reason in (each for each in (*owed.reasons, *owed.later, *owed.observed) if each.subject):
        duty_id = ledger.duties.id_of(reason.rule, reason.subject or "")
        due = date.fromisoformat(reason.due) if reason.due else None
        found.append(
            OpenDuty(duty_id, reason.rule, stored[duty_id].run if duty_id in stored else "", due, None, reason)
        )
    return sorted(found, key=lambda each: (each.due or date.min, each.rule, each.id)), now.date()


def _close(args: Namespace) -> int:
    ledger = Ledger.open(create=False)
    if args.close not in (duty.id for duty in ledger.duties.open()):
        raise StopgoError(f"No open duty has the id `{args.close}`. `stopgo duties` lists them.")
    if not args.reason:
        raise StopgoError("Say why, with --reason TEXT. It is recorded.")
    ledger.duties.close([args.close], current_reviewer(ReviewQueue(ledger)), args.reason)
    report(args.json, {"id": args.close, "closed": True}, f"{args.close} is closed.")
    return 0
