"""A JWT from a real OpenID Connect provider names an agent's principal and roles."""

import base64
import json
import subprocess
import time
from types import SimpleNamespace

import httpx2
import pytest
from joserfc import jwt
from joserfc.jwk import OctKey, RSAKey

from identity_support import providing
from mcp_support import LEGACY, Mock
from stopgo.identity import provider as providers
from stopgo.identity.errors import BadToken, Unavailable
from stopgo.identity.network import Network
from support import STOPGO, json_lines, schema, stopgo

AUDIENCE = "https://stopgo.example.test/mcp"
RULES = """
@id("clerks") permit (principal in Role::"clerk", action, resource);
@id("interns") forbid (principal in Role::"intern", action == Action::"pay", resource)
when { context.input.amount > 10 };
"""
TOML = """
[jwt]
issuer = "{issuer}"
audience = "https://stopgo.example.test/mcp"
roles = ["clerk", "intern"]
ca_file = "{ca}"
[principals.other-bot]
roles = ["intern", "admin"]
"""
TOOLS = {"pay": schema(["amount"], amount="integer")}


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with providing(tmp_path_factory.mktemp("provider")) as provider:
        yield provider


@pytest.fixture
def served(provider, policy, tmp_path):
    folder = policy(RULES, toml=TOML.format(issuer=provider.issuer, ca=provider.ca), tools=TOOLS, baseline=False)
    shop = Mock(tmp_path / "shop", TOOLS)
    command = [*STOPGO, "serve", "--policy", folder, "--port", "0", "--", *shop.command]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            with httpx2.Client(base_url=process.stdout.readline().split()[-1], timeout=60, trust_env=False) as http:

                def post(path, token, body, **headers):
                    return http.post(path, json=body, headers={"Authorization": f"Bearer {token}", **headers})

                def pay(token, amount=50, subject="support-bot"):
                    action = {"name": "pay", "properties": {"amount": amount}}
                    who = {"type": "agent", "id": subject}
                    body = {"subject": who, "action": action, "resource": {"type": "shop", "id": "1"}}
                    return post("/access/v1/evaluation", token, body)

                yield SimpleNamespace(policy=folder, shop=shop, http=http, post=post, pay=pay)
        finally:
            process.terminate()


@pytest.mark.slow
def test_a_jwt_gives_roles_that_bind_and_that_a_receipt_and_a_replay_keep(served, provider, state, tmp_path):
    clerk = provider.token_for("support-bot", AUDIENCE, roles=["clerk", "admin"])
    intern = provider.token_for("support-bot", AUDIENCE, roles=["clerk", "intern"])
    first, second = served.pay(clerk).json(), served.pay(intern).json()
    assert (first["decision"], second["context"]["rules"]) == (True, ["interns"])
    run = first["context"]["run"]
    assert second["context"]["run"] == run
    # A JWT adds to the declared roles, and cannot shed one.
    declared = provider.token_for("other-bot", AUDIENCE, roles=["clerk"])
    assert [served.pay(declared, amount, "other-bot").json()["decision"] for amount in (5, 50)] == [True, False]

    assert served.pay(clerk, subject="other-bot").status_code == 403
    assert served.pay(provider.token_for("support-bot", AUDIENCE, roles=["admin"])).status_code == 403
    assert served.post("/v1/outcomes", clerk, {"id": first["context"]["id"], "outcome": "failure"}).status_code == 403

    (tmp_path / "receipt.json").write_text(stopgo("receipt", run).stdout)
    (tmp_path / "key").write_text(stopgo("key").stdout)
    verified = stopgo("verify", tmp_path / "receipt.json", "--key", tmp_path / "key", "--policy", served.policy)
    assert verified.returncode == 0, verified.stdout + verified.stderr
    replayed = json_lines(stopgo("replay", "--policy", served.policy, "--json", state))
    assert [each["verdict"] for each in replayed if "verdict" in each] == ["permit", "deny", "permit", "deny"]


