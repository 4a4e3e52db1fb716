"""Several processes on one ledger, and what is special to PostgreSQL."""

import json
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from hook_support import event
from postgres_support import PASSWORD
from review_support import FINANCE, Bank, review_queue
from stopgo import Gate, Outcome, StopgoError
from stopgo.cli.installation import parts_of
from stopgo.ledger import database
from stopgo.ledger.database import LedgerError
from stopgo.ledger.locks import on_run
from stopgo.ledger.receipts.issue import checkpoint, issue
from stopgo.ledger.receipts.keys import public_keys
from stopgo.ledger.records import PolicyReloaded
from stopgo.ledger.state import State, without_password
from stopgo.ledger.store import Ledger
from support import STOPGO, forbid, json_lines, schema, stopgo

TOOLS = {"pay": schema(to="string", amount="integer")}
ACTIONS = """
    @action
    class Pay:
        to: str
        amount: int
        spent: int = running_total("amount", by="to")

    @route("pay")
    def pay(to, amount) -> Pay:
        return Pay(to, amount)
"""
RULES = forbid("cap", "Pay", 'context.spent > 100 && context.to != "big"') + forbid(
    "large", "Pay", 'context.to == "big"', "@defer"
)
WORKER = """
import json, sys, stopgo
from concurrent.futures import ThreadPoolExecutor
print(flush=True)
sys.stdin.read()
gate = stopgo.Gate(sys.argv[1])

def pay(arguments):
    run = gate.run()
    decision = run.decide("pay", arguments)
    fails = arguments["amount"] == 0
    if decision.permitted:
        run.finish(decision, "done", outcome=stopgo.Outcome.FAILURE if fails else None)
    return [decision.permitted and not fails, decision.ticket, decision.rules]

print(json.dumps(list(ThreadPoolExecutor(3).map(pay, json.loads(sys.argv[2])))))
"""


@pytest.fixture
def folder(policy):
    return policy(RULES, actions=ACTIONS, tools=TOOLS)


def race(folder, calls, processes=3):
    command, pipe = [sys.executable, "-c", WORKER, folder, json.dumps(calls)], subprocess.PIPE
    workers = [subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) for _ in range(processes)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.close()
    said = [(worker.stdout.read(), worker.stderr.read(), worker.wait()) for worker in workers]
    assert [each[1:] for each in said] == [(b"", 0)] * processes
    return [answer for each in said for answer in json.loads(each[0])]


def pay(run, to="a", amount=1):
    return run.decide("pay", {"to": to, "amount": amount})


@contextmanager
def held(run):
    ledger, holds, done = Ledger.open(), threading.Event(), threading.Event()

    def hold():
        with ledger.transaction():
            assert ledger.runs.record_user(run, "hello") is None
            holds.set()
            done.wait()

    with ThreadPoolExecutor(1) as pool:
        holder = pool.submit(hold)
        assert holds.wait(30)
        try:
            yield
        finally:
            done.set()
        holder.result()


@pytest.mark.slow
def test_processes_fill_ceilings_exactly_and_use_an_approval_once(store, folder):
    calls = [{"to": to, "amount": amount} for _ in range(8) for to, amount in (("a", 7), ("b", 0), ("b", 9))]
    big = {"to": "big", "amount": 1}
    answers = race(folder, [big, *calls])  # They also create the tables and the series.
    assert sum(permitted for permitted, _, _ in answers) == 100 // 7 + 100 // 9
    assert {rule for _, _, rules in answers for rule in rules} == {"cap", "large"}
    (ticket,) = {ticket for _, ticket, _ in answers if ticket}
    review_queue().approve(ticket, "lead")
    answers = race(folder, [big] * 3)
    assert [each[1] for each in answers if each[0]] == [ticket]
    assert len({each[1] for each in answers}) == 2
    assert not list(Ledger.open().chain.faults())


@pytest.mark.slow
def test_gates_share_a_grant_and_a_review_budget_exactly(store, policy):
    banks = [Bank(policy, FINANCE + 'budget = 6\nover_budget = "deny"\n') for _ in range(4)]
    review_queue().grant(banks[0].pay(101).ticket, "lead", same=["account"], uses=3, seconds=600)
    with ThreadPoolExecutor(8) as pool:
        decisions = list(pool.map(lambda n: banks[n % 4].pay(200 + n), range(16)))
    assert sorted(each.verdict for each in decisions) == ["defer"] * 5 + ["deny"] * 8 + ["permit"] * 3
    assert {each.rules[-1] for each in decisions if each.verdict == "deny"} == {"stopgo:review-budget"}


