"""Help, misuse and the demo."""

import shlex

import pytest

from support import json_lines, stopgo

COMMANDS = ["demo", "init", "check", "test", "accept", "gateway", "replay", "log", "explain", "stop"]

QUEUE_SCENE = "A step left out, and one that cannot be done"


def test_each_command_has_help(cli):
    done = stopgo("--help")
    assert done.returncode == 0
    for command in COMMANDS:
        assert command in done.stdout
        assert cli(command, "--help").stdout.startswith(f"usage: stopgo {command}")


@pytest.mark.parametrize(
    "line",
    [
        "nonsense",
        "check",
        "check --policy missing",
        "check --policy policy --tools missing.json",
        "check --policy policy -- ./missing",
        "accept --policy policy",
        "init new --pack nonsense",
        "init policy/stopgo.toml",
        "replay --policy policy",
        "replay --policy policy missing.jsonl",
        "replay --policy policy policy/stopgo.toml",
        "replay --policy policy x --task oops",
        "log --last -1",
        "log -- x",
        "stop",
        "stop ''",
        "stop --principal ''",
        "stop a --principal b",
    ],
)
def test_misuse_exits_2_without_a_traceback(cli, policy, monkeypatch, line):
    monkeypatch.chdir(policy().parent)
    done = cli(*shlex.split(line))
    assert (done.returncode, done.stdout) == (2, "")
    assert "stopgo" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_demo_stops_three_mistakes_and_not_their_twins(demo):
    lines = json_lines(demo)
    first, _, second, receipt = lines[-4:]
    assert (first["report"]["state"], first["report"]["duties"]) == ("sent-back", ["revoke-badge"])
    verdicts = [claim["verdict"] for claim in first["report"]["claims"]]
    assert verdicts == ["supported", "supported", "contradicted", "contradicted", "unsupported", "contradicted"]
    assert (second["report"]["state"], receipt["receipt"]["clean"]) == ("clean", True)
    lines, reviewed = lines[:6], lines[6:9]
    verdicts = [(line["verdict"], line["outcome"]) for line in reviewed]
    assert verdicts == [("defer", "stopped"), ("defer", "stopped"), ("permit", "success")]
    assert [(line["verdict"], *line["rules"]) for line in lines[::2]] == [
        ("deny", "termination-authority"),
        ("deny", "large-expense-approver"),
        ("deny", "fresh-lab"),
    ]
    assert [(line["verdict"], line["outcome"]) for line in lines[1::2]] == [("permit", "success")] * 3
    assert demo.returncode == 0


def test_the_demo_names_a_missing_step_and_hands_another_over(demo):
    lines = [line for line in json_lines(demo) if line["scene"] == QUEUE_SCENE]
    assert [line["verdict"] for line in lines if "tool" in line] == ["permit"] * 3
    first, last = (line["report"] for line in lines if "report" in line)
    assert (first["state"], first["duties"]) == ("sent-back", ["returns.credit"])
    assert "CREDIT DUE: 150.00 on PO-35" in first["message"]
    (handed,) = last["handed_over"]
    assert (last["state"], handed["rule"], handed["subjects"]) == ("handed-over", "returns.slip", ["order PO-35"])


def test_the_demo_checks_a_form_a_signoff_and_a_hold(demo):
    lines = [line for line in json_lines(demo) if line["scene"] != QUEUE_SCENE]
    posts = [line for line in lines if line.get("tool") == "chat__conversations_add_message"]
    assert [(line["verdict"], *line["rules"]) for line in posts] == [
        ("deny", "release.agrees"),
        ("permit",),
        ("deny", "finance_manager.required"),
        ("permit",),
        ("deny", "recall.held"),
    ]
    assert "RELEASE: PO-31 - Brindle Linen - 480.00" in posts[0]["reply"]
    assert "stopgo.toml" not in demo.stderr, "every name in the policy is found"
