"""The solver's translation against Cedar, on generated policies and calls. See docs/benchmarks.md."""

import argparse
import runpy
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policies", type=int, default=1100, help="each judges ten calls")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    sys.path.insert(0, str(TESTS))
    compare = runpy.run_path(str(TESTS / "proof_agreement.py"))["compare"]
    with tempfile.TemporaryDirectory() as scratch:
        counts = compare(Path(scratch), args.policies, args.seed)
    for name, count in sorted(counts.items()):
        print(f"{count:7,} {name}")
    cases = sum(count for name, count in counts.items() if name.startswith("verdict"))
    print(f"{cases:,} cases, no disagreement, {time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