@pytest.mark.slow
def test_a_series_is_built_and_receipts_are_signed_while_others_write(store, policy, folder):
    plain = Gate(policy(actions=ACTIONS.replace("spent: int =", "#"), tools=TOOLS, name="plain"))
    capped, ledger, begun = Gate(folder).run("capped"), Ledger.open(), threading.Event()

    def write(number):
        run = plain.run(f"w{number}")
        for step in range(20):
            run.finish(pay(run), outcome=Outcome.FAILURE if step % 2 else Outcome.SUCCESS)
            begun.set()

    with ThreadPoolExecutor(4) as pool:
        writers = pool.map(write, range(4))
        begun.wait(30)
        assert pay(capped).permitted
        assert checkpoint(ledger) and issue(ledger, "capped")
        list(writers)
    assert not pay(capped, amount=60).permitted and pay(capped, amount=59).permitted


def test_values_behave_alike(store):
    db = Ledger.open().db
    texts = ["", "\0", "a\0b", "\x01", "\x01\x01", "\x01\x02", "\x02", "B", "a", "a b", "é", "%s ? $1", "\U0001f600"]
    db.run_many("INSERT INTO unstaged VALUES (?, ?, ?)", [(text, 0.1 + 0.2, float("inf")) for text in texts])
    assert db.rows("SELECT * FROM unstaged ORDER BY 1") == [(text, 0.1 + 0.2, float("inf")) for text in sorted(texts)]
    assert db.rows("SELECT workspace FROM unstaged WHERE workspace = ?", "a\0b") == [("a\0b",)]
    db.run("INSERT INTO checkpoints VALUES (?, ?, ?)", 2**63 - 1, Outcome.SUCCESS, -(2**63))
    assert repr(db.row("SELECT sum(size), max(root), min(published) FROM checkpoints")) == repr(
        (2**63 - 1, "success", -(2**63))
    )
    for odd in (2**63, "\ud800"):
        with pytest.raises(LedgerError):
            db.row("SELECT 1 FROM checkpoints WHERE size = ?", odd)


@pytest.mark.slow
def test_a_held_run_blocks_no_other(postgres, folder, monkeypatch):
    gate = Gate(folder)
    stuck, free = gate.run("stuck"), gate.run("free")
    ticket = pay(free, "big").ticket
    with ThreadPoolExecutor(16) as pool:
        with held("stuck"):
            waiting = [pool.submit(pay, stuck) for _ in range(16)]  # More than it has connections.
            time.sleep(0.2)
            assert pay(free).permitted and pay(free, amount=500).rules == ["cap"]
            review_queue().approve(ticket, "lead")
            assert pay(free, "big").permitted
            assert not any(each.done() for each in waiting)
        assert all(each.result().permitted for each in waiting)
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.1)
    impatient = Gate(folder).run("stuck")
    with held("stuck"):
        assert pay(impatient).rules == ["stopgo:ledger"]


@pytest.mark.slow
def test_a_lost_or_hung_server_denies_and_the_next_call_reconnects(postgres, cluster, folder, monkeypatch, caplog):
    from stopgo.ledger.postgres import connection

    run = Gate(folder).run()
    assert pay(run, amount=60).permitted
    cluster.kill()
    try:
        assert not pay(run).permitted
    finally:
        cluster.start()
    assert pay(run, amount=41).rules == ["cap"]
    cluster.restart()
    assert pay(run).permitted
    monkeypatch.setattr(connection, "STATEMENT_SECONDS", -1.5)
    with cluster.frozen(), pytest.raises(LedgerError):
        run._engine.ledger.db.check()
    monkeypatch.setattr(connection, "STATEMENT_SECONDS", 20)
    assert pay(run).permitted and PASSWORD not in caplog.text


def test_a_transaction_that_lost_its_connection_or_swallowed_an_error_fails(postgres, cluster):
    ledger = Ledger.open()
    with pytest.raises(LedgerError), ledger.transaction(on_run("r")):
        ledger.note(PolicyReloaded(), "lost")
        cluster.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'stopgo'")
    with pytest.raises(LedgerError, match="rolled back"), ledger.transaction():
        ledger.note(PolicyReloaded(), "lost")
        with pytest.raises(LedgerError):
            ledger.db.run("SELECT nothing")
    assert not list(ledger.chain)


