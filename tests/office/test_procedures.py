"""Procedures: what starts one, which steps are then owed, and what counts as done."""

from datetime import timedelta

import pytest

from stopgo import PolicyError, StopgoError
from stopgo.hosts.library import engine_of
from support import json_lines, stopgo

FORMS = """
[records.entry]
table = "log.csv"
key = "Id"
optional = true
fields.bill = { column = "Bill", record = "bill" }

[forms.notice]
text = "ON HOLD: {bill} of {bill.supplier.name}, since {reason}"
to = "#payments"
"""
HOLD = """
[procedures.hold]
record = "bill"
start = { action = "bill.change", when = 'context.changed.contains("status") && context.after.status == "On Hold"' }
steps.post = { form = "notice" }
steps.log = { row = "entry" }
"""
CHASE = """
[procedures.chase]
record = "bill"
start = { state = 'context.bill has status && context.bill.status == "Open" && context.bill.age >= 2' }
steps.write = { to = "{bill.supplier.email}", says = "reminder" }
"""
APPEAL = """
[procedures.appeal]
record = "bill"
queue = "inbox"
start = { where = "mail", says = "dispute", by = "outside" }
steps.answer = { to = "sender" }
"""
NOTICE = "ON HOLD: B-1 of Larch Paper, since it is torn"


def owed(company):
    company.report = company.run.report()
    return [(duty.rule, duty.subject) for duty in company.report.duties]


def with_queues(company, *queues, **scope):
    company.run = company.gate.run(scope={"queues": list(queues), **scope})
    return company


def stored(company):
    return [(duty.rule, str(duty.due)) for duty in engine_of(company.gate).ledger.duties.open()]


def test_an_action_starts_a_procedure_and_each_step_is_owed_until_it_is_done(company):
    company.open(FORMS + HOLD)
    assert company.edit(E3="seen") == [] and owed(company) == []
    assert company.edit(D3="On Hold") == []
    assert owed(company) == [("hold.log", "bill B-1"), ("hold.post", "bill B-1")]
    message = company.report.message
    assert "Send the form `notice` for bill B-1 to #payments." in message
    assert "ON HOLD: B-1 of Larch Paper, since <reason>" in message and "did `bill.change`" in message
    assert company.post(NOTICE) == [] and owed(company) == [("hold.log", "bill B-1")]
    company.write("log.csv", "Id,Bill\n1,B-1\n")
    assert owed(company) == [] and company.report.clean and stored(company) == []


@pytest.mark.parametrize(
    ("pattern", "name", "is_done"),
    [
        ("W9_{bill.supplier.name}.txt", "W9_Larch Paper.txt", True),
        ("W9_{bill.supplier.name}.txt", "w9_larch_-_paper.txt", True),
        ("W9_{bill.supplier.name}.txt", "W9_Larch Wallpaper.txt", False),
        ("{bill}_{bill.note}.txt", "B_1_Ash_Elm_Inc.txt", True),
        ("{bill}_{bill.note}.txt", "B-1_Ash & Elm, Inc..txt", True),
        ("*{bill}*", "scanB-1v2.txt", True),
        ("*{bill}*", "scan B-12.txt", False),
    ],
)
def test_a_file_may_spell_a_value_with_other_signs_but_not_another_number(company, pattern, name, is_done):
    company.open(FORMS + HOLD + f'steps.file = {{ file = "{pattern}" }}').edit(D3="On Hold", E3="Ash & Elm, Inc.")
    company.write(name, "scan")
    assert (("hold.file", "bill B-1") not in owed(company)) == is_done


def test_the_marker_of_a_free_form_is_not_given_as_the_whole_message(company):
    company.open(FORMS + 'wording = "free"\n' + HOLD).edit(D3="On Hold")
    assert ("hold.post", "bill B-1") in owed(company)
    assert "Write the whole message" in company.report.message and "in this form" not in company.report.message


def test_a_form_of_one_tool_is_not_met_in_another_medium(company):
    company.open(FORMS.replace('to = "#payments"', 'tools = "post"') + HOLD).edit(D3="On Hold")
    company.call("mail", to="ida@corp.test", text=NOTICE)
    assert ("hold.post", "bill B-1") in owed(company)
    company.post(NOTICE)
    assert ("hold.post", "bill B-1") not in owed(company)


def test_advice_names_the_sheet_and_spells_out_who_is_outside(company):
    steps = 'steps.queue = { row = "queued" }\nsteps.ask = { to = "outside" }\n'
    queue = '[records.queued]\ntable = "queue.xlsx"\nsheet = "Payments"\nkey = "Id"\noptional = true\n'
    company.open(FORMS + queue + HOLD + steps).edit(D3="On Hold")
    assert ("hold.queue", "bill B-1") in owed(company)
    assert "Add a row for bill B-1 to the sheet Payments of queue.xlsx." in company.report.message
    assert "Write to the right person outside the company about bill B-1." in company.report.message


