"""Where measures meet reviewers: a judge's finding opens an audit ticket, and a reviewer labels a run by clause."""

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
    measure: str
    cite: str
    fingerprint: str
    """Of the clause's words."""
    clause: str
    reason: str
    model: str


def open_finding(ledger: Ledger, call_id: str, finding: JudgeFinding, config: Config, folder: str) -> tuple[str, bool]:
    """The ticket, and whether it is new. It has no rules and names no request, so approving it can release nothing."""
    tickets = ledger.tickets
    found = ledger.calls.get(call_id)
    with ledger.transaction(*([on_run(found.decision.run)] if found else [])):
        call = ledger.calls.get(call_id)  # It may have been erased before the lock was taken.
        if call is None or call.record.payload is None:
            raise StopgoError(f"Call {call_id} is erased or missing, so no ticket can show it.")
        run, principal = call.record.body["run"], call.record.body["principal"]
        if earlier := finding_ticket(ledger, run, finding.measure, finding.fingerprint):
            return earlier.id, False
        terms = Terms({}, roster_for(config, [config.review.audit_group], principal))
        ticket = ticket_for(tickets.new_id("audit"), "audit", call.decision, principal, folder, terms, None)
        # The reason may quote the run, so it goes where erasing the run reaches it.
        payload = {"clause": finding.clause, "reason": finding.reason, "model": finding.model}
        ledger.chain.append(run, MeasureFinding(ticket.id, finding.measure, finding.cite, finding.fingerprint), payload)
        tickets.open(ticket, None)
    return ticket.id, True


def finding_ticket(ledger: Ledger, run: str, measure: str, fingerprint: str) -> Ticket | None:
    for body in ledger.chain.bodies(run, MeasureFinding):
        if (body["measure"], body["clause"]) == (measure, fingerprint):
            return ledger.tickets.get(body["id"])
    return None


def label_run(desk: ReviewQueue, ticket_id: str, reviewer: str, cite: str, *, broken: bool, why: str | None) -> Ticket:
    """Says whether the whole run of a sampled call broke a clause. It leaves the ticket as it is."""
    ticket = desk.tickets.get(ticket_id)
    if ticket.kind != "audit":
        raise StopgoError(f"{ticket.id} is not in the audit sample. `stopgo review list --audit` shows that.")
    if desk.finding(ticket):
        raise StopgoError(f"A judge chose {ticket.id}, and not chance. Deny it if the judge is right, else approve it.")
    desk.roster(ticket).check_approver(reviewer)
    config = config_at(ticket.policy)
    if config and cite not in (cites := {judge.cite for judge in config.measures.values()}):
        raise StopgoError(f"No judge under [measures] in stopgo.toml cites `{cite}`.{did_you_mean(cite, cites)}")
    if why and len(why) > MAX_REASON:
        raise StopgoError(f"A reason is at most {MAX_REASON} characters. Shorten it.")
    if desk.call_of(ticket).record.payload is None:
        raise StopgoError(f"The run of {ticket.id} was erased, so it cannot be labelled.")
    desk.ledger.chain.append(ticket.run, RunLabelled(ticket.id, reviewer, cite, broken), {"why": why})
    return ticket


def labels_of(ledger: Ledger, run: str, cite: str) -> set[bool]:
    """Whether the clause was broken, by each reviewer's last word. A label lapses if the run goes on."""
    went_on = max(ledger.chain.last_seq(run, kind) or 0 for kind in (CallJudged, RunFinished))
    labels = (body for body in ledger.chain.bodies(run, RunLabelled) if body["cite"] == cite and body["seq"] > went_on)
    return set({body["by"]: body["broken"] for body in labels}.values())
