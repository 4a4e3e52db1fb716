"""Review through real gateway and command-line processes."""

import re

import pytest

from mcp_support import Mock, gateway, text_of, until
from review_support import FINANCE, review_queue
from support import forbid, json_lines, schema, stopgo

TOOLS = {"credit": schema(account="string", cents="integer")}
RULE = forbid("large", "credit", "context.input.cents > 1000", '@defer("finance")')
CALL = {"account": "A7", "cents": 4000}


@pytest.fixture
def bank(tmp_path):
    return Mock(tmp_path / "bank", TOOLS)


def ticket_in(result):
    assert result["isError"]
    return re.search(r"Ticket: (t_\w+)", text_of(result))[1]


def review(*arguments, token=None):
    return stopgo("review", *arguments, env={"STOPGO_REVIEWER_TOKEN": token} if token else None)


@pytest.mark.slow
def test_list_approve_and_deny_reach_calls_that_are_waiting(policy, bank):
    with gateway(policy(RULE, toml="[review]\nwait = 30\n[brake]\nmax_calls = 3"), bank) as agent:
        ids = {
            cents: agent.start("tools/call", name="credit", arguments={**CALL, "cents": cents})
            for cents in (2000, 3000)
        }
        until(lambda: len(review_queue().queue()) == 2)
        assert not agent.call("credit", account="A7", cents=1).get("isError")
        listed = {line["input"]["cents"]: line for line in json_lines(review("list", "--json"))}
        assert listed[2000]["tool"] == "credit" and listed[2000]["id"] in review("list").stdout
        assert "context.input.cents > 1000" in review("show", listed[2000]["id"]).stdout
        assert review("approve", listed[2000]["id"], "--reason", "invoice seen").returncode == 0
        assert review("deny", listed[3000]["id"], "--reason", "paid already").returncode == 0
        assert not agent.expect(id=ids[2000])["result"].get("isError")
        assert "paid already" in text_of(agent.expect(id=ids[3000])["result"])
    assert [arguments["cents"] for _, arguments in bank.calls()] == [1, 2000]
    released = json_lines(stopgo("log", "--json", "--verdict", "permit"))[-1]
    assert "invoice seen" in stopgo("explain", released["id"]).stdout
    assert review("approve", listed[2000]["id"]).returncode == review("approve", "t_none").returncode == 2


def test_an_approval_covers_only_the_call_that_was_shown(policy, bank):
    with gateway(policy(RULE), bank) as agent:
        ticket = ticket_in(agent.call("credit", **CALL))
        review("approve", ticket)
        assert ticket_in(agent.call("credit", account="A7", cents=40000)) != ticket
        assert bank.calls() == []
        agent.call("credit", cents=4000, account="A7")
    assert bank.calls() == [("credit", CALL)]


@pytest.mark.slow
def test_an_approval_outlives_the_gateway_and_is_used_once(policy, bank):
    with gateway(policy(RULE, toml="[review]\nwait = 30"), bank) as agent:
        agent.start("tools/call", name="credit", arguments=CALL)
        (ticket,) = until(lambda: review_queue().queue())
        agent.process.kill()
    assert review("approve", ticket.id).returncode == 0
    folder = policy(RULE)
    with gateway(folder, bank) as first, gateway(folder, bank) as second:
        sent = [(agent, agent.start("tools/call", name="credit", arguments=CALL)) for agent in (first, second) * 2]
        stopped = [bool(agent.expect(id=request)["result"].get("isError")) for agent, request in sent]
    assert sorted(stopped) == [False, True, True, True]
    assert bank.calls() == [("credit", CALL)]


def test_an_approval_is_spent_if_the_gateway_dies_while_the_call_runs(policy, bank):
    bank.script("def credit(request): return None")
    with gateway(policy(RULE), bank) as agent:
        review("approve", ticket_in(agent.call("credit", **CALL)))
        agent.start("tools/call", name="credit", arguments=CALL)
        until(bank.calls)
        agent.process.kill()
    with gateway(policy(RULE), bank) as agent:
        ticket_in(agent.call("credit", **CALL))
    assert len(bank.calls()) == 1


def test_a_call_that_nobody_reviews_does_not_run(policy, bank):
    with gateway(policy(RULE, toml="[review]\nwait = 30"), bank, "--host-timeout", "0.001") as agent:
        ticket = ticket_in(agent.call("credit", **CALL))
    assert review_queue().tickets.get(ticket).state == "pending" and bank.calls() == []


def test_a_cancelled_call_stops_waiting_and_does_not_run(policy, bank):
    with gateway(policy(RULE, toml="[review]\nwait = 30"), bank) as agent:
        request = agent.start("tools/call", name="credit", arguments=CALL)
        (ticket,) = until(lambda: review_queue().queue())
        agent.send(method="notifications/cancelled", params={"requestId": request})
        agent.result("ping")
        review("approve", ticket.id)
        agent.close()
    assert review_queue().tickets.get(ticket.id).state == "approved" and bank.calls() == []


def test_nothing_that_the_agent_can_reach_approves(policy, bank):
    bank.script("def credit(request): return str(os.environ)")
    token = stopgo("token", "reviewer", "lead").stdout.strip()
    with gateway(policy(RULE, toml=FINANCE), bank, env={"STOPGO_REVIEWER_TOKEN": token}) as agent:
        ticket = ticket_in(agent.call("credit", **CALL))
        assert agent.tools() == ["credit"]
        assert "error" in agent.request("review/approve", id=ticket)
        assert agent.result("tools/call", name="credit", arguments=CALL, _meta={"ticket": ticket, "approved": True})[
            "isError"
        ]
        assert "STOPGO_REVIEWER_TOKEN" not in text_of(agent.call("credit", account="A7", cents=1))
    assert review_queue().tickets.get(ticket).state == "pending"


@pytest.mark.slow
def test_reviewers_are_named_by_tokens_that_are_stored_hashed(policy, bank, state):
    lead, deputy = (stopgo("token", "reviewer", name).stdout.strip() for name in ("lead", "deputy"))
    with gateway(policy(RULE, toml=FINANCE + "quorum = 2"), bank) as agent:
        ticket = ticket_in(agent.call("credit", **CALL))
        assert "not in the group" in review("approve", ticket).stderr
        assert "not a reviewer's token" in review("approve", ticket, token="guess").stderr
        (grant,) = json_lines(
            review("grant", ticket, "--same", "account", "--uses", "3", "--for", "1h", "--json", token=lead)
        )
        assert (grant["state"], grant["needs"]) == ("unsigned", {"finance": 1})
        assert review("sign", grant["id"], token=deputy).returncode == 0
        assert not agent.call("credit", account="A7", cents=5000).get("isError")
        assert review("revoke", grant["id"], token=lead).returncode == 0
        assert "(revoked)" in review("grants").stdout
        second = ticket_in(agent.call("credit", account="A7", cents=5000))
    stopgo("token", "reviewer", "lead", "--revoke")
    assert review("approve", second, token=lead).returncode == 2
    assert not any(deputy.encode() in path.read_bytes() for path in state.iterdir())
