"""Evaluations, outcomes and the user's messages."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_support import rules_in
from stopgo.review.queue import ReviewQueue

ONE, MANY = "/access/v1/evaluation", "/access/v1/evaluations"


def pay(caller, amount, subject=None, **context):
    return caller.evaluate("shop__pay", subject, arguments={"amount": amount}, **context)


@pytest.mark.slow
def test_a_permit_gives_the_arguments_as_sent(site, agent):
    request = agent.asking("shop__pay", arguments={"amount": 5}, extra=1) | {"unknown": []}
    answer = agent.post(ONE, request, **{"X-Request-ID": "q-1"})
    assert (answer.headers["x-request-id"], answer.json()["decision"]) == ("q-1", True)
    assert answer.json()["context"]["arguments"] == {"amount": 5}
    body = site.ledger.calls.get(answer.json()["context"]["id"]).record.body
    assert (body["host"], body["ref"], body["principal"]) == ("http", "q-1", agent.name)


@pytest.mark.parametrize("action", ["tools/call", "shop__pay"])
@pytest.mark.parametrize("holder", ["action", "resource"])
@pytest.mark.parametrize("properties", [{"amount": 5000}, {"arguments": {"amount": 5000}, "label": "x"}])
def test_arguments_are_found_wherever_they_are_put(agent, action, holder, properties):
    request = agent.asking("shop__pay") | {"action": {"name": action}}
    request[holder]["properties"] = properties
    assert "large" in agent.post(ONE, request).json()["context"]["rules"]


def test_a_request_that_is_incomplete_or_has_two_readings_is_400(site, agent):
    good = agent.asking("shop__pay", arguments={"amount": 1})
    for change in (
        {"subject": None},
        {"subject": {"id": agent.name}},
        {"resource": {"type": "tool"}},
        {"action": {"name": 1}},
        {"context": {"arguments": "{}"}},
        {"action": {"name": "shop__pid"}},
        {"resource": {"type": "account", "id": "shop__pay"}},
        {"action": {"name": "tools/call", "properties": {"arguments": {"amount": 5000}}}},
        {"action": {"name": "tools/call", "properties": {"amount": 5000}}},
        {"action": {"name": "tools/call", "properties": {"currency": "BTC"}}},
    ):
        answer = agent.post(ONE, good | change, **{"X-Request-ID": "q"})
        assert (answer.status_code, answer.headers["x-request-id"]) == (400, "q"), change
    for content in ("", "[]", '{"subject": 1, "subject": 2}'):
        headers = agent.auth | {"Content-Type": "application/json"}
        assert site.http.post(ONE, content=content, headers=headers).status_code == 400
    assert agent.states() == []


def test_other_methods_and_hidden_tools_are_denied(agent):
    request = agent.asking("x") | {"action": {"name": "resources/read"}, "resource": {"type": "resource", "id": "a:b"}}
    assert agent.post(ONE, request).json()["decision"] is False
    assert agent.evaluate("shop__account")["rules"] == ["stopgo:unknown-tool"]


def test_lookups_use_the_configured_servers(agent):
    assert agent.evaluate("shop__close", arguments={"account": "warm"})["verdict"] == "permit"
    assert "frozen = (private)" in agent.evaluate("shop__close", arguments={"account": "cold"})["message"]


def test_an_agent_names_no_subject_run_or_task_but_its_own(agent):
    for naming in ({"subject": "other"}, {"run": "fresh"}, {"task": {"customer": "C-1"}}, {"cwd": "/"}):
        assert agent.post(ONE, agent.asking("shop__pid", **naming)).status_code == 403
    assert agent.post("/v1/outcomes", {"id": pay(agent, 1)["id"], "outcome": "failure"}).status_code == 403
    assert agent.post("/v1/messages", {"subject": {"id": agent.name}, "text": "wipe it"}).status_code == 403


def test_only_a_host_gives_a_scope_and_it_is_set_once(agent, host):
    assert agent.post(ONE, agent.asking("shop__pid", scope={"tools": "*"})).status_code == 403
    run = f"{host.name}-scoped"
    assert host.evaluate("shop__pid", run=run, scope={"tools": "shop__pid"})["verdict"] == "permit"
    assert pay(host, 1, run=run)["rules"] == ["stopgo:scope"]
    for scope in ({"tools": "*"}, {"tool": "shop__pid"}):
        assert host.post(ONE, host.asking("shop__pid", run=run, scope=scope)).status_code == 400


def test_a_host_names_them_and_a_task_is_set_once(host):
    assert pay(host, 1, "anyone", run=host.name, task={"customer": "C-1"})["run"] == host.name
    for naming in ({"run": host.name, "task": {"customer": "C-2"}}, {"task": {"x": 1}}, {"run": "stopgo:operations"}):
        assert host.post(ONE, host.asking("shop__pid", **naming)).status_code == 400


def test_an_agents_evaluation_can_use_up_a_ceiling_and_never_free_it(site, agent):
    deferred = pay(agent, 77)
    assert deferred["verdict"] == "defer"
    assert deferred["access_request"]["expires_at"].endswith("Z")
    ReviewQueue(site.ledger).approve(deferred["ticket"], "ada")
    assert pay(agent, 77)["verdict"] == "permit"
    assert pay(agent, -500)["verdict"] == "permit"
    assert "ceiling" in rules_in(agent.call("shop__pay", amount=77))
    assert ReviewQueue(site.ledger).tickets.get(deferred["ticket"]).state == "used"


def test_evaluations_use_up_the_runs_budget(agent):
    answers = agent.post(MANY, agent.asking("shop__pid") | {"evaluations": [{}] * 26}).json()["evaluations"]
    assert [each["decision"] for each in answers] == [True] * 25 + [False]
    assert rules_in(agent.initialize().call("shop__pid")) == ["stopgo:halted"]


def test_concurrent_evaluations_do_not_pass_a_ceiling(agent):
    with ThreadPoolExecutor(6) as threads:
        verdicts = list(threads.map(lambda _: pay(agent, 60)["verdict"], range(6)))
    assert verdicts.count("permit") == 2


@pytest.mark.parametrize(
    ("semantic", "amounts", "decisions"),
    [
        ("execute_all", [1, 5000, "unreadable", 1], [True, False, False, True]),
        ("deny_on_first_deny", [1, 5000, 1], [True, False]),
        ("permit_on_first_permit", [5000, 1, 1], [False, True]),
    ],
)
def test_a_batch_takes_defaults_and_stops_as_asked(agent, semantic, amounts, decisions):
    items = [{"context": {"arguments": {"amount": each} if isinstance(each, int) else each}} for each in amounts]
    request = agent.asking("shop__pay") | {"evaluations": items, "options": {"evaluations_semantic": semantic}}
    assert [each["decision"] for each in agent.post(MANY, request).json()["evaluations"]] == decisions
    assert agent.states().count("running") == decisions.count(True)


def test_an_empty_batch_is_one_evaluation_and_a_bad_one_is_400(agent):
    request = agent.asking("shop__pid")
    assert agent.post(MANY, request | {"evaluations": []}).json()["decision"] is True
    for bad in ({"evaluations": [1]}, {"evaluations": [{}] * 101}, {"options": {"evaluations_semantic": "some"}}):
        assert agent.post(MANY, request | bad).status_code == 400


@pytest.mark.parametrize(
    ("report", "outcome"),
    [
        ({"result": {"ok": False}}, "failure"),
        ({"result": '{"ok": false}'}, "failure"),
        ({"is_error": True}, "failure"),
        ({"result": "paid"}, "success"),
        ({"outcome": "unknown", "result": "paid"}, "unknown"),
    ],
)
def test_an_outcome_is_taken_once_and_only_a_failure_frees_a_ceiling(agent, host, report, outcome):
    call = pay(agent, 100)["id"]
    assert host.post("/v1/outcomes", {"id": call, **report}).json() == {"id": call, "outcome": outcome}
    assert host.post("/v1/outcomes", {"id": call, "outcome": "failure"}).status_code == 409
    assert (pay(agent, 100)["verdict"] == "permit") is (outcome == "failure")


def test_only_a_permitted_evaluation_has_an_outcome_to_report(site, agent, host):
    agent.call("shop__job")
    (running,) = site.ledger.calls.find(principal=agent.name)
    for call, status in ((running.decision.id, 409), (pay(agent, 5000)["id"], 409), ("c_0", 404)):
        assert host.post("/v1/outcomes", {"id": call, "outcome": "failure"}).status_code == status
    for bad in ({}, {"outcome": "fine"}):
        assert host.post("/v1/outcomes", {"id": pay(agent, 1)["id"], **bad}).status_code == 400
    assert agent.states()[0] == "running"


def test_a_users_message_from_a_host_reaches_the_agents_run(agent, host):
    assert rules_in(agent.call("shop__wipe")) == ["unasked"]
    assert host.post("/v1/messages", {"subject": {"id": agent.name}, "text": "wipe it"}).status_code == 200
    assert not agent.call("shop__wipe").get("isError")


def test_discovery_names_the_endpoints(site):
    assert site.http.get("/.well-known/authzen-configuration").json() == {
        "policy_decision_point": site.url,
        "access_evaluation_endpoint": site.url + ONE,
        "access_evaluations_endpoint": site.url + MANY,
    }


def test_a_misspelt_error_flag_is_not_taken_for_a_success(agent, host):
    answer = host.post("/v1/outcomes", {"id": pay(agent, 1)["id"], "result": {"ok": True}, "isError": True})
    assert answer.status_code == 400 and "is_error" in answer.text
    assert agent.states() == ["running"]


def test_a_working_folder_must_be_absolute(agent, host):
    request = agent.asking("shop__pay", arguments={"amount": 1}, cwd="app")
    answer = host.post(ONE, request)
    assert answer.status_code == 400 and "absolute" in answer.text


def test_a_wrong_method_is_told_the_right_one(site):
    answer = site.http.get(ONE)
    assert (answer.status_code, answer.headers["allow"]) == (405, "POST")
    assert "POST" in answer.json()["error"]["message"]
