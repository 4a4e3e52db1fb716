"""The policy path that `stopgo install` writes into a host's settings."""

import pytest


@pytest.mark.parametrize(
    ("given", "stored"), [("../policy", "policy"), ("../current", "current"), ("rules/..", "policy")]
)
def test_the_path_has_no_dot_dot_and_names_the_same_folder(cli, policy, tmp_path, monkeypatch, given, stored):
    folder = policy()
    (tmp_path / "current").symlink_to(folder)
    (tmp_path / "app").mkdir()
    (tmp_path / "app/rules").symlink_to(folder / "rules")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "app")
    done = cli("install", "claude-code", "--project", "--policy", given, "--dry-run")
    assert f"claude-code {tmp_path / stored} " in done.stdout
