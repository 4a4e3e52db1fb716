"""Notifications, against a receiver on loopback."""

import base64
import hashlib
import hmac
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from mcp_support import until
from review_support import FINANCE, review_queue, state_of
from stopgo.review.notifier import Notifier

KEY = b"a key for tests"


@pytest.fixture
def receiver(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        """Records each notification, and answers with the next of the server's `statuses`."""

        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            server.received.append((self.path, self.headers, body))
            self.send_response(server.statuses.pop(0) if server.statuses else 204)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.received, server.statuses = [], []
    monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/hook")
    monkeypatch.setenv("HOOK_SECRET", "whsec_" + base64.b64encode(KEY).decode())
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield server
    server.shutdown()


WEBHOOK = '[notify.ops]\nurl = "${HOOK}"\nsecret = "${HOOK_SECRET}"\n'


@pytest.fixture
def by_hand(monkeypatch):
    """No thread delivers, so that a test says when."""
    monkeypatch.setattr(Notifier, "wake", lambda self: None)
    return lambda bank: bank.gate._engine.notifier.deliver()


def test_a_signed_webhook_links_to_the_ticket_and_holds_no_argument(bank, receiver):
    bank = bank(FINANCE + WEBHOOK, review='wait = 0\nconsole_url = "https://stopgo.example.test"')
    ticket = bank.pay(account="NO9386011117947").ticket
    ((_, headers, body),) = until(lambda: receiver.received)
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    assert headers["webhook-signature"] == "v1," + base64.b64encode(hmac.digest(KEY, signed, hashlib.sha256)).decode()
    assert json.loads(body)["data"]["url"] == f"https://stopgo.example.test/tickets/{ticket}"
    assert b"NO93" not in body and b"Acme" not in body
    bank.gate.close()


def test_failures_are_retried_with_pauses_and_lose_no_ticket(bank, receiver, later, by_hand, caplog):
    bank, receiver.statuses = bank(FINANCE + WEBHOOK), [500, 302]
    ticket, counts = bank.pay().ticket, []
    for pause in (0, 0, 1, 4, 1, 3600):
        later(pause)
        by_hand(bank)
        counts.append(len(receiver.received))
    assert counts == [1, 1, 2, 2, 3, 3]
    assert {(path, headers["webhook-id"]) for path, headers, _ in receiver.received} == {("/hook", ticket)}
    assert state_of(ticket) == "pending" and "HTTP 500" in caplog.text and "/hook" not in caplog.text


def test_what_one_process_could_not_send_another_does(bank, receiver, later, by_hand, monkeypatch):
    first = bank(FINANCE + WEBHOOK)
    with monkeypatch.context() as without:
        without.delenv("HOOK_SECRET")
        first.pay()
        by_hand(first)
    assert receiver.received == []
    later(1)
    by_hand(bank(FINANCE + WEBHOOK))
    assert len(receiver.received) == 1


def test_slack_hears_only_its_groups_and_only_tickets_within_the_budget(bank, receiver, by_hand):
    slack = '[notify.{}]\nurl = "${{HOOK}}"\nformat = "slack"\ngroups = ["{}"]\n'
    bank = bank(FINANCE + "budget = 1\n" + slack.format("money", "finance") + slack.format("rest", "default"))
    bank.pay(200)
    top = bank.pay(900, principal="<!channel>").ticket
    by_hand(bank)
    ((_, _, body),) = receiver.received
    assert f"<http://127.0.0.1:8470/tickets/{top}|" in json.loads(body)["text"] and b"<!channel>" not in body
    assert len(review_queue().queue()) == 2
