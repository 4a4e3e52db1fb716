"""SIGKILL for the gateway, the hook's process and an approval."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from fault_parts import oracle
from fault_parts.fork_server import TIMEOUT, until
from fault_parts.gateway import Gateway
from fault_parts.hook import Hook
from fault_parts.kill_timer import KillTimer

_AGENTS = 3


def kill_gateway(scenario, kills):
    """Two gateways share the ledger and its ceilings, so one often dies while the other is writing."""

    scenario.payments_per_account = 16

    def stream(gateway, flowing, ending):
        kind = None
        while kind != "cut" and not ending.is_set():
            kind = gateway.pay(scenario.payment()).kind
            flowing.set()
        return kind

    def kill_in_turn(remaining):
        while remaining:
            with Gateway(scenario) as gateway:
                scenario.expect_recovery(gateway)
                flowing, ending = threading.Event(), threading.Event()
                agents = [pool.submit(stream, gateway, flowing, ending) for _ in range(_AGENTS)]
                flowing.wait(TIMEOUT)
                time.sleep(scenario.random.uniform(0, 0.03))
                ending.set()
                gateway.process.kill()
                hit = "cut" in [agent.result() for agent in agents]
                scenario.count("kills" if hit else "more came too late")
                if hit:
                    remaining -= 1

    with ThreadPoolExecutor(2 + 2 * _AGENTS) as pool:
        list(pool.map(kill_in_turn, (kills // 2, kills - kills // 2)))
    with Gateway(scenario) as gateway:
        scenario.expect_recovery(gateway)


def kill_hook(scenario, kills):
    """The process is paused until the clients have sent their events. Otherwise a kill would mostly find it idle."""
    timer = KillTimer(scenario, 0.01)
    scenario.payments_per_account = 40
    ran = []
    while timer.hits < kills:
        with Hook(scenario) as hook:
            first = scenario.isolated_payment()
            answer = hook.obey(hook.send("before", first), first)
            scenario.expect(answer.kind == "paid", f"no recovery: an honest call through the hook got {answer}")
            events = [("before", scenario.payment()) for _ in range(3)] + [
                ("after", each) for each in [first, *ran[:1]]
            ]
            scenario.random.shuffle(events)
            hook.process.signal(signal.SIGSTOP)
            clients = [(kind, payment, hook.send(kind, payment)) for kind, payment in events]
            for *_, client in clients:
                until(lambda client=client: hook.is_waiting(client), "a hook's client")
            hook.process.signal(signal.SIGCONT)
            timer.wait()
            hook.process.kill()
            ran = []
            cut_before = len(scenario.cut)
            for kind, payment, client in clients:
                if kind == "before":
                    if hook.obey(client, payment).kind == "paid":
                        ran.append(payment)
                elif not hook.is_recorded(client, payment):
                    scenario.cut.append(payment.id)
            timer.landed(len(scenario.cut) > cut_before)
    with Hook(scenario, cold=not scenario.quick) as hook:
        scenario.expect_recovery(hook)


def kill_approval(scenario, kills):
    """Half are of `stopgo review approve`, and half of the gateway that spends the approval."""
    approving, spending = KillTimer(scenario, 0.005), KillTimer(scenario, 0.01)
    with Gateway(scenario) as survivor:
        while approving.hits + spending.hits < kills:
            payment = scenario.large_payment()
            ticket = survivor.pay(payment).ticket
            if approving.hits <= spending.hits:
                _kill_the_reviewer(scenario, approving, ticket, payment)
            else:
                _kill_the_retry(scenario, spending, ticket, payment, survivor)
            for answer in [survivor.begin(payment) for _ in range(2)]:
                answer()
            scenario.told(("use", ticket))  # If no retry has used it by now, the approval was lost.
        scenario.expect_recovery(survivor)


def _kill_the_reviewer(scenario, timer, ticket, payment):
    process = scenario.begin_approval(ticket, payment)
    scenario.await_ledger(process)
    timer.wait()
    process.kill()
    was_told = "is approved" in process.result()[1]
    timer.landed(not was_told)
    if was_told:
        scenario.told(("approval", ticket))
    elif scenario.approve(ticket, payment):
        scenario.count("approvals cut before their record")
    else:
        scenario.count("approvals cut after it")


def _kill_the_retry(scenario, timer, ticket, payment, survivor):
    scenario.expect(scenario.approve(ticket, payment), f"no recovery: {ticket} could not be approved")
    with Gateway(scenario) as victim:
        scenario.expect_recovery(victim)
        pending = [victim.begin(payment) for _ in range(2)]
        rivals = [survivor.begin(payment)] if scenario.random.random() < 0.25 else []
        timer.wait()
        victim.process.kill()
        kinds = [answer().kind for answer in pending]
        if timer.landed("cut" in kinds):
            was_spent = scenario.rows(_spent(ticket))
            scenario.count("retries cut after spending it" if was_spent else "retries cut before spending it")
        for answer in rivals:
            answer()


def _spent(ticket):
    return f"SELECT 1 FROM tickets WHERE id = '{ticket}' AND state = 'used'"


def count_wasted_approvals(scenario):
    """Count the approvals that a killed call used up. Call this after `judge`."""
    ran = {effect.account for effect in scenario.observed.effects if effect.amount > oracle.LARGE}
    scenario.count(
        "spent on a call that never ran", sum(name not in ran for name, _ in scenario.observed.approvals.values())
    )
