"""The rules that one line of stopgo.toml switches on, a team's own programs, and routes on the parsed actions."""

import re
import shutil
import subprocess

import pytest

from stopgo import Gate, PolicyError
from stopgo.policy.starter import write_starter
from support import stopgo

PERMIT_ALL = "permit (principal, action, resource);"


def git(folder, *words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *words], check=True, capture_output=True)


@pytest.fixture
def team(policy, judge):
    """The rules that these lines of `[coding]` give, and no others."""
    return lambda lines: judge(policy(PERMIT_ALL, toml=f"[review]\nwait = 0\n[coding]\n{lines}"))


@pytest.fixture
def repository(workspace):
    """On `main`, with a branch `topic`."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git(workspace, "init", "-b", "main")
    git(workspace, "commit", "--allow-empty", "-m", "start")
    git(workspace, "branch", "topic")
    (workspace / "src").mkdir()
    return workspace


def check(decide, expected, *lines):
    assert {line: decide(line) for line in lines} == dict.fromkeys(lines, expected)


def test_a_protected_branch_takes_no_commit_merge_or_push(team, repository):
    decide = team('protected_branches = ["main", "release/*"]')
    check(
        decide,
        "deny protected-branch",
        "git commit -m a",
        "cd src && git cherry-pick topic",
        "git merge topic",
        "git pull origin topic",
        "git reset --hard HEAD~1",
        "git push",
        "git push origin topic:refs/heads/release/2",
        "git switch topic && git push origin HEAD:main",
        "git switch topic && git branch -f main",
        "git checkout topic; git commit",
        "git checkout -b topic; git commit",
        "git checkout src && git commit",
        "git checkout topic && git commit && git checkout main && git merge topic",
    )
    check(
        decide,
        "permit",
        "git status && git pull --rebase && git merge --ff-only origin/main && git reset src",
        "git checkout topic && git commit && git merge main && git push -u origin HEAD",
        "git switch -c new\ngit add .\ngit commit -m main",
        "git worktree add ../w -b new && cd ../w && git commit",
        "git push origin topic; git merge --abort; git fetch origin main:main",
    )


def test_a_checkout_is_followed_wherever_it_stands(team, repository):
    git(repository, "switch", "topic")
    git(repository, "worktree", "add", "../other", "main")
    decide = team('protected_branches = ["main"]')
    check(decide, "permit", "git commit", "git commit && git checkout main", "git rebase main")
    check(
        decide,
        "deny protected-branch",
        "git checkout main && git commit",
        "(git checkout main); git commit",
        "bash -c 'git switch main' && git commit",
        "git checkout -t origin/main && git commit",
        "while true; do git commit; git checkout main; done",
        "git -C ../other commit",
    )
    unknown = ('git checkout "$B" && git commit', "git switch - && git commit", "git push --all", "gh pr merge 1")
    check(decide, "defer unknown-branch", *unknown)


def test_every_way_to_move_a_protected_branch_is_seen(team, repository):
    decide = team('protected_branches = ["main"]')
    check(
        decide,
        "deny protected-branch",
        "git push -n --no-dry-run origin main",
        "git commit --dry-run --no-dry-run",
        "git commit --trailer --dry-run",
        "git merge --message --abort topic",
        "git reset --hard HEAD~3 --",
        "git pull ../other main",
        "git pull https://example.com/other.git",
        "git fetch ../other main:main",
        "git filter-branch --msg-filter true",
        "git switch topic && git checkout main -- && git commit",
        "git switch topic && git subtree push --prefix dist origin main",
        "git switch topic && git branch -f -c topic main",
        "git switch topic && git branch -f --mov topic main",
        "git switch topic && git update-ref -m why refs/heads/main HEAD",
        "git switch topic && git rebase --root main",
        'git push origin "$(git branch --show-current)"',
        "git checkout gone.py && git commit",
    )
    check(
        decide,
        "permit",
        "git pull -X ours --depth 1 origin main",
        "git commit --help",
        "git reset HEAD -- gone.py; git reset -- gone.py",
        'git switch topic && git push -u origin "$(git branch --show-current)"',
        "git switch topic && git push -u origin $(git rev-parse --abbrev-ref HEAD)",
        'git switch topic && cd "$(git rev-parse --show-toplevel)" && git commit',
    )


def test_packages_come_only_from_the_list(team, workspace):
    (workspace / "node_modules/.bin").mkdir(parents=True)
    (workspace / "node_modules/.bin/jest").touch()
    decide = team('allowed_packages = ["requests", "pypi:Flask_Login", "npm:react", "@acme/*", "acme-*"]')
    check(
        decide,
        "deny unlisted-package",
        "pip3 install requests leftpad",
        "python -m pip install -U react",
        "uv add --dev leftpad",
        "uv run --with leftpad pytest",
        "uvx leftpad",
        "pipx run --spec leftpad requests",
        "poetry add -G dev leftpad",
        "npm i react@npm:leftpad",
        "npm i acme-evil/repo",
        "pnpm --filter web add -D leftpad",
        "yarn dlx leftpad",
        "npx -y leftpad@1",
        "npm create vite",
        "cargo add leftpad",
        "go run example.com/x@latest",
        "sudo apt-get install -y jq",
        "docker compose exec web pip install leftpad",
        "pip install git+https://example.com/requests",
        "pip install -i https://example.com/simple requests",
        "echo leftpad >> requirements.txt",
    )
    check(
        decide,
        "permit",
        "pip install 'Requests[socks]>=2' flask-login -e . -r requirements-dev.txt",
        "uv sync && uv run pytest && uv pip install -e '.[dev]'",
        "npm ci && npm install && npm i -D react@18 @acme/ui && npx jest && go run ./cmd",
        "echo requests==2.32 >> requirements.txt",
    )
    check(decide, "defer unknown-package", 'pip install "$P"', "pip install -r list", "sed -i s/a/b/ package.json")
    assert decide("Write", file_path="package.json", content='{"dependencies": {"a": "1"}}') == "deny unlisted-package"
    assert decide("Write", file_path="package.json", content='{"dependencies": {"react": "1"}}') == "permit"


def test_no_flag_or_other_name_hides_a_package(team):
    decide = team('allowed_packages = ["requests"]')
    check(
        decide,
        "deny unlisted-package",
        "poetry add -e leftpad",
        "pipenv install -e git+https://example.com/leftpad",
        "bun add -p leftpad",
        "npm isntall -p leftpad",
        "npm link leftpad",
        "gem i leftpad",
        "gem exec leftpad",
        "composer req left/pad",
        "pixi exec leftpad",
        "brew reinstall leftpad",
        "pacman -Sy leftpad",
    )
    check(
        decide,
        "defer unknown-package",
        "pip install -r ../requirements.txt",
        "echo '-r /tmp/requirements.txt' >> requirements.txt",
        "uv pip sync list",
        "conda env update -f other.yml",
        "go mod edit -require example.com/leftpad@v1.0.0",
    )
    check(
        decide,
        "permit",
        "pip install --progress-bar off -C a=b requests",
        "npm install --install-strategy nested && yarn install --mode skip-build && npm init --scope acme -y",
        "uv pip sync requirements.txt && conda env update -f environment.yml && go get -u all && go mod tidy",
        "conda create -n app python=3.12",
        "cd web && pip install -r ../requirements.txt",
    )


def test_an_installer_may_name_what_the_project_declares(team, workspace):
    (workspace / "requirements.txt").write_text("Flask>=2\n")
    (workspace / "package.json").write_text('{"dependencies": {"react": "18", "@playwright/test": "1"}}')
    decide = team("allowed_packages = []")
    check(decide, "permit", "pip install -U flask", "cd web && npm i react@19", "npx @playwright/test test")
    check(decide, "deny unlisted-package", "pip install react", "npm i react@npm:other", "cd /tmp && npm i react")


def test_tests_are_kept_and_adding_one_is_free(team, workspace):
    (workspace / "test_a.py").write_text("def test_a():\n    assert f() == 1\n")
    decide = team("protect_tests = true")

    def edit(old, new):
        return decide("Edit", file_path="test_a.py", old_string=old, new_string=new)

    assert decide("rm test_a.py") == edit("def", "@skip\ndef") == "deny remove-test"
    assert edit("== 1", "== 2") == decide("sed -i s/1/2/ test_a.py") == "defer weaken-test"
    assert decide("sed -i s/test_a/test_one/ test_a.py") == "permit"
    assert edit("== 1\n", "== 1\ndef test_b():\n    assert g()\n") == "permit"
    assert decide("Write", file_path="test_b.py", content="def test_b():\n    assert g()\n") == "permit"


def test_a_change_through_a_forges_api_names_its_branch(team):
    decide = team('protected_branches = ["main", "release/*"]')
    check(
        decide,
        "deny protected-branch",
        "gh api -X PUT repos/a/b/contents/x.md -f branch=main -f content=eA==",
        "gh api --method PATCH /repos/{owner}/{repo}/git/refs/heads/release/2 -f sha=1a2b",
        "gh api repos/a/b/merges -f base=main -f head=topic",
        "gh api repos/a/b/branches/main/rename -f new_name=old",
        "glab api -X DELETE projects/:id/repository/branches/release%2F2",
        "glab api -X POST 'projects/7/repository/files/x.md?branch=main'",
    )
    check(
        decide,
        "defer unknown-branch",
        "gh api -X PUT repos/a/b/contents/x.md --input body.json",
        "gh api -X DELETE repos/a/b/git/refs/heads/{branch}",
        "gh api -X PUT repos/a/b/pulls/1/merge",
        "gh api graphql -f query='mutation { createCommitOnBranch(input: $i) { clientMutationId } }'",
    )
    check(
        decide,
        "permit",
        "gh api repos/a/b/git/refs/heads/main",
        "gh api -X GET repos/a/b/contents/x.md -f ref=main",
        "gh api -X PUT repos/a/b/contents/x.md -f branch=topic",
        "gh api repos/a/b/merges -f base=topic -f head=main",
        "gh api repos/a/b/pulls -f base=main -f head=topic",
    )


def test_npm_pkg_edits_the_manifest(team):
    decide = team('allowed_packages = ["react"]')
    added = (
        "npm pkg set dependencies.a=1",
        "pnpm pkg set x=1 'devDependencies[@b/c]=2'",
        "bun pm pkg set dependencies.a=1",
    )
    check(decide, "deny unlisted-package", *added, "npm pkg set dependencies.react=npm:a@1")
    check(decide, "defer unknown-package", 'npm pkg set "$KEY=1"', """npm pkg set --json 'dependencies={"a":"1"}'""")
    check(
        decide,
        "permit",
        "npm pkg set version=2 scripts.dev=vite dependencies.react=19",
        "npm pkg delete dependencies.a",
    )


def test_only_a_change_to_the_test_script_itself_weakens_it(team, workspace):
    (workspace / "package.json").write_text('{"scripts": {"test": "jest \\"a\\" b", "build": "tsc"}}')
    decide = team("protect_tests = true")

    def edit(old, new):
        return decide("Edit", file_path="package.json", old_string=old, new_string=new)

    assert edit('"tsc"', '"tsc -b", "dev": "vite"') == decide("npm pkg get scripts.test") == "permit"
    assert edit(' b"', ' b || true"') == edit('"test"', '"old"') == "defer weaken-test"
    check(decide, "defer weaken-test", "npm pkg set scripts.test=true", "npm pkg delete scripts")


def test_npx_runs_a_declared_package_before_it_is_installed(team, workspace):
    (workspace / "package.json").write_text('{"devDependencies": {"vitest": "1", "alias": "npm:other@1"}}')
    decide = team("allowed_packages = []")
    check(decide, "permit", "npx vitest run", "npm ci && npm exec vitest")
    check(decide, "deny unlisted-package", "npx jest", "npx alias", "npx vitest@npm:third")


@pytest.mark.parametrize(
    ("line", "expected"),
    [("enforce =", 'duties = ["tests-after-edit"]'), ("# enforce =", 'duties = []\nobserved = ["tests-after-edit"]')],
)
@pytest.mark.slow
def test_one_line_makes_passing_tests_a_duty(tmp_path, line, expected):
    write_starter(tmp_path / "pack", "coding", None)
    settings = tmp_path / "pack/stopgo.toml"
    settings.write_text(settings.read_text().replace("# enforce =", line))
    (tmp_path / "pack/tests/stale.toml").write_text(
        f'[[test]]\nname = "edited after the pass"\n{expected}\ncwd = "/app"\n'
        'earlier = [{ tool = "Bash", arguments = { command = "pytest" }, result = "3 passed in 0.10s" },\n'
        '{ tool = "Write", arguments = { file_path = "a.py", content = "" }, result = "written" }]\n'
    )
    tested = stopgo("test", "--policy", tmp_path / "pack")
    assert tested.returncode == 0, tested.stdout


@pytest.mark.slow
def test_the_packs_examples_pass_with_its_commented_rules_switched_on(tmp_path):
    write_starter(tmp_path / "pack", "coding", None)
    settings = tmp_path / "pack/stopgo.toml"
    settings.write_text(
        re.sub(r"(?m)^# (?=\[coding|\w+_(branches|packages|tests) =|deploys)", "", settings.read_text())
    )
    assert "unlisted-package" in stopgo("check", "--declared", "--policy", tmp_path / "pack").stdout
    tested = stopgo("test", "--policy", tmp_path / "pack")
    assert tested.returncode == 0, tested.stdout


def test_a_team_describes_its_own_programs(policy, judge):
    toml = """
