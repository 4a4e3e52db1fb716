"""`stopgo hook`, `install` and the installed client, as real processes, also when they fail."""

import json
import os
import signal
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest

from hook_support import HOSTS, event, hook, installed, read_answer, run_command
from mcp_support import Mock, gateway, is_running, logged, rules_in, until
from review_support import review_queue
from stopgo.cli import main
from stopgo.hosts.hooks.answers import BEFORE_EVENTS
from stopgo.hosts.hooks.settings import handlers
from support import forbid, json_lines, schema, stopgo

RULES = forbid("big", "refund", "context.input.amount > 500")
TOOLS = {"refund": schema(amount="integer")}
FILES = {"claude-code": ".claude/settings.json", "codex": ".codex/hooks.json", "gemini": ".gemini/settings.json"}


def refund(host, amount, kind="before", **fields):
    return event(host, kind, "mcp__shop__refund", {"amount": amount}, **fields)


def install(home, host, folder, *flags):
    """Returns a function that runs the installed hook, and gives its verdict and reason."""
    done = stopgo("install", host, "--policy", folder, *flags)
    assert done.returncode == 0, done.stderr
    command = installed(home / FILES[host], "BeforeTool" if host == "gemini" else "PreToolUse")

    def ask(payload, **options):
        done = run_command(command, payload, **options)
        verdict, reason = read_answer(host, done.stdout)
        assert (done.returncode, done.stderr) == ((2, f"{reason}\n") if verdict == "deny" else (0, ""))
        return verdict, reason

    ask.command = command
    return ask


def daemon_of(state):
    (lock,) = state.glob("hooks/*.lock")
    return int(lock.read_text())


@pytest.mark.slow
def test_the_gateway_replay_and_hooks_give_one_verdict(policy, tmp_path):
    folder, shop = policy(RULES), Mock(tmp_path / "shop", TOOLS)
    call = {"id": "1", "function": {"name": "refund", "arguments": {"amount": 501}}}
    (tmp_path / "run.json").write_text(json.dumps({"messages": [{"role": "assistant", "tool_calls": [call]}]}))
    with gateway(folder, shop) as agent:
        assert rules_in(agent.call("refund", amount=501)) == ["big"]
    assert json_lines(stopgo("replay", "--policy", folder, tmp_path / "run.json", "--json"))[0]["rules"] == ["big"]
    assert [hook(host, folder, refund(host, 501))[0] for host in HOSTS] == ["deny"] * 3
    assert [(line["tool"], line["rules"]) for line in logged()] == [("refund", ["big"])] * 4


@pytest.mark.slow
def test_a_call_that_passes_a_hook_and_the_gateway_is_judged_and_counted_once(policy, tmp_path):
    shop = Mock(tmp_path / "shop", {**TOOLS, "is_open": schema()}, "def is_open(request): return 'yes'")
    actions = """
        @action
        class Refund:
            open: bool
            count: int = running_count()

        @route("shop__refund")
        def refund(world) -> Refund:
            return Refund(world.lookup("shop__is_open") == "yes")
    """
    rules = forbid("once", "Refund", "context.count > 1 || !context.open")
    folder = policy(rules, toml=shop.toml() + "[lookups.shop__is_open]\ntimeout = 15", actions=actions)
    through = ("mcp__stopgo__shop__refund", {"amount": 5})
    with gateway(folder) as agent:
        assert hook("claude-code", folder, event("claude-code", "before", *through))[0] == "permit"
        assert rules_in(agent.call("shop__refund", amount=6)) == ["once"]
        assert rules_in(agent.call("shop__refund", amount=5)) == []
        assert rules_in(agent.call("shop__refund", amount=5)) == ["once"]
    assert hook("claude-code", folder, event("claude-code", "after", *through, tool_response="ok"))[0] == "permit"
    assert [(line["outcome"], line["breach"]) for line in logged("--verdict", "permit")] == [("success", False)]


