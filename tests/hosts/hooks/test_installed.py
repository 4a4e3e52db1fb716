"""An installed hook holds under a noisy shell, follows edits and upgrades, and says where a host would skip it."""

import dataclasses
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import stopgo as package
from hook_support import HOSTS, event, installed, read_answer, run_command
from mcp_support import Mock, is_running, logged, until
from stopgo.cli import main
from stopgo.hosts.hooks import client, settings
from stopgo.hosts.hooks.handler import Hooks, Operator
from stopgo.hosts.hooks.install import Hook
from support import forbid, schema

RULES = forbid("big", "refund", "context.input.amount > 500") + forbid("duty", "Finish", "true")


def refund(host, amount):
    return event(host, "before", "mcp__shop__refund", {"amount": amount})


def command_of(host, folder, state, name=None):
    handlers = Hook(host, folder, str(state), "", 30, 600).handlers
    return handlers[name or settings.HOSTS[host].events[0]]["command"]


@pytest.mark.slow
def test_a_block_holds_when_the_shell_prints_a_line_first(policy, state):
    folder = policy(RULES)
    for host in HOSTS:
        noisy = "echo Welcome; " + command_of(host, folder, state)
        denied, permitted = (run_command(noisy, refund(host, amount)) for amount in (501, 5))
        assert denied.returncode == 2 and "Rule: big" in denied.stderr and "could not be run" not in denied.stderr
        assert (permitted.returncode, permitted.stderr) == (0, "")
        assert run_command(noisy, "{").returncode == 2
        stop = command_of(host, folder, state, "AfterAgent" if host == "gemini" else "Stop")
        sent_back = run_command(stop, event(host, "stop", session_id=host))
        assert (sent_back.returncode, sent_back.stderr.strip()) == (2, json.loads(sent_back.stdout)["reason"])
        assert run_command(stop, event(host, "prompt", prompt="Go on.")).returncode == 0


@pytest.mark.slow
def test_the_command_of_an_earlier_install_still_works(policy, state):
    arguments = [sys.executable, "-I", "-S", client.__file__, "codex", policy(RULES), state, "old", "", 30, 600]
    command = shlex.join(map(str, arguments))
    before = command + " || { echo 'The hook could not be run.' >&2; exit 2; }"
    denied = run_command(before, refund("codex", 501))
    assert denied.returncode == 2 and read_answer("codex", denied.stdout)[1] in denied.stderr
    assert run_command(before, refund("codex", 5)).returncode == 0
    stop = run_command(command + " || exit 1", event("codex", "stop"))
    assert stop.returncode == 0 and json.loads(stop.stdout)["decision"] == "block"


def test_a_running_hook_follows_a_server_that_is_pointed_elsewhere(policy, tmp_path):
    actions = """
        @action
        class Refund:
            open: bool

        @route("refund")
        def refund(world) -> Refund:
            return Refund(world.lookup("crm__is_open") == "yes")
    """
    hooks = Hooks(tmp_path / "policy")
    try:
        for said, verdict in (("yes", "permit"), ("no", "deny"), ("yes", "permit")):
            (place := tmp_path / said).mkdir(exist_ok=True)
            if not (place / "crm").exists():
                toml = Mock(place / "crm", {"is_open": schema()}, f"def is_open(request): return '{said}'").toml()
                (place / "toml").write_text(f"facts_timeout = 25\n{toml}[lookups.crm__is_open]\ntimeout = 20")
            policy(forbid("shut", "Refund", "!context.open"), toml=(place / "toml").read_text(), actions=actions)
            answer = hooks.handle("codex", refund("codex", 5).encode(), Operator("agent"))
            assert read_answer("codex", answer)[0] == verdict
    finally:
        hooks.close()


@pytest.mark.slow
def test_a_running_hook_restarts_when_stopgo_is_upgraded_in_place(policy, state, tmp_path):
    copy = tmp_path / "site/stopgo"
    shutil.copytree(Path(package.__file__).parent, copy)
    command = command_of("codex", policy(RULES), state).replace(client.__file__, f"{copy}/hosts/hooks/client.py")

    def ask():
        done = run_command(command, refund("codex", 501), env={**os.environ, "PYTHONPATH": str(copy.parent)})
        (lock,) = state.glob("hooks/*.lock")
        return read_answer("codex", done.stdout)[1], int(lock.read_text())

    reason, first = ask()
    assert "Rule: big" in reason and ask()[1] == first
    handler = copy / "hosts/hooks/handler.py"
    handler.write_text(handler.read_text().replace("decision.message, event", "'Upgraded.', event"))
    reason, second = ask()
    assert reason == "Upgraded." and len(logged()) == 3
    until(lambda: not is_running(first))
    # The client alone must be enough to retire a process, since one of an earlier release checks nothing.
    (copy / "hosts/hooks/client.py").chmod(0o600)
    assert ask()[1] != second


@pytest.mark.slow
def test_gemini_is_followed_to_its_home_and_onto_github_actions(policy, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(tmp_path / "moved"))
    monkeypatch.setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", str(tmp_path / "system.json"))
    assert main(["install", "gemini", "--policy", str(policy())]) == 0
    assert "GEMINI_CLI_STOPGO_RUN" in capsys.readouterr().out
    assert settings.settings_path("gemini", "managed") == tmp_path / "system.json"
    command = installed(tmp_path / "moved/.gemini/settings.json", "BeforeTool")
    run_command(command, refund("gemini", 5), env={**os.environ, "GEMINI_CLI_STOPGO_RUN": "ci-7"})
    assert [line["run"] for line in logged()] == ["ci-7"]


@pytest.mark.parametrize(
    ("host", "flags", "file", "text", "warning"),
    [
        ("claude-code", ["--managed"], "home/.claude/remote-settings.json", '{"model": "x"}', "and skips"),
        ("claude-code", [], "etc/managed.json", '{"allowManagedHooksOnly": true}', "allowManagedHooksOnly"),
        ("claude-code", [], "etc/managed-settings.d/1.json", '{"disableAllHooks": true}', "disableAllHooks"),
        ("claude-code", [], ".claude/settings.local.json", '{"disableAllHooks": true}', "disableAllHooks"),
        ("codex", [], "home/.codex/config.toml", "[features]\nhooks = false", "features.hooks"),
        ("codex", [], "etc/managed.toml", "allow_managed_hooks_only = true", "allow_managed_hooks_only"),
        ("gemini", [], ".gemini/settings.json", '{"hooksConfig": {"enabled": false}}', "hooksConfig.enabled"),
    ],
)
def test_install_warns_of_another_file_that_wins(
    policy, tmp_path, monkeypatch, capsys, host, flags, file, text, warning
):
    managed = str(tmp_path / ("etc/managed.toml" if host == "codex" else "etc/managed.json"))
    monkeypatch.setitem(settings.HOSTS, host, dataclasses.replace(settings.HOSTS[host], managed=(managed, managed)))
    command = ["install", host, "--policy", str(policy()), "--dry-run", *flags]
    main(command)
    printed = capsys.readouterr()
    assert not printed.err and ("`workdir`" in printed.out) == (host == "codex")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(text)
    main(command)
    assert warning in capsys.readouterr().err
