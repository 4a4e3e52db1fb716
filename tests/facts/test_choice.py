"""`one()` gives the single distinct value, or refuses to choose."""

from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.core.errors import Unclear
from stopgo.facts.choice import one


@pytest.mark.parametrize(
    ("values", "expected"),
    [([3], 3), ([Decimal("5"), Decimal("5.00")], 5), ([{"a": 1}, {"a": 1}], {"a": 1}), ([None], None)],
)
def test_gives_the_single_distinct_value(values, expected):
    assert one(iter(values)) == expected


def test_none_is_unclear():
    with pytest.raises(Unclear, match="one amount and found none"):
        one([], "amount")


def test_message_lists_five_short_values():
    with pytest.raises(Unclear, match="0, 1, 2, 3, 4 and more"):
        one(range(10**9))
    with pytest.raises(Unclear) as raised:
        one(["a" * 999, "b"])
    assert len(str(raised.value)) < 200


def test_a_text_is_not_a_collection():
    with pytest.raises(TypeError):
        one("aaa")


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 2), max_size=4))
def test_succeeds_only_on_one_distinct_value(values):
    if len(set(values)) == 1:
        assert one(values) == values[0]
    else:
        with pytest.raises(Unclear):
            one(values)
