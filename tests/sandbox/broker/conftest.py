"""A broker in front of a real gate, and a server on 127.0.0.1 for it to reach."""

import http.client
import socket
import tempfile
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from stopgo.gate.engine import Engine
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import RunContext
from stopgo.hosts.confined.egress import broker_for
from stopgo.ledger.store import Ledger
from stopgo.policy.source import read_source

API = """
[broker.routes.api]
url = "http://127.0.0.1:PORT/base"
methods = ["GET", "HEAD", "POST"]
paths = ["/v1"]
headers = { X-Api-Key = "${API_KEY}" }
env = { API_URL = "{broker}/api", API_KEY = "placeholder" }
private = true
"""


@pytest.fixture(autouse=True)
def only_our_listeners(monkeypatch):
    """If a check in the broker fails, the test fails, and still nothing is looked up or sent elsewhere."""
    connect, strays = socket.socket.connect, []

    def guarded(sock, address):
        if sock.family != socket.AF_UNIX and address[0] != "127.0.0.1":
            strays.append(address)
            raise OSError("not a listener of this test")
        connect(sock, address)

    def resolve(host, port, **options):
        if host not in ("127.0.0.1", "localhost"):
            strays.append(host)
            raise OSError("not a name of this test")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port))]

    monkeypatch.setattr(socket.socket, "connect", guarded)
    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    yield
    assert not strays


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("API_KEY", "sk-made/up+0123456789")
    return b"sk-made/up+0123456789"


class Handler(BaseHTTPRequestHandler):
    """Records each request, and sends whatever the server's `reply` gives for it."""

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append(self)
        with suppress(OSError):
            for piece in self.server.reply(self):
                self.wfile.write(piece)

    do_POST = do_PUT = do_HEAD = do_GET


@pytest.fixture
def upstream():
    """`reply` takes a request and gives raw bytes, piece by piece. `seen` lists the requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.port = [], server.server_address[1]
        server.reply = lambda request: [b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Inside:
    """A client of the broker's socket, which is all that a confined command has."""

    def __init__(self, engine, stack, folder):
        self.engine, self.stop = engine, stack.close
        self.path, self.env = stack.enter_context(broker_for(engine, RunContext("run", "agent"), folder))

    def connect(self):
        sock = socket.socket(socket.AF_UNIX)
        sock.settimeout(10)
        sock.connect(str(self.path))
        return sock

    def open(self, method, target, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", 3128)
        connection.sock = self.connect()
        connection.request(method, target, body, headers or {})
        return connection.getresponse()

    def ask(self, *args, **kwargs):
        with self.open(*args, **kwargs) as reply:
            return reply.status, reply.read().decode()

    def raw(self, data):
        with self.connect() as sock, sock.makefile("rb") as stream:
            sock.sendall(data)
            return stream.read()

    def calls(self):
        """Stops the broker first, so that every outcome is in."""
        self.stop()
        return list(self.engine.ledger.calls.find(run="run"))


@pytest.fixture
def broker(policy, upstream, key):
    """`broker(rules, toml)` starts one. PORT in the settings is that of `upstream`."""
    with ExitStack() as outer:

        def start(rules="", toml=API, **options):
            ledger = Ledger.open(None)
            source = read_source(policy(rules, toml=toml.replace("PORT", str(upstream.port)), **options))
            engine = Engine(LivePolicy(source, ledger), ledger)
            outer.callback(engine.close)
            engine.start("run", "agent", None)
            folder = Path(outer.enter_context(tempfile.TemporaryDirectory()))  # short enough for a socket
            return Inside(engine, outer.enter_context(ExitStack()), folder)

        start.api = API
        yield start
