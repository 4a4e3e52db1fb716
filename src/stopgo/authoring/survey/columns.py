"""What the cells of one column show: its type, whether it holds ids, and its values if they are few."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, date
from functools import cached_property
from typing import Any

from stopgo.authoring.survey.names import ID_WORDS, MONTH, words_of
from stopgo.authoring.survey.sheets import SheetTable
from stopgo.authoring.survey.values import DateOrder
from stopgo.core.errors import Unclear
from stopgo.office.calendar import Calendar
from stopgo.office.settings import CalendarSettings, FieldType
from stopgo.office.tables import header_for
from stopgo.office.values import Converter, text_of
from stopgo.office.words import Phrase, phrase_of

MOST = 0.8
"""The share of a column's cells that decides what the column is."""
MAX_VALUES = 12
MAX_TYPED = 1000
"""How many cells of a column are tried against each type."""

_MONEY_WORDS = frozenset({"amount", "amt", "price", "cost", "debit", "credit", "fee", "salary"})
_STATE_WORDS = frozenset({"status", "state", "stage", "result", "outcome", "priority"})
_KIND_WORDS = frozenset({"type", "category", "method", "classification"})
_SECRET_WORDS = frozenset(
    {"tax", "ssn", "tin", "bank", "routing", "iban", "card", "phone", "fax", "zip", "postcode", "password", "passport"}
)
_PERSONAL_WORDS = _SECRET_WORDS | {
    "name", "by", "to", "contact", "manager", "mgr", "supervisor", "approver", "reviewer", "owner", "assignee",
    "address", "birth", "dob", "diagnosis", "note", "notes", "comment", "comments", "description",
}  # fmt: skip
_PLACEHOLDER = re.compile(r"\W*|n/?a|none|tbd", re.IGNORECASE)
_ID = re.compile(r"(?=\S*\d)[\w#][\w#./-]{0,39}")
_FIGURE = re.compile(r"\W*(?:[A-Z]{3} ?)?\W*\d[\d\s.,']*(?:[A-Z]{3})?[^\w%]*")
_TOO_TELLING = re.compile(r"@|\d{3}|.{61}")
_CURRENCY = re.compile(r"[$£€¥₹]|\b(?:USD|EUR|GBP)\b")
_DATE = re.compile(rf"(?:\w+day,? )?(?:\d|(?:{MONTH})\b).{{5,32}}", re.IGNORECASE)
_CLOCK = re.compile(r"\d:\d\d")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([/.-])(\d\d?)\2(?:\d\d|\d{4})\b")
_CONVERTERS = [Converter(Calendar(CalendarSettings(date_order=order)), UTC) for order in ("mdy", "dmy")]


