"""The ledger: every record that stopgo writes, on SQLite or PostgreSQL.

All SQL lives in this package. Other code opens a `store.Ledger` and uses its typed stores, such as `ledger.calls`.
`records.py` lists the kinds of record, `tables.py` the tables, and `migrations.py` how a format follows another.
"""
