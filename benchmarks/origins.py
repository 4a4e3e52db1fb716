"""The cost of an origin query, in a run of 100 results and in one of 10,000. See docs/benchmarks.md."""

import random
import statistics
import tempfile
import time
from pathlib import Path

from stopgo import Gate
from stopgo.gate.provenance.queries import ProvenanceQueries
from stopgo.hosts.library import engine_of

SIZES = (100, 10_000)
QUERIES = 3000


def main() -> None:
    chance = random.Random(7)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(5000)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "stopgo.toml").write_text('[tools.inbox]\ntrusted = ["sender"]\nread_only = true\n')
        (folder / "all.cedar").write_text('@id("all") permit (principal, action, resource);')
        gate = Gate(folder, state=folder / "state")
        engine, askers, times = engine_of(gate), {}, {size: [] for size in SIZES}
        for size in SIZES:
            run = gate.run()
            run.user_said("Answer my mail.")
            for n in range(size):
                body = " ".join([*chance.choices(words, k=60), f"body{n}@example.com"])
                run.finish(run.decide("inbox", {"page": n}), {"sender": f"sender{n}@example.com", "body": body})
            askers[size] = ProvenanceQueries(engine.policy.current(), engine.ledger, run.name)
            askers[size].has_read()
        for _ in range(QUERIES):
            for size in SIZES:
                kind, wanted = chance.choice([("sender", "trusted"), ("body", "untrusted"), ("other", "nowhere")])
                value, started = f"{kind}{chance.randrange(size)}@example.com", time.perf_counter()
                found = askers[size].origin(value)[0]
                times[size].append(time.perf_counter() - started)
                assert found == wanted
    small, large = (statistics.median(times[size]) * 1e6 for size in SIZES)
    print(f"median query: {small:.0f} us at {SIZES[0]}, {large:.0f} us at {SIZES[1]:,}: {large / small:.2f} times")


if __name__ == "__main__":
    main()
