"""SIGKILL for a staged commit: in `stopgo run --stage`, in the approval that commits, and in the recovery."""

import os
import shutil

from fault_parts.aim import Aim
from fault_parts.nursery import until
from fault_parts.oracle import facts_in
from fault_parts.scene import NotRun

PARTS = 8


class Workspace:
    """A payment is a folder, in which a command deletes one file, replaces one and creates several."""

    name = "a staged command"

    def __init__(self, scene):
        if not shutil.which("bwrap"):
            raise NotRun("needs bubblewrap")
        self._scene, self.root, self._seen = scene, scene.folder / "workspace", set()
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
            return self._scene.paid(payment, outcome=not self._scene.outcomes_may_fail)
        return self._scene.refused(output.removeprefix("written\n")) if status > 0 else None

    def recover(self):
        return self._staged("true")

    def look_at(self, payment):
        """`untouched`, `torn` or `whole`. Any change at all counts as the payment having run."""
        found = {path.name: path.read_text() for path in (self.root / payment.id).iterdir()}
        if found == self._before():
            return "untouched"
        if payment not in self._seen:
            self._seen.add(payment)
            self._scene.perform(payment)
        return "whole" if found == self._after(payment) else "torn"

    def _staged(self, script):
        return self._scene.start(
            "run", "--stage", "--policy", self._scene.policy, "--", "sh", "-c", script, cwd=self.root
        )

    def _before(self):
        return {"old": "old", "status": "open"}

    def _after(self, payment):
        parts = {f"part{number}": payment.id for number in range(PARTS)}
        return {"status": "paid", f"{payment.id}.{payment.account}.{payment.amount}.pay": "paid", **parts}


def kill_commit(scene, kills):
    """Each staged command first finishes what the last one left, so the next victim is also the recovery."""
    workspace, running, approving, left = Workspace(scene), Aim(scene, 0.03), Aim(scene, 0.03), {}
    scene.payments_per_account = 20
    scene.works(workspace)
    while scene.counts["kills"] < kills:
        if scene.random.random() < 0.2:
            payment, aim = scene.large_payment(), approving
            ticket = workspace.pay(payment).ticket
            process = scene.begin_approval(ticket, payment)
            process.await_ledger()
        else:
            payment, aim, ticket = scene.payment(), running, None
            process = workspace.begin(payment)
            process.stdout.readline()
        aim.wait()
        process.kill()
        status, output = process.result()
        if aim.landed(status < 0):
            left[payment] = workspace.look_at(payment)
        elif not ticket:
            workspace.answer(payment, status, output)
        if ticket:
            left.setdefault(payment, None)
            scene.approve(ticket, payment)  # In case the kill came before the vote.
            scene.told(("use", ticket))
        elif left.get(payment) == "torn" and scene.counts["kills"] < kills and scene.random.random() < 0.5:
            _kill_the_recovery(scene, workspace, payment)
    scene.works(workspace)
    _check_recovered(scene, workspace, left)


def _kill_the_recovery(scene, workspace, payment):
    folder = workspace.root / payment.id
    before, process = set(os.listdir(folder)), workspace.recover()
    until(lambda: set(os.listdir(folder)) != before or process.poll() is not None, "the recovery", pause=0)
    process.kill()
    process.result()
    hit = workspace.look_at(payment) == "torn"
    scene.count("kills" if hit else "more came too late")
    scene.count("recoveries cut in turn", hit)


def _check_recovered(scene, workspace, left):
    facts = facts_in(scene.rows())
    for payment, then in left.items():
        now, is_permitted = workspace.look_at(payment), ("permit", payment.id) in facts
        scene.expect(now == "whole" or (now == "untouched" and not is_permitted), f"lost: {payment.id} is {now}")
        if is_permitted:
            scene.told(("outcome", payment.id))
        if then:
            scene.count(_FATES.get((then, now), "left broken"))
    stages = list((scene.state / "stages").glob("s_*"))
    scene.expect(not stages, f"no recovery: {len(stages)} stages are left")


_FATES = {
    ("untouched", "untouched"): "dropped with no permit",
    ("untouched", "whole"): "unwritten and finished on recovery",
    ("torn", "whole"): "half written and finished on recovery",
    ("whole", "whole"): "written and not answered",
}
