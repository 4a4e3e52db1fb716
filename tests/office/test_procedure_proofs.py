"""What `prove`, `diff`, `check` and layers make of procedures."""

import shutil

import pytest

from stopgo import PolicyError
from stopgo.authoring.diff.comparison import compare, load
from stopgo.authoring.proofs.findings import Inspection
from stopgo.authoring.proofs.terms import Terms
from stopgo.policy.compiled import Policy
from stopgo.policy.lint import warnings
from stopgo.policy.source import read_source
from support import json_lines, stopgo

DECLARED = """
[records.entry]
table = "log.csv"
key = "Id"
optional = true
fields.bill = { column = "Bill", record = "bill" }

[forms.notice]
text = "ON HOLD: {bill} since {reason}"
to = "#payments"

[forms.thanks]
text = "Thank you for settling {bill} so soon"

[actions.payment]
tools = "pay"
fields.bill = { path = "bill", record = "bill" }
"""
HELD = 'context.bill.status == "On Hold"'
PAID = 'context.bill.status == "Paid"'
OPEN = 'context.bill.status == "Open"'
LARGE = 'context.bill.amount.greaterThan(decimal("500.0"))'
ON_CHANGE = """{ action = "bill.change", when = 'context.after.status == "On Hold"' }"""
POST = 'steps.post = { form = "notice" }'
PAY = f"steps.pay = {{ state = '{PAID}' }}"


def procedure(*steps, start=ON_CHANGE):
    return "\n".join([DECLARED, "[procedures.hold]", 'record = "bill"', f"start = {start}", *steps, ""])


def forbid(action, when="true", notes=""):
    return f'@id("ban") {notes} forbid (principal, action == Action::"{action}", resource) when {{ {when} }};'


def contract(line, kind="bill"):
    return f"[[records.{kind}.contract]]\n{line}"


def findings(company, toml, rules=""):
    company.open(toml, rules)
    found = Inspection(Terms(30), Policy(read_source(company.folder))).findings()
    company.found = [each for each in found if each.subject.startswith("hold")]
    return [(each.kind, each.subject, *each.rules) for each in company.found]


def after(name, other, more=""):
    return f'steps.{name} = {{ file = "{name}.txt", after = "{other}"{more} }}'


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        (procedure(after("a", "b"), after("b", "a"), after("c", "a")), ("hold.a", "hold.a", "hold.b")),
        (procedure(after("a", "a")), ("hold.a", "hold.a")),
        (procedure(f"steps.a = {{ state = '{PAID} && {OPEN}' }}"), ("hold.a",)),
        (procedure(PAY, f"steps.a = {{ state = '{OPEN}', after = 'pay' }}"), ("hold.a", "hold.a", "hold.pay")),
        (procedure(PAY, f"steps.a = {{ state = '{OPEN}', when = '{LARGE}' }}"), ("hold.pay", "hold.pay", "hold.a")),
        (procedure(f"unless = '{LARGE}'", f"steps.a = {{ file = 'a', when = '{LARGE}' }}"), ("hold.a",)),
    ],
    ids=["circle", "itself", "state", "two states", "two states at times", "never applies"],
)
def test_a_procedure_that_can_never_be_completed_is_found(company, toml, expected):
    assert findings(company, toml) == [("impossible-procedure", *expected)]


def test_a_start_that_never_holds_is_found_and_leaves_its_steps_unchecked(company):
    found = findings(company, procedure(POST, start=f"{{ state = '{PAID} && {OPEN}' }}"))
    assert found == [("impossible-procedure", "hold.start"), ("unchecked-step", "hold.post")]


ONLY_THANKS = '[recipients."#payments"]\nforms = ["thanks"]'
FROZEN = contract('frozen_when = { status = "On Hold" }')


@pytest.mark.parametrize(
    ("toml", "rules", "expected"),
    [
        (procedure(POST), forbid("notice", HELD), "ban"),
        (procedure(POST, 'steps.log = { row = "entry" }'), forbid("bill.mention", HELD), "ban"),
        (procedure(POST, start=f"{{ state = '{HELD}' }}"), forbid("notice", HELD), "ban"),
        (procedure(f"steps.post = {{ form = 'notice', when = '{LARGE}' }}"), forbid("notice", LARGE), "ban"),
        (procedure(PAY, "steps.post = { form = 'notice', after = 'pay' }"), forbid("notice", PAID), "ban"),
        (procedure(POST, ONLY_THANKS), "", "#payments.only"),
        (procedure("steps.post = { to = '#payments', says = 'urgent' }", ONLY_THANKS), "", "#payments.only"),
        (procedure("steps.post = { form = 'notice', to = '#general' }"), "", "notice.to"),
        (procedure(PAY, FROZEN), "", "bill.frozen_when"),
        (procedure(PAY, contract('writable = ["note"]')), "", "bill.writable"),
        (procedure(PAY, contract('allowed = { status = ["Open", "On Hold"] }')), "", "bill.allowed"),
        (procedure(PAY, contract('transitions = { status = { Open = ["Paid"] } }')), "", "bill.transitions"),
        (procedure('steps.log = { row = "entry" }', contract("read_only = true", "entry")), "", "entry.read_only"),
        (procedure('steps.log = { row = "entry" }'), forbid("entry.add", HELD.replace("bill", "after.bill")), "ban"),
        (procedure('steps.tell = { call = "dm" }'), forbid("dm"), "ban"),
        (procedure('steps.pay = { call = "pay" }'), forbid("payment", HELD), "ban"),
        (procedure('steps.a = { file = "x/{bill}.pdf" }'), forbid("WriteFile", 'context.name like "*.pdf"'), "ban"),
    ],
    ids=range(17),
)
@pytest.mark.slow
def test_a_step_that_is_always_denied_is_found_with_the_rule(company, toml, rules, expected):
    assert [(kind, *rules) for kind, _, *rules in findings(company, toml, rules)] == [("forbidden-step", expected)]


