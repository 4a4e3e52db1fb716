"""Drafts that hold declarations: what they may add, how they are merged, and what their examples must run."""

import json
import random
import tomllib

import pytest

from authoring.drafting_support import files_in
from authoring.scripted_model import scripted_model
from stopgo.authoring.draft import merging
from stopgo.authoring.draft.declarations import merged
from stopgo.authoring.draft.draft import PYTHON, RULES, TESTS, Draft, write_draft
from stopgo.authoring.draft.lifting import Lifted
from stopgo.authoring.draft.pruning import Pruner
from stopgo.authoring.draft.toml_text import as_text, with_declarations
from stopgo.authoring.draft.validation import DraftValidator
from stopgo.authoring.systems import opened
from stopgo.core.errors import StopgoError
from stopgo.handbook.index import HandbookIndex
from stopgo.policy.compiled import Policy
from stopgo.policy.folder import CONFIG
from stopgo.policy.source import read_source
from support import json_lines, schema, stopgo, write_policy

HANDBOOK = """# 1 Bills

A paid bill must never be changed. The file bills.csv is read-only.

# 2 Payments

Post each payment in #payments. READY TO PAY: [Bill] for [Amount]

# 3 Queries

Post each query in #payments. BILL QUERY: [Bill] needs a second look
"""
CHAT = """
from stopgo.messages import Channel, Chat, Sends

chat = Chat(
    Sends("post", channel="channel", text="text"),
    own="bot",
    search=lambda lookup, word: [],
    channels=lambda lookup: [Channel("c1", "payments", "public"), Channel("c2", "general", "public")],
)
"""
SETTINGS = """# Our own note.
[handbook]
files = ["../handbook.md"]   # beside the policy

[directory]
inside = ["corp.test"]
groups.finance = ["ida@else.test"]

[records.bill]  # the ledger
table = "bills.csv"
key = "Number"
fields.status = "Status"
fields.amount = { column = "Amount", type = "money" }
contract = [{ cite = "1", keep_rows = true }]

[lookups.charge]
side_effect = true
"""
BILLS = "Number,Status,Amount,Note\nB-1,Open,40,\nB-2,Paid,731,zebra\n"
FILES = f'files."bills.csv" = {json.dumps(BILLS)}\n'
FROZEN = '[[records.bill.contract]]\ncite = "1"\nfrozen_when = { status = "Paid" }\n'
EDIT = (
    f'[[test]]\nname = "%s"\n{FILES}edit = {{ file = "bills.csv", row.Number = "%s", set.Note = "x" }}\nexpect = "%s"\n'
)
EDITS = EDIT % ("paid", "B-2", "deny") + EDIT % ("open", "B-1", "permit")
NOTICE = """# From the handbook.
[forms.notice]
template = "2"
starts = "READY TO PAY"
placeholders = { Bill = "bill", Amount = "bill.amount" }
to = "#payments"
"""
QUERY = '[forms.query]\ncite = "3"\ntext = "BILL QUERY: {bill} needs a second look"\nto = "#payments"\n'
POST = f'[[test]]\nname = "%s"\n{FILES}tool = "post"\narguments = {{ channel = "%s", text = "%s" }}\nexpect = "%s"\n'


def posts(text):
    return POST % ("right", "c1", text, "permit") + POST % ("elsewhere", "c2", text, "deny")


NOTICES, QUERIES = posts("READY TO PAY: B-1 for 40"), posts("BILL QUERY: B-1 needs a second look")


def office(tmp_path, more="", rules=""):
    (tmp_path / "handbook.md").write_text(HANDBOOK)
    (tmp_path / "work").mkdir(exist_ok=True)
    (tmp_path / "work/bills.csv").write_text(BILLS)
    tools = {"post": schema(channel="string", text="string"), "charge": schema(id="string")}
    write_policy(tmp_path / "p", rules, toml=SETTINGS + more, actions=CHAT, tools=tools)
    return tmp_path / "p"


def validator_for(policy):
    source = read_source(policy)
    with opened(Policy(source), str(policy.parent / "work")) as systems:
        return DraftValidator(source, HandbookIndex.required(source), None, systems)


def problems_of(policy, settings, examples=EDITS, **more):
    checked = validator_for(policy).check(Draft("new", {CONFIG: settings, TESTS: examples, **more}))
    return "\n".join(map(str, checked.problems))


