"""Connects measures with review: a model judge's finding opens an audit ticket, and a reviewer labels a run."""

from dataclasses import dataclass

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.ledger.locks import on_run
from stopgo.ledger.records import CallJudged, MeasureFinding, RunFinished, RunLabelled
from stopgo.ledger.store import Ledger
from stopgo.ledger.tickets import Terms, Ticket, ticket_for
from stopgo.policy.config import Config
from stopgo.review.queue import MAX_REASON, ReviewQueue
from stopgo.review.roster import config_at, roster_for


@dataclass(frozen=True)
class JudgeFinding:
    """A model judge's finding that a run broke a clause."""

    measure: str
    cite: str
    fingerprint: str
    """The fingerprint of the clause's words."""
    clause: str
    reason: str
    model: str


def open_finding(ledger: Ledger, call_id: str, finding: JudgeFinding, config: Config, folder: str) -> tuple[str, bool]:
    """Opens an audit ticket, and returns its id and whether it is new.

    The ticket has no rules and names no request, so approving it permits nothing.
    """
    tickets = ledger.tickets
    found = ledger.calls.get(call_id)
    with ledger.transaction(*([on_run(found.decision.run)] if found else [])):
        call = ledger.calls.get(call_id)  # It may have been erased before the lock was taken.
        if call is None or call.record.payload is None:
            raise StopgoError(f"Call {call_id} is erased or missing, so no ticket can show it.")
        run = call.record.body["run"]
        principal = call.record.body["principal"]
        if earlier := finding_ticket(ledger, run, finding.measure, finding.fingerprint):
            return earlier.id, False
        terms = Terms({}, roster_for(config, [config.review.audit_group], principal))
        ticket = ticket_for(tickets.new_id("audit"), "audit", call.decision, principal, folder, terms, None)
        # The reason may quote the run, so it goes in the payload, which is erased with the run.
        payload = {"clause": finding.clause, "reason": finding.reason, "model": finding.model}
        ledger.chain.append(run, MeasureFinding(ticket.id, finding.measure, finding.cite, finding.fingerprint), payload)
        tickets.open(ticket, None)
    return ticket.id, True


def finding_ticket(ledger: Ledger, run: str, measure: str, fingerprint: str) -> Ticket | None:
    for body in ledger.chain.bodies(run, MeasureFinding):
        if (body["measure"], body["clause"]) == (measure, fingerprint):
            return ledger.tickets.get(body["id"])
    return None


def label_run(queue: ReviewQueue, ticket_id: str, reviewer: str, cite: str, *, broken: bool, why: str | None) -> Ticket:
    """Records whether the run of a sampled call broke a clause. The ticket's state does not change."""
    ticket = queue.tickets.get(ticket_id)
    if ticket.kind != "audit":
        raise StopgoError(f"{ticket.id} is not in the audit sample. `stopgo review list --audit` shows that.")
    if queue.finding(ticket):
        raise StopgoError(
            f"A judge opened {ticket.id}, so it is not a random sample. Deny it if the judge is right, else approve it."
        )
    queue.roster(ticket).check_approver(reviewer)
    config = config_at(ticket.policy)
    if config and cite not in (cites := {judge.cite for judge in config.measures.values()}):
        raise StopgoError(f"No judge under [measures] in stopgo.toml cites `{cite}`.{did_you_mean(cite, cites)}")
    if why and len(why) > MAX_REASON:
        raise StopgoError(f"A reason is at most {MAX_REASON} characters. Shorten it.")
    if queue.call_of(ticket).record.payload is None:
        raise StopgoError(f"The run of {ticket.id} was erased, so it cannot be labelled.")
    queue.ledger.chain.append(ticket.run, RunLabelled(ticket.id, reviewer, cite, broken), {"why": why})
    return ticket


def labels_of(ledger: Ledger, run: str, cite: str) -> set[bool]:
    """Each reviewer's latest label of whether the clause was broken. A label lapses if the run continues after it."""
    went_on = max(ledger.chain.last_seq(run, kind) or 0 for kind in (CallJudged, RunFinished))
    labels = (body for body in ledger.chain.bodies(run, RunLabelled) if body["cite"] == cite and body["seq"] > went_on)
    return set({body["by"]: body["broken"] for body in labels}.values())
