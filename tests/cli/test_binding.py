"""`stopgo check --workspace`, and a gateway at its start, report the names that match nothing."""

import shutil
import sys

import openpyxl
import pytest

from mcp_support import Mock, gateway, until
from stopgo.gate.binding.checks import unbound_in
from stopgo.gate.request import RunContext
from stopgo.ledger.records import OPERATIONS, NamesUnbound
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.source import read_source
from support import forbid, json_lines, schema, stopgo, write_policy

RECORDS = """\
[records.bill]
table = "bills.xlsx"
sheet = "Open bills"
key = "Number"
fields.status = "status"
fields.amount = { column = "Amount", type = "money" }
fields.supplier = { column = "Supplier", record = "supplier" }
contract = [{ frozen_when = { status = "Paid" } }]

[records.supplier]
table = "lists/suppliers.csv"
key = "Id"
aliases = ["name"]
fields.name = "Name"
fields.again = "{name}"
[records.later]
table = "later.csv"
key = "Id"
optional = true
"""
ROUTES = """
LIST = "lists/suppliers.csv"

@action
class Paid:
    names: int

@route(rows="bills.xlsx", sheet="Open bills", key="Number", matching={"Status": "Paid"}, amount="Amount")
def paid(world, amount) -> Paid:
    return Paid(len(world.files.table(LIST, key="Id")))

@route(files="lists/*")
def listed(world) -> Paid:
    return Paid(len(world.files.table("old.csv")) if world.files.exists("old.csv") else 0)
"""
CHAT = """
from stopgo.messages import *
chat = Chat(
    Sends("chat__post", channel="channel", text="text"),
    own="bot",
    channels=lambda lookup: [Channel(name, name, "public") for name in lookup("chat__rooms")],
    people=lambda lookup: [Person(*each) for each in lookup("chat__users")],
)
"""
NAMES = """\
[directory]
inside = ["corp.test", "lists@corp.test"]
groups.finance = ["title:controller", "not:name:Ida Marsh", "lists@corp.test", "any@else.test", "#team-*"]
[forms.notice]
text = "READY TO PAY: {}"
to = ["#payments", "ida@corp.test"]
[recipients."#general"]
[lookups]
chat__rooms.side_effect = false
chat__users.side_effect = false
"""
SCRIPT = """
def rooms(request):
    return '["payments", "general"]'

def users(request):
    return '[["Ida Marsh", "Controller", "ida@corp.test"]]'
"""
RULE = forbid("quiet", "Send", 'context.message.channel == "general"')


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work/lists").mkdir(parents=True)
    (tmp_path / "work/lists/suppliers.csv").write_text("Id,Name\nS-1,Larch\n")
    book = openpyxl.Workbook()
    book.active.title = "Open bills"
    for row in (["Number", "Status", "Amount", "Supplier"], ["B-1", "Paid", "n/a", "gone"], ["B-2", "", 4, "Larch"]):
        book.active.append(row)
    book.save(tmp_path / "work/bills.xlsx")
    return tmp_path / "work"


@pytest.fixture
def chat(tmp_path):
    return Mock(
        tmp_path / "chat",
        {"post": schema(channel="string", text="string"), "rooms": schema(), "users": schema()},
        SCRIPT,
    )


def findings(folder, workspace):
    run_context = RunContext("run", "agent", cwd=str(workspace), local=True)
    return [str(each) for each in unbound_in(Policy(read_source(folder)), run_context)]


def checked(folder, *flags):
    done = stopgo("check", "--policy", folder, "--json", *flags)
    lines = [each for each in json_lines(done) if each["level"] in ("error", "unchecked")]
    return done.returncode, [(each["level"], each["file"], each["line"], each["message"]) for each in lines]


def test_right_names_give_no_finding(tmp_path, workspace):
    assert findings(write_policy(tmp_path / "p", toml=RECORDS, actions=ROUTES), workspace) == []


