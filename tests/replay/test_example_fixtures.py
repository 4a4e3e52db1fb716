"""Examples that have a workspace, edits, mail and posts."""

import pytest

from stopgo.gate.reloading import LivePolicy
from stopgo.policy.mappings.loading import MAPPINGS
from stopgo.policy.problems import PolicyError
from stopgo.policy.source import read_source
from stopgo.replay.examples import run_examples
from support import forbid, schema, stopgo, write_policy

RECORDS = """
[records.bill]
table = "bills.EXT"
key = "Number"
fields = { status = "Status", amount = { column = "Amount", type = "money" } }
contract = [{ frozen_when = { status = "Paid" } }, { keep_rows = true }, { required = ["amount"] }]
"""
FILES = """
files."bills.EXT" = [["Number", "Status", "Amount"], ["B-1", "Open", 12.5], ["B-2", "Paid", 40]]
"""
MESSAGES = """
[mappings]
mail = "handbook/mail"
slack = "handbook/slack"
[directory]
inside = ["corp.test"]
agent = ["agent@corp.test"]
[forms.notice]
text = "READY TO PAY: {bill}"
to = "#payments"
once = true
[signoffs.controller]
record = "bill"
by = "title:Controller"
approves = "APPROVED: {bill}"
refuses = "REFUSED: {bill}"
required_for = "notice"
"""
SERVERS = """
people = [{ address = "ida@corp.test", title = "Controller", id = "U1" }, { address = "tom@corp.test" }]
channels = [{ name = "payments", id = "C1" }, "general"]
"""


def outcomes(folder, text):
    """The rules that stop each example."""
    (folder / "tests").mkdir(exist_ok=True)
    (folder / "tests/a.toml").write_text(text)
    return [each.decision.rules for each in run_examples(LivePolicy(read_source(folder)))]


def example(*lines):
    return "\n".join(["", "[[test]]", 'name = "x"', 'expect = "permit"', *lines, ""])


def edit(text, *lines):
    return example(f'edit = {{ file = "bills.EXT", {text} }}', *lines)


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.slow
def test_each_kind_of_edit_is_judged_by_the_contracts(tmp_path, ending):
    write_policy(tmp_path, toml=RECORDS.replace("EXT", ending))
    pays = 'earlier = [{ edit = { file = "bills.EXT", row = { Number = "B-1" }, set = { Status = "Paid" } } }]'
    cases = {
        edit('row = { Number = "B-1" }, set = { amount = 13 }'): [],
        edit('row = { Number = "B-2" }, set = { Amount = 13 }'): ["bill.frozen_when"],
        edit('row = { Number = "B-1" }, set = { Amount = 13 }', pays): ["bill.frozen_when"],
        edit('row = { Number = "B-1" }, set = { Amount = "" }'): ["bill.required"],
        edit('add = { Number = "B-3", Amount = 1 }'): [],
        edit('add = { Number = "B-3" }'): ["bill.required"],
        edit('remove = { Number = "B-1" }'): ["bill.keep_rows"],
        edit("delete = true"): ["stopgo:unclear"],
        example('edit = [{ file = "a/b.txt", write = "x" }, { file = "c.csv", write = [["A"], [1]] }]'): [],
    }
    assert outcomes(tmp_path, (FILES + "".join(cases)).replace("EXT", ending)) == list(cases.values())


