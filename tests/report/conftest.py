"""A small shop, whose runs the reports are about."""

import pytest

from stopgo import Gate
from support import forbid, schema

TOOLS = {
    "get_order": schema(order_id="string"),
    "cancel_order": schema(order_id="string"),
    "issue_refund": schema(order_id="string", amount="number"),
    "send_email": schema(to="string", subject="string"),
    "schedule_visit": schema(patient="string", day="string"),
    "place_hold": schema(patient="string"),
    "open_ticket": schema(unit="string", priority="string"),
    "post_message": schema(channel="string", text="string"),
    "hr__end_contract": schema(employee="string"),
}
CAP = forbid("cap", "issue_refund", 'context.input.amount.greaterThan(decimal("500.0"))')


@pytest.fixture
def shop(policy, tmp_path, monkeypatch):
    """Opens a run: `run.call(tool, result, **arguments)` makes a call, and `run.orders` answers the guard's lookups."""
    monkeypatch.chdir(tmp_path)  # In a checkout, each report would hash its git tree.
    gates = []

    def start(rules="", *, toml="", actions=None):
        toml = f"{toml}\n[tools.get_order]\nread_only = true\n[lookups.get_order]\n"
        gate = Gate(policy(CAP + rules, toml=toml, actions=actions, tools=TOOLS))
        gates.append(gate)
        orders = {}

        @gate.lookup
        def get_order(order_id: str):
            if isinstance(orders.get(order_id), Exception):
                raise orders[order_id]
            return orders.get(order_id)

        run = gate.run()

        def call(tool, result="done", outcome=None, **arguments):
            decision = run.decide(tool, arguments)
            if decision.permitted:
                run.last = run.finish(decision, result, outcome=outcome)
            return decision.id

        run.call, run.orders = call, orders
        return run

    yield start
    for gate in gates:
        gate.close()
