"""Tunnels, and which addresses are dialled. Only listeners on 127.0.0.1 are ever reached."""

import tempfile
from contextlib import closing
from pathlib import Path
from socket import AF_UNIX, socket

import pytest

from stopgo.sandbox.broker.dial import dial, is_allowed
from stopgo.sandbox.broker.grants import Grants, Limits, Passage, RequestRefused, Tunnel
from stopgo.sandbox.broker.plan import Plan
from stopgo.sandbox.broker.server import Broker
from stopgo.sandbox.broker.targets import Address
from stopgo.sandbox.broker.wire import Sockets
from support import forbid

TUNNEL = '[[broker.tunnels]]\nhosts = ["LocalHost"]\nports = [PORT]\n'
PRIVATE = TUNNEL + "private = true\n"


def connect(port, host="localhost"):
    return f"CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n\r\n".encode()


def test_a_tunnel_carries_bytes_and_is_recorded(broker, upstream):
    inside = broker(toml=PRIVATE)
    reply = inside.raw(connect(upstream.port, "LOCALHOST.") + b"GET /x HTTP/1.0\r\n\r\n")
    assert reply.startswith(b"HTTP/1.1 200") and reply.endswith(b"ok")
    assert inside.ask("GET", f"http://localhost:{upstream.port}/plain") == (200, "ok")
    call, _ = inside.calls()
    fetch = call.actions[1]
    assert (fetch.facts["host"], fetch.facts["port"]) == ("localhost", upstream.port)
    assert set(fetch.unknown) == {"scheme", "method", "path"}
    assert inside.engine.ledger.calls.result_of(call).value == {"sent": 19, "received": 40}


def test_a_rule_on_paths_stops_a_tunnel_to_its_host_only(broker, upstream):
    rule = forbid("no-admin", "Fetch", 'context.host == "localhost" && context.path like "/admin*"')
    inside = broker(rule, PRIVATE.replace('"LocalHost"', '"localhost", "127.0.0.1"'))
    assert b"Rule: no-admin" in inside.raw(connect(upstream.port))
    assert inside.raw(connect(upstream.port, "127.0.0.1") + b"GET / HTTP/1.0\r\n\r\n").endswith(b"ok")


def test_a_private_address_needs_its_grant(broker, upstream):
    inside = broker(toml=TUNNEL)
    reply = inside.raw(connect(upstream.port) + b"GET / HTTP/1.0\r\n\r\n")
    assert reply.startswith(b"HTTP/1.1 403") and b"private = true" in reply
    assert [call.state for call in inside.calls()] == ["failure"]
    assert not upstream.seen


def test_an_idle_tunnel_is_closed(broker, upstream):
    inside = broker(toml="[broker]\nidle_timeout = 0.1\n" + PRIVATE)
    inside.raw(connect(upstream.port))
    assert [call.state for call in inside.calls()] == ["unknown"]


def test_stopping_cuts_open_tunnels(broker, upstream):
    inside = broker(toml=PRIVATE)
    with inside.connect() as sock:
        sock.sendall(connect(upstream.port))
        assert sock.recv(100).startswith(b"HTTP/1.1 200")
        assert inside.calls()[0].outcome_record is not None
        assert sock.recv(100) == b""


def test_a_name_is_resolved_once_and_only_after_a_permit(upstream):
    steps = []

    def decide(facts, parse_error):
        steps.append(("judge", facts.get("host")))
        if parse_error or facts["host"] == "denied.example.test":
            raise RequestRefused("no")
        return Passage(None, lambda result, outcome: None)

    def resolve(host, port):
        steps.append(("resolve", host))
        return ["127.0.0.1"]

    grants = Grants(tunnels=(Tunnel("*.example.test", (upstream.port,), True),), limits=Limits(head_seconds=0.3))
    hosts = ["denied.example.test", "badexample.test", "a.example.test"]
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "s"), grants, decide, resolve):
        for request in [*(connect(upstream.port, host) + b"GET / HTTP/1.0\r\n\r\n" for host in hosts), b"GET /slow"]:
            with socket(AF_UNIX) as sock, sock.makefile("rb") as stream:
                sock.connect(f"{folder}/s")
                sock.sendall(request)
                stream.read()
    assert steps == [*(("judge", host) for host in hosts), ("resolve", hosts[-1]), ("judge", None)]
    assert len(upstream.seen) == 1


def test_one_private_answer_among_several_refuses_the_name(upstream, monkeypatch):
    monkeypatch.setattr("stopgo.sandbox.broker.dial._is_public", lambda address: str(address) == "127.0.0.1")
    plan = Plan("CONNECT", Address("", "name.test", upstream.port))
    with closing(Sockets()) as sockets, pytest.raises(RequestRefused):
        dial(plan, lambda host, port: ["127.0.0.1", "::ffff:127.0.0.1"], sockets, Grants())


def test_which_addresses_count_as_public():
    """Text only: nothing is dialled."""
    private = "127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 192.0.0.8 ::1 fd00::1 ::ffff:10.0.0.1 ::a00:1"
    for address in [*private.split(), "64:ff9b::a00:1", "2002:a00:1::", "2001::1", "::ffff:1.2.3.4"]:
        assert not is_allowed(address, "name.test", private=False), address
        assert is_allowed(address, "name.test", private=True), address
    for address in ("169.254.1.1", "::ffff:169.254.1.1", "fe80::1", "224.0.0.1", "ff0e::1", "0.0.0.0", "::"):
        assert not is_allowed(address, "name.test", private=True), address
    assert is_allowed("169.254.1.1", "169.254.1.1", private=True)
    assert all(is_allowed(address, "name.test", private=False) for address in ("1.2.3.4", "2a00::1"))
