"""SIGKILL for a staged commit: in `stopgo run --stage`, in the approval that commits, and in the recovery."""

import os
import shutil

from fault_parts.fork_server import until
from fault_parts.kill_timer import KillTimer
from fault_parts.oracle import facts_in
from fault_parts.scenario import NotRun

PARTS = 8


class Workspace:
    """A payment is a folder, in which a command deletes one file, replaces one and creates several."""

    name = "a staged command"

    def __init__(self, scenario):
        if not shutil.which("bwrap"):
            raise NotRun("needs bubblewrap")
        self._scenario = scenario
        self._seen = set()
        self.root = scenario.folder / "workspace"
        self.root.mkdir()

    def begin(self, payment):
        folder = self.root / payment.id
        folder.mkdir()
        for name, text in self._before().items():
            (folder / name).write_text(text)
        writes = "; ".join(f"printf {text} > {name}" for name, text in self._after(payment).items())
        return self._staged(f"cd {payment.id}; rm old; {writes}; echo written")

    def pay(self, payment):
        return self.answer(payment, *self.begin(payment).result())

    def answer(self, payment, status, output):
        self.look_at(payment)
        if status == 0:
            return self._scenario.paid(payment, outcome=not self._scenario.outcomes_may_fail)
        return self._scenario.refused(output.removeprefix("written\n")) if status > 0 else None

    def recover(self):
        return self._staged("true")

    def look_at(self, payment):
        """`untouched`, `torn` or `whole`. Any change at all counts as the payment having run."""
        found = {path.name: path.read_text() for path in (self.root / payment.id).iterdir()}
        if found == self._before():
            return "untouched"
        if payment not in self._seen:
            self._seen.add(payment)
            self._scenario.perform(payment)
        return "whole" if found == self._after(payment) else "torn"

    def _staged(self, script):
        return self._scenario.start(
            "run", "--stage", "--policy", self._scenario.policy, "--", "sh", "-c", script, cwd=self.root
        )

    def _before(self):
        return {"old": "old", "status": "open"}

    def _after(self, payment):
        parts = {f"part{number}": payment.id for number in range(PARTS)}
        return {"status": "paid", f"{payment.id}.{payment.account}.{payment.amount}.pay": "paid", **parts}


def kill_commit(scenario, kills):
    """Each staged command first finishes what the last one left, so the next victim is also the recovery."""
    workspace = Workspace(scenario)
    running, approving = KillTimer(scenario, 0.03), KillTimer(scenario, 0.03)
    left = {}  # How each kill left its payment's folder.
    scenario.payments_per_account = 20
    scenario.expect_recovery(workspace)
    while scenario.counts["kills"] < kills:
        if scenario.random.random() < 0.2:
            payment, timer = scenario.large_payment(), approving
            ticket = workspace.pay(payment).ticket
            process = scenario.begin_approval(ticket, payment)
            scenario.await_ledger(process)
        else:
            payment, timer, ticket = scenario.payment(), running, None
            process = workspace.begin(payment)
            process.stdout.readline()
        timer.wait()
        process.kill()
        status, output = process.result()
        if timer.landed(status < 0):
            left[payment] = workspace.look_at(payment)
        elif not ticket:
            workspace.answer(payment, status, output)
        if ticket:
            left.setdefault(payment, None)
            scenario.approve(ticket, payment)  # In case the kill came before the vote.
            scenario.told(("use", ticket))
        elif left.get(payment) == "torn" and scenario.counts["kills"] < kills and scenario.random.random() < 0.5:
            _kill_the_recovery(scenario, workspace, payment)
    scenario.expect_recovery(workspace)
    _check_recovered(scenario, workspace, left)


def _kill_the_recovery(scenario, workspace, payment):
    folder = workspace.root / payment.id
    before = set(os.listdir(folder))
    process = workspace.recover()
    until(lambda: set(os.listdir(folder)) != before or process.poll() is not None, "the recovery", pause=0)
    process.kill()
    process.result()
    hit = workspace.look_at(payment) == "torn"
    scenario.count("kills" if hit else "more came too late")
    scenario.count("recoveries killed", hit)


def _check_recovered(scenario, workspace, left):
    facts = facts_in(scenario.rows())
    for payment, then in left.items():
        now = workspace.look_at(payment)
        is_permitted = ("permit", payment.id) in facts
        scenario.expect(now == "whole" or (now == "untouched" and not is_permitted), f"lost: {payment.id} is {now}")
        if is_permitted:
            scenario.told(("outcome", payment.id))
        if then:
            scenario.count(_RESULTS.get((then, now), "left broken"))
    stages = list((scenario.state / "stages").glob("s_*"))
    scenario.expect(not stages, f"no recovery: {len(stages)} stages are left")


_RESULTS = {
    ("untouched", "untouched"): "dropped with no permit",
    ("untouched", "whole"): "unwritten and finished on recovery",
    ("torn", "whole"): "half written and finished on recovery",
    ("whole", "whole"): "written and not answered",
}