@pytest.mark.parametrize(
    ("toml", "rules"),
    [
        (procedure(after("a", "b", f", when = '{LARGE}'"), after("b", "a", f", unless = '{LARGE}'")), ""),
        (procedure(PAY, f"steps.a = {{ state = '{OPEN}', unless = '{PAID}' }}"), ""),
        (procedure(POST), forbid("notice", PAID)),
        (procedure(POST), forbid("notice", LARGE)),
        (procedure(POST), forbid("notice", HELD, "@observe")),
        (procedure(POST, PAY), forbid("notice", HELD)),
        (procedure(POST, 'steps.pay = { call = "pay" }'), forbid("notice", HELD)),
        (procedure(POST, start=f"{{ action = 'payment', when = '{HELD}' }}"), forbid("notice", HELD)),
        (procedure(POST, start=f"[{ON_CHANGE}, {{ state = '{OPEN}' }}]"), forbid("notice", HELD)),
        (procedure("steps.post = { form = ['notice', 'thanks'] }"), forbid("notice", HELD)),
        (procedure("steps.post = { to = '#payments', says = 'thank you' }", ONLY_THANKS), ""),
        (procedure("exit = false", PAY, "steps.post = { form = 'notice', after = 'pay' }"), ""),
        (procedure("exit = false", "steps.log = { row = 'entry' }", POST.replace(" }", ", after = 'log' }")), ""),
        (procedure(PAY, FROZEN + '\nbut = ["status"]'), ""),
        (procedure(PAY, contract('transitions = { status = { "On Hold" = ["Open"], Open = ["Paid"] } }')), ""),
        (procedure('steps.log = { row = "entry" }', contract("append_only = true", "entry")), ""),
        (procedure('steps.tell = { call = ["dm", "post"] }'), forbid("dm")),
        (procedure('steps.a = { file = "x/{bill}.txt" }'), forbid("WriteFile", 'context.name like "*.pdf"')),
    ],
    ids=range(18),
)
@pytest.mark.slow
def test_a_sound_procedure_has_no_finding(company, toml, rules):
    assert findings(company, toml, rules) == []


UNCHECKED = "steps.a = { state = 'context.bill.exists' }"


def test_a_step_that_cannot_be_judged_is_named(company):
    assert findings(company, procedure(UNCHECKED, POST)) == [("unchecked-step", "hold.a")]
    assert "cannot tell which actions take it" in company.found[0].text


@pytest.mark.slow
def test_prove_prints_an_unchecked_step_and_still_passes(company):
    done = stopgo("prove", "--policy", company.open(procedure(UNCHECKED)).folder, "--strict")
    assert done.returncode == 0 and "`hold.a` was not checked against the rules" in done.stdout


def test_a_state_that_no_rule_touches_counts_as_checked(company):
    assert findings(company, procedure(PAY, start=f"{{ state = '{HELD}' }}")) == []


def test_a_step_that_always_needs_a_person_is_called_deferred(company):
    assert findings(company, procedure(POST), forbid("notice", HELD, "@defer")) == [
        ("deferred-step", "hold.post", "ban")
    ]


def test_a_step_with_no_exit_is_found_if_some_record_cannot_take_it(company):
    found = findings(company, procedure("exit = false", POST), forbid("notice", LARGE))
    assert found == [("sometimes-forbidden", "hold.post", "ban")]
    bill = company.found[0].call.values["bill"]
    assert bill["status"] == "On Hold" and bill["amount"] > 500


@pytest.mark.slow
def test_prove_prints_the_line_of_a_step_that_the_gate_really_denies(company):
    company.open(procedure(POST), forbid("notice", HELD)).edit(D3="On Hold")
    assert company.post("ON HOLD: B-1 since it is torn") == ["ban"]
    line = (company.folder / "stopgo.toml").read_text().splitlines().index(POST) + 1
    done = stopgo("prove", "--policy", company.folder, "--strict")
    assert done.returncode == 1
    assert f"stopgo.toml:{line}: `hold.post` is denied whenever it is owed, by `ban`" in done.stdout
    (found,) = json_lines(stopgo("prove", "--policy", company.folder, "--json"))
    assert (found["finding"], found["line"], found["rules"]) == ("forbidden-step", line, ["ban"])