@pytest.mark.slow
def test_a_session_outlasts_a_new_jwt_but_not_a_change_of_roles(served, provider):
    refused = served.http.post("/mcp", json={})
    where = refused.headers["WWW-Authenticate"].partition('resource_metadata="http://127.0.0.1:8470')[2].rstrip('"')
    assert served.http.get(where).json()["authorization_servers"] == [provider.issuer]

    def send(roles, method, params, **headers):
        token = provider.token_for("support-bot", AUDIENCE, roles=roles)
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return served.post("/mcp", token, message, Accept="application/json", **headers)

    hello = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    session = {"Mcp-Session-Id": send(["clerk"], "initialize", hello).headers["Mcp-Session-Id"]}
    time.sleep(2.5)  # Past a sweep of the sessions whose token has gone.
    call = {"name": "pay", "arguments": {"amount": 50}}
    assert not send(["clerk"], "tools/call", call, **session).json()["result"].get("isError")
    assert send(["clerk", "intern"], "tools/call", call, **session).status_code == 404
    assert served.shop.calls() == [("pay", {"amount": 50})]
    assert served.pay(provider.signed(aud="another", roles=["clerk"])).status_code == 401
    assert served.pay(provider.signed(aud=AUDIENCE, roles=["clerk"], cnf={"jkt": "x"})).status_code == 401


@pytest.mark.slow
def test_only_a_jwt_that_the_provider_signed_for_this_audience_and_is_in_date_passes(provider, monkeypatch):
    checker = providers.Provider(provider.issuer, Network(provider.folder, "ca.pem"))
    good = provider.signed(aud=["another", AUDIENCE])
    claims = checker.verify(good, AUDIENCE)
    unsigned = base64.urlsafe_b64encode(json.dumps({"alg": "none", "kid": provider.key.kid}).encode()).decode()
    changes = [{"aud": "another"}, {"aud": None}, {"iss": "https://example.test"}, {"sub": None}, {"exp": None}]
    changes += [{"exp": int(time.time()) - 60}, {"exp": "never"}, {"nbf": int(time.time()) + 600}, {"x": "x" * 40_000}]
    for bad in (
        *(provider.signed(**{"aud": AUDIENCE, **change}) for change in changes),
        provider.signed(RSAKey.generate_key(2048), aud=AUDIENCE),
        jwt.encode({"alg": "HS256", "kid": provider.key.kid}, claims, OctKey.generate_key(256)),
        f"{unsigned.rstrip('=')}.{good.split('.')[1]}.",
        *("..", "a.b.c", "W10.W10.W10", "é.é.é", good[:-9]),
    ):
        with pytest.raises(BadToken):
            checker.verify(bad, AUDIENCE)

    monkeypatch.setattr(providers, "RETRY_SECONDS", 0)
    provider.stop()
    assert checker.verify(good, AUDIENCE)
    with monkeypatch.context() as later, pytest.raises(Unavailable, match="cannot be reached"):
        later.setattr(providers, "FRESH_SECONDS", 0)
        checker.verify(good, AUDIENCE)
    provider.new_key()
    provider.start()
    assert checker.verify(provider.token_for("support-bot", AUDIENCE), AUDIENCE)
    with pytest.raises(BadToken):
        checker.verify(good, AUDIENCE)


@pytest.mark.slow
def test_proofs_diffs_and_examples_cover_the_roles_that_a_jwt_may_give(policy):
    toml = TOML.format(issuer="https://login.example.test", ca="ca.pem")
    toml += '[principals.clerk]\nroles = ["clerk", "intern"]\n'
    old = policy(RULES, toml=toml.replace('roles = ["clerk", "intern"]\nca', "ca"), tools=TOOLS, baseline=False)
    new = policy(RULES, toml=toml, tools=TOOLS, baseline=False, name="new")
    for folder in (old, new):
        (folder / "invariants").mkdir()
        invariant = '@id("small") forbid (principal, action == Action::"pay", resource)'
        (folder / "invariants/small.cedar").write_text(invariant + " when { context.input.amount > 10 };")
    before, after = (json_lines(stopgo("prove", "--policy", each, "--json"))[0] for each in (old, new))
    assert (before["status"], after["status"], after["calls"][0]["roles"]) == ("proved", "broken", ["clerk"])
    assert "roles clerk from a JWT" in stopgo("diff", old, new).stdout

    (new / "tests").mkdir()
    for text, status in ((after["test"], 1), (after["test"].replace('["clerk"]', '["clerk", "intern"]'), 0)):
        (new / "tests/hole.toml").write_text(text)
        assert stopgo("test", "--policy", new).returncode == status
