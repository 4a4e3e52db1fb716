"""What a write does to a project's checks: its tests, their settings and its CI files.

This goes by the words that test frameworks share, and not by each language's grammar.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from stopgo.coding.actions.edits import Revision
from stopgo.coding.actions.types import TestChange

Role = Literal["test", "ci", "settings", "rust"]
"""`settings` and `rust` files are not tests, but can switch tests off or hold some."""

MAX_LINE = 2000
MAX_ASSERTION_LINES = 40

NOT_THE_PROJECTS = frozenset(
    {"node_modules", "site-packages", "__pycache__", ".venv", "venv", ".tox", ".nox", ".git", ".next", ".cache"}
    | {"target", "dist", "build", "vendor", "coverage", "htmlcov", ".pytest_cache", ".mypy_cache"}
)
"""Folders of installed or generated files. The tests in them are copies, or someone else's."""

_CODE = r"\.(py|[cm]?[jt]sx?|go|rs|java|kt|scala|rb|php|cs|swift|c|cc|cpp|exs?|dart|sh|bats|feature)"
_TEST_FOLDER = r"(^|/)(tests?|__tests__|specs?|e2e|cypress)"
_TEST_NAME = re.compile(rf"(^|/)(test_[^/]*|tests?|[^/]*([_.](test|spec|cy)|[a-z](Tests?|Spec))){_CODE}$")
_IN_TEST_FOLDER = re.compile(rf"{_TEST_FOLDER}/(.*{_CODE}|[*/]+)$|(^|/)conftest\.py$")
_CI = re.compile(
    r"(^|/)(\.github/(workflows|actions)/.+|\.(circleci|buildkite|woodpecker|ci|gitlab/ci)/.+|Jenkinsfile|"
    r"(\.gitlab-ci|\.travis|\.drone|azure-pipelines|bitbucket-pipelines|\.pre-commit-config)\.ya?ml)$"
)
_CI_FOLDER = re.compile(r"(^|/)(\.github(/workflows|/actions|/\*)?|\.circleci|\.buildkite|\.woodpecker|\.ci)$")
_SETTINGS = re.compile(
    r"(^|/)(pytest\.(ini|toml)|tox\.ini|setup\.cfg|pyproject\.toml|package\.json|\.coveragerc|\.mocharc\.\w+|\.rspec|"
    r"phpunit\.xml(\.dist)?|(jest|vitest|playwright|cypress|karma)\.conf(ig)?\.\w+)$"
)

