"""A ticket for a declared rule shows the rule, its record and what is unknown of it."""

from contextlib import closing

import pytest

from stopgo import Gate
from stopgo.ledger.store import Ledger
from support import schema

TOML = """
[review]
wait = 0
[records.bill]
table = "bills.csv"
key = "Number"
fields.status = "Status"
fields.amount = { column = "Amount", type = "integer" }
[actions.payment]
tools = "pay"
fields.bill = { path = "bill", record = "bill" }
[holds.audit]
record = "bill"
when = { status = "Audit" }
stops = "payment"
defer = true
"""
RULE = """
@id("large") @observe forbid (principal, action == Action::"payment", resource) when { context.bill.amount > 5 };
"""


@pytest.mark.slow
def test_a_ticket_shows_the_declared_rule_and_its_record(policy, serve, tmp_path, monkeypatch):
    folder = policy(RULE, toml=TOML, tools={"pay": schema(bill="string")})
    (tmp_path / "bills.csv").write_text("Number,Status,Amount\nB-1,Audit,<b>lots</b>\n")
    monkeypatch.chdir(tmp_path)
    with closing(Gate(folder)) as gate, serve(folder) as server:
        ticket = gate.run().decide("pay", {"bill": "B-1"}).ticket
        client = server.client()
        client.post("/sign-in", token=Ledger.open().tokens.issue("reviewer", "lead"))
        page = client.get(f"/tickets/{ticket}").text
        assert client.get("/rules").text.count("audit.held")
    assert "context.bill.holds.contains" in page
    assert page.count("bill B-1 (row 2 of bills.csv)") >= 2
    assert "bill.amount" in page and "lots" in page and "<b>lots" not in page
