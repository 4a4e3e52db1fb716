"""Reading the recipients of a mail."""

from contextlib import suppress
from email.utils import formataddr

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.core.errors import Unclear
from stopgo.parsers.addresses import addresses, domains

quick = settings(derandomize=True, deadline=None, max_examples=100)

# fmt: off
ANN = [
    "Ann@A.com", " <ann@a.com> ", "Ann Lee <ann@a.com>", '"Lee, Ann" <ann@a.com>', "ann@a.com (Ann)",
    "Ann O'Lee (HR) <ann@a.com>,", '"ANN@a.com" <ann@a.com>', "ann@a.com <ann@a.com>", "Zoë <ann@a.com>",
    '"Ann @ Acme" <ann@a.com>', "=?utf-8?q?Zo=C3=AB?= <ann@a.com>", "Finance: ann@a.com;",
]
UNCLEAR = [
    "ann", "ann@a.com@b.com", '"bob@b.com" <ann@a.com>', "bob@b.com <ann@a.com>", "ann@a.com (bob@b.com)",
    "=?utf-8?q?bob=40b.com?= <ann@a.com>", "bob\uff20b.com <ann@a.com>", "ann@a.com bob@b.com",
    "<ann@a.com> junk", "<ann@a.com><bob@b.com>", "Lee, Ann <ann@a.com>", '"Ann <ann@a.com>', "<ann@a.com",
    "ann\u200b@a.com", "ann@a.com\x00", "bob%b.com@a.com", "b.com!bob@a.com", "<@b.com:ann@a.com>",
    '"bob@b.com"@a.com', "ann@a.com\nBcc: bob@b.com", "mailto:ann@a.com", "ann@localhost", "ann@[192.0.2.1]",
    "ann@a.com.", "ann@a..com", "ann@\uff41.com", "ann@straße.de", "ann@\u212a.com", "ann@a\u3002com",
    "\u0430nn@a.com", "=?utf-8?q?bob?=@a.com",
]
# fmt: on


@pytest.mark.parametrize("field", ANN)
def test_a_plain_address_is_read(field):
    assert addresses(field) == {"ann@a.com"}


@pytest.mark.parametrize("field", UNCLEAR)
def test_an_address_that_servers_could_read_differently_is_unclear(field):
    with pytest.raises(Unclear):
        addresses(field)


def test_joins_fields_and_lists():
    found = addresses("a@a.com, b@a.com; c@a.com\r\nd+x@a.com", None, ["o'e@b.com"], "")
    assert found == {"a@a.com", "b@a.com", "c@a.com", "d+x@a.com", "o'e@b.com"}
    assert addresses() == addresses("undisclosed-recipients:;") == set()


def test_domains_are_ascii_and_look_alikes_stay_apart():
    assert domains("a@A.com, b@a.com", "c@Bücher.de") == {"a.com", "xn--bcher-kva.de"}
    assert domains("ann@\u0430.com") == {"xn--80a.com"}


@pytest.mark.parametrize("field", [5, b"ann@a.com", [None], {"ann@a.com": "Ann"}, [["ann@a.com"]]])
def test_a_wrong_type_is_refused(field):
    with pytest.raises(TypeError):
        addresses(field)


@quick
@given(
    st.lists(
        st.tuples(st.text('Ab ,;."()é', max_size=12), st.from_regex(r"[a-z]{1,8}@[a-z]{1,8}\.com", fullmatch=True))
    )
)
@pytest.mark.slow
def test_a_formatted_address_reads_back(pairs):
    assert addresses(", ".join(map(formataddr, pairs))) == {address for _, address in pairs}


PIECES = [*'@<>",;:() \\.é', "ann", "a.com", "ann@a.com", "=?utf-8?b?", "?="]


@quick
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_plain_addresses_or_unclear(text):
    found = set()
    with suppress(Unclear):
        found = addresses(text)
    assert addresses(found) == found