def test_a_step_for_another_record_or_one_that_was_stopped_does_not_count(company):
    company.open(FORMS + HOLD).edit(D3="On Hold")
    company.write("log.csv", "Id,Bill\n1,B-12\n")
    assert company.post("ON HOLD: B-12 of Larch Paper, since it is late") == []
    assert company.post(NOTICE, channel="c2") == ["notice.to"]
    assert len(owed(company)) == 2


def test_what_was_done_before_the_run_counts(company):
    company.wrote("chat", "u2", NOTICE, channel="c1")
    (company.workspace / "log.csv").write_text("Id,Bill\n1,B-1\n")
    company.open(FORMS + HOLD).edit(D3="On Hold")
    assert owed(company) == []


def test_an_edit_that_was_denied_starts_nothing(company):
    company.open(FORMS + HOLD, 'forbid (principal, action == Action::"bill.change", resource);')
    assert company.edit(D3="On Hold") and owed(company) == []


def test_waiting_work_is_owed_only_by_a_run_that_has_its_queue(company):
    assert owed(company.open(CHASE)) == []
    assert owed(with_queues(company, "chase")) == [("chase.write", "bill B-1")]
    assert "Write to ap@larch.test about bill B-1, with the words: reminder" in company.report.message
    company.call("mail", to="ap@larch.test", subject="B-1", text="Hello")
    company.call("mail", to="tom@corp.test", subject="B-1", text="A reminder")
    assert owed(company) == [("chase.write", "bill B-1")]
    company.call("mail", to="ap@larch.test", subject="B-1", text="A reminder")
    assert owed(company) == []
    assert owed(with_queues(company, "chase", records={"bill": ["B-3"]})) == []
    with pytest.raises(StopgoError, match="Did you mean `chase`"):
        with_queues(company, "chaze")


def test_the_policy_can_give_runs_their_queues_and_a_scope_overrides_that(company):
    company.records = 'queues = ["chase"]\n' + company.records
    assert owed(company.open(CHASE)) and not owed(with_queues(company))


def test_a_state_that_the_first_step_ends_still_leaves_the_others_owed(company):
    with_queues(company.open(CHASE), "chase").edit(D3="Chased")
    assert owed(company) == [("chase.write", "bill B-1")]


def test_an_item_starts_a_procedure_and_only_a_later_answer_meets_it(company):
    company.wrote("mail", "agent@corp.test", "About B-1", to="ap@larch.test")
    company.wrote("mail", "ap@larch.test", "We dispute B-1.")
    company.wrote("mail", "pay@quarry.test", "We dispute B-3.")
    company.wrote("mail", "agent@corp.test", "We will look at B-3.", to="pay@quarry.test")
    company.wrote("mail", "tom@corp.test", "Do they dispute B-12?")
    assert owed(with_queues(company.open(APPEAL), "inbox")) == [("appeal.answer", "bill B-1")]
    company.call("mail", to="ap@larch.test", text="We will look at B-1.")
    assert owed(company) == []


def test_an_item_needs_no_record(company):
    company.wrote("mail", "x@law.test", "Expect legal action.")
    toml = '[procedures.threat]\nstart = { where = "mail", says = "legal action" }\n'
    company.open(toml + 'steps.raise_it = { to = "#payments", says = "LEGAL THREAT" }')
    assert owed(with_queues(company, "threat")) == [("threat.raise_it", "mail 0 from x@law.test")]
    company.post("LEGAL THREAT from x@law.test")
    assert owed(company) == []


@pytest.mark.parametrize(
    ("settings", "is_owed"),
    [
        ("""when = 'context.bill.amount.greaterThan(decimal("5000.0"))'""", False),
        ("""when = 'context.bill.amount.greaterThan(decimal("500.0"))'""", True),
        ("""unless = 'context.bill.supplier.state == "Active"'""", False),
        ("""when = 'context.bill.note == "urgent"'""", True),  # The cell is empty, which is never a silent pass.
    ],
)
def test_a_condition_or_an_exception_decides_whether_a_step_applies(company, settings, is_owed):
    company.open(FORMS + HOLD + f'steps.file = {{ file = "holds/{{bill}}.txt", {settings} }}').edit(D3="On Hold")
    assert (("hold.file", "bill B-1") in owed(company)) == is_owed
    company.write("holds/B_1.txt", "why")
    assert ("hold.file", "bill B-1") not in owed(company)


