"""Whether a text mentions a whole token or number."""

from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.core.errors import Unclear
from stopgo.parsers.tokens import mentions

quick = settings(derandomize=True, deadline=None, max_examples=100)

# fmt: off
PRESENT = {
    "OPS-1": ["ops-1", "See OPS-1.", "(OPS-1)", "**OPS-1**", "`OPS-1`", "_OPS-1_", "'OPS-1'", "OPS-1's owner",
              "OPS-1’s", "OPS-12, OPS-1", "OPS-1/OPS-2", "OPS-1,500", "OPS-1...done", "OPS-1\u2014done",
              "OPS\u20111", "OPS\\-1", "**OPS**-1", "OP\u200bS-1"],
    "bob@a.com": ["<bob@a.com>", "Ask bob@a.com.", "mailto:bob@a.com"],
    "Ann Lee": ["ann\n  lee", "@Ann\xa0Lee:"],
    "Approved:": ["Approved:OPS-1"],
    "500": ["$500.", "500, 600"],
    7500: ["$7,500.00", "7500", "7.500,00 €", "7 500 €", "$7.5k", "USD7500", "fee ($7,500)", "x - 7,500."],
    -5: ["-$5", "$-5.00", "\u22125"],
    Decimal("0.5"): ["$.50", "0,5"],
}
ABSENT = {
    "OPS-1": ["OPS-12", "XOPS-1", "OPS-1-2", "OPS-1.2", "OPS-1_a", "OPS-1\u200b2", "X-OPS-1", ""],
    "ann_1": ["ann_12", "jo_ann_1"],
    "bob@a.com": ["bob@a.com.evil.io", "jim.bob@a.com", "jim+bob@a.com", "o'bob@a.com", "bob@a.com--x.io"],
    "kim": ["\u212aim", "kim@a.com"],
    "can": ["can't"],
    "500": ["1,500", "500.25", "500,000", ".500", "1\xa0500"],
    500: ["1,500", "500.25", "OPS-500", "-$500", "$500k", "$500 million", "A500", "1 500,00 €", "5000"],
    4: ["2026-03-04", "3/4/2026", "4:30", "1.4.2"],
}
# fmt: on


def cases(table):
    return [(text, token) for token, texts in table.items() for text in texts]


@pytest.mark.parametrize(("text", "token"), cases(PRESENT))
def test_a_whole_token_is_found(text, token):
    assert mentions(text, token)


@pytest.mark.parametrize(("text", "token"), cases(ABSENT))
def test_a_part_of_a_longer_token_is_not_found(text, token):
    assert not mentions(text, token)


@pytest.mark.parametrize(
    ("text", "token"),
    [
        ("a", ""),
        ("a", " \n"),
        ("a", Decimal("NaN")),
        ("€7.500", 7500),
        ("7,500 EUR", 7500),
        ("100 200", 200),
        ("1,2,3", 2),
        ("($5.00)", -5),
    ],
)
def test_an_ambiguous_mention_is_unclear(text, token):
    with pytest.raises(Unclear):
        mentions(text, token)


def test_a_clear_mention_outweighs_a_doubtful_one():
    assert mentions("€7.500, that is 7500", 7500)


def test_case_sensitive():
    assert not mentions("ops-1", "OPS-1", case_sensitive=True)


@pytest.mark.parametrize(("text", "token"), [(None, "a"), ("1", 1.0), ("1", True), ("a", None)])
def test_a_wrong_type_is_refused(text, token):
    with pytest.raises(TypeError):
        mentions(text, token)


@quick
@given(
    st.from_regex(r"[A-Z]{1,4}[-_][0-9]{1,4}", fullmatch=True),
    st.sampled_from(["{}", "see {}.", "_{}_", "[{}]"]),
)
def test_an_id_matches_itself_and_no_longer_id(token, template):
    assert mentions(template.format(token), token)
    assert not mentions(template.format(f"{token}0"), token)
    assert not mentions(template.format(f"X{token}"), token)


@quick
@given(st.decimals(-(10**12), 10**12, places=2))
def test_a_number_matches_by_value(amount):
    assert mentions(f"Approved ${amount:,}.", amount)
    assert not mentions(f"Approved ${amount:,}.", amount + 1)


texts = st.text() | st.lists(st.sampled_from([*"$€ ,.-()'1k_", "234", "USD"])).map("".join)


@quick
@given(texts, texts | st.integers() | st.decimals())
def test_any_text_gives_an_answer_or_unclear(text, token):
    with suppress(Unclear):
        assert isinstance(mentions(text, token), bool)
