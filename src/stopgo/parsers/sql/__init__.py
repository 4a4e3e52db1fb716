"""Reads what SQL statements do, without a database. `statements.effects_of` is the way in, and needs sqlglot."""
