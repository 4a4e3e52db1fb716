"""A handbook's templates, contracts and closed channels become declarations that pass their own examples."""

import random
import tomllib

import openpyxl
import pytest

from stopgo.authoring.draft.lifting import lift
from stopgo.authoring.draft.lifting.finding import Finder
from stopgo.authoring.survey import Survey, survey
from stopgo.facts.messages.values import Channel, Person
from stopgo.gate.reloading import LivePolicy
from stopgo.office.forms import uses_in
from stopgo.parsers.handbooks import read_handbook
from stopgo.policy.source import read_source
from stopgo.replay.examples import run_examples
from support import schema, write_policy

SERVICES = """
from stopgo.messages import *
mail = Mail(Sends("mail", to="to", subject="subject", text="text"), own="agent@corp.test", search=lambda *_: [])
chat = Chat(
    Sends("post", channel="channel", text="text"), Sends("dm", to="user", text="text"), own="bot",
    channels=lambda lookup: [], person=lambda lookup, user: Person(), search=lambda *_: [],
)
"""
TOOLS = {
    "mail": schema(to="string", subject="string", text="string"),
    "post": schema(channel="string", text="string"),
    "dm": schema(user="string", text="string"),
}
SETTINGS = '[handbook]\nfiles = ["../handbook.md"]\n'
TABLES = {
    "bills.csv": "Bill Number,Amount,Status,Note\nB-1,1.50,Open,ok\nB-2,20.00,Paid,\nB-3,7.25,Open,\nB-4,9.00,Paid,\n",
    "suppliers.csv": "Supplier ID,Supplier Name\nS-1,Larch Paper\nS-2,Quarry Freight\nS-3,Birch Tools\n",
}
CHANNELS = ("payments", "pay-alerts", "board")
HANDBOOK = """# 1 Paying

Post to #payments: READY TO PAY: [Supplier Name], [Supplier ID], Bill [Bill Number], Amount $[Amount]

If it is late, send Template 1 to audit@corp.test. Send Template 1 only once. Never post in #board.

| Event | Post |
|---|---|
| A scale breaks | #pay-alerts: [SCALE DOWN] SCALE_ID \\| Load: [weight]kg \\| Site. Call the fitter. |

Create a calendar event titled "Payment run - [Date]".

In bills.csv, edit only the Status and Note columns. Status in bills.csv must be one of: Open, Paid or Void.

# 2 Templates

## Template 1: Late bill

Subject: Larkspur Ltd - Late bill [Bill Number]

Dear [Name],

We have not yet paid this bill, and it was due on [Date].

Page 4 of 9

Please note it in your next review.

Kind regards, [Your name]

## Template 2: Answer

Dear [Name],

Thank you for your question about the last statement.

[If it was paid:] We sent the money on [Date].

Write to us again if anything is unclear to you.

Kind regards, [Your name]

## Format B-1: Escalation

Post to: DM to @imarsh

Format:

STUCK BILL

Bill: [Bill Number]

Reason: [why it is stuck]
"""


