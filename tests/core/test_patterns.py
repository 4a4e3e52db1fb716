"""Patterns mean what they mean to Python, and take linear time wherever RE2 can run them."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.core.patterns import Pattern

ATOMS = ["a", "K", "ü", "_", " ", ".", r"\n", r"\w", r"\W", r"\d", r"\s", "[a-k]", r"[^\W\d]", "[^a]", "%"]
ANCHORS = ["^", r"\b", r"\A", r"\Z"]
parts = st.recursive(
    st.sampled_from(ATOMS + ANCHORS),
    lambda inner: (
        st.tuples(inner, inner).map("".join)
        | st.tuples(inner, inner).map(lambda pair: f"(?:{pair[0]}|{pair[1]})")
        | st.tuples(inner, st.sampled_from(["*", "+", "?", "{,2}", "{2}", "*?"])).map(lambda p: f"({p[0]}){p[1]}")
        | inner.map(lambda part: f"(?i:{part})")
    ),
    max_leaves=6,
)
flags = st.sampled_from(["", "(?i)", "(?m)", "(?s)", "(?a)"])


@settings(max_examples=400)
@given(flags, parts, st.sampled_from(["", "$"]), st.lists(st.text("akKKüÜ_ \n\xa0٣7%\ud800", max_size=6), max_size=8))
@pytest.mark.slow
def test_a_pattern_finds_what_python_finds(flag, body, end, texts):
    pattern = Pattern(flag + body + end)
    assert pattern.is_linear
    for text in texts:
        assert pattern.search(text) == bool(re.search(pattern.pattern, text)), text


def test_nested_repeats_finish_on_a_text_that_backtracking_never_would():
    pattern = Pattern(r"(\w+\s?)+cleared")
    assert not pattern.search("The invoice was looked at by Zoë " * 3000 + "!")
    assert pattern.search("Zoë has cleared it")


@pytest.mark.parametrize("text", ["(?<!not )approved", r"(a)\1|approved", "a{2000}|approved"])
def test_a_pattern_that_re2_cannot_run_still_works_and_says_so(text):
    pattern = Pattern(text)
    assert not pattern.is_linear and pattern.search("it is approved") and not pattern.search("refused")
