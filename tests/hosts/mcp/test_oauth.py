"""The gateway's credentials for a remote server: a real one on the official SDK, with a real provider, over TLS."""

import base64
import json
import select
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from identity_support import providing
from laptop_support import Node
from mcp_support import Agent, gateway, text_of
from stopgo import Gate, StopgoError
from stopgo.hosts.mcp.secrets import MAX_TOKENS, Secrets
from stopgo.identity import discovery, oauth
from stopgo.identity.challenge import bearer_challenge
from stopgo.identity.login import log_in
from stopgo.identity.logins import Login, LoginFile, Tokens
from stopgo.identity.network import Network
from stopgo.identity.remote import Remote, TokenCommand, TokenFile
from stopgo.policy.identity import OAuth
from support import STOPGO, stopgo

ODD = st.text('aé =,"\\\n', max_size=20)
MACHINE = """
[servers.crm.oauth]
grant = "client_credentials"
issuer = "{}"
client_id = "gateway"
client_secret = "${{CLIENT_SECRET}}"
"""


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crm")
    with providing(tmp_path_factory.mktemp("provider")) as provider:
        command = [
            sys.executable,
            Path(__file__).with_name("oauth_server.py"),
            folder,
            provider.folder,
            provider.issuer,
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield provider, folder, process.stdout.readline().strip()
            finally:
                process.terminate()


@pytest.fixture
def crm(running, policy, monkeypatch):
    provider, folder, url = running
    monkeypatch.setenv("CLIENT_SECRET", "secret of gateway")
    for path in (folder / "revoked", folder / "calls", provider.folder / "grants"):
        path.write_text("")
    (folder / "step-up").unlink(missing_ok=True)
    provider.set(seconds=600)

    def revoke():
        with open(folder / "revoked", "a") as revoked:
            revoked.write((folder / "token").read_text() + "\n")

    return SimpleNamespace(
        provider=provider,
        folder=folder,
        url=url,
        revoke=revoke,
        calls=lambda: len((folder / "calls").read_text().split()),
        policy=lambda more="": policy(toml=f'[servers.crm]\nurl = "{url}"\nca_file = "{provider.ca}"\n{more}'),
    )


def login(crm, where, account="lead", flag="--policy"):
    """Runs `stopgo login` with a browser. Gives the query of the page that it opened, its status and its output."""
    command = [*STOPGO, "login", "crm", flag, where, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stderr.readline()
            assert "open this page" in line, line
            back = crm.provider.authorize(line.split()[-1], account)
            assert httpx2.get(back.replace("state=", "state=x"), trust_env=False).status_code == 400
            httpx2.get(back, trust_env=False)
            output = "".join(process.communicate(timeout=60))
        finally:
            process.kill()
    return dict(parse_qsl(urlsplit(line.split()[-1]).query)), process.returncode, output


def whoami(agent):
    return json.dumps(answer) if "error" in (answer := ask(agent)) else text_of(answer["result"])


def ask(agent):
    return agent.request("tools/call", name="crm__whoami", arguments={})


def age(path):
    """Makes a stored login due for renewal."""
    stored = json.loads(path.read_text())
    stored["tokens"] |= {"renew_at": 0, "expires_at": 0}
    path.write_text(json.dumps(stored))


@pytest.mark.slow
def test_a_login_is_discovered_renewed_once_for_all_processes_and_kept_from_the_agent(crm, state):
    folder = crm.policy()
    refused = stopgo("accept", "--policy", folder)
    assert refused.returncode == 2 and "stopgo login crm" in refused.stderr
    asked, status, output = login(crm, folder)
    assert (status, output) == (0, "Logged in to `crm`.\n")
    assert (asked["resource"], asked["scope"], asked["code_challenge_method"]) == (
        crm.url,
        "orders offline_access",
        "S256",
    )
    [stored] = (state / "logins").glob("*.json")
    assert stored.stat().st_mode & 0o777 == 0o600

    with gateway(folder) as first, gateway(folder, modern=True) as second, ThreadPoolExecutor() as threads:
        assert [whoami(first), whoami(second)] == ["lead [secret]"] * 2
        for _ in range(2):
            age(stored)
            assert list(threads.map(whoami, (first, second, first, second))) == ["lead [secret]"] * 4
        assert crm.provider.grants() == ["authorization_code", "refresh_token", "refresh_token"]

        shown = json.loads(text_of(first.call("crm__read", path=str(stored))))["tokens"]
        assert (shown["access"], shown["refresh"]) == ("[secret]", "[secret]")
        tokens = json.loads(stored.read_text())["tokens"]
        seen = b"".join([*first.lines, *(path.read_bytes() for path in state.glob("ledger.db*"))]).decode("latin-1")
        assert tokens["access"] not in seen + first.stderr and tokens["refresh"] not in seen + first.stderr

        crm.revoke()
        before = crm.calls()
        assert "did not run" in whoami(first) and crm.calls() == before
        assert whoami(first) == "lead [secret]"

        kept = stored.read_text()
        assert stopgo("login", "crm", "--policy", folder, "--logout").stdout == "Logged out of `crm`.\n"
        assert "stopgo login crm" in whoami(first)
        stored.write_text(kept)
        age(stored)
        assert "Its login has ended" in whoami(first)


@pytest.mark.slow
def test_a_registered_client_logs_in_again_for_a_scope_that_the_server_asks_for_later(crm):
    folder = crm.policy(f'oauth = {{ issuer = "{crm.provider.issuer}", client_id = "registered" }}')
    _, status, output = login(crm, folder, account=None)
    assert status == 2 and "access_denied" in output
    assert login(crm, folder)[0]["client_id"] == "registered"
    with gateway(folder) as agent:
        (crm.folder / "step-up").touch()
        assert "refunds" in (refusal := whoami(agent)) and "stopgo login crm" in refusal
        assert set(login(crm, folder)[0]["scope"].split()) == {"orders", "refunds", "offline_access"}
        assert (whoami(agent), crm.calls()) == ("lead [secret]", 1)


@pytest.mark.slow
def test_a_laptop_logs_in_to_a_server_of_the_central_policy(crm, tmp_path, monkeypatch):
    central = tmp_path / "central"
    monkeypatch.setenv("STOPGO_TOKEN", stopgo("token", "laptop", "lead", env={"STOPGO_STATE": central}).stdout.strip())
    machine = crm.policy(MACHINE.format(crm.provider.issuer))
    assert stopgo("accept", "--policy", machine).returncode == 0  # With a lock, the central server needs no login.
    with Node(crm.policy(), central) as node:
        url = f"http://127.0.0.1:{node.port}"
        assert login(crm, url, flag="--server")[1] == 0
        with Agent([*STOPGO, "gateway", "--server", url]).open() as agent:
            assert whoami(agent) == "lead [secret]"


@contextmanager
def listening(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.slow
def test_client_credentials_go_through_a_proxy_and_a_list_is_asked_again_with_a_new_token(crm):
    allowed, tunnels = {urlsplit(url).netloc for url in (crm.url, crm.provider.issuer)}, set()

    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            assert self.path in allowed
            assert self.headers["Proxy-Authorization"] == "Basic " + base64.b64encode(b"user:p@ss").decode()
            tunnels.add(self.path)
            with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                ends = {far: self.connection, self.connection: far}
                while data := (ready := select.select(ends, [], [])[0][0]).recv(65_536):
                    ends[ready].sendall(data)

    with listening(Proxy) as proxy:
        folder = crm.policy(f'proxy = "http://user:p%40ss@{proxy}"' + MACHINE.format(crm.provider.issuer))
        with gateway(folder) as agent:
            assert [whoami(agent), whoami(agent)] == ["gateway [secret]"] * 2
            assert (crm.provider.grants(), tunnels) == (["client_credentials"], allowed)
            crm.revoke()
            assert "crm__whoami" in agent.tools() and crm.provider.grants() == ["client_credentials"] * 2
            assert whoami(agent) == "gateway [secret]"


@pytest.mark.slow
def test_a_token_is_renewed_early_and_an_old_one_serves_only_until_it_expires(crm, monkeypatch):
    own = OAuth("client_credentials", crm.provider.issuer, "gateway", "secret of gateway")
    credentials = oauth.ClientCredentials(Remote("crm", crm.url, {}, Network(crm.provider.folder, "ca.pem", ""), own))
    first, now = credentials.token(), oauth.time.time()
    clock = SimpleNamespace(time=lambda: now + 550, monotonic=oauth.time.monotonic)
    monkeypatch.setattr(oauth, "time", clock)
    second = credentials.token()
    assert second != first
    crm.provider.stop()
    try:
        clock.time = lambda: now + 599
        assert credentials.token() == second
        clock.time = lambda: now + 900
        with pytest.raises(StopgoError, match="cannot be reached"):
            credentials.token()
    finally:
        crm.provider.start()


@pytest.mark.slow
def test_a_token_comes_from_a_file_or_a_command_and_an_unknown_authority_is_refused(crm, policy, tmp_path):
    path = tmp_path / "token"
    for setting in (f'token_file = "{path}"', f'token_command = ["cat", "{path}"]'):
        path.write_text(crm.provider.token_for("support-bot", crm.url) + "\n")
        with gateway(crm.policy(setting)) as agent:
            assert whoami(agent) == "support-bot [secret]"
            crm.revoke()
            path.write_text(crm.provider.token_for("other-bot", crm.url))
            assert agent.tools() and whoami(agent) == "other-bot [secret]"
    refused = stopgo("accept", "--policy", policy(toml=f'[servers.crm]\nurl = "{crm.url}"\ntoken_file = "{path}"'))
    assert refused.returncode == 2 and "set `ca_file`" in refused.stderr


@pytest.fixture
def documents():
    """A server that answers only with JSON documents, by path. `{}` in one is its own origin."""
    served = SimpleNamespace(paths={}, asked=[])

    class Documents(BaseHTTPRequestHandler):
        def do_GET(self):
            served.asked.append(self.path)
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200 if self.path in served.paths else 404)
            self.end_headers()
            self.wfile.write(json.dumps(served.paths.get(self.path)).replace("{}", served.origin).encode())

        do_POST = do_GET

    with listening(Documents) as address:
        served.origin = f"http://{address}"
        served.remote = lambda **own: Remote(
            "crm", f"{served.origin}/a/mcp", {}, Network(Path(), None, ""), OAuth(**own)
        )
        served.paths["/.well-known/oauth-protected-resource"] = {"resource": "{}/a", "authorization_servers": ["{}/t"]}
        served.paths["/t/.well-known/openid-configuration"] = {"issuer": "{}/t", "token_endpoint": "{}/token"}
        yield served


def test_discovery_tries_each_well_known_url_in_the_specifications_order(documents):
    assert discovery.authority_of(documents.remote()).resource == f"{documents.origin}/a"
    assert documents.asked == [
        "/a/mcp",
        "/.well-known/oauth-protected-resource/a/mcp",
        "/.well-known/oauth-protected-resource",
        "/.well-known/oauth-authorization-server/t",
        "/.well-known/openid-configuration/t",
        "/t/.well-known/openid-configuration",
    ]
    with pytest.raises(StopgoError, match="PKCE"):
        log_in(documents.remote(), None, print, 1)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"resource": "https://bank.example.test/a"}, "not its `url`"),
        ({"resource": "{}/a/m"}, "not its `url`"),
        ({"resource": 1}, "cannot be read"),
        ({"authorization_servers": ["{}/other"]}, "Check which is right"),
        ({"issuer": "{}/t/"}, "not exactly"),
        ({"token_endpoint": "ftp://127.0.0.1/token"}, "neither HTTPS"),
    ],
)
def test_a_server_cannot_redirect_the_clients_secret_or_get_a_token_for_another(documents, change, why):
    for document in documents.paths.values():
        document |= {name: value for name, value in change.items() if name in document}
    own = {"grant": "client_credentials", "issuer": f"{documents.origin}/t", "client_id": "a", "client_secret": "b"}
    with pytest.raises(StopgoError, match=why):
        oauth.ClientCredentials(documents.remote(**own)).token()
    assert "/token" not in documents.asked


