"""Read dates and timestamps from text, and count in calendar months."""

import calendar
import difflib
import re
import unicodedata
from collections.abc import Iterator
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import Literal, TypeVar

from stopgo.core.errors import Unclear
from stopgo.parsers.scale_words import LINKS, ORDINARY

__all__ = ["add_months", "dates", "moment", "months_between"]

Day = TypeVar("Day", bound=date)

# Spelled out, since the calendar module's names follow the locale.
MONTH_NAMES = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_MONTHS = tuple(name[:3] for name in MONTH_NAMES)
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_RFC_2822_ZONES = {
    "UT": 0, "UTC": 0, "GMT": 0, "Z": 0,
    "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
}  # fmt: skip

_NUMERIC = re.compile(
    r"(?<!\d)(?<!\d\.)(?:(\d{1,4})(?P<separator>[-/.])(\d\d?)(?P=separator)(\d{1,5})(?!\.?\d)"
    r"|(\d{4})(\d\d)(\d\d)(?=T\d{4}))"
)
_MONTH_NAME = re.compile(
    r"(?<![^\W\d_])(?ai:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t(?:ember)?)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)(?![^\W\d_])"
)
_DAY = r"(?P<day>\d\d?)(?P<ordinal>(?i:st|nd|rd|th))?"
_YEAR = r"(?P<year>\d{4})(?!\d)"
_DAY_BEFORE = re.compile(rf"(?<![^\W_])(?<!\d[.:])(?<![$€£#]){_DAY}(?:(?: day)? of |\.? |[-/.])?$")
_DAY_AFTER = re.compile(rf"(?:\.? (?:the )?|[-/.])?{_DAY}(?![^\W_]|[.:]\d\d?(?!\d))")
_YEAR_BEFORE = re.compile(rf"(?<!\d){_YEAR}[-/.]$")
_YEAR_AFTER = re.compile(rf"(?:\.? ?, ?|\.? (?:of )?|[-/.])?{_YEAR}")
_ENDS_AN_ID = re.compile(r"(?:[A-Z][A-Z0-9]+|\d{4}-\d\d)-\d\d? $")
_ANOTHER_DAY = re.compile(r"(?<![\w./:-])\d\d?(?:st|nd|rd|th)?(?: ?[-/&] ?| (?:to|and|or|through|until) (?:the )?)$")
_CJK = re.compile(r"(?<!\d)(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일号]")
_RECENT = r"(?:19|20)\d\d"
_ORDINAL = (
    r"(?:twenty-|thirty-)?(?:first|second|third|(?:four|fif|six|seven|eigh|nin|ten|eleven|twelf|\w+teen|\w+tie)th)"
)
# Text that looks like a date, in a format that this module does not read.
_UNREAD = re.compile(
    rf"(?<![\w./-])(?:\d\d?(?: ?[./-] | [./-])\d\d? ?[./-] ?{_RECENT}|\d\d?(?:\.\d\d?[/-]|/\d\d?[.-]){_RECENT}"
    rf"|{_RECENT}(?: [01]\d |\. ?\d\d?\. |-\d\d/|/\d\d-)[0-3]?\d)(?![\w/-]|[.,]\d)"
    rf"|(?i:\b{_ORDINAL} (?:day )?of {_MONTH_NAME.pattern}|{_MONTH_NAME.pattern} (?:the )?{_ORDINAL},? {_RECENT})"
)
_WORD = r"[^\s\d!-@\[-`{-~]{3,15}+"
_DAY_WORD_YEAR = re.compile(
    rf"(?<![\w.,$#/-])(?:[0-2]?\d|3[01])(?:er|st|nd|rd|th|\xba)?(?:\.? (?:de |of )?|[-./])(?P<word>{_WORD})"
    rf"(?:[.,]? (?:del? )?|[-./]){_RECENT}(?![\w-])"
)
_WORD_DAY_YEAR = re.compile(rf"(?<!\w)(?P<word>{_WORD})\.? \d\d?(?:st|nd|rd|th)?,? {_RECENT}(?![\w-])")
_WEEKDAY_BEFORE = re.compile(r"(?i)\b(mon|tue|wed|thu|fri|sat|sun)(?:day|sday|nesday|rsday|urday|\.?,),? (?:the )?$")
_DASHES = str.maketrans("\u2010\u2011\u2012\u2013\u2212", "-----")
_REACH = 24  # How far before a month's name its day is looked for.

