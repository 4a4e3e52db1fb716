"""Named routes: what is judged, what is sent, and what comes back."""

import base64
import gzip
import hashlib
import http.client
import json
import shutil
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stopgo.core.errors import StopgoError
from stopgo.review.queue import ReviewQueue
from support import forbid

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
HOST = b" HTTP/1.1\r\nHost: 127.0.0.1:3128\r\n"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def test_no_grant_means_no_socket(broker):
    inside = broker(toml="")
    assert (inside.path, inside.env) == (None, {})


def test_the_credential_is_added_outside_and_the_call_is_recorded(broker, upstream, key, state):
    inside = broker()
    assert inside.env == {"API_URL": "{broker}/api", "API_KEY": "placeholder"}
    assert inside.path.stat().st_mode & 0o777 == 0o600
    own = ["x-api-key", "X_Api_Key", "Authorization", "Cookie", "Private-Token", "X-HTTP-Method-Override", "Range", "A"]
    headers = {**dict.fromkeys(own, "mine"), "Connection": "a", "Accept-Encoding": "gzip", "Api-Version": "2"}
    assert inside.ask("POST", "/api/v1/%61%20b?x=1", iter([b"he", b"llo"]), headers) == (200, "ok")
    [sent] = upstream.seen
    assert (sent.path, sent.body) == ("/base/v1/a%20b?x=1", b"hello")
    assert dict(sent.headers) == {
        "host": f"127.0.0.1:{upstream.port}",
        "api-version": "2",
        "x-api-key": key.decode(),
        "accept-encoding": "identity",
        "content-length": "5",
        "connection": "close",
    }
    [call] = inside.calls()
    assert (call.state, call.arguments["body_sha256"]) == ("success", hashlib.sha256(b"hello").hexdigest())
    fetch = call.actions[1]
    assert (fetch.name, fetch.facts["method"], fetch.facts["path"]) == ("Fetch", "POST", "/base/v1/a b")
    assert not any(key in file.read_bytes() for file in state.rglob("*") if file.is_file())
    assert not inside.path.exists()


def test_a_client_may_reach_a_route_through_the_proxy_variables(broker):
    assert broker().ask("GET", "http://127.0.0.1:3128/api/v1") == (200, "ok")


def test_what_is_not_granted_is_denied_despite_the_baseline(broker, upstream):
    inside = broker()
    asked = [("GET", "/apo/v1"), ("PUT", "/api/v1"), ("GET", "/api/v1-admin"), ("GET", "/api"), ("GET", "/")]
    asked += [("GET", f"http://127.0.0.1:{upstream.port}/base/v1"), ("CONNECT", f"127.0.0.1:{upstream.port}")]
    for method, target in asked:
        status, text = inside.ask(method, target)
        assert status == 403 and "Rule: stopgo:not-granted" in text, target
    assert [(call.decision.rules, call.actions[1].name) for call in inside.calls()] == [
        (["stopgo:not-granted"], "Fetch")
    ] * len(asked)
    assert not upstream.seen


def test_a_rule_denies_every_spelling_of_a_path(broker, upstream):
    inside = broker(forbid("no-admin", "Fetch", 'context.path like "/base/v1/admin*"'))
    for path in ("admin", "%61dmin"):
        status, text = inside.ask("GET", f"/api/v1/{path}")
        assert status == 403 and "Rule: no-admin" in text
    for path in ("x/../admin", "x/%2e%2E/admin", "/admin", "./admin", "x%2f..%2fadmin", "%2561dmin", "x/..;/admin"):
        status, text = inside.ask("GET", f"/api/v1/{path}")
        assert status == 403 and "stopgo:bad-input" in text, path
    assert not upstream.seen


