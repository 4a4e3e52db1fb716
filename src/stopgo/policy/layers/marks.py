"""The names in `overridable` and `drop`: rule ids and dotted settings."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

Key = tuple[str, ...]

PERMITS = "permits"
"""The mark that lets a layer add permits to a base that lists its own."""
INVARIANTS = "invariants"
"""An invariant is named as `invariants.ID`, since it may have the id of a rule."""


def split(dotted: str) -> Key:
    """The keys of a dotted name. As in TOML, a key that holds a dot is written in double quotes."""
    return tuple(quoted or bare for quoted, bare in re.findall(r'"([^"]*)"|([^."]+)', dotted))


def spell(key: Key) -> str:
    return ".".join(f'"{part}"' if "." in part else part for part in key)


def fits(pattern: str, name: str) -> bool:
    """Only `*` is special in the pattern."""
    return fnmatchcase(name, re.sub(r"[?[]", r"[\g<0>]", pattern))


def covers(patterns: Iterable[str], key: Key) -> bool:
    """Whether a pattern names this setting, or a table that holds it."""
    for pattern in patterns:
        parts = split(pattern)
        # The first key is never a glob, or the rule ids `re*` would also mark `reviewers`.
        if parts and len(parts) <= len(key) and parts[0] in ("*", key[0]) and all(map(fits, parts[1:], key[1:])):
            return True
    return False


def marks_rule(patterns: Iterable[str], rule_id: str) -> bool:
    return any(fits(pattern, rule_id) for pattern in patterns)
