"""The cost of staging four edits, in a small workspace and a large one, interleaved in one run."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = (100, 20_000)
ROUNDS = 15
EDITS = "echo $0 >> d0/f0; echo $0 > d0/new$0; rm d0/f$(($0 + 1)); sed -i s/^/x/ d0/f99"


def fill(workspace: Path, files: int) -> None:
    for number in range(files):
        folder = workspace / f"d{number // 100}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"f{number % 100}").write_text(f"{number}\n" * 400)


def timed(work, *arguments) -> float:
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root, times = Path(scratch), {}
        env = {**os.environ, "STOPGO_STATE": str(root / "state")}
        env.pop("STOPGO_POLICY", None)
        for size in SIZES:
            fill(root / str(size), size)

        def run(size: int, number: int, *flags: str) -> None:
            command = [sys.executable, "-m", "stopgo", "run", *flags, "--", "bash", "-c", EDITS, str(number)]
            subprocess.run(command, cwd=root / str(size), env=env, check=True, capture_output=True)

        for turn in range(ROUNDS):
            for size in SIZES:
                times.setdefault(("stopgo run", size), []).append(timed(run, size, 2 * turn))
                times.setdefault(("stopgo run --stage", size), []).append(timed(run, size, 2 * turn + 1, "--stage"))
        for size in SIZES:
            times["copying the workspace, once", size] = [timed(shutil.copytree, root / str(size), root / f"c{size}")]
        print(f"{'Median ms':30}" + "".join(f"{size:>10,} files" for size in SIZES))
        for name in dict.fromkeys(name for name, _ in times):
            print(f"{name:30}" + "".join(f"{statistics.median(times[name, size]):16.0f}" for size in SIZES))


if __name__ == "__main__":
    main()
