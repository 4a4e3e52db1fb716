"""Agents that keep calling while something breaks: through two gateways, the hook, and approvals."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from fault_parts.fork_server import until
from fault_parts.gateway import Gateway
from fault_parts.hook import Hook

_RECOVERY_SECONDS = 20


class Load(ExitStack):
    """Two gateways and a hook, with agents that call them from threads. After a fault, the same processes must work."""

    def __init__(self, scenario, *gateway_flags, hook_timeout=30, think_seconds=None):
        """`think_seconds` is how long an agent waits between its calls."""
        super().__init__()
        self.in_flight = set()
        """The ids of the plain payments that wait for an answer now."""
        self._scenario = scenario
        self._think_seconds = think_seconds or (0.2 if scenario.quick else 0.02)
        self._stopping = threading.Event()
        self._pool = ThreadPoolExecutor(8)
        self._agents = []
        self.gateways = [self.enter_context(Gateway(scenario, *gateway_flags)) for _ in range(2)]
        self.hook = self.enter_context(Hook(scenario, timeout=hook_timeout))
        self.hosts = [*self.gateways, self.hook]
        self._seen = Counter()
        self.callback(self.pause)

    def resume(self):
        self._stopping.clear()
        steps = [lambda host=host: self._pay(host) for host in (self.gateways[0], *self.hosts)]
        self._agents = [self._pool.submit(self._repeat, step) for step in (*steps, self._pay_with_approval)]

    def pause(self):
        self._stopping.set()
        for agent in self._agents:
            agent.result()

    def await_answers(self, kind, hosts=None):
        """Wait until each host has given another answer of that kind."""
        hosts = hosts or self.hosts
        before = self._seen.copy()

        def has_come():
            for agent in filter(lambda agent: agent.done(), self._agents):
                agent.result()
            return all(self._seen[host, kind] > before[host, kind] for host in hosts)

        until(has_come, f"a call that {'ran' if kind == 'paid' else kind} at each host")

    def settle(self):
        """Let calls run, up to a random moment."""
        self.await_answers("paid")
        time.sleep(self._scenario.random.uniform(0, 0.1))

    def start_more_hosts(self):
        """Start a gateway and a hook's process during the fault. If they stay up, they must recover too."""
        gateway = self.enter_context(Gateway(self._scenario))
        hook = self.enter_context(Hook(self._scenario, f"new{self._scenario.counts['faults']}", timeout=5))
        kinds = [host.pay(self._scenario.isolated_payment()).kind for host in (gateway, hook)]
        return [hook] if gateway.ended else [gateway, hook], kinds

    def recover(self, new_hosts=()):
        """Each host must let a call run again, with no restart. Its first tries may meet a dead connection."""
        for host in [*self.hosts, *new_hosts]:
            deadline = time.monotonic() + _RECOVERY_SECONDS
            while (answer := host.pay(self._scenario.isolated_payment())).kind != "paid":
                if time.monotonic() > deadline:
                    raise RuntimeError(f"an honest call through {host.name} still gets {answer}")
                time.sleep(0.1)

    def finish(self):
        """Stop the agents. Then a plain call at each host, and an approved one, must run at the first try."""
        self.pause()
        self._scenario.outcomes_may_fail = False
        for host in self.hosts:
            self._scenario.expect_recovery(host)
        payment = self._scenario.large_payment()
        self._scenario.approve(self.gateways[0].pay(payment).ticket, payment)
        self._scenario.expect(self.gateways[1].pay(payment).kind == "paid", "no recovery: an approved call did not run")
        self._scenario.count("calls refused or failed", self._scenario.answers["failed"])

    def _repeat(self, step):
        step()
        while not self._stopping.wait(self._think_seconds):
            step()

    def _pay(self, host):
        payment = self._scenario.payment()
        self.in_flight.add(payment.id)
        answer = host.pay(payment)
        self.in_flight.remove(payment.id)
        self._seen[host, answer.kind] += 1

    def _pay_with_approval(self):
        payment = self._scenario.large_payment()
        if ticket := self.gateways[0].pay(payment).ticket:
            self._scenario.approve(ticket, payment)
            for answer in [gateway.begin(payment) for gateway in self.gateways]:
                answer()
