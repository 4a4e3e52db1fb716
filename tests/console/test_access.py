"""Who gets in, and which requests are refused."""

import sys
from argparse import Namespace

import pytest

from stopgo.cli.serve import serve as serve_command
from stopgo.console import sessions
from stopgo.console.origins import AllowedOrigins
from stopgo.core.errors import StopgoError
from stopgo.core.reviewers import Group
from stopgo.ledger.store import Ledger
from stopgo.policy.config import Config
from support import stopgo


@pytest.mark.slow
def test_every_page_needs_a_session(company):
    deferred, client = company.credit(), company.client()
    ticket = f"/tickets/{deferred.ticket}"
    for path in ("/", "/audit", "/grants", "/runs", "/run?name=x", "/rules", "/changes", "/calls/x", ticket):
        response = client.get(path)
        assert (response.status, response.headers["Location"].split("?")[0], response.text) == (303, "/sign-in", "")
    assert client.post(ticket, csrf="", do="approve").headers["Location"].startswith("/sign-in")
    assert company.state_of(deferred) == "pending"


@pytest.mark.slow
def test_only_a_listed_reviewers_token_signs_in(company):
    for token in (
        "",
        "wrong",
        company.tokens.issue("agent", "finance-lead"),
        company.tokens.issue("reviewer", "other"),
    ):
        client = company.client()
        response = client.post("/sign-in", token=token)
        assert response.status == 403 and client.get("/").status == 303
        assert not token or token not in response.text


def test_sign_in_needs_its_own_csrf_token(company):
    token = company.tokens.issue("reviewer", "finance-lead")
    assert company.client().post("/sign-in", token=token, csrf="").status == 403


def test_sign_in_returns_only_to_a_page_of_the_console(company):
    token = company.tokens.issue("reviewer", "finance-lead")
    for wanted in ("//example.test", "/\\example.test", "https://example.test", "/\t/example.test", "/runs\n"):
        assert company.client().post("/sign-in", token=token, next=wanted).headers["Location"] == "/"
    response = company.client().post("/sign-in", token=token, next="/run?name=a%2Fb")
    assert response.headers["Location"] == "/run?name=a%2Fb"
    cookie = response.headers["Set-Cookie"]
    assert all(part in cookie for part in ("HttpOnly", "SameSite=lax", "Max-Age=43200")) and token not in cookie


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"csrf": ""}, 403),
        ({"csrf": "é"}, 403),
        ({"headers": {"Origin": None}}, 403),
        ({"headers": {"Origin": "null"}}, 403),
        ({"headers": {"Origin": "https://example.test"}}, 403),
        ({"headers": {"Origin": "http://127.0.0.1:8470"}}, 403),
        ({"headers": {"Host": "example.test", "Origin": "http://example.test"}}, 421),
        ({"headers": {"Content-Type": "text/plain"}}, 415),
        ({"why": "x" * 66_000}, 413),
        ({"why": "x" * 2001}, 409),
        ({"do": "other"}, 400),
    ],
)
def test_a_bad_post_decides_nothing(company, change, status):
    deferred = company.credit()
    response = company.client("finance-lead").post(f"/tickets/{deferred.ticket}", **{"do": "approve", **change})
    assert (response.status, company.state_of(deferred)) == (status, "pending")
    assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
    assert response.headers["Cache-Control"] == "no-store"


def test_a_session_ends_with_its_token_its_membership_or_signing_out(company):
    client = company.client("leaver")
    company.tokens.revoke("reviewer", "leaver")
    assert client.get("/").status == 303

    client = company.client("leaver")
    with company.edited(', "leaver"', ""):
        assert client.get("/").status == 303
    assert client.get("/").status == 303

    client = company.client("leaver")
    kept = dict(client.cookies)
    client.post("/sign-out")
    client.cookies = kept
    assert client.get("/").status == 303


def test_a_session_expires_and_does_not_outlive_an_emptied_group(monkeypatch):
    ledger, config = Ledger.in_memory(), Config(reviewers={"finance": Group(["lead"])})
    store, token = sessions.Sessions(ledger), ledger.tokens.issue("reviewer", "lead")
    cookie = store.start(token, config)
    assert store.find(cookie, config) and not store.find(cookie, Config())
    monkeypatch.setattr(sessions, "SESSION_SECONDS", -1)
    assert not store.find(store.start(token, config), config)


def test_an_https_console_url_is_a_host_and_makes_cookies_secure(company):
    public = {"Host": "review.example.test", "Origin": "https://review.example.test"}
    client, token = company.client(), company.tokens.issue("reviewer", "finance-lead")
    with company.edited("wait = 0", 'wait = 0\nconsole_url = "https://review.example.test"'):
        client.get("/")
        assert "Secure" in client.post("/sign-in", public, token=token).headers["Set-Cookie"]
        assert client.get("/", public).status == 200
    client.get("/")
    assert client.get("/", public).status == 421


def test_only_the_consoles_own_host_names_are_accepted():
    origins = AllowedOrigins("0.0.0.0", lambda: "https://Review.example.test:443/")
    for host in ("localhost:1", "[::1]:8470", "127.0.0.1", "review.example.test", "192.0.2.1:8470"):
        assert origins.allows_host(host, "192.0.2.1")
    for host in ("", "0.0.0.0", "localhost.example.test", "a@localhost", "localhost:x", "192.0.2.2"):
        assert not origins.allows_host(host, "192.0.2.1")
    assert not origins.allows_origin("http://review.example.test", "review.example.test")


@pytest.mark.slow
def test_the_local_user_gets_a_token_once_and_a_busy_port_is_named(policy, serve):
    folder = policy()
    with serve(folder) as server:
        assert "shown only once" in server.output.readline()
        token = server.output.readline()
        busy = stopgo("serve", "--policy", folder, "--port", server.url.rpartition(":")[2])
        assert busy.returncode == 2 and "is in use" in busy.stderr
    with serve(folder) as server:
        assert "stopgo token reviewer" in server.output.readline()
        client = server.client()
        client.post("/sign-in", token=token)
        assert [client.get(path).status for path in ("/", "/audit", "/grants", "/runs", "/rules")] == [200] * 5


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(StopgoError, match=r'pip install "\.\[console\]"'):
        serve_command(Namespace())
