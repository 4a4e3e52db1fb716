"""Reading amounts of money from text."""

from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.core.errors import Unclear
from stopgo.parsers.money import money

quick = settings(derandomize=True, deadline=None, max_examples=100)

# fmt: off
READ = {
    "1234.56": ["$1,234.56", "1.234,56 €", "1 234,56", "1\xa0234,56\xa0€", "1\u2009234,56 EUR", "€ 1 234,56",
                "CHF 1'234.56", "1’234.56", "USD1234.56", "1234.56usd", " 1,234.56 ", "Pay $1,234.56.",
                "US$1,234.56", "$1,234.56 USD", "**$1,234.56**", "Amount (USD): 1,234.56", "1234,56 $",
                "_$1,234.56_", "1,234.56 US dollars", "1,234.56 (USD)", "\u200e$\u200e1,234.56"],
    "1234": ["$1,234", "£1,234", "1,234 dollars", "USD 1,234", "1 234 €", "1234,- €", "$1,234, please"],
    "1234567": ["₹12,34,567", "Rs. 12,34,567", "1.234.567 €", "1,234,567 EUR"],
    "-5": ["-$5", "$-5", "($5.00)", "$(5.00)", "(5)", "\u22125 €", "USD -5", "Net: ($5.00)", "(5,00 €)",
           "| fee | ($5.00) |", "a change of -$5.", "\u2013$5", "-5"],
    "5": ["the fee ($5.00) is due", "OPS-12 ($5)", "Refund - $5", "- $5", "fee\u2014$5", "(about $5)", "+$5",
          "2 $5 vouchers", "OPS-12 USD 5", "2026-03-04 5 EUR", "04.03.2026 EUR 5", "$5/month",
           "a $5-off code",
          "$5 20 times", "Send $5 to 3 people", "5 EUR\n3 items", "#12 5 €", "$5 more",
          "TOP 10 cost $5"],
    "5000": ["$5k", "5k€", "5K USD", "$5 thousand"],
    "1200000": ["$1.2 million", "$1.2M", "1,2 Mio €", "1.2 million dollars", "₹12 lakh", "$1.2\nmillion"],
    "900": ["&euro;900", "$<b>900</b>", "<td>$900</td><td>3</td>", "$900*3"],
    "0.5": ["$.50", "€0.500"],
    "5 10": ["$5 and $10", "$5-$10", "$5,$10", "5 € 10 €", "USD 5 USD 10", "$5 $10", "$5 or 10 USD",
             "5€-10€"],
    "": ["", "OPS-12", "2026-03-04", "04.03.2026", "3/4/2026", "12:30", "room 12", "12%", "paid in EUR",
         "4KR923"],
}
UNCLEAR = [
    "€1.234", "1,234 EUR", "$1.234", "1,234", "$1,23", "$12,34.56", "$1,2345", "$1.2.3", "1234,567 €",
    "12 34,56 €", "1 23", "$5_000", "$5\u200b000", "$1O0", "$5½", "$1e5", "1e5", "$５", "$5 and €5", "$5 EUR",
    "$5 and C$5", "$5-10", "5-10 EUR", "5 to 10 EUR", "$5 to 10 million", "$500 100 units", "7 USD 500",
    "5€50", "the balance is ($5.00)", "$100.00 ($5.00)", "($5) is due", "$5.00-", "$5.00 CR", "fee-$5",
    "CAD-12", "50 cents", "five hundred dollars", "50 pounds", "$5 hundred thousand", "$5 M", "USD\n500",
    "$1**,000**", "$1&#44;000", "$1, 000 in all", "negative $5", "$\u202e0051", "$5 and 900 naira", "fifty quid",
]
# fmt: on


@pytest.mark.parametrize(("text", "expected"), [(text, key) for key, texts in READ.items() for text in texts])
def test_an_amount_is_read_in_each_format(text, expected):
    assert money(text) == [Decimal(amount) for amount in expected.split()]


@pytest.mark.parametrize("text", UNCLEAR)
def test_an_ambiguous_amount_is_unclear(text):
    with pytest.raises(Unclear):
        money(text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("€1.234", {"decimal_mark": ","}, "1234"),
        ("€1.234", {"decimal_mark": "."}, "1.234"),
        ("1,234 EUR", {"decimal_mark": ","}, "1.234"),
        ("1,234", {"currency": "usd"}, "1234"),
        ("$5", {"currency": "CAD"}, "5"),
        ("50 pounds", {"currency": "GBP"}, "50"),
        ("TOP 10", {"currency": "TOP"}, "10"),
    ],
)
def test_options_settle_a_reading(text, options, expected):
    assert money(text, **options) == [Decimal(expected)]


@pytest.mark.parametrize("options", [{"currency": "EUR"}, {"decimal_mark": ","}])
def test_text_that_contradicts_an_option_is_unclear(options):
    with pytest.raises(Unclear):
        money("$1,234.56", **options)


def test_message_names_the_value_the_readings_and_the_fix():
    with pytest.raises(Unclear, match=r"'€1\.234' is 1234 or 1\.234.*decimal_mark"):
        money("Pay €1.234 today")


def test_a_wrong_argument_is_refused():
    with pytest.raises(TypeError):
        money(5)
    with pytest.raises(ValueError, match="ISO 4217"):
        money("$5", currency="dollars")


@quick
@given(
    st.integers(-(10**35), 10**35),
    st.sampled_from([",.", ".,", " ,", "\u202f,", "'."]),
    st.sampled_from(["{}", "Pay {} EUR.", "OPS-7: €{}, thanks"]),
)
def test_a_formatted_amount_reads_back(cents, marks, template):
    amount = Decimal(f"{cents}E-2")
    assert money(template.format(f"{amount:,}".translate(str.maketrans(",.", marks)))) == [amount]


PIECES = [*"$€ ,.-()'\n1k0_", "234", "USD", "million", "pounds", "\xa0", "\u200b", "٣"]


@quick
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from([None, ".", ","]))
def test_any_text_gives_amounts_or_unclear(text, decimal_mark):
    with suppress(Unclear):
        assert all(amount.is_finite() for amount in money(text, decimal_mark=decimal_mark))