_ISO_TIMESTAMP = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d|\d{8})[T ]"
    r"(?P<time>\d\d(?::\d\d(?::\d\d(?:[.,]\d++)?)?)?|\d{4}|\d{6}(?:[.,]\d++)?)"
    r" ?(?P<zone>Z|UTC|GMT|[-+]\d\d(?::?[0-5]\d)?)?",
    re.ASCII | re.IGNORECASE,
)
_MAIL_TIMESTAMP = re.compile(
    rf"(?:(?P<weekday>{'|'.join(_WEEKDAYS)}), ?)?(?P<day>\d\d?) (?P<month>{'|'.join(_MONTHS)}) "
    r"(?P<year>\d{4}) (?P<time>\d\d?:\d\d(?::\d\d)?)"
    rf"(?: (?P<zone>[-+]\d\d:?[0-5]\d|{'|'.join(_RFC_2822_ZONES)})(?: \([^()]*+\))?)?",
    re.ASCII | re.IGNORECASE,
)


def dates(text: str, *, order: Literal["dmy", "mdy"] | None = None) -> list[date]:
    """Every date in `text`, in order. `order` says how to read dates such as 3/4/2026."""
    if not isinstance(text, str):
        raise TypeError(f"dates() reads a str, not {type(text).__name__}.")
    if order not in (None, "dmy", "mdy"):
        raise ValueError(f"`order` must be 'dmy' or 'mdy', not {order!r}.")
    if re.search("[\u202d\u202e]", text):
        raise Unclear("The text holds a character that reverses how digits are shown. Remove it.")
    hidden = {ord(char): None for char in set(text) if unicodedata.category(char) == "Cf"}
    text = " ".join(text.translate(hidden).translate(_DASHES).split())
    text = _CJK.sub(r" \1-\2-\3 ", text)
    found = sorted([*_numeric_dates(text, order), *_named_dates(text)])
    if written := next(_unread_dates(text), None):
        raise Unclear(f"{written!r} looks like a date in a spelling that is not read. Write YYYY-MM-DD.")
    for start, day in found:
        weekday = _WEEKDAY_BEFORE.search(text, max(start - _REACH, 0), start)
        if weekday and weekday[1].lower() != _WEEKDAYS[day.weekday()]:
            raise Unclear(f"{day} is a {_WEEKDAYS[day.weekday()].title()}, not a {weekday[1]}. Correct one of them.")
    return [day for _, day in found]


def _unread_dates(text: str) -> Iterator[str]:
    """Text that may be a date in an unknown format, such as one with a foreign or misspelt month."""
    yield from (found[0] for found in _UNREAD.finditer(text))
    for found in _DAY_WORD_YEAR.finditer(text):
        word = found["word"].lower()
        is_plural = word.isascii() and len(word) > 5 and word.endswith("s")
        if not (_MONTH_NAME.fullmatch(word) or word in ORDINARY or word in LINKS or is_plural):
            yield found[0]
    for found in _WORD_DAY_YEAR.finditer(text):
        word = found["word"].lower()
        if not _MONTH_NAME.fullmatch(word) and difflib.get_close_matches(word, MONTH_NAMES, 1, 0.7):
            yield found[0]


