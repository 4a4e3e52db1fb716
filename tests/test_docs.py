"""The guides are run as they are written, and every page's links are followed.

In a guide, a code block with `title="NAME"` is saved as that file, and the commands of the `console` blocks run in one
shell. A command must print exactly what is shown, apart from ids and times. `...` stands for any lines, or for any text
within a line. A command must exit with 0, unless the next one is `echo $?`.
"""

import os
import re
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest

import stopgo.messages
from support import ROOT

DOCS = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "SECURITY.md", *DOCS]
GUIDES = [ROOT / "docs/tutorial.md", *sorted((ROOT / "docs/guides").glob("*.md"))]

BLOCK = re.compile(r'(?ms)^```(\w+)(?: title="(.*?)")?\n(.*?)^```')
ID = r"\b(?:[crt]_[0-9a-f]{12,16}|[0-9a-f]{32})\b"
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?"
END = "--- the command has ended ---"


def name_of(page):
    return str(page.relative_to(ROOT))


def pattern_of(part):
    if re.fullmatch(ID, part):
        return f"({ID})"
    if re.fullmatch(TIME, part):
        return TIME
    return ".*" if part == "..." else re.escape(part)


def real_ids(shown, printed):
    """Maps each id in the shown lines to the one that was printed. None if the output is not as shown."""
    pattern = ""
    for line in shown:
        if line == "...":
            pattern += r"(?:.*\n)*?"
            continue
        parts = re.split(rf"({ID}|{TIME}|\.\.\.)", line)
        pattern += "".join(map(pattern_of, parts)) + r" *\n"
    match = re.fullmatch(pattern, printed)
    return match and dict(zip(re.findall(ID, "\n".join(shown)), match.groups(), strict=True))


class Reader:
    """Follows a guide in one shell, so that `cd` and `export` last."""

    def __init__(self, shell, folder):
        self.shell = shell
        self.folder = folder
        self.ids = {}

    def follow(self, block):
        steps = [step.splitlines() for step in re.split(r"(?m)^\$ ", block)[1:]]
        for (command, *shown), following in zip(steps, [*steps[1:], [""]], strict=True):
            # A reader copies ids from their own output, not from the page.
            printed, status = self.run(re.sub(ID, lambda found: self.ids[found[0]], command))
            assert status == 0 or following[0] == "echo $?", f"$ {command}\n{printed}"
            ids = real_ids(shown, printed)
            assert ids is not None, f"$ {command}\n{printed}"
            self.ids.update(ids)

    def run(self, command):
        # The last part leaves the command's status in `$?`.
        script = f'{{ {command}\n}} </dev/null; status=$?; echo "{END}$status $PWD"; (exit $status)'
        print(script, file=self.shell.stdin, flush=True)
        printed = ""
        for line in self.shell.stdout:
            text, ended, rest = line.partition(END)
            printed += text
            if ended:
                status, folder = rest.rstrip("\n").split(" ", 1)
                self.folder = Path(folder)
                return printed, int(status)
        pytest.fail(f"The shell ended at: {command}\n{printed}")


@pytest.mark.slow
@pytest.mark.parametrize("guide", GUIDES, ids=name_of)
def test_a_guide_works_as_written(guide, tmp_path, request):
    text = guide.read_text()
    home, folder = tmp_path / "home", tmp_path / "work"
    home.mkdir()
    folder.mkdir()
    # Nothing else is inherited, so no command can find the caller's own settings or state.
    env = {"HOME": str(home), "PATH": sysconfig.get_path("scripts") + os.pathsep + os.defpath, "PYTHONUNBUFFERED": "1"}
    if "$DATABASE_URL" in text:
        env["DATABASE_URL"] = request.getfixturevalue("cluster").new_database()
    blocks = BLOCK.findall(text)
    assert "console" in [kind for kind, _, _ in blocks]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["bash"], cwd=folder, env=env, text=True, start_new_session=True, **pipes) as shell:
        reader = Reader(shell, folder)
        try:
            for kind, name, body in blocks:
                if name:
                    (reader.folder / name).write_text(body)
                elif kind == "console":
                    reader.follow(body)
        finally:
            os.killpg(shell.pid, signal.SIGKILL)  # Or a command that hangs would outlast the test's timeout.


def test_output_is_compared_whole_apart_from_ids_times_and_gaps():
    shown = ["Ticket t_000000000000, at 2026-03-16T10:00:00", "...", "Done."]
    printed = "Ticket t_123456789abc, at 2027-01-02T03:04:05\nOne\nTwo\nDone.\n"
    assert real_ids(shown, printed) == {"t_000000000000": "t_123456789abc"}
    assert real_ids(shown, printed.replace("Done", "Failed")) is None
    assert real_ids(shown, printed + "A warning.\n") is None
    assert real_ids([], "A warning.\n") is None


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_named_tests_exist(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", page.read_text())
    ):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)$", file.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], anchor
    for file, test in re.findall(r"`(?:tests/|(?=\w+/))([\w/]*test_\w+\.py)(?:::(\w+))?`", page.read_text()):
        assert f"def {test}{'(' * bool(test)}" in (ROOT / "tests" / file).read_text(), (file, test)


def test_the_readme_lists_every_page_and_the_architecture_every_package():
    readme, architecture = ((ROOT / name).read_text() for name in ("README.md", "docs/architecture.md"))
    assert [name for name in map(name_of, PAGES[1:]) if f"({name})" not in readme] == []
    packages = [file.parent for depth in ("*", "*/*") for file in (ROOT / "src/stopgo").glob(f"{depth}/__init__.py")]
    assert [package.name for package in packages if f"`{package.name}`" not in architecture] == []


def test_the_library_page_lists_the_public_api():
    listed = (ROOT / "docs/library.md").read_text().partition("## The public API")[2]
    for module in (stopgo, stopgo.messages):
        assert [name for name in module.__all__ if f"`{name}`" not in listed or not hasattr(module, name)] == []