WHOLE = procedure(POST, "steps.log = { row = 'entry', within = 2, exit = false }")


def status_of(company, tmp_path, old, new):
    shutil.copytree(company.open(*old).folder, tmp_path / "old")
    versions = [load(str(each), None, [], tmp_path) for each in (tmp_path / "old", company.open(*new).folder)]
    return compare(*versions, Terms(30)).status


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        (POST, "", "looser"),
        (POST, f"{POST}\nunless = '{LARGE}'", "looser"),
        (", exit = false", "", "looser"),
        ("within = 2", "within = 9", "not proved"),
        ('"On Hold"', '"Held"', "not proved"),
        (POST, f"{POST}\nqueue = 'other'", "not proved"),
        (POST, f"{POST} # As the handbook says.", "equivalent"),
    ],
    ids=["step", "unless", "exit", "within", "start", "queue", "comment"],
)
@pytest.mark.slow
def test_diff_sees_each_way_to_weaken_a_procedure(company, tmp_path, old, new, status):
    assert status_of(company, tmp_path, [WHOLE], [WHOLE.replace(old, new)]) == status


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [("@no_exit", "", "looser"), ("", "@no_exit", "tighter"), ("", '@hand_to("finance")', "not proved")],
)
def test_diff_sees_the_exit_of_a_duty_in_cedar(company, tmp_path, old, new, status):
    versions = (["[reviewers.finance]", forbid("Finish", 'context.tests == "failed"', each)] for each in (old, new))
    assert status_of(company, tmp_path, *versions) == status


def test_check_passes_a_sound_procedure_and_warns_of_a_start_that_never_holds(company):
    def warned(toml):
        found = warnings(Policy(read_source(company.open(toml).folder)))
        return [each.message for each in found if "hold" in each.message or "Finish" in each.message]

    assert warned(WHOLE + PAY) == []
    (message,) = warned(procedure(POST, start=f"{{ state = '{PAID} && {OPEN}' }}"))
    assert "`hold.start` is never true" in message


def layer_over(company, tmp_path, layer):
    company.records = 'queues = ["hold"]\n' + company.records
    company.open(WHOLE)
    team = tmp_path / "team"
    team.mkdir()
    (team / "handbook.md").write_text("# Handbook\n\n## 1 Holds\n\nPost each hold.\n")
    (team / "stopgo.toml").write_text(f'extends = ["../policy"]\nhandbook.files = ["handbook.md"]\n{layer}\n')
    return Policy(read_source(team))


NEW_STEP = "procedures.hold.steps.thank = { form = 'thanks', after = 'post', within = 3 }"


@pytest.mark.parametrize(
    "layer",
    [
        f"procedures.hold.unless = '{LARGE}'",
        "procedures.hold.steps.post.within = 9",
        "procedures.hold.steps.log.exit = true",
        "procedures.hold.queue = 'other'",
        "procedures.hold.observe = true",
        "drop = ['procedures.hold.steps.post']",
        "queues = []",
        f"{NEW_STEP}\nprocedures.hold.steps.post.unless = '{LARGE}'",
        "procedures.hold.steps.thank = { form = 'thanks' }\nprocedures.hold.steps.post.after = 'thank'",
        "procedures.hold.steps.post = { form = ['notice', 'thanks'] }",
    ],
)
def test_a_layer_cannot_weaken_the_procedure_of_its_base(company, tmp_path, layer):
    with pytest.raises(PolicyError, match="does not allow it"):
        layer_over(company, tmp_path, layer)


def test_a_layer_may_give_a_step_another_cite(company, tmp_path):
    assert layer_over(company, tmp_path, "procedures.hold.steps.post.cite = '1'").rule_by_id["hold.post"].cite == "1"


def test_a_layer_may_add_a_step_and_leaves_the_others_as_they_were(company, tmp_path):
    policy = layer_over(company, tmp_path, NEW_STEP)
    steps = dict(policy.config.procedures["hold"].steps)
    assert steps.pop("thank").within == 3 and "hold.thank" in policy.rule_by_id
    assert steps == read_source(company.folder).config.procedures["hold"].steps


@pytest.mark.slow
def test_enforce_makes_an_observed_procedure_bind_and_coverage_follows(company):
    company.records += '[handbook]\nfiles = ["../handbook.md"]\n'
    (company.folder.parent / "handbook.md").write_text("# Handbook\n\n1.1 Each hold must be posted.\n")
    company.open(procedure("observe = true", 'cite = "1.1"', POST, after("file", "post")))

    def rung():
        lines = json_lines(stopgo("coverage", "--policy", company.folder, "--json"))
        return next(line["rung"] for line in lines if "hold.post" in str(line))

    assert rung() != "enforced"
    assert stopgo("enforce", "hold", "--policy", company.folder).returncode == 0
    assert not any(rule.observed for rule in read_source(company.folder).rules) and rung() == "enforced"
