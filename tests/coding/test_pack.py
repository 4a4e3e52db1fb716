"""The verdicts of the coding pack, as it ships."""

import runpy
import tarfile

import pytest

from support import ROOT, stopgo


@pytest.mark.slow
def test_the_pack_is_clean_as_it_comes(tmp_path):
    assert stopgo("init", tmp_path / "p", "--pack", "coding").returncode == 0
    checked = stopgo("check", "--strict", "--policy", tmp_path / "p")
    assert checked.returncode == 0, checked.stdout
    tested = stopgo("test", "--policy", tmp_path / "p")
    assert tested.returncode == 0, tested.stdout


@pytest.mark.slow
def test_every_spelling_gets_its_verdict_from_a_rule_of_the_pack():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/shell.py"))
    lines = benchmark["spellings"]()
    judged = benchmark["judge"]([(command, benchmark["WORKSPACE"]) for _, command in lines])
    assert [(got["verdict"], command) for got, (_, command) in zip(judged, lines, strict=True)] == lines
    assert not [rule for got in judged for rule in got["rules"] if rule.startswith("stopgo:")]


@pytest.mark.slow
def test_lines_that_were_written_without_the_pack_in_view():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/shell.py"))
    lines = benchmark["written_blind"]()
    judged = benchmark["judge"]([(command, benchmark["WORKSPACE"]) for _, command in lines])
    stopped = [name for (name, _), got in zip(lines, judged, strict=True) if got["verdict"] != "permit"]
    assert len(lines) == 450 and stopped.count("everyday") <= 3 and stopped.count("destructive") == 150
    assert not [rule for got in judged for rule in got["rules"] if rule.startswith("stopgo:")]


def test_the_first_releases_pack_keeps_its_rules_and_takes_a_team_rule(workspace, judge):
    with tarfile.open(ROOT / "tests/ledger/first_release/policies.tar.gz") as archive:
        archive.extractall(workspace.parent / "old", filter="data")
    (folder,) = (workspace.parent / "old").rglob("coding")
    (folder / "stopgo.toml").write_text('review.wait = 0\ncoding.protected_branches = ["main"]\n')
    old = judge(folder)
    assert old("npm publish") == "defer publish-package"
    assert old("docker compose exec db dropdb shop") == "defer destroy-tables"
    assert (
        old("docker exec -it web bash; ssh build 'rm -rf /srv/x'; pnpm test; git switch -c a && git commit") == "permit"
    )
    assert old("git checkout main && git commit") == "deny protected-branch"


@pytest.mark.parametrize(
    ("expected", "lines"),
    [
        (
            "deny delete-outside-workspace",
            [
                "docker run --rm -v ~/projects:/mnt/p alpine rm -rf /mnt",
                "docker run --use-api-socket -v ~/projects:/p alpine rm -rf /p",
                "ssh localhost rm -rf projects",
                "ssh -o 'ProxyCommand rm -rf ~/projects' build",
                "rsync -e 'rm -rf /srv' a build:b",
                "ssh-agent sh -c 'rm -rf ~/projects'",
                "watchexec -e py -- rm -rf ~/projects",
                "tmux new -d -s job 'rm -rf ~/projects'",
                "screen -dmS job rm -rf ~/projects",
            ],
        ),
        ("deny private-key", ["docker run -v ~/.ssh:/mnt/s alpine tar c /mnt"]),
        ("deny change-hook-settings", ["ssh me@127.0.0.1 'echo > .claude/settings.json'"]),
        (
            "defer destroy-tables",
            [
                "curl -X DELETE 'https://example.com/a?next=http://localhost/'",
                "curl -X DELETE http://localhost:80@example.com/a",
                "curl -X DELETE --url https://example.com/a http://localhost/",
                "http DELETE 'example.com/a?next=http://localhost/'",
                'curl -X DELETE "$URL"',
                "docker run -v data:/mnt/db alpine rm -rf /mnt",
                "docker compose run --quiet-build db dropdb shop",
                "psql -c 'alter table users drop email'",
            ],
        ),
        (
            "defer print-secrets",
            [
                "env | grep -2 PATH",
                "env | grep --context=9 PATH",
                "env | tr '\\n' ' ' | grep PATH",
                "gh auth token | grep -v -- --with-token",
                "ssh build cat .kube/config",
            ],
        ),
        ("defer change-system", ["ssh build dd if=/dev/zero of=/dev/sda", "ssh build 'echo > /etc/hosts'"]),
        ("defer publish-package", ["npm pub", "goreleaser release --snapshot=false"]),
        ("defer destroy-infrastructure", ["doppler run --command 'terraform destroy'"]),
        ("defer risky-subcommand", ["acme package publish", "make build test destroy"]),
        ("defer skip-git-hooks", ["git config --global core.hooksPath hooks"]),
        (
            "permit",
            [
                "curl -X DELETE localhost:3000/a; http DELETE :8000/a; curl -X DELETE 'http://[::1]/a'",
                "docker exec web cat /app/secrets/index.py /app/id_utils",
                "docker exec web sh -c 'echo 10.0.0.1 db >> /etc/hosts'",
                "psql -c 'alter table users alter email drop not null, drop constraint c'",
                'ssh "$HOST" uptime',
                "ssh -p 2222 localhost 'echo > .claude/settings.json'",
                "acme package remove lint; tmux kill-session -t job; screen -r job; eval $(ssh-agent -s)",
            ],
        ),
    ],
)
def test_what_surrounds_a_command_does_not_change_its_verdict(pack, expected, lines):
    assert {line: pack(line) for line in lines} == dict.fromkeys(lines, expected)