class Column:
    """One column, over all the tables of a record."""

    def __init__(self, header: str, tables: Sequence[SheetTable]) -> None:
        self.header = header
        self.words = frozenset(words_of(header))
        self.cells: list[Any] = []
        """The values that say something. A dash or `n/a` does not."""
        self.texts: list[str] = []
        """One for each row, which is empty if the row has no value."""
        self.formulas = 0
        self.unreadable = 0
        for row in (row for table in tables for row in table.rows):
            name = header_for(row, header)
            self.formulas += name in row.formulas
            try:
                value = row[name]
            except Unclear:
                self.unreadable += 1
                value = None
            self.texts.append(text_of(value))
            if not _PLACEHOLDER.fullmatch(self.texts[-1]):
                self.cells.append(value)
        self.filled = len(self.texts) - self.texts.count("")
        self.spare_formulas = sum(header in row.formulas for table in tables for row in table.others)
        lists = {table.dropdowns.get(header) for table in tables}
        is_shared = None not in lists and len({each.values for each in lists if each}) == 1
        self.dropdown = lists.pop() if is_shared else None

    @cached_property
    def names(self) -> Counter[Phrase]:
        """How often each value stands in it, compared as keys are."""
        return Counter(phrase_of(text_of(cell)) for cell in self.cells)

    @property
    def distinct(self) -> float:
        """The share of rows with a value of their own."""
        return len(self.names) / len(self.texts) if self.texts else 1

    @property
    def type(self) -> FieldType:
        return self._typed[0]

    @property
    def evidence(self) -> str:
        """What a reader should know before a rule relies on its type."""
        kind, misfits = self._typed
        notes = []
        if kind != "text" and not self.cells:
            notes.append("typed by its name alone")
        if kind in ("text", "number") and self._named_type != "text":
            notes.append(f"too few of its cells can be read as `{self._named_type}`")
        if misfits:
            notes.append(f"{misfits:,} of {self.filled - len(self.cells[MAX_TYPED:]):,} cells do not fit")
        if self.unreadable:
            notes.append(f"{self.unreadable:,} of {len(self.texts):,} cells cannot be computed or read")
        return "; ".join(notes)

    @property
    def is_secret(self) -> bool:
        """Such as a tax id. It must not be a key, since refusals and the ledger show keys."""
        return bool(self.words & _SECRET_WORDS)

    @property
    def is_id(self) -> bool:
        is_named = bool(self.words & ID_WORDS)
        has_ids = self._share(lambda text: bool(_ID.fullmatch(text))) >= MOST
        return self.type == self._named_type == "text" and not self.is_secret and (is_named or has_ids)

    @property
    def is_state(self) -> bool:
        return bool(self.words & _STATE_WORDS)

    @cached_property
    def spellings(self) -> Counter[str]:
        """How often each value stands in it. A value counts under its most usual spelling."""
        usual: dict[Phrase, str] = {}
        counts: Counter[str] = Counter()
        for text, count in Counter(filter(None, self.texts)).most_common():
            counts[usual.setdefault(phrase_of(text) or (text,), text)] += count
        return counts

    @cached_property
    def values(self) -> tuple[str, ...]:
        """Its values, with the most frequent first, if it has only a few and they describe no one person."""
        counts = self.spellings
        shown = tuple(text for text, _ in counts.most_common(MAX_VALUES) if not _TOO_TELLING.search(text))
        if self.type != "text" or self.words & _PERSONAL_WORDS:
            return ()
        if self.is_state or self.words & _KIND_WORDS:  # A few misspellings must not hide the usual values.
            return shown if sum(counts[text] for text in shown) >= MOST * counts.total() else ()
        return shown if 1 < len(shown) == len(counts) <= counts.total() / 2 else ()

    @cached_property
    def _typed(self) -> tuple[FieldType, int]:
        """Its type, and how many cells do not fit that."""
        tried = self.cells[:MAX_TYPED]
        for kind in self._likely_types():
            fitting = sum(_fits(kind, cell) for cell in tried)
            if fitting >= MOST * len(tried):
                placeholders = self.filled - len(self.cells)
                return kind, len(tried) - fitting + placeholders
        return "text", 0

    @property
    def _named_type(self) -> FieldType:
        """The type that its header suggests."""
        if "date" in self.words:
            return "date"
        if "email" in self.words:
            return "address"
        is_money = self.words & _MONEY_WORDS or _CURRENCY.search(self.header)
        return "money" if is_money and not self.words & {"percent", *ID_WORDS} else "text"

    def _likely_types(self) -> list[FieldType]:
        is_code = bool(self.words & (ID_WORDS | _SECRET_WORDS)) and "of" not in self.words  # As in `Number of days`.
        if not self.cells:
            return [] if self._named_type == "text" else [self._named_type]
        kinds: list[FieldType] = ["boolean", "address"]
        if not self.words & ID_WORDS or "date" in self.words:
            kinds += ["time", "date"]
        if self._named_type == "money" or self._share(lambda text: bool(_CURRENCY.search(text))):
            kinds.append("money")
        elif not is_code and not self._has_codes:
            # Never `integer`: whole numbers today do not rule out half a day tomorrow.
            kinds.append("number")
        return kinds

    @property
    def _has_codes(self) -> bool:
        """A leading zero shows a code. So does one fixed width, if that is large or some values have letters."""
        texts = list(map(text_of, self.cells))
        is_one_width = len(set(map(len, texts))) == 1 and all(map(str.isalnum, texts))
        is_fixed = is_one_width and (len(texts[0]) > 6 or not all(map(str.isdecimal, texts)))
        return is_fixed or any(re.fullmatch(r"0\d+", text) for text in texts)

    def _share(self, holds: Callable[[str], bool]) -> float:
        tried = self.cells[:MAX_TYPED]
        return sum(holds(text_of(cell)) for cell in tried) / max(len(tried), 1)


def _fits(kind: FieldType, cell: Any) -> bool:
    """The reader finds a date or an amount inside a sentence too, so the cell must also look like one."""
    text = text_of(cell)
    looks = {
        "boolean": text.lower() in ("true", "false"),
        "address": "@" in text,
        "time": _DATE.fullmatch(text) and _CLOCK.search(text),
        "date": _DATE.fullmatch(text),
    }
    if not looks.get(kind, _FIGURE.fullmatch(text)):
        return False
    for converter in _CONVERTERS:
        try:
            converter.typed(kind, cell)
        except Unclear:
            continue
        return True
    return False


def date_order(columns: Iterable[Column]) -> tuple[DateOrder | None, str]:
    """The order that the written dates show, and the evidence. That is empty if no date needs an order."""
    cells = (cell for each in columns if each.type in ("date", "time") for cell in each.cells)
    written = (_DAY_AND_MONTH.match(text_of(cell)) for cell in cells if not isinstance(cell, date))
    pairs = [(int(found[1]), int(found[3])) for found in written if found]
    day_first = sum(first > 12 for first, _ in pairs)
    month_first = sum(second > 12 for _, second in pairs)
    if not pairs:
        return None, ""
    if bool(day_first) == bool(month_first):
        counts = f"{day_first:,} must have the day first and {month_first:,} the month"
        return None, f"of {len(pairs):,} dates such as 03/04/2026, {counts}"
    order: DateOrder = "dmy" if day_first else "mdy"
    return order, f"{day_first or month_first:,} of {len(pairs):,} dates can be read only this way"
