"""`stopgo review` and `stopgo token`: decide tickets, manage grants, and issue tokens."""

import os
from argparse import Namespace
from typing import Any

from stopgo.cli.explanation import print_call, print_ticket
from stopgo.cli.output import complain, emit, plural, report, say, table
from stopgo.core.errors import StopgoError
from stopgo.core.text import brief
from stopgo.hosts.confined.pending_stages import settle_ticket
from stopgo.ledger.database import local_user
from stopgo.ledger.grants import Grant
from stopgo.ledger.state import nothing_recorded
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import Kind, Ticket
from stopgo.ledger.tokens import REVIEWER_VARIABLE, token_hash
from stopgo.review.queue import ReviewQueue
from stopgo.review.stats import rule_stats
from stopgo.review.summary import grant_summary, hand_over_text, stakes_text, ticket_summary


def list_tickets(args: Namespace) -> int:
    if Ledger.find() is None:
        complain(nothing_recorded())
        return 0
    reviews = open_review_queue()
    kind: Kind = "audit" if args.audit else "review"
    found = reviews.queue(kind) + (reviews.closed(kind) if args.all else [])
    lines = [ticket_summary(reviews, ticket) for ticket in found if args.group in (None, *ticket.terms.roster.groups)]
    if args.json:
        for line in lines:
            emit(line)
    elif lines:
        table(("Id", "State", "Stakes", "Groups", "Rules", "Principal", "Call"), map(_row, lines))
    else:
        say("Nothing awaits review.")
    return 0


def show(args: Namespace) -> int:
    reviews = open_review_queue()
    ticket = reviews.tickets.get(args.id)
    call = reviews.call_of(ticket)
    if args.json:
        emit({**ticket_summary(reviews, ticket), "reasons": call.decision.reasons, "actions": call.actions})
        return 0
    print_ticket(reviews, ticket)
    if text := hand_over_text(reviews, ticket):
        say(f"  {text}")
    if found := reviews.finding(ticket):
        say(f"  The judge `{found['measure']}` ({found['model']}) found that this run broke clause {found['cite']}.")
        say(f"  Clause: {found['clause']}")
        say(f"  Its reason: {found['reason']}")
        say("  Deny if the run broke the clause, and approve if it did not.")
    for rule in ticket.terms.rules.values():
        say()
        for line in rule.text.splitlines():
            say(f"  {line}")
    say()
    print_call(reviews.ledger, call)
    return 0


def approve(args: Namespace) -> int:
    reviews = open_review_queue()
    return _decided(args, reviews, reviews.approve(args.id, current_reviewer(reviews), args.reason))


def waive(args: Namespace) -> int:
    reviews = open_review_queue()
    return _decided(args, reviews, reviews.settle(args.id, current_reviewer(reviews), "waive", args.reason))


def take(args: Namespace) -> int:
    reviews = open_review_queue()
    return _decided(args, reviews, reviews.settle(args.id, current_reviewer(reviews), "take", args.reason))


def deny(args: Namespace) -> int:
    reviews = open_review_queue()
    return _decided(args, reviews, reviews.deny(args.id, current_reviewer(reviews), args.reason))


def reopen(args: Namespace) -> int:
    reviews = open_review_queue()
    return _decided(args, reviews, reviews.reopen(args.id, current_reviewer(reviews), args.reason))


def grant(args: Namespace) -> int:
    reviews = open_review_queue()
    terms = {"same": args.same, "uses": args.uses, "seconds": args.seconds, "rule": args.rule}
    return _signed(args, reviews, reviews.grant(args.id, current_reviewer(reviews), why=args.reason, **terms))


def sign(args: Namespace) -> int:
    reviews = open_review_queue()
    return _signed(args, reviews, reviews.sign(args.id, current_reviewer(reviews), args.reason))


def revoke(args: Namespace) -> int:
    reviews = open_review_queue()
    return _granted(args, grant_summary(reviews, reviews.revoke(args.id, current_reviewer(reviews), args.reason)))


def grants(args: Namespace) -> int:
    reviews = open_review_queue()
    found = reviews.grants.latest(2**62)
    for each in found:
        _granted(args, grant_summary(reviews, each))
    if not found and not args.json:
        say("There is no grant.")
    return 0


def stats(args: Namespace) -> int:
    found = rule_stats(open_review_queue().ledger)
    if args.json:
        for rule in found:
            emit(rule)
        return 0
    rows = [
        (
            rule.rule,
            rule.tickets,
            rule.pending,
            rule.approved,
            rule.denied,
            rule.expired,
            "" if rule.approval_rate is None else f"{rule.approval_rate:.0%}",
            "" if rule.median_seconds is None else f"{rule.median_seconds:,.0f} s",
        )
        for rule in found
    ]
    table(("Rule", "Tickets", "Pending", "Approved", "Denied", "Expired", "Approval rate", "Median time"), rows)
    for rule in (rule for rule in found if rule.rubber_stamp):
        say(f"`{rule.rule}` is always approved within seconds of being seen (median {rule.median_look_seconds:.0f} s).")
        say("  Narrow it, or make it @observe and audit a sample.")
    return 0


