"""`stopgo prove`: invariants, findings, and properties of sequences."""

import pytest

from support import forbid, json_lines, schema, stopgo

STRINGS = {"type": "array", "items": {"type": "string"}}
TOOLS = {
    "refund": schema(["amount", "customer"], amount="number", customer="string", note="string", count="integer"),
    "mail": schema(["to"], to=STRINGS, cc=STRINGS),
}
OVER = 'context.input.amount.greaterThan(decimal("{}"))'.format
CAP = forbid("cap", "refund", OVER("500.0"), "@defer")
LARGE = forbid("large", "refund", OVER("1000.0"))


@pytest.fixture
def prove(policy):
    def run(rules, invariant="", sequence="", *flags, tools=TOOLS, **options):
        run.folder = policy(rules, tools=tools, **options)
        (run.folder / "invariants").mkdir(exist_ok=True)
        (run.folder / "invariants/main.cedar").write_text(invariant)
        if sequence:
            (run.folder / "invariants/runs.toml").write_text(f'[[sequence]]\nname = "p"\n{sequence}')
        done = stopgo("prove", "--policy", run.folder, "--json", *flags)
        run.status, run.errors = done.returncode, done.stderr
        lines = json_lines(done)
        run.findings = {(line["finding"], line["subject"]) for line in lines if "finding" in line}
        return next((line for line in lines if "invariant" in line), None)

    return run


def passes_as_a_test(folder, proof):
    (folder / "tests").mkdir(exist_ok=True)
    (folder / "tests/found.toml").write_text(proof["test"])
    done = stopgo("test", "--policy", folder)
    assert "0 failed" in done.stdout or "expected stop, got permit" in done.stdout, done.stdout + done.stderr
    return done.returncode == 0


def test_a_proof_names_its_rules_and_what_it_assumes(prove):
    proof = prove(CAP + forbid("other", "refund", 'context.input.customer == "x"'), LARGE)
    assert (prove.status, proof["status"], proof["rests_on"]) == (0, "proved", ["cap"])
    assert "free values" in proof["assumes"][0]


@pytest.mark.parametrize(
    "rules",
    [
        CAP.replace("};", '} unless { context.input.customer like "staff-*" };'),
        CAP.replace("@defer", "@observe"),
        forbid("cap", "refund", f"context.input has note && {OVER('500.0')}"),
    ],
)
def test_a_hole_is_a_call_that_the_gate_permits_and_a_test_that_fails_until_it_is_closed(prove, rules):
    proof = prove(rules, LARGE)
    assert (prove.status, proof["status"]) == (1, "broken") and proof["calls"][0]["input"]["amount"] > 1000
    assert not passes_as_a_test(prove.folder, proof)
    prove(CAP, LARGE)
    assert passes_as_a_test(prove.folder, proof)


@pytest.mark.slow
def test_roles_lists_and_tools_that_no_list_holds(prove):
    toml = '[principals.bot]\n[principals.lead]\nroles = ["finance"]'
    exempt = CAP.replace("};", '} unless { principal in Role::"finance" };')
    assert prove(exempt, LARGE, toml=toml)["calls"][0]["principal"] == "lead"
    assert (
        prove(exempt, LARGE.replace("(principal,", '(principal == Principal::"bot",'), toml=toml)["status"] == "proved"
    )
    few = forbid("few", "mail", "context.length.to > 3")
    assert prove(few, forbid("i", "mail", "context.length.to > 5"))["status"] == "proved"
    assert len(prove(few, forbid("i", "mail", "context.length.to > 2"))["calls"][0]["input"]["to"]) == 3
    both = '@id("both") forbid (principal, action in [Action::"refund", Action::"mail"], resource);'
    assert prove(both, '@id("i") forbid (principal, action, resource);')["status"] == "broken"


@pytest.mark.slow
def test_what_cannot_be_decided_is_not_proved(prove):
    cubes = "context.input.a * context.input.a * context.input.a + context.input.b * context.input.b * context.input.b"
    tools = {"t": schema("abc", a="integer", b="integer", c="integer")}
    small = " || ".join(f"context.input.{name} < 1 || context.input.{name} > 100000" for name in "abc")
    hard = forbid("i", "t", f"{cubes} == context.input.c * context.input.c * context.input.c")
    proof = prove(forbid("r", "t", small), hard, "", "--timeout", "0.2", "--no-findings", tools=tools)
    assert (prove.status, proof["status"]) == (1, "not proved")
    address = forbid("i", "refund", 'ip("10.0.0.1").isLoopback()')
    assert prove(CAP, address)["status"] == "not proved"
    assert prove(CAP, forbid("i", "refund", "false"))["status"] == "not proved"
    assert prove(CAP, LARGE.replace("amount", "amont")) is None and "Did you mean `amount`" in prove.errors


