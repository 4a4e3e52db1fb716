"""The end of a run, from a host and from an agent on /mcp."""

import pytest

from mcp_support import Mock
from support import schema, write_policy


def paid(amount):
    return {"kind": "did", "action": "shop__pay", "values": {"amount": amount}}


def test_a_host_closes_an_agents_run(agent, host):
    agent.call("shop__pay", amount=5)

    def report(**fields):
        return host.post("/v1/reports", {"subject": {"id": agent.name}, **fields})

    false = report(claims=[paid(6)]).json()
    assert (false["state"], false["claims"][0]["verdict"]) == ("sent-back", "unsupported")
    assert report(claims=[paid(6)], can_return=False).json()["state"] == "failed"
    state = {"kind": "state", "action": "shop__account"}
    for bad in ({"claim": []}, {"claims": [state]}, {"claims": {}}, {"text": 5}):
        assert report(**bad).status_code == 400
    assert report(claims=[paid(5)]).json()["state"] == "clean"
    assert host.post("/v1/duties", {"subject": {"id": agent.name}}).json()["duties"] == []
    assert agent.post("/v1/duties", {"subject": {"id": agent.name}}).status_code == 403
    assert agent.post("/v1/reports", {"subject": {"id": agent.name}}).status_code == 403


@pytest.mark.slow
def test_the_report_tool_works_in_both_protocol_versions(serve, tmp_path):
    shop = Mock(tmp_path / "shop", {"pay": schema(amount="integer")})
    with serve(write_policy(tmp_path / "policy", toml=shop.toml() + "[report]\ntool = true\n")) as site:
        for agent in (site.caller(), site.caller().initialize()):
            assert agent.call("stopgo_report", claims=[paid(5)])["isError"]
            agent.call("shop__pay", amount=5)
            assert agent.call("stopgo_report", claims=[paid(5)])["structuredContent"]["state"] == "clean"
