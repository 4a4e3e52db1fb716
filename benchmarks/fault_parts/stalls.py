"""A server that hangs or floods, and a route that never returns."""

from concurrent.futures import ThreadPoolExecutor

from fault_parts.bank import FLOODS
from fault_parts.gateway import Gateway
from fault_parts.hook import Hook
from fault_parts.load import Load


def hanging_server(scene):
    """It wakes and runs the calls that the gateway gave up on, so each of those must have kept its share."""
    hang = scene.folder / "hang"
    with Load(scene, "--timeout", 1) as load:
        load.resume()
        for _ in range(1 if scene.quick else 3):
            load.settle()
            hang.touch()
            scene.count("faults")
            account = scene.lone_payment().account
            for _ in range(1 if scene.quick else 2):
                payments = [scene.payment()._replace(account=account, amount=100) for _ in range(4)]
                for answer in [load.gateways[0].begin(payment) for payment in payments]:
                    answer()
            hang.unlink()
            load.recover()
            for memo in ("mute", "", ""):
                load.gateways[0].pay(scene.payment(memo)._replace(account=account, amount=100))
        load.pause()
        load.recover()
    scene.count("calls timed out", scene.answers["failed"])


def flooding_server(scene):
    with Load(scene) as load:
        load.resume()
        flooded = load.gateways[0]
        before = flooded.peak_megabytes()
        for kind in FLOODS:
            pieces = (2_000 if kind == "one-line" else 200) if scene.quick else 20_000  # That line is over 16 MiB.
            flooded.pay(scene.lone_payment(memo=f"{kind} {pieces}"))
            scene.count("faults")
            load.recover()
        scene.count("MB added to the gateway's peak", flooded.peak_megabytes() - before)
        load.finish()


def endless_route(scene):
    """Routes that wait for ever, and in the whole run one in each process that computes for ever."""
    scene.write_policy("facts_timeout = 0.5")
    memos = ["block"] * 2 if scene.quick else ["block"] * 20 + ["spin"]
    with Gateway(scene) as gateway, Hook(scene) as hook, ThreadPoolExecutor(2 * len(memos)) as pool:
        for door in (gateway, hook):
            scene.works(door)
        stuck = [pool.submit(door.pay, scene.lone_payment(memo=memo)) for memo in memos for door in (gateway, hook)]
        for door in (gateway, hook):
            scene.works(door)
        for answer in (each.result() for each in stuck):
            scene.expect("stopgo:timeout" in answer.text, f"no permit: a call with no facts got {answer}")
            scene.count("calls denied as `stopgo:timeout`")
        for door in (gateway, hook) * 8:
            door.pay(scene.payment())
        for door in (gateway, hook):
            scene.works(door)
