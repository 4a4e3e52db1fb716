"""The days that a form asks for, in the policy's time zone."""

from collections.abc import Mapping
from datetime import date, datetime, time, timedelta, tzinfo

from stopgo.core.errors import StopgoError

_YEARS = range(1970, 9000)


def period_in(fields: Mapping[str, str], zone: tzinfo) -> tuple[datetime | None, datetime | None]:
    """From the start of the day `from` to the end of the day `to`. Either may be left empty."""
    first, last = (_day(fields.get(name, ""), zone) for name in ("from", "to"))
    if first and last and first > last:
        raise StopgoError("The first day is after the last. Swap them.")
    return first, last and last + timedelta(1)


def _day(text: str, zone: tzinfo) -> datetime | None:
    if not text:
        return None
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = None
    if day is None or day.year not in _YEARS:
        raise StopgoError("A day cannot be read. Write it like 2026-03-31.")
    return datetime.combine(day, time(), zone)
