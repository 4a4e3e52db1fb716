"""The cost of a call with provenance, with 32, 33 and 300 runs taking turns in one process."""

import itertools
import random
import resource
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from stopgo import Gate
from stopgo.policy.starter import PACKS

SIZES = (32, 33, 300)
RESULTS = 20
CALLS = 300
TOML = '[tools.inbox]\ntrusted = ["sender"]\nread_only = true\n[tools.send]\ndestination = ["to"]\n'


def send(run) -> float:
    started = time.process_time()
    decision = run.decide("send", {"to": "sender0@example.com", "body": "Thank you."})
    spent = time.process_time() - started
    assert decision.permitted
    return spent


def live_runs(gate: Gate, count: int) -> list:
    chance = random.Random(7)
    words = ["".join(chance.choices("abcdefghijklmnop", k=6)) for _ in range(5000)]
    runs = [gate.run() for _ in range(count)]
    for run in runs:
        run.user_said("Answer my mail.")
        for n in range(RESULTS):
            mail = {"sender": f"sender{n}@example.com", "body": " ".join(chance.choices(words, k=60))}
            run.finish(run.decide("inbox", {"page": n}), mail)
        send(run)
    return runs


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "policy")
        shutil.copytree(PACKS / "provenance/rules", folder / "rules")
        (folder / "stopgo.toml").write_text(TOML)
        gates = {size: Gate(folder, state=Path(scratch, f"state{size}")) for size in SIZES}
        turns = {size: itertools.cycle(live_runs(gate, size)) for size, gate in gates.items()}
        times = {size: [] for size in SIZES}
        for _ in range(CALLS):
            for size in SIZES:
                times[size].append(send(next(turns[size])))
    medians = {size: statistics.median(each) * 1e3 for size, each in times.items()}
    for size, median in medians.items():
        print(f"{size} runs: {median:.2f} ms of CPU a call, {median / medians[SIZES[0]]:.2f} times")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
