"""The real decision against the reference evaluator, and the theorems that both must satisfy."""

from decimal import Decimal
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

import reference_evaluator as reference
from reference_evaluator import UNKNOWN, Rule
from stopgo.core.evaluator import RuleEvaluator
from stopgo.core.shapes import Shape
from stopgo.core.values import Action, Principal, strictest
from stopgo.policy.cedar_text import parse_rules
from stopgo.policy.schema import context_shape

SHAPES = {
    "days": Shape("long"),
    "amount": Shape("decimal"),
    "fee": Shape("decimal"),
    "tags": Shape("set", item=Shape("string")),
    "frozen": Shape("bool"),
}
METHODS = {">": "greaterThan", ">=": "greaterThanOrEqual", "<": "lessThan", "<=": "lessThanOrEqual"}
ORDER = ["permit", "defer", "deny"]

small = st.integers(-2, 2)
signs = st.sampled_from(sorted(reference.COMPARISONS))
bounds = st.sampled_from([Decimal("0.0"), Decimal("1.0"), Decimal("1.0001")])
atoms = st.one_of(
    st.tuples(st.just("literal"), st.booleans()),
    st.tuples(st.just("has"), st.sampled_from(sorted(SHAPES))),
    st.tuples(st.just("compare"), st.just("days"), signs, small),
    st.tuples(st.just("compare"), st.sampled_from(["amount", "fee"]), signs, bounds),
    st.tuples(st.just("doubled"), st.just("days"), small),
    st.tuples(st.just("contains"), st.just("tags"), st.sampled_from("ab")),
    st.tuples(st.just("longer"), st.just("tags"), small),
    st.just(("flag", "frozen")),
)
conditions = st.recursive(
    atoms,
    lambda inner: st.one_of(
        st.tuples(st.just("not"), inner),
        st.tuples(st.sampled_from(["and", "or"]), inner, inner),
        st.tuples(st.just("if"), inner, inner, inner),
    ),
    max_leaves=6,
)


def rules_of(*kinds):
    actions = st.sampled_from([None, "Pay", "Pay", "Ship"])
    roles = st.sampled_from([None, None, "clerk", "boss"])
    return st.builds(Rule, st.sampled_from(kinds), actions, roles, conditions)


BASELINE = Rule("permit", None, None, ("literal", True))
some_rules = st.lists(rules_of("permit", "deny", "defer", "observe"), max_size=4)
policies = st.one_of(some_rules, some_rules.map(lambda rules: [BASELINE, *rules]))
numbers = st.sampled_from([Decimal(text) for text in ("-0.00001", "0", "0.99999", "1", "1.00005", "7.5")])
values = {
    "days": st.one_of(small, st.sampled_from([2**62, -(2**63)])),
    "amount": numbers,
    "fee": numbers,
    "tags": st.lists(st.sampled_from("abc"), max_size=3),
    "frozen": st.booleans(),
}
cases = st.fixed_dictionaries({}, optional={name: st.one_of(value, st.just(UNKNOWN)) for name, value in values.items()})


def cedar(expr):
    match expr:
        case ("literal", value):
            return str(value).lower()
        case ("not", inner):
            return f"!({cedar(inner)})"
        case ("and" | "or" as word, left, right):
            return f"({cedar(left)}) {'&&' if word == 'and' else '||'} ({cedar(right)})"
        case ("if", *parts):
            return "if ({}) then ({}) else ({})".format(*map(cedar, parts))
        case ("has", name):
            return f"context has {name}"
        case ("compare", name, sign, Decimal() as bound):
            literal = f'decimal("{bound}")'
            return f"context.{name}.{METHODS[sign]}({literal})" if sign in METHODS else f"context.{name} == {literal}"
        case ("compare", name, sign, bound):
            return f"context.{name} {sign} {bound}"
        case ("doubled", name, bound):
            return f"context.{name} * 2 > {bound}"
        case ("contains", name, item):
            return f'context.{name}.contains("{item}")'
        case ("longer", name, bound):
            return f"context.length.{name} > {bound}"
        case ("flag", name):
            return f"context.{name}"


def text_of(rule):
    head = {"permit": "permit", "deny": "forbid", "defer": "@defer forbid", "observe": "@observe forbid"}[rule.kind]
    principal = f'principal in Role::"{rule.role}"' if rule.role else "principal"
    action = f'action == Action::"{rule.action}"' if rule.action else "action"
    return f"{head} ({principal}, {action}, resource) when {{ {cedar(rule.condition)} }};"


def real(rules, facts):
    parsed, problems = parse_rules("rules.cedar", "\n".join(map(text_of, rules)))
    assert not problems
    covering = [rule for rule in parsed if rule.covers("Pay")]
    judge = RuleEvaluator("Pay", context_shape(SHAPES, Shape("record"), covering), covering)
    known = {name: value for name, value in facts.items() if value is not UNKNOWN}
    action = Action("Pay", "default", known, dict.fromkeys(facts.keys() - known.keys(), "an outage"))
    reasons, _ = judge.decide(Principal("ada", frozenset({"clerk"})), action, {}, None)
    assert "stopgo:error" not in [reason.rule for reason in reasons]
    return strictest(reason.verdict for reason in reasons).value


@settings(max_examples=600)
@given(policies, cases)
def test_the_reference_evaluator_agrees(rules, facts):
    assert real(rules, facts) == reference.verdict(rules, "Pay", ["clerk"], facts)


@given(st.lists(rules_of("permit", "deny", "defer", "observe"), min_size=3, max_size=7), cases)
def test_the_prefilter_for_many_rules_agrees_too(rules, facts):
    rules = [BASELINE, *rules]
    known = {name: value for name, value in facts.items() if value is not UNKNOWN}
    with patch("stopgo.core.matching._GROUP", 2):
        assert real(rules, known) == reference.verdict(rules, "Pay", ["clerk"], known)


@given(st.lists(rules_of("deny", "defer", "observe"), max_size=4), cases)
def test_the_default_is_deny(forbids, facts):
    assert real(forbids, facts) == "deny"


@given(policies, cases)
def test_a_forbid_that_matches_wins(rules, facts):
    assert real([*rules, Rule("deny", "Pay", "clerk", ("literal", True))], facts) == "deny"


@given(policies, rules_of("deny", "defer"), cases)
def test_another_forbid_never_loosens(rules, forbid, facts):
    assert ORDER.index(real([*rules, forbid], facts)) >= ORDER.index(real(rules, facts))


@given(policies.flatmap(lambda rules: st.tuples(st.just(rules), st.permutations(rules))), cases)
def test_the_order_of_rules_is_irrelevant(both, facts):
    assert real(both[0], facts) == real(both[1], facts)


@given(policies, rules_of("observe"), cases)
def test_an_observed_rule_changes_no_verdict(rules, observed, facts):
    assert real([*rules, observed], facts) == real(rules, facts)


@given(policies, st.fixed_dictionaries(values), st.sampled_from(["amount", "fee", "tags", "frozen"]))
def test_losing_a_fact_never_loosens(rules, facts, lost):
    assert ORDER.index(real(rules, {**facts, lost: UNKNOWN})) >= ORDER.index(real(rules, facts))
