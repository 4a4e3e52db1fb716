"""`/mcp` with plain HTTP."""

import json

import pytest

from mcp_support import is_running, rules_in, text_of, until


def test_only_a_permitted_call_reaches_the_server(site, either):
    before = len(site.shop.calls())
    assert "large" in rules_in(either.call("shop__pay", amount=5000))
    assert not either.call("shop__pay", amount=5).get("isError")
    assert site.shop.calls()[before:] == [("pay", {"amount": 5})]
    assert either.states() == ["stopped", "success"]


def test_only_an_agents_token_opens_it(site, agent, host):
    request = agent.prepared("tools/list")
    del request["headers"]["Authorization"]
    for auth in ({}, host.auth, site.caller("reviewer").auth, {"Authorization": f"Basic {agent.token}"}):
        answer = site.http.post("/mcp", json=request["json"], headers=request["headers"] | auth)
        assert answer.status_code == 401
        assert answer.headers["www-authenticate"].startswith("Bearer")


def test_other_sites_and_host_names_are_refused(site, agent):
    assert agent.send("tools/list", headers={"Origin": "http://other.test"}).status_code == 403
    assert agent.send("tools/list", headers={"Host": "other.test"}).status_code == 421
    assert agent.send("tools/list", headers={"Origin": site.url}).status_code == 200


def test_no_new_session_or_header_escapes_a_ceiling_or_a_halt(site, agent):
    assert not agent.initialize().call("shop__pay", amount=100).get("isError")
    agent.auth |= {"X-Stopgo-Run": "fresh", "X-Stopgo-Principal": "other"}
    assert rules_in(agent.initialize().call("shop__pay", amount=100)) == ["ceiling"]
    assert rules_in(agent.call("shop__pay", amount=100)) == ["ceiling"]
    site.ledger.halts.add("run", agent.evaluate("shop__pid")["run"], "enough", "test")
    assert rules_in(agent.initialize().call("shop__pid")) == rules_in(agent.call("shop__pid")) == ["stopgo:halted"]


def test_a_session_and_its_servers_belong_to_one_token(site, agent):
    mine, other = agent.initialize(), site.caller()
    assert len({text_of(each.call("shop__pid")) for each in (mine, agent, other, agent)}) == 3
    other.session = mine.session
    assert other.send("ping").status_code == 404
    assert site.http.delete("/mcp", headers=other.auth | mine.session).status_code == 404
    pid = int(text_of(mine.call("shop__pid")))
    assert site.http.delete("/mcp", headers=mine.auth | mine.session).status_code == 200
    assert not is_running(pid)
    assert mine.send("ping").status_code == 404


def test_one_sessions_tools_do_not_vouch_for_anothers(site, agent):
    agent.call("shop__mutate")
    assert rules_in(agent.call("shop__pay", amount=1)) == ["stopgo:tool-changed"]
    assert not site.caller().call("shop__pay", amount=1).get("isError")
    assert rules_in(agent.call("shop__pay", amount=1)) == ["stopgo:tool-changed"]


def test_a_servers_question_comes_on_the_calls_stream(agent):
    legacy = agent.initialize()
    with legacy.stream("tools/call", name="shop__question") as messages:
        assert legacy.tell(id=next(messages)["id"], result={"roots": []}).status_code == 202
        assert json.loads(text_of(next(messages)["result"]))["result"] == {"roots": []}


@pytest.mark.slow
def test_the_get_stream_carries_notices_and_ends_with_its_token(site, agent):
    legacy = agent.initialize()
    with legacy.stream() as messages:
        legacy.call("shop__mutate")
        assert next(messages)["method"] == "notifications/tools/list_changed"
        site.ledger.tokens.revoke("agent", agent.name)
        list(messages)
    assert legacy.send("ping").status_code == 401


def test_closing_the_stream_cancels_a_modern_call(site, agent):
    before = len(site.shop.received("notifications/cancelled"))
    with agent.stream("tools/call", name="shop__slow", arguments={"until": "never"}, _meta={"progressToken": 1}) as got:
        next(got)
    until(lambda: agent.states() == ["unknown"] and site.shop.received("notifications/cancelled")[before:])