def test_an_encoded_slash_needs_its_setting_and_never_climbs(broker, upstream):
    inside = broker(toml=broker.api + "encoded_slash = true")
    assert inside.ask("GET", "/api/v1/@scope%2fname")[0] == 200
    assert inside.ask("GET", "/api/v1/..%2fadmin")[0] == 403
    assert [request.path for request in upstream.seen] == ["/base/v1/@scope%2Fname"]


def test_requests_that_can_be_read_two_ways_are_denied_and_recorded(broker, upstream):
    inside = broker(toml="[broker]\nrequest_mb = 1\n" + broker.api)
    requests = [
        b"POST /api/v1" + HOST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        b"POST /api/v1" + HOST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"POST /api/v1" + HOST + b"Content-Length: 2000000\r\n\r\n",
        b"POST /api/v1" + HOST + b"Transfer-Encoding: chunked\r\n\r\n" + chunk(bytes(1_100_000)),
        b"GET /api/v1" + HOST + b"Content-Length: 2\r\n\r\nab",
        b"GET /api/v1" + HOST + b"Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        b"GET /api/v1" + HOST + b"Host: other.test\r\n\r\n",
        b"GET /api/v1 HTTP/1.1\r\nHost: other.test\r\n\r\n",
        b"GET /api/v1#x" + HOST + b"\r\n",
        b"GET /api/v1\\x" + HOST + b"\r\n",
        b"get /api/v1" + HOST + b"\r\n",
        b"GET http://me@127.0.0.1:3128/api/v1" + HOST + b"\r\n",
        b"GET http://other.test/api/v1" + HOST + b"\r\n",
        b"CONNECT 0x7f.1:443 HTTP/1.0\r\n\r\n",
        b"\x16\x03\x01 not HTTP\r\n\r\n",
    ]
    for request in requests:
        assert inside.raw(request).startswith(b"HTTP/1.1 403"), request[:80]
    assert [call.decision.rules for call in inside.calls()] == [["stopgo:bad-input"]] * len(requests)
    assert not upstream.seen


def test_a_second_request_does_not_ride_on_the_first(broker, upstream):
    reply = broker().raw(b"GET /api/v1" + HOST + b"\r\nGET /base/admin" + HOST + b"\r\n")
    assert reply.count(b"HTTP/1.1") == len(upstream.seen) == 1


def test_an_approval_is_for_one_body(broker, upstream):
    inside = broker(forbid("ask", "Fetch", 'context.method == "POST"', "@defer"))
    status, text = inside.ask("POST", "/api/v1", b"shown")
    assert status == 403 and "stopgo: defer" in text
    ReviewQueue(inside.engine.ledger).approve(text.split("Ticket: ")[1].split()[0], "dana")
    assert inside.ask("POST", "/api/v1", b"other")[0] == 403
    assert inside.ask("POST", "/api/v1", b"shown")[0] == 200
    assert [request.body for request in upstream.seen] == [b"shown"]


def test_an_echoed_credential_is_masked(broker, upstream, key):
    escaped = json.dumps(key.decode()).replace("/", "\\/").encode()
    body = b"<%s> %s %s" % (key, escaped, base64.b64encode(b"u:" + key))
    head = b"HTTP/1.1 200 %s\r\nX-Echo: %s\r\nSet-Cookie: s=1\r\nTransfer-Encoding: chunked\r\n\r\n" % (key, key)
    upstream.reply = lambda request: [head, *(chunk(bytes([byte])) for byte in body), b"0\r\nX-Late: %s\r\n\r\n" % key]
    inside = broker()
    raw = inside.raw(b"GET /api/v1" + HOST + b"\r\n")
    assert key not in raw and b"cookie" not in raw.lower()
    text = inside.ask("GET", "/api/v1")[1]
    assert text.startswith(f"<{'*' * len(key)}>") and "0123" not in text and text.count("*") > 3 * len(key)


