"""The contracts that a table's rows already keep. One is live only if chance is an unlikely cause."""

from collections.abc import Iterator, Mapping

from stopgo.authoring.survey.columns import Column
from stopgo.authoring.survey.families import Family
from stopgo.authoring.survey.keys import Key, has_no_gap
from stopgo.authoring.survey.values import FoundContract
from stopgo.office.settings import Contract

ENOUGH_ROWS = 20
ENOUGH_FORMULAS = 3
MAX_LISTED = 30


def contracts_of(family: Family, key: Key, gives_ids: bool, plain: Mapping[str, Column]) -> Iterator[FoundContract]:
    """`plain` has the columns that are not links, by field. `gives_ids` is whether its keys are given out here."""
    rows = family.rows
    every_row = f"{rows:,} of {rows:,} rows"
    # A contract would also judge the rows of another table on the same sheet.
    is_alone = not any(table.shares_sheet for table in family.tables)
    is_register = gives_ids and is_alone and rows >= ENOUGH_ROWS
    if rows > 1 and key.distinct == rows:
        yield FoundContract(Contract(unique=["key"], required=["key"]), every_row, is_register)
    if gives_ids and has_no_gap(key.texts):
        evidence = f"the ids of {rows:,} rows count up with no gap"
        yield FoundContract(Contract(keep_rows=True), evidence, is_register and len(family.tables) == 1)
    yield from _of_formulas(family)
    for name, column in plain.items():
        yield from _of_values(name, column, is_alone)
    filled = [name for name, column in plain.items() if column.filled == rows > 1 and column not in key.columns]
    if filled := [name for name in filled if not plain[name].formulas]:
        # A new row is often filled in step by step, so a full column shows little.
        yield FoundContract(Contract(required=filled), every_row, is_live=False)


def listed_values(column: Column) -> tuple[str, ...]:
    """The values that the sheet offers for a column of text."""
    has_list = column.dropdown and column.type == "text" and len(column.dropdown.values) <= MAX_LISTED
    return column.dropdown.values if column.dropdown and has_list else ()


def _of_formulas(family: Family) -> Iterator[FoundContract]:
    computed = [column for column in family.columns if column.formulas or column.spare_formulas > 1]
    if not computed:
        return
    formulas = sum(column.formulas for column in computed)
    typed = sum(max(column.filled + column.unreadable - column.formulas, 0) for column in computed)
    longest = max(column.formulas + column.spare_formulas for column in computed)
    evidence = f"{formulas:,} of {formulas + typed:,} cells under {', '.join(each.header for each in computed)}"
    yield FoundContract(Contract(keep_formulas=True), evidence, not typed and longest >= ENOUGH_FORMULAS)


def _of_values(name: str, column: Column, is_alone: bool) -> Iterator[FoundContract]:
    # Where cells are empty today, emptying one is honest work.
    blank = [""] if column.filled < len(column.texts) else []
    if column.dropdown and (offered := listed_values(column)):
        known = {value.casefold() for value in offered}
        kept = sum(text.casefold() in known for text in column.texts)
        is_live = column.dropdown.is_strict and is_alone and kept == column.filled
        evidence = f"the sheet's own list, kept in {kept:,} of {column.filled:,} cells"
        yield FoundContract(Contract(allowed={name: [*offered, *(blank if is_live else ())]}), evidence, is_live)
    elif column.is_state and column.values:
        evidence = f"seen in {sum(column.spellings[text] for text in column.values):,} of {len(column.texts):,} rows"
        yield FoundContract(Contract(allowed={name: list(column.values)}), evidence, is_live=False)
