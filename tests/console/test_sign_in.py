"""Reviewers sign in through a real OpenID Connect provider, to two consoles behind one public address."""

import re
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from msgspec.structs import replace

from identity_support import providing
from stopgo import Gate, StopgoError
from stopgo.core.reviewers import Person
from stopgo.identity.sign_in import identity_in
from stopgo.ledger.sign_ins import SESSIONS_EACH, Session
from stopgo.ledger.store import Ledger
from stopgo.policy.identity import SignIn
from stopgo.review.queue import ReviewQueue
from support import forbid, stopgo

PUBLIC = "https://review.example.test"
PROXIED = {"Host": "review.example.test", "Origin": PUBLIC}
PROVIDER = '{ issuer = "https://login.example.test", client_id = "c" }'
RULES = forbid("wire", "wire", "true", '@defer("treasury")') + forbid("other", "other", "true", "@defer")
TOML = """
[sign_in]
issuer = "{issuer}"
client_id = "console"
client_secret = "${{CONSOLE_SECRET}}"
ca_file = "{ca}"
[principals.agent]
on_behalf_of = "Requester@example.test"
[reviewers.treasury]
provider_groups = ["treasurers"]
quorum = 2
[reviewers.privacy]
members = ["listed@example.test"]
[review]
wait = 0
console_url = "https://review.example.test"
"""


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with providing(tmp_path_factory.mktemp("provider")) as provider:
        yield provider


@pytest.fixture
def site(provider, policy, serve, monkeypatch):
    monkeypatch.setenv("CONSOLE_SECRET", "secret of console")
    folder = policy(RULES, toml=TOML.format(issuer=provider.issuer, ca=provider.ca))
    with ExitStack() as stack:
        gate = stack.enter_context(closing(Gate(folder)))
        node = stack.enter_context(serve(folder))

        def come_back(account, *groups, wanted="/", **claims):
            """A browser that has been to the provider, and the path to which it was sent back."""
            client = node.client()
            if account:
                provider.account(account, *groups, **claims)
            link = re.search(r'href="(https:.*?)"', client.get(f"/sign-in?next={wanted}").text)[1]
            url = client.get(link.removeprefix(PUBLIC), PROXIED).headers["Location"]
            return client, provider.authorize(url, account).removeprefix(PUBLIC)

        def sign_in(*arguments, **claims):
            client, path = come_back(*arguments, **claims)
            client.answer = client.get(path, PROXIED)
            return client

        def edit(old, new):
            (folder / "stopgo.toml").write_text((folder / "stopgo.toml").read_text().replace(old, new))

        run = gate.run()
        yield SimpleNamespace(folder=folder, node=node, run=run, come_back=come_back, sign_in=sign_in, edit=edit)


def approve(client, decision):
    return client.post(f"/tickets/{decision.ticket}", PROXIED, do="approve").status


@pytest.mark.slow
def test_a_sign_in_starts_on_one_node_ends_on_another_and_outlasts_a_restart(store, site, serve):
    client, path = site.come_back("first", "treasurers", "unrelated", wanted="/runs")
    with serve(site.folder) as other:
        client.url = other.url
        assert client.get(path, PROXIED).headers["Location"] == "/runs"
        assert "first@example.test" in client.get("/runs").text
    client.url = site.node.url
    deferred = site.run.decide("wire", {})
    assert approve(client, deferred) == 303
    assert approve(site.sign_in("requester", "treasurers"), deferred) == 409
    assert approve(site.sign_in("listed"), deferred) == 409
    assert not site.run.decide("wire", {}).permitted
    assert approve(site.sign_in("second", "treasurers"), deferred) == 303
    assert site.run.decide("wire", {}).permitted

    with serve(site.folder) as restarted:
        client.url, kept = restarted.url, dict(client.cookies)
        assert approve(client, site.run.decide("other", {})) == 303
        client.post("/sign-out", PROXIED)
    client.url, client.cookies = site.node.url, kept
    assert client.get("/").status == 303
    with closing(Ledger.open().db) as db:
        assert db.rows("SELECT count(*) FROM records WHERE kind = 'sign-in'") == [(4,)]
        assert not any(
            value in str(db.rows("SELECT * FROM meta")) for value in (kept["__Host-stopgo-session"], "unrel")
        )


