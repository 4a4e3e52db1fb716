"""A policy that could fail open does not load, and the message says where and how to fix it."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopgo import PolicyError
from stopgo.policy import lint
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.compiled import Policy
from stopgo.policy.source import read_source
from support import BASELINE, forbid, schema

TOOLS = {
    "refund": schema(
        ["amount"],
        amount="number",
        days="integer",
        to="string",
        kind={"enum": ["cash", "voucher"]},
        items={"type": "array", "items": {"type": "string"}},
        extra="object",
    ),
    "ping": schema(),
}
ROLES = '[principals.ada]\nroles = ["support"]'
REFUND = 'forbid (principal, action == Action::"refund", resource)'


def load(folder):
    return Policy(read_source(folder))


def problem_of(folder):
    with pytest.raises(PolicyError) as raised:
        load(folder)
    return str(raised.value)


@pytest.mark.parametrize(
    ("condition", "fix"),
    [
        ("context.input.amount > 500", 'with `context.input.amount.greaterThan(decimal("500.0"))`'),
        ("500 >= context.input.amount", 'with `context.input.amount.lessThanOrEqual(decimal("500.0"))`'),
        ("context.input.amount == 5", 'with `context.input.amount == decimal("5.0")`'),
        ("context.input.amount < 9.99", 'Write `context.input.amount.lessThan(decimal("9.99"))`'),
        ('context.input.amount.lessThan(decimal("5"))', 'write `decimal("5.0")`'),
        ('context.input.days.greaterThan(decimal("30.0"))', "with `context.input.days > 30`"),
        ("context.input.ammount == 1", "Did you mean `amount`?"),
        ("context.input has ammount && true", "Did you mean `amount`?"),
        ("!(context.input has days) && context.input.to > 3", "`input.to` is a string"),
        ("context.days > 3", "write `context.input.days`"),
        ('context.input.kind == "cahs"', "Did you mean `cash`?"),
        ('["cash", "vouchers"].contains(context.input.kind)', "Did you mean `voucher`?"),
        ("context.input.items.size() > 2", "context.length"),
        ("context.input.items.length > 2", "`context.length.items`"),
        ('context.task.customer == "a"', "[task]"),
        ("context.input.to == null", "test it with `has`"),
        ("context.input.if == 1", 'Write `["if"]`'),
        ("context.input.days = 3", "Compare with `==`"),
        ("context.input.days > 3 and true", "Write `&&`"),
        ('principal in Role::"suport"', "Did you mean `support`?"),
        ('principal == Principal::"adda"', "Did you mean `ada`?"),
        ('principal == User::"ada"', "no entity type `User`"),
        ('resource == Server::"billing"', "not a server"),
        ("(if true then context.input else context.input) has amout", "`has` works on `context`"),
        ("context.input.extra.__entity == 1", "reserves"),
        ("(" * 1000 + "true" + ")" * 1000, "nested"),
        (" && ".join(["true"] * 5000), "operators"),
        ("context" + ".a" * 5000, "nested"),
    ],
    ids=lambda value: value[:45],
)
def test_a_bad_condition_is_placed_and_given_a_fix(policy, condition, fix):
    message = problem_of(policy(f'// first\n@id("r")\n{REFUND}\nwhen {{ {condition} }};', tools=TOOLS, toml=ROLES))
    assert message.startswith("rules/main.cedar:4: ")
    assert fix in message


@pytest.mark.parametrize(
    ("rule", "fix"),
    [
        ('forbid (principal, action == Action::"refnud", resource);', "Did you mean `refund`?"),
        ("forbid (principal, action in [], resource);", "never fire"),
        ('forbid (principal == Role::"support", action, resource);', 'principal in Role::"support"'),
        ("forbid (principal is Role, action, resource);", "never fire"),
        ("forbid (principal == ?principal, action, resource);", "template"),
        ("forbid (principal, action, resource) when { context.input.days > 3 };", "has days"),
        (f"@defr {REFUND};", "Did you mean `defer`?"),
        (f'@observe("false") {REFUND};', "takes no value"),
        ("@defer permit (principal, action, resource);", "for forbid rules"),
        ("@observe permit (principal, action, resource);", "for forbid rules"),
        (f'@id("stopgo:mine") {REFUND};', "does not start with"),
        (f'@id("baseline") {REFUND};', "also has the id"),
        (REFUND, "End the rule before it with `;`"),
    ],
)
def test_a_bad_rule_is_refused(policy, rule, fix):
    assert fix in problem_of(policy(rule, tools=TOOLS, toml=ROLES))


def test_the_suggested_replacement_loads(policy):
    message = problem_of(policy(forbid("r", "refund", "context.input.amount > 500"), tools=TOOLS))
    assert load(policy(forbid("r", "refund", message.split("`")[3]), tools=TOOLS)).typed


def test_a_rule_at_the_limits_is_evaluated_even_when_a_fact_is_missing(policy):
    from stopgo import Gate

    long = " || ".join(f"context.input.days == {n}" for n in range(195))
    deep = "(true && " * 45 + "context.input.days == 1" + ")" * 45
    run = Gate(policy(forbid("long", "refund", long) + forbid("deep", "refund", deep), tools=TOOLS)).run()
    assert run.decide("refund", {"amount": 1}).rules == ["deep", "long"]
    assert run.decide("refund", {"amount": 1, "days": 999}).permitted


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        ("\n[brake]\nmax_cals = 3", "stopgo.toml:3: `max_cals` is not a setting. Did you mean `max_calls`?"),
        ("[brake]\nmax_calls = 0", "stopgo.toml:2:"),
        (
            '\ntimezone = "Europe/Olso"',
            "stopgo.toml:2: `Europe/Olso` is not an IANA time zone. Did you mean `Europe/Oslo`?",
        ),
        ("\n\n[lookups.pnig]", "stopgo.toml:3: There is no tool `pnig`. Did you mean `ping`?"),
        ('[tools."pay*"]', "There is no tool `pay*`"),
        ('[tools.ping]\nfailure = { text = "(" }', "stopgo.toml:2:"),
        ('[brake]\ntimezone = "UTC"', "Move it above"),
        ("[servers.a]", "either `command`"),
        ('[servers.a__b]\ncommand = ["x"]', "cannot start a tool's name"),
        ("x = ", "stopgo.toml:1: This is not valid TOML"),
    ],
)
def test_a_bad_setting_is_placed(policy, toml, expected):
    assert expected in problem_of(policy(toml=toml, tools=TOOLS))


ACTION = "@action\nclass Pay:\n    amount: Decimal\n"


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        ("x = 1\nundefined", "actions.py:3: NameError"),
        ("def broken(:", "actions.py:2: SyntaxError"),
        ("raise SystemExit", "actions.py:2: SystemExit"),
        ("@action\nclass Pay:\n    details: dict", "has no Cedar type"),
        ("@action\nclass Pay:\n    now: int", "another name"),
        ("@action\nclass refund:\n    x: int", "A tool is also named"),
        (ACTION + ACTION, "Two actions are named"),
        (ACTION + "    spent: Decimal = running_total('amout')", "Did you mean `amount`?"),
        (ACTION + "    spent: int = running_total('amount')", "must be an int for a count"),
        (ACTION + "@route('refund')\ndef pay(amount): ...", "actions.py:5: The route `pay` must say which actions"),
        (ACTION + "@route('refnd')\ndef pay(amount) -> Pay: ...", "Did you mean `refund`?"),
        (ACTION + "@route('refund')\ndef pay(amout) -> Pay: ...", "has no argument `amout`"),
        (ACTION + "@route('refund', matching={'too': 'x'})\ndef pay() -> Pay: ...", "has no argument `too`"),
        (ACTION + "@route('refund', to='x')\ndef pay() -> Pay: ...", "matching="),
        (ACTION + "@route('refund')\nasync def pay() -> Pay: ...", "is async"),
        (ACTION + "@route\ndef pay() -> Pay: ...", "needs the name of a tool"),
        ("@success_test('refnd')\ndef fine(result): ...", "There is no tool"),
    ],
)
def test_bad_python_is_placed(policy, actions, expected):
    assert expected in problem_of(policy(actions=actions, tools=TOOLS))


def test_actions_may_be_a_package_and_a_reused_name_hides_no_route(policy):
    folder = policy(tools=TOOLS)
    (folder / "actions").mkdir()
    (folder / "actions/kinds.py").write_text("from stopgo import action\n@action\nclass Pay:\n    n: int")
    route = "@route('{}')\ndef pay() -> Pay: ...\n"
    (folder / "actions/routes.py").write_text(
        "from stopgo import route\nfrom .kinds import Pay\n" + route.format("refund") + route.format("ping")
    )
    loaded = load(folder)
    assert loaded.routes_for("refund") and loaded.routes_for("ping")
    assert not list(folder.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("condition", "warning"),
    [
        ("context.input has days && context.input.days > 30", "slips past"),
        ('context.input.to like "*@example.com"', "addresses()"),
        ("context.input.extra has urgent", "spelling is unchecked"),
        ("context.input.days > 30", None),
        ("!(context.input has days) || context.input.days > 30", None),
        ('context.input has amount && context.input.amount == decimal("1.0")', None),
        ("context.input has days", None),
    ],
)
def test_check_warns_of_a_condition_that_a_call_can_slip_past(policy, condition, warning):
    found = lint.warnings(load(policy(forbid("r", "refund", condition), tools=TOOLS)))
    assert [warning in problem.message for problem in found] == [True] * bool(warning)


def test_an_observed_rule_leaves_its_tool_unguarded(policy):
    rules = forbid("r", "refund", "true", "@observe") + forbid("p", "ping", "true")
    assert lint.unguarded(load(policy(rules, tools=TOOLS))) == ["refund"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_load(policy, encoding):
    folder = policy(tools=TOOLS)
    (folder / "rules/main.cedar").write_bytes(f'// a;b\r\n@advice("é; //")\r\n{REFUND};\r\n{BASELINE}'.encode(encoding))
    (folder / "stopgo.toml").write_bytes('timezone = "UTC"\r\n'.encode(encoding))
    assert [(rule.line, rule.advice) for rule in load(folder).source.rules] == [(2, "é; //"), (4, None)]


pieces = [*'(){}[];@."\\\n', "permit", "forbid", "when", "//", "context", "has", "1.5", "?principal", BASELINE, REFUND]


@given(st.lists(st.sampled_from(pieces), max_size=12).map(" ".join))
def test_any_text_is_split_as_cedar_splits_it(text):
    import cedarpy

    rules, problems = parse_rules("f.cedar", text)
    expected = None
    with suppress(ValueError):
        expected = len(cedarpy.PolicySet.from_str(text))
    assert (None if problems else len(rules)) == expected
    assert all(1 <= problem.line <= text.count("\n") + 1 for problem in problems)


@pytest.mark.parametrize("name", ["rule/limits.cedar", "rules/limits.cedar.txt"])
def test_a_misplaced_rule_file_is_not_passed_over(policy, name):
    file = policy(tools=TOOLS) / name
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"{REFUND};")
    assert problem_of(file.parent.parent).startswith(f"{name}:1: This file is not read")


def test_check_asks_about_lookups_that_may_write_and_errors_that_free_a_ceiling(policy):
    actions = ACTION + "    spent: Decimal = running_total('amount')\n@route('refund')\ndef pay(amount) -> Pay: ..."
    found = lint.warnings(load(policy(toml="[lookups.ping]", actions=actions, tools=TOOLS)))
    assert [problem.message[:24] for problem in found] == ["An error result from `re", "Nothing says that `ping`"]
    answered = '[lookups.ping]\nside_effect = false\n[tools.refund]\nunknown = { text = "timeout" }'
    assert not lint.warnings(load(policy(toml=answered, actions=actions, tools=TOOLS)))
