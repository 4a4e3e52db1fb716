"""Reading dates and timestamps, and counting months."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from email.utils import format_datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo.core.errors import Unclear
from stopgo.parsers.dates import add_months, dates, moment, months_between

quick = settings(derandomize=True, deadline=None, max_examples=100)
days = st.dates(date(1900, 1, 1), date(2199, 12, 31))
BERLIN = ZoneInfo("Europe/Berlin")

# fmt: off
MARCH_4 = [
    "2026-03-04", "at 2026-03-04T23:30:00-05:00.", "2026/03/04", "4 March 2026", "March 4th, 2026",
    "04-Mar-2026", "04MAR2026", "the 4th of March, 2026", "Mar. 4 2026", "2026-Mar-04", "20260304T093000Z",
    "Wed, 04 Mar 2026 09:30:00 +0000", "lab_2026-03-04.pdf", "OPS-12 March 4, 2026", "March\n4,\n2026",
    "2026\u201103\u201104", "**4 march 2026**", "2026年3月4日", "Wednesday, March 4, 2026",
]
NO_DATE = ["", "OPS-12", "March 2026", "these 4 may fail", "10.1.1.10", "v3.11.12", "1.2.3", "3/4 cup",
           "555-12-3456", "OPS-12 March 2026", "4 markets", "5 invoices 2026", "12 in 2026", "Room 4, 2026"]
UNCLEAR = [
    "3/4/2026", "04.03.2026", "3/14/26", "04-Mar-26", "2026-02-30", "31 April 2026", "13/13/2026", "March 4",
    "4 March", "May 4", "4-6 March 2026", "4 and 5 March 2026", "March 4-6, 2026", "March 4, 5000 units",
    "4. März 2026", "4 de marzo de 2026", "1er mars 2026", "4.III.2026", "Febuary 4, 2026", "4. 3. 2026", "2026 03 04",
    "the fourth of March 2026", "13-15/4/2026", "Monday 4 March 2026", "2026-03-\u202e21",
]
# fmt: on


@pytest.mark.parametrize("text", MARCH_4)
def test_a_date_is_read_in_each_format(text):
    assert dates(text) == [date(2026, 3, 4)]


@pytest.mark.parametrize("text", NO_DATE)
def test_finds_no_date(text):
    assert dates(text) == []


@pytest.mark.parametrize("text", UNCLEAR)
def test_an_ambiguous_date_is_unclear(text):
    with pytest.raises(Unclear):
        dates(text)


def test_keeps_the_order_of_the_text():
    found = dates("5 March 2026 - 6 March 2026, 2026-03-01/2026-03-02, 13/3/2026, 3/14/2026, 3/3/2026")
    assert found == [date(2026, 3, day) for day in (5, 6, 1, 2, 13, 14, 3)]


def test_order_settles_day_and_month_and_is_not_overruled():
    assert dates("04.03.2026", order="dmy") == dates("3/4/2026", order="mdy") == [date(2026, 3, 4)]
    with pytest.raises(Unclear):
        dates("13/4/2026", order="mdy")


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-04T09:30:00Z",
        "2026-03-04 10:30+01:00",
        "2026-03-04T10:30:00",
        "2026-03-04T09:30:00.000+0000",
        "20260304T093000Z",
        "Wed, 04 Mar 2026 04:30:00 -0500 (EST)",
        "4 Mar 2026 09:30 -0000",
        "4 Mar 2026 4:30 EST",
    ],
)
def test_a_timestamp_is_read_in_each_format(text):
    assert moment(text, BERLIN) == datetime(2026, 3, 4, 9, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "zone"),
    [
        ("2026-03-04T09:30", None),
        ("2026-03-29T02:30", BERLIN),
        ("2026-10-25T02:30", BERLIN),
        ("2026-03-04", BERLIN),
        ("2026-03-04T09:30+25:00", None),
        ("Thu, 04 Mar 2026 09:30:00 +0000", None),
        ("04 Mar 26 09:30:00 +0000", None),
        ("04 Mar 2026 09:30:00 IST", BERLIN),
        ("tomorrow", BERLIN),
    ],
)
def test_an_ambiguous_timestamp_is_unclear(text, zone):
    with pytest.raises(Unclear):
        moment(text, zone)


def test_add_months_clamps_and_keeps_the_time():
    assert add_months(date(2024, 1, 31), 1) == date(2024, 2, 29)
    assert add_months(datetime(2026, 1, 31, 9, tzinfo=UTC), -2) == datetime(2025, 11, 30, 9, tzinfo=UTC)


@pytest.mark.parametrize(
    ("earlier", "later", "months"),
    [
        (date(2026, 1, 31), date(2026, 2, 28), 1),
        (date(2026, 1, 15), date(2026, 7, 14), 5),
        (date(2026, 7, 14), date(2026, 1, 15), -5),
        (datetime(2026, 1, 15, 9), datetime(2026, 2, 15, 8), 0),
    ],
)
def test_months_between(earlier, later, months):
    assert months_between(earlier, later) == months


@pytest.mark.parametrize(
    "call",
    [
        lambda: dates(None),
        lambda: moment(5),
        lambda: moment("2026-03-04T09:30", "UTC"),
        lambda: add_months("2026-03-04", 1),
        lambda: months_between(date(2026, 1, 1), datetime(2026, 2, 1)),
    ],
)
def test_a_wrong_type_is_refused(call):
    with pytest.raises(TypeError):
        call()


@quick
@given(days, st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%B %d, %Y", "%d-%b-%Y", "%d.%m.%Y"]))
def test_date_round_trip(day, form):
    assert dates(f"Due {day:{form}}.", order="dmy") == [day]


@quick
@given(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), st.integers(-720, 840))
def test_moment_round_trip(wall, minutes):
    stamp = wall.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert moment(stamp.isoformat()) == stamp
    assert moment(format_datetime(stamp)) == stamp.replace(microsecond=0)


@quick
@given(days, days)
def test_months_between_agrees_with_add_months(first, second):
    earlier, later = sorted([first, second])
    months = months_between(earlier, later)
    assert add_months(earlier, months) <= later < add_months(earlier, months + 1)
    assert months_between(later, earlier) == -months


PIECES = [*"-/., T:Z04", "2026", "0000", "31", "March", "may", "th"]


@quick
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_text_gives_a_result_or_unclear(text):
    with suppress(Unclear):
        dates(text)
    with suppress(Unclear):
        assert moment(text, BERLIN).utcoffset() is not None