def test_a_reply_that_cannot_be_scrubbed_is_withheld(broker, upstream, key):
    inside = broker()
    for reply in (OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(key), b"bad " + key + b"\r\n\r\n", b""):
        upstream.reply = lambda request, reply=reply: [reply]
        status, text = inside.ask("GET", "/api/v1")
        assert status == 502 and key.decode() not in text
    assert {call.state for call in inside.calls()} == {"unknown"}


def test_a_mirror_is_read_only_and_may_compress(broker, upstream):
    upstream.reply = lambda request: [OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"index")]
    inside = broker(toml='[broker.routes.mirror]\nurl = "http://127.0.0.1:PORT"\nprivate = true')
    with inside.open("GET", "/mirror/simple/") as reply:
        assert gzip.decompress(reply.read()) == b"index"
    assert inside.ask("PUT", "/mirror/upload", b"package")[0] == 403


def test_an_event_arrives_before_the_next_is_sent(broker, upstream):
    heard = threading.Event()

    def events(request):
        yield CHUNKED + chunk(b"data: sk-\n\n")
        yield chunk(b"data: %d\n\n" % heard.wait(5)) + chunk(b"")

    upstream.reply = events
    with broker().open("GET", "/api/v1") as reply:
        assert reply.readline() == b"data: sk-\n"
        heard.set()
        assert reply.read() == b"\ndata: 1\n\n"


def test_a_redirect_is_handed_back(broker, upstream):
    inside = broker()
    for location, shown in (("/base/v2", "/api/v2"), ("http://other.test/x", "http://other.test/x")):
        upstream.reply = lambda request, to=location: [f"HTTP/1.1 302 Found\r\nLocation: {to}\r\n\r\n".encode()]
        with inside.open("GET", "/api/v1") as reply:
            assert (reply.status, reply.headers["Location"]) == (302, shown)
    assert len(upstream.seen) == 2


@pytest.mark.slow
def test_limits_end_a_reply_visibly(broker, upstream):
    inside = broker(toml="[broker]\nreply_mb = 1\nidle_timeout = 0.5\n" + broker.api)
    upstream.reply = lambda request: [CHUNKED, chunk(bytes(1_100_000)), chunk(b"")]
    with pytest.raises(http.client.IncompleteRead):
        inside.ask("GET", "/api/v1")
    upstream.reply = lambda request: time.sleep(1) or []
    assert inside.ask("GET", "/api/v1")[0] == 504
    assert [call.state for call in inside.calls()] == ["unknown", "unknown"]


def test_requests_over_the_connection_limit_wait(broker):
    inside = broker(toml="[broker]\nconnections = 2\n" + broker.api)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: inside.ask("GET", "/api/v1"), range(16))) == {(200, "ok")}


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_servers_certificate_and_name_are_verified(broker, upstream, tmp_path):
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = ["openssl", *make.split(), "-addext", "subjectAltName=DNS:localhost"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    accept = upstream.get_request
    upstream.get_request = lambda: (context.wrap_socket(accept()[0], server_side=True), ("127.0.0.1", 0))
    route = '[broker.routes.{}]\nurl = "https://{}:PORT"\nprivate = true\n'
    trust = 'ca_file = "../cert.pem"\n'
    routes = [route.format("good", "localhost"), trust, route.format("misnamed", "127.0.0.1"), trust]
    inside = broker(toml="".join(routes) + route.format("untrusted", "localhost"))
    assert inside.ask("GET", "/good") == (200, "ok")
    for name in ("misnamed", "untrusted"):
        status, text = inside.ask("GET", f"/{name}")
        assert status == 502 and "certificate" in text
    assert [call.state for call in inside.calls()] == ["success", "failure", "failure"]


@pytest.mark.parametrize(
    ("value", "said"), [("", "needs the env"), ("short", "too short"), ("long\nenough", "line end")]
)
def test_a_bad_credential_stops_the_start(broker, monkeypatch, value, said):
    monkeypatch.setenv("API_KEY", value)
    with pytest.raises(StopgoError, match=said):
        broker()
