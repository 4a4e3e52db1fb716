"""Commits or discards deferred staged changes once their ticket is decided, in the process that decided it."""

import os
from contextlib import closing
from pathlib import Path

from stopgo.facts.routes import COMMIT
from stopgo.gate.engine import Engine
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import RunContext
from stopgo.gate.staging import CommitResult, Staging
from stopgo.hosts.hooks.lookups import ServerLookups
from stopgo.ledger.store import Ledger
from stopgo.policy.source import read_source
from stopgo.sandbox.stage import Stage, journal_of, stages_in


def settle_ticket(ledger: Ledger, ticket_id: str) -> list[CommitResult]:
    """Commit or discard the staged changes that wait on a ticket, if any do. This loads the ticket's policy."""
    ticket = ledger.tickets.get(ticket_id)
    call = ledger.calls.get(ticket.call)
    if (
        ticket.state == "pending"
        or ticket.kind != "review"
        or (ticket.tool != COMMIT and not ticket.terms.per)
        or call is None
        or ledger.db.folder is None
    ):
        return []
    results = []
    for folder in stages_in(ledger.db.folder):
        journal = journal_of(folder)
        if journal is None or (journal.ticket != ticket_id and folder.name != call.record.body["ref"]):
            continue
        # A caller that is still waiting holds the stage, and commits it itself.
        if stage := Stage.take(folder, wait=True):
            engine = Engine(LivePolicy(read_source(Path(journal.policy)), ledger), ledger)
            with stage, closing(ServerLookups(engine.policy)) as lookups:
                home = os.path.expanduser("~")
                run_context = RunContext(
                    journal.run,
                    journal.principal,
                    {},
                    lookups,
                    cwd=journal.workspace,
                    home=home,
                    local=True,
                    roles=frozenset(call.record.body.get("claimed", ())),
                )
                if result := Staging(engine, run_context).settle(stage):
                    results.append(result)
    return results
