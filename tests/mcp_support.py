"""For tests through a real gateway process: a raw client, and a server that does as it is scripted.

shop = Mock(tmp_path / "shop", {"pay": schema(amount="integer")})
with gateway(policy(rules), shop) as agent:
    assert rules_in(agent.call("pay", amount=900)) == ["large"]
assert shop.calls() == []
"""

import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from textwrap import dedent

import warm
from support import STOPGO, can_fork, environment, json_lines, stopgo

MOCK_SERVER = Path(__file__).with_name("mock_server.py")
LEGACY, MODERN = "2025-11-25", "2026-07-28"
PATIENCE = 60


def until(condition):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


class Agent:
    """A line-based MCP client. With `modern`, each request carries that era's envelope."""

    def __init__(self, command, *, env=None, modern=False, capabilities=None, cold=True):
        self.modern, self.capabilities = modern, capabilities or {}
        self.lines = []
        """Every line that it has received, as bytes."""
        self.inbox = []
        """The messages that no `expect` has taken."""
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        words, pipe = list(map(str, command)), subprocess.PIPE
        if not cold and can_fork(env):
            self.process = warm.start(words[len(STOPGO) :], environment(env), self._log)
        else:
            self.process = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=self._log, env=environment(env))
        self._ids, self._news, self._ended = itertools.count(1), threading.Condition(), False
        threading.Thread(target=self._read, daemon=True).start()

    def open(self):
        """Shake hands, and keep the result as `introduction`."""
        if self.modern:
            self.introduction = self.result("server/discover")
            return self
        client = {"name": "test", "version": "1"}
        self.introduction = self.result(
            "initialize", protocolVersion=LEGACY, capabilities=self.capabilities, clientInfo=client
        )
        self.send(method="notifications/initialized")
        return self

    def write(self, line):
        self.process.stdin.write((line if isinstance(line, bytes) else line.encode()) + b"\n")
        self.process.stdin.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}))

    def start(self, method, /, **params):
        """Send a request, and return its id."""
        if self.modern:
            envelope = {"protocolVersion": MODERN, "clientCapabilities": self.capabilities}
            meta = {f"io.modelcontextprotocol/{key}": value for key, value in envelope.items()}
            params["_meta"] = meta | params.get("_meta", {})
        request_id = f"a{next(self._ids)}"
        self.send(id=request_id, method=method, params=params)
        return request_id

    def expect(self, method=None, *, id=None):
        """Take the first message with that method, or else the response with that id."""

        def found():
            return [each for each in self.inbox if each.get("method") == method and (method or each["id"] == id)]

        with self._news:
            self._news.wait_for(lambda: found() or self._ended, PATIENCE)
            assert found(), f"no {method or id} in {str(self.inbox)[:2000]}\n{self.stderr[-4000:]}"
            message = found()[0]
            self.inbox.remove(message)
            return message

    def request(self, method, /, **params):
        """The whole response."""
        return self.expect(id=self.start(method, **params))

    def result(self, method, /, **params):
        response = self.request(method, **params)
        assert "result" in response, f"{response}\n{self.stderr[-4000:]}"
        return response["result"]

    def call(self, tool, /, **arguments):
        return self.result("tools/call", name=tool, arguments=arguments)

    def tools(self):
        return [tool["name"] for tool in self.result("tools/list")["tools"]]

    @property
    def stderr(self):
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def close(self):
        """Hang up, and return the exit status."""
        with suppress(OSError):
            self.process.stdin.close()
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.close()

    def _read(self):
        try:
            with self.process.stdout as output:
                for line in output:
                    with self._news:
                        self.lines.append(line)
                        self.inbox.append(json.loads(line))
                        self._news.notify_all()
        finally:
            with self._news:
                self._ended = True
                self._news.notify_all()


class Mock:
    """The files of one mock_server.py. `tools` maps names to input schemas. Both can change while it runs."""

    def __init__(self, folder, tools, script=""):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.command = [sys.executable, "-IS", str(MOCK_SERVER), str(folder)]
        for name in ("received", "pids"):
            (folder / name).touch()
        self.offer(tools)
        self.script(script)

    def offer(self, tools):
        self._write("tools.json", json.dumps([{"name": name, "inputSchema": each} for name, each in tools.items()]))

    def script(self, source):
        self._write("script.py", dedent(source))

    def release(self, name="go"):
        (self.folder / name).touch()

    def toml(self, settings=""):
        """Its [servers] table, under the name of its folder."""
        return f"[servers.{self.folder.name}]\ncommand = {json.dumps(self.command)}\n{settings}\n"

    def lines(self):
        return (self.folder / "received").read_bytes().split(b"\n")[:-1]

    def received(self, method):
        return [message for message in map(json.loads, self.lines()) if message.get("method") == method]

    def calls(self):
        """The name and arguments of each tool call that reached it."""
        return [(call["params"]["name"], call["params"].get("arguments")) for call in self.received("tools/call")]

    def pids(self):
        return list(map(int, (self.folder / "pids").read_text().split()))

    def _write(self, name, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").replace(self.folder / name)


def gateway_command(policy, server=None, *flags):
    """`server` is a Mock or a command. Without one, the policy's [servers] are used."""
    command = getattr(server, "command", server)
    return list(map(str, [*STOPGO, "gateway", "--policy", policy, *flags, *(["--", *command] if command else [])]))


def gateway(policy, server=None, *flags, cold=False, **options):
    """An agent that has shaken hands with a new gateway. Use it in a `with`."""
    return Agent(gateway_command(policy, server, *flags), cold=cold, **options).open()


def text_of(result):
    return "\n".join(block["text"] for block in result["content"])


def rules_in(answer):
    """The rules that a refusal names, be it a tool's result or a response with an error."""
    answer = answer.get("result", answer)
    text = answer["error"]["message"] if "error" in answer else text_of(answer)
    return re.findall(r"^Rule: (\S+)", text, re.MULTILINE)


def logged(*flags, **options):
    """The ledger's calls, as `stopgo log --json` gives them."""
    return json_lines(stopgo("log", "--json", *flags, **options))


def is_running(pid):
    """A zombie is not."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")
