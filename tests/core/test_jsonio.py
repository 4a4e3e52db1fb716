"""JSON is read strictly, and written so that every parser reads the same values."""

import json
from contextlib import suppress
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stopgo.core import jsonio
from stopgo.core.plain import plain
from stopgo.core.text import visible

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=4), inner, max_size=4),
    max_leaves=12,
)


@given(values)
def test_what_is_written_reads_the_same_to_another_parser(value):
    parsed = jsonio.loads(json.dumps(value))
    line = jsonio.dumps(parsed)
    assert json.loads(line) == json.loads(jsonio.dumps_ascii(parsed)) == value
    assert b"\n" not in line and b"\r" not in line


@given(st.binary(max_size=40) | st.text('{}[]":,0-e.\\uNa', max_size=30))
def test_any_input_is_a_value_or_bad_json(data):
    with suppress(jsonio.BadJson):
        value = jsonio.loads(data)
        assert jsonio.loads(jsonio.dumps(value)) == value


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1, "a": 2}', "twice"),
        ('{"x": {"a": 1, "\\u0061": 2}}', "twice"),
        ("NaN", "not a JSON number"),
        ("[-Infinity]", "not a JSON number"),
        ("1e999", "out of range"),
        ("1e99999999999999999999999", "out of range"),
        ("9" * 5000, "out of range"),
        ("[" * 65 + "]" * 65, "64 levels"),
        ("[" * 100_000, "64 levels"),
        (b'"\xff"', "UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_json_that_parsers_disagree_on_is_refused(text, cause):
    with pytest.raises(jsonio.BadJson, match=cause):
        jsonio.loads(text)


def test_the_limit_of_nesting_itself_is_allowed():
    assert jsonio.dumps(jsonio.loads("[" * 64 + "]" * 64)) == b"[" * 64 + b"]" * 64


def test_numbers_keep_their_spelling():
    text = b"[1.50,1e2,0.1000000000000000055511151231257827,123456789012345678901234567890]"
    assert jsonio.dumps(plain(jsonio.loads(text))) == text


def test_canonical_text_is_equal_exactly_for_equal_values():
    assert jsonio.canonical({"a": 5, "b": [Decimal("0.50")]}) == jsonio.canonical(
        {"b": [Decimal(".5")], "a": Decimal("5.0")}
    )
    distinct = [1, "1", True, [1], 10, Decimal("1." + "0" * 40 + "1"), None, 0, -1]
    assert len(set(map(jsonio.canonical, distinct))) == len(distinct)


@pytest.mark.parametrize(
    "value", [float("nan"), Decimal("Infinity"), {1: 2}, object(), b"bytes", 10**400, Decimal("1e400")], ids=type
)
def test_python_values_with_no_json_form_are_refused(value):
    with pytest.raises(jsonio.BadJson):
        plain({"x": value})


@given(st.text())
def test_visible_text_is_printable(text):
    assert visible(text + "\x1b\u202e\u3164").isprintable()
    assert visible(text + "\x1b\u202e\u3164").endswith(r"\x1b\u202e\u3164")
