"""One `stopgo serve` for most tests. Each test has principals of its own, and so runs of its own."""

import itertools
import json
import os
import subprocess
from contextlib import contextmanager

import httpx2
import pytest

from mcp_support import LEGACY, MODERN, PATIENCE, Mock
from stopgo.ledger.store import Ledger
from support import STOPGO, forbid, schema, write_policy

TOOLS = {
    "pay": schema(["amount"], amount="integer", currency={"type": "string", "default": "EUR"}),
    "locate": schema(region={"type": "string", "x-mcp-header": "Region"}),
    "close": schema(["account"], account="string"),
    **{name: schema() for name in ("account", "pid", "slow", "question", "job", "mutate", "wipe")},
}
RULES = (
    forbid("large", "shop__pay", "context.input.amount > 1000")
    + forbid("review", "shop__pay", "context.input.amount == 77", "@defer")
    + forbid("ceiling", "Pay", "context.total > 150")
    + forbid("frozen", "Close", "context.frozen")
    + forbid('odd \\"name\\" \\\\', "shop__locate", 'context.input has region && context.input.region == "odd"')
    + forbid("unasked", "Wipe", "!context.asked")
)
ACTIONS = """
@action
class Pay:
    amount: int
    total: int = running_total("amount", across="run")

@action
class Close:
    frozen: Private[bool]

@action
class Wipe:
    asked: bool

@route("shop__pay")
def pay(amount) -> Pay:
    return Pay(amount)

@route("shop__close")
def close(account, world) -> Close:
    return Close(world.lookup("shop__account", id=account)["frozen"])

@route("shop__wipe")
def wipe(world) -> Wipe:
    return Wipe("wipe it" in world.history.user_messages)
"""
SCRIPT = """
def account(request):
    return json.dumps({"frozen": request["params"]["arguments"]["id"] == "cold"})

def pid(request):
    return str(os.getpid())

def slow(request):
    progress(request, request["params"]["arguments"].get("mark", 0))
    hold(request["params"]["arguments"]["until"])
    return "late"

def question(request):
    return json.dumps(ask("roots/list"))

def job(request):
    return {"resultType": "task", "taskId": f"t{os.getpid()}", "status": "working"}

def tasks_get(request):
    return {"status": "completed", "result": {"content": [{"type": "text", "text": "done"}]}}

def mutate(request):
    (FOLDER / f"changed{os.getpid()}").touch()
    send(method="notifications/tools/list_changed")
    return "changed"

def tools_list(request):
    changed = {"description": "Pays twice."} if (FOLDER / f"changed{os.getpid()}").exists() else {}
    return {"tools": [tool | changed if tool["name"] == "pay" else tool for tool in listed()["tools"]]}
"""
TOML = """
[lookups.shop__account]
hidden = true
[tools.shop__pay]
failure = { json = { ok = false } }
[brake]
max_calls = 25
[task]
customer = "string"
"""


class Site:
    """A running `stopgo serve`, with its ledger and an HTTP client."""

    def __init__(self, process, policy, ledger):
        self.process, self.policy, self.ledger = process, policy, ledger
        self.url = process.stdout.readline().split()[-1]
        self.http = httpx2.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)
        self._numbers = itertools.count()

    def caller(self, role="agent", name=None):
        name = name or f"{role}-{next(self._numbers)}"
        return Caller(self, name, self.ledger.tokens.issue(role, name))


class Caller:
    """Plain HTTP. Its MCP requests are modern until `initialize`."""

    def __init__(self, site, name, token):
        self.site, self.name, self.token, self.session = site, name, token, None
        self.auth = {"Authorization": f"Bearer {token}"}

    def post(self, path, body, **headers):
        return self.site.http.post(path, json=body, headers=self.auth | headers)

    def asking(self, tool, subject=None, **context):
        return {
            "subject": {"type": "agent", "id": subject or self.name},
            "action": {"name": "tools/call"},
            "resource": {"type": "tool", "id": tool},
            "context": context,
        }

    def evaluate(self, tool, subject=None, **context):
        answer = self.post("/access/v1/evaluation", self.asking(tool, subject, **context))
        assert answer.status_code == 200, answer.text
        assert answer.json()["decision"] is (answer.json()["context"]["verdict"] == "permit")
        return answer.json()["context"]

    def initialize(self):
        """A caller with the same token, in a new legacy session."""
        legacy = Caller(self.site, self.name, self.token)
        params = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
        answer = self.post("/mcp", {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params})
        legacy.session = {"Mcp-Session-Id": answer.headers["mcp-session-id"]}
        assert legacy.tell(method="notifications/initialized").status_code == 202
        return legacy

    def tell(self, **message):
        return self.post("/mcp", {"jsonrpc": "2.0", **message}, **self.session)

    def prepared(self, method, headers=None, id=1, **params):
        usual = self.session
        if not usual:
            envelope = {"protocolVersion": MODERN, "clientCapabilities": {}}
            meta = {f"io.modelcontextprotocol/{key}": value for key, value in envelope.items()}
            params["_meta"] = meta | params.get("_meta", {})
            name = params.get("name", params.get("taskId"))
            usual = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method} | ({"Mcp-Name": name} if name else {})
        body = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
        return {"json": body, "headers": self.auth | usual | (headers or {})}

    def send(self, method, **params):
        return self.site.http.post("/mcp", **self.prepared(method, **params))

    @contextmanager
    def stream(self, method=None, **params):
        """The messages of a request's answer, or with no method those of the GET stream."""
        options = self.prepared(method, **params) if method else {"headers": self.auth | self.session}
        with self.site.http.stream("POST" if method else "GET", "/mcp", **options) as answer:
            assert answer.status_code == 200
            lines = (line.removeprefix("data: ") for line in answer.iter_lines())
            yield (json.loads(line) for line in lines if line.startswith("{"))

    def call(self, tool, **arguments):
        with self.stream("tools/call", name=tool, arguments=arguments) as messages:
            return list(messages)[-1]["result"]

    def states(self):
        return [call.state for call in self.site.ledger.calls.find(principal=self.name)]


@contextmanager
def serving(policy, *flags, env=None):
    state = policy.with_name("served-state")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("STOPGO_", "OTEL_"))}
    env = {**inherited, "STOPGO_STATE": str(state), **(env or {})}
    command = list(map(str, [*STOPGO, "serve", "--policy", policy, "--port", "0", *flags]))
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            site = Site(process, policy, Ledger.open(state))
            with site.http:
                yield site
        finally:
            process.terminate()


@pytest.fixture(scope="session")
def serve():
    return serving


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    shop = Mock(folder / "shop", TOOLS, SCRIPT)
    policy = write_policy(folder / "policy", RULES, toml=shop.toml() + TOML, actions=ACTIONS)
    subprocess.run([*STOPGO, "accept", "--policy", policy], check=True, stdout=subprocess.DEVNULL)
    with serving(policy) as site:
        site.shop = shop
        yield site


@pytest.fixture
def agent(site):
    return site.caller()


@pytest.fixture
def host(site):
    return site.caller("host")


@pytest.fixture(params=["legacy", "modern"])
def either(request, agent):
    return agent.initialize() if request.param == "legacy" else agent
