"""One `stopgo serve` for most tests. Each test has laptops of its own, behind a load balancer of its own."""

import itertools
import json
from contextlib import ExitStack, contextmanager

import pytest

from hook_support import event, read_answer
from laptop_support import CEILING_RULE, FINANCE, PAY, Front, Node
from stopgo.hosts.hooks.handler import Operator
from stopgo.hosts.hooks.remote import RemoteHooks
from stopgo.hosts.laptop.enrolment import Address
from stopgo.ledger.store import Ledger
from support import forbid, write_policy

RULES = (
    CEILING_RULE
    + forbid("review", "Pay", "context.amount == 77", '@defer("finance")')
    + forbid("three-notes", "Note", "context.count > 3")
    + forbid("thrice", "Payout", "context.earlier >= 3")
    + forbid("one-migration", "Migrate", "context.count > 1")
    + forbid("frozen", "Close", "context.frozen || context.total > 100")
)
ACTIONS = f"""{PAY}
@action
class Note:
    count: int = running_count(across="run")

@route("note")
def note() -> Note:
    return Note()

@action
class Payout:
    earlier: int

@route("payout")
def payout(account, world) -> Payout:
    return Payout(world.history.count("bonus", where={{"account": account}}))

@action
class Migrate:
    count: int = running_count()

@route(Exec)
def migrate(run: Exec) -> Migrate | None:
    return Migrate() if run.program == "alembic" else None

@action
class Close:
    frozen: bool
    total: Private[int] = running_count()

@route("close")
def close(world) -> Close:
    return Close(world.files.exists("frozen"))
"""
TOML = f"""
extends = ["stopgo:coding"]
{FINANCE}
[laptops]
sync = 3600
offline = 600
[brake]
max_denials = 12
"""
_numbers = itertools.count()


class Site:
    def __init__(self, policy, node, ledger):
        self.policy, self.node, self.ledger = policy, node, ledger


@contextmanager
def serving(policy, state, *flags):
    with Node(policy, state, flags=flags) as node:
        yield Site(policy, node, Ledger.open(state))


class Laptop:
    """Warm hooks in this process. They sync only when they must, or when a test says so."""

    def __init__(self, site, url, folder, name=None):
        self.site, self.url = site, url
        self.name = name or f"laptop-{next(_numbers)}"
        self.folder, self.work = folder / self.name, folder / f"{self.name}-work"
        self.run = f"{self.name}/s1"
        self.token = site.ledger.tokens.issue("laptop", self.name)
        self.operator = Operator("agent", home=str(folder))
        self.work.mkdir()
        self.folder.mkdir()
        (self.folder / "token").write_text(self.token)
        self.hooks = RemoteHooks(Address.parse(url), self.folder)

    def restart(self, key=None):
        self.hooks.close()
        self.hooks = RemoteHooks(Address.parse(self.url, key), self.folder)

    def send(self, kind, tool=None, arguments=None, **fields):
        payload = event("claude-code", kind, tool, arguments, cwd=str(self.work), **fields)
        return self.hooks.handle("claude-code", payload.encode(), self.operator)

    def before(self, tool, call=None, **arguments):
        return read_answer("claude-code", self.send("before", tool, arguments, call=call or f"k{next(_numbers)}"))

    def do(self, tool, **arguments):
        """A call and, if it is permitted, its success. Returns the verdict."""
        call = f"k{next(_numbers)}"
        verdict, _ = self.before(tool, call, **arguments)
        if verdict == "permit":
            assert json.loads(self.send("after", tool, arguments, call=call, tool_response="done")) == {}
        return verdict

    def stop(self, text):
        return json.loads(self.send("stop", last_assistant_message=text))

    @property
    def link(self):
        return self.hooks._open()[0]._link

    def sync(self):
        self.link.sync()

    def kinds(self, ledger=None):
        return [record.body["kind"] for record in (ledger or self.site.ledger).chain.page(self.run, 0, 1000)]

    def calls(self):
        calls = self.site.ledger.calls.find(principal=self.name)
        return [(call.record.body["tool"], call.record.body["verdict"], call.state) for call in calls]


@pytest.fixture(scope="session")
def company(tmp_path_factory):
    folder = tmp_path_factory.mktemp("company")
    policy = write_policy(folder / "policy", RULES, toml=TOML, actions=ACTIONS, baseline=False)
    with serving(policy, folder / "state") as site:
        yield site


@pytest.fixture
def own_site(tmp_path):
    """A function that starts a server for this test alone."""
    with ExitStack() as stack:
        yield lambda policy, state="served", *flags: stack.enter_context(serving(policy, tmp_path / state, *flags))


@pytest.fixture
def new_front():
    made = []
    with ExitStack() as stack:

        def make(*nodes, **options):
            made.append(stack.enter_context(Front(*nodes, **options)))
            return made[-1]

        yield make
    assert not any(each.crashes for each in made)


@pytest.fixture
def front(company, new_front):
    return new_front(company.node)


@pytest.fixture
def laptop_of(tmp_path, new_front):
    made = []

    def make(site, front, name=None):
        made.append(Laptop(site, front.url, tmp_path, name))
        return made[-1]

    yield make
    for each in made:
        each.hooks.close()


@pytest.fixture
def laptop(laptop_of, company, front):
    return laptop_of(company, front)


@pytest.fixture
def other(laptop_of, company, front):
    return laptop_of(company, front)
