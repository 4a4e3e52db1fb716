"""The targets of fuzz.py. Each module has a `target(scratch)` that yields its seeds, its mutator and its oracle."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from fuzzing.mutation import Mutator

TARGETS = ("jsonrpc", "hooks", "shell", "receipts", "runs", "backups")


class Target(NamedTuple):
    """One parser to fuzz: valid inputs, a way to change them, and the check of each result."""

    seeds: list[bytes]
    mutate: Mutator
    check: Callable[[bytes], bool]
    """Raises on a finding. Otherwise, whether the parser accepted the input."""


class _LoggedErrors(logging.Handler):
    """The gate turns its own bugs into a deny and a logged traceback. Here they are findings."""

    def __init__(self) -> None:
        super().__init__()
        self.errors: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            self.errors.append(record.exc_info[1])


@contextmanager
def opened(name: str, scratch: Path) -> Iterator[Target]:
    """The target of that name, whose check also raises any error that the gate only logged."""
    log = logging.getLogger("stopgo")
    logged = _LoggedErrors()
    with contextmanager(import_module(f"fuzzing.{name}").target)(scratch) as target:

        def check(data: bytes) -> bool:
            logged.errors.clear()
            accepted = target.check(data)
            if logged.errors:
                raise logged.errors[0]
            return accepted

        log.addHandler(logged)
        try:
            yield target._replace(check=check)
        finally:
            log.removeHandler(logged)
