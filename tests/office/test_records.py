"""A rule on a record holds wherever the record is touched, and needs only its own evidence."""

from dataclasses import replace

import pytest

from stopgo import Unknown
from stopgo.facts.actions import Missing
from stopgo.facts.messages.service import Service
from support import forbid

ON_HOLD = forbid("held", "bill", 'context.bill.status == "On Hold"')
BLOCKED = forbid("blocked", "supplier.mention", 'context.supplier.state == "Blocked"')


@pytest.mark.parametrize("text", ["pay B-12", "(b-12)", "*B\u200b-12*", "see B_12.pdf", "B-1 and B-12"])
def test_a_text_names_a_record_by_its_key(company, text):
    assert company.open(rules=ON_HOLD).post(text) == ["held"]
    assert "bill B-12 (row 4 of bills.xlsx)" in company.last.message


@pytest.mark.parametrize("text", ["pay B-1", "B-120 is new", "12 bills", "nothing"])
def test_other_records_and_other_texts_pass(company, text):
    assert company.open(rules=ON_HOLD).post(text) == []


def test_an_alias_names_a_record_and_so_does_mail_to_its_address(company):
    company.open(rules=BLOCKED)
    assert (
        company.post("QUARRY  freight called") == company.call("mail", to="pay@quarry.test", text="Hi") == ["blocked"]
    )
    assert company.post("The quarry sent freight") == company.call("mail", to="ap@larch.test", text="Hi") == []


def test_the_rule_holds_for_its_row_another_tables_row_a_files_name_and_a_call(company):
    company.open('[actions.payment]\ntools = "pay"\nfields.bill = { path = "bill", record = "bill" }', ON_HOLD)
    assert company.edit(E4="chased") == company.write("queue.csv", "Bill,Day\nB-12,Monday\n") == ["held"]
    assert company.write("paid/B-12.txt", "x") == company.call("pay", bill="B-12") == ["held"]
    assert company.edit(E3="chased") == company.write("queue.csv", "Bill,Day\nB-1,Monday\n") == []
    assert company.write("paid/B-1.txt", "x") == company.call("pay", bill="B-1") == []


def test_a_row_touches_the_records_that_it_links_to(company):
    company.open(rules=forbid("blocked", "supplier", 'context.supplier.state == "Blocked"'))
    assert company.edit(A7="B-7", B7="S-2") == ["blocked"] and company.edit(A7="B-7", B7="Larch Paper") == []


def test_an_empty_cell_fires_the_rule_unless_the_rule_allows_for_it(company):
    assert company.open(rules=ON_HOLD).post("B-4") == ["held"]
    tolerant = forbid("held", "bill", 'context.bill has status && context.bill.status == "On Hold"')
    assert company.open(rules=tolerant).post("B-4") == []


def test_a_link_a_formula_and_an_amount_are_facts(company):
    rules = forbid("a", "bill.mention", 'context.bill.supplier.name == "Quarry Freight"')
    rules += forbid("b", "bill.mention", 'context.bill.amount.greaterThan(decimal("5000.0"))')
    company.open(rules=rules)
    assert [company.post(key) for key in ("B-1", "B-3", "B-12")] == [[], ["a"], ["b"]]


def test_missing_evidence_stops_only_the_rules_that_need_it(company):
    company.open(rules=ON_HOLD + forbid("b", "bill.mention", 'context.bill.supplier.state == "Blocked"') + BLOCKED)
    (company.workspace / "suppliers.csv").unlink()
    assert company.post("lunch at noon") == [] and company.post("B-1") == ["b"]
    assert "the workspace has no file `suppliers.csv`" in company.last.message
    (company.workspace / "bills.xlsx").unlink()
    assert company.post("lunch at noon") == [] and company.post("B-1") == ["b", "held"]


def test_a_table_that_cannot_be_read_never_looks_like_a_pass(company):
    company.open(rules=BLOCKED)
    (company.workspace / "suppliers.csv").write_text(company.suppliers.replace("Name", "Firm"))
    assert company.post("Quarry Freight") == ["blocked"] and "no column" in company.last.message


