"""`stopgo_report`, through a real gateway."""

import pytest

from duty_support import DUTY, FINISH, TOOLS, closings
from mcp_support import Mock, gateway, text_of
from support import schema

PAID = {"kind": "did", "action": "pay", "values": {"account": "A-1", "amount": 5}}
CLOSED = {"kind": "did", "action": "close"}


@pytest.mark.slow
def test_a_report_is_sent_back_until_it_is_true(policy, tmp_path):
    bank = Mock(tmp_path / "bank", TOOLS | {"secret": schema(), "stopgo_report": schema()})
    with gateway(policy(DUTY, actions=FINISH, toml="[lookups.secret]\nhidden = true\n"), bank) as agent:
        (tool,) = [each for each in agent.result("tools/list")["tools"] if each["name"] == "stopgo_report"]
        actions = tool["inputSchema"]["properties"]["claims"]["items"]["properties"]["action"]["enum"]
        assert {"pay", "close"} <= set(actions) and not {"secret", "stopgo_report"} & set(actions)
        agent.call("pay", account="A-1", amount=5)
        for bad in ({"claim": [PAID]}, {"claims": [{"kind": "did", "action": "pya"}]}, {"text": 5}, {"claims": "all"}):
            assert agent.call("stopgo_report", **bad)["isError"] and closings() == []
        first = agent.call("stopgo_report", claims=[PAID, CLOSED])
        assert first["isError"] and first["structuredContent"]["duties"] == ["close-it"]
        assert [each["verdict"] for each in first["structuredContent"]["claims"]] == ["supported", "unsupported"]
        assert "Claim, supported" in text_of(first) and "Claim, unsupported" in text_of(first)
        agent.call("close", account="A-1")
        assert not agent.call("stopgo_report", claims=[PAID, CLOSED])["isError"]
    assert ([name for name, _ in bank.calls()], closings()) == (["pay", "close"], ["sent-back", "clean"])


@pytest.mark.parametrize(
    ("rules", "setting", "listed"), [("", "", False), ("", "tool = true", True), (DUTY, "tool = false", False)]
)
def test_the_policy_says_whether_it_is_offered(policy, tmp_path, rules, setting, listed):
    folder = policy(rules, actions=FINISH if rules else None, toml=f"[report]\n{setting}\n")
    with gateway(folder, Mock(tmp_path / "bank", TOOLS)) as agent:
        assert ("stopgo_report" in agent.tools()) is listed
        assert agent.call("stopgo_report")["isError"] is not listed