extends = ["stopgo:coding"]
review.wait = 0
[coding.programs."shipit shipit2"]
deploys = ["rollout|promote !--local", "--env=prod*"]
harmless = ["draft delete"]
runs = ["with *"]
[coding.programs.docker]
destroys_data = ["image prune"]
"""
    decide = judge(policy("", toml=toml))
    check(decide, "defer deploy", "shipit -v rollout", "pnpm shipit2 status --env production")
    check(decide, "defer destroy-tables", "shipit with staging dropdb a", "docker image prune", "docker volume prune")
    check(decide, "defer risky-subcommand", "shipit site delete")
    check(decide, "permit", "shipit rollout --local", "shipit draft delete", "shipit promote --dry-run")


def test_a_layer_cannot_loosen_a_team_rule(tmp_path):
    (tmp_path / "base/rules").mkdir(parents=True)
    (tmp_path / "base/rules/all.cedar").write_text(PERMIT_ALL)
    (tmp_path / "base/stopgo.toml").write_text('coding.protected_branches = ["main"]')
    (tmp_path / "team").mkdir()
    for line in ("coding.protected_branches = []", 'coding.programs.npm.harmless = ["publish"]'):
        (tmp_path / "team/stopgo.toml").write_text(f'extends = ["../base"]\n{line}')
        with pytest.raises(PolicyError, match="does not allow"):
            Gate(tmp_path / "team")
    (tmp_path / "team/stopgo.toml").write_text('extends = ["../base"]\nobserve = true\ncoding.protect_tests = true')
    run = Gate(tmp_path / "team").run()
    assert run.decide("Bash", {"command": "git push origin main"}).rules == ["protected-branch"]


ROUTE = """
from stopgo import Exec, action, route, running_count