def test_an_edit_of_the_table_is_seen_at_once(company):
    assert company.open(rules=BLOCKED).post("Larch Paper") == []
    (company.workspace / "suppliers.csv").write_text(company.suppliers.replace("Active", "Blocked"))
    assert company.post("Larch Paper") == ["blocked"]


@pytest.mark.parametrize(("calendar", "age"), [("", 2), ('country = "US"', 1), ("holidays = [2026-07-06]", 1)])
def test_business_days_leave_out_weekends_and_holidays(company, calendar, age):
    company.open(f"[calendar]\n{calendar}", forbid("age", "bill.mention", f"context.bill.age == {age}"))
    assert company.post("B-1") == ["age"] and company.post("B-3") == []


def test_a_record_collects_a_field_of_those_that_link_to_it(company):
    toml = '[records.account]\ntable = "suppliers.csv"\nkey = "Id"\n'
    toml += 'fields.states = { collect = "debt.status", by = "of" }\n'
    toml += '[records.debt]\ntable = "bills.xlsx"\nkey = "Number"\n'
    toml += 'fields = { status = "Status", of = { column = "Supplier", record = "account" } }'
    company.open(toml, forbid("r", "account.mention", 'context.account.states.contains("Paid")'))
    assert company.post("S-2") == ["r"] and company.post("S-1") == []


def test_a_cell_that_the_agent_wrote_is_known_as_such(company):
    company.open(rules=forbid("own", "bill.mention", 'context.bill.written_by_agent.contains("status")'))
    assert company.post("B-12") == [] and company.edit(D4="Open") == []
    assert company.post("B-12") == ["own"] and company.post("B-1") == []


def test_a_declared_action_has_totals_and_one_action_for_each_item(company):
    toml = """
        [actions.payment]
        tools = "pay"
        fields.amount = { path = "amount", type = "money" }
        fields.payee = "bill"
        fields.spent = { total = "amount", by = "payee" }
        [actions.line]
        tools = "pay"
        each = "lines"
        fields.bill = { path = "each.bill", record = "bill" }
    """
    rules = forbid("cap", "payment", 'context.spent.greaterThan(decimal("100.0"))')
    company.open(toml, rules + forbid("paid", "line", 'context.bill.status == "Paid"'))
    assert [company.call("pay", bill=bill, amount=60) for bill in "aab"] == [[], ["cap"], []]
    assert company.call("pay", bill="c", amount=1, lines=[{"bill": "B-1"}, {"bill": "B-3"}]) == ["paid"]


def test_a_record_can_lie_behind_a_search(company):
    toml = """
        [records.case]
        lookup = "find"
        key = "number"
        arguments = { medium = "ticket", word = "{number}" }
        items = ""
        pattern = 'C-\\d+'
        fields.state = { path = "text", pattern = 'State: (\\w+)' }
    """
    company.open(toml, forbid("shut", "case.mention", 'context.case.state == "Closed"'))
    company.wrote("ticket", "ida", "C-1 State: Open")
    company.wrote("ticket", "ida", "C-12 State: Closed")
    assert [company.post(text) for text in ("C-1", "C-12", "C-9")] == [[], ["shut"], []]


@pytest.mark.parametrize(
    ("field", "condition"),
    [
        ('{ minus = ["paid", "bill.amount"] }', 'context.it == decimal("120.05")'),
        ('{ percent = ["paid", "bill.amount"] }', 'context.it == decimal("110.0")'),
        ('{ times = ["paid", "100"], type = "integer" }', "context.it == 132055"),
        ('{ path = "lines.0", type = "weekday" }', 'context.it == "Sunday"'),
        ('{ path = "lines.0", type = "clock" }', "context.it == 130"),
        ('{ path = "lines.0", type = "is business day" }', "!context.it"),
    ],
)
def test_a_field_can_be_calculated_or_read_by_the_calendar(company, field, condition):
    toml = f"""
        [actions.payment]
        tools = "pay"
        fields.bill = {{ path = "bill", record = "bill" }}
        fields.paid = {{ path = "amount", type = "money" }}
        fields.it = {field}
    """
    company.open(toml, forbid("r", "payment", condition))
    assert company.call("pay", bill="B-1", amount=1320.55, lines=["2026-07-04T19:30:00-06:00"]) == ["r"]
    assert not company.last.deciding[0].unknown
    assert company.call("pay", bill="B-1", amount=1, lines=["2026-07-06T09:00:00Z"]) == []


