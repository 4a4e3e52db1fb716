"""The values that a call gave to one record, for that record's page."""

from collections.abc import Iterator, Sequence
from typing import Any

from stopgo.console.evidence import is_staged
from stopgo.console.wording import shortened, value_words, words_of
from stopgo.ledger.calls import CallRecord
from stopgo.ledger.search.words import holds, phrase_of
from stopgo.report.values import Entry

_MOST_ROWS = 20
_MOST_VALUES = 40


def values_for(key: str, call: CallRecord, account: Sequence[Entry]) -> list[tuple[str, str]]:
    """Lines, each with its label. `account` is what a report said of the call, which names only its first values."""
    if rows := list(_rows_with(key, call)):
        label = "Changed" if call.state == "success" else "Asked to change"
        lines = [(label, _row_words(path, row)) for path, row in rows[:_MOST_ROWS]]
        return lines + [(label, f"{len(rows) - _MOST_ROWS:,} more rows")] * (len(rows) > _MOST_ROWS)
    # One call may change many records.
    lines = [(each.state, each.text) for each in account if each.record is None or holds(each.record, phrase_of(key))]
    if lines or is_staged(call):
        return lines
    given = [
        f"{shortened(words_of(name))} {value_words(value)}"
        for name, value in call.arguments.items()
        if value not in (None, "") and str(value) != key
    ]
    return [("With", _some(given))] if given else []


def _rows_with(key: str, call: CallRecord) -> Iterator[tuple[str, dict[str, Any]]]:
    phrase = phrase_of(key)
    for change in call.arguments["changes"] if is_staged(call) else ():
        for row in change.get("rows", ()):
            sides = (cell[side] for cell in row["cells"] for side in ("before", "after"))
            values = (row["key"], *row.get("unchanged", {}).values(), *sides)
            if any(holds(str(value), phrase) for value in values if value is not None):
                yield change["path"], row


def _row_words(path: str, row: dict[str, Any]) -> str:
    place = f"row {row['row']} of {shortened(path)}" + (f" ({shortened(row['sheet'])})" if row["sheet"] else "")
    cells = [_cell_words(cell) for cell in row["cells"] if cell["before"] != cell["after"]]
    return f"{place}{'' if row['change'] == 'changed' else ', ' + row['change']}: {_some(cells)}"


def _cell_words(cell: dict[str, Any]) -> str:
    before, after = ("empty" if cell[side] in (None, "") else value_words(cell[side]) for side in ("before", "after"))
    return f"{shortened(cell['column'])} from {before} to {after}"


def _some(values: list[str]) -> str:
    more = f" and {len(values) - _MOST_VALUES:,} more" if len(values) > _MOST_VALUES else ""
    return ", ".join(values[:_MOST_VALUES]) + more
