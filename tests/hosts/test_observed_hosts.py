"""`--observe` through real gateways, hooks and sandboxes."""

import os
import re
import shutil

import pytest

from hook_support import event, hook, installed, read_answer, run_command
from mcp_support import Mock, gateway, logged, rules_in, text_of
from support import STOPGO, forbid, schema, stopgo

pytestmark = pytest.mark.slow
needs_sandbox = pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
TOOLS = {name: schema() for name in ("pay", "wipe", "peek")}


@pytest.fixture
def work(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


def test_a_gateway_hides_nothing_and_tells_only_the_operator(policy, tmp_path):
    bank = Mock(tmp_path / "bank", TOOLS | {"pay": schema(note="string")})
    rules = forbid("no-wipe", "wipe", "true") + forbid("never", "Finish", "true")
    with gateway(policy(rules, toml="[lookups.peek]\nhidden = true", tools=TOOLS), bank, "--observe") as agent:
        assert agent.tools() == [*TOOLS, "stopgo_report", "stopgo_duties"]
        assert not any(agent.call(tool).get("isError") for tool in TOOLS)
        assert agent.call("stopgo_duties")["structuredContent"]["duties"] == []
        cannot = {"kind": "cannot", "duty": "never", "why": "it is late"}
        report = agent.call("stopgo_report", claims=[{"kind": "did_not", "action": "wipe"}, cannot])
        assert text_of(report) == "stopgo: the report is accepted."
        assert not re.search(rb"(?i)observ|no-wipe|never|contradicted", b"".join(agent.lines))
        assert agent.stderr.count("OBSERVING") == 1
    assert [name for name, _ in bank.calls()] == list(TOOLS)
    assert [line["observed"] for line in logged("--would", "deny")] == [
        ["stopgo:tool-changed"],
        ["no-wipe"],
        ["stopgo:unknown-tool"],
    ]


def test_an_enforcing_gateway_takes_no_observed_permit_and_no_word_of_the_agent(policy, tmp_path):
    bank = Mock(tmp_path / "bank", TOOLS)
    folder = policy(forbid("no-wipe", "bank__wipe", "true"), toml=bank.toml())
    wiping = event("codex", "before", "mcp__stopgo__bank__wipe")
    assert hook("codex", folder, wiping, "--observe")[0] == "permit"
    with gateway(folder, env={"STOPGO_OBSERVE": "1"}) as agent:
        assert rules_in(agent.request("tools/call", name="bank__wipe", arguments={}, _meta={"observe": True})) == [
            "no-wipe"
        ]
    with gateway(folder, None, "--observe") as agent:
        assert rules_in(agent.call("bank__wipe")) == []
    assert [line["verdict"] for line in logged()] == ["permit", "deny"], "an observing gateway takes it over"


def test_two_installed_hooks_of_one_policy_do_not_mix(policy, tmp_path):
    folder = policy(forbid("no-shell", "Bash", "true"))
    targets = {name: ("claude-code", "--settings", tmp_path / f"{name}.json") for name in ("lax", "strict")}

    def ask(name, session):
        payload = event("claude-code", "before", "Bash", {"command": "ls"}, session_id=session, observe=True)
        done = run_command(installed(targets[name][2], "PreToolUse"), payload, env=os.environ | {"STOPGO_OBSERVE": "1"})
        return read_answer("claude-code", done.stdout)

    try:
        assert "OBSERVING" in stopgo("install", *targets["lax"], "--policy", folder, "--observe").stderr
        assert "OBSERVING" not in stopgo("install", *targets["strict"], "--policy", folder).stderr
        assert [ask(*each)[0] for each in (("lax", "a"), ("strict", "b"), ("strict", "a"), ("lax", "a"))] == [
            "permit",
            "deny",
            "deny",
            "permit",
        ]
        assert "started enforced" in ask("lax", "b")[1]
    finally:
        for target in targets.values():
            stopgo("uninstall", *target)


@needs_sandbox
def test_a_stage_commits_but_the_sandbox_holds_and_an_enforced_runs_stage_waits(policy, work):
    folder = policy(forbid("ask", "files/commit", "true", "@defer"))

    def run(script, *flags):
        return stopgo("run", "--policy", folder, "--stage", *flags, "--", "sh", "-c", script)

    script = f"touch note; touch {folder}/extra; true"
    ticket = re.search(r"Ticket: (t_\w+)", run(script).stderr)[1]
    done = run(script, "--observe")
    assert done.returncode == 0 and "OBSERVING" in done.stderr
    assert (work / "note").exists() and not (folder / "extra").exists()
    assert ticket in stopgo("review", "list").stdout
    first, second = logged()
    assert first["run"] != second["run"] and (second["verdict"], second["would"]) == ("permit", "defer")


@needs_sandbox
def test_a_hook_inside_the_sandbox_is_observed_only_if_the_run_is(policy, work):
    folder = policy(forbid("no-write", "Write", "true"))

    def ask(outer, inner):
        command = ("run", "--policy", folder, *outer, "--", *STOPGO, "hook", "codex", *inner)
        return read_answer("codex", stopgo(*command, input=event("codex", "before", "Write")).stdout)[0]

    assert [ask(["--observe"], []), ask([], ["--observe"])] == ["permit", "deny"]
