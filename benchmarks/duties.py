"""The cost of working out `unmatched`, in a run of 100 pairs of calls and in one of 1,000."""

import statistics
import tempfile
import time
from pathlib import Path

from stopgo import Gate
from stopgo.hosts.library import engine_of
from stopgo.report.duties import derived_fact
from stopgo.report.trail import TrailReader

SIZES = (100, 1000)
ROUNDS = 5
ACTIONS = """
from stopgo import action, unmatched

@action
class Finish:
    unposted: set[str] = unmatched("place_hold", "post_message", by={"patient": "text"})
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "actions.py").write_text(ACTIONS)
        (folder / "stopgo.toml").write_text("")
        (folder / "all.cedar").write_text('@id("all") permit (principal, action, resource);')
        gate = Gate(folder, state=folder / "state")

        @gate.guard
        def place_hold(patient: str) -> None: ...

        @gate.guard
        def post_message(text: str) -> None: ...

        engine, trails, times = engine_of(gate), {}, {size: [] for size in SIZES}
        for size in SIZES:
            run = gate.run()
            for n in range(size):
                run.finish(run.decide("place_hold", {"patient": f"P-{n}"}), "done")
            for n in range(1, size):
                run.finish(run.decide("post_message", {"text": f"There is a hold on P-{n}."}), "done")
            trails[size] = TrailReader(engine.ledger, run.name).read(engine.policy.current())
        finish = engine.policy.current().actions["Finish"]
        for _ in range(ROUNDS):
            for size in SIZES:
                started = time.process_time()
                left = derived_fact(finish, "unposted", trails[size])
                times[size].append(time.process_time() - started)
                assert left == ["P-0"]
    small, large = (statistics.median(times[size]) * 1e3 for size in SIZES)
    print(f"{small:.1f} ms at {SIZES[0]} pairs, {large:.1f} ms at {SIZES[1]:,}: {large / small:.1f} times")


if __name__ == "__main__":
    main()
