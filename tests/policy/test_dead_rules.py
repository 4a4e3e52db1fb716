"""`check` warns of a rule, or a part of one, that can never match. It stays quiet about one that can."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopgo import Gate
from stopgo.core.rules import condition
from stopgo.policy import lint
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.compiled import Policy
from stopgo.policy.contradictions import Domains, impossible_parts
from stopgo.policy.source import read_source
from support import forbid, schema, stopgo

TOOLS = {
    "pay": schema(
        n="integer",
        amount="number",
        to="string",
        urgent="boolean",
        kind={"enum": ["cash", "voucher"]},
        speed={"anyOf": [{"const": "fast"}, {"const": "slow"}]},
        level={"enum": [1, 2]},
        items={"type": "array", "items": {"type": "string"}},
    ),
    "chat__post": schema(to="string", kind="string"),
}
SENSITIVE = '[tools.chat__post]\ndestination = ["to"]'


def warnings(folder):
    return [problem.message for problem in lint.warnings(Policy(read_source(folder)))]


def in_full(text):
    """`$n` is short for `context.input.n`."""
    return text.replace("$", "context.input.")


@pytest.mark.parametrize("action", ["ToolInput", "ToolResult"])
@pytest.mark.parametrize(
    ("dead", "expected", "twin"),
    [
        ('context.tool == "pey"', "Did you mean `pay`?", 'context.tool == "pay"'),
        ('context.tool like "mail__*"', 'is like "mail__*"', 'context.tool like "chat__*"'),
        ('context.tool != "pey"', '"pey"', 'context.tool != "resources/read"'),
        ('["pay", "bsh"].contains(context.tool)', '"bsh"', '["pay", "Bash", "ask_user"].contains(context.tool)'),
        ('context.size > 9 || context.tool like "Wbe*"', '"Wbe*"', 'context.size > 9 || context.tool like "Web*"'),
        ('context.tool like "mcp__chat__*"', "without the `mcp__`", 'context.tool like "*__post"'),
        ('context.tool like "pa\\*"', "No known tool", 'context.tool like "pa*"'),
        ('context.tool == "pay" && context.tool like "chat*"', "never true", 'context.tool like "*a*"'),
        ("context.size < 0", "never true", "context.size < 1"),
    ],
)
def test_a_rule_on_content_names_tools_that_exist(policy, action, dead, expected, twin):
    (message,) = warnings(policy(forbid("r", action, dead), tools=TOOLS))
    assert expected in message
    assert not warnings(policy(forbid("r", action, twin), tools=TOOLS, name="twin"))


def test_without_a_list_only_the_hosts_own_tools_can_be_checked(policy):
    assert not warnings(policy(forbid("r", "ToolInput", 'context.tool == "Bash"')))
    (message,) = warnings(policy(forbid("r", "ToolInput", 'context.tool == "pay"'), name="unchecked"))
    assert "no list of tools" in message


@pytest.mark.parametrize(
    ("dead", "twin"),
    [
        ('context.tool == "chat__psot"', 'context.tool == "chat__post"'),
        ('context.tool == "pay"', 'context.tool like "chat__*"'),
        ('context.has_read.contains("untrustd")', 'context.has_read.contains("untrusted")'),
        ('context.carries.containsAny(["trusted"])', 'context.carries.containsAny(["confidential"])'),
        ('context.detected.contains("secrets")', 'context.detected.contains("secret")'),
    ],
)
def test_a_rule_on_flows_names_values_that_a_flow_can_have(policy, dead, twin):
    (message,) = warnings(policy(forbid("r", "Flow", dead), toml=SENSITIVE, tools=TOOLS))
    assert dead.split('"')[1] in message
    assert not warnings(policy(forbid("r", "Flow", twin), toml=SENSITIVE, tools=TOOLS, name="twin"))


def test_a_rule_on_the_confidential_label_needs_a_confidential_tool(policy):
    rule = forbid("r", "ToolResult", 'context.labels.contains("confidential")')
    (message,) = warnings(policy(rule, tools=TOOLS))
    assert "Set `confidential`" in message
    assert not warnings(policy(rule, toml="[tools.pay]\nconfidential = true", tools=TOOLS, name="twin"))


@pytest.mark.parametrize(
    ("dead", "twin"),
    [
        ("$n > 10 && $n < 5", "$n > 10 || $n < 5"),
        ("$n > 4 && $urgent && 5 > $n", "$n >= 4 && $urgent && 5 > $n"),
        ("$n >= -1 && $n <= -1 && $n != -1", "$n >= -1 && $n <= 0 && $n != -1"),
        ("$n > 10 } unless { $n > 5", "$n > 5 } unless { $n > 10"),
        ("$urgent } unless { $n > 10 && $n < 5", "$urgent } unless { $n > 5 && $n < 10"),
        ("$urgent || ($n == 1 && $n == 2)", "$urgent || $n == 1 || $n == 2"),
        ("($n < 1 || $n > 9) && $n == 5", "($n < 1 || $n > 9) && $n == 10"),
        ('$to == "a" && $to == "b"', '$to != "a" && $to != "b"'),
        ('["a", "b"].contains($to) && $to like "c*"', '["a", "b"].contains($to) && $to like "b*"'),
        ('$to like "a*" && $to like "b*"', '$to like "a*" && $to like "*b" && $to like "ac*"'),
        ("$urgent && !$urgent", "$urgent && !($n > 1)"),
        ('$kind like "card*"', '$kind like "ca*"'),
        ('$kind != "cash" && $kind != "voucher"', '$kind != "cash"'),
        ('$speed == "fsat"', '$speed == "fast"'),
        ("$level > 2", "$level > 1"),
        ("context.length.items < 0", "context.length.items <= 0 && $n < 0"),
        (
            '$amount.greaterThan(decimal("10.0")) && $amount.lessThan(decimal("5.0"))',
            '$amount.greaterThan(decimal("10.0")) && $amount.lessThan(decimal("10.0002"))',
        ),
        (
            'context.now > datetime("2030-01-02") && context.now < datetime("2030-01-02T00:30:00+0100")',
            'context.now > datetime("2030-01-02") && context.now < datetime("2030-01-02T00:30:00Z")',
        ),
        (
            'context.now.toTime() > duration("17h") && context.now.toTime() < duration("9h")',
            'context.now.toTime() > duration("9h") && context.now.toTime() < duration("9h2ms")',
        ),
    ],
)
def test_a_condition_that_contradicts_itself_is_reported(policy, dead, twin):
    (message,) = warnings(policy(forbid("r", "pay", in_full(dead)), tools=TOOLS))
    assert "never" in message
    assert not warnings(policy(forbid("r", "pay", in_full(twin)), tools=TOOLS, name="twin"))


def test_a_pattern_may_match_in_any_tool_that_the_rule_covers(policy):
    scope = 'principal, action in [Action::"pay", Action::"chat__post"], resource'
    folder = policy(f'@id("r") forbid ({scope}) when {{ context.input.kind like "card*" }};', tools=TOOLS)
    assert not warnings(folder)
    assert Gate(folder).run().decide("chat__post", {"kind": "cards"}).rules == ["r"]


def test_strict_fails_and_names_the_line(policy):
    rules = forbid("a", "chat__post", "true") + forbid("r", "pay", in_full("$urgent &&\n($n > 10 && $n < 5)"))
    folder = policy(rules, tools=TOOLS)
    checked = stopgo("check", "--strict", "--policy", folder)
    assert checked.returncode == 1
    assert "main.cedar:3" in checked.stdout and "`r` is never true: no value of `input.n` meets it" in checked.stdout
    assert stopgo("check", "--policy", folder).returncode == 0


comparisons = st.builds(
    "({} {} {})".format, st.sampled_from("ab"), st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), st.integers(-2, 2)
)
conditions = st.recursive(
    comparisons,
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["&", "&", "|"]), inner) | inner.map("(not {})".format)
    ),
    max_leaves=6,
)


@given(conditions)
def test_a_small_condition_is_impossible_exactly_when_no_values_meet_it(python):
    cedar = python.replace("a ", "context.a ").replace("b ", "context.b ")
    cedar = cedar.replace("&", "&&").replace("|", "||").replace("not ", "!")
    (rule,), _ = parse_rules("f.cedar", forbid("r", "pay", cedar))
    whole = condition(rule.tree)
    code = compile(python, "condition", "eval")
    is_possible = any(eval(code, {"a": a, "b": b}) for a, b in product(range(-3, 4), repeat=2))
    assert (whole not in impossible_parts(whole, Domains())) == is_possible


def test_one_argument_may_have_another_type_in_each_tool(policy):
    tools = {"a": schema(x={"enum": [1, 5]}), "b": schema(x={"enum": ["cash"]})}
    either = in_full('(action == Action::"a" && $x > 3) || (action == Action::"b" && $x like "c*")')
    scope = 'principal, action in [Action::"a", Action::"b"], resource'
    assert not warnings(policy(f"forbid ({scope}) when {{ {either} }};", tools=tools))
