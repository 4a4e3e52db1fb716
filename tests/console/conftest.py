"""A small company, a real `stopgo serve` process, and a plain HTTP client. Each module shares one server."""

import http.client
import os
import re
import secrets
import subprocess
from contextlib import closing, contextmanager
from http.cookies import SimpleCookie
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest

from stopgo import Gate
from stopgo.ledger.store import Ledger
from stopgo.review.queue import ReviewQueue
from support import STOPGO, forbid, write_policy

RULES = (
    forbid("large-credit", "Credit", "context.amount > 250", '@cite("2.4") @defer("finance") @stakes("context.amount")')
    + forbid("wire", "wire", "true", '@defer("treasury")')
    + forbid("export", "export", "true", '@defer("privacy")')
    + forbid("disputed", "Credit", "context.amount == 13", '@defer("finance") @per("standing")')
    + forbid("no-purge", "purge", "true")
)
ACTIONS = """
@action
class Credit:
    amount: int
    standing: str
    so_far: int = running_total("amount", by="standing")

@route("credit")
def credit(account: str, amount: int, world: World) -> Credit:
    found = world.lookup("get_account", account=account)
    if account == "A-?":
        raise Unclear("two accounts match")
    return Credit(amount, found["standing"])
"""
TOML = """
[lookups.get_account]
[principals.agent]
on_behalf_of = "requester"
[reviewers.finance]
members = ["finance-lead", "requester", "leaver"]
[reviewers.treasury]
members = ["finance-lead", "treasurer"]
quorum = 2
[reviewers.privacy]
members = ["finance-lead"]
budget = 0
[review]
wait = 0
audit = 1.0
audit_tools = ["note"]
"""


class Client:
    """A browser without scripts: it keeps cookies, and fills in the CSRF token and the Origin header."""

    def __init__(self, url):
        self.url, self.cookies = url, {}

    def send(self, method, path, body=None, headers=()):
        """A header that is None is left out."""
        cookie = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        sent = {name: value for name, value in {"Cookie": cookie, **dict(headers)}.items() if value}
        with closing(http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=30)) as connection:
            connection.request(method, path, body, sent)
            response = connection.getresponse()
            response.text = response.read().decode()
        for header in response.headers.get_all("Set-Cookie", []):
            self.cookies |= {name: morsel.value for name, morsel in SimpleCookie(header).items()}
        return response

    def get(self, path, headers=()):
        return self.send("GET", path, headers=headers)

    def post(self, path, headers=(), **fields):
        if "csrf" not in fields:
            page = self.get("/sign-in" if path == "/sign-in" else "/grants").text
            fields["csrf"] = re.search(r'name="csrf" value="(.*?)"', page)[1]
        headers = {"Origin": self.url, "Content-Type": "application/x-www-form-urlencoded", **dict(headers)}
        return self.send("POST", path, urlencode(fields, doseq=True), headers)


@contextmanager
def serving(policy, state):
    command = [*STOPGO, "serve", "--policy", str(policy), "--port", "0"]
    env = {**os.environ, "STOPGO_STATE": str(state)}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            yield SimpleNamespace(url=url, output=process.stdout, client=lambda: Client(url))
        finally:
            process.terminate()


class Company:
    """A gate with a few tools, and the console that shares its ledger."""

    def __init__(self, policy, state, url):
        self.policy = policy
        self.url = url
        self.ledger = Ledger.open(state)
        self.gate = Gate(policy, state=state)
        self.tokens = self.ledger.tokens
        self.run = self.gate.run()

        @self.gate.lookup
        def get_account(account: str):
            return {"standing": "good <i>payer</i>\u200b"}

        def credit(account: str, amount: int, memo: str = ""): ...
        def other(data: dict): ...

        self.gate.guard(credit)
        for name in ("wire", "export", "purge", "note"):
            self.gate.guard(other, name=name)

    @property
    def review_queue(self):
        return ReviewQueue(self.ledger)

    def credit(self, amount=900, **arguments):
        return self.run.decide("credit", {"account": f"A-{secrets.token_hex(4)}", "amount": amount, **arguments})

    def call(self, tool, **data):
        return self.run.decide(tool, {"data": {"id": secrets.token_hex(4), **data}})

    def retry(self, decision):
        return self.run.decide(decision.call.tool, decision.call.arguments)

    def state_of(self, decision):
        return self.review_queue.tickets.get(decision.ticket).state

    def client(self, reviewer=None):
        client = Client(self.url)
        if reviewer:
            assert client.post("/sign-in", token=self.tokens.issue("reviewer", reviewer)).status == 303
        return client

    @contextmanager
    def edited(self, old, new):
        settings = self.policy / "stopgo.toml"
        before = settings.read_text()
        settings.write_text(before.replace(old, new))
        try:
            yield
        finally:
            settings.write_text(before)


@pytest.fixture(scope="module")
def company(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    if getattr(request, "param", None) == "postgres":
        (folder / "state").mkdir()
        (folder / "state/postgres-url").write_text(request.getfixturevalue("cluster").new_database())
    policy = write_policy(folder / "policy", RULES, toml=TOML, actions=ACTIONS)
    with serving(policy, folder / "state") as server, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("STOPGO_")]:
            patch.delenv(name)
        company = Company(policy, folder / "state", server.url)
        yield company
        company.gate.close()
        company.ledger.db.close()


@pytest.fixture
def serve(state):
    return lambda policy: serving(policy, os.environ["STOPGO_STATE"])
