"""The commands that prove, compare, replay and explain a policy cover its declarations as they do other rules."""

import re
import shutil

import pytest

from stopgo.policy import lint
from stopgo.policy.compiled import Policy
from stopgo.policy.source import read_source
from support import forbid, json_lines, schema, stopgo

DECLARED = """
[[records.bill.contract]]
cite = "9.1"
frozen_when = { status = "Paid" }

[forms.notice]
cite = "7.2"
text = "READY TO PAY: {bill}"
to = "#payments"
once = true
"""
RULE = forbid("blocked", "notice", 'context.bill.supplier.state == "Blocked"')
ALONE = """
[records.bill]
table = "bills.csv"
key = "Number"
fields = { status = "Status", note = "Note" }
contract = [{ cite = "9.1", frozen_when = { status = "Paid" } }]
[actions.payment]
tools = "pay"
fields.bill = { path = "bill", record = "bill" }
fields.amount = { path = "amount", type = "integer" }
fields.today_so_far = { total = "amount", per = "day" }
"""
TOOLS = {"pay": schema(bill="string", amount="integer"), "wipe": schema()}


@pytest.mark.slow
def test_a_ledger_is_explained_verified_and_replayed(company, state, tmp_path):
    company.open(DECLARED, RULE)
    live = [company.post(f"READY TO PAY: {bill}") for bill in ("B-1", "B-1", "B-3")]
    assert live == [[], ["notice.once"], ["blocked"]]
    (company.workspace / "suppliers.csv").rename(away := tmp_path / "away")
    assert company.post("READY TO PAY: B-12") == ["blocked"]
    unknown = company.last
    away.rename(company.workspace / "suppliers.csv")
    assert company.edit(D5="Open") == ["bill.frozen_when"]

    explained = stopgo("explain", unknown.id).stdout
    assert "messages\n  The form `notice` for bill B-12 (row 4 of bills.xlsx)." in explained
    assert "bill.supplier.state is unknown: the workspace has no file `suppliers.csv`" in explained

    stopgo("receipt", unknown.run, "-o", tmp_path / "receipt.json")
    verified = stopgo("verify", tmp_path / "receipt.json", "--key", stopgo("key").stdout, "--policy", company.folder)
    assert verified.returncode == 0 and "derived again" in verified.stdout

    replayed = json_lines(stopgo("replay", "--policy", company.folder, "--workspace", ".", "--json", state))
    assert [each["rules"] for each in replayed] == [*live, [], ["bill.frozen_when"]]
    without = stopgo("replay", "--policy", company.folder, "--json", state)
    assert json_lines(without)[0]["rules"] == ["blocked"] and "--workspace" in without.stderr


def test_prove_holds_an_invariant_to_the_declared_rules(policy):
    folder = policy(forbid("never", "payment", "context.amount > 5 && context.amount < 3"), toml=ALONE, tools=TOOLS)
    changes = 'context.changed.contains("note") && context.before.status == '
    (folder / "invariants").mkdir()
    (folder / "invariants/a.cedar").write_text(
        forbid("paid", "bill.change", changes + '"Paid"') + forbid("open", "bill.change", changes + '"Open"')
    )
    done = stopgo("prove", "--policy", folder, "--json")
    found = {each["invariant"]: each for each in json_lines(done) if "invariant" in each}
    assert (found["paid"]["status"], found["paid"]["rests_on"]) == ("proved", ["bill.frozen_when"])
    assert found["open"]["status"] == "broken"
    assert "never" in done.stdout
    (folder / "tests").mkdir()
    (folder / "tests/a.toml").write_text(found["open"]["test"])
    assert "expected stop, got permit" in stopgo("test", "--policy", folder).stdout


def test_prove_follows_a_declared_total_over_several_calls(policy):
    folder = policy(
        forbid("cap", "payment", "context.today_so_far > 100 || context.amount < 0"), toml=ALONE, tools=TOOLS
    )
    sequence = '[[sequence]]\nname = "{0}"\naction = "payment"\ntotal = "amount"\nper = "day"\nat_most = {0}\n'
    (folder / "invariants").mkdir()
    (folder / "invariants/a.toml").write_text(sequence.format(100) + sequence.format(150).replace('per = "day"', ""))
    lines = json_lines(stopgo("prove", "--policy", folder, "--json"))
    assert [each["status"] for each in lines if "invariant" in each] == ["proved", "broken"]


def test_diff_knows_that_one_field_of_a_record_can_be_unknown(policy):
    """Both rules fire if the whole bill is unknown. Only the first does if its note alone is."""
    known = 'context.bill.status == "Held"'
    old = policy(forbid("r", "payment", f"{known} || (context.bill has note && !(context.bill has note))"), toml=ALONE)
    new = policy(forbid("r", "payment", known), toml=ALONE, name="new")
    printed = stopgo("diff", old, new).stdout
    assert "bill.note unknown" in printed and "\nlooser:" in printed


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [('status = "Paid"', 'status = "Done"', "looser"), ("READY TO", "FIT TO", "not proved"), ("", "", "equivalent")],
)
def test_an_edited_declaration_is_never_equivalent(company, tmp_path, old, new, status):
    folder = company.open(DECLARED).folder
    edited = shutil.copytree(folder, tmp_path / "edited")
    (edited / "stopgo.toml").write_text((folder / "stopgo.toml").read_text().replace(old, new))
    printed = stopgo("diff", folder, edited).stdout
    assert re.search(f"^{status}:", printed, re.MULTILINE)
    assert new.replace('status = "Done"', '{"status":"Done"}') in printed


def test_coverage_counts_a_declaration_and_agrees_with_check_on_unguarded_tools(policy):
    permits = '@id("some") permit (principal, action in [Action::"pay", Action::"payment"], resource);'
    folder = policy(permits, toml=ALONE + '[handbook]\nfiles = ["h.md"]', tools=TOOLS, baseline=False)
    (folder / "h.md").write_text("# Bills\n\n## 9.1 Paid bills\nA paid bill must never change.\n")
    printed = stopgo("coverage", "--policy", folder).stdout
    assert re.search(r"enforced +1", printed) and "wipe" not in printed


def test_a_warning_on_a_declaration_has_its_line(policy):
    [warning] = lint.warnings(Policy(read_source(policy(toml=ALONE, tools=TOOLS))))
    assert (warning.file, warning.line) == ("stopgo.toml", 11)