@pytest.mark.slow
def test_only_a_reviewer_gets_in_and_only_in_the_browser_that_asked(site):
    for client, why in (
        (site.sign_in("outsider", "sales"), "is not a reviewer"),
        (site.sign_in("typed", email="listed@example.test", email_verified=False), "is verified"),
        (site.sign_in(None), "access_denied"),
    ):
        assert (client.answer.status, client.get("/").status) == (403, 303) and why in client.answer.text

    client, path = site.come_back("first", "treasurers")
    other, _ = site.come_back("second", "treasurers")
    for browser, changed in (
        (site.node.client(), path),
        (other, path),
        (client, re.sub(r"iss=[^&]*", "iss=https://example.test", path)),
        (client, re.sub(r"&?iss=[^&]*", "", path)),
        (client, path.replace("code=", "code=x")),
    ):
        assert (browser.get(changed, PROXIED).status, browser.get("/").status) == (403, 303)
    before = dict(client.cookies)
    assert (client.get(path, PROXIED).status, client.get("/").status) == (303, 200)
    client.cookies = before
    assert client.get(path, PROXIED).status == 403
    query = dict(parse_qsl(urlsplit(client.get("/sign-in/start").headers["Location"]).query))
    assert (query["code_challenge_method"], query["scope"]) == ("S256", "openid email profile")


@pytest.mark.slow
def test_losing_a_group_or_being_revoked_ends_sessions_and_unused_approvals(site):
    first, second = site.sign_in("first", "treasurers"), site.sign_in("second", "treasurers")
    deferred = site.run.decide("wire", {})
    assert (approve(first, deferred), approve(second, deferred)) == (303, 303)
    assert site.sign_in("first", "sales").answer.status == 403
    assert first.get("/").status == 303 and not site.run.decide("wire", {}).permitted

    assert "is signed out" in stopgo("token", "reviewer", "second@example.test", "--revoke").stdout
    assert second.get("/").status == 303

    third = site.sign_in("third", "treasurers")
    site.edit('["treasurers"]', '["others"]')
    assert third.get("/").status == 303


@pytest.mark.slow
def test_one_account_counts_once_and_a_name_has_one_account(site):
    deferred = site.run.decide("wire", {})
    assert approve(site.sign_in("first", "treasurers"), deferred) == 303
    assert approve(site.sign_in("first", "treasurers", email="renamed@example.test"), deferred) == 303
    assert not site.run.decide("wire", {}).permitted
    assert "Another account" in site.sign_in("second", "treasurers", email="Renamed@example.test").answer.text


@pytest.mark.slow
def test_tokens_work_beside_a_provider_that_cannot_be_used_unless_they_are_turned_off(site, provider):
    site.edit(f'ca_file = "{provider.ca}"', "")
    client, token = site.node.client(), stopgo("token", "reviewer", "listed@example.test").stdout
    assert client.get("/sign-in/start").status == 503
    assert client.post("/sign-in", PROXIED, token=token).status == 303
    site.edit("[sign_in]", "[sign_in]\ntokens = false")
    assert client.get("/").status == 303 and 'name="token"' not in client.get("/sign-in").text
    assert client.post("/sign-in", PROXIED, token=token, csrf=client.cookies["__Host-stopgo-sign-in"]).status == 403