def _numeric_dates(text: str, order: str | None) -> Iterator[tuple[int, date]]:
    for found in _NUMERIC.finditer(text):
        written = found[0]
        separator = found["separator"]
        first, middle, last = found.group(1, 3, 4) if separator else found.group(5, 6, 7)
        if len(first) == 4 and len(last) <= 2:
            yield found.start(), _real_date(written, int(first), int(middle), int(last))
        elif len(first) <= 2 and len(last) == 4:
            other = _ANOTHER_DAY.search(text, max(found.start() - _REACH, 0), found.start())
            if other and " " not in other[0]:
                raise Unclear(f"{other[0] + written!r} names more than one day. Write each date in full.")
            yield found.start(), _ordered_date(written, int(first), int(middle), int(last), order)
        elif len(first) <= 2 and len(last) >= 2 and _could_be_a_date(found):
            raise Unclear(f"{written!r} has no four-digit year, so its century is open. Write YYYY-MM-DD.")


def _could_be_a_date(found: re.Match[str]) -> bool:
    """Tell 04.03.26 from v3.11.12, 0.12.10 and 55-66-77."""
    first, middle, last = (int(part) for part in found.group(1, 3, 4))
    if found["separator"] != "/" and (last > 99 or found.string[found.start() - 1 : found.start()].isalpha()):
        return False
    if first == 0 and len(found[1]) != 2:
        return False
    readings = ((first, middle), (middle, first), (last, middle))
    return any(1 <= day <= 31 and 1 <= month <= 12 for day, month in readings)


def _ordered_date(written: str, first: int, second: int, year: int, order: str | None) -> date:
    if order is None and first != second and max(first, second) <= 12:
        day_first = _real_date(written, year, second, first)
        month_first = _real_date(written, year, first, second)
        raise Unclear(f"{written!r} is {day_first} or {month_first}. Write YYYY-MM-DD, or pass `order`.")
    is_day_first = order == "dmy" if order else first > 12
    return _real_date(written, year, second, first) if is_day_first else _real_date(written, year, first, second)


def _named_dates(text: str) -> Iterator[tuple[int, date]]:
    read_to = 0  # The end of the last date, so that two dates never share digits.
    for name in _MONTH_NAME.finditer(text):
        reach = max(read_to, name.start() - _REACH)
        day_after = _DAY_AFTER.match(text, name.end())
        day_before = _DAY_BEFORE.search(text, reach, name.start())
        if _ENDS_AN_ID.search(text, reach, name.start()):
            day_before = None

        day, year = day_after, None
        if day_after:
            year = _YEAR_AFTER.match(text, day_after.end())
            if not year and not day_before:
                year = _YEAR_BEFORE.search(text, reach, name.start())
        if not year and day_before:
            day, year = day_before, _YEAR_AFTER.match(text, name.end())
        if not day:
            continue

        parts = [part for part in (name, day, year) if part]
        start = min(part.start() for part in parts)
        read_to = max(part.end() for part in parts)
        written = text[start:read_to]
        if not year:
            if name[0] == "may" and not day["ordinal"] and written.count(" ") == 1:
                continue  # "these 4 may fail"
            raise Unclear(f"{written!r} has no four-digit year, so it could be in any. Write YYYY-MM-DD.")
        if day is day_before and (other := _ANOTHER_DAY.search(text, reach, start)):
            raise Unclear(f"{other[0] + written!r} names more than one day. Write each date in full.")
        if not 1900 <= int(year["year"]) < 2200 and re.match(r" [a-z]", text[read_to : read_to + 2]):
            raise Unclear(f"{written!r} ends in a year or in a count. Write YYYY-MM-DD.")
        month = _MONTHS.index(name[0][:3].lower()) + 1
        yield start, _real_date(written, int(year["year"]), month, int(day["day"]))


def _real_date(written: str, year: int, month: int, day: int) -> date:
    try:
        return date(year, month, day)
    except ValueError:
        raise Unclear(
            f"{written!r} reads as day {day} of month {month} of {year}, which does not exist. "
            "Write the intended date as YYYY-MM-DD."
        ) from None


