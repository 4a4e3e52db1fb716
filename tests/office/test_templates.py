"""Properties of the reader of forms."""

from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.office.templates import Template
from stopgo.office.words import Words, phrase_of

OWN = st.lists(
    st.sampled_from(["amount", "due", "paid", "on", "for", "bill", "of", "date", "total", "note"]),
    min_size=1,
    max_size=3,
)
VALUES = st.sampled_from(["B-12", "Larch Paper", "$1,200.50", "2026-07-06", "a@b.test", "Zo\u00eb O'Neil"])
PARTS = st.lists(st.tuples(OWN, VALUES), min_size=1, max_size=5)
SEEDED = settings(max_examples=150, derandomize=True, deadline=None)


def template_and_values(parts):
    text = "BILL READY: " + ", ".join(f"{' '.join(own)} {{s{number}}}" for number, (own, _) in enumerate(parts))
    return Template(text), {f"s{number}": value for number, (_, value) in enumerate(parts)}


@SEEDED
@given(PARTS, st.sampled_from([str, str.lower, str.upper, lambda text: f"Hello,\n\n*{text}*\n"]))
def test_a_form_that_is_filled_in_is_exact_and_gives_its_values_back(parts, restyle):
    template, values = template_and_values(parts)
    (match,) = template.find(Words(restyle(template.filled(values))))
    assert match.is_exact
    assert {name: phrase_of(text) for name, text in match.slots.items()} == {
        name: phrase_of(text) for name, text in values.items()
    }


@SEEDED
@given(PARTS, st.data())
def test_a_form_that_lacks_a_word_is_a_near_miss(parts, data):
    template, values = template_and_values(parts)
    words = template.filled(values).split(" ")
    own = [number for number, word in enumerate(words) if word.isalpha() and word.islower()]
    del words[data.draw(st.sampled_from(own))]
    (match,) = template.find(Words(" ".join(words)))
    assert not match.is_exact


@SEEDED
@given(PARTS, st.lists(st.sampled_from(["BILL READY:", "amount", "\n", "-", ",", "(", "\0"]) | st.text(max_size=4)))
def test_any_text_is_read_without_an_error(parts, pieces):
    template, _ = template_and_values(parts)
    text = Words(" ".join(pieces))
    for match in (*template.find(text), *template.anywhere(text), *template.as_whole_lines(text)):
        assert 0 <= match.span.start < match.span.stop <= len(text.text)