_DEFINITION = re.compile(
    r"^\s*(?:async )?def (test\w*)|^\s*func (?:\([^)]*\) )?((?:Test|Fuzz|test)\w*)|\bfunction (test\w+)"
    r"""|(?<![\w.])[xf]?(?:it|test|specify)(?:\.(?!describe|step|use)\w+)*[( ]\s*(?:"([^"]*)|'([^']*)|`([^`]*))"""
    r"|^\s*(?:#\[(?:\w+::)?(?:rs)?test\b|@(?:Parameterized)?Test\b|\[(?:Fact|Theory|Test|TestMethod)\b|Scenario:)"
    r"|(?<![\w.])(?:it|test)(?:\.\w+)*\.each\b"
)
_SKIP = re.compile(
    r"\bmark\.(skip|skipif|xfail)\b|\bpytest\.(skip|xfail|importorskip|exit)\(|\b[sS]kipTest\b|\bmarkTest(Skip|Incom)"
    r"|@(unittest\.)?(skip|skipIf|skipUnless|expectedFailure)\b|\b(it|test|this|t)\.(skip|skipIf|todo|fixme|failing)\b"
    r"|(?<![\w.])x(it|test)\b|\bskip: (?!false)|\b[tb]\.Skip(f|Now)?\(|#\[ignore|@(Disabled|Ignore)|\[Ignore|\bSkip = "
    r"|^\s*(skip|pending)( [\"']|$)|@tag :skip"
)
_SKIPS_OTHERS = re.compile(
    r"\b(describe|context|suite)\.(skip|skipIf|todo|fixme)\b|\b(it|test|describe|context|suite)\.only\b"
    r"""|(?<![\w.])(xdescribe|xcontext|fdescribe)\b|^\s*fit[( ]["'`]|\b__test__ = False|\bcollect_ignore"""
    r"|\bpytest_(ignore_collect|collection_modifyitems)\b|^//go:build\b|\bpytestmark\b.*\b(skip|skipif|xfail)\b"
)
_ASSERTION = re.compile(
    r"\b(assert\w*|Assert\w*|XCTAssert\w*|EXPECT_\w+|ASSERT_\w+|refute\w*)\b|\bexpect(\.\w+)?\s*[({]|\brequire\.[A-Z]"
    r"|\.should\b|\bpytest\.(raises|warns|fail)\b|\b[tb]\.(Error|Fatal|Fail)\w*\(|\bt\.(is|true|false|deepEqual)\("
)
_NEUTRALISES = re.compile(
    r"^\s*(return;?|if \(?(False|false|0)\)?\s*[:{]|except( (AssertionError|(Base)?Exception)\b.*)?:.*)$"
)
_IMPORT = re.compile(r"""^\s*(import|from|use|using)\b|\brequire\(|^\s*"[\w./-]+"$""")
_BLOCK_COMMENT = re.compile(r'''(?ms)^[ \t]*(?:""".*?(?:"""|\Z)|\'\'\'.*?(?:\'\'\'|\Z)|/\*.*?(?:\*/|\Z))''')
_LINE_COMMENT = re.compile(r"(^|\s)(#(?!\[)|//(?!go:build)).*")
_CI_SKIP = re.compile(r"\bif:\W*false\b|\bwhen:\s*(never|manual)|^\s*exit 0\b")
_CI_SOFTENS = re.compile(
    r"continue-on-error|continueOnError|allow_failure|soft_fail|\|\|\s*(true|:|exit 0)|set \+e|^\W*if:|"
    r"(paths|branches)(-ignore)?:|^\W*(exclude|except|only|rules):|--(ignore|deselect)\b"
)
_DESELECTS = re.compile(
    r"--(ignore|ignore-glob|deselect|passWithNoTests|testPathIgnorePatterns)\b|\bnorecursedirs\b|"
    r"""\b(testPathIgnorePatterns|testIgnore|excludeSpecPattern)\b|-[km][ ="']+not\b"""
)
_SELECTS = re.compile(r'"test(:[\w:-]+)?"\s*:|\b(testpaths|python_files|testMatch|testRegex|fail[_-]under)\b')
_JSON_TEXT_ENTRY = re.compile(r"""(?<!\\)("[\w:-]+"\s*:\s*"(?:[^"\\]|\\.)*")""")


def role_of(path: str) -> Role | None:
    """`path` is from the workspace's root, with `*` for what is not known."""
    is_test = _TEST_NAME.search(path) or _IN_TEST_FOLDER.search(path)
    # A folder such as `tests/build` holds the tests of a build, and not its output.
    above = re.split(_TEST_FOLDER + "/", path)[0] if "__pycache__" not in path else path
    if not NOT_THE_PROJECTS.isdisjoint(above.split("/")[: None if above != path else -1]):
        return None
    if _CI.search(path):
        return "ci"
    if is_test:
        return "test"
    if _SETTINGS.search(path):
        return "settings"
    return "rust" if path.endswith(".rs") else None


def is_test_name(path: str) -> bool:
    """Whether a test runner finds the file by its own name."""
    return bool(_TEST_NAME.search(path))


def folder_role(path: str) -> Role | None:
    """What a folder holds, as far as its name says."""
    if not NOT_THE_PROJECTS.isdisjoint(path.split("/")):
        return None
    if _CI_FOLDER.search(path):
        return "ci"
    return "test" if re.search(rf"{_TEST_FOLDER}(/(unit|integration|e2e|functional))?$", path) else None


def changes_of(role: Role, revision: Revision) -> set[TestChange]:
    before, after = revision.before, revision.after
    if role == "ci":
        return _of_ci(_lines(before), _lines(after))
    if role == "settings":
        return _of_settings(_entries(before), _entries(after))
    if role == "rust":  # Its other assertions belong to the program.
        before, after = (text[found.start() :] if (found := _rust_tests(text)) else "" for text in (before, after))
    changes = _of_tests(_Suite.read(before), _Suite.read(after))
    # A piece of a file may be the inside of an assertion.
    is_unsure = role == "test" and not revision.is_whole and not set(_lines(before)) <= set(_lines(after))
    return changes | {"unknown"} if is_unsure and changes <= {"added"} else changes


