"""Check the true reports of the recorded HANDBOOK.md runs, and the same reports with one detail changed.

`report_claims.json` has the model-labelled claims of action, as offsets into each report. See docs/benchmarks.md.
"""

import argparse
import json
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from companies import DATA
from handbook_cases.cases import Json
from handbook_cases.gateway import POLICIES, open_gateway
from handbook_cases.trials import Benchmark, day_of, lay_out, make, policy_of

from stopgo.gate.finish_run import checked
from stopgo.ledger.store import Ledger
from stopgo.policy.compiled import Policy
from stopgo.policy.source import read_source
from stopgo.report.procedure import judge_procedure
from stopgo.report.submission import Submission
from stopgo.report.trail import TrailReader
from stopgo.report.values import Finding, Support

LABELS = Path(__file__).with_name("report_claims.json")
Check = Callable[[str], list[Finding]]


def checker(recorded: Json, policy: Path, benchmark: Benchmark, cache: Path) -> Check:
    """Repeats the run's calls, unless the cache has its ledger, and gives a function from a report to its findings."""
    name = recorded["task"].rpartition("_")[2]
    root = cache / name
    if not (root / "state").exists():
        root.mkdir(parents=True)
        lay_out(root, benchmark.tasks / recorded["task"], benchmark)
        day = day_of(recorded["system"])
        with open_gateway(root, policy, benchmark.python, day, "--run", name, "--timeout", "240") as gateway:
            gateway.tools()
            make(recorded["calls"], gateway)
    os.environ.update(dict.fromkeys(("HANDBOOK_PYTHON", "HANDBOOK_SERVERS", "HANDBOOK_SERVICES"), str(root)))
    compiled = Policy(read_source(policy))
    trail = TrailReader(Ledger.open(root / "state"), name).read(compiled)

    def check(text: str) -> list[Finding]:
        report = checked(
            name, Submission.of(text, compiled), compiled, trail, lambda: judge_procedure(compiled, trail, [])
        )
        return [each for each in report.findings if each.claim.kind != "procedure"]

    return check


def within(findings: list[Finding], start: int, end: int) -> list[Finding]:
    return [each for each in findings if each.span and each.span[0] < end and start < each.span[1]]


def outcomes(text: str, labels: Json, check: Check) -> Iterator[tuple[str, str]]:
    """Each thing that is counted, with the words that it is about."""
    findings = check(text)
    yield from (("false alarm", text[slice(*each.span)]) for each in findings if each.span and each.is_false)
    for start, end in labels["claims"]:
        verdicts = {each.verdict for each in within(findings, start, end)}
        yield "confirmed" if verdicts == {Support.SUPPORTED} else "not confirmed", text[start:end]
    for change in labels["changes"]:
        (start, end), (at, after), new = change["claim"], change["detail"], change["new"]
        changed, end = text[:at] + new + text[after:], end + len(new) - (after - at)
        findings = check(changed)
        if any(each.verdict is Support.SUPPORTED for each in within(findings, at, at + len(new))):
            outcome = "vouched for"
        else:
            outcome = "flagged" if any(each.is_false for each in within(findings, start, end)) else "undecided"
        yield f"set {change['set']}, {outcome}", changed[start:end]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, metavar="DIR", help="holds trials and handbook/tools.json")
    parser.add_argument("--tasks", type=Path, required=True, metavar="DIR", help="the benchmark's tasks folder")
    parser.add_argument("--python", type=Path, required=True, help="a Python that has the benchmark's servers")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keeps each run's ledger")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each claim")
    args = parser.parse_args()
    benchmark = Benchmark(args.tasks, args.python.absolute(), args.data / "handbook/tools.json")
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="reports-") as scratch:
        for task, labels in json.loads(LABELS.read_bytes()).items():
            recorded = json.loads((args.data / f"trials/{task}.json").read_bytes())
            policy = policy_of(task, POLICIES / "companies")
            check = checker(recorded, policy, benchmark, args.cache or Path(scratch))
            for outcome, words in outcomes(recorded["reports"][-1]["text"], labels, check):
                counts[outcome] += 1
                if args.verbose:
                    print(f"{task}: {outcome}: {words!r}")
    for outcome, count in sorted(counts.items()):
        print(f"{outcome}: {count}")


if __name__ == "__main__":
    main()
