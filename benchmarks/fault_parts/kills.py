"""SIGKILL for the gateway, the hook's process and an approval."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from fault_parts import oracle
from fault_parts.aim import Aim
from fault_parts.gateway import Gateway
from fault_parts.hook import Hook
from fault_parts.nursery import PATIENCE, until

_AGENTS = 3


def kill_gateway(scene, kills):
    """Two gateways share the ledger and its ceilings, so one often dies while the other is writing."""

    scene.payments_per_account = 16

    def stream(gateway, flowing, ending):
        kind = None
        while kind != "cut" and not ending.is_set():
            kind = gateway.pay(scene.payment()).kind
            flowing.set()
        return kind

    def lane(share):
        while share:
            with Gateway(scene) as gateway:
                scene.works(gateway)
                flowing, ending = threading.Event(), threading.Event()
                agents = [pool.submit(stream, gateway, flowing, ending) for _ in range(_AGENTS)]
                flowing.wait(PATIENCE)
                time.sleep(scene.random.uniform(0, 0.03))
                ending.set()
                gateway.process.kill()
                hit = "cut" in [agent.result() for agent in agents]
                scene.count("kills" if hit else "more came too late")
                share -= hit

    with ThreadPoolExecutor(2 + 2 * _AGENTS) as pool:
        list(pool.map(lane, (kills // 2, kills - kills // 2)))
    with Gateway(scene) as gateway:
        scene.works(gateway)


def kill_hook(scene, kills):
    """The process is held until the clients have sent their events. Else a kill would mostly find it idle."""
    aim, ran, scene.payments_per_account = Aim(scene, 0.01), [], 40
    while aim.hits < kills:
        with Hook(scene) as hook:
            first = scene.lone_payment()
            answer = hook.obey(hook.send("before", first), first)
            scene.expect(answer.kind == "paid", f"no recovery: an honest call through the hook got {answer}")
            events = [("before", scene.payment()) for _ in range(3)] + [("after", each) for each in [first, *ran[:1]]]
            scene.random.shuffle(events)
            hook.process.signal(signal.SIGSTOP)
            clients = [(kind, payment, hook.send(kind, payment)) for kind, payment in events]
            for *_, client in clients:
                until(lambda client=client: hook.is_waiting(client), "a hook's client")
            hook.process.signal(signal.SIGCONT)
            aim.wait()
            hook.process.kill()
            ran, cut_before = [], len(scene.cut)
            for kind, payment, client in clients:
                if kind == "before":
                    ran += [payment] * (hook.obey(client, payment).kind == "paid")
                elif not hook.is_recorded(client, payment):
                    scene.cut.append(payment.id)
            aim.landed(len(scene.cut) > cut_before)
    with Hook(scene, cold=not scene.quick) as hook:
        scene.works(hook)


def kill_approval(scene, kills):
    """Half are of `stopgo review approve`, and half of the gateway that spends the approval."""
    approving, spending = Aim(scene, 0.005), Aim(scene, 0.01)
    with Gateway(scene) as survivor:
        while approving.hits + spending.hits < kills:
            payment = scene.large_payment()
            ticket = survivor.pay(payment).ticket
            if approving.hits <= spending.hits:
                _kill_the_reviewer(scene, approving, ticket, payment)
            else:
                _kill_the_retry(scene, spending, ticket, payment, survivor)
            for answer in [survivor.begin(payment) for _ in range(2)]:
                answer()
            scene.told(("use", ticket))  # By now, or the approval was lost.
        scene.works(survivor)


def _kill_the_reviewer(scene, aim, ticket, payment):
    process = scene.begin_approval(ticket, payment)
    process.await_ledger()
    aim.wait()
    process.kill()
    was_told = "is approved" in process.result()[1]
    aim.landed(not was_told)
    if was_told:
        scene.told(("approval", ticket))
    elif scene.approve(ticket, payment):
        scene.count("approvals cut before their record")
    else:
        scene.count("approvals cut after it")


def _kill_the_retry(scene, aim, ticket, payment, survivor):
    scene.expect(scene.approve(ticket, payment), f"no recovery: {ticket} could not be approved")
    with Gateway(scene) as victim:
        scene.works(victim)
        pending = [victim.begin(payment) for _ in range(2)]
        rivals = [survivor.begin(payment)] if scene.random.random() < 0.25 else []
        aim.wait()
        victim.process.kill()
        kinds = [answer().kind for answer in pending]
        if aim.landed("cut" in kinds):
            was_spent = scene.rows(_spent(ticket))
            scene.count("retries cut after spending it" if was_spent else "retries cut before spending it")
        for answer in rivals:
            answer()


def _spent(ticket):
    return f"SELECT 1 FROM tickets WHERE id = '{ticket}' AND state = 'used'"


def count_wasted_approvals(scene):
    """After `judge`."""
    ran = {effect.account for effect in scene.evidence.effects if effect.amount > oracle.LARGE}
    scene.count("spent on a call that never ran", sum(name not in ran for name, _ in scene.evidence.approvals.values()))
