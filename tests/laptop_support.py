"""Servers for laptops, and a load balancer in front of them that can fail. benchmarks/laptops.py uses them too."""

import http.client
import itertools
import os
import subprocess
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import STOPGO, forbid

CEILING = 100
CEILING_RULE = forbid("ceiling", "Pay", f"context.total > {CEILING}")
PAY = """
@action
class Pay:
    account: str
    amount: int
    total: int = running_total("amount", by="account")

@route("pay")
def pay(account, amount) -> Pay:
    return Pay(account, amount)
"""
FINANCE = """
[reviewers.finance]
members = ["dana"]
[review]
wait = 0
"""


class Node:
    """One `stopgo serve`, which can be killed and started again."""

    def __init__(self, policy, state, env=None, stderr=None, flags=()):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("STOPGO_")}
        self._env = {**inherited, "STOPGO_STATE": str(state), **(env or {})}
        self._policy = policy
        self._stderr = stderr
        self._flags = flags
        self.port = None

    def start(self):
        command = [*STOPGO, "serve", "--policy", str(self._policy), "--port", "0", *self._flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=self._stderr, text=True, env=self._env)
        self.port = int(self.process.stdout.readline().rpartition(":")[2])
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()


class Front(ThreadingHTTPServer):
    """Passes each request to the next node. `change` may replace an answer, or lose it by returning None."""

    request_queue_size = 256

    def __init__(self, *nodes, tls=None):
        super().__init__(("127.0.0.1", 0), _Relay)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.nodes = list(nodes)
        self.is_down = False
        self.change = lambda path, answer: answer
        self.paths = []
        self.crashes = 0
        """Answers with the status 500, which a laptop's second try could hide."""
        self.turns = itertools.count()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    def do_POST(self):
        front = self.server
        with suppress(OSError, http.client.HTTPException):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if front.is_down:
                return
            front.paths.append(self.path)
            node = front.nodes[next(front.turns) % len(front.nodes)]
            with closing(http.client.HTTPConnection("127.0.0.1", node.port, timeout=60)) as connection:
                connection.request("POST", self.path, body, dict(self.headers))
                response = connection.getresponse()
                front.crashes += response.status == 500
                answer = front.change(self.path, (response.status, response.getheaders(), response.read()))
            if answer:
                self._send(*answer)

    def _send(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, str(len(body)) if name.lower() == "content-length" else value)
        self.end_headers()
        self.wfile.write(body)
