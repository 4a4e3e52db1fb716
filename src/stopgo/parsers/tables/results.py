"""The value of a formula's cell. Whoever wrote the file chose its saved result, so that is only checked, never used."""

import math
from decimal import Decimal

from stopgo.core.errors import Unclear
from stopgo.parsers.tables.cells import Cell, Value


def checked_result(cell: Cell) -> Value:
    """Raises Unclear if it cannot be computed, or if other programs would read another result from the file."""
    result = _computed(cell)
    if cell.computed and not _agree(cell.value, result):
        raise Unclear(
            "Its saved result is wrong or outdated. Recalculate the workbook, or save it without results, as openpyxl "
            "does."
        )
    return result


def has_wrong_result(cell: Cell) -> bool:
    """Whether the formula can be computed, and comes to something other than its saved result."""
    try:
        return not _agree(cell.value, _computed(cell))
    except Unclear:
        return False


def _computed(cell: Cell) -> Value:
    if cell.source is None:
        raise Unclear("It cannot be computed: it is part of an array formula that fills several cells.")
    try:
        return cell.source.as_formatted(cell.source.compute(cell.source.address))
    except (OverflowError, ValueError):
        raise Unclear("It cannot be computed: its result is out of range for the cell's format.") from None


def _agree(saved: Value, result: Value) -> bool:
    if isinstance(saved, Decimal) and isinstance(result, Decimal):
        return math.isclose(saved, result, rel_tol=1e-12, abs_tol=1e-7)
    return saved == result
