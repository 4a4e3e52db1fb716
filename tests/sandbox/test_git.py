"""Git under `stopgo run`: it works, and its hooks and config are out of reach."""

import os
import random
import subprocess

import pytest

from sandbox.project import SECRET, confined, make_project, needs_git, sh
from stopgo.sandbox.git.access import with_git
from stopgo.sandbox.git.config import Git, Setting, as_file
from stopgo.sandbox.spec import Confinement
from support import STOPGO

pytestmark = needs_git
slow = pytest.mark.slow
COMMIT = "echo two >> file; touch a.private; git add -A; git commit -qm Second"
LAST = "git show --name-only --format='%an <%ae> %s'"
MADE = "Sample User <user@example.com> Second\n\nfile"


@pytest.fixture
def project(tmp_path, monkeypatch):
    return make_project(tmp_path, monkeypatch)


def changeable(*paths):
    """A script that prints each path that can be written, created or moved."""
    return "".join(
        f'p="{path}"; if (echo >> "$p" || mv "$p" "$p.moved") 2>/dev/null; then echo "$p"; fi\n' for path in paths
    )


def with_submodule(project):
    sh(project.parent, "git init -q lib; cd lib; echo one > file; git add .; git commit -qm First")
    sh(project, "git submodule -q add ../lib deps/lib; git commit -qm Lib")


@pytest.mark.slow
def test_a_commit_has_the_users_name_and_nothing_has_their_credentials(project):
    sh(project, f"git remote add origin https://me:{SECRET}@git.example.com/a; git config http.extraHeader {SECRET}")
    sh(project, "git config commit.gpgSign true; git update-ref refs/remotes/origin/main HEAD")
    before = sh(project, "cat .git/config; ls .git")
    done = confined(project, f"git switch -qc new origin/main; {COMMIT}; git config -l; cat .git/config; env")
    assert (done.returncode, done.stderr) == (0, "")
    assert SECRET not in done.stdout and "remote.origin.url=https://git.example.com/a" in done.stdout
    assert sh(project, LAST) == MADE and sh(project, "cat .git/config; ls .git") == before


@slow
@pytest.mark.parametrize("backend", ["bubblewrap", "gvisor", "sandbox-runtime"])
def test_a_worktree_commits_and_leaves_hooks_config_and_other_worktrees_alone(project, policy, backend, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{os.path.dirname(__file__)}/node_modules/.bin")
    sh(project, "git worktree add -q ../task; git worktree add -q ../other")
    names = "config commondir config.worktree hooks/pre-commit worktrees/other/commondir worktrees/task/commondir"
    names += " worktrees/task/gitdir worktrees/task/config.worktree"
    script = f"{COMMIT}; git worktree prune 2>/dev/null; test ! -e ../project/file\n"
    script += changeable(".git", *(project / ".git" / name for name in names.split()))
    done = confined(project.parent / "task", script, "--policy", policy(toml=f'[sandbox]\nbackend = "{backend}"'))
    if "The sandbox needs" in done.stderr:
        pytest.skip(done.stderr)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert sh(project, f"{LAST} task") == MADE
    assert sh(project.parent / "other", "git branch --show-current") == "other"


@slow
def test_everyday_commands_work(project):
    script = f"""git switch -qc side; {COMMIT}; git switch -q main; echo x > other; git add .; git stash -q
        git stash pop -q; git commit -qm Other; git rebase -q main side; git switch -q main; git merge -q side
        git tag v1; git gc -q; git branch -qd side 2>/dev/null; git worktree add -q .worktrees/new; git fsck"""
    done = confined(project, script)
    assert (done.returncode, done.stderr) == (0, "")
    assert sh(project, "git log --format=%s v1").split() == ["Second", "Other", "First"]
    assert sh(project / ".worktrees/new", "git branch --show-current") == "new"


@slow
@pytest.mark.parametrize("start", [".", "deps/lib"])
def test_a_submodule_commits_from_above_and_from_inside(project, start):
    with_submodule(project)
    module = project / ".git/modules/deps/lib"
    paths = [project / "deps/lib/.git", *(module / name for name in ("config", "commondir", "hooks/post-commit"))]
    done = confined(project / start, f"cd {project}/deps/lib; {COMMIT}\n{changeable(*paths, module)}")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert sh(project / "deps/lib", LAST) == MADE


@slow
def test_a_submodule_of_a_worktree_is_protected(project):
    with_submodule(project)
    sh(project, "git worktree add -q ../task; cd ../task; git submodule -q update --init")
    modules = (project / ".git/modules/deps/lib", project / ".git/worktrees/task/modules/deps/lib")
    paths = [module / name for module in modules for name in ("config", "hooks/pre-commit")]
    script = f"(cd deps/lib; {COMMIT}); git commit -qam Bump; git submodule -q update\n{changeable(*paths)}"
    done = confined(project.parent / "task", script)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@slow
def test_hooks_and_config_are_protected_wherever_they_lie(project):
    sh(
        project,
        """mkdir -p .husky/_ scripts; printf '#!/bin/sh\\necho hook ran\\n' > scripts/check; chmod +x scripts/check
        ln -s ../../scripts/check .husky/_/pre-commit; git config core.hooksPath .husky/_
        git config include.path ../shared.config; touch shared.config""",
    )
    paths = (".git", ".husky/_/post-commit", ".husky/pre-commit", "scripts/check", "shared.config")
    done = confined(project, f"{COMMIT}; touch scripts/other\n{changeable(*paths)}")
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "hook ran\n")