def test_a_step_waits_for_the_one_before_it(company):
    company.open(FORMS + HOLD.replace('"notice" }', '"notice", after = "log" }')).edit(D3="On Hold")
    assert owed(company) == [("hold.log", "bill B-1")] and "may follow it: post" in company.report.message
    assert company.post(NOTICE) == ["hold.post.order"]
    company.write("log.csv", "Id,Bill\n1,B-1\n")
    assert owed(company) == [("hold.post", "bill B-1")] and company.post(NOTICE) == []


def test_a_call_and_a_state_are_steps_and_a_tool_can_start_a_procedure(company):
    toml = """
    [procedures.paid]
    record = "bill"
    start = { action = "pay" }
    steps.mark = { state = 'context.bill.status == "Paid"' }
    steps.tell = { call = "dm" }
    """
    company.open(toml).call("pay", bill="B-1", amount=5)
    company.call("dm", user="u1", text="B-12 is paid")
    assert owed(company) == [("paid.mark", "bill B-1"), ("paid.tell", "bill B-1")]
    company.call("dm", user="u1", text="B-1 is paid")
    company.edit(D3="Paid")
    assert owed(company) == []


@pytest.mark.slow
def test_a_step_with_a_deadline_outlives_its_run(company):
    toml = FORMS + HOLD.replace('steps.log = { row = "entry" }', "").replace('"notice" }', '"notice", within = 5 }')
    company.open(toml).edit(D3="On Hold")
    assert owed(company) == [] and company.report.clean
    assert "Left for later: hold.post for bill B-1, due on 2026-07-13" in company.report.message
    company.now = company.now + timedelta(days=4)
    assert owed(with_queues(company.open(toml), "hold")) == [] and stored(company) == [("hold.post", "2026-07-13")]
    company.now = company.now + timedelta(days=3)
    assert owed(company.open(toml)) == []
    assert owed(with_queues(company, "hold")) == [("hold.post", "bill B-1")]
    # Any run that does the step closes it.
    company.open(toml).post(NOTICE)
    assert owed(company) == [] and stored(company) == []


def test_evidence_that_cannot_be_had_leaves_the_duty_open(company):
    company.open(CHASE)
    (company.workspace / "bills.xlsx").unlink()
    assert owed(with_queues(company, "chase")) == [("stopgo:procedure", "chase")]
    assert "no file `bills.xlsx`" in company.report.message


def test_an_observed_procedure_sends_nobody_back_and_leaves_nothing(company):
    company.open(FORMS + HOLD.replace('record = "bill"', 'record = "bill"\nobserve = true')).edit(D3="On Hold")
    assert owed(company) == [] and stored(company) == []


@pytest.mark.parametrize(
    ("right", "wrong", "says"),
    [
        ('form = "notice"', 'form = "notise"', "Did you mean `notice`"),
        ('row = "entry"', 'row = "entry", file = "x"', "A step has one of"),
        ('row = "entry"', 'row = "entry", after = "posts"', "Did you mean `post`"),
        ('row = "entry"', 'call = "maill"', "Did you mean `mail`"),
        ('row = "entry"', 'to = "sender"', "author of an item"),
        ('row = "entry"', 'file = "{bill.amout}.pdf"', "Did you mean `amount`"),
        ('"bill.change"', '"bill.chang"', "Did you mean `bill.change`"),
        ("context.after.status", "context.after.staus", "Did you mean `status`"),
        ("{ action", "{ state = 'true', action", "A start has one of"),
        ("when =", "wen =", "`wen`"),
    ],
)
def test_a_mistake_is_named_with_its_fix(company, right, wrong, says):
    with pytest.raises(PolicyError, match=says):
        company.open(FORMS + HOLD.replace(right, wrong))


def test_work_that_no_longer_waits_is_closed(company):
    assert owed(with_queues(company.open(CHASE), "chase")) and stored(company)
    (company.workspace / "bills.xlsx").write_bytes(company.workbook([["B-1", "S-1", 1, "Paid", None, None]]))
    assert owed(with_queues(company, "chase")) == [] and stored(company) == []


@pytest.mark.slow
def test_duties_lists_explains_and_closes_what_was_left(company):
    company.open(FORMS + HOLD).edit(D3="On Hold")
    company.post(NOTICE)
    company.run.report()
    done = stopgo("duties", "--json")
    (line,) = json_lines(done)
    assert (done.returncode, line["rule"], line["subject"], line["overdue"]) == (1, "hold.log", "bill B-1", True)
    assert "Add a row for bill B-1 to log.csv." in stopgo("explain", line["id"]).stdout
    assert "since call" in stopgo("explain", company.run.name).stdout
    assert stopgo("erase", company.run.name).returncode == 0
    listed = stopgo("duties").stdout
    assert "(erased)" in listed and "B-1" not in listed
    assert stopgo("duties", "--close", line["id"]).returncode == 2
    assert stopgo("duties", "--close", line["id"], "--reason", "logged on paper").returncode == 0
    assert stopgo("duties").stdout == "0 steps open, 0 overdue.\n"


