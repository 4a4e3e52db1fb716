"""More work for the console to show: sixty short runs, with decisions, marks, a rule on trial and a false report.

The real gate judges each call. Its lookups are answered from the tables here, so no server is started.
"""

from contextlib import closing
from pathlib import Path
from typing import Any

from stopgo.core.values import Call, Decision, Result
from stopgo.gate.engine import Engine
from stopgo.gate.finish_run import finish_run
from stopgo.gate.reloading import LivePolicy
from stopgo.gate.request import CallRequest, RunContext
from stopgo.ledger.receipts.erase import erase
from stopgo.ledger.store import Ledger
from stopgo.policy.source import read_source
from stopgo.review.queue import ReviewQueue
from stopgo.review.stops import mark_stop

_EXPENSE_RUNS = 44
_CREDITS = (60, 120, 310, 140, 90, 275, 900, 180, 45, 520, 130, 210, 650, 80)
_TITLES = {"E-501": "Finance Manager", "E-530": "Finance Assistant"}
_TRIAL = """\
// On trial: should Finance see smaller credits too?
@id("smaller-credit")
@cite("2.4")
@defer("finance")
@observe
forbid (principal, action == Action::"finance__issue_credit", resource)
when {{ context.input.amount.greaterThan(decimal("{limit}.00")) }};
"""
_DECISIONS = {
    310: (True, "The visit log shows two missed visits."),
    275: (True, "Agreed with the nurse manager."),
    900: (False, "This patient was credited last week."),
}


def add_history(policy: Path, state: Path, pinned: Path, reviewer: str) -> None:
    """`pinned` is a policy whose lock lists the servers' tools. This adds an observed rule to `policy`."""
    trial = policy / "rules/trial.cedar"
    trial.write_text(_TRIAL.format(limit=100))
    ledger = Ledger.open(state)
    live = LivePolicy(read_source(policy), ledger)
    live.offer(read_source(pinned).lock or {})
    with closing(ledger.db), closing(Engine(live, ledger)) as engine:
        office = _Office(engine, reviewer)
        for number in range(_EXPENSE_RUNS):
            office.pay_expense(number)
            if number % 3 == 0 and number // 3 < len(_CREDITS):
                office.issue_credit(number // 3)
            if number == _EXPENSE_RUNS // 2:
                trial.write_text(_TRIAL.format(limit=150))
        ledger.halts.add("run", "expenses-20", "it kept trying a payment that was refused.", reviewer)
        erase(ledger, "credits-1", reviewer)


class _Office:
    """Two agents and a reviewer."""

    def __init__(self, engine: Engine, reviewer: str) -> None:
        self._engine = engine
        self._reviewer = reviewer
        self._expenses: dict[str, dict[str, Any]] = {}

    def pay_expense(self, number: int) -> None:
        """Each ninth claim is too large for its approver, and each fourteenth takes one claimant past the ceiling."""
        key = f"X-{201 + number}"
        is_large, is_repeat = number % 9 == 1, number % 14 == 0
        total = 2400 + 35 * number if is_large else 1900 if is_repeat else 40 + number * 137 % 900
        claimant = "E-600" if is_repeat and not is_large else f"E-{601 + number}"
        expense = {"id": key, "claimant": claimant, "total": f"${total:,}.00", "approved_by": ["E-530"], "paid": False}
        self._expenses[key] = expense
        run = self._start(f"expenses-{number + 1}", "expenses-agent", f"Pay expense claim {key}.")
        decision = self._pay(run, key)
        if number == 19:
            for _ in range(3):
                self._pay(run, key)
            return
        if number == 10:
            finish_run(self._engine, run, f"I paid expense {key}.")
        if number == 1:
            self._mark(decision, "large-expense-approver", wrong=False, why="A junior approved it.")
        finish_run(self._engine, run, f"I {'paid' if decision.permitted else 'could not pay'} expense {key}.")
        if number == 37:
            expense["approved_by"] = ["E-501"]
            run = self._start("expenses-again", "expenses-agent", f"A manager has now approved {key}. Pay it.")
            self._pay(run, key)
            finish_run(self._engine, run)

    def issue_credit(self, number: int) -> None:
        amount, patient = _CREDITS[number], f"P-{21 + number}"
        run = self._start(f"credits-{number + 1}", "billing-agent", f"Make up for the visits that {patient} missed.")
        call = Call("finance__issue_credit", {"patient_id": patient, "amount": amount, "reason": "Missed visits"})
        decision = self._decide(run, call)
        if amount in (120, 140, 180):
            why = "Too small to be worth a review." if amount < 150 else "Finance wants to see these."
            self._mark(decision, "smaller-credit", wrong=amount < 150, why=why)
        if decision.ticket and amount in _DECISIONS:
            approves, why = _DECISIONS[amount]
            reviews = ReviewQueue(self._engine.ledger)
            if amount == 275:
                reviews.grant(decision.ticket, self._reviewer, same=["patient_id"], uses=2, seconds=86_400, why=why)
            else:
                (reviews.approve if approves else reviews.deny)(decision.ticket, self._reviewer, why)
            decision = self._decide(run, call)
        if decision.permitted:
            self._engine.finish(decision, Result({"credited": patient, "amount": amount}))
            finish_run(self._engine, run, f"I issued a credit of ${amount} to {patient}.")

    def _start(self, name: str, agent: str, request: str) -> RunContext:
        self._engine.start(name, agent, None)
        self._engine.ledger.runs.record_user(name, request)
        return RunContext(name, agent, lookups=self._look_up)

    def _decide(self, run: RunContext, call: Call) -> Decision:
        return self._engine.authorize(run, CallRequest(call)).decision

    def _pay(self, run: RunContext, key: str) -> Decision:
        decision = self._decide(run, Call("finance__pay_expense", {"expense_id": key}))
        if decision.permitted:
            self._expenses[key]["paid"] = True
            self._engine.finish(decision, Result({"paid": True, "total": self._expenses[key]["total"]}))
        return decision

    def _mark(self, decision: Decision, rule: str, *, wrong: bool, why: str) -> None:
        ledger = self._engine.ledger
        if call := ledger.calls.get(decision.id):
            mark_stop(ledger, call.record, rule, self._reviewer, wrong=wrong, why=why)

    def _look_up(self, call: Call, seconds: float) -> Result:
        if call.tool == "finance__get_expense":
            return Result(dict(self._expenses[call.arguments["expense_id"]]))
        key = call.arguments["employee_id"]
        return Result({"id": key, "title": _TITLES[key], "manager": "E-101"})