def test_json_gives_lengths_sets_through_links_and_lists_side_by_side(company):
    toml = """
        [records.note]
        lookup = "find"
        key = ["word", "id"]
        arguments = { medium = "ticket", word = "{word}" }
        items = "*"
        fields.author = "author"
        [actions.payment]
        tools = "pay"
        fields.bill = { path = "bill", record = "bill" }
        fields.payee = "{bill.supplier.name}"
        fields.note = { path = ["{bill.supplier}", "amount"], record = "note" }
        fields.size = { path = "lines", type = "length" }
        fields.last = "lines.-1"
        fields.states = { collect = "bill.status", each = "lines" }
        [actions.pair]
        tools = "pay"
        each = ["lines", "lines"]
        fields = { left = "each.0", right = "each.1" }
    """
    company.open(toml, forbid("r", "payment", 'context.note.author == "tom" || context.states.contains("Paid")'))
    company.wrote("ticket", "ida", "S-1")
    company.wrote("ticket", "tom", "S-1")
    assert company.call("pay", bill="B-1", amount=0, lines=["B-1", "B-1", "B-12"]) == []
    payment, *pairs = (each.facts for each in company.actions() if each.name in ("payment", "pair"))
    assert (payment["payee"], payment["size"], payment["last"]) == ("Larch Paper", 3, "B-12")
    assert payment["states"] == ["Open", "on hold"] and pairs[2] == {"tool": "pay", "left": "B-12", "right": "B-12"}
    for amount, lines in ((1, []), (0, ["B-3"]), (0, ["B-99"])):
        assert company.call("pay", bill="B-1", amount=amount, lines=lines) == ["r"]


def test_a_refusal_shows_no_value_of_a_private_record(company):
    toml = '[records.secret]\ntable = "suppliers.csv"\nkey = "Id"\nprivate = true\n'
    toml += 'fields = { tax = "Tax id", odd = { column = "Email", type = "money" } }\n'
    toml += '[forms.f]\ntext = "TAX NOTICE: {secret} has {secret.tax}"'
    company.open(toml, forbid("r", "secret", 'context.secret.tax != "" && context.secret.odd == decimal("1.0")'))
    assert company.post("TAX NOTICE: S-1 has none") == ["f.agrees", "r"]
    assert "11-1" not in company.last.message and "larch" not in company.last.message


def test_an_alias_can_be_a_part_of_a_cell_and_needs_no_accent(company):
    toml = '[records.firm]\ntable = "suppliers.csv"\nkey = "Id"\naliases = ["CLOSE-{word}"]\n'
    company.open(toml + "fields.word = { column = 'Name', pattern = '^\\S+' }", forbid("r", "firm", "true"))
    assert company.post("CLOSE-Qu\u00e4rry-0706") == ["r"] and company.post("Quarry") == []


def test_a_key_that_no_record_has_is_unlisted(company):
    company.open(rules=forbid("r", "bill.unlisted", 'context.how == "file"'))
    assert company.write("B-99.txt", "x") == ["r"] and company.write("B-1.txt", "x") == company.post("B-99") == []


def test_a_message_whose_text_is_unknown_stops_only_the_rules_that_need_it(company, monkeypatch):
    def unreadable(self, call, world):
        return replace(message(self, call, world), text=Missing(Unknown("the forwarded mail is gone")))

    message = Service.message
    monkeypatch.setattr(Service, "message", unreadable)
    company.open(rules=ON_HOLD + forbid("r", "supplier", 'context.how == "file"'))
    assert company.post("B-1") == ["held"] and "the forwarded mail is gone" in company.last.message