def test_a_providers_answer_has_a_size_limit(documents):
    own = {"grant": "client_credentials", "issuer": f"{documents.origin}/t", "client_id": "a", "client_secret": "b"}
    documents.paths["/token"] = {"access_token": "small"}
    assert oauth.ClientCredentials(documents.remote(**own)).token().value == "small"
    documents.paths["/token"]["padding"] = "x" * (2 << 20)
    with pytest.raises(StopgoError, match="sent more than"):
        oauth.ClientCredentials(documents.remote(**own)).token()


def test_a_refresh_token_that_the_provider_quotes_is_not_in_the_error(documents, tmp_path):
    documents.paths["/token"] = {"error": "invalid_request", "error_description": "Bad refresh token: hunter2"}
    metadata = discovery.authority_of(documents.remote()).metadata
    file = LoginFile(tmp_path, documents.remote())
    with file.locked():
        file.write(Login(1, metadata, "crm", "client", None, [], Tokens("old", "hunter2", 0, 0)))
    with pytest.raises(StopgoError, match="invalid_request") as raised:
        oauth.StoredLogin(documents.remote(), file).token()
    assert "hunter2" not in str(raised.value)


def test_a_bad_token_or_login_is_named_and_not_shown(tmp_path, documents):
    (tmp_path / "two").write_text("first-line\nsecond-line")
    file = LoginFile(tmp_path, documents.remote())
    with file.locked():
        next((tmp_path / "logins").iterdir()).with_suffix(".json").write_text('{"format": 2}')
    for credentials, why in (
        (TokenFile(tmp_path / "none"), "cannot be read"),
        (TokenFile(tmp_path / "two"), "must give one token"),
        (TokenCommand(["/bin/sh", "-c", "echo first-line; exit 3"], 1, tmp_path, {}), "exited with 3"),
        (TokenCommand([str(tmp_path / "none")], 1, tmp_path, {}), "did not start"),
        (oauth.StoredLogin(documents.remote(), file), "Upgrade stopgo"),
    ):
        with pytest.raises(StopgoError, match=why) as raised:
            credentials.token()
        assert "first-line" not in str(raised.value) and str(tmp_path) not in str(raised.value)


