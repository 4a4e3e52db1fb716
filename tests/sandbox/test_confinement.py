"""From [sandbox] to a Confinement."""

import sys
from pathlib import Path

import pytest

from stopgo.policy.confinement import confinement_for
from stopgo.policy.source import read_source
from stopgo.sandbox.spec import SandboxError


def test_the_settings_become_a_confinement(policy, tmp_path, state, monkeypatch):
    work = tmp_path / "work[1]"
    (work / "a/.b").mkdir(parents=True)
    for name in ("top.pem", "a/.b/deep.pem", "a/other"):
        (work / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PASSED", "yes")
    toml = """
        [sandbox]
        read = ["../data"]
        write = ["~/.cache"]
        hide = ["**/*.pem", ".env"]
        pass_env = ["PASSED", "NOT_SET"]
        env = { CI = "1" }
        file_mb = 5
    """
    folder = policy(toml=toml)
    made = confinement_for(read_source(folder), work, state)
    assert work / "../data" in made.read and made.write == (tmp_path / "home/.cache",)
    assert set(made.hide) == {state, work / "top.pem", work / "a/.b/deep.pem", work / ".env"}
    assert {folder, Path(sys.prefix)} <= set(made.protect)
    assert made.env == {"PATH": made.env["PATH"], "PASSED": "yes", "CI": "1"}
    assert made.limits.file_mb == 5


@pytest.mark.parametrize("workspace", ["/", "home", "policy/rules", "state", "state/stage"])
def test_a_workspace_that_would_defeat_the_sandbox_is_refused(policy, tmp_path, state, monkeypatch, workspace):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    with pytest.raises(SandboxError, match="Start from the project's own folder"):
        confinement_for(read_source(policy()), tmp_path / workspace, state)


def test_a_bad_pattern_is_named(policy, tmp_path, state):
    with pytest.raises(SandboxError, match=r"a\*\*"):
        confinement_for(read_source(policy(toml='[sandbox]\nhide = ["a**"]')), tmp_path, state)


@pytest.mark.parametrize("sandbox", ["bubblewrap", "gvisor", "sandbox-runtime"], indirect=True)
@pytest.mark.slow
def test_stopgo_runs_inside(sandbox, policy, state):
    source = read_source(policy(toml=f'[sandbox]\nbackend = "{sandbox.backend}"'))
    ran = sandbox.run("stopgo --help", confinement_for(source, sandbox.work, state))
    assert ran.out.startswith("usage: stopgo")
