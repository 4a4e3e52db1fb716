"""Rules, figures and names, put into words."""

import random
from decimal import Decimal

import pytest

from stopgo.console.needs import Need, needs_of
from stopgo.console.render import file_name
from stopgo.console.wording import figure


@pytest.mark.parametrize(
    ("conditions", "needs"),
    [
        ("when { 250 < context.n }", "is at most 250"),
        ('unless { context.n.lessThanOrEqual(decimal("1200.5")) }', "is at most 1,200.50"),
        ('when { !["a", "b"].contains(context.n) }', "is one of “a”, “b”"),
        ("unless { context.n == context.input.owner_id }", "is the owner id"),
        ('when { context.n like "*" && context.n like "*@x.test" }', "does not have the form “…@x.test”"),
        ("when { context.n + 1 > 2 }", ""),
    ],
)
def test_a_rule_is_turned_into_what_it_needs(conditions, needs):
    (need,) = needs_of(f"forbid (principal, action, resource) {conditions};").parts
    assert need.passing == needs


def test_the_needs_are_met_exactly_when_the_rule_does_not_fire():
    chance = random.Random(21)

    def expression(depth):
        if not depth:
            test = f"{{}} {chance.choice(['<', '<=', '>', '>=', '==', '!='])} {{}}"
            return test.format(*chance.sample([f"context.{chance.choice('abc')}", "1"], 2))
        joined = f"({expression(depth - 1)} {chance.choice(['&&', '||'])} {expression(depth - 1)})"
        return chance.choice(["", "!"]) + joined

    def is_met(needs, facts):
        if not isinstance(needs, Need):
            return (any if needs.is_any else all)(is_met(part, facts) for part in needs.parts)
        values = {"under": [0], "at most": [0, 1], "over": [2], "at least": [1, 2], "": [1], "not": [0, 2]}
        return facts[needs.path[0]] in values[needs.passing[2:-1].strip()]

    for _ in range(60):
        text, facts = expression(chance.randrange(4)), {name: chance.randrange(3) for name in "abc"}
        python = text.replace("&&", "and").replace("||", "or").replace("!(", "not (").replace("context.", "")
        assert is_met(needs_of(f"forbid (principal, action, resource) when {{ {text} }};"), facts) != eval(
            python, facts
        )


def test_figures_and_file_names_lose_nothing_that_counts():
    numbers = ("3400.0000", "0.00005", "-1234.5", "1E+400")
    assert [figure(Decimal(each)) for each in numbers] == ["3,400.00", "0.00005", "-1,234.50", "1E+400"]
    assert file_name('../a "run"\r\n.html') == "a-run-.html" and file_name("x" * 300 + ".zip").endswith(".zip")