@pytest.mark.slow
def test_declarations_are_merged_once_accepted_and_the_users_text_stays(tmp_path):
    policy = office(tmp_path)
    (policy / CONFIG).chmod(0o600)
    before = (policy / CONFIG).read_text()
    folder = write_draft(tmp_path, Draft("new", {CONFIG: f"{FROZEN}\n{NOTICE}", TESTS: EDITS + NOTICES}))
    flags = ("--draft", folder, "--policy", policy, "--workspace", tmp_path / "work")
    shown = stopgo("accept", *flags)
    assert "Added to stopgo.toml" in shown.stdout, shown.stdout + shown.stderr
    assert (policy / CONFIG).read_text() == before
    assert stopgo("accept", *flags, "--yes", shown.stdout.split("Digest: ")[1].strip()).returncode == 0
    after = (policy / CONFIG).read_text()
    assert [line for line in before.splitlines() if line not in after] == [
        'contract = [{ cite = "1", keep_rows = true }]'
    ]
    assert NOTICE in after
    assert (policy / CONFIG).stat().st_mode & 0o777 == 0o600
    assert {"bill.keep_rows", "bill.frozen_when", "notice.to"} <= {rule.id for rule in read_source(policy).rules}
    assert "4 passed" in stopgo("test", "--policy", policy).stdout
    assert stopgo("check", "--policy", policy).returncode == 0


def test_a_failure_undoes_the_merge(tmp_path):
    policy, draft = office(tmp_path), Draft("new", {CONFIG: FROZEN, TESTS: EDITS})
    validator = validator_for(policy)
    pins = validator.check(draft).pins
    (policy / "tests/new.toml").mkdir(parents=True)
    before = files_in(policy)
    with pytest.raises(StopgoError, match="in the way"):
        merging.move_in(validator.source, draft, tmp_path / "none", pins)
    assert files_in(policy) == before


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ('[servers.x]\ncommand = ["x"]', "not a declaration"),
        ("[sandbox]\nread = ['/']", "not a declaration"),
        ("[lookups.post]", "not a declaration"),
        ("[records.bill]\noptional = true", "changes `records.bill.optional`"),
        ("[records.bill]\ntable = 'other.csv'", "changes `records.bill.table`"),
        ("[records.bill]\nfields.amount.empty = 0", "changes `records.bill.fields.amount.empty`"),
        ("[records.bill]\nfields.status = 'Note'", "changes `records.bill.fields.status`"),
        ("[records.bill]\ncontract = 1", "changes `records.bill.contract`"),
        ("records = 1", "changes `records`"),
        ("holds = 1", "Expected `object`"),
        ("[records.bill]\nfields.remark = 'Note'", "rules on `changed`"),
        ("[directory]\ninside = ['corp.test', 'else.test']", "changes `directory.inside`"),
        ("[directory]\nagent = ['ida@else.test']", "whom the policy's rules trust"),
        ("[directory]\ngroups.finance = ['*']", "changes `directory.groups.finance`"),
        ("[directory]\ngroups.inside = ['*']", "already has a meaning"),
        ("[forms.query]\ndays = 1", "changes `forms.query.days`"),
        ("[forms.query]\nfields.bill = 'x'", "changes `forms.query.fields`"),
        ("[records.card]\nlookup = 'charge'\nkey = 'id'", "side effect"),
        ("[actions.charge]\ntools = 'post'", "already has a tool"),
        (FROZEN + "observe = true", "takes no `observe`"),
        (FROZEN.replace('cite = "1"', ""), "needs cite"),
        (FROZEN.replace('"1"', '"9"'), "has no `9`"),
        ("[forms.notice]\ntemplate = '9'", "has no `9`"),
        ("[records.bill]\ntable = 'bills.csv'", "adds no rule"),
        ("[forms", "not valid TOML"),
    ],
)
def test_a_draft_only_tightens(tmp_path, settings, said):
    on_notes = (
        'forbid (principal, action == Action::"bill.change", resource) when { context.changed.contains("Note") };'
    )
    assert said in problems_of(office(tmp_path, QUERY, on_notes), settings)


@pytest.mark.parametrize(
    "more",
    [
        "[records.bill.fields]\nremark = 'Note'",
        "[records.bill]\ntable = 'bills.csv'\nkey = 'Number'",
        "[directory]\ninside = ['corp.test']\ngroups.clerks = ['tom@else.test']",
        "[calendar]\ndate_order = 'mdy'",
    ],
)
def test_a_draft_may_add_to_a_table_and_repeat_it(tmp_path, more):
    assert problems_of(office(tmp_path, QUERY), f"{more}\n{FROZEN}") == ""


def test_a_calendar_cannot_change_how_rules_read_dates(tmp_path):
    policy = office(tmp_path, "[records.log]\ntable = 'l.csv'\nkey = 'K'\nfields.age = { column = 'D', type = 'days' }")
    assert "read dates" in problems_of(policy, f"[calendar]\ndate_order = 'mdy'\n{FROZEN}")