class Desk:
    """Lifts a handbook into a policy with a mail and a chat server."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "work").mkdir()
        for name, text in TABLES.items():
            (folder / "work" / name).write_text(text)
        people = (Person("Ida Marsh", "", "i.marsh@corp.test"),)
        channels = tuple(Channel(name, name, "public") for name in CHANNELS)
        self.survey = Survey(survey(folder / "work").records, channels=channels, people=people)

    def lift(self, handbook, own="", knows_tools=True):
        (self.folder / "handbook.md").write_text(handbook)
        self.own = SETTINGS + own
        source = read_source(write_policy(self.folder / "policy", toml=self.own, actions=SERVICES, tools=TOOLS))
        handbooks = [read_handbook(self.folder / "handbook.md")]
        self.lifted = lift(
            handbooks, self.survey, source.config, source.declared.services, source.lock if knows_tools else None
        )
        self.causes = " ".join(each.cause for each in self.lifted.left_out)
        return tomllib.loads(self.lifted.settings)

    def loaded(self):
        policy = write_policy(self.folder / "policy", toml=self.own + self.lifted.settings, actions=SERVICES)
        (policy / "tests").mkdir(exist_ok=True)
        (policy / "tests/lifted.toml").write_text(self.lifted.examples)
        return read_source(policy)

    def proved(self):
        """The rules that the examples make fire. All examples must pass."""
        results = list(run_examples(LivePolicy(self.loaded())))
        assert [(each.name, each.place.message) for each in results if each.place.message] == []
        return {rule for each in results for rule in each.decision.rules}


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def test_each_shape_of_template_loads_with_the_handbooks_words(desk):
    desk.lift(HANDBOOK)
    forms = desk.loaded().config.forms
    assert {name: (each.medium, each.to, each.wording) for name, each in forms.items()} == {
        "ready_to_pay": ("chat", ["#payments"], "exact"),
        "scale_down": ("chat", ["#pay-alerts"], "exact"),
        "payment_run": ("event", None, "free"),
        "late_bill": ("mail", ["audit@corp.test"], "exact"),
        "answer": ("mail", None, "free"),
        "escalation": ("chat", ["i.marsh@corp.test"], "exact"),
    }
    assert forms["ready_to_pay"].text == "READY TO PAY: {supplier.supplier_name}, {supplier}, Bill {bill}, Amount ${}"
    assert forms["scale_down"].text == "[SCALE DOWN] {} | Load: {}"
    assert forms["payment_run"].subject == "Payment run - {}"
    assert "Page" not in forms["late_bill"].text
    assert "money" not in forms["answer"].text
    assert [name for name, each in forms.items() if each.once] == ["late_bill"]
    assert "We have not yet paid" not in desk.lifted.settings


@pytest.mark.parametrize("knows_tools", [True, False], ids=["as calls", "as facts"])
def test_every_lifted_rule_is_proved_by_an_example(desk, knows_tools):
    desk.lift(HANDBOOK, knows_tools=knows_tools)
    generated = {rule.id for rule in desk.loaded().rules if rule.cite}
    assert {"ready_to_pay.agrees", "late_bill.once", "bill.writable", "bill.allowed", "#board.only"} <= generated
    assert desk.proved() == generated


@pytest.mark.parametrize(
    ("subject", "text", "expected"),
    [
        ("", "[SCALE DOWN] K-4 | Load: 30kg", [("scale_down", True)]),
        ("", "STUCK BILL @ida\nBill: B-1\nReason: no order", [("escalation", True)]),
        ("", "READY TO PAY: B-1, more or less", [("ready_to_pay", False)]),
        ("Larkspur Ltd - A question", "May we have your address?", []),
    ],
)
def test_honest_variants_match_and_other_messages_do_not(desk, subject, text, expected):
    desk.lift(HANDBOOK)
    assert [(use.name, use.is_exact) for use in uses_in(desk.loaded().config.forms, subject, text)] == expected


@pytest.mark.parametrize(
    ("clause", "contract"),
    [
        ("The file bills.csv is read-only.", {"read_only": True}),
        ("Never edit bills.csv.", {"read_only": True}),
        ("These files are read-only:\n\n- bills.csv", {"read_only": True}),
        ("| File | Access |\n|---|---|\n| bills.csv | Read only |", {"read_only": True}),
        ("The Amount column of bills.csv is read-only.", {"writable": ["bill_number", "status", "note"]}),
        ("Do not edit the Amount column in bills.csv.", {"writable": ["bill_number", "status", "note"]}),
        ("bills.csv is append-only.", {"append_only": True}),
        ("Log each bill in bills.csv. Never delete a row.", {"keep_rows": True}),
        ("## Allowed values\n\n### Status\n\n- Open\n- Paid", {"allowed": {"status": ["Open", "Paid"]}}),
        ("Do not edit bills.csv until the close is over.", None),
        ("Step 1: Do not update bills.csv.", None),
        ("bills.csv is not read-only.", None),
        ("Do not change the font in bills.csv.", None),
        ("Status in bills.csv must be one of: Open, Void.", None),
        ("Note in bills.csv must be one of: 1 Original, 7 Replacement.", None),
        ("rates.xlsx is read-only.", None),
    ],
)
def test_a_contract_is_lifted_only_where_it_always_holds(desk, clause, contract):
    records = desk.lift(f"# 1 Files\n\n{clause}\n").get("records", {})
    found = [each for record in records.values() for each in record.get("contract", ())]
    for each in found:
        assert each.pop("cite")
    assert found == ([contract] if contract else [])
    if contract:
        assert desk.proved() == {f"bill.{next(iter(contract))}"}


def test_formulas_are_kept_in_the_workbook_that_the_paragraph_names(desk):
    book = openpyxl.Workbook()
    for row in [["Order Number", "Net", "Gross"], *([f"O-{n}", n, f"=B{n}*2"] for n in range(2, 6))]:
        book.active.append(row)
    book.save(desk.folder / "work/orders.xlsx")
    desk.survey = survey(desk.folder / "work")
    desk.lift("# 1 Files\n\nTotals are in orders.xlsx. Do not overwrite the formulas.\n")
    assert desk.proved() == {"order.keep_formulas"}


def test_a_name_is_not_tied_to_a_table_that_gets_new_rows(desk):
    settings = desk.lift(HANDBOOK.replace("If it is late", "Add a new supplier to suppliers.csv. If it is late"))
    assert settings["forms"]["ready_to_pay"]["placeholders"] == {"Supplier ID": "supplier", "Bill Number": "bill"}


def test_a_subject_that_is_nearly_another_templates_marks_no_form(desk):
    subject = "Your bill with the Larkspur payables desk is closed"
    letters = {f"{subject} early": "We had this bill twice, so we closed it.", subject: "We paid it in full last week."}
    desk.lift(
        "".join(
            f"# Template {number}: Letter\n\nSubject: {head}\n\nDear [Name],\n\n{body}\n\nSincerely,\n\n"
            for number, (head, body) in enumerate(letters.items(), 1)
        )
    )
    forms = desk.loaded().config.forms
    assert len(forms) == 2
    assert uses_in(forms, subject, "Dear Tom, it was withdrawn.") == []


def test_a_channel_may_be_limited_to_a_template(desk):
    settings = desk.lift(HANDBOOK.replace("Never post in #board.", "#payments takes only READY TO PAY posts."))
    assert settings["recipients"]["#payments"]["forms"] == ["ready_to_pay"]
    assert "#payments.only" in desk.proved()


@pytest.mark.parametrize("clause", ["Never post salaries in #board.", "Do not post in #board before noon."])
def test_a_narrower_ban_closes_no_channel(desk, clause):
    assert desk.lift(f"# 1 Chat\n\n{clause}\n") == {}


@pytest.mark.parametrize(
    ("clause", "cause"),
    [
        ("Post to #gone: BILL LOST: [Number], Seen [Date]", "no channel #gone"),
        ("Post to #payments: BILL LOST: [Number, Seen [Date]", "no partner"),
        ('On the phone, say: "Hello [Name], we are calling about your last bill."', "spoken"),
        ("rates.xlsx is read-only.", "no table"),
    ],
)
def test_what_is_not_lifted_has_its_cause(desk, clause, cause):
    forms = desk.lift(f"# 1 Work\n\n{clause}\n").get("forms", {})
    assert cause in desk.causes
    assert not any("to" in each for each in forms.values())


def test_what_the_policy_has_is_used_and_not_repeated(desk):
    own = """
