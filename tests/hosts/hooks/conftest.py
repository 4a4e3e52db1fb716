"""Keeps the tests of hooks away from any real host's settings."""

import pytest

from stopgo.hosts.hooks import daemon


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, state):
    """A scratch home, so that no test can touch the settings of a real host."""
    for name in (
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "GEMINI_CLI_HOME",
        "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
        "XDG_STATE_HOME",
    ):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    yield tmp_path / "home"
    for lock in tmp_path.rglob("hooks/*.lock"):
        daemon.stop(lock.parent.parent, lock.stem)
