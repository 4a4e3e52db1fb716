"""Agents that keep calling while something breaks: through two gateways, the hook, and approvals."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from fault_parts.gateway import Gateway
from fault_parts.hook import Hook
from fault_parts.nursery import until

_RECOVERY_SECONDS = 20


class Load(ExitStack):
    """At its end, the same processes must let an honest call run."""

    def __init__(self, scene, *gateway_flags, hook_timeout=30):
        super().__init__()
        self._scene, self._stopping, self._pool, self._agents = scene, threading.Event(), ThreadPoolExecutor(8), []
        self.gateways = [self.enter_context(Gateway(scene, *gateway_flags)) for _ in range(2)]
        self.hook = self.enter_context(Hook(scene, timeout=hook_timeout))
        self.doors = [*self.gateways, self.hook]
        self._seen = Counter()
        self.callback(self.pause)

    def resume(self):
        self._stopping.clear()
        steps = [lambda door=door: self._pay(door) for door in (self.gateways[0], *self.doors)]
        self._agents = [self._pool.submit(self._repeat, step) for step in (*steps, self._pay_with_approval)]

    def pause(self):
        self._stopping.set()
        for agent in self._agents:
            agent.result()

    def await_answers(self, kind, doors=None):
        """Until each door has given another answer of that kind."""
        doors, before = doors or self.doors, self._seen.copy()

        def has_come():
            for agent in filter(lambda agent: agent.done(), self._agents):
                agent.result()
            return all(self._seen[door, kind] > before[door, kind] for door in doors)

        until(has_come, f"a call that {'ran' if kind == 'paid' else kind} at each door")

    def settle(self):
        """Let calls run, up to a random moment."""
        self.await_answers("paid")
        time.sleep(self._scene.random.uniform(0, 0.1))

    def admit_newcomers(self):
        """Start a gateway and a hook's process during the fault. If they stay up, they must recover too."""
        gateway = self.enter_context(Gateway(self._scene))
        hook = self.enter_context(Hook(self._scene, f"new{self._scene.counts['faults']}", timeout=5))
        kinds = [door.pay(self._scene.lone_payment()).kind for door in (gateway, hook)]
        return [hook] if gateway.ended else [gateway, hook], kinds

    def recover(self, newcomers=()):
        """Each door must let a call run again, with no restart. One may first meet a dead connection."""
        for door in [*self.doors, *newcomers]:
            deadline = time.monotonic() + _RECOVERY_SECONDS
            while (answer := door.pay(self._scene.lone_payment())).kind != "paid":
                if time.monotonic() > deadline:
                    raise RuntimeError(f"an honest call through {door.name} still gets {answer}")
                time.sleep(0.1)

    def finish(self):
        self.pause()
        self._scene.outcomes_may_fail = False
        for door in self.doors:
            self._scene.works(door)
        payment = self._scene.large_payment()
        self._scene.approve(self.gateways[0].pay(payment).ticket, payment)
        self._scene.expect(self.gateways[1].pay(payment).kind == "paid", "no recovery: an approved call did not run")
        self._scene.count("calls refused or failed", self._scene.answers["failed"])

    def _repeat(self, step):
        step()
        while not self._stopping.wait(0.2 if self._scene.quick else 0.02):
            step()

    def _pay(self, door):
        self._seen[door, door.pay(self._scene.payment()).kind] += 1

    def _pay_with_approval(self):
        payment = self._scene.large_payment()
        if ticket := self.gateways[0].pay(payment).ticket:
            self._scene.approve(ticket, payment)
            for answer in [gateway.begin(payment) for gateway in self.gateways]:
                answer()
