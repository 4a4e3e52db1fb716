"""Tells from its path whether a file is a test, a CI file, or holds the settings of tests."""

import re
from typing import Literal

Role = Literal["test", "ci", "settings", "rust"]
"""`settings` and `rust` files are not tests, but can switch tests off or hold some."""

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
