"""The workspace after a commit is what the command saw, whatever it did to the tree."""

import os
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo import Call
from stopgo.sandbox import commit
from stopgo.sandbox.changes import Conflict, changes_in
from stopgo.sandbox.launch import start
from stopgo.sandbox.spec import Confinement
from stopgo.sandbox.stage import Stage

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")

LISTING = r"find . -mindepth 1 -printf '%p %y %m %l\n' | sort; find . -type f | sort | xargs -r md5sum"
paths = st.sampled_from(["a", "b", "d", "d/a", "d/e", "d/e/a", "n", "n/a"])
verbs = [
    "echo {2} >> {0}",
    "rm -rf {0}",
    "mkdir -p {0}",
    "mv -T {0} {1}",
    "chmod 7{2}0 {0}",
    "ln -sfT nowhere {0}",
    "touch -c {0}",
]
steps = st.builds(lambda verb, *values: verb.format(*values), st.sampled_from(verbs), paths, paths, st.integers(0, 7))


def staged(folder, script):
    """A small tree, and the changes that the script makes to it, with what it printed."""
    workspace = folder / "workspace"
    (workspace / "d/e").mkdir(parents=True)
    for name in ("a", "b", "d/a", "d/e/a"):
        (workspace / name).write_text(name)
    stage = Stage.create(folder, workspace)
    confined = start(
        Confinement(workspace, overlay=stage.overlay),
        ["bash", "-c", script],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )
    printed = confined.process.communicate()[0]
    return workspace, stage, printed


def permit_for(changes):
    call = Call("files/commit", {"changes": [{"path": change.path} for change in changes]})
    return SimpleNamespace(decision=SimpleNamespace(call=call))


@settings(max_examples=25)
@given(script=st.lists(steps, max_size=8), stop_after=st.integers(0, 3))
@pytest.mark.slow
def test_a_commit_gives_the_commands_view_even_when_it_is_cut_off_and_repeated(tmp_path_factory, script, stop_after):
    workspace, stage, seen = staged(tmp_path_factory.mktemp("case"), "; ".join([*script, LISTING]))
    changes, write, writes = (
        changes_in(stage.overlay.upper, workspace, stage.started_ns),
        commit._write,
        iter(range(stop_after)),
    )
    commit.check(changes, workspace)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(commit, "_write", lambda *args: (next(writes), write(*args)))
        try:
            commit.apply(permit_for(changes), changes, stage.overlay.upper, workspace)
        except StopIteration:
            commit.check(changes, workspace, begun=True)
    commit.apply(permit_for(changes), changes, stage.overlay.upper, workspace)
    listed = subprocess.run(["bash", "-c", LISTING], cwd=workspace, capture_output=True).stdout
    assert sorted(listed.splitlines()) == sorted(seen.splitlines())


def test_touching_is_no_change_a_deleted_tree_is_expanded_and_setuid_is_dropped(tmp_path):
    workspace, stage, _ = staged(tmp_path, "touch a; rm -r d; mkdir d; chmod 755 b")
    (stage.overlay.upper / "b").chmod(0o4755)
    changes = changes_in(stage.overlay.upper, workspace, stage.started_ns)
    assert [(change.path, change.verb) for change in changes] == [
        ("b", "changed"),
        ("d/a", "deleted"),
        ("d/e", "deleted"),
        ("d/e/a", "deleted"),
    ]
    commit.apply(permit_for(changes), changes, stage.overlay.upper, workspace)
    assert (workspace / "b").stat().st_mode & 0o7777 == 0o755


def test_a_commit_never_follows_a_symlink(tmp_path):
    workspace, stage, _ = staged(tmp_path, "echo new > d/e/new")
    changes = changes_in(stage.overlay.upper, workspace, stage.started_ns)
    (workspace / "d").rename(tmp_path / "outside")
    (workspace / "d").symlink_to(tmp_path / "outside")
    with pytest.raises(Conflict):
        commit.check(changes, workspace)
    with pytest.raises(OSError):
        commit.apply(permit_for(changes), changes, stage.overlay.upper, workspace)
    assert os.listdir(tmp_path / "outside/e") == ["a"]


@pytest.mark.parametrize(
    ("script", "meanwhile"), [("echo x >> a", "rm a"), ("rm -r d", "touch d/e/theirs"), ("echo 1 > n", "touch n")]
)
def test_what_someone_else_did_meanwhile_is_a_conflict(tmp_path, script, meanwhile):
    workspace, stage, _ = staged(tmp_path, script)
    subprocess.run(meanwhile, shell=True, cwd=workspace, check=True)
    with pytest.raises(Conflict):
        changes_in(stage.overlay.upper, workspace, stage.started_ns)


def test_a_commit_writes_nothing_that_its_permit_does_not_name(tmp_path):
    workspace, stage, _ = staged(tmp_path, "echo new > one; echo new > two")
    changes = changes_in(stage.overlay.upper, workspace, stage.started_ns)
    with pytest.raises(Conflict):
        commit.apply(permit_for(changes[:1]), changes, stage.overlay.upper, workspace)
    assert not (workspace / "one").exists()
