"""What the first release made still works. The files in `first_release/` must never be made again or edited.

That release was installed under /srv/stopgo, and wrote:

policies.tar.gz   each pack as `stopgo init` gave it, and `bank`, a policy with a lock and Python routes
sqlite.db.gz      a ledger of calls under `bank`, with tickets, a grant, halts and tokens
postgres.sql.gz   the same calls in PostgreSQL, as pg_dump printed them
hooks/            each host's settings after `stopgo install`

The signing keys, and the tokens in made.json, were made for these files alone.
"""

import gzip
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

import stopgo as package
from hook_support import HOSTS, event, installed, read_answer, run_command
from mcp_support import gateway, rules_in
from stopgo import Gate
from stopgo.cli import main
from stopgo.hosts.hooks import daemon
from stopgo.ledger.state import local_folder
from stopgo.ledger.store import Ledger
from stopgo.ledger.tokens import token_hash
from support import json_lines, stopgo

STORED = Path(__file__).with_name("first_release")
MADE = json.loads((STORED / "made.json").read_text())
IBAN = "DE89370400440532013000"
"""The run `first` read it from a confidential tool."""


@pytest.fixture
def policies(tmp_path):
    trusted = {"filter": "data"} if sys.version_info >= (3, 11, 4) else {}
    shutil.unpack_archive(STORED / "policies.tar.gz", tmp_path, **trusted)
    return tmp_path / "policies"


def load_sqlite(state):
    state.mkdir(mode=0o700)
    (state / "ledger.db").write_bytes(gzip.decompress((STORED / "sqlite.db.gz").read_bytes()))


def load_postgres(cluster, url):
    dump = gzip.decompress((STORED / "postgres.sql.gz").read_bytes()).decode()
    cluster.sql(re.sub(r"(?m)^\\.*$", "", dump), url)  # Without the commands that only psql knows.


@pytest.fixture
def made(store, state, request):
    """Puts the stored ledger in place, and gives the notes that were taken when it was made."""
    kind = "sqlite" if store == state else "postgres"
    if kind == "sqlite":
        load_sqlite(state)
    else:
        load_postgres(request.getfixturevalue("cluster"), store)
    local_folder().mkdir(parents=True, exist_ok=True)
    Path(shutil.copy(STORED / f"{kind}-key.json", local_folder() / "signing-key.json")).chmod(0o600)
    return MADE[kind]


@pytest.fixture
def gate(made, policies, monkeypatch):
    """A gate one minute after the ledger was made, with the policy where it was then."""
    now, resolve = made["written"] + 60, Path.resolve

    def resolve_as_then(path, *rest, **options):
        return Path("/srv/stopgo/policies/bank") if path == policies / "bank" else resolve(path, *rest, **options)

    monkeypatch.setattr(time, "time", lambda: now)
    monkeypatch.setattr(Path, "resolve", resolve_as_then)
    with closing(Gate(policies / "bank", clock=lambda: datetime.fromtimestamp(now, UTC))) as gate:
        yield gate


def pay(gate, account, amount, run="later", principal=None):
    return gate.run(run, principal=principal).decide("pay", {"account": account, "amount": amount})


def test_ceilings_and_halts_hold(gate):
    # A was paid 900, and a call for 50 is still running. O was paid three times.
    assert pay(gate, "A", 51).rules == ["cap"]
    assert pay(gate, "A", 50).permitted
    assert pay(gate, "O", 1).rules == ["often"]
    assert pay(gate, "E", 1, run="halted").rules == ["stopgo:halted"]
    assert pay(gate, "E", 1, run="other", principal="rogue").rules == ["stopgo:halted"]
    assert pay(gate, "E", 1).permitted


def test_tickets_and_grants_go_on(gate, made, monkeypatch):
    assert pay(gate, "B", 500).ticket == made["pending"]
    monkeypatch.setenv("STOPGO_REVIEWER_TOKEN", made["tokens"]["reviewer"])
    assert main(["review", "approve", made["pending"]]) == 0
    # C's ticket was approved, N's was denied, and D's grant has one use left.
    assert [pay(gate, account, 500).verdict for account in "BBCC"] == ["permit", "defer", "permit", "defer"]
    assert pay(gate, "N", 500).rules == ["stopgo:review-denied"]
    assert [pay(gate, "D", amount).verdict for amount in (202, 203)] == ["permit", "defer"]


