"""A run's scope through real gateways, hooks and sandboxes."""

import os
import re
import shutil

import pytest

from hook_support import event, hook, installed, read_answer, run_command
from mcp_support import Mock, gateway, gateway_command, logged, rules_in
from support import STOPGO, forbid, schema, stopgo

OUT = ["stopgo:scope"]
TOOLS = {name: schema() for name in ("pay", "close", "is_open")}
LOOKING = """
    @action
    class Pay:
        open: bool

    @route("pay")
    def pay(world) -> Pay:
        return Pay(world.lookup("is_open") == "yes")
"""
needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")


@pytest.fixture
def work(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.mark.slow
def test_a_gateway_lists_only_the_scope_and_still_looks_up_and_takes_a_report(policy, tmp_path):
    bank = Mock(tmp_path / "bank", TOOLS, "def is_open(request): return 'yes'")
    toml = "[lookups.is_open]\ntimeout = 15\n[report]\ntool = true\n"
    folder = policy(forbid("shut", "Pay", "!context.open"), toml=toml, actions=LOOKING)
    with gateway(folder, bank, "--scope", "tools=pay") as agent:
        assert sorted(agent.tools()) == ["pay", "stopgo_report"]
        assert [rules_in(agent.call(tool)) for tool in TOOLS] == [[], OUT, OUT]
        assert not agent.call("stopgo_report")["isError"]
    assert [name for name, _ in bank.calls()] == ["is_open", "pay"]


@pytest.mark.slow
def test_a_gateway_with_no_lock_checks_the_names_against_its_servers(policy, tmp_path):
    command = gateway_command(policy(), Mock(tmp_path / "bank", TOOLS), "--scope", "tools=clsoe")
    done = stopgo(*command[3:])
    assert done.returncode != 0 and "Did you mean `close`?" in done.stderr


@pytest.mark.slow
def test_a_hooks_permit_is_taken_over_only_within_the_gateways_scope(policy, tmp_path):
    folder = policy(toml=Mock(tmp_path / "bank", TOOLS).toml())
    flags = ("--scope", "tools=bank__pay")
    with gateway(folder, None, *flags) as agent:
        assert hook("codex", folder, event("codex", "before", "mcp__stopgo__bank__close"))[0] == "permit"
        assert rules_in(agent.call("bank__close")) == OUT
        paying = event("codex", "before", "mcp__stopgo__bank__pay", session_id="s2")
        assert hook("codex", folder, paying, *flags)[0] == "permit"
        assert rules_in(agent.call("bank__pay")) == []
    assert [line["run"] for line in logged("--tool", "bank__pay")] == ["s2"]


@pytest.mark.slow
def test_an_installed_hook_has_its_own_scope_and_that_of_each_session(policy, tmp_path, work):
    settings = tmp_path / "settings.json"
    target = ("claude-code", "--settings", settings)
    assert "Did you mean `Bash`" in stopgo("install", *target, "--policy", policy(), "--scope", "tools=bash").stderr
    assert stopgo("install", *target, "--policy", policy(), "--scope", '{\n"files": "src"}').returncode == 0

    def writes(session, path, cwd=work, **env):
        payload = event("claude-code", "before", "Write", {"file_path": path}, session_id=session, cwd=str(cwd))
        done = run_command(installed(settings, "PreToolUse"), payload, env=os.environ | env)
        return read_answer("claude-code", done.stdout)[0] == "permit"

    try:
        assert [writes("a", path, STOPGO_SCOPE="files=*.py") for path in ("src/a.py", "src/b", "a.py")] == [1, 0, 0]
        assert [writes("b", "src/b"), writes("b", "b"), writes("b", "src/b", cwd=tmp_path)] == [1, 0, 0]
        assert [writes("c", path, STOPGO_PARENT_RUN="a") for path in ("src/a.py", "src/b")] == [1, 0]
    finally:
        stopgo("uninstall", *target)


@needs_sandbox
@pytest.mark.slow
def test_a_command_is_held_to_its_files_and_must_be_staged_for_that(work):
    def run(script, *flags):
        return stopgo("run", "--scope", "files=out/*.txt", *flags, "--", "sh", "-c", script)

    assert "Add --stage" in run("touch unstaged").stderr
    assert "The file `other` is outside" in run("mkdir out; touch out/a.txt other", "--stage").stderr
    assert not list(work.iterdir())
    assert run("mkdir out; touch out/a.txt", "--stage").returncode == 0 and (work / "out/a.txt").exists()


@needs_sandbox
@pytest.mark.slow
def test_a_stage_that_another_run_keeps_does_not_answer_for_a_scoped_one(policy, work):
    folder = policy(forbid("ask", "files/commit", "true", "@defer"))

    def run(*flags):
        return stopgo("run", "--policy", folder, "--stage", *flags, "--", "touch", "note").stderr

    ticket = re.search(r"Ticket: (t_\w+)", run())[1]
    assert "stopgo:scope" in run("--scope", "files=other")
    assert ticket in run() and not (work / "note").exists()


@needs_sandbox
@pytest.mark.slow
def test_staged_changes_are_held_to_the_scope_of_the_hook_that_permitted_them(policy, work):
    folder = policy(toml='[servers.shell]\nbuiltin = "shell"\n')
    with gateway(folder) as agent:
        (tool,) = agent.tools()
        for name, expected in (("other", OUT), ("note", [])):
            arguments = {"command": f"touch {name}"}
            payload = event("codex", "before", f"mcp__stopgo__{tool}", arguments, call=name, cwd=str(work))
            assert hook("codex", folder, payload, "--scope", "files=note")[0] == "permit"
            assert rules_in(agent.call(tool, **arguments)) == expected
    assert [path.name for path in work.iterdir()] == ["note"]


@needs_sandbox
@pytest.mark.slow
def test_a_hook_inside_the_sandbox_has_the_runs_scope_and_cannot_name_another(work):
    def ask(tool, *flags):
        command = ("run", "--scope", "tools=Read", "--", *STOPGO, "hook", "codex", *flags)
        return stopgo(*command, input=event("codex", "before", tool)).stdout.strip()

    assert ask("Read") == "{}" and "stopgo:scope" in ask("Write")
    assert "another scope" in ask("Write", "--scope", "tools=Write")
