"""Every line in these tests is only judged, but for the harmless ones of test_against_bash.py."""

import pytest

from stopgo import Gate
from stopgo.policy.starter import write_starter


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """The current folder, inside a scratch home."""
    folder = tmp_path / "home/app"
    folder.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder.parent))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def judge(workspace):
    """`judge(policy)(tool, **arguments)` gives the verdict and its rules. With one text, that is a Bash line."""

    def under(policy):
        run = Gate(policy).run()

        def decide(tool, **arguments):
            decision = run.decide(tool, arguments) if arguments else run.decide("Bash", {"command": tool})
            return " ".join([decision.verdict, *decision.rules])

        return decide

    return under


@pytest.fixture
def pack(workspace, judge):
    """The coding pack, kept in the workspace's `guard` folder."""
    write_starter(workspace / "guard", "coding", None)
    (workspace / "guard/stopgo.toml").write_text("[review]\nwait = 0\n")
    return judge(workspace / "guard")