def test_a_form_cannot_take_the_near_misses_of_one_that_is_in_force(tmp_path):
    loose = "[forms.loose]\ncite = '3'\ntext = 'BILL QUERY: {}'\nwording = 'free'"
    assert "could take" in problems_of(office(tmp_path, QUERY), loose, QUERIES)
    assert problems_of(office(tmp_path, QUERY), NOTICE, NOTICES) == ""


@pytest.mark.parametrize(
    ("settings", "examples", "said"),
    [
        (f"{FROZEN}{QUERY}", EDITS, "stopgo.toml:4: No example ran `forms.query`"),
        (f"{FROZEN}[records.copy]\ntable = 'bills.csv'\nkey = 'Number'", EDITS, "No example ran `records.copy`"),
        (FROZEN, EDIT % ("open", "B-1", "permit"), "stopgo.toml:1: No example is stopped by `bill.frozen_when`"),
        (QUERY, POST % ("x", "c2", "BILL QUERY: B-1", "deny") + POST % ("y", "c1", "Hi", "permit"), "gets past"),
        (QUERY.replace('"#payments"', '["#payments", "#payment"]'), QUERIES, "stopgo.toml:4: There is no channel"),
        (f"{FROZEN}[records.bill.fields]\nnote = 'Notes'", EDITS, "`bills.csv` has no column `Notes`"),
    ],
)
def test_what_never_ran_or_matches_nothing_fails(tmp_path, settings, examples, said):
    assert said in problems_of(office(tmp_path), settings, examples)


ROUTE = """
from stopgo import Row, action, route, unmatched
from stopgo.messages import Message, on_message

@action
class Noted:
    note: str

@action
class Finish:
    unposted: set[str] = unmatched("Noted", "post", by={"note": "text"})

@route(rows="bills.csv", key="Number")
def noted(row: Row) -> Noted:
    return Noted("seen")
"""
DUTY = '@id("post") @cite("2") @advice("Post it.")\nforbid (principal, action == Action::"Finish", resource)\n'
DUTY += "unless { context.unposted.isEmpty() };"
DUTIES = f"""{FILES}
[[test]]
name = "open"
earlier = [{{ %s, result = "done" }}]
duties = ["post"]
[[test]]
name = "none"
duties = []
"""


@pytest.mark.slow
def test_a_route_must_run_and_its_file_must_exist(tmp_path, sandbox):
    validator = validator_for(office(tmp_path))
    edit = 'edit = { file = "bills.csv", row.Number = "B-1", set.Note = "x" }'
    files = {RULES: DUTY, PYTHON: ROUTE, TESTS: DUTIES % edit}
    assert validator.check(Draft("new", files)).problems == []
    files |= {PYTHON: ROUTE.replace("bills.csv", "bill.csv"), TESTS: DUTIES % 'action = "Noted", facts.note = "a"'}
    idle, unbound = map(str, validator.check(Draft("new", files)).problems)
    assert "actions.py:13: The route `noted` gave nothing" in idle
    assert "Did you mean `bills.csv`" in unbound


LIMITED = '[recipients."#payments"]\ncite = "2"\nforms = ["notice", "query"]\n'
STRAY = POST % ("stray", "c1", "Hello", "deny") + 'rules = ["#payments.only"]\n'


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        (QUERY.replace("{bill}", "{bill.nothing}"), "nothing"),
        (QUERY.replace('"#payments"', '["#payments", "#payment"]'), "no channel"),
        (QUERY.replace("second look", "closer look today"), "honest example"),
    ],
)
@pytest.mark.slow
def test_one_bad_form_is_left_out_with_the_limit_that_needs_it(tmp_path, query, cause):
    lifted = Lifted(f"{FROZEN}\n{NOTICE}\n{query}\n{LIMITED}", EDITS + NOTICES + QUERIES + STRAY)
    pruner = Pruner(validator_for(office(tmp_path)), "lifted", lifted)
    checked = pruner.passing()
    assert (checked.problems, checked.examples) == ([], 4)
    assert [part.name for part in pruner.parts] == ["records.bill.contract", "forms.notice"]
    causes = {part.name: why for part, why in pruner.left_out}
    assert cause in causes["forms.query"]
    assert "`query`" in causes["recipients.#payments"]


def test_only_the_named_sections_are_kept(tmp_path):
    validator = validator_for(office(tmp_path))
    pruner = Pruner(validator, "lifted", Lifted(f"{FROZEN}\n{NOTICE}\n{QUERY}", EDITS + NOTICES + QUERIES))
    pruner.keep_only(validator.handbook_index.find("3"))
    assert pruner.passing().examples == 2
    assert ([part.name for part in pruner.parts], pruner.left_out) == (["forms.query"], [])