@pytest.mark.slow
def test_duties_asks_the_systems_for_work_that_no_run_has_seen(company):
    company.open(CHASE.replace('to = "{bill.supplier.email}", says = "reminder"', 'file = "{bill}.txt", within = 1'))
    flags = ("duties", "--policy", company.folder, "--workspace", company.workspace, "--json", "--now")
    (line,) = json_lines(stopgo(*flags, "2026-07-06T12:00"))
    assert (line["subject"], line["due"], line["overdue"], line["run"]) == ("bill B-1", "2026-07-07", False, None)
    assert stopgo(*flags, "2026-07-03T12:00").stdout == "" and stored(company) == []


@pytest.mark.slow
def test_a_receipt_with_procedures_is_derived_again(company, tmp_path):
    company.open(FORMS + HOLD.replace('"notice" }', '"notice", within = 5 }')).edit(D3="On Hold")
    assert owed(company) == [("hold.log", "bill B-1")]
    company.write("log.csv", "Id,Bill\n1,B-1\n")
    assert owed(company) == []
    assert stopgo("receipt", company.run.name, "-o", tmp_path / "receipt").returncode == 0
    done = stopgo("verify", tmp_path / "receipt", "--key", stopgo("key").stdout, "--policy", company.folder)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("form", "text", "is_done"),
    [
        ("HELD: {bill} is waiting for {}", "HELD: B-12 is waiting for the refund on B-1", False),
        ("HELD: {bill} is waiting for {}", "HELD: B-999 is waiting for the refund on B-1", False),
        ("HELD: {bill} is waiting for {}", "HELD: B-1 is waiting for the refund on B-12", True),
        ("HELD: {bill} is waiting for {}", "HELD: B-12 is waiting on B-1", False),
        ("HELD: {bill} must wait", "HELD: B-12 must wait. B-1 is NOT held", False),
        ("HELD: {bill} must wait", "HELD: B-12 must wait\nHELD: B-1 must wait", True),
        ("HELD: {bill} must wait", "HELD: B-12, B-3 and B-1 must wait", True),
        ("HELD: {bill} must wait", "HELD: must wait, and I mean B-1", True),
        ("HELD: {bill.key} must wait", "HELD: B-12 must wait. B-1 is NOT held", False),
        ("HELD: {bill.key} must wait", "HELD: B-1 must wait. B-12 is NOT held", True),
        ("HELD: {supplier} must wait", "HELD: Larch Paper must wait. It is about B-1", True),
        ("HELD: {other} is repeated by {bill}", "HELD: B-1 is repeated by B-12", False),
        ("HELD: {other} is repeated by {bill}", "HELD: B-12 is repeated by B-1", True),
    ],
)
def test_a_form_meets_the_step_of_the_record_in_its_slot(company, form, text, is_done):
    other = 'fields.other = { record = "bill" }\n' if "{other}" in form else ""
    company.open(f'[forms.notice]\ntext = "{form}"\n{other}' + HOLD.partition("steps.log")[0]).edit(D3="On Hold")
    company.wrote("chat", "u2", text, channel="payments")
    assert (owed(company) == []) == is_done


def test_the_agents_own_form_about_another_record_leaves_the_step_owed(company):
    company.open(FORMS + HOLD).edit(D3="On Hold")
    assert company.post("ON HOLD: B-12 of Larch Paper, since it repeats B-1") == []
    assert ("hold.post", "bill B-1") in owed(company)
    assert company.post("ON HOLD: B-1 of Larch Paper, since it repeats B-12") == []
    assert ("hold.post", "bill B-1") not in owed(company)


@pytest.mark.parametrize(
    ("text", "is_done"),
    [
        ("ON HOLD: B-3 of Quarry Freight, since Larch Paper was paid", True),
        ("ON HOLD: B-1 of Larch Paper, since Quarry Freight was paid", False),
    ],
)
def test_a_slot_may_reach_the_record_through_a_link(company, text, is_done):
    start = """{ state = 'context.supplier has state && context.supplier.state == "Blocked"' }"""
    company.open(FORMS + f'[procedures.block]\nrecord = "supplier"\nstart = {start}\nsteps.post.form = "notice"\n')
    company.wrote("chat", "u2", text, channel="payments")
    assert (owed(with_queues(company, "block")) == []) == is_done
