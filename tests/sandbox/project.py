"""A user with a home folder and a repository, for tests of `stopgo run`."""

import shutil
import subprocess

import pytest

from support import stopgo

needs_git = pytest.mark.skipif(not (shutil.which("bwrap") and shutil.which("git")), reason="needs bubblewrap and git")
SECRET = "made-up-token-0123"


def sh(folder, script):
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def make_project(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / ".config/git").mkdir(parents=True)
    (home / ".config/git/ignore").write_text("*.private\n.venv\n__pycache__\n")
    (home / ".gitconfig").write_text(
        "[user]\nname = Sample User\nemail = user@example.com\n[init]\ndefaultBranch = main\n"
        f'[github]\ntoken = {SECRET}\n[protocol "file"]\nallow = always\n'
    )
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "VIRTUAL_ENV"):
        monkeypatch.delenv(name, raising=False)
    sh(home, "git init -q project; cd project; echo one > file; git add .; git commit -qm First")
    return home / "project"


def confined(folder, script, *options):
    return stopgo("run", *options, "--", "sh", "-ec", script, cwd=folder)