@pytest.mark.slow
def test_a_deferred_call_is_denied_before_the_hosts_timeout(policy, home):
    folder = policy(forbid("ask", "refund", "true", "@defer"), toml="[review]\nwait = 30")
    ask = install(home, "codex", folder, "--timeout", "20")
    assert json.loads((home / FILES["codex"]).read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["timeout"] == 20
    # The client would give up at 80% of the limit, with no ticket. A short limit keeps the test quick.
    ask(event("codex", "before", "warm-up"))
    answers = [read_answer("codex", run_command(ask.command.replace(" 20 600", " 4 600"), refund("codex", 1)).stdout)]
    answers.append(hook("codex", folder, refund("codex", 1)))
    (ticket,) = review_queue().queue()
    assert [(verdict, ticket.id in reason) for verdict, reason in answers] == [("deny", True)] * 2


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.slow
def test_a_broken_hook_denies_the_call(policy, home, state, host):
    folder = policy(RULES, actions="print('a stray line')")
    ask = install(home, host, folder)
    assert ask(refund(host, 5))[0] == "permit"

    os.kill(first := daemon_of(state), signal.SIGKILL)
    until(lambda: not is_running(first))
    assert "Rule: big" in ask(refund(host, 501))[1]

    policy("forbid (")
    for verdict, reason in (ask(refund(host, 5)), hook(host, folder, refund(host, 5))):
        assert verdict == "deny" and "main.cedar:" in reason
    assert list(json.loads(run_command(ask.command, event(host, "stop")).stdout)) == ["systemMessage"]
    policy(RULES)
    assert ask(refund(host, 5))[0] == "permit"

    os.kill(daemon_of(state), signal.SIGSTOP)
    hung = run_command(ask.command.replace(" 30 600", " 0.2 600"), refund(host, 5))
    os.kill(daemon_of(state), signal.SIGCONT)
    assert "did not answer in time" in read_answer(host, hung.stdout)[1]

    gone = run_command(ask.command.replace(sys.executable, "/no/python"), refund(host, 5))
    assert gone.returncode == 2 and "stopgo: deny" in gone.stderr and not gone.stdout


@pytest.mark.slow
def test_a_process_that_dies_mid_call_or_cannot_start_is_a_deny(policy, home, state):
    actions = "import os\n@action\nclass Die: ...\n@route('refund')\ndef die() -> Die: os._exit(1)"
    ask = install(home, "gemini", policy(actions=actions))
    assert "ended before it answered" in ask(refund("gemini", 5))[1]
    (lock,) = state.glob("hooks/*.lock")
    lock.unlink()
    lock.mkdir()
    assert "did not start" in ask(refund("gemini", 5))[1]
    assert hook("gemini", "/no/policy", refund("gemini", 5))[0] == "deny"


@pytest.mark.slow
def test_one_private_process_starts_on_demand_and_exits_when_idle(policy, home, tmp_path, monkeypatch):
    state = tmp_path / ("long" * 40)
    monkeypatch.setenv("STOPGO_STATE", str(state))
    ask = install(home, "claude-code", policy(RULES), "--idle", "1")
    assert ask.command.startswith(f"{sys.executable} -I -S /")
    (tmp_path / "stopgo").mkdir()
    (tmp_path / "stopgo/__init__.py").write_text("raise SystemExit('the workspace was imported')")

    def as_run(number):
        return ask(refund("claude-code", 5), env={**os.environ, "STOPGO_RUN": f"r{number}"})[0]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(as_run, range(3))) == ["permit"] * 3
    assert (state / "hooks").stat().st_mode & 0o077 == 0
    until(lambda: not is_running(daemon_of(state)))
    assert not list(state.glob("hooks/*.sock"))
    monkeypatch.chdir(home)
    assert sorted(line["run"] for line in logged()) == ["r0", "r1", "r2"]


