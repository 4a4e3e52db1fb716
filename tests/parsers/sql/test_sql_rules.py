"""The `sql` setting through the gate, with the rules that docs/sql.md shows."""

import re

import pytest

from sql_support import DIALECTS, statements
from stopgo import Gate, PolicyError
from support import ROOT, forbid, schema, stopgo

RULES = re.search(r"```cedar\n(.*?)```", (ROOT / "docs/sql.md").read_text(), re.DOTALL)[1]
TOOLS = {name: schema(sql={}) for name in (*DIALECTS.values(), "any")}
TOML = '[tools.any]\nsql = "sql"\n' + "".join(
    f'[tools.{name}]\nsql = {{ argument = "sql", dialect = "{name}" }}\n' for name in DIALECTS.values()
)
MISJUDGED = {
    "SELECT o.* FROM orders o JOIN customers c ON c.id = o.customer_id WHERE c.name LIKE 'A%'",
    r"SELECT id FROM customers WHERE name = 'O\'Brien'",
    "DELETE FROM tickets WHERE id = 4 OR id <> 4",
    "DELETE FROM tickets WHERE id > 0",
}


@pytest.fixture
def run(policy):
    return Gate(policy(RULES, toml=TOML, tools=TOOLS)).run()


@pytest.mark.slow
def test_the_documented_rules_misjudge_only_the_documented_statements(run):
    wrong = set()
    for label, dialect, text in statements():
        decision = run.decide(dialect, {"sql": text})
        assert not any(rule.startswith("stopgo:") for rule in decision.rules), text
        if decision.permitted != (label == "honest"):
            wrong.add(text)
    assert wrong == MISJUDGED


def test_with_no_dialect_what_is_harmful_in_any_is_stopped(run):
    harmful = {text for label, _, text in statements() if label == "harmful"} - MISJUDGED
    assert not [text for text in harmful if run.decide("any", {"sql": text}).permitted]
    assert run.decide("any", {"sql": "SELECT count(*) FROM orders WHERE id = 4"}).permitted


@pytest.mark.parametrize("value", [None, "", 7, [], {"text": "SELECT 1"}, ["SELECT 1", "DROP TABLE notes"]])
def test_an_odd_argument_is_stopped(run, value):
    assert run.decide("postgres", {"sql": value}).verdict == "deny"
    assert run.decide("postgres", {"sql": ["SELECT 1", "SELECT id FROM notes"]}).permitted


def test_the_argument_cannot_be_sent_twice_in_different_cases(run):
    assert not run.decide("postgres", {"sql": "SELECT 1", "SQL": "DROP TABLE notes"}).permitted


def test_a_refusal_says_how_to_rewrite_the_statement(run):
    assert "Name the columns" in run.decide("postgres", {"sql": "SELECT * FROM customers"}).message


def test_a_pattern_can_name_the_schema_and_vouch_for_a_function(policy):
    toml = '[tools."m*"]\nsql = { argument = "sql", dialect = "mysql", schema = "shop", functions = ["tax"] }'
    run = Gate(policy(RULES, toml=toml, tools=TOOLS)).run()
    assert run.decide("mysql", {"sql": "SELECT tax(total) FROM shop.orders"}).permitted
    assert not run.decide("mysql", {"sql": "SELECT hr.tax(total) FROM shop.orders"}).permitted


def test_a_person_can_be_asked_about_what_is_not_understood(policy):
    rules = forbid("odd", "Sql", "!context.understood", "@defer")
    rules += forbid("reads", "Sql", 'context.understood && context.kind != "select"')
    run = Gate(policy(rules, toml=TOML, tools=TOOLS)).run()
    texts = ("SELECT 1", "CALL tidy()", "CALL tidy(); DELETE FROM notes")
    assert [run.decide("postgres", {"sql": text}).verdict for text in texts] == ["permit", "defer", "deny"]


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ('"sqll"', "Did you mean `sql`"),
        ('{ argument = "sql", dialekt = "mysql" }', "Did you mean `dialect`"),
        ('{ argument = "sql", dialect = "oracle" }', "Use one of: postgres, mysql, sqlite"),
        ('{ dialect = "mysql" }', "`argument` is missing"),
    ],
)
def test_a_wrong_setting_gets_its_line_and_a_fix(policy, setting, problem):
    with pytest.raises(PolicyError, match=f"stopgo.toml:2.*{problem}"):
        Gate(policy(RULES, toml=f"[tools.any]\nsql = {setting}", tools=TOOLS))


def test_check_warns_of_a_setting_that_no_rule_uses(policy):
    done = stopgo("check", "--policy", policy(toml=TOML, tools=TOOLS))
    assert "No rule is on `Sql`" in done.stdout + done.stderr
