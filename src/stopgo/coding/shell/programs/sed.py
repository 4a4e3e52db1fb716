"""Reads a `sed` script that only replaces plain text, so that it can be judged like an edit."""

import re

from stopgo.coding.actions.edits import Substitution
from stopgo.coding.actions.partial import is_known

MAX_SCRIPT = 2000
MAX_STEPS = 20

_PART = r"((?:(?!\1)[^\\\n]|\\.)*+)"
_COMMAND = re.compile(rf"\s*s([/|#,:@!]){_PART}\1{_PART}\1(g?)[ ]*(?:[;\n]|\Z)")
_ATOM = re.compile(r"\\.|.")
_SPECIAL = "*[$^\\"
_SPECIAL_IF_EXTENDED = "+?(){}|"


def substitutions_in(script: str, *, is_extended: bool) -> tuple[Substitution, ...] | None:
    """None unless each command is `s/old/new/` or `s/old/new/g`, with no operator but `.` and a first `^`."""
    steps: list[Substitution] = []
    position = 0
    while position < len(script):
        command = _COMMAND.match(script, position) if is_known(script) and len(script) <= MAX_SCRIPT else None
        if command is None or len(steps) == MAX_STEPS:
            return None
        old, new = _pattern(command[2], is_extended), _replacement(command[3], command[1])
        if old is None or new is None:
            return None
        # The group keeps what stands before the first match on a line.
        before = "()" if command[4] or command[2].startswith("^") else "^(.*?)"
        steps.append((re.compile(before + old, re.MULTILINE), new))
        position = command.end()
    return tuple(steps) or None


def _pattern(text: str, is_extended: bool) -> str | None:
    anchor = "^" if text.startswith("^") else ""
    atoms = _ATOM.findall(text.removeprefix("^"))
    # A last `.` could match the carriage return of a line end, which is not in the text that is judged.
    if not atoms or atoms[-1] == ".":
        return None
    special = _SPECIAL + _SPECIAL_IF_EXTENDED * is_extended
    pattern = anchor
    for atom in atoms:
        is_plain = atom not in special if len(atom) == 1 else atom[1] in f"{special}./]".replace("|", "")
        if not is_plain:
            return None
        pattern += atom if atom == "." else re.escape(atom[-1])
    return pattern


def _replacement(text: str, delimiter: str) -> str | None:
    atoms = _ATOM.findall(text)
    if any(atom == "&" or (len(atom) == 2 and atom[1] not in f"\\&./{delimiter}") for atom in atoms):
        return None
    return "".join(atom[-1] for atom in atoms)
