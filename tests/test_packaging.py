"""What an installer is told, and what CI installs."""

import json
import re
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from support import ROOT


def test_installers_are_held_to_the_pythons_that_the_readme_names():
    allowed = SpecifierSet(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"])
    versions = list(allowed.filter(f"3.{minor}.99" for minor in range(8, 30)))
    oldest = next(each.version for each in allowed if each.operator == ">=")
    assert f"Python {oldest} to {versions[-1].removesuffix('.99')}" in (ROOT / "README.md").read_text()


def test_the_pins_are_exact_and_name_no_host_or_path():
    lines = (ROOT / ".ci/constraints.txt").read_text().splitlines()
    assert lines and [line for line in lines if not re.fullmatch(r"[\w.-]+==[\w.]+( ; [^/@]+)?", line)] == []


@pytest.mark.parametrize("file", sorted(ROOT.glob("tests/*/package.json")), ids=lambda file: file.parent.name)
def test_the_npm_packages_have_exact_versions(file):
    versions = json.loads(file.read_text())["dependencies"].values()
    assert [version for version in versions if not re.fullmatch(r"\d+\.\d+\.\d+", version)] == []
