"""A permit is made in one place, after the commit, and nothing is forwarded without one."""

import re
from contextlib import closing

import pytest

from stopgo import Call, Gate, Outcome
from stopgo.core.permit import Permit, Refusal
from stopgo.core.values import Result
from stopgo.gate.evaluation import recover_permit
from stopgo.gate.request import CallRequest, RunContext
from stopgo.hosts.library import engine_of
from stopgo.hosts.mcp.transport import ServerError
from stopgo.hosts.mcp.upstream import Upstream
from support import ROOT, forbid

SOURCE = ROOT / "src/stopgo"
CEILING = """
    @action
    class Pay:
        amount: int
        spent: int = running_total("amount", per="day")

    @route("pay")
    def paying(amount: int) -> Pay:
        return Pay(amount)
"""


@pytest.fixture
def engine(policy):
    with closing(Gate(policy(forbid("large", "pay", "context.input.amount > 100")))) as gate:
        gate.run("r")
        yield engine_of(gate)


def pay(engine, amount):
    return engine.authorize(RunContext("r", "agent"), CallRequest(Call("pay", {"amount": amount})))


def test_only_the_evaluation_can_make_a_permit(engine):
    assert isinstance(pay(engine, 100), Permit) and isinstance(pay(engine, 101), Refusal)
    with pytest.raises(TypeError):
        Permit()
    makers = [
        path.relative_to(SOURCE).as_posix()
        for path in SOURCE.rglob("*.py")
        if re.search(r"class \w+\([^)]*\bPermit\b|_DurablePermit", path.read_text())
    ]
    assert makers == ["gate/evaluation.py"]


def test_no_permit_is_made_before_the_commit(engine):
    with engine.ledger.transaction():
        assert pay(engine, 1).decision.rules == ["stopgo:ledger"]


def test_only_a_permitted_call_with_no_outcome_has_a_permit_to_recover(engine):
    running, denied = pay(engine, 1).decision, pay(engine, 101).decision
    assert recover_permit(engine.ledger, running.id).decision == running
    assert recover_permit(engine.ledger, denied.id) is None
    engine.ledger.calls.record_outcome(running.id, Outcome.SUCCESS, Result())
    assert recover_permit(engine.ledger, running.id) is None


def test_a_server_is_sent_no_call_without_its_permit(engine):
    upstream, params = Upstream("bank", None, None, 1), {"name": "pay", "arguments": {"amount": 900}}
    with pytest.raises(ServerError, match="needs a permit"):
        upstream.request("tools/call", params)
    with pytest.raises(ServerError, match="not the one that was permitted"):
        upstream.forward(pay(engine, 1), "tools/call", params, None)
    with pytest.raises(ServerError, match="not the one that was permitted"):
        upstream.forward(pay(engine, 1), "tools/call", {"name": "wire", "arguments": {"amount": 1}}, None)


def test_all_sql_and_every_kind_of_record_is_in_the_ledger():
    outside = [path for path in SOURCE.rglob("*.py") if "ledger" not in path.relative_to(SOURCE).parts[:1]]
    touches = re.compile(r"db\.(rows?|run|run_many|insert|snapshot)\(|class \w+\(Body\b")
    assert [path.name for path in outside if touches.search(path.read_text())] == []


def test_a_call_with_a_ceiling_takes_at_most_eight_round_trips(postgres, policy, monkeypatch):
    from stopgo.ledger.postgres.connection import Connection

    with closing(Gate(policy(forbid("cap", "Pay", "context.spent > 100"), actions=CEILING))) as gate:
        run, trips, exchange = gate.run(), [], Connection.exchange
        for _ in range(2):
            run.finish(run.decide("pay", {"amount": 1}), "paid")
        monkeypatch.setattr(Connection, "exchange", lambda *given: (trips.append(given), exchange(*given))[1])
        run.finish(run.decide("pay", {"amount": 1}), "paid")
        assert 0 < len(trips) <= 8
