"""Chooses the columns that identify a table's rows, and finds the pattern that its ids follow."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from stopgo.authoring.survey.columns import MOST, Column
from stopgo.authoring.survey.families import Family
from stopgo.authoring.survey.names import ID_WORDS
from stopgo.core.errors import Unclear
from stopgo.parsers.tables.cells import spelling

_NEARLY_ALL = 0.9
_MAX_PAIRED = 6
_DIGITS = re.compile(r"[0-9]+")


@dataclass(frozen=True)
class Key:
    """The columns of a record's key."""

    columns: tuple[Column, ...]

    @property
    def texts(self) -> list[str]:
        """One for each row that has a key."""
        rows = zip(*(column.texts for column in self.columns), strict=True)
        return [" / ".join(filter(None, parts)) for parts in rows if any(parts)]

    @property
    def distinct(self) -> int:
        return len(self.columns[0].names) if len(self.columns) == 1 else len(set(self.texts))


def grains_of(families: Sequence[Family]) -> dict[str, float]:
    """For each header, the share of distinct values that it has over all tables.

    Six rows may name six suppliers by chance. The larger tables show that suppliers repeat, and invoices do not.
    """
    distinct: Counter[str] = Counter()
    cells: Counter[str] = Counter()
    for column in (column for family in families for column in family.columns if column.cells):
        distinct[spelling(column.header)] += len(column.names)
        cells[spelling(column.header)] += len(column.cells)
    return {name: distinct[name] / cells[name] for name in cells}


def key_of(family: Family, grains: Mapping[str, float]) -> Key:
    """Raises Unclear if nothing identifies the rows."""
    if family.slot:
        return Key((family.columns[0],))
    usable = [
        column
        for column in family.columns
        if len(column.cells) >= MOST * family.rows and not (column.formulas or column.is_secret or column.is_state)
    ]
    ids = [column for column in usable if column.is_id]
    unique = [each for each in ids if each.distinct >= (0.5 if family.is_named_for(each) else _NEARLY_ALL)]

    def rank(column: Column) -> tuple[bool, ...]:
        is_fine = grains.get(spelling(column.header), 1) >= MOST
        # A code more often stands for a kind of thing than for one thing.
        is_named_id = bool(column.words & ID_WORDS - {"code"})
        return family.is_named_for(column), not _is_counter(column), is_named_id, is_fine

    if unique:
        return Key((max(unique, key=rank),))
    if ids and family.is_log:
        return Key((max(ids, key=lambda column: column.distinct),))
    texts = [each for each in usable if each.type in ("text", "address") and max(map(len, each.texts), default=0) <= 80]
    names = [each for each in texts if each.type == "address" or "name" in each.words or each is family.columns[0]]
    halves = [each for each in names if each.words & {"first", "last"}]
    singles = [(column,) for column in names if column not in halves]
    parts = [*ids, *(each for each in usable if each not in ids and (each in texts or each.type in ("date", "time")))]
    for columns in [*singles, *combinations(halves, 2), *combinations(parts[:_MAX_PAIRED], 2)]:
        if family.rows and Key(columns).distinct == family.rows:
            return Key(columns)
    if ids:
        return Key((max(ids, key=lambda column: column.distinct),))
    if not family.rows:
        raise Unclear("It has no rows, and no header names an id. Declare its `key` by hand.")
    raise Unclear("No column, and no pair of columns, tells its rows apart. Give it a column of ids.")


def pattern_of(keys: Sequence[str]) -> tuple[str, int] | None:
    """An expression for ids that share their letters and differ in their digits, and how many of the keys it fits."""
    shapes = Counter(_DIGITS.sub("0", key) for key in set(keys))
    shape, count = shapes.most_common(1)[0] if shapes else ("", 0)
    # The letters of a single id may be a person's name. Digits alone would match amounts and dates.
    if count < max(2, _NEARLY_ALL * shapes.total()) or not re.fullmatch(r"[A-Za-z][A-Za-z0_./-]*0[A-Za-z]*", shape):
        return None
    fitting = [key for key in keys if _DIGITS.sub("0", key) == shape]
    pattern, *literals = shape.replace(".", r"\.").split("0")
    for runs, literal in zip(zip(*map(_DIGITS.findall, fitting), strict=True), literals, strict=True):
        widths = set(map(len, runs))
        pattern += (rf"\d{{{min(widths)}}}" if len(widths) == 1 and min(widths) > 2 else r"\d+") + literal
    return rf"\b{pattern}\b", len(fitting)


def has_no_gap(keys: Sequence[str]) -> bool:
    """Whether the ids count up one by one, so that no row between the first and the last was removed."""
    found = [re.fullmatch(r"(.*?)([0-9]{1,18})", key) for key in keys]
    numbers = {int(each[2]) for each in found if each}
    is_one_series = all(found) and len({each[1] for each in found if each}) == 1
    return is_one_series and max(numbers) - min(numbers) + 1 == len(numbers) > 2


def _is_counter(column: Column) -> bool:
    """A row's number identifies it, but a message that holds that number rarely means the row."""
    if not column.cells:
        return bool(column.words & {"line", "row"})
    texts = list(filter(None, column.texts))
    return all(text.isdecimal() and len(text) < 5 for text in texts) and (texts[0] == "1" or has_no_gap(texts))