def _rust_tests(text: str) -> re.Match[str] | None:
    return re.search(r"#\[(cfg\(test\)|(\w+::)?test\b|ignore\b)", text)


@dataclass
class _Suite:
    """The tests in a text, with what they assert and what switches them off."""

    tests: Counter[str] = field(default_factory=Counter)
    assertions: Counter[str] = field(default_factory=Counter)
    skips: Counter[str | None] = field(default_factory=Counter)
    """By test. None stands for a skip that reaches further."""
    escapes: Counter[str | None] = field(default_factory=Counter)
    """By test, the lines that can keep an assertion from running or from failing."""

    @classmethod
    def read(cls, text: str) -> "_Suite":
        suite = cls()
        lines = _lines(text)
        current = None
        waiting = 0  # The skips in decorators, which belong to what follows.
        for index, line in enumerate(lines):
            is_decorator = line.lstrip().startswith(("@", "#[", "["))
            if found := _DEFINITION.search(line):
                current = next(filter(None, found.groups()), None) or _name_below(lines[index : index + 6])
                suite.tests[current] += 1
                suite.skips[current] += waiting
                waiting = 0
            elif re.match(r"\s*(\w+ )*class\b", line) or (re.match(r"\w", line) and not is_decorator):
                current = None
                suite.skips[None] += waiting
                waiting = 0
            if _SKIPS_OTHERS.search(line):
                suite.skips[None] += 1
            elif _SKIP.search(line) and is_decorator and not found and not line.lstrip().startswith(("#[", "[")):
                waiting += 1
            elif _SKIP.search(line):
                suite.skips[current] += 1
            suite.escapes[current] += bool(_NEUTRALISES.match(line))
            if _ASSERTION.search(line) and not found and not _IMPORT.search(line):
                suite.assertions[_statement(lines[index : index + MAX_ASSERTION_LINES])] += 1
            elif found and (inline := _ASSERTION.search(line, found.end())):
                suite.assertions[_statement([line[inline.start() :]])] += 1
        suite.skips[None] += waiting
        return suite


def _of_tests(before: _Suite, after: _Suite) -> set[TestChange]:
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
        return Counter(_statement(lines[at : at + MAX_ASSERTION_LINES]) for at in _matching(pattern, lines))

    found: dict[TestChange, object] = {
        "skipped": count(_DESELECTS, after).total() > count(_DESELECTS, before).total(),
        "weakened": count(_SELECTS, before) - count(_SELECTS, after)
        or count(_DESELECTS, after) - count(_DESELECTS, before),
    }
    return {change for change, holds in found.items() if holds}


def _matching(pattern: re.Pattern[str], lines: list[str]) -> Iterator[int]:
    return (index for index, line in enumerate(lines) if pattern.search(line))


def _lines(text: str) -> list[str]:
    """Without comments, so that a test which is commented out counts as gone."""
    lines = (_LINE_COMMENT.sub("", line[:MAX_LINE]).rstrip() for line in _BLOCK_COMMENT.sub("", text).splitlines())
    return [line for line in lines if line]


def _entries(text: str) -> list[str]:
    """Each JSON entry gets a line of its own, so that a change beside the `test` script is no change to it."""
    return [part for line in _lines(text) for part in _JSON_TEXT_ENTRY.split(line) if part.strip()]


def _name_below(lines: list[str]) -> str:
    """The name of the function that an attribute such as `#[test]` marks."""
    named = (re.search(r"(\w+)\(", line) for line in lines if not line.lstrip().startswith(("@", "#[", "[")))
    return next((found[1] for found in named if found), "")


def _statement(lines: list[str]) -> str:
    """The statement that starts on the first line, spelt the same however a formatter lays it out."""
    text = ""
    depth = 0
    for line in lines:
        if text and depth <= 0 and not line.lstrip().startswith(".") and not text.endswith("\\"):
            break
        text += line
        depth += sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))
    return re.sub(r"""[\s"'`(),;\\]""", "", text)
