"""When a call's outcome is recorded: before the answer if a verdict can depend on it, and else just after."""

import sqlite3
from contextlib import closing

import pytest

from mcp_support import Mock, gateway, logged, until
from stopgo.ledger.store import Ledger
from support import forbid, schema

CEILING = """
    @action
    class Pay:
        spent: int = running_count()

    @route("pay")
    def paying() -> Pay:
        return Pay()
"""
SLOW = """
    def pay(request):
        hold()
        return "paid"

    stock = pay
"""


@pytest.mark.parametrize(("tool", "answers_first"), [("pay", False), ("stock", True)])
def test_the_answer_waits_for_an_outcome_that_a_ceiling_counts(policy, tmp_path, state, tool, answers_first):
    shop = Mock(tmp_path / "shop", {"pay": schema(), "stock": schema()}, SLOW)
    with gateway(policy(forbid("cap", "Pay", "context.spent > 5"), actions=CEILING), shop) as agent:
        asked = agent.start("tools/call", name=tool, arguments={})
        until(shop.calls)
        with closing(sqlite3.connect(state / "ledger.db")) as writer:
            writer.execute("BEGIN IMMEDIATE")
            shop.release()
            if answers_first:
                assert "result" in agent.expect(id=asked)
            else:
                assert agent.result("ping") == {} and agent.inbox == []
                writer.rollback()
                assert "result" in agent.expect(id=asked)
    assert [call["outcome"] for call in logged()] == ["success"]


def test_each_outcome_is_recorded_before_the_next_call_and_before_the_gateway_stops(policy, tmp_path):
    with gateway(policy(), Mock(tmp_path / "shop", {"stock": schema()})) as agent:
        for _ in range(20):
            agent.call("stock")
    with closing(Ledger.open().db) as database:
        kinds = [kind for (kind,) in database.rows("SELECT kind FROM records WHERE kind <> 'start' ORDER BY n")]
    assert kinds == ["call", "outcome"] * 20
