"""Business days and holidays."""

from collections.abc import Mapping
from datetime import date, timedelta
from functools import cached_property
from itertools import islice

from stopgo.core.errors import StopgoError, Unclear
from stopgo.office.settings import CalendarSettings

MAX_DAYS = 36_600
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


class Calendar:
    """The company's working days."""

    def __init__(self, settings: CalendarSettings) -> None:
        self.settings = settings

    def holiday_on(self, day: date) -> str:
        """Its name, or an empty text."""
        return "a company holiday" if day in self.settings.holidays else self.public_holidays.get(day, "")

    def is_business_day(self, day: date) -> bool:
        return WEEKDAYS[day.weekday()] not in self.settings.weekend and not self.holiday_on(day)

    def business_days(self, since: date, until: date) -> int:
        """Those after `since`, up to and with `until`. It is negative if `since` is the later day."""
        if until < since:
            return -self.business_days(until, since)
        if (until - since).days > MAX_DAYS:
            raise Unclear(f"{since} and {until} are over a hundred years apart")
        return sum(self.is_business_day(since + timedelta(step + 1)) for step in range((until - since).days))

    def after(self, day: date, business_days: int) -> date:
        days = (day + timedelta(step + 1) for step in range(7 * MAX_DAYS))
        found = next(islice(filter(self.is_business_day, days), business_days - 1, None), None)
        if found is None:
            raise Unclear("the calendar has no business days")
        return found

    @cached_property
    def public_holidays(self) -> Mapping[date, str]:
        if self.settings.country is None:
            return {}
        try:
            import holidays
        except ImportError:
            fix = 'In the checkout, run: pip install ".[documents]"'
            raise StopgoError(f"A `country` under [calendar] needs the holidays package. {fix}") from None
        try:
            return holidays.country_holidays(self.settings.country, self.settings.subdivision)
        except NotImplementedError as error:
            raise StopgoError(f'{error}. Give ISO codes, such as country = "US", subdivision = "CO".') from None
