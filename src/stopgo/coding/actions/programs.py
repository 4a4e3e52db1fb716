"""Builds the Exec for a program that cannot be determined."""

from collections.abc import Iterable

from stopgo.coding.actions.partial import unknown
from stopgo.coding.actions.types import Exec


def undetermined(why: str, *, script_from: Iterable[str] = (), wrappers: Iterable[str] = ()) -> Exec:
    missing = unknown(why)
    return Exec(
        determined=False,
        program=missing,
        found_by=missing,
        subcommand=missing,
        subsubcommand=missing,
        flags=set(),
        options=set(),
        operands=set(),
        operand_text="*",
        line="*",
        complete=False,
        directory=missing,
        variables=set(),
        wrappers=set(wrappers),
        input_from=set(),
        script_from=set(script_from),
        sql=missing,
        branches={"*"},
        packages={"*"},
    )
