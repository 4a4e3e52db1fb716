"""A real OPA server on loopback, and a mock that gives whatever answer a test sets."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support import conda_program


def table(url, protocol="opa", more=""):
    return f'[authorizers.company]\nprotocol = "{protocol}"\nurl = "{url}"\ntimeout = 30\n{more}\n'


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def opa(folder, *flags):
    """Serves the Rego files in the folder, and yields its port."""
    program = conda_program("opa") or pytest.skip("needs opa, which .ci/install takes from conda-forge")
    port = free_port()
    command = [program, "run", "--server", "--skip-version-check", "--log-level=error", f"--addr=127.0.0.1:{port}"]
    with subprocess.Popen([*command, *flags, str(folder)]) as process:
        try:
            while True:
                assert process.poll() is None, "OPA did not start"
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


class MockAuthorizer(ThreadingHTTPServer):
    """`answer` takes the request's JSON, and gives a body, or a status and a body."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/decision"
        self.asked = []
        self.answer = lambda asked: {"result": True}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append(asked)
        answer = self.server.answer(asked)
        status, body = answer if isinstance(answer, tuple) else (200, answer)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(OSError):
            self.send_response_only(status)
            self.send_header("Location", self.server.url)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