def moment(text: str, zone: tzinfo | None = None) -> datetime:
    """One ISO 8601 or RFC 2822 timestamp as an aware datetime. `zone` places one that has no offset."""
    if not isinstance(text, str):
        raise TypeError(f"moment() reads a str, not {type(text).__name__}.")
    if not isinstance(zone, tzinfo | None):
        raise TypeError(f"moment() takes `zone` as a tzinfo such as ZoneInfo('UTC'), not {zone!r}.")
    text = " ".join(text.split())
    shown = repr(text[:60])
    try:
        wall, offset = _wall_time(text)
        if offset:
            return wall.replace(tzinfo=_fixed_zone(offset))
    except ValueError as error:
        raise Unclear(f"{shown} is not a timestamp: {error}. Write it like 2026-03-04T09:30:00Z.") from None
    if zone is None:
        raise Unclear(f"{shown} has no time zone, so it could be in any. Add an offset, or pass `zone`.")
    first, second = wall.replace(tzinfo=zone), wall.replace(tzinfo=zone, fold=1)
    if first.utcoffset() != second.utcoffset():
        raise Unclear(
            f"{shown} falls in a clock change in {zone}, so it happens twice or never: "
            f"{first.isoformat()} or {second.isoformat()}. Add an offset."
        )
    return first


def _wall_time(text: str) -> tuple[datetime, str | None]:
    # The shapes are checked here because the standard parsers accept, and guess at, much more.
    if found := _ISO_TIMESTAMP.fullmatch(text):
        return datetime.fromisoformat(f"{found['day']}T{found['time']}"), found["zone"]
    if not (found := _MAIL_TIMESTAMP.fullmatch(text)):
        raise ValueError("it needs a full date and a time, in ISO 8601 or RFC 2822 form")
    day = date(int(found["year"]), _MONTHS.index(found["month"].lower()) + 1, int(found["day"]))
    if found["weekday"] and found["weekday"].lower() != _WEEKDAYS[day.weekday()]:
        raise ValueError(f"{day} is a {_WEEKDAYS[day.weekday()].title()}, not a {found['weekday']}")
    hour, rest = found["time"].split(":", 1)
    return datetime.fromisoformat(f"{day}T{hour:0>2}:{rest}"), found["zone"]


def _fixed_zone(offset: str) -> timezone:
    if offset.upper() in _RFC_2822_ZONES:
        return timezone(timedelta(hours=_RFC_2822_ZONES[offset.upper()]))
    size = timedelta(hours=int(offset[1:3]), minutes=int(offset[3:].lstrip(":") or 0))
    return timezone(-size if offset[0] == "-" else size)


def add_months(day: Day, months: int) -> Day:
    """The same day `months` calendar months later, or that month's last day if it is shorter."""
    if not isinstance(day, date) or not isinstance(months, int) or isinstance(months, bool):
        raise TypeError(f"add_months() takes a date and an int, not {day!r} and {months!r}.")
    year, index = divmod(day.year * 12 + day.month - 1 + months, 12)
    return day.replace(year=year, month=index + 1, day=min(day.day, calendar.monthrange(year, index + 1)[1]))


def months_between(earlier: date, later: date) -> int:
    """Whole calendar months, as add_months() counts them. Negative if the dates are reversed."""
    if not isinstance(earlier, date) or not isinstance(later, date):
        raise TypeError(f"months_between() takes two dates, not {earlier!r} and {later!r}.")
    if isinstance(earlier, datetime) != isinstance(later, datetime):
        raise TypeError("months_between() takes two dates or two datetimes. Call .date() on the datetime.")
    if later < earlier:
        return -months_between(later, earlier)
    if isinstance(earlier, datetime) and isinstance(later, datetime) and earlier.tzinfo:
        later = later.astimezone(earlier.tzinfo)  # Count on one calendar.
    months = (later.year - earlier.year) * 12 + later.month - earlier.month
    if add_months(earlier, months) > later:
        months -= 1
    return max(0, months)