@pytest.mark.slow
def test_a_model_drafts_a_section_in_one_request_and_sees_no_cell(tmp_path):
    policy = office(tmp_path)
    with scripted_model(f"```toml stopgo.toml\n{FROZEN}```\n```toml tests.toml\n{EDITS}```") as server:
        done = stopgo("draft", "1", "--policy", policy, "--workspace", tmp_path / "work", "--json", *server.flags())
    assert [line["draft"] for line in json_lines(done)] == ["1"]
    assert (policy / "drafts/1/stopgo.toml").read_text() == FROZEN
    [request] = server.requests
    sent = json.loads(request["messages"][-1]["content"])
    assert [each["wanted"] for each in sent["section"]] == [True, True]
    assert "Note" in str(sent["survey"])
    assert not any(cell in str(request) for cell in ("zebra", "B-2"))


LAYOUTS = (
    '[records.a]\nkey = "K" # one\nfields.x = "X"\ncontract = [\n  { keep_rows = true }, # two\n]\n',
    '[records.a]\nkey = "K" # one\nfields = { x = "X" } # two\n',
    '[records.a]\nkey = "K" # one\n[records.a.fields]\nx = "X"\n[[records.a.contract]]\nkeep_rows = true # two\n',
    '[records]\na = { key = "K", fields = { x = "X" } } # one # two\n',
    '[records.a] # one\nkey = "K"\n[brake]\nmax_calls = 1\n[records.a.fields] # two\nx = "X"\n',
)
OTHERS = ("[review]\nwait = 0\n", '[records.z]\nkey = "Z"\n', "[directory]\ngroups.g = []\n", "[forms.f]\ntext = 'a'\n")


@pytest.mark.parametrize("seed", range(5))
def test_any_layout_takes_any_addition_and_keeps_its_comments(seed):
    chance = random.Random(seed)
    for layout in LAYOUTS * 4:
        tables = [layout, *chance.sample(OTHERS, chance.randint(0, 4))]
        text = "\n".join(chance.sample(tables, len(tables))).replace("\n", chance.choice(["\n", "\r\n"]))
        odd = "".join(chance.choices("a \"'\\\n#[]=.\u00e9", k=8))
        additions = [
            {"records": {"a": {"contract": [{"allowed": {"x": [odd]}}]}}},
            {"records": {"a": {"fields": {"y": {"column": odd}}}}},
            {"records": {"b": {"key": odd, "contract": [{"read_only": True}]}}},
            {"directory": {"groups": {"h": [odd]}}},
            {"recipients": {odd: {"forms": []}}},
        ]
        added = {}
        for each in chance.sample(additions, chance.randint(1, 5)):
            added = merged(added, each)
        result = with_declarations(text, as_text(added))
        assert tomllib.loads(result) == merged(tomllib.loads(text), added)
        assert "# one" in result and "# two" in result


TEMPLATE = """
# 4 Reminders

Post this in #payments:

BILL REMINDER: [Bill number] is overdue.

Please settle it by [Date] at the latest.
"""


@pytest.mark.slow
def test_a_workspace_is_lifted_into_one_draft_that_binds_once_accepted(tmp_path):
    policy = office(tmp_path)
    (tmp_path / "handbook.md").write_text(HANDBOOK + TEMPLATE)
    assert stopgo("accept", "--policy", policy, "--clauses").returncode == 0
    flags = ("--policy", policy, "--workspace", tmp_path / "work", "--json")
    [first] = json_lines(stopgo("draft", "1", *flags))
    assert [each["declaration"] for each in first["lifted"]] == ["records.bill.contract"]
    assert "already there" in stopgo("draft", *flags).stderr
    for name in ("lifted", "lifted-2"):
        [shown] = json_lines(stopgo("accept", "--draft", name, *flags))
        assert stopgo("accept", "--draft", name, *flags, "--yes", shown["digest"]).returncode == 0
        [again] = json_lines(stopgo("draft", *flags))
    assert again["draft"] is None
    assert {"bill.read_only", "bill_reminder.to"} <= {rule.id for rule in read_source(policy).rules}
    assert [stopgo(command, "--policy", policy).returncode for command in ("check", "test")] == [0, 0]


def test_a_template_of_several_clauses_is_pinned(tmp_path):
    validator = validator_for(office(tmp_path))
    first, last = (each.id for each in validator.handbook_index.find("2"))
    form = NOTICE.replace('"2"', f'"{first}; ...; {last}"')
    checked = validator.check(Draft("new", {CONFIG: form, TESTS: NOTICES}))
    assert checked.problems == []
    assert checked.pins.keys() == {first, last}