def test_another_format_is_refused(postgres, cluster):
    assert Ledger.find() is None
    Ledger.open().db.run("UPDATE meta SET value = '99' WHERE key = 'format'")
    with pytest.raises(StopgoError, match="Upgrade"):
        Ledger.open()
    with pytest.raises(StopgoError, match="not in UTF8"):
        Ledger.open(cluster.new_database("ENCODING 'LATIN1' TEMPLATE template0"))


def test_a_second_machine_starts_no_key_of_its_own(postgres, tmp_path, monkeypatch):
    first = public_keys(Ledger.open())
    assert public_keys(Ledger.open(f"{postgres}?sslmode=prefer")) == first
    monkeypatch.setenv("STOPGO_LOCAL", str(tmp_path / "other"))
    with pytest.raises(StopgoError, match="Sign on the machine"):
        checkpoint(Ledger.open())
    assert public_keys(Ledger.open(), rotate=True) != first and checkpoint(Ledger.open())


@pytest.mark.parametrize(
    "shape",
    [
        "postgresql://stopgo:hunter2@{at}/postgres",
        "postgres://{at}/postgres?user=stopgo&password=hunter2",
        "postgresql://stopgo:hunter2%zz@{at}/postgres",
        "postgresql://stopgo:a@hunter2@{at}/postgres",
        "postgresql://stopgo:hunter2/a@{at}/postgres",
        "postgresql://{at}/postgres?password=a&hunter2",
        "postgresql+psycopg://stopgo:hunter2@{at}/postgres",
        "host=127.0.0.1 password=hunter2",
        "postgresql//stopgo:hunter2@{at}/postgres",
        "stopgo:hunter2@{at}/postgres",
    ],
)
def test_no_error_shows_the_password(cluster, shape):
    with pytest.raises(StopgoError) as raised:
        Ledger.open(shape.format(at=f"127.0.0.1:{cluster.port}"))
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.slow
def test_commands_take_the_url_and_pass_no_password_on(postgres, folder, tmp_path):
    assert pay(Gate(folder, state=postgres).run("r")).permitted
    state, settings, seen = State.named(), tmp_path / "settings.json", tmp_path / "environment"
    assert PASSWORD not in f"{state} {state!r} {without_password({'STOPGO_STATE': postgres})}"
    assert len(json_lines(stopgo("replay", state, "--policy", folder, "--json"))) >= 1
    refused = stopgo("replay", postgres, "--policy", folder)
    assert refused.returncode == 2 and PASSWORD not in refused.stderr
    subprocess.run(
        [*STOPGO, "gateway", "--policy", folder, "--", "sh", "-c", f"env > {seen}"], input=b"", capture_output=True
    )
    assert str(state) in seen.read_text() and PASSWORD not in seen.read_text()
    done = stopgo("install", "claude-code", "--policy", folder, "--settings", settings, env={"HOME": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert str(state.folder) in settings.read_text() and PASSWORD not in settings.read_text() + done.stdout
    assert Path(state.folder, "postgres-url").stat().st_mode & 0o077 == 0
    assert Ledger.open(state.folder).runs.exists("r") and not (state.folder / "ledger.db").exists()


def test_a_policy_can_refuse_a_ledger_that_is_not_shared(postgres, policy, tmp_path):
    folder, private = policy(toml="require_postgres = true", tools=TOOLS), {"STOPGO_STATE": str(tmp_path / "own")}
    assert pay(Gate(folder).run()).permitted
    with pytest.raises(StopgoError, match="require_postgres"):
        Gate(folder, state=tmp_path / "own")
    hooked = stopgo("hook", "codex", "--policy", folder, input=event("codex", "before", "pay", {}), env=private)
    assert '"deny"' in hooked.stdout and "require_postgres" in hooked.stdout
    assert stopgo("check", "--policy", folder, env=private).returncode == 0


def test_the_doctor_tells_whether_a_ledger_could_be_made(postgres, cluster, monkeypatch):
    assert next(parts_of(None)).ok
    cluster.sql(f"CREATE ROLE plain LOGIN PASSWORD '{PASSWORD}'")
    monkeypatch.setenv("STOPGO_STATE", postgres.replace("//stopgo:", "//plain:"))
    part = next(parts_of(None))
    assert not part.ok and "Grant it CREATE" in part.text
    cluster.sql("CREATE SCHEMA stopgo AUTHORIZATION plain", postgres)
    assert next(parts_of(None)).ok and Ledger.open() and "opens" in next(parts_of(None)).text
