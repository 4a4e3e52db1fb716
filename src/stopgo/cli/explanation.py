"""Prints a recorded call or a ticket, for `explain` and `review show`."""

from typing import Any

import msgspec

from stopgo.cli.output import say
from stopgo.core.jsonio import MAX_BYTES
from stopgo.core.text import brief
from stopgo.core.values import Action, Reason
from stopgo.facts.origin.trail import ProvenanceTrail, trails_of
from stopgo.facts.routes import COMMIT
from stopgo.ledger.calls import CallRecord
from stopgo.ledger.records import TicketMoved
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import Ticket
from stopgo.review.queue import ReviewQueue
from stopgo.review.summary import covers_text, iso


def print_call(ledger: Ledger, call: CallRecord) -> None:
    line = call.record.body
    decision = call.decision
    result = ledger.calls.result_of(call)
    arguments = dict(call.arguments)
    changes = arguments.pop("changes", []) if line["tool"] == COMMIT else []
    say(f"{line['verdict']}: {line['tool']} {brief(arguments, MAX_BYTES)}")
    say(f"  call {line['id']} of run {line['run']}, by {line['principal']}, at {line['at']}")
    say(f"  policy {line['policy'][:12]}")
    say(f"  outcome: {call.state}" + (f", {brief(result.value)}" if result else ""))
    if "observing" in line or call.would != line["verdict"]:
        say(f"  observed: with everything enforced, the verdict would be {call.would}")
    if call.breach:
        say("  BREACH: the host ran this call without a permit.")
    if decision.grants:
        say(f"  grants used: {', '.join(decision.grants)}")
    if call.record.payload is None:
        say("  Its arguments and facts were erased.")
    for change in changes:
        _print_change(change)
    for reason in decision.reasons:
        print_reason(reason, f"{reason.verdict}, lifted by review" if decision.permitted else str(reason.verdict))
    for reason in decision.observed:
        print_reason(reason, f"observed, would {reason.verdict}")
    for trail in trails_of(call.actions):
        _print_trail(trail)
    for action in call.actions:
        print_action(action)
    for record in ledger.calls.screenings_of(call):
        _print_screening(record.body, record.payload or {})


def _print_screening(line: dict[str, Any], payload: dict[str, Any]) -> None:
    say()
    is_shown = line["effect"] != "passed" and not line["enforced"]
    say(f"Its result was NOT {line['effect']}: this host cannot." if is_shown else f"Its result was {line['effect']}.")
    for key, effect in (("reasons", "fired"), ("observed", "observed, would fire")):
        for reason in msgspec.convert(payload.get(key, []), list[Reason]):
            print_reason(reason, effect)
    for action in msgspec.convert(payload.get("actions", []), list[Action]):
        print_action(action)


def print_ticket(reviews: ReviewQueue, ticket: Ticket) -> None:
    until = f", until {iso(ticket.expires)}" if ticket.state in ("pending", "approved") and ticket.expires else ""
    say(f"Ticket {ticket.id} is {ticket.state}{until}. Groups: {', '.join(ticket.terms.roster.groups)}.")
    if covers := covers_text(reviews, ticket):
        say(f"  {covers}")
    if ticket.state == "pending":
        for group, count in reviews.lacking(ticket).items():
            say(f"  It needs {count} more from `{group}`.")
    for record in reviews.ledger.chain.of_run(ticket.run, TicketMoved):
        if record.body["id"] == ticket.id and record.body["why"]:
            say(f"  Why: {record.body['why']}.")
    for vote in reviews.tickets.votes(ticket):
        verb = "approved" if vote.approves else "denied"
        say(f"  {vote.reviewer} {verb} it at {iso(vote.at)}" + (f": {vote.why}" if vote.why else ""))


def _print_change(change: dict[str, Any]) -> None:
    say(f"  {change['change']} {change['kind']} {change['path']}")
    for row in change.get("rows", ()):
        key = "" if row["key"] is None else f" {brief(row['key'])}"
        say(f"    {row['change']} row {row['row']}{key}" + (f" of {row['sheet']}" if row["sheet"] else ""))
        for cell in row["cells"]:
            say(f"      {cell['column']}: {brief(cell['before'], MAX_BYTES)} -> {brief(cell['after'], MAX_BYTES)}")
    for text in change.get("lines", ()):
        say(f"    {text}")
    if change.get("not_shown"):
        say(f"    {change['not_shown']:,} more are not shown.")


def print_reason(reason: Reason, effect: str) -> None:
    say()
    say(f"Rule {reason.rule} ({effect}) on {reason.action}" + (f", clause {reason.cite}" if reason.cite else ""))
    if reason.quote:
        say(f"  Clause: {reason.quote}")
    unchecked = reason.unchecked and f"Could not be checked: {', '.join(reason.unchecked)}"
    for text in filter(None, (reason.detail, reason.internal, unchecked, reason.advice)):
        say(f"  {text}")
    for name, value in reason.facts.items():
        say(f"  {name} = {brief(value, 2000)}")


def _print_trail(trail: ProvenanceTrail) -> None:
    say()
    place = f", in {', '.join(f'`{name}`' for name in trail.arguments)}," if trail.arguments else ""
    say(f"{trail.says}." if trail.value is None else f"{brief(trail.value, 2000)}{place} {trail.says}.")
    for number, step in enumerate(trail.steps, 1):
        ids = ", ".join(f"{kind} {name}" for kind, name in (("call", step.call), ("run", step.run)) if name)
        say(f"  {number}. {step.text} ({ids})")
    if trail.steps:
        say(f"  {len(trail.steps) + 1}. This call")


def print_action(action: Action, *, reads: bool = True) -> None:
    if action.route is None and not action.reads:
        return
    say()
    say(f"Action {action.name}" + (f", from the route {action.route}" if action.route else ""))
    if action.about:
        say(f"  {action.about}")
    for name, value in action.facts.items():
        say(f"  {name} = {brief(value, 2000)}")
    for name, why in action.unknown.items():
        say(f"  {name} is unknown: {why}")
    for read in (read for read in action.reads if reads and read.kind != "origin"):
        asked = f" {brief(read.arguments)}" if read.arguments else ""
        answer = brief(read.value) if read.error is None else f"{read.error}, {brief(read.value)}"
        say(f"  read {read.source}{asked} ({read.kind}, at {read.at or 'an unknown time'}): {answer}")
