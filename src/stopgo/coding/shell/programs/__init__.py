"""What common programs do with their arguments. These tables only give facts, and the rules decide on them."""

import re

from stopgo.coding.shell.invocation import Program
from stopgo.coding.shell.programs import (
    archives,
    databases,
    find,
    git,
    interpreters,
    network,
    printers,
    readers,
    runners,
    subcommands,
    wrappers,
    writers,
)

_FAMILIES = (
    subcommands, readers, writers, archives, find, git, network, databases, printers, interpreters, wrappers, runners,
)  # fmt: skip
PROGRAMS: dict[str, Program] = {name: known for family in _FAMILIES for name, known in family.PROGRAMS.items()}
_UNFAMILIAR = Program()


def program_named(name: str) -> Program:
    unversioned = re.sub(r"^(python|pypy|ruby|perl|php|lua)[0-9.]+$", r"\1", name)
    return PROGRAMS.get(unversioned, _UNFAMILIAR)