def test_a_run_keeps_what_it_did_and_read(gate):
    run = gate.run("first")
    assert run.decide("close_account", {"account": "A"}).permitted
    assert run.decide("close_account", {"account": "B"}).rules == ["unchecked"]
    assert run.decide("send_email", {"to": "x@example.org", "body": IBAN}).rules == ["confidential"]
    assert run.decide("send_email", {"to": "x@example.org", "body": "Hello."}).permitted


def test_tokens_name_their_holders(made):
    tokens = Ledger.open().tokens
    holders = {role: tokens.holder(role, token_hash(token)) for role, token in made["tokens"].items()}
    assert holders == {"reviewer": "lead", "agent": "clerk", "host": "billing"}
    assert tokens.holder("agent", token_hash(made["revoked"])) is None


def test_an_old_run_gets_a_receipt_whose_verdicts_follow(made, policies, tmp_path):
    receipt = str(tmp_path / "receipt.json")
    assert main(["log", "--verify"]) == 0
    assert main(["receipt", "first", "-o", receipt]) == 0
    assert main(["verify", receipt, "--key", made["key"], "--policy", str(policies / "bank")]) == 0


@pytest.mark.parametrize("name", ["blank", "coding", "example", "provenance", "bank"])
def test_a_policy_loads_and_passes_its_own_tests(policies, name):
    commands = ["check", "test"] if (policies / name / "tests").exists() else ["check"]
    for command in commands:
        done = stopgo(command, "--policy", policies / name)
        assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_the_example_judges_the_demos_servers_as_it_did(policies):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    with gateway(policies / "example", env={"PATH": path}) as agent:
        assert rules_in(agent.call("finance__pay_expense", expense_id="X-88")) == ["large-expense-approver"]
        assert not agent.call("finance__pay_expense", expense_id="X-89").get("isError")
        assert rules_in(agent.call("clinic__submit_authorization", patient_id="P-7", lab_id="L-40")) == ["fresh-lab"]
        assert not agent.call("clinic__submit_authorization", patient_id="P-9", lab_id="L-41").get("isError")


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.slow
def test_an_installed_hook_judges_and_records_and_can_be_uninstalled(host, policies, state, tmp_path):
    load_sqlite(state)
    text = (STORED / f"hooks/{host}.json").read_text()
    for then, now in {
        "/srv/stopgo/venv/bin/python": sys.executable,
        "/srv/stopgo/venv/lib/python3.11/site-packages/stopgo": Path(package.__file__).parent,
        "/srv/stopgo/policies": policies,
        "/srv/stopgo/state": state,
    }.items():
        text = text.replace(then, shlex.quote(str(now)))
    settings = tmp_path / "settings.json"
    settings.write_text(text)

    def send(kind, *call, **fields):
        payload = event(host, kind, *call, cwd=str(tmp_path), **fields)
        done = run_command(installed(settings, json.loads(payload)["hook_event_name"]), payload)
        return done.returncode, *read_answer(host, done.stdout)

    silent, small = (0, "permit", ""), {"account": "Z", "amount": 5}
    try:
        assert send("prompt", prompt="Pay Z.") == silent
        assert send("before", "pay", small) == silent
        assert send("after", "pay", small, tool_response={"llmContent": "paid"}) == silent
        status, verdict, reason = send("before", "pay", {"account": "Z", "amount": 996}, "k2")
        assert (status, verdict) == (2, "deny") and "Rule: cap" in reason
        assert send("stop") == silent
        outcomes = [call["outcome"] for call in json_lines(stopgo("log", "--run", "s1", "--json"))]
        assert sorted(outcomes) == ["stopped", "success"]
        assert main(["uninstall", host, "--settings", str(settings)]) == 0
        assert "stopgo" not in settings.read_text()
    finally:
        for lock in state.glob("hooks/*.lock"):
            daemon.stop(state, lock.stem)
