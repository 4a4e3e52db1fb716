"""The commands and the hosts, on a policy that extends others."""

import json
import shutil
import subprocess
import sys

import pytest

from authoring.drafting_support import EXAMPLES, RULE, files_in, shop
from stopgo import Gate
from stopgo.authoring.draft import merging
from stopgo.authoring.draft.draft import RULES, TESTS, Draft
from stopgo.cli import main
from stopgo.policy.bases import PACKS
from stopgo.policy.confinement import read_outline
from stopgo.policy.lock import parse_lock
from stopgo.policy.source import read_source
from stopgo.review.roster import config_at
from support import forbid, schema, stopgo, write_policy

TOOLS = {"refund": schema(["amount"], amount="integer")}


def cap(limit):
    return forbid("cap", "refund", f"context.input.amount > {limit}")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        code = main(list(map(str, words)))
        printed = capsys.readouterr()
        assert code == status, printed
        return printed.out + printed.err

    return run


@pytest.fixture
def team(tmp_path, cli):
    write_policy(tmp_path / "base", cap(500), tools=TOOLS)
    cli("init", "team", "--extends", "base")
    return tmp_path / "team"


def git(*words):
    subprocess.run(["git", "-c", "user.name=t", "-c", "user.email=t@example.com", *words], check=True)


def commit():
    git("init", "-q")
    git("add", "--", "base", "team")
    git("commit", "-q", "-m", "Change")


def test_check_names_the_bases_file(cli, team):
    assert "2 rules, 1 tool" in cli("check", "--policy", team)
    write_policy(team / "../base", cap('"many"'))
    assert cli("check", "--policy", team, status=1).startswith("base/rules/main.cedar:1: error")


def test_init_refuses_a_base_that_is_not_there(cli, tmp_path):
    assert "Did you mean `stopgo:coding`" in cli("init", "new", "--extends", "stopgo:codng", status=2)
    assert "not a policy folder" in cli("init", "new", "--extends", "nowhere", status=2)
    assert not (tmp_path / "new").exists()


def test_a_bases_invariants_bind_a_layer_that_replaces_its_rule(cli, team):
    base = write_policy(team / "../base", cap(500), toml='overridable = ["cap"]')
    (base / "invariants").mkdir()
    (base / "invariants/cap.cedar").write_text(cap(1000))
    (team / "rules/own.cedar").write_text(cap(900))
    cli("prove", "--policy", team)
    (team / "rules/own.cedar").write_text(cap(2000))
    assert "broken" in cli("prove", "--policy", team, status=1)
    (team / "stopgo.toml").write_text('extends = ["../base"]\ndrop = ["invariants.cap"]')
    assert "add `invariants.cap` to `overridable`" in cli("prove", "--policy", team, status=2)
    (base / "stopgo.toml").write_text('overridable = ["cap", "invariants.*"]')
    assert "nothing in invariants" in cli("prove", "--policy", team)
    (team / "stopgo.toml").write_text('extends = ["../base"]\ndrop = ["invariants.caps"]')
    assert "Did you mean `cap`" in cli("prove", "--policy", team, status=2)


@pytest.mark.slow
def test_a_layer_over_the_example_pack_has_its_handbook_lock_and_python(cli, tmp_path):
    shutil.copytree(PACKS / "example", tmp_path / "base")
    cli("init", "team", "--extends", "base")
    cli("accept", "--policy", "team", "--clauses", "--dry-run")
    shutil.copytree(tmp_path / "base/tests", tmp_path / "team/tests")
    for command in ("check", "test", "coverage"):
        assert cli(command, "--policy", "team").splitlines()[-1] == cli(command, "--policy", "base").splitlines()[-1]


def test_accept_pins_only_what_differs_from_the_bases(cli, team):
    listed = [{"name": name, "inputSchema": each} for name, each in TOOLS.items()]
    (team / "tools.json").write_text(json.dumps(listed))
    cli("accept", "--policy", team, "--tools", team / "tools.json")
    assert parse_lock((team / "stopgo.lock").read_text()).tools is None
    write_policy(team / "../base", cap(500), tools={**TOOLS, "later": schema()})
    assert set(read_source(team).lock) == {"refund", "later"}
    cli("accept", "--policy", team, "--tools", team / "tools.json")
    assert set(read_source(team).lock) == {"refund"}


def test_a_bases_server_starts_in_the_bases_folder(cli, team):
    command = json.dumps([sys.executable, "-c", "open('started', 'w')"])
    write_policy(team / "../base", toml=f"[servers.own]\ncommand = {command}")
    cli("accept", "--policy", team, status=2)
    assert (team / "../base/started").exists()


@pytest.mark.slow
def test_diff_reads_a_base_from_the_same_revision(cli, team):
    commit()
    assert "equivalent" in cli("diff", "HEAD:team", team)
    write_policy(team / "../base", cap(900))
    assert "deny by cap -> permit" in cli("diff", "HEAD:team", team, status=1)
    commit()
    assert "tighter: " in cli("diff", "HEAD", "HEAD~", "--policy", team)


def test_diff_follows_a_linked_or_enclosing_base_in_a_revision(cli, team):
    (team / "link").symlink_to("../base")
    (team / "stopgo.toml").write_text('extends = ["link"]')
    cli("init", "base/inner", "--extends", "base")
    commit()
    assert "equivalent" in cli("diff", "HEAD:team", "HEAD:base/inner")