[records.vendor]
table = "suppliers.csv"
key = "Supplier ID"
[forms.mine]
text = "[SCALE DOWN] {}"
"""
    settings = desk.lift(HANDBOOK, own)
    assert settings["forms"]["ready_to_pay"]["placeholders"]["Supplier ID"] == "vendor"
    assert list(settings["records"]) == ["bill"]
    assert "scale_down" not in settings["forms"]
    assert "`mine`" in desk.causes


@pytest.mark.slow
def test_whatever_is_lifted_from_a_mangled_handbook_loads(desk):
    chance, words = random.Random(7), HANDBOOK.split(" ")
    noise = ["[", "]", "{", "}", '"', "\n\n", ":", "|", ";", "...", "\\", "\u202e", "Subject:", "Body:", "#", "[X]", ""]
    with_forms = 0
    for _ in range(40):
        mangled = " ".join(chance.choice(noise) if chance.random() < 0.08 else word for word in words)
        forms = desk.lift(mangled).get("forms", {})
        assert desk.loaded().config.forms.keys() == forms.keys()
        with_forms += bool(forms)
    assert with_forms > 30


def found_in(tmp_path, text):
    (tmp_path / "handbook.md").write_text(text)
    return list(Finder(read_handbook(tmp_path / "handbook.md")).templates())


def test_the_instructions_under_a_label_are_no_part_of_the_template(tmp_path):
    notes = "Use as: A post for a late bill. Fill in every field."
    text = f"# Template 1: Late (Slack)\n\n{notes}\n\nA bill is late. Its number is [Number].\n"
    assert [each.text for each in found_in(tmp_path, text)] == ["A bill is late.\nIts number is [Number]"]
    assert not found_in(tmp_path, text.replace("Fill in every field", "Export to PDF"))


def test_a_label_that_lost_its_style_starts_its_own_section(tmp_path):
    mail = "Subject: Bill [Number] is {}\n\nPlease look at it by [Date].\n\n"
    text = f"# Mails\n\n## Template A: Late\n\n{mail.format('late')}Template B: Lost\n\n{mail.format('lost')}"
    found = found_in(tmp_path, text + "Template C: never send it on a Friday.\n")
    assert [each.clause.section for each in found] == ["Template A: Late", "Template B: Lost"]
    assert "Friday" in read_handbook(tmp_path / "handbook.md").clauses[-1].text


def test_posts_under_captions_are_found_after_a_pointer_to_them(desk):
    text = (
        "# 1 Alerts\n\nSend the Slack notice to #pay-alerts using the template below. Do not paraphrase.\n\n"
        "Late bill:\n\n[Bill Number]: Late bill. It has been open for [N] days since [Date].\n\n"
        "Lost bill:\n\n[Bill Number]: Lost bill. We asked the supplier for a copy on [Date].\n\n"
        "Then write [Date] in the margin.\n"
    )
    forms = desk.lift(text)["forms"]
    assert {name: form["to"] for name, form in forms.items()} == {
        "late_bill": ["#pay-alerts"],
        "lost_bill": ["#pay-alerts"],
    }
    assert {"late_bill.to", "lost_bill.to"} <= desk.proved()
    assert not found_in(desk.folder, text.replace("Send the Slack notice to #pay-alerts", "Fill in the log"))


def test_a_variant_under_a_label_is_a_form_of_its_own(desk):
    desk.lift(
        "# Template 1: Refusal\n\nSubject: Your claim [Number] was refused\n\nDear [Name],\n\n"
        "We cannot pay your claim, because it reached us after [Date].\n\n"
        "--- NO RECEIPT VARIANT ---\n\nUse this text when\n\nnothing was attached.\n\n"
        "Your claim of [Date] came without a receipt, so please send one to us.\n\nKind regards, [Your name]\n"
    )
    forms = desk.loaded().config.forms
    bodies = {
        "refusal": "Dear Ida,\nWe cannot pay your claim, because it reached us after 3 May.",
        "no_receipt_variant": "Dear Ida,\nYour claim of 3 May came without a receipt, so please send one to us.",
    }
    for name, body in bodies.items():
        assert [(use.name, use.is_exact) for use in uses_in(forms, "Your claim 7 was refused", body)] == [(name, True)]
    assert forms["no_receipt_variant"].wording == "free"
    assert "refusal.wording" in desk.proved()


def test_a_choice_of_markers_gives_a_form_for_each(desk):
    desk.lift('# Paying\n\nPost to #payments: "[PAID / SENT BACK]: [Supplier] | Bill [Number] | Total [Amount]"\n')
    forms = desk.loaded().config.forms
    for name, marker in {"paid": "PAID", "sent_back": "SENT BACK"}.items():
        uses = uses_in(forms, "", f"{marker}: Larch Paper | Bill B-1 | Total 1.50")
        assert [(use.name, use.is_exact) for use in uses] == [(name, True)]
    assert uses_in(forms, "", "The bill was paid, and its total was right.") == []
    assert desk.proved() >= {"paid.to", "sent_back.to"}
