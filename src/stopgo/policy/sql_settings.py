"""The `sql` setting of a tool."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Dialect = Literal["postgres", "mysql", "sqlite"]


class SqlSettings(Struct, frozen=True):
    """Which argument of a tool holds SQL, and what is known of the database."""

    argument: Annotated[str, Meta(min_length=1)]
    dialect: Dialect | None = None
    """With none, the text is judged as each of the dialects would read it."""
    schema: str | None = None
    """The schema, or MySQL's database, of a table that is named without one."""
    functions: list[str] = []
    """Further functions that read no table and change nothing."""