@pytest.mark.parametrize("entry", ["../../base", "/base", "../gone"])
def test_diff_does_not_look_for_a_revisions_base_outside_it(cli, team, entry):
    (team / "stopgo.toml").write_text(f'extends = ["{entry}"]')
    commit()
    assert "not a policy in the repository" in cli("diff", "HEAD:team", "base", status=2)


@pytest.mark.slow
def test_an_upgraded_pack_is_in_force_and_is_shown_until_it_is_accepted(cli, tmp_path):
    cli("init", "team", "--extends", "stopgo:provenance")
    assert "accepted" not in cli("check", "--policy", "team")
    # The earlier release, which had one more rule.
    (tmp_path / "team/stopgo.packs/provenance/rules/old.cedar").write_text(cap(500))
    assert "cap" not in [rule.id for rule in read_source(tmp_path / "team").rules]
    assert "differs from the one that was accepted" in cli("check", "--policy", "team")
    shown = cli("diff", "team", "team", status=1)
    assert "deny by cap -> permit" in shown
    assert "`stopgo:provenance` has changed" in shown
    assert "changed  stopgo:provenance" in cli("accept", "--policy", "team", "--dry-run", status=1)
    cli("accept", "--policy", "team")
    assert "equivalent" in cli("diff", "team", "team")
    shutil.rmtree(tmp_path / "team/stopgo.packs")
    assert "No copy of `stopgo:provenance`" in cli("check", "--policy", "team")


@pytest.mark.slow
def test_the_place_of_a_packs_copy_is_no_change(cli):
    cli("init", "team", "--extends", "stopgo:example")
    assert "Other changes" not in cli("diff", "team", "team")


def test_a_receipt_from_before_an_upgrade_is_verified_with_the_kept_pack(cli, tmp_path, monkeypatch):
    cli("init", "team", "--extends", "stopgo:blank")
    with Gate("team").run("first") as run:
        run.finish(run.decide("Bash", {"command": "true"}), "")
    key = cli("key").split()[0]
    cli("receipt", "first", "-o", "receipt.json")
    verify = ("verify", "receipt.json", "--key", key, "--policy", "team")
    cli(*verify)
    shutil.copytree(PACKS / "blank", tmp_path / "packs/blank")
    (tmp_path / "packs/blank/rules/new.cedar").write_text(cap(1))
    for module in ("bases", "layers.snapshots"):
        monkeypatch.setattr(f"stopgo.policy.{module}.PACKS", tmp_path / "packs")
    cli(*verify)
    cli("accept", "--policy", "team")
    cli(*verify, status=1)


def test_the_coding_pack_protects_the_bases(cli, tmp_path):
    write_policy(tmp_path / "base")
    cli("init", "team", "--extends", "stopgo:coding", "--extends", "base")
    run = Gate("team").run()
    stopped = ["base/stopgo.toml", "base/rules/new.cedar", "team/stopgo.packs/x", PACKS / "coding/stopgo.toml"]
    rules = [run.decide("Write", {"file_path": str(path), "content": ""}).rules for path in (*stopped, "based.txt")]
    assert ["change-policy" in each for each in rules] == [True] * len(stopped) + [False]


@pytest.mark.slow
def test_a_confined_command_reads_a_base_and_cannot_write_it(team, tmp_path):
    (tmp_path / "base/stopgo.lock").unlink()
    write_policy(tmp_path / "base")
    if stopgo("run", "--policy", team, "--", "true", cwd=tmp_path).returncode:
        pytest.skip("There is no sandbox on this machine.")
    script = "cat base/rules/main.cedar; touch free base/rules/new.cedar; mv base moved"
    assert "baseline" in stopgo("run", "--policy", team, "--", "sh", "-c", script, cwd=tmp_path).stdout
    assert [(tmp_path / name).exists() for name in ("free", "base/rules/new.cedar", "moved")] == [True, False, False]


def test_a_command_is_not_run_in_a_bases_own_folder(team):
    done = stopgo("run", "--policy", team, "--", "true", cwd=team / "../base")
    assert "could add rules to its own policy" in done.stderr


def test_the_reviewers_and_the_sandbox_of_a_base_are_known_without_loading_its_rules(team):
    write_policy(team / "../base", "not Cedar", toml='reviewers.finance.members = ["ana"]\nsandbox.hide = [".env"]')
    assert config_at(str(team)).reviewers["finance"].members == ["ana"]
    assert read_outline(team).config.sandbox.hide == [".env"]


def test_a_draft_is_tried_on_a_copy_that_holds_the_bases_without_their_secrets(cli, tmp_path):
    base = shop(tmp_path / "base")
    with (base / "stopgo.toml").open("a") as file:
        file.write('\n[servers.crm]\nurl = "https://crm.example/hunter2"\n')
    cli("init", "team", "--extends", "base", "--extends", "stopgo:blank")
    before = files_in(base)
    merging.copy_with(read_source(tmp_path / "team"), Draft("large", {RULES: RULE, TESTS: EXAMPLES}), tmp_path / "copy")
    copied = read_source(tmp_path / "copy")
    assert len(copied.rules) == 2
    assert not any(b"hunter2" in data for data in copied.folder.files.values())
    assert files_in(base) == before