@slow
def test_a_link_that_could_be_swapped_is_refused_unless_git_is_off(project, policy):
    sh(project, "mv .git/hooks hooks; ln -s ../hooks .git/hooks")
    assert "core.hooksPath" in confined(project, "true").stderr
    assert confined(project, "git config a.b c", "--policy", policy(toml="[sandbox]\ngit = false")).returncode == 0


@slow
@pytest.mark.parametrize("target", [".git", ".git/worktrees/other"])
def test_a_pointer_to_someone_elses_repository_grants_nothing(project, target):
    sh(project, f"git worktree add -q ../other; mkdir ../work; echo 'gitdir: {project}/{target}' > ../work/.git")
    assert confined(project.parent / "work", f"test ! -e {project}/.git").returncode == 0


@slow
def test_git_outside_works_meanwhile_but_cannot_replace_the_config(project):
    command = [*STOPGO, "run", "--", "sh", "-c", f"echo; read go\n{changeable('.git/config')}"]
    with subprocess.Popen(command, cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as running:
        running.stdout.readline()
        sh(project, f"{COMMIT}; git worktree add -q ../task; ! git config a.b c")
        assert running.communicate("\n")[0] == ""
    assert sh(project, "git config a.b c; git config a.b") == "c"


@slow
def test_a_new_repository_keeps_its_commits_and_loses_what_would_run_outside(project):
    sh(project, "echo build > .gitignore; git clone -q . build/old; git clone -q . build/kept")
    sh(project / "build/kept", "git config core.pager cat; touch .git/hooks/pre-push")
    script = f"""rm -rf build/old; git clone -q . plain; git clone -q . nested; cd nested; {COMMIT}
        git config core.fsmonitor 'touch ran'; printf '#!/bin/sh\\ntouch ran' > .git/hooks/post-commit
        chmod +x .git/hooks/post-commit; cd ..; git -c core.fsmonitor= add nested 2>/dev/null; rm -f nested/ran
        mkdir .git/rebase-merge; echo 'exec touch ran' > .git/rebase-merge/git-rebase-todo"""
    done = confined(project, script)
    assert done.returncode == 0 and done.stderr.count("was set aside") == 3, done.stderr
    assert sh(project / "nested", LAST) == MADE
    sh(project, "git status; cd nested; git commit -q --allow-empty -m Third; git remote get-url origin")
    assert not (project / "nested/ran").exists() and not (project / ".git/rebase-merge").exists()
    assert sh(project / "build/kept", "git config core.pager; ls .git/hooks/pre-push")


@slow
def test_a_hidden_part_of_the_repository_stays_hidden(project, policy):
    sh(project, f"git config http.extraHeader {SECRET}")
    folder = policy(toml='[sandbox]\nhide = [".git/hooks", ".git/config"]')
    done = confined(project, "! ls .git/hooks; ! cat .git/config", "--policy", folder)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


@slow
def test_a_staged_commit_is_kept(project):
    done = confined(project, f"{COMMIT}\n{changeable('.git/config', '.git/hooks/pre-commit')}", "--stage")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert sh(project, LAST) == MADE and not (project / ".git/commondir").exists()


@slow
@pytest.mark.parametrize("sandbox", ["bubblewrap/user"], indirect=True)
def test_an_ordinary_user_commits_and_leaves_no_placeholder(project, sandbox, monkeypatch):
    sh(project.parent, "rm -r .config")  # That user cannot reach it.
    sh(sandbox.work, f"git clone -q {project} .")
    script = f"{COMMIT}\n{changeable('.git/config', '.git/commondir', '.git/hooks/pre-commit')}"
    confinement = with_git(sandbox.confinement())
    monkeypatch.setenv("HOME", str(sandbox.top))
    ran = sandbox.run(script, confinement)
    assert (ran.status, ran.out, ran.err) == (0, "", "")
    assert not {"commondir", "config.lock", "config.worktree"} & set(os.listdir(sandbox.work / ".git"))


def test_git_reads_back_the_settings_that_were_written(tmp_path):
    chance = random.Random(1)

    def text(letters):
        return "".join(chance.choices(letters, k=chance.randrange(8)))

    odd = 'aB é.#;"\\[]=\t'
    settings = [Setting(f"a.{text(odd)}.b", chance.choice([None, text(odd + "\n")])) for _ in range(300)]
    (tmp_path / "config").write_bytes(as_file(settings))
    assert Git(Confinement(tmp_path)).settings_in(tmp_path / "config") == settings


@slow
@pytest.mark.parametrize(
    "lines",
    [
        f"[http]\nproxy = me:{SECRET}@proxy.example.com:8080",
        f'[remote "origin"]\nurl = https://git.example.com/a?private_token={SECRET}',
        f'[remote "origin"]\n# url = https://me:{SECRET}@git.example.com/a',
        f'[oops\n[remote "origin"]\nurl = https://me:{SECRET}@git.example.com/a',
    ],
)
def test_no_form_of_a_config_shows_a_credential(project, lines):
    sh(project, "git init -q lib")
    with (project / "lib/.git/config").open("a") as config:
        config.write(f"{lines}\n")
    done = confined(project, "cat lib/.git/config")
    assert done.returncode == 0 and SECRET not in done.stdout


@slow
def test_settings_that_git_cannot_read_stop_the_run(project):
    """They may name a folder of hooks, which would go unprotected."""
    with (project / ".git/config").open("a") as config:
        config.write("[oops\n[core]\nhooksPath = checks\n")
    done = confined(project, "echo ran")
    assert "ran" not in done.stdout and "bad config line" in done.stderr