@pytest.mark.parametrize(
    ("right", "wrong", "start", "end"),
    [
        ('"bills.xlsx"', '"bils.xlsx"', "2: error", "Did you mean `bills.xlsx`?"),
        ('"Open bills"', '"Open bill"', "3: error", "Did you mean `Open bills`?"),
        ('"Number"', '"Numbr"', "4: error", "Did you mean `Number`?"),
        ('= "status"', '= "Staus"', "5: error", "Did you mean `Status`?"),
        ('"lists/suppliers.csv"', '"suppliers.csv"', "11: error", "Did you mean `lists/suppliers.csv`?"),
        ('"Name"', '"Nane"', "14: error", "Did you mean `Name`?"),
        ("optional = true", "", "17: error", "set `optional = true`."),
        ('"Amount"', '"Status"', "6: warning", "Check `bill.amount`."),
        ('"Supplier"', '"Status"', "7: warning", "Check `bill.supplier`."),
    ],
)
def test_a_wrong_name_in_a_record_is_found_at_its_line(tmp_path, workspace, right, wrong, start, end):
    [found] = findings(write_policy(tmp_path / "p", toml=RECORDS.replace(right, wrong)), workspace)
    assert found.startswith(f"stopgo.toml:{start}")
    assert found.endswith(end)


@pytest.mark.parametrize(
    ("right", "wrong", "start", "end"),
    [
        ('"bills.xlsx"', '"bill*.csv"', "9: error", "matches no file."),
        ('"Open bills"', '"Open bill"', "9: error", "`Open bills`?"),
        ('"Number"', '"Numbr"', "9: error", "`Number`?"),
        ('"Status"', '"Staus"', "9: error", "`Status`?"),
        ('"Amount"', '"Amont"', "9: error", "`Amount`?"),
        ("/suppliers", "/supliers", "11: error", "`lists/suppliers.csv`?"),
        ('"Id"', '"Idd"', "11: error", "`Id`?"),
        ("lists/*", "list/*", "13: error", "`lists/`?"),
        ("lists/*", "*.exe", "13: warning", "matches no file."),
    ],
)
def test_a_wrong_name_in_a_route_is_found_at_its_line(tmp_path, workspace, right, wrong, start, end):
    [found] = findings(write_policy(tmp_path / "p", actions=ROUTES.replace(right, wrong)), workspace)
    assert found.startswith(f"actions.py:{start}")
    assert found.endswith(end)


@pytest.mark.slow
def test_check_fails_on_a_missing_name_only_with_a_workspace(tmp_path, workspace):
    policy = write_policy(tmp_path / "p", toml=RECORDS)
    assert checked(policy, "--workspace", workspace) == (0, [])
    (workspace / "bills.xlsx").write_text("damaged")
    assert checked(policy) == (0, [])
    code, [found] = checked(policy, "--workspace", workspace)
    assert (code, *found[:3]) == (1, "error", "stopgo.toml", 2)
    assert checked(policy, "--workspace", workspace / "nowhere") == (2, [])


@pytest.mark.slow
def test_check_compares_channels_and_people_with_the_servers(tmp_path, chat):
    policy = write_policy(tmp_path / "p", RULE, toml=NAMES + chat.toml(), actions=CHAT)
    assert checked(policy) == (0, [])
    wrong = NAMES.replace("controller", "controler").replace("Marsh", "Mars").replace("ida@", "idda@")
    wrong = wrong.replace("#payments", "#payment").replace("#general", "#genral")
    write_policy(policy, RULE.replace("general", "#general"), toml=wrong + chat.toml(), actions=CHAT)
    code, found = checked(policy, "--workspace", tmp_path)
    assert code == 1
    assert [(file, line, message.split("Did you mean `")[1].split("`")[0]) for _, file, line, message in found] == [
        ("rules/main.cedar", 1, "general"),
        ("stopgo.toml", 3, "name:Ida Marsh"),
        ("stopgo.toml", 3, "title:Controller"),
        ("stopgo.toml", 6, "ida@corp.test"),
        ("stopgo.toml", 6, "#payments"),
        ("stopgo.toml", 7, "#general"),
    ]