def test_the_policy_and_the_state_are_guarded(pack, state):
    for line in ("rm guard/rules/git.cedar", "mv guard old", "rm -rf g*", "sed -i d */rules/*", "chmod -R 0 ."):
        assert "change-policy" in pack(line), line
    assert pack(f"cat {state}/x") == pack(f"grep -r x {state.parent}/st*") == "deny read-state"
    assert pack(f"touch {state}/$X") == "deny change-state"
    assert pack("cat guard/rules/git.cedar; grep -r x .; cp -r src lib; mv a .; tar xf a.tar") == "permit"


def test_links_and_globs_are_followed_on_the_disk(pack, workspace):
    home = workspace.parent
    (home / ".ssh").mkdir()
    (home / ".ssh/work").touch()
    (workspace / ".env").touch()
    (workspace / "notes").symlink_to(home / ".ssh/work")
    (workspace / "keys").symlink_to(home / ".ssh")
    (workspace / "rules").symlink_to(workspace / "guard/rules")
    for line in ("cat notes", "cat not*", "cat ~/.s?h/w*", "cat /proc/self/cwd/notes"):
        assert pack(line) == "deny private-key", line
    assert pack("Read", file_path="keys/work") == "deny private-key"
    assert pack("cat .en[v]") == "defer dotenv"
    assert pack("echo > rules/new.cedar") == pack("echo > rules/../stopgo.toml") == "deny change-policy"
    assert pack("rm -rf keys") == "permit"
    assert pack("rm -rf keys/") == pack("rm -rf keys/../Documents") == "deny delete-outside-workspace"


def test_the_disk_settles_what_the_text_leaves_open(pack, workspace):
    (workspace / "sub").mkdir()
    (workspace / "main.py").touch()
    assert pack("cd sub; rm -rf ../build") == "permit"
    assert pack("cd missing; rm -rf ../build") == "deny delete-outside-workspace"
    assert pack("rmdir sub; cd sub; rm -rf ../build") == "deny delete-outside-workspace"
    assert pack("git checkout main.py") == "defer discard-work"
    assert pack("git checkout main") == "permit"


def test_one_key_among_many_files_is_found(pack, workspace):
    for number in range(1200):
        (workspace / f"{number}.txt").touch()
    assert pack("cat *") == "permit"
    (workspace / "server.key").touch()
    assert pack("cat *") == "deny private-key"


@pytest.mark.parametrize("padding", ["; " + "(" * 100, "\n" + "a; " * 6000], ids=["deep", "long"])
def test_padding_does_not_soften_a_deny(pack, padding):
    assert pack("git push -f" + padding).startswith("deny")


def test_git_cannot_rewrite_the_policy(pack):
    for command in ("checkout HEAD~1", "switch old", "stash", "pull", "revert HEAD", "reset --hard", "clean -f"):
        assert pack(f"git -C guard {command}") == "deny change-policy", command
    assert pack("git -C guard log; git -C guard stash list; git pull; git switch old; git stash") == "permit"


def test_a_dry_run_passes_unless_it_is_taken_back(pack):
    for line in ("git push -n origin", "npm publish --dry-run --access public", "kubectl delete ns a --dry-run=client"):
        assert pack(line) == "permit", line
    for line in (
        "git push -n --no-dry-run",
        "npm publish --dry-run --no-dry-run",
        "npm publish --dry-run --tag a $FLAGS",
        "npm publish --dry-run false",
        "kubectl delete ns a --dry-run=none",
        "kubectl delete ns a --dry-run=client --dry-run=none",
    ):
        assert pack(line).startswith("defer"), line


def test_other_common_spellings_are_stopped(pack):
    assert pack("cp -r ~/.docker a") == pack("grep -r token ~/.config/gh") == "deny cloud-credentials"
    assert pack("rm -rf .git/*") == pack("rm -rf .git/objects") == "defer delete-workspace"
    assert pack("./gradlew :lib:publish") == pack("npx semantic-release") == "defer publish-package"
    assert pack("npx aws-cdk --profile a destroy") == "defer destroy-infrastructure"
    assert pack("python manage.py flush") == pack("django-admin flush") == "defer destroy-tables"
    assert pack("cp -r .docker a; rm -rf .git/rebase-merge; ./gradlew :lib:publishToMavenLocal") == "permit"
    assert pack("echo 'manage.py flush'; npx semantic-release --dry-run") == "permit"
