"""Rows of XLSX and CSV files, and how they changed."""

from stopgo.facts.tables.cells import Value
from stopgo.facts.tables.diff import RowChange, diff_tables
from stopgo.facts.tables.reading import is_table, read_tables
from stopgo.facts.tables.rows import Row, Table

__all__ = ["Row", "RowChange", "Table", "Value", "diff_tables", "is_table", "read_tables"]