def token(args: Namespace) -> int:
    ledger = Ledger.open()
    tokens = ledger.tokens
    named = {"role": args.role, "name": args.name}
    if args.revoke and args.role == "reviewer" and ledger.sign_ins.forget(args.name):
        if tokens.hash_of(args.role, args.name):
            tokens.revoke(args.role, args.name)
        done = f"`{args.name}` is signed out, and has no token. Only the provider can stop a new sign-in."
        report(args.json, {**named, "token": None}, done)
    elif args.revoke:
        tokens.revoke(args.role, args.name)
        report(args.json, {**named, "token": None}, f"The token of `{args.name}` is revoked.")
    else:
        issued = tokens.issue(args.role, args.name)
        report(args.json, {**named, "token": issued}, issued)
    return 0


def open_review_queue() -> ReviewQueue:
    return ReviewQueue(Ledger.open(create=False))


def current_reviewer(reviews: ReviewQueue) -> str:
    given = os.environ.get(REVIEWER_VARIABLE)
    if given is None:
        return local_user()
    if name := reviews.ledger.tokens.holder("reviewer", token_hash(given)):
        return name
    raise StopgoError(f"{REVIEWER_VARIABLE} is not a reviewer's token. `stopgo token reviewer NAME` issues one.")


def _row(line: dict[str, Any]) -> tuple[str, ...]:
    state = "waiting" if line["waiting"] else line["state"]
    listed = (", ".join(line[key]) for key in ("groups", "rules"))
    call = f"{line['tool']} {brief(line['input'], 80)}"
    if "finding" in line:
        call = f"(a judge: its run broke {line['finding']['cite']}) {call}"
    if "covers" in line:
        call = f"(shared with calls like it) {call}"
    return (line["id"], state, stakes_text(line["stakes"]), *listed, line["principal"], call)


def _decided(args: Namespace, reviews: ReviewQueue, ticket: Ticket) -> int:
    line = ticket_summary(reviews, ticket)
    if ticket.state == "pending":
        text = f"Your approval of {ticket.id} is recorded. It {_needs(line['needs'])}."
    elif "hand_over" in line:
        text = f"{ticket.id}: {line['hand_over']}"
    elif "finding" in line:
        text = f"The finding of {ticket.id} is {'rejected' if ticket.state == 'approved' else 'upheld'}."
    elif ticket.kind == "audit":
        text = f"The call of {ticket.id} is recorded as {'right' if ticket.state == 'approved' else 'wrong'}."
    elif "covers" in line and ticket.state in ("approved", "denied"):
        text = f"{ticket.id} is {ticket.state}. {line['covers']}"
    elif ticket.state == "approved":
        text = f"{ticket.id} is approved. This call may run once: {ticket.tool} {brief(line['input'])}"
    else:
        text = f"{ticket.id} is {ticket.state}."
    commit_messages = [commit.message for commit in settle_ticket(reviews.ledger, ticket.id)]
    if commit_messages:
        line = ticket_summary(reviews, reviews.tickets.get(ticket.id))
        text = f"{ticket.id} is {ticket.state}."
    report(args.json, line, text)
    for message in commit_messages:
        complain(message.removeprefix("stopgo: "))
    return 0


def _signed(args: Namespace, reviews: ReviewQueue, grant: Grant) -> int:
    for commit in settle_ticket(reviews.ledger, grant.ticket):
        complain(commit.message.removeprefix("stopgo: "))
    return _granted(args, grant_summary(reviews, grant))


def _granted(args: Namespace, line: dict[str, Any]) -> int:
    if line["state"] not in ("open", "unsigned"):
        text = f"{line['id']} ({line['state']}) lifts `{line['rule']}` no more."
        report(args.json, line, f"{text} An unused approval of {line['ticket']} stands until it is denied.")
        return 0
    free = f" These are free: {', '.join(line['free'])}." if line["free"] else ""
    unsigned = f" It {_needs(line['needs'])}: stopgo review sign {line['id']}" if line["needs"] else ""
    report(
        args.json,
        line,
        f"{line['id']} ({line['state']}): `{line['principal']}` may pass `{line['rule']}` "
        f"where {brief(line['values'])}, {plural(line['uses_left'], 'more time')}, until {line['until']}."
        + free
        + unsigned,
    )
    return 0


def _needs(needs: dict[str, int]) -> str:
    return "needs " + " and ".join(f"{count} more from `{group}`" for group, count in needs.items())