def test_each_kind_of_flaw_is_found(prove):
    rules = CAP + LARGE + forbid("never", "refund", "context.input.count > 5 && context.input.count < 3")
    rules += forbid("huge", "refund", OVER("9000.0")) + forbid("beaten", "refund", OVER("2000.0"), '@defer("x")')
    rules += forbid("wraps", "refund", "context.input.count * 2 == 7 + 1") + forbid("shut", "mail", "true")
    rules += forbid("tell", "Finish", "!context.untold.isEmpty()")
    prove(rules, actions='@action\nclass Finish:\n    untold: set[str] = unmatched("refund", "mail")')
    assert prove.status == 0
    assert prove.findings == {
        ("never-fires", "never"),
        ("redundant", "huge"),
        ("defer-beaten", "beaten"),
        ("can-error", "wraps"),
        ("never-callable", "mail"),
        ("impossible-duty", "tell"),
    }
    prove(CAP + LARGE, "", "", "--strict")
    assert (prove.status, prove.findings) == (0, set())


REFUND = """
@action
class Refund:
    customer: str
    amount: Decimal
    today: Decimal = running_total("amount", by="customer", {window})
    checked: bool = succeeded_before("check", by="customer")

@route("refund")
def refund(customer, amount: Decimal) -> Refund:
    return Refund(customer, amount)
"""
DAILY = 'action = "Refund"\ntotal = "amount"\nby = ["customer"]\nper = "day"\nat_most = 1000\ncalls = 3'
CEILING = forbid("ceiling", "Refund", 'context.today.greaterThan(decimal("1000.0"))', "@defer")
POSITIVE = forbid("positive", "Refund", 'context.amount.lessThan(decimal("0.0"))')
WITH_CHECK = TOOLS | {"check": schema(["customer"], customer="string")}


@pytest.mark.parametrize(
    ("rules", "window", "hole"),
    [
        (CEILING + POSITIVE, 'per="day"', None),
        (CEILING + POSITIVE, "within=timedelta(hours=24)", None),
        (
            POSITIVE + forbid("each", "Refund", 'context.amount.greaterThan(decimal("500.0"))'),
            'per="day"',
            "over 3 calls",
        ),
        (CEILING, 'per="day"', "negative"),
        (CEILING + POSITIVE, 'per="day", across="run"', "over 2 calls"),
        (CEILING + POSITIVE, "within=timedelta(hours=1)", "over 2 calls"),
    ],
)
def test_a_total_over_a_sequence(prove, rules, window, hole):
    proof = prove(rules, "", DAILY, "--no-findings", actions=REFUND.format(window=window), tools=WITH_CHECK)
    if hole is None:
        assert (proof["status"], proof["bound"]) == ("proved", 3)
    else:
        assert proof["status"] == "broken" and hole in proof["why"]
        assert not passes_as_a_test(prove.folder, proof)


def test_a_cap_on_each_call_is_broken_by_splitting_the_sum(prove):
    proof = prove(CAP, "", DAILY.replace("Refund", "refund") + '\nnegative = "ignored"')
    assert sum(call["input"]["amount"] for call in proof["calls"]) > 1000 and len(proof["calls"]) == 3


def test_a_prerequisite_is_proved_only_if_it_is_tied_by_the_same_key(prove):
    wanted = 'action = "Refund"\nonly_after = "check"\nby = ["customer"]\ncalls = 3'
    rule, actions = forbid("first", "Refund", "!context.checked"), REFUND.format(window='per="day"')
    assert prove(rule, "", wanted, actions=actions, tools=WITH_CHECK)["status"] == "proved"
    proof = prove(rule, "", wanted, actions=actions.replace('"check", by="customer"', '"check"'), tools=WITH_CHECK)
    first, second = proof["calls"]
    assert proof["status"] == "broken" and first["input"]["customer"] != second["facts"]["customer"]
    assert not passes_as_a_test(prove.folder, proof)
