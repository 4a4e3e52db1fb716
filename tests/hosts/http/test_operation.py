"""Health, metrics, the operator's flags, and how the API and the console keep apart."""

import re

import httpx2
import pytest

from mcp_support import Mock, is_running, rules_in, until
from stopgo.hosts.http import pool
from stopgo.hosts.http.messages import Problem
from support import BASELINE, forbid, schema, stopgo


def scrape(site, host):
    lines = site.http.get("/metrics", headers=host.auth).text.splitlines()
    return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}


def test_metrics_count_what_happened_and_only_a_host_reads_them(site, agent, host):
    before = scrape(site, host)
    agent.evaluate("shop__locate", arguments={"region": "odd"})
    agent.evaluate("shop__pay", arguments={"amount": 77})
    agent.call("shop__pid")
    grown = {name for name, value in scrape(site, host).items() if value == before.get(name, 0) + 1}
    assert grown >= {
        *(f'stopgo_calls_total{{verdict="{verdict}"}}' for verdict in ("permit", "defer", "deny")),
        r'stopgo_rule_hits_total{rule="odd \"name\" \\",effect="deny"}',
        'stopgo_outcomes_total{outcome="success"}',
        "stopgo_tickets_pending",
    }
    assert (
        scrape(site, host)['stopgo_decision_seconds_bucket{le="+Inf"}'] == before["stopgo_decision_seconds_count"] + 3
    )
    assert [site.http.get("/metrics", headers=auth).status_code for auth in ({}, agent.auth)] == [401, 403]


def test_the_console_and_the_api_do_not_take_each_others_credentials(site, agent, host):
    with httpx2.Client(base_url=site.url, trust_env=False, headers={"Origin": site.url}) as browser:

        def sign_in(caller):
            csrf = re.search(r'name="csrf" value="(\w+)"', browser.get("/sign-in").text)[1]
            return browser.post("/sign-in", data={"csrf": csrf, "token": caller.token}).status_code

        for caller in (agent, host):
            assert sign_in(caller) == 403
            assert browser.get("/runs", headers=caller.auth).status_code != 200
        assert sign_in(site.caller("reviewer")) == 303
        assert browser.get("/runs").status_code == 200
        for path in ("/mcp", "/access/v1/evaluation", "/v1/outcomes", "/v1/messages"):
            assert browser.post(path, json={}).status_code == 401


@pytest.mark.slow
def test_one_command_under_the_operators_run_and_task(serve, policy, tmp_path):
    shop = Mock(tmp_path / "shop", {"pay": schema(["to"], to="string")})
    rule = forbid("other", "pay", "context.input.to != context.task.customer")
    folder = policy(rule, toml='[task]\ncustomer = "string"\n[principals.bot]\n')
    with serve(folder, "--run", "nightly", "--task", "customer=C-7", "--", *shop.command) as site:
        agent, host = site.caller(name="bot").initialize(), site.caller("host")
        assert site.caller(name="stranger").send("tools/list").status_code == 403
        assert rules_in(agent.call("pay", to="C-8")) == ["other"]
        assert agent.evaluate("pay", arguments={"to": "C-7"})["run"] == "nightly"

        (folder / "rules/main.cedar").write_text(forbid("typo", "pya", "true") + BASELINE)
        assert not agent.call("pay", to="C-7").get("isError")
        assert scrape(site, host)["stopgo_reloads_failed_total"] == 1
        assert site.http.get("/healthz").json() == {"ledger": "ok", "policy": "ok"}

        with agent.stream() as messages:
            (folder / "rules/main.cedar").write_text(forbid("never", "pay", "true") + BASELINE)
            assert rules_in(agent.call("pay", to="C-7")) == ["never"]
            assert next(messages)["method"] == "notifications/tools/list_changed"
            site.process.terminate()
            list(messages)
        site.process.wait()
    assert not any(map(is_running, shop.pids()))


@pytest.mark.slow
def test_a_policy_that_does_not_fit_or_a_broken_ledger_is_503(serve, policy, tmp_path):
    shop = Mock(tmp_path / "shop", {"pay": schema()})
    folder = policy(forbid("typo", "shop__pya", "true"), toml=shop.toml())
    with serve(folder) as site:
        agent = site.caller()
        for answer in (agent.send("tools/list"), agent.post("/access/v1/evaluation", agent.asking("shop__pay"))):
            assert answer.status_code == 503
            assert "pya" not in answer.text
        health = site.http.get("/healthz")
        assert (health.status_code, health.json()["policy"]) == (503, "unusable")
        (folder / "rules/main.cedar").write_text(BASELINE)
        assert agent.evaluate("shop__pay")["verdict"] == "permit"

        site.ledger.db.run("DROP TABLE calls")
        assert agent.evaluate("shop__pay")["rules"] == ["stopgo:ledger"]
        until(lambda: site.http.get("/healthz").json() == {"ledger": "unusable", "policy": "ok"})


@pytest.mark.slow
def test_a_task_that_does_not_fit_stops_the_start(policy):
    done = stopgo("serve", "--policy", policy(), "--port", "0", "--task", "customer=C-7")
    assert (done.returncode, done.stdout) == (2, "")


class PoolMember(pool.PoolMember):
    closed = False

    def close(self):
        self.closed = True


def test_sessions_are_bounded_and_expire_unless_in_use():
    sessions = pool.Pool()
    other = sessions.open("other", lambda: PoolMember("b"))
    sessions.release(other)
    held = [sessions.open(key, lambda: PoolMember("a")) for key in range(pool.MAX_PER_PRINCIPAL)]
    with pytest.raises(Problem, match="Too many"):
        sessions.open("more", lambda: PoolMember("a"))
    sessions.release(held[3])
    sessions.open("more", lambda: PoolMember("a"))
    assert (held[3].closed, other.closed, sessions.find(3)) == (True, False, None)
    sessions.expire(other.last_used + pool.IDLE_SECONDS + 1)
    assert (other.closed, held[0].closed) == (True, False)
