"""The detectors. Keys are put together here, so that no scanner takes this file for a leak."""

import json
import math
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopgo.core.errors import Unknown
from stopgo.parsers.detectors import KINDS, detect, spans
from stopgo.parsers.detectors.accounts import IBAN_LENGTHS
from stopgo.parsers.detectors.values import Scan

CARD = "4111 1111 1111 1111"
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEowIBAAKCAQEA\n-----END RSA PRIVATE KEY-----"
FOUND = {
    "secret": [
        "AKIA" + "Q7" * 8,
        "ghp_" + "a1" * 18,
        "sk_live_" + "b2" * 12,
        "xoxb-" + "12" * 12,
        "AIza" + "c" * 35,
        "eyJ" + "a" * 12 + ".eyJ" + "b" * 12 + "." + "c" * 20,
        PEM,
    ],
    "card": [CARD, "3782 822463 10005", "5555-5555-5555-4444", CARD.replace(" ", "\u00a0"), "\uff14" + CARD[1:]],
    "iban": ["GB82 WEST 1234 5698 7654 32", "de89370400440532013000", "NO93-8601-1117-947"],
    "national_id": [
        "123-45-6789",
        "AB 12 34 56 C",
        "12345678Z",
        "X1234567L",
        "529.982.247-25",
        "RSSMRA85T10A562S",
        "11010519491231002X",
        "2 55 08 14 168 025 38",
    ],
}
NAMED = [
    ("SSN", "123456789"),
    ("SIN", "046 454 286"),
    ("BSN", "111222333"),
    ("PESEL", "44051401359"),
    ("Aadhaar", "2341 2341 2346"),
    ("personnummer", "811218-9876"),
    ("password", "hunter2hunter"),
]
digits = lambda count: st.text(string.digits, min_size=count, max_size=count)  # noqa: E731


@pytest.mark.parametrize(("kind", "text"), [(kind, text) for kind, texts in FOUND.items() for text in texts])
@pytest.mark.parametrize("frame", ["{}", "caf\u00e9 12 ({}).", "line\\n{}\\n"])
def test_each_form_is_found_at_its_place(kind, text, frame):
    whole = frame.format(text)
    assert [whole[span.start : span.end] for span in spans(whole) if span.kind == kind] == [text]


@pytest.mark.parametrize(("name", "value"), NAMED)
def test_some_count_only_after_their_name(name, value):
    assert detect(f"{name}: {value}") and spans(value, name=name)[0][:2] == (0, len(value))
    assert not detect(f"order: {value}")


@pytest.mark.parametrize(
    "text",
    [
        "1111 1111 1111 1117",
        "0.4111111111111111",
        "a4111111111111111f",
        "000-12-3456",
        "1-123-45-6789",
        "password = settings.password2",
        "api_key=${API_KEY_2}",
        "postgres://user:password@host",
        "2024-05-15",
        "-----BEGIN " + "PUBLIC KEY-----\nMIIEowIBAAKCAQEA",
    ],
)
def test_lookalikes_are_not_found(text):
    assert detect(text) == set()


@given(st.sampled_from(["4", "51", "2221", "6011", "3530"]), digits(15), st.sampled_from(["", " ", "-", "\u2013"]))
def test_exactly_one_check_digit_makes_a_card(start, rest, gap):
    numbers = [(start + rest)[:15] + last for last in string.digits]
    assert sum("card" in detect(gap.join(each[n : n + 4] for n in (0, 4, 8, 12))) for each in numbers) == 1


@given(st.sampled_from(sorted(IBAN_LENGTHS)), digits(30), st.integers(1, 9))
def test_an_iban_is_found_unless_a_digit_is_wrong(country, account, shift):
    account = account[: IBAN_LENGTHS[country] - 4]
    check = 98 - int(account + "".join(str(ord(each) - 55) for each in country) + "00") % 97
    assert "iban" in detect(f"to {country}{check:02}{account} now")
    assert "iban" not in detect(f"{country}{check:02}{account[:-1]}{(int(account[-1]) + shift) % 10}")


pieces = st.lists(st.sampled_from([each for texts in FOUND.values() for each in texts]) | st.text(max_size=8))
texts = pieces.map(" ; ".join)


@given(texts, st.sampled_from(["", "\ud800", "\U0001f600"]))
def test_spans_lie_in_the_text_and_agree_with_detect(text, odd):
    text, own = f"{odd}{text} EMP-12", {"staff": r"EMP-\d+"}
    found = spans(text, own)
    assert {span.kind for span in found} == detect(text, own)
    assert all(0 <= span.start < span.end <= len(text) for span in found)
    assert [text[span.start : span.end] for span in found if span.kind == "staff"][-1] == "EMP-12"


@given(st.recursive(texts, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=4), st.booleans())
@pytest.mark.slow
def test_nothing_is_left_after_blanking(value, as_text):
    value = json.dumps([value]) if as_text else value
    first, second = Scan({}, math.inf, KINDS), Scan({}, math.inf)
    blanked = first.over(value)
    second.over(json.loads(blanked) if as_text else blanked)
    assert not second.detected and (blanked is value) == (not first.detected)


def test_a_search_stops_at_its_deadline():
    with pytest.raises(Unknown):
        spans("a" * 100, {"slow": "a*b|a"}, deadline=0)
