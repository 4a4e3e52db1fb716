"""The docs are run, and their links are followed."""

import os
import re
import subprocess
import sysconfig

import pytest

import stopgo.messages
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
def test_the_tutorial_works_as_written(tmp_path):
    env = {**os.environ, "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    commands = 0
    for kind, name, body in re.findall(
        r'(?ms)^```(\w+)(?: title="(.*?)")?\n(.*?)^```', (ROOT / "docs/tutorial.md").read_text()
    ):
        if name:
            (tmp_path / name).write_text(body)
        for step in re.split(r"(?m)^\$ ", body)[1:] if kind == "console" else ():
            command, *expected = step.splitlines()
            done = subprocess.run(command, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            assert set(expected) <= set(done.stdout.splitlines()), command
            commands += 1
    assert commands > 5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)$", file.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
    for file, test in re.findall(r"`(?:tests/)?([\w/]+/test_\w+\.py)(?:::(\w+))?`", page.read_text()):
        assert f"def {test}{'(' * bool(test)}" in (ROOT / "tests" / file).read_text(), (file, test)


def test_the_readme_lists_every_page_and_the_architecture_every_package():
    readme, architecture = ((ROOT / name).read_text() for name in ("README.md", "docs/architecture.md"))
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
    packages = [file.parent for depth in ("*", "*/*") for file in (ROOT / "src/stopgo").glob(f"{depth}/__init__.py")]
    assert [package.name for package in packages if f"`{package.name}`" not in architecture] == []


def test_the_library_page_lists_the_public_api():
    listed = (ROOT / "docs/library.md").read_text().partition("## The public API")[2]
    for module in (stopgo, stopgo.messages):
        assert [name for name in module.__all__ if f"`{name}`" not in listed or not hasattr(module, name)] == []
