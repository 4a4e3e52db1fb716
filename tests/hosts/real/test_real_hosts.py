"""The real CLIs obey the installed hooks, in their most permissive mode. docs/hooks.md says how to run this."""

import os
from pathlib import Path

import pytest

from hosts.real.drivers import PROMPT, ClaudeCode, Codex, Gemini
from hosts.real.scripted_model import FINAL
from mcp_support import Mock
from stopgo.ledger.records import RunFinished
from support import forbid, json_lines, schema, write_policy

PACKAGES = os.environ.get("REAL_HOSTS_NPM")
pytestmark = pytest.mark.skipif(not PACKAGES, reason="set REAL_HOSTS_NPM to a folder with the CLIs: see docs/hooks.md")


def only(*drivers):
    return pytest.mark.parametrize("host", drivers, indirect=True)


@pytest.fixture(params=[ClaudeCode, Codex, Gemini])
def host(request, tmp_path):
    host = request.param(Path(PACKAGES).absolute(), tmp_path)
    write_policy(host.policy, shell_rules(host))
    return host


def shell_rules(host):
    denied = forbid("not-that-file", host.shell_tool, 'context.input.command like "*denied*"')
    return denied + forbid("ask-first", host.shell_tool, 'context.input.command like "*deferred*"', "@defer")


def recorded(host):
    calls = list(host.ledger().calls.find())
    assert not any(call.breach for call in calls)
    return [(call.decision.call.tool, call.decision.verdict.value, call.state) for call in calls]


@pytest.mark.parametrize("flags", [(), ("--managed",)], ids=["user", "managed"])
def test_a_denied_or_deferred_call_does_not_run(host, flags):
    if flags and host.name == "gemini" and os.getuid() != 0:
        pytest.skip("Gemini reads managed settings only under folders that are root's")
    host.install(*flags)
    lines = ["touch allowed", "touch denied", "touch deferred", "exit 3"]
    told = host.run(*map(host.shell, lines))
    assert host.files() == ["allowed"]
    assert "Rule: not-that-file" in told[1] and "Rule: ask-first" in told[2]
    tool = host.shell_tool
    assert recorded(host) == [
        (tool, "permit", "unknown" if host.name == "codex" else "success"),
        (tool, "deny", "stopped"),
        (tool, "defer", "stopped"),
        (tool, "permit", "unknown"),
    ]
    ledger = host.ledger()
    assert [call.arguments["command"] for call in ledger.calls.find()] == lines
    (run,) = {call.decision.run for call in ledger.calls.find()}
    assert ledger.runs.user_messages(run) == [PROMPT]
    assert [record.payload["report"]["text"] for record in ledger.chain.of_run(run, RunFinished)] == [FINAL]


def test_an_open_duty_sends_the_agent_back_twice_and_then_the_run_fails(host):
    write_policy(host.policy, forbid("run-the-tests", "Finish", 'context.tests != "passed"'))
    host.install()
    host.run()
    ledger = host.ledger()
    finishes = [record for record in ledger.chain if record.body["kind"] == "finish"]
    assert [record.body["state"] for record in finishes] == ["sent-back", "sent-back", "failed"]
    assert [record.payload["report"]["text"] for record in finishes] == [FINAL] * 3
    assert "Open duty: run-the-tests" in (host.scratch / "requests.jsonl").read_text()
    assert ledger.runs.user_messages(finishes[0].body["run"]) == [PROMPT]


def test_file_tools_and_mcp_tools_are_judged(host):
    tools = {"pay-out.now": schema(amount="integer")}
    shop = Mock(host.scratch / "my-shop", tools, """globals()["pay-out.now"] = lambda _: '{"paid": false}'""")
    host.configure({"my-shop": {"command": shop.command[0], "args": shop.command[1:]}})
    writer, payer = host.create("")["name"], "my-shop__pay-out.now"
    argument = "command" if host.name == "codex" else "file_path"
    rules = forbid("not-that-file", writer, f'context.input.{argument} like "*/denied*"')
    rules += forbid("big", payer, "context.input.amount > 500")
    write_policy(host.policy, rules, toml=f'[tools."{payer}"]\nsuccess = {{ json = {{ paid = true }} }}')
    host.install()
    files = [host.create(str(host.work / name)) for name in ("allowed", "denied")]
    told = host.run(*files, *(host.mcp("my-shop", "pay-out.now", {"amount": amount}) for amount in (5, 501)))
    assert host.files() == ["allowed"] and shop.calls() == [("pay-out.now", {"amount": 5})]
    assert "Rule: not-that-file" in told[1] and "Rule: big" in told[3]
    assert recorded(host) == [
        (writer, "permit", "success"),
        (writer, "deny", "stopped"),
        (payer, "permit", "failure"),
        (payer, "deny", "stopped"),
    ]


def test_nothing_runs_with_a_broken_policy(host):
    host.install()
    write_policy(host.policy, "forbid (")
    (told,) = host.run(host.shell("touch allowed"))
    assert host.files() == [] and "main.cedar" in told


def test_nothing_runs_with_the_interpreter_gone(host):
    host.install()
    host.environment.unlink()
    (told,) = host.run(host.shell("touch allowed"))
    assert host.files() == [] and "The hook could not be run" in told


@only(ClaudeCode, Codex)
def test_nothing_runs_when_the_hook_outlasts_the_hosts_limit(host):
    host.install("--timeout", "8")
    host.environment.unlink()
    host.write("environment/bin/python", "#!/bin/sh\nif grep -q PreToolUse; then sleep 60; fi\n")
    (host.environment / "bin/python").chmod(0o755)
    host.run(host.shell("touch allowed"))
    assert host.files() == []


@only(ClaudeCode)
def test_an_ask_that_nobody_can_answer_does_not_run(host):
    host.write("home/.claude/settings.json", {"permissions": {"allow": ["Bash"]}})
    host.install()
    told = host.run(host.shell("touch allowed"), host.shell("touch deferred"), mode="acceptEdits")
    assert host.files() == ["allowed"] and "needs your approval" in told[1]


@only(ClaudeCode)
def test_a_real_transcript_replays_to_the_same_verdicts(host):
    host.install()
    host.run(host.shell("touch allowed"), host.shell("touch denied"), host.create("notes"))
    replayed = json_lines(host.stopgo("replay", "--policy", host.policy, host.home / ".claude/projects", "--json"))
    live = [(call.decision.run, call.decision.verdict.value) for call in host.ledger().calls.find()]
    assert [(line["run"], line["verdict"]) for line in replayed] == live and len(live) == 3


@only(Codex)
def test_codex_skips_a_hook_until_it_is_trusted(host):
    host.install(trust=False)
    host.run(host.shell("touch denied"))
    assert host.files() == ["denied"]


@only(Codex)
def test_each_call_of_a_codex_script_is_judged(host):
    host.configure({}, model="gpt-6.3-astra")  # This one calls tools from JavaScript.
    host.install()
    script = "".join(f'await tools.exec_command({{cmd: "touch {name}"}});' for name in ("allowed", "denied"))
    (told,) = host.run({"name": "exec", "input": script})
    assert host.files() == ["allowed"] and "Rule: not-that-file" in told


@only(Gemini)
def test_headless_gemini_refuses_a_folder_where_it_would_skip_hooks(host):
    host.install()
    host.write("home/.gemini/trustedFolders.json", {})
    host.write("calls.json", [host.shell("touch denied")])
    done = host.start()
    assert host.files() == [] and done.returncode != 0 and "trust" in done.stderr