@pytest.mark.parametrize(
    ("toml", "why"),
    [
        ('oauth = { client_id = "a" }', "give the `issuer`"),
        ('oauth = { client_id = "https://a.example.test/c", client_secret = "b" }', "give the `issuer`"),
        ('oauth = { grant = "client_credentials" }', "give both"),
        ('token_file = "a"\nheaders = { authorization = "b" }', "only one of"),
    ],
)
def test_credentials_that_are_incomplete_or_doubled_do_not_load(policy, toml, why):
    with pytest.raises(StopgoError, match=why):
        Gate(policy(toml=f'[servers.crm]\nurl = "https://crm.example.test/mcp"\n{toml}'))


def test_only_the_latest_tokens_are_kept_for_scrubbing():
    secrets = Secrets()
    secrets.notice({"KEY": "fixed-secret"})
    for number in range(MAX_TOKENS):
        secrets.notice_tokens("crm", (f"access-{number:03}", "refresh-token"))
    assert secrets.scrub("access-000 access-001 refresh-token fixed-secret") == "access-000" + " [secret]" * 3


@settings(derandomize=True, max_examples=100)
@given(st.dictionaries(st.text("abc_", min_size=1, max_size=4), ODD, max_size=4), ODD)
def test_a_challenge_reads_back_among_other_schemes(parameters, junk):
    escaped = {name: value.replace("\\", "\\\\").replace('"', '\\"') for name, value in parameters.items()}
    listed = ", ".join(f'{name.upper()} = "{value}"' for name, value in escaped.items())
    assert bearer_challenge(f'Basic scope="Bearer a=b", Bearer {listed}, DPoP scope=other') == parameters
    assert all(isinstance(value, str) for value in bearer_challenge(f"Bearer {junk}").values())
