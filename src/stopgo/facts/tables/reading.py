"""From the bytes of a file to its tables."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import PurePath

from stopgo.core.errors import Unclear, did_you_mean
from stopgo.facts.tables.cells import Grid, label
from stopgo.facts.tables.delimited import read_delimited
from stopgo.facts.tables.header import table_of
from stopgo.facts.tables.rows import Table
from stopgo.facts.tables.workbook import read_workbook
from stopgo.facts.untrusted import quoted

_WORKBOOKS = (".xlsx", ".xlsm")
_DELIMITED = (".csv", ".tsv")

Key = str | Sequence[str] | None


def is_table(name: str) -> bool:
    return name.lower().endswith(_WORKBOOKS + _DELIMITED)


def read_tables(data: bytes, name: str, *, sheet: str | None = None, key: Key = None) -> list[Table]:
    """The sheets that match `sheet`, a name or a `*` pattern. With a key, only those that have its columns."""
    columns = key_columns(key)
    names, grids = read_grids(data, name, sheet, columns)
    if sheet is not None and not grids:
        raise no_sheet(name, sheet, names)
    tables = [table for title, grid in grids.items() if (table := table_of(title, grid, columns)) is not None]
    if columns and not tables:
        raise no_key(name, columns, grids.values())
    return tables


def key_columns(key: Key) -> tuple[str, ...]:
    return (key,) if isinstance(key, str) else tuple(key or ())


def read_grids(data: bytes, name: str, sheet: str | None, key: Sequence[str]) -> tuple[list[str], dict[str, Grid]]:
    """The names of all sheets, and the cells of those that match. A CSV file is one sheet, which always matches."""
    if name.lower().endswith(_DELIMITED):
        title = PurePath(name).stem
        return [title], {title: read_delimited(data, name, key)}
    if not is_table(name):
        raise Unclear(f"{quoted(name)} is not a table. Tables end in {', '.join(_WORKBOOKS + _DELIMITED)}.")
    pattern = ("*" if sheet is None else sheet).casefold().replace("[", "[[]").replace("?", "[?]")
    return read_workbook(data, name, lambda title: fnmatchcase(title.casefold(), pattern))


def no_sheet(name: str, sheet: str, names: Iterable[str]) -> Unclear:
    return Unclear(f"{quoted(name)} has no sheet {quoted(sheet)}.{did_you_mean(sheet, names)}")


def no_key(name: str, key: Sequence[str], grids: Iterable[Grid]) -> Unclear:
    top = (cell for grid in grids for line in islice(grid.values(), 10) for cell in line.values())
    seen = {text for cell in islice(top, 2_000) if len(text := label(cell)) <= 80 and text.isprintable()}
    missing = next((column for column in key if column not in seen), key[0])
    # Only a near miss is named: a list of what is there could show the file's data.
    hint = did_you_mean(missing, seen - {missing})
    return Unclear(
        f"{quoted(name)} has no header with the key {', '.join(map(quoted, key))}."
        + (hint if hint.endswith("?") else "")
    )
