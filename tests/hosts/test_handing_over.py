"""The exit from a duty, through real gateway, hook and command-line processes."""

import json
import random

import pytest

from duty_support import DUTY, FINISH, TOOLS, closings
from hook_support import event
from mcp_support import Mock, gateway, text_of
from stopgo import Gate, PolicyError
from stopgo.core.values import Reason, Verdict
from stopgo.hosts.library import engine_of
from stopgo.ledger.store import Ledger
from stopgo.report.cannot import offer, read_lines
from stopgo.report.values import Report
from support import json_lines, stopgo

CANNOT = {"kind": "cannot", "duty": "close-it", "why": "the account is frozen"}
LINE = "stopgo cannot close-it: the account is frozen"


@pytest.mark.slow
def test_through_a_gateway_to_a_reviewer_and_a_receipt(policy, tmp_path):
    folder = policy(DUTY, actions=FINISH, tools=TOOLS)
    with gateway(folder, Mock(tmp_path / "bank", TOOLS)) as agent:
        assert "stopgo_duties" in agent.tools() and "no duty is open" in text_of(agent.call("stopgo_duties"))
        agent.call("pay", account="A-1", amount=5)
        assert agent.call("stopgo_duties")["structuredContent"]["duties"] == ["close-it"] and closings() == []
        assert '"kind": "cannot"' in text_of(agent.call("stopgo_report"))
        answer = agent.call("stopgo_report", claims=[CANNOT])
        assert not answer["isError"] and closings() == ["sent-back", "handed-over"]
        run, (handed,) = answer["structuredContent"]["run"], answer["structuredContent"]["handed_over"]
        agent.call("pay", account="A-2", amount=5)
        assert agent.call("stopgo_report")["isError"]  # The ticket does not cover the new account.
        agent.call("close", account="A-2")
        assert agent.call("stopgo_report")["structuredContent"]["state"] == "handed-over"
    assert "the account is frozen" in stopgo("review", "show", handed["ticket"]).stdout
    assert "review waive" in stopgo("review", "approve", handed["ticket"]).stderr
    assert "taken on by" in stopgo("review", "take", handed["ticket"]).stdout
    assert "Handed over: close-it" in stopgo("explain", run).stdout
    stopgo("receipt", run, "-o", tmp_path / "r.json")
    verified = stopgo("verify", tmp_path / "r.json", "--key", stopgo("key").stdout.strip(), "--policy", folder)
    assert verified.returncode == 0 and "Not clean" in verified.stdout and "taken on by" in verified.stdout
    replayed = stopgo("replay", "--policy", folder, Ledger.open().db.folder, "--json")
    assert "pay" in replayed.stdout and "run/hand-over" not in replayed.stdout


@pytest.mark.slow
def test_a_hook_lets_the_agent_stop_and_tells_the_user(policy):
    folder = policy(DUTY, actions=FINISH, tools=TOOLS)

    def send(*args, **fields):
        done = stopgo("hook", "claude-code", "--policy", folder, input=event("claude-code", *args, **fields))
        return json.loads(done.stdout or "{}")

    send("before", "mcp__bank__pay", {"account": "A-1"}, call="pay")
    assert send("before", "mcp__gate__stopgo_duties", {}, call="ask") == {}
    reason = send("stop", last_assistant_message="Done.")["reason"]
    assert "stopgo cannot DUTY: WHY" in reason and send("stop", last_assistant_message=reason)["decision"] == "block"
    answer = send("stop", last_assistant_message=f"Here is where it stands.\n\n- **{LINE}**")
    assert list(answer) == ["systemMessage"] and "Handed over: close-it" in answer["systemMessage"]
    assert [each["rules"] for each in json_lines(stopgo("review", "list", "--json"))] == [["close-it"]]


def test_only_a_line_of_its_own_counts(policy):
    compiled = engine_of(Gate(policy(DUTY, actions=FINISH, tools=TOOLS))).policy.current()
    for text in (LINE, f"* `{LINE}`", f"1. **{LINE}**\r", "**stopgo cannot `close-it`:** the account is frozen"):
        (claim,), faults, rest = read_lines(text, compiled)
        assert (claim.duty, claim.why, faults, rest.strip()) == ("close-it", CANNOT["why"], [], "")
    echoes = (offer(typed=False, has_subjects=True), "stopgo cannot DUTY for SUBJECT: WHY")
    for text in (f"> {LINE}", f"```\n{LINE}\n```", f'"{LINE}"', f"I could write {LINE}", *echoes):
        assert read_lines(text, compiled)[:2] == ([], [])
    for text in (
        "stopgo cannot close-it",
        "stopgo cannot close-it:",
        "stopgo cannot clse-it: no",
        "stopgo cannot close-it: WHY",
    ):
        claims, (fault,), _ = read_lines(text, compiled)
        assert not claims and "Its form is" in fault
    chance = random.Random(1)
    pieces = ["stopgo cannot", " close-it", " for A-1", ": ", "no", "\n", "`", "**", "> ", "- ", "\r"]
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=8))
        claims, _, rest = read_lines(text, compiled)
        assert len(rest) == len(text) and all(claim.duty == "close-it" and claim.why for claim in claims)


def test_the_marks_of_an_exit_stand_only_on_duties(policy):
    folder = policy('@no_exit\nforbid (principal, action == Action::"pay", resource);', tools=TOOLS)
    with pytest.raises(PolicyError, match="`@no_exit` is for a duty"):
        engine_of(Gate(folder)).policy.current()


def test_a_step_that_many_records_owe_gives_its_clause_once():
    step = {"rule": "hold.post", "verdict": Verdict.DENY, "action": "Finish.hold", "quote": "Post each hold."}
    duties = tuple(Reason(**step, advice="Post it.", subject=f"bill B-{number}") for number in range(40))
    message = Report("r", "sent-back", duties=duties).message
    assert (message.count("Post each hold."), message.count("Post it.")) == (1, 5) and "bill B-39" in message
