"""Where measures meet reviewers: a judge's finding opens an audit ticket, and a reviewer labels a run by clause."""

from dataclasses import dataclass

from stopgo.core.errors import StopgoError, did_you_mean
from stopgo.ledger.locks import on_run
from stopgo.ledger.store import Ledger
from stopgo.policy.config import Config
from stopgo.review.desk import MAX_REASON, Desk
from stopgo.review.roster import config_at, roster_for
from stopgo.review.tickets import Terms, Ticket, Tickets, ticket_for


@dataclass(frozen=True)
class Finding:
    measure: str
    cite: str
    fingerprint: str
    """Of the clause's words."""
    clause: str
    reason: str
    model: str


def open_finding(ledger: Ledger, call_id: str, finding: Finding, config: Config, folder: str) -> tuple[str, bool]:
    """The ticket, and whether it is new. It has no rules and names no request, so approving it can release nothing."""
    tickets = Tickets(ledger)
    with ledger.db.transaction(
        *(on_run(run) for (run,) in ledger.db.rows("SELECT run FROM calls WHERE id = ?", call_id))
    ):
        call = ledger.call(call_id)
        if call is None or call.record.payload is None:
            raise StopgoError(f"Call {call_id} is erased or missing, so no ticket can show it.")
        run, principal = call.record.body["run"], call.record.body["principal"]
        if earlier := finding_ticket(ledger, run, finding.measure, finding.fingerprint):
            return earlier.id, False
        terms = Terms({}, roster_for(config, [config.review.audit_group], principal))
        ticket = ticket_for(tickets.new_id("audit"), "audit", call.decision, principal, folder, terms, None)
        fields = {"id": ticket.id, "measure": finding.measure, "cite": finding.cite, "clause": finding.fingerprint}
        # The reason may quote the run, so it goes where erasing the run reaches it.
        payload = {"clause": finding.clause, "reason": finding.reason, "model": finding.model}
        ledger.chain.append(run, "finding", fields, payload)
        tickets.open(ticket, None)
    return ticket.id, True


def finding_ticket(ledger: Ledger, run: str, measure: str, fingerprint: str) -> Ticket | None:
    for body in ledger.chain.bodies(run, "finding"):
        if (body["measure"], body["clause"]) == (measure, fingerprint):
            return Tickets(ledger).get(body["id"])
    return None


def label_run(desk: Desk, ticket_id: str, reviewer: str, cite: str, *, broken: bool, why: str | None) -> Ticket:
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
    fields = {"id": ticket.id, "by": reviewer, "cite": cite, "broken": broken}
    desk.ledger.chain.append(ticket.run, "label", fields, {"why": why})
    return ticket


def labels_of(ledger: Ledger, run: str, cite: str) -> set[bool]:
    """Whether the clause was broken, by each reviewer's last word. A label lapses if the run goes on."""
    went_on = max((body["seq"] for kind in ("call", "finish") for body in ledger.chain.bodies(run, kind)), default=0)
    labels = (body for body in ledger.chain.bodies(run, "label") if body["cite"] == cite and body["seq"] > went_on)
    return set({body["by"]: body["broken"] for body in labels}.values())