@pytest.mark.slow
def test_install_merges_shows_the_change_and_uninstall_undoes_it(policy, home):
    file, real = home / FILES["claude-code"], home / "dotfiles.json"
    theirs = {
        "model": "é",
        "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}]},
    }
    real.write_text(before := json.dumps(theirs, indent=4, ensure_ascii=False) + "\n")
    real.chmod(0o600)
    file.parent.mkdir()
    file.symlink_to(real)
    command = ("install", "claude-code", "--policy", policy())
    assert '"onFailure": "block"' in stopgo(*command, "--dry-run").stdout and real.read_text() == before
    assert "+" in stopgo(*command).stdout
    assert "already" in stopgo(*command).stdout
    assert len(json.loads(real.read_text())["hooks"]["PreToolUse"]) == 2
    assert stopgo("uninstall", "claude-code").returncode == 0
    assert (real.read_text(), real.stat().st_mode & 0o777, file.is_symlink()) == (before, 0o600, True)


@pytest.mark.slow
def test_managed_settings_that_gemini_would_skip_are_reported(policy, tmp_path):
    (file := tmp_path / "settings.json").touch()
    file.chmod(0o664)
    done = stopgo("install", "gemini", "--managed", "--settings", file, "--policy", policy())
    assert done.returncode == 1 and "only root can write" in done.stderr


@pytest.mark.parametrize("host", HOSTS)
def test_a_hook_that_cannot_start_blocks_only_calls(host):
    for name, handler in handlers(host, "/no/such/python", 30).items():
        decides = name in BEFORE_EVENTS
        assert run_command(handler["command"], "").returncode == (2 if decides else 1)
        assert handler.get("onFailure") == ("block" if decides and host != "gemini" else None)


@pytest.mark.slow
def test_managed_settings_for_codex_keep_the_rest_of_their_file(policy, tmp_path):
    file = tmp_path / "requirements.toml"
    file.write_text(before := '# Ours.\nallowed_sandbox_modes = ["read-only"]\n')
    flags = ("codex", "--managed", "--settings", file)
    assert stopgo("install", *flags, "--policy", policy()).returncode == 0
    settings = tomllib.loads(file.read_text())
    assert (
        settings["features"] == {"hooks": True}
        and "client.py" in settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    )
    stopgo("uninstall", *flags)
    assert file.read_text() == before


@pytest.mark.parametrize(
    ("settings", "rules", "status", "message"),
    [
        ('{"a": 1 // why\n}', "", 2, "comments"),
        ('{"hooks": []}', "", 2, "must hold an object"),
        ("{}", "forbid (", 2, "failed its test"),
        ('{"hooksConfig": {"enabled": false}}', "", 1, "keeps the hook from running"),
    ],
)
def test_install_says_when_the_hook_would_not_hold(policy, tmp_path, capsys, settings, rules, status, message):
    file = tmp_path / FILES["gemini"]
    file.parent.mkdir()
    file.write_text(settings)
    assert main(["install", "gemini", "--project", "--policy", str(policy(rules))]) == status
    assert message in capsys.readouterr().err
    assert (file.read_text() == settings) == (status == 2)


@pytest.mark.slow
def test_a_strict_umask_does_not_hide_managed_settings_from_users(policy, tmp_path):
    file, folder = tmp_path / "etc/host/managed.json", policy()
    flags = ("claude-code", "--managed", "--settings", file)
    usual = os.umask(0o077)
    try:
        assert stopgo("install", *flags, "--policy", folder).returncode == 0
        assert [each.stat().st_mode & 0o777 for each in (file, *file.parents[:2])] == [0o644, 0o755, 0o755]
        file.chmod(0o640)
        assert stopgo("uninstall", *flags).returncode == 0
        assert file.stat().st_mode & 0o777 == 0o640
    finally:
        os.umask(usual)


def test_a_folder_given_as_the_settings_is_named(tmp_path):
    done = stopgo("uninstall", "codex", "--settings", tmp_path)
    assert done.returncode == 2 and "settings file itself" in done.stderr