def test_python_routes_read_a_folder_that_no_example_changes(tmp_path):
    actions = """
        @action
        class Row:
            is_own: bool
            limit: str

        @route(rows="bills.csv", key="Number")
        def row(world) -> Row:
            return Row(world.files.by_agent("limit.toml"), world.files.text("limit.txt"))
    """
    rules = forbid("own", "Row", "context.is_own") + forbid("low", "Row", 'context.limit == "low"')
    write_policy(tmp_path, rules, actions=actions)
    fixture = {"bills.csv": "Number;Status\nB-1;Open\n", "limit.txt": "high", "limit.toml": "not = 'a test'"}
    (tmp_path / "tests/office").mkdir(parents=True)
    for name, text in fixture.items():
        (tmp_path / "tests/office" / name).write_text(text)
    pay = 'row = { Number = "B-1" }, set = { Status = "Paid" }'
    tests = edit(pay, 'earlier = [{ edit = { file = "limit.toml", write = "" } }]') + edit(pay)
    tests += edit(pay, 'files."limit.txt" = "low"')
    assert outcomes(tmp_path, 'workspace = "office"' + tests.replace("EXT", "csv")) == [["own"], [], ["low"]]
    assert {path.name: path.read_text() for path in (tmp_path / "tests/office").iterdir()} == fixture
    assert "1 passed, 2 failed" in stopgo("test", "--policy", tmp_path).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (edit('row = { Number = "B-11" }, set = { Status = "x" }'), "no row with Number = B-11. Did you mean `B-1`"),
        (edit('row = { Number = "B-1" }, set = { Staus = "x" }'), "Did you mean `Status`"),
        (edit('row = { Numbr = "B-1" }, set = { Status = "x" }'), "Did you mean `Number`"),
        (edit('row = { Number = "B-1" }, set = { Status = "Open" }'), "already has these values"),
        (edit('set = { Status = "x" }'), "`row` with `set`"),
        (edit('add = { Number = ["x"] }'), "A cell holds"),
        (example('edit = { file = "bils.xlsx", delete = true }'), "Did you mean `bills.xlsx`"),
        (example('edit = { file = "../out.txt", write = "x" }'), "not in the workspace"),
        (example('edit = [{ file = "a.txt", writ = "x" }]'), "writ"),
        (edit("delete = true", 'workspace = "nowhere"'), "There is no folder"),
        (edit("delete = true", 'mail = [{ author = "a@corp.test" }]'), "maps no mail server"),
    ],
)
def test_a_mistake_in_an_example_is_an_error(tmp_path, text, message):
    write_policy(tmp_path, toml=RECORDS.replace("EXT", "xlsx"))
    with pytest.raises(PolicyError, match=message):
        outcomes(tmp_path, (FILES + text).replace("EXT", "xlsx"))


def notices(call):
    def notice(*lines, channel="C1"):
        return example(call.replace("CHANNEL", channel), *lines)

    approval = '{ author = "ida@corp.test", text = "APPROVED: B-1" }'
    refusal = '{ author = "ida@corp.test", text = "REFUSED: B-1" }'
    sent = 'posts = [{ author = "agent", channel = "#payments", text = "READY TO PAY: B-1" }]'
    return {
        notice(): ["controller.required"],
        notice(f"mail = [{approval}]"): [],
        notice(f"posts = [{approval}]"): [],
        notice(f"mail = [{approval.replace('ida', 'tom')}]"): ["controller.required"],
        notice(f"mail = [{approval}, {refusal}]"): ["controller.required"],
        notice(f"mail = [{refusal}, {approval}]"): [],
        notice('posts = [{ author = "U1", channel = "general", text = "B-1 looks fine" }]'): ["controller.prose"],
        notice(f"mail = [{approval}]", channel="general"): ["notice.to"],
        notice(f"mail = [{approval}]", sent): ["notice.once"],
    }


def test_mail_and_posts_stand_in_for_a_ready_mapping(tmp_path):
    write_policy(tmp_path, toml=RECORDS.replace("EXT", "csv") + MESSAGES)
    call = 'tool = "slack__post_message"\narguments = { channel_id = "CHANNEL", text = "READY TO PAY: B-1" }'
    cases = notices(call)
    assert outcomes(tmp_path, SERVERS + FILES.replace("EXT", "csv") + "".join(cases)) == list(cases.values())


def test_mail_and_posts_stand_in_for_a_mapping_in_python_and_only_where_they_are_given(tmp_path):
    actions = """
        from stopgo.messages import *
        mail = Mail(Sends("send", to="to", text="text"), own="me@corp.test")
        chat = Chat(Sends("post", channel="room", text="text"), own=lambda lookup: lookup("me"), channels=lambda _: [])
    """
    tools = {"send": schema(to="string", text="string"), "post": schema(room="string", text="string")}
    toml = RECORDS.replace("EXT", "csv") + MESSAGES[MESSAGES.index("[directory]") :]
    write_policy(tmp_path, toml=toml, actions=actions, tools=tools)
    call = 'tool = "post"\narguments = { room = "CHANNEL", text = "READY TO PAY: B-1" }'
    cases = notices(call)
    text = FILES.replace("EXT", "csv") + "".join(each + SERVERS for each in cases) + next(iter(cases))
    *given, without = outcomes(tmp_path, text)
    assert given == list(cases.values())
    assert "notice.to" in without


@pytest.mark.parametrize("mapping", MAPPINGS)
def test_every_ready_mapping_can_be_stood_in_for(tmp_path, mapping):
    write_policy(tmp_path, toml=f'[mappings]\noffice = "{mapping}"\n[directory]\nagent = ["agent@corp.test"]')
    assert outcomes(tmp_path, SERVERS + example('tool = "other"')) == [[]]
