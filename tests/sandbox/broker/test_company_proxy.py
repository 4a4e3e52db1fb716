"""The broker behind a company's proxy, which is a server of the test's own."""

import base64
import shutil
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from stopgo.core.errors import StopgoError
from support import stopgo

LOGIN = "Basic " + base64.b64encode(b"me:made up@password").decode()
PROXY = '[broker.proxy]\nurl = "${COMPANY_PROXY}"\n'
ROUTE = '[broker.routes.api]\nurl = "https://localhost:PORT"\nprivate = true\n'
CLIENT = """
import os, sys, urllib.request
del os.environ["no_proxy"], os.environ["NO_PROXY"]
print(urllib.request.urlopen(sys.argv[1]).read().decode(), os.environ, open(os.environ["SSL_CERT_FILE"]).read())
urllib.request.urlopen(sys.argv[2])
"""
pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")


class Opener(BaseHTTPRequestHandler):
    """Ends TLS under the company's certificate, and answers the request inside itself."""

    def do_CONNECT(self):
        self.server.seen.append(self.path)
        if self.headers["Proxy-Authorization"] != LOGIN:
            self.wfile.write(b"HTTP/1.1 407 No\r\n\r\n")
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner, inner.makefile("rb") as stream:
            self.server.inner += iter(stream.readline, b"\r\n")
            inner.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\nproxied")


@pytest.fixture
def company(tmp_path, monkeypatch):
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test"
    command = ["openssl", *make.split(), "-addext", "subjectAltName=DNS:localhost,DNS:inner.test"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "ca.pem").write_text((tmp_path / "key.pem").read_text() + (tmp_path / "cert.pem").read_text())
    with ThreadingHTTPServer(("127.0.0.1", 0), Opener) as server:
        server.seen, server.inner, server.tls = [], [], ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        server.tls.load_cert_chain(tmp_path / "ca.pem")
        server.handle_error = lambda *_: None
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        monkeypatch.setenv("COMPANY_PROXY", server.url.replace("//", "//me:made%20up%40password@"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_route_goes_through_the_proxy_and_trusts_its_authority(broker, company, upstream):
    assert broker(toml=f'{ROUTE}{PROXY}ca_file = "../ca.pem"').ask("GET", "/api/a") == (200, "proxied")
    assert company.seen == [f"localhost:{upstream.port}"] and not upstream.seen
    assert company.inner[0] == b"GET /a HTTP/1.1\r\n" and LOGIN.encode() not in b"".join(company.inner)


def test_a_failure_at_the_proxy_is_named(broker, company, monkeypatch):
    assert "certificate is not trusted" in broker(toml=ROUTE + PROXY).ask("GET", "/api")[1]
    monkeypatch.setenv("COMPANY_PROXY", company.url)
    with broker(toml=ROUTE + PROXY).open("GET", "/api") as reply:
        assert reply.status == 502 and "wants another login" in reply.reason


def test_a_bypassed_host_is_reached_directly(broker, company):
    assert broker(toml=f'{broker.api}{PROXY}bypass = ["127.0.0.1"]').ask("GET", "/api/v1") == (200, "ok")
    assert not company.seen


def test_the_proxy_opens_no_way_to_a_private_host(broker, company, monkeypatch):
    known = socket.getaddrinfo

    def resolve(host, port, **options):
        if host.endswith(".test"):
            raise socket.gaierror("only the proxy knows this name")
        return known(host, port, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    routes = '[broker.routes.api]\nurl = "https://inner.test"\n[[broker.tunnels]]\nhosts = ["*"]\n'
    inside = broker(toml=f'{routes}{PROXY}ca_file = "../ca.pem"')
    for host in ("localhost", "a.test"):
        assert inside.ask("CONNECT", f"{host}:443", headers={"Host": host})[0] == 403
    assert inside.ask("GET", "/api") == (200, "proxied") and company.seen == ["inner.test:443"]


@pytest.mark.parametrize(
    ("toml", "value", "said"),
    [
        (PROXY, "", "needs the environment variable"),
        (PROXY, "socks5://me:hidden@localhost:1", "must be http://"),
        (f'{PROXY}ca_file = "stopgo.toml"', "http://localhost:1", "PEM"),
        ('[broker.proxy]\nurl = "http://me:x@localhost:1"', "", "from a variable"),
    ],
)
def test_a_bad_setting_stops_the_start(broker, monkeypatch, toml, value, said):
    monkeypatch.setenv("COMPANY_PROXY", value)
    with pytest.raises(StopgoError, match=said) as raised:
        broker(toml=ROUTE + toml)
    assert "hidden" not in str(raised.value)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_program_in_a_tunnel_trusts_the_authority_and_gets_no_secret(company, policy, upstream, tmp_path):
    tunnel = f'[[broker.tunnels]]\nhosts = ["localhost"]\nports = [{upstream.port}]\nprivate = true\n'
    folder = policy(toml=f'{tunnel}{PROXY}ca_file = "../ca.pem"')
    (tmp_path / "work").mkdir()
    urls = (f"https://localhost:{upstream.port}", company.url.replace("http:", "https:"))
    done = stopgo("run", "--policy", folder, "--", "python", "-c", CLIENT, *urls, cwd=tmp_path / "work")
    assert done.stdout.startswith("proxied"), done.stderr
    assert "PRIVATE KEY" not in done.stdout and "password" not in done.stdout
    # The proxy itself is not granted. The client prints why, and so does `stopgo run` at the end.
    assert "Tunnel connection failed: 403 stopgo: deny" in done.stderr
    assert done.stderr.endswith(f"broker: CONNECT {company.url.removeprefix('http://')}\n")
