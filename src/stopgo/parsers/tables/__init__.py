"""Rows of XLSX and CSV files, and how they changed."""

from stopgo.parsers.tables.cells import Value
from stopgo.parsers.tables.diff import RowChange, diff_tables
from stopgo.parsers.tables.reading import is_table, read_tables
from stopgo.parsers.tables.rows import Row, Table

__all__ = ["Row", "RowChange", "Table", "Value", "diff_tables", "is_table", "read_tables"]
