"""Database set-ups that open without an error, and still need care."""

import sqlite3

# From "The WAL-Reset Bug" at https://sqlite.org/wal.html.
_WAL_RESET_FIXED = (3, 51, 3)
_WAL_RESET_BACKPORTS = ((3, 44, 6), (3, 50, 7))


def sqlite_warning() -> str | None:
    """What is unsafe about this Python's SQLite, and the fix."""
    version = sqlite3.sqlite_version_info
    if version >= _WAL_RESET_FIXED or any(version[:2] == fix[:2] and version >= fix for fix in _WAL_RESET_BACKPORTS):
        return None
    return (
        f"This Python has SQLite {'.'.join(map(str, version))}. Unless your distribution has patched it, it has the "
        "WAL-reset bug, which in rare cases corrupts a ledger that two processes write at once. Use a Python with "
        "SQLite 3.51.3 or later, such as conda-forge's, or make the state a PostgreSQL URL."
    )
