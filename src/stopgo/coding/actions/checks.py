"""What a write does to a project's checks: its tests, their settings and its CI files."""

import re
from collections import Counter

from stopgo.coding.actions.edits import Revision
from stopgo.coding.actions.roles import Role, is_test_name
from stopgo.coding.actions.suites import Suite, lines_of, statement_at
from stopgo.coding.actions.types import TestChange

MAX_LINES = 20_000

_CI_SKIP = re.compile(r"\bif:\W*false\b|\bwhen:\s*(never|manual)|^\s*exit 0\b")
_CI_SOFTENS = re.compile(
    r"continue-on-error|continueOnError|allow_failure|soft_fail|\|\|\s*(true|:|exit 0)|set \+e|^\W*if:|"
    r"(paths|branches)(-ignore)?:|^\W*(exclude|except|only|rules):|--(ignore|deselect)\b"
)
_DESELECTS = re.compile(
    r"--(ignore|ignore-glob|deselect|collect-only|co(?!-)|passWithNoTests|testPathIgnorePatterns)\b|"
    r"""\b(norecursedirs|testPathIgnorePatterns|testIgnore|excludeSpecPattern)\b|-[km][ ="']+not\b"""
)
_SELECTS = re.compile(r'"test(:[\w:-]+)?"\s*:|\b(testpaths|python_files|testMatch|testRegex|fail[_-]under)\b')
_JSON_TEXT_ENTRY = re.compile(r"""(?<!\\)("[\w:-]+"\s*:\s*"(?:[^"\\]|\\.)*")""")
_NARROWS = re.compile(r"""\b(testpaths|python_files|testMatch|testRegex)\b|[\s"']-k[\s="']""")
_RUST_TESTS = re.compile(r"#\[(cfg\(test\)|(\w+::)?test\b|ignore\b)")


def changes_of(role: Role, path: str, revision: Revision) -> set[TestChange]:
    texts = [revision.before, revision.after]
    if role == "rust":  # Its other assertions belong to the program.
        texts = list(map(rust_tests_in, texts))
    if any(text.count("\n") > MAX_LINES for text in texts):
        return {"unknown"}
    before, after = (lines_of(text, is_python=path.endswith(".py")) for text in texts)
    if role == "ci":
        return _of_ci(before, after)
    if role == "settings":
        return _of_settings(_entries(before), _entries(after))
    old, new = Suite.read(before), Suite.read(after)
    changes = _of_tests(old, new)
    if revision.is_whole and not before and is_test_name(path) and not new.focused:
        return changes - {"skipped"}  # A new file of tests can skip only its own.
    # A piece of a file may be the inside of an assertion, or of a test that now returns early.
    is_harmless = set(before) <= set(after) and new.escapes[None] <= old.escapes[None]
    is_unsure = role == "test" and not revision.is_whole and not is_harmless
    return changes | {"unknown"} if is_unsure and changes <= {"added"} else changes


def rust_tests_in(text: str) -> str:
    """The part of a Rust source that holds its tests, if any."""
    found = _RUST_TESTS.search(text)
    return text[found.start() :] if found else ""


def _of_tests(before: Suite, after: Suite) -> set[TestChange]:
    # A skip in a new test takes nothing away, unless that test is an old one under a new name.
    fresh = after.tests.keys() - before.tests.keys()
    renamed = bool(before.tests - after.tests)
    skips = (after.skips - before.skips).keys() - fresh
    escapes = (after.escapes - before.escapes).keys() & before.tests.keys()
    found: dict[TestChange, object] = {
        "added": after.tests.total() > before.tests.total(),
        "deleted": after.tests.total() < before.tests.total(),
        "skipped": after.skips.total() > before.skips.total() if renamed else skips,
        "weakened": escapes or before.assertions - after.assertions,
    }
    return {change for change, holds in found.items() if holds}


def _of_ci(before: list[str], after: list[str]) -> set[TestChange]:
    old, new = Counter(map(str.strip, before)), Counter(map(str.strip, after))
    found: dict[TestChange, object] = {
        "skipped": before and any(map(_CI_SKIP.search, new - old)),
        "weakened": before and (old - new or any(map(_CI_SOFTENS.search, new - old))),
    }
    return {change for change, holds in found.items() if holds}


def _of_settings(before: list[str], after: list[str]) -> set[TestChange]:
    def count(pattern: re.Pattern[str], lines: list[str]) -> Counter[str]:
        return Counter(statement_at(lines, index) for index, line in enumerate(lines) if pattern.search(line))

    found: dict[TestChange, object] = {
        "skipped": count(_DESELECTS, after).total() > count(_DESELECTS, before).total(),
        "weakened": count(_SELECTS, before) - count(_SELECTS, after)
        or count(_DESELECTS, after) - count(_DESELECTS, before)
        or (before and count(_NARROWS, after) - count(_NARROWS, before)),
    }
    return {change for change, holds in found.items() if holds}


def _entries(lines: list[str]) -> list[str]:
    """Each JSON entry gets a line of its own, so that a change beside the `test` script is no change to it."""
    return [part for line in lines for part in _JSON_TEXT_ENTRY.split(line) if part.strip()]