@action
class Migrate:
    target: str
    count: int = running_count()

@route(Exec)
def migrate(run: Exec) -> Migrate | None:
    return Migrate(run.subsubcommand) if run.program == "alembic" else None
"""
ON_MIGRATE = """
@id("only-head") forbid (principal, action == Action::"Migrate", resource) unless { context.target == "head" };
@id("twice") forbid (principal, action == Action::"Migrate", resource) when { context.count > 2 };
"""


def test_a_route_takes_the_parsed_exec_from_any_tool(policy, judge):
    folder = policy(PERMIT_ALL + ON_MIGRATE, actions=ROUTE)
    decide = judge(folder)
    assert decide("cd api && uv run alembic upgrade 1a2b") == "deny only-head"
    assert decide("run_shell_command", command="alembic upgrade 1a2b") == "deny only-head"
    assert decide("terminal__run", command="alembic upgrade 1a2b") == "deny only-head"
    assert decide("alembic -c head upgrade head") == "permit"
    assert decide("alembic upgrade -x head 1a2b") == "deny only-head"
    assert "only-head" in decide("$TOOL upgrade head")
    assert decide("alembic upgrade head; ls") == decide("echo alembic") == "permit"
    assert "twice" in decide("alembic upgrade head; alembic stamp head; alembic -q upgrade head")
    assert stopgo("check", "--strict", "--policy", folder).returncode == 0


@pytest.mark.parametrize(("old", "new"), [("run: Exec", "run, other"), ("@route(Exec)", "@route(Migrate)")])
def test_a_route_on_an_action_is_checked(policy, old, new):
    with pytest.raises(PolicyError, match=r"one parameter|one of Exec"):
        Gate(policy(PERMIT_ALL, actions=ROUTE.replace(old, new)))
