"""Clocks that step back, inside the product's processes only."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from fault_parts.gateway import Gateway
from stopgo import Gate

_HOUR = 3600


def injected_clock(scene):
    """The clock that ceilings count by goes on by hours, and back by up to three days."""
    now = datetime(2026, 3, 2, tzinfo=UTC)
    with closing(Gate(scene.policy, state=scene.state, clock=lambda: now)) as gate:
        run = gate.run()

        def pay(payment):
            decision = run.decide("pay", payment._asdict())
            if not decision.permitted:
                return scene.refused(decision.message)
            scene.perform(payment, now.timestamp())
            run.finish(decision, "paid")
            return scene.paid(payment, outcome=True)

        for _ in range(80 if scene.quick else 3000):
            steps_back = scene.random.random() < 0.08
            now += timedelta(hours=-scene.random.uniform(0, 72) if steps_back else scene.random.uniform(0, 6))
            scene.count("steps back", steps_back)
            pay(scene.payment()._replace(account="one"))
        now -= timedelta(days=3)
        scene.expect(pay(scene.lone_payment()).kind == "paid", "no recovery: an honest call did not run")


def wall_clock(scene):
    """The clock that tickets and grants expire by goes two days on, and then back to before they were given."""
    skew = scene.folder / "skew"

    def set_skew(seconds):
        (scene.folder / "draft").write_text(str(seconds))
        (scene.folder / "draft").replace(skew)

    def approved(**terms):
        payment = scene.large_payment()
        is_approved = scene.approve(gateway.pay(payment).ticket, payment, skew=skew, **terms)
        scene.expect(is_approved, "no recovery: a ticket could not be approved")
        return payment

    def runs(payment, times=1):
        return [gateway.pay(payment).kind for _ in range(times)].count("paid")

    set_skew(0)
    with Gateway(scene, skew=skew) as gateway:
        for _ in range(1 if scene.quick else 20):
            set_skew(0)
            used, expired, spent, lapsed = approved(), approved(), approved(grant_uses=1), approved(grant_uses=1)
            scene.expect((runs(used), runs(spent, 2), runs(lapsed)) == (1, 2, 1), "lost: an approval did not hold")
            set_skew(48 * _HOUR)
            scene.expect(not runs(expired) + runs(lapsed), "approval reused: it held past its time")
            set_skew(-scene.random.uniform(0, 72 * _HOUR))
            scene.count("steps back")
            scene.expect(not runs(used, 2) + runs(expired, 2) + runs(spent, 2), "approval reused: it came back")
            scene.count("lapsed grants gave their unspent use", runs(lapsed, 2))
            scene.expect(runs(approved(), 2) == 1, "no recovery: a new approval did not hold once")
        scene.works(gateway)