def test_an_approval_outlasts_its_sign_in_and_no_decision_follows_the_end_of_one(policy):
    issuer = "https://login.example.test"
    with closing(Gate(policy(RULES, toml=TOML.format(issuer=issuer, ca="ca.pem")))) as gate:
        ledger, run = Ledger.open(), gate.run()
        ticket = run.decide("wire", {}).ticket

        def vouch(name, seconds, issuer=issuer):
            ledger.sign_ins.vouch(Person(name, issuer, name, ("treasurers",), time.time() + seconds))

        vouch("first", 60)
        ReviewQueue(ledger).approve(ticket, "first")
        vouch("first", -1)
        vouch("second", -1)
        vouch("elsewhere", 60, "https://other.example.test")
        for name, why in (("second", "Sign in again"), ("elsewhere", "not in the group"), ("nobody", "not in the")):
            with pytest.raises(StopgoError, match=why):
                ReviewQueue(ledger).approve(ticket, name)
        vouch("second", 60)
        ReviewQueue(ledger).approve(ticket, "second")
        assert run.decide("wire", {}).permitted


@pytest.mark.parametrize("how", ["renamed", "another issuer"])
def test_a_session_does_not_pass_to_the_next_account_with_its_name(how):
    store = Ledger.in_memory().sign_ins
    first = Person("lead", "https://login.example.test", "1", (), time.time() + 60)
    store.vouch(first)
    store.start("cookie", Session("lead", None, True, "", first.until))
    store.vouch(first)
    assert store.session("cookie")
    if how == "renamed":
        store.vouch(replace(first, name="former"))
    store.vouch(replace(first, subject="2") if how == "renamed" else replace(first, issuer="https://new.example.test"))
    assert store.session("cookie") is None


def test_sessions_are_bounded_and_an_update_does_not_revive_one():
    store = Ledger.in_memory().sign_ins
    store.start("ended", Session("other", None, True, "", 0))
    for number in range(SESSIONS_EACH + 1):
        store.start(str(number), Session("lead", None, True, "", time.time() + 60 + number))
    store.update("0", store.session("1"))
    assert [store.session(key) is not None for key in ("ended", "0", "1")] == [False, False, True]


def test_claims_are_found_by_name_or_by_path_and_odd_ones_are_refused():
    settings = SignIn("https://login.example.test", "console", name_claim="upn", groups_claim="realm.roles")
    for groups in ({"realm": {"roles": ["a b"]}}, {"realm.roles": "a b"}):
        assert identity_in({"sub": "1", "upn": "Lead", **groups}, settings).groups == ["a b"]
    for claims in ({}, {"upn": 1}, {"upn": "lead\u202e"}, {"upn": " lead"}, {"upn": "lead", "realm.roles": [{}]}):
        with pytest.raises(StopgoError):
            identity_in({"sub": "1", **claims}, settings)


@pytest.mark.parametrize(
    ("toml", "why"),
    [
        ('[reviewers.a]\nprovider_groups = ["x"]', "needs a provider"),
        ('[sign_in]\nissuer = "http://login.example.test"\nclient_id = "c"', "Only loopback"),
    ],
)
def test_settings_that_cannot_be_safe_do_not_load(policy, toml, why):
    with pytest.raises(StopgoError, match=why):
        Gate(policy(toml=toml))


@pytest.mark.parametrize(
    ("base", "layer"),
    [
        ('reviewers.a.members = ["lead"]', f"sign_in = {PROVIDER}"),
        (f"sign_in = {PROVIDER}", 'sign_in.name_claim = "nickname"'),
        (f'sign_in = {PROVIDER}\nreviewers.a.provider_groups = ["x"]', 'reviewers.b.provider_groups = ["y"]'),
        ("", 'jwt = { issuer = "https://login.example.test", audience = "a" }'),
    ],
)
def test_a_layer_cannot_let_more_people_in_than_its_base_allows(policy, base, layer):
    folder = policy(toml=f'extends = ["../base"]\n{layer}', baseline=False)
    policy(toml=base, name="base")
    with pytest.raises(StopgoError, match="can loosen"):
        Gate(folder)
    policy(toml=f'overridable = ["sign_in", "jwt", "reviewers"]\n{base}', name="base")
    Gate(folder).close()
