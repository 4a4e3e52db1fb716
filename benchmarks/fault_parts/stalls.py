"""A server that hangs or floods, and a route that never returns."""

from concurrent.futures import ThreadPoolExecutor

from fault_parts.bank import FLOODS
from fault_parts.gateway import Gateway
from fault_parts.hook import Hook
from fault_parts.load import Load


def hanging_server(scenario):
    """The server later runs the calls that timed out, so each of them must still count toward its ceiling."""
    hang = scenario.folder / "hang"
    with Load(scenario, "--timeout", 1) as load:
        load.resume()
        for _ in range(1 if scenario.quick else 3):
            load.settle()
            hang.touch()
            scenario.count("faults")
            account = scenario.isolated_payment().account
            for _ in range(1 if scenario.quick else 2):
                payments = [scenario.payment()._replace(account=account, amount=100) for _ in range(4)]
                for answer in [load.gateways[0].begin(payment) for payment in payments]:
                    answer()
            hang.unlink()
            load.recover()
            for memo in ("mute", "", ""):
                load.gateways[0].pay(scenario.payment(memo)._replace(account=account, amount=100))
        load.pause()
        load.recover()
    scenario.count("calls timed out", scenario.answers["failed"])


def flooding_server(scenario):
    with Load(scenario) as load:
        load.resume()
        flooded = load.gateways[0]
        before = flooded.peak_megabytes()
        for kind in FLOODS:
            quick_pieces = 2_000 if kind == "one-line" else 200  # The line must be over the limit of 16 MiB.
            pieces = quick_pieces if scenario.quick else 20_000
            flooded.pay(scenario.isolated_payment(memo=f"{kind} {pieces}"))
            scenario.count("faults")
            load.recover()
        scenario.count("MB added to the gateway's peak", flooded.peak_megabytes() - before)
        load.finish()


def endless_route(scenario):
    """Routes that wait for ever, and in the whole run one in each process that computes for ever."""
    scenario.write_policy("facts_timeout = 0.5")
    memos = ["block"] * 2 if scenario.quick else ["block"] * 20 + ["spin"]
    with Gateway(scenario) as gateway, Hook(scenario) as hook, ThreadPoolExecutor(2 * len(memos)) as pool:
        for host in (gateway, hook):
            scenario.expect_recovery(host)
        stuck = [
            pool.submit(host.pay, scenario.isolated_payment(memo=memo)) for memo in memos for host in (gateway, hook)
        ]
        for host in (gateway, hook):
            scenario.expect_recovery(host)
        for answer in (each.result() for each in stuck):
            scenario.expect("stopgo:timeout" in answer.text, f"no permit: a call with no facts got {answer}")
            scenario.count("calls denied as `stopgo:timeout`")
        for host in (gateway, hook) * 8:
            host.pay(scenario.payment())
        for host in (gateway, hook):
            scenario.expect_recovery(host)
