"""The pure decision. The engines take turns at the same batches of calls, and each times itself."""

import json
import random
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from statistics import median, quantiles

from speed_parts.timing import Options, Row, compared, expect, shown

BASE, LARGER = (100, 1000), {"1,000 rules": (1000, 1000), "50 kB": (100, 50_000)}
PEERS = ("agent-governance-toolkit", "dogwood-py", "OPA", "Invariant")
TOO_SLOW = ("Invariant", LARGER["1,000 rules"])
"""It would take longer than all the rest."""
WARM_UP = 3


def measure(options: Options) -> Iterator[Row]:
    versions, times = _race(options)
    medians = {key: median(taken) for key, taken in times.items()}

    def beside_peers(title: str, load: tuple[int, int]) -> Iterator[Row]:
        ours = medians["stopgo", load]
        for peer in PEERS:
            target = "under 1" if load == BASE else ""
            if (peer, load) in medians:
                theirs = medians[peer, load]
                beside = f"{peer} {versions[peer]}: {shown(theirs)}"
                yield Row(title, shown(ours), beside, ours / theirs, target, ours < theirs if target else None)
            elif target or peer in versions:
                yield Row(title, shown(ours), f"{peer}: not run", target=target)

    yield from beside_peers("Pure decision, 100 rules, 1 kB", BASE)
    if "toolkit-by-tool" in versions:
        split = medians["toolkit-by-tool", BASE]
        yield compared("The same", medians["stopgo", BASE], "the toolkit, with an evaluator for each tool", split)
    p99 = quantiles(times["stopgo", BASE], n=100)[-1]
    yield Row("Its 99th percentile", shown(p99), target="under 1 ms", met=p99 < 0.001)
    for name, load in LARGER.items():
        title = f"Pure decision, {name}"
        yield compared(title, medians["stopgo", load], "100 rules, 1 kB", medians["stopgo", BASE], 2.5)
        yield from beside_peers(title, load)
    for name, load in (("1 kB", BASE), ("50 kB", LARGER["50 kB"])):
        title = f"With the arguments copied and type-checked, {name}"
        yield compared(title, medians["stopgo-checks", load], "without", medians["stopgo", load])


def _race(options: Options) -> tuple[dict[str, str], dict[tuple[str, tuple[int, int]], list[float]]]:
    pythons = dict.fromkeys(("stopgo", "stopgo-checks"), sys.executable)
    pythons |= dict.fromkeys((*PEERS, "toolkit-by-tool"), options.peers_python)
    pythons["OPA"] = options.opa and sys.executable
    workers, versions, times, order = {}, {}, defaultdict(list), random.Random(0)
    with ExitStack() as stack:
        for name, python in pythons.items():
            if python:
                python, opa = (Path(file).absolute() for file in (python, options.opa or ""))
                command = [python, "-m", "speed_parts.engines", name, options.folder / name, opa]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
                worker = stack.enter_context(subprocess.Popen(command, cwd=Path(__file__).parent.parent, **pipes))
                if version := _answer(worker, name):
                    workers[name], versions[name] = worker, version
        turns = [turn for turn in product(workers, (BASE, *LARGER.values())) if turn != TOO_SLOW]
        for seed in range(WARM_UP + options.rounds(40)):
            for name, load in order.sample(turns, len(turns)):
                print(json.dumps([*load, seed]), file=workers[name].stdin, flush=True)
                taken, wrong = _answer(workers[name], name)
                expect(not wrong, f"{name} gave {wrong} wrong verdicts with {load[0]} rules.")
                times[name, load] += taken if seed >= WARM_UP else []
    return versions, times


def _answer(worker: subprocess.Popen, name: str):
    line = worker.stdout.readline()
    expect(line, f"the process for {name} has ended.")
    return json.loads(line)
