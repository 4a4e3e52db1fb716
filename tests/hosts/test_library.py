"""The decorator, on plain Python functions."""

import asyncio
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import pydantic
import pytest

import stopgo
from stopgo import Deferred, Denied, Gate, PolicyError, StopgoError
from stopgo.ledger.store import Ledger
from support import forbid

RULES = forbid("big", "pay", 'context.input.amount.greaterThan(decimal("500.00"))') + forbid(
    "odd", "pay", 'context.input.amount == decimal("13.0")', "@defer"
)


def states():
    return [call.state for call in Ledger.open().calls.find()]


def test_a_guarded_function_runs_only_when_permitted(policy):
    gate, paid = Gate(policy(RULES)), []

    @gate.guard
    def pay(to: str, amount: Decimal = Decimal(900)) -> str:
        """Pay someone."""
        paid.append(amount)
        return "ok"

    assert pay("a", Decimal(5)) == "ok"
    for arguments, refusal in (((), Denied), ((13,), Deferred), (("5",), Denied), ((object(),), Denied)):
        with pytest.raises(refusal) as raised:
            pay("a", *arguments)
        assert str(pickle.loads(pickle.dumps(raised.value))).startswith("stopgo: de")
    assert paid == [5]
    assert states() == ["success", *["stopped"] * 4]
    assert (pay.__doc__, list(inspect.signature(pay).parameters)) == ("Pay someone.", ["to", "amount"])


def test_async_functions_and_lookups_share_the_callers_loop_and_keep_their_runs_apart(policy):
    actions = """
        @action
        class Pay:
            open: bool

        @route("pay")
        def pay(world) -> Pay:
            return Pay(world.lookup("is_open"))
    """
    gate = Gate(policy(RULES + forbid("closed", "Pay", "!context.open"), toml="[lookups.is_open]", actions=actions))
    loops = set()

    @gate.lookup
    async def is_open():
        loops.add(asyncio.get_running_loop())
        return True

    @gate.guard
    async def pay(amount: float):
        loops.add(asyncio.get_running_loop())
        return gate.current_run.name

    async def agent(name, amount):
        with gate.run(name):
            await asyncio.sleep(0)
            return await pay(amount)

    async def both():
        return await asyncio.gather(agent("r1", 1.5), agent("r2", 501.0), agent("r3", 2.0), return_exceptions=True)

    first, second, third = asyncio.run(both())
    assert (first, second.decision.run, second.decision.rules, third) == ("r1", "r2", ["big"], "r3")
    assert len(loops) == 1 and inspect.iscoroutinefunction(pay)


def test_an_exception_is_an_unknown_outcome_unless_it_is_declared_a_failure(policy):
    gate = Gate(policy())

    @gate.guard(failures=(ValueError,), ignore=["error"])
    def pay(error):
        raise error

    for error in (ValueError, TimeoutError, KeyboardInterrupt):
        with pytest.raises(error):
            pay(error)
    assert states() == ["failure", "unknown", "unknown"]


@dataclass
class Address:
    country: Literal["NO", "SE", "KP"]


class Payee(pydantic.BaseModel):
    address: Address
    tags: list[str] = []


def test_methods_models_and_keywords_are_judged_on_a_copy(policy):
    rules = forbid("where", "send", 'context.input.payee.address.country == "KP"')
    gate = Gate(policy(rules))

    class Bank:
        @gate.guard(name="send")
        def transfer(self, payee: Payee, **options):
            return payee, options

    payee = Payee(address=Address("NO"))
    ran_with, options = Bank().transfer(payee, fast=True)
    assert ran_with == payee and ran_with is not payee and options == {"fast": True}
    assert next(Ledger.open().calls.find()).arguments == {
        "fast": True,
        "payee": {"address": {"country": "NO"}, "tags": []},
    }
    with pytest.raises(Denied):
        Bank().transfer(Payee(address=Address("KP")))


def test_a_rule_on_no_guarded_function_stops_everything(policy):
    gate = Gate(policy(RULES))

    @gate.guard
    def pays(amount: float):
        raise AssertionError("ran")

    for attempt in (gate.check, lambda: pays(1)):
        with pytest.raises(PolicyError, match="Did you mean `pays`"):
            attempt()


def test_a_generator_cannot_be_guarded(policy):
    def stream():
        yield 1

    with pytest.raises(StopgoError, match="generator"):
        Gate(policy()).guard(stream)


def test_a_policy_is_never_taken_from_the_current_folder(policy, monkeypatch):
    monkeypatch.chdir(policy())
    with pytest.raises(StopgoError, match="No policy was named"):
        Gate()


def test_every_public_name_resolves_to_itself():
    assert [name for name in stopgo.__all__ if name != "Private" and getattr(stopgo, name).__name__ != name] == []


def test_a_thread_cannot_slip_out_of_its_run(policy):
    gate = Gate(policy())
    pay = gate.guard(name="pay")(lambda: gate.current_run.name)

    def inside(run):
        with run:
            return pay()

    with gate.run("r1") as run, ThreadPoolExecutor() as pool:
        with pytest.raises(StopgoError, match="outside any run"):
            pool.submit(pay).result()
        assert pool.submit(inside, run).result() == "r1"
    assert pay().startswith("r_")
