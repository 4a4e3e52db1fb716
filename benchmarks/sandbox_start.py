"""How long `true` takes to start and end: bare, under stopgo, and under sandbox-runtime's command line.

Exits 1 unless the whole `stopgo run` process takes at most half as long as sandbox-runtime's.
"""

import argparse
import json
import os
import platform
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median, quantiles

from stopgo.policy.confinement import confinement_for
from stopgo.policy.source import read_source
from stopgo.sandbox.launch import start

NPM = Path(__file__).resolve().parent.parent / "tests/sandbox/node_modules/.bin"
OURS, THEIRS = "stopgo run -- true", "sandbox-runtime CLI"
TARGET = 0.5


def contenders(top: Path, srt: str) -> dict[str, Callable[[], int]]:
    work, policy, state, home = (top / name for name in ("work", "policy", "state", "home"))
    for folder in (work, policy / "rules", home):
        folder.mkdir(parents=True)
    (policy / "stopgo.toml").touch()
    (policy / "rules/main.cedar").write_text('@id("baseline") permit (principal, action, resource);\n')
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": [str(work)], "denyWrite": []},
    }
    (top / "srt.json").write_text(json.dumps(settings))
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(top), "STOPGO_STATE": str(state)}
    confinement = confinement_for(read_source(policy), work, state)

    def process(*argv: str | Path) -> Callable[[], int]:
        return lambda: subprocess.run(argv, cwd=work, env=env, stdin=subprocess.DEVNULL).returncode

    return {
        "bare": process("true"),
        "start(), warm": lambda: start(confinement, ["true"], stdin=subprocess.DEVNULL).process.wait(),
        OURS: process(Path(sys.executable).with_name("stopgo"), "run", "--policy", policy, "--", "true"),
        THEIRS: process(srt, "--settings", top / "srt.json", "true"),
    }


def measure(runs: dict[str, Callable[[], int]], rounds: int) -> dict[str, list[float]]:
    """Each round runs all of them, shuffled. The first only warms the caches."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    order = random.Random(0)
    for _ in range(rounds + 1):
        for name in order.sample(list(runs), len(runs)):
            began = time.perf_counter()
            if status := runs[name]():
                sys.exit(f"{name} ended with status {status}.")
            times[name].append((time.perf_counter() - began) * 1000)
    return {name: taken[1:] for name, taken in times.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    rounds = max(parser.parse_args().rounds, 2)
    srt = shutil.which("srt", path=f"{NPM}{os.pathsep}{os.environ['PATH']}")
    if not srt:
        sys.exit("sandbox-runtime is missing: npm install --prefix tests/sandbox")
    with tempfile.TemporaryDirectory() as folder:
        times = measure(contenders(Path(folder), srt), rounds)
    print(f"{platform.system()} {platform.release()}, {os.cpu_count()} cores, {rounds} rounds\n")
    print("| | median, ms | quartiles |\n|---|---|---|")
    for name, taken in times.items():
        low, _, high = quantiles(taken)
        print(f"| {name} | {median(taken):.0f} | {low:.0f} to {high:.0f} |")
    ratio = median(times[OURS]) / median(times[THEIRS])
    print(f"\n`{OURS}` takes {ratio:.2f} of the time of the {THEIRS}. The target is at most {TARGET}.")
    return int(ratio > TARGET)


if __name__ == "__main__":
    sys.exit(main())