def test_a_legacy_call_outlives_its_stream_but_not_a_cancellation(site, agent):
    legacy, meta = agent.initialize(), {"progressToken": 1}
    with legacy.stream("tools/call", name="shop__slow", arguments={"until": agent.name}, _meta=meta) as messages:
        next(messages)
    with legacy.stream("tools/call", id=2, name="shop__slow", arguments={"until": "never"}, _meta={}) as messages:
        next(messages)
        legacy.tell(method="notifications/cancelled", params={"requestId": 2})
        assert list(messages) == []
    site.shop.release(agent.name)
    until(lambda: agent.states() == ["success", "unknown"])


def test_modern_clients_of_one_token_may_use_the_same_ids(site, agent):
    def slow(mark):
        arguments = {"until": agent.name, "mark": mark}
        return agent.stream("tools/call", name="shop__slow", arguments=arguments, _meta={"progressToken": 1})

    with slow(1) as first, slow(2) as second:
        assert [next(each)["params"] for each in (first, second)] == [
            {"progressToken": 1, "progress": n} for n in (1, 2)
        ]
        site.shop.release(agent.name)
        assert [next(each)["id"] for each in (first, second)] == [1, 1]


def test_a_task_outlives_its_request_and_is_its_principals(site, agent):
    task = agent.call("shop__job")["taskId"]
    assert "error" in site.caller().send("tasks/get", taskId=task).json()
    assert agent.states() == ["running"]
    assert agent.send("tasks/get", taskId=task).json()["result"]["status"] == "completed"
    assert agent.states() == ["success"]


def test_headers_must_mirror_a_modern_body(agent):
    def locate(headers, **arguments):
        return agent.send("tools/call", headers=headers, name="shop__locate", arguments=arguments)

    for answer in (
        locate({"Mcp-Method": "tools/list"}),
        locate({"Mcp-Name": "shop__pid"}),
        locate({"MCP-Protocol-Version": "2025-11-25"}),
        locate({"mcp-name": "shop__locate"}),
        locate({}, region="eu"),
        locate({"Mcp-Param-Region": "eu"}),
        locate({"Mcp-Param-Region": "us"}, region="eu"),
        locate({"Mcp-Param-Region": "=?base64?ZXU?="}, region="eu"),
    ):
        assert (answer.status_code, answer.json()["error"]["code"]) == (400, -32020)
    assert agent.states() == []
    assert "result" in locate({"Mcp-Param-Region": "=?base64?ZXU=?="}, region="eu").json()


@pytest.mark.parametrize("method", ["initialize", "ping", "tasks/list", "no/such"])
def test_a_method_that_the_modern_protocol_lacks_is_404(agent, method):
    assert agent.send(method).status_code == 404


def test_what_cannot_be_read_never_runs(site, either):
    request, before = either.prepared("tools/call", name="shop__pay", arguments={"amount": 1}), len(site.shop.calls())
    good, headers = json.dumps(request["json"]), request["headers"] | {"Content-Type": "application/json"}

    def post(content, **more):
        return site.http.post("/mcp", content=content, headers=headers | more)

    either.send("tools/list")
    assert rules_in(post(good.replace('"amount": 1', '"amount": 1, "amount": 9')).json()) == ["stopgo:bad-input"]
    assert [post(bad).status_code for bad in (f"[{good}]", "", good[:-1] + ', "extra": 1')] == [400] * 3
    assert post(good.replace('"id": 1, ', "")).status_code == 202
    assert post(good, **{"Content-Type": "text/plain"}).status_code == 415
    assert post(good, Accept="text/html").status_code == 406
    assert post(iter([b" " * 2**24, good.encode()])).status_code == 413
    assert site.shop.calls()[before:] == []


def test_the_answer_takes_the_form_that_the_client_accepts(either):
    for kind in ("application/json", "text/event-stream"):
        assert either.send("tools/list", headers={"Accept": kind}).headers["content-type"] == kind


def test_legacy_requests_need_a_session(site, agent):
    assert agent.post("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).status_code == 400
    assert site.http.get("/mcp", headers=agent.auth).status_code == 405
