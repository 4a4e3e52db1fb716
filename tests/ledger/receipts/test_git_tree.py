"""The tree of a working folder, against what git itself commits."""

import subprocess

import pytest

from stopgo.ledger.git_tree import tree_of

START = "git init -q; mkdir d; echo 1 > a; echo 2 > d/b; echo '*.log' > .gitignore; git add -A; git commit -qm a"


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    (tmp_path / ".gitconfig").write_text("[user]\nname = a\nemail = a@example.com\n")
    (tmp_path / "repo").mkdir()
    return lambda script: subprocess.check_output(["sh", "-ec", script], cwd=tmp_path / "repo", text=True).strip()


def snapshot(folder):
    return {path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "change",
    [
        "true",
        "echo 3 >> a; rm d/b; echo x > 'new\n\t é'; echo x > x.log; chmod +x a; ln -s a link; touch empty",
        "echo x > kept.log; git add -f kept.log; echo y > kept.log; echo n > n; git add -N n",
        "rm a; mkdir a; echo 1 > a/c; rm -r d; echo 1 > d",
        "echo x > p; echo p > .git/info/exclude; echo x > q; mkdir -p ~/.config/git; echo q > ~/.config/git/ignore",
        "echo x > q; echo q > ~/ignored; git config --global core.excludesFile '~/ignored'",
        r"echo '* text=auto' > .gitattributes; printf 'x\r\n' > crlf",
        r"printf 'x\r\n' > crlf; git add -A; git commit -qm b; git config core.autocrlf input; printf 'y\r\n' > e",
        "git config core.fileMode false; chmod +x a",
        "git update-index --split-index; echo 3 > a",
        "git init -q sub; git -C sub commit -q --allow-empty -m a",
        "rm -rf .git; git init -q",
        "rm -rf .git; git init -q --object-format=sha256; git add a",
        "mv .git ../main.git; git -C ../main.git config core.bare true; rm -r a d .gitignore; "
        "git -C ../main.git worktree add -q --detach ../repo; echo 3 > a",
    ],
)
def test_it_is_the_tree_that_git_commits_and_nothing_is_written(shell, tmp_path, change):
    shell(f"{START}; {change}")
    before = snapshot(tmp_path)
    tree = tree_of(str(tmp_path / "repo"))
    assert snapshot(tmp_path) == before
    assert tree == shell("git add -A; git write-tree")


@pytest.mark.parametrize("flag", ["assume-unchanged", "skip-worktree"])
def test_a_flag_in_the_index_hides_nothing(shell, tmp_path, flag):
    shell(f"{START}; git update-index --{flag} a; echo 3 > a")
    assert tree_of(str(tmp_path / "repo/d")) == shell(f"git update-index --no-{flag} a; git add -A; git write-tree")


def test_nothing_that_the_repository_names_is_run(shell, tmp_path):
    shell(f"{START}; git init -q sub; git -C sub commit -q --allow-empty -m a; git add -A 2>/dev/null")
    mark = tmp_path / "mark"
    mark.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n")
    mark.chmod(0o755)
    for scope in ("config", "-C sub config", "config --global"):
        shell(f"git {scope} core.fsmonitor {mark}; git {scope} filter.x.clean {mark}")
    shell(f"cp {mark} .git/hooks/post-index-change; echo '* filter=x' > .gitattributes; echo 3 > a; echo 3 > sub/a")
    assert tree_of(str(tmp_path / "repo"))
    assert not (tmp_path / "ran").exists()
    shell("git add -A </dev/null >/dev/null")
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "trouble",
    ["rm -rf .git", "echo x > .git/index", "rm .git/index; mkfifo .git/index", "echo [ > .git/config"],
)
def test_trouble_gives_none(shell, tmp_path, trouble):
    shell(f"{START}; {trouble}")
    assert tree_of(str(tmp_path / "repo")) is None
    assert tree_of(str(tmp_path / "missing")) is None