@pytest.mark.slow
def test_names_are_unchecked_behind_a_side_effect_or_a_server_that_is_down(tmp_path, chat):
    toml = NAMES.replace("users.side_effect = false", "users.side_effect = true") + chat.toml()
    policy = write_policy(tmp_path / "p", toml=toml, actions=CHAT)
    assert stopgo("accept", "--policy", policy).returncode == 0
    code, found = checked(policy, "--workspace", tmp_path)
    assert (code, [each[0] for each in found]) == (0, ["unchecked"] * 3)
    assert chat.calls() == [("rooms", {})]
    shutil.rmtree(chat.folder)
    code, found = checked(policy, "--workspace", tmp_path)
    assert (code, [each[0] for each in found]) == (0, ["unchecked"] * 5)
    assert checked(policy, "--workspace", tmp_path, "--strict")[0] == 1


@pytest.mark.slow
def test_a_gateway_serves_while_it_checks_and_then_reports(tmp_path, chat, workspace, monkeypatch):
    toml = RECORDS.replace('= "status"', '= "Staus"') + NAMES.replace("#payments", "#payment") + chat.toml()
    policy = write_policy(tmp_path / "p", toml=toml, actions=CHAT)
    waits = "def rooms(request):\n    while not (FOLDER / 'go').exists():\n        time.sleep(0.01)"
    chat.script(SCRIPT.replace("def rooms(request):", waits))
    monkeypatch.chdir(workspace)
    with gateway(policy) as agent:
        assert "chat__post" in agent.tools()
        assert "#payment" not in agent.stderr
        chat.release()
        [record] = until(lambda: Ledger.open().chain.of_run(OPERATIONS, NamesUnbound))
        lines = record.payload["text"].split("\n")
        assert [line.split(" ")[0] for line in lines] == ["stopgo.toml:5:", "stopgo.toml:25:"]
        assert all(line in agent.stderr for line in lines)


def test_declared_prints_rules_that_load_as_cedar(tmp_path):
    policy = write_policy(tmp_path / "p", toml=RECORDS)
    [rule] = json_lines(stopgo("check", "--policy", policy, "--declared", "--json"))
    assert (rule["id"], rule["file"], rule["line"]) == ("bill.frozen_when", "stopgo.toml", 8)
    printed = stopgo("check", "--policy", policy, "--declared", cwd=policy).stdout
    assert printed.startswith("// stopgo.toml:8\n")
    by_hand = write_policy(tmp_path / "q", printed, toml=RECORDS.replace("contract =", "# contract ="))
    assert read_source(by_hand).rules[0].tree == read_source(policy).rules[-1].tree


def test_a_path_that_the_sandbox_would_skip_is_named(tmp_path):
    (tmp_path / "work/here").mkdir(parents=True)
    folder = write_policy(tmp_path / "own", toml=f'[sandbox]\nread = ["here", "gone", "{tmp_path}/lost"]\n')
    said = stopgo("check", "--policy", folder, "--workspace", tmp_path / "work").stdout
    assert "`gone` does not exist" in said and "/lost` does not exist" in said and "`here`" not in said
    assert "`gone`" not in stopgo("check", "--policy", folder).stdout


@pytest.mark.slow
def test_a_channel_that_is_yet_to_be_made_can_be_declared(tmp_path):
    toml = '[mappings]\ndefault = "korotovsky/slack-mcp-server"\n[forms.note]\ntext = "AUDIT NOTE: {}"\nto = "#audit"\n'
    server = ["--", sys.executable, "-m", "stopgo", "demo", "--server", "chat"]
    done = stopgo("check", "--policy", write_policy(tmp_path / "a", toml=toml), *server)
    assert done.returncode == 1 and 'add "#audit" to `planned`' in done.stdout
    planned = write_policy(tmp_path / "b", toml=f'{toml}[directory]\nplanned = ["#audit"]\n')
    assert stopgo("check", "--policy", planned, *server).returncode == 0
