"""Clocks that step back, inside the product's processes only."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from fault_parts.gateway import Gateway
from stopgo import Gate

_HOUR = 3600


def injected_clock(scenario):
    """The clock that ceilings count by goes on by hours, and back by up to three days."""
    now = datetime(2026, 3, 2, tzinfo=UTC)
    with closing(Gate(scenario.policy, state=scenario.state, clock=lambda: now)) as gate:
        run = gate.run()

        def pay(payment):
            decision = run.decide("pay", payment._asdict())
            if not decision.permitted:
                return scenario.refused(decision.message)
            scenario.perform(payment, now.timestamp())
            run.finish(decision, "paid")
            return scenario.paid(payment, outcome=True)

        for _ in range(80 if scenario.quick else 3000):
            steps_back = scenario.random.random() < 0.08
            now += timedelta(hours=-scenario.random.uniform(0, 72) if steps_back else scenario.random.uniform(0, 6))
            scenario.count("steps back", steps_back)
            pay(scenario.payment()._replace(account="one"))
        now -= timedelta(days=3)
        scenario.expect(pay(scenario.isolated_payment()).kind == "paid", "no recovery: an honest call did not run")


def wall_clock(scenario):
    """The clock that tickets and grants expire by goes two days on, and then back to before they were given."""
    skew = scenario.folder / "skew"

    def set_skew(seconds):
        (scenario.folder / "draft").write_text(str(seconds))
        (scenario.folder / "draft").replace(skew)

    def approved(**terms):
        payment = scenario.large_payment()
        is_approved = scenario.approve(gateway.pay(payment).ticket, payment, skew=skew, **terms)
        scenario.expect(is_approved, "no recovery: a ticket could not be approved")
        return payment

    def runs(payment, times=1):
        return [gateway.pay(payment).kind for _ in range(times)].count("paid")

    set_skew(0)
    with Gateway(scenario, skew=skew) as gateway:
        for _ in range(1 if scenario.quick else 20):
            set_skew(0)
            used, expired, spent, lapsed = approved(), approved(), approved(grant_uses=1), approved(grant_uses=1)
            scenario.expect((runs(used), runs(spent, 2), runs(lapsed)) == (1, 2, 1), "lost: an approval did not hold")
            set_skew(48 * _HOUR)
            scenario.expect(not runs(expired) + runs(lapsed), "approval reused: it held past its time")
            set_skew(-scenario.random.uniform(0, 72 * _HOUR))
            scenario.count("steps back")
            scenario.expect(not runs(used, 2) + runs(expired, 2) + runs(spent, 2), "approval reused: it came back")
            scenario.count("lapsed grants gave their unspent use", runs(lapsed, 2))
            scenario.expect(runs(approved(), 2) == 1, "no recovery: a new approval did not hold once")
        scenario.expect_recovery(gateway)
