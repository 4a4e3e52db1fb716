"""Adds a draft's declarations to the text of a stopgo.toml, and keeps the comments and layout of both."""

import re
import tomllib
from collections.abc import MutableMapping
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT

from stopgo.authoring.draft.declarations import NAMED_TABLES, Table, merged
from stopgo.policy.folder import CONFIG
from stopgo.policy.layers.marks import Key
from stopgo.policy.layers.settings import is_contract
from stopgo.policy.problems import PolicyError, Problem

_HEADER = re.compile(r"(?m)^(?:[ \t]*#.*\n)*[ \t]*\[")


def with_declarations(text: str, declarations: str) -> str:
    """The result is read back, since a text that meant something else would be a policy that nobody accepted."""
    wanted = merged(tomllib.loads(text), tomllib.loads(declarations))
    for join in (_appended, _woven):
        with suppress(tomllib.TOMLDecodeError, TOMLKitError, ValueError):
            result = join(text.replace("\r\n", "\n"), declarations)
            if tomllib.loads(result) == wanted:
                return result.replace("\n", "\r\n") if "\r\n" in text else result
    fix = "Write the tables that the draft adds to under headers of their own, such as [records.invoice]."
    raise PolicyError(Problem(CONFIG, 1, f"These declarations cannot be merged into the policy's {CONFIG}. {fix}"))


def line_in(declarations: str, whole: str, line: int) -> int:
    """The draft's own line for a line of the merged text. It is 1 for a line that the draft did not bring."""
    # From the end, so that a line which both have is taken for the draft's.
    ours, theirs = declarations.splitlines()[::-1], whole.splitlines()[::-1]
    position = len(theirs) - line
    for start, own_start, size in SequenceMatcher(None, theirs, ours, autojunk=False).get_matching_blocks():
        if start <= position < start + size:
            return len(ours) - (own_start + position - start)
    return 1


def as_text(tables: Table) -> str:
    """Each declaration, contract and example gets a header, and each of its settings one line."""
    blocks: list[tuple[str, Table]] = []
    for table, entries in tables.items():
        if isinstance(entries, list):
            blocks += [(f"[[{table}]]", entry) for entry in entries]
        elif table not in NAMED_TABLES:
            blocks.append((f"[{table}]", entries))
        for name, entry in entries.items() if table in NAMED_TABLES else ():
            header = f"{table}.{tomlkit.key(name).as_string()}"
            if own := {key: value for key, value in entry.items() if key != "contract"}:
                blocks.append((f"[{header}]", own))
            blocks += [(f"[[{header}.contract]]", contract) for contract in entry.get("contract", ())]
    return "\n".join(f"{header}\n{_lines(values)}" for header, values in blocks)


def _lines(values: Table) -> str:
    lines = []
    for name, value in values.items():
        parts = [([name, key], each) for key, each in value.items()] if name == "fields" else [([name], value)]
        lines += [
            f"{tomlkit.key(keys).as_string()} = {tomlkit.item(_inline(each)).as_string()}\n" for keys, each in parts
        ]
    return "".join(lines)


def _appended(text: str, declarations: str) -> str:
    if not text.strip() or not declarations.strip():
        return text + declarations
    return f"{text.rstrip()}\n\n{declarations.strip()}\n"


def _woven(text: str, declarations: str) -> str:
    """Each declaration follows the text as it was written. Where TOML does not allow that, it goes into its table."""
    for block in _blocks(declarations):
        values = tomllib.loads(block)
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(longer := _appended(text, block)) == merged(tomllib.loads(text), values):
                text = longer
                continue
        document = tomlkit.parse(text)
        _put(document, values, ())
        text = document.as_string()
    return text


def _blocks(declarations: str) -> list[str]:
    """The text of each declaration, with its sub-tables and the comments above it."""
    blocks: list[str] = []
    pending, last = "", None
    starts = [0, *(found.start() for found in _HEADER.finditer(declarations)), len(declarations)]
    for start, end in pairwise(starts):
        pending += declarations[start:end]
        try:
            names = [(table, *list(entries)[:1]) for table, entries in tomllib.loads(pending).items()]
        except tomllib.TOMLDecodeError:  # What looked like a header is a line of a list or of a text.
            continue
        if names == last:
            blocks[-1] += pending
        else:
            blocks.append(pending)
        pending, last = "", names
    return blocks


def _put(holder: MutableMapping[str, Any], values: Table, above: Key) -> None:
    for name, value in values.items():
        key = (*above, name)
        if name not in holder:
            holder[name] = _inline(value)
        elif isinstance(value, dict):
            _put(holder[name], value, key)
        elif is_contract(key):
            lines = holder[name]
            for line in [line for line in value if line not in lines]:
                lines.append(line if isinstance(lines, AoT) else _inline(line))


def _inline(value: Any) -> Any:
    """A value that takes no header, and so can stand in any kind of table."""
    if isinstance(value, list):
        items = tomlkit.array()
        items.extend(map(_inline, value))
        return items
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({name: _inline(each) for name, each in value.items()})
        return table
    return value
