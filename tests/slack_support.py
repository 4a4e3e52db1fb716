"""A mock of Slack on loopback, after its documentation: an incoming webhook, Block Kit's limits, and signed clicks."""

import hashlib
import hmac
import http.client
import json
import queue
import secrets
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

SECRET = "signing-secret-of-the-mock"
TEAM = "T0COMPANY"


def is_valid(message):
    def fits(block):
        if block["type"] == "section":
            return 0 < len(block["text"]["text"]) <= 3000
        buttons = block["elements"]
        return len({each["action_id"] for each in buttons}) == len(buttons) <= 25 and all(
            each["text"]["type"] == "plain_text" and len(each["text"]["text"]) <= 75 and len(each["value"]) <= 2000
            for each in buttons
        )

    return bool(message["text"]) and len(message["blocks"]) <= 50 and all(map(fits, message["blocks"]))


def text_of(message):
    return "\n".join(block["text"]["text"] for block in message["blocks"] if block["type"] == "section")


def buttons_of(message):
    return {each["text"]["text"]: each for block in message["blocks"] for each in block.get("elements", ())}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        is_taken = self.headers["Content-Type"] == "application/json" and is_valid(message)
        if is_taken:
            self.server.inboxes[self.path].put(message)
        self.send_response(200 if is_taken else 400)
        self.end_headers()
        self.wfile.write(b"ok" if is_taken else b"invalid_blocks")

    def log_message(self, *_):
        pass


class Slack(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.webhook = f"{self.url}/services/channel"
        self.inboxes = {"/services/channel": queue.Queue()}
        self.request_url = None
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def message_about(self, ticket):
        while ticket not in (message := self.inboxes["/services/channel"].get(timeout=30))["text"]:
            pass
        return message

    def payload(self, message, label, user, team=TEAM):
        path = f"/actions/{secrets.token_hex(8)}"
        self.inboxes[path] = queue.Queue()
        return {
            "type": "block_actions",
            "team": {"id": TEAM, "domain": "company"},
            "user": {"id": user, "username": "finance-lead", "team_id": team},
            "api_app_id": "A0STOPGO",
            "container": {"type": "message", "message_ts": "1.000100", "channel_id": "C0REVIEW", "is_ephemeral": False},
            "channel": {"id": "C0REVIEW", "name": "review"},
            "message": {"type": "message", "ts": "1.000100", **message},
            "response_url": self.url + path,
            "actions": [{**buttons_of(message)[label], "block_id": "b1", "action_ts": f"{time.time():.6f}"}],
        }

    def send(self, payload, *, secret=SECRET, age=0, tamper=lambda body: body):
        """Posts a payload to the app's Request URL, and returns the status."""
        body = urlencode({"payload": json.dumps(payload)})
        timestamp = str(int(time.time() - age))
        signature = hmac.new(secret.encode(), f"v0:{timestamp}:{body}".encode(), hashlib.sha256).hexdigest()
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "X-Slack-Request-Timestamp": timestamp,
            "X-Slack-Signature": f"v0={signature}",
        }
        host, _, path = self.request_url.removeprefix("http://").partition("/")
        with closing(http.client.HTTPConnection(host, timeout=30)) as connection:
            connection.request("POST", f"/{path}", tamper(body), headers)
            return connection.getresponse().status

    def click(self, message, label, user, team=TEAM):
        """Clicks a button, and returns a function that waits for the app's next response."""
        payload = self.payload(message, label, user, team)
        assert self.send(payload) == 200
        return lambda: self.inboxes[payload["response_url"].removeprefix(self.url)].get(timeout=30)
