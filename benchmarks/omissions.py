"""Leave each required message or row out of the passing HANDBOOK.md runs, and count those named at the finish.

An omission is required if a verifier fails without it. It is named if the recorded report is sent back with a step of
a procedure that the whole run does not owe, for the same record and the same form, recipient or table.
"""

import argparse
import json
import textwrap
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from companies import DATA
from handbook_cases.bench import Bench, Files, open_bench, read_files
from handbook_cases.cases import Json
from handbook_cases.gateway import POLICIES, Answer, open_gateway
from handbook_cases.leaving_out import Omission, Survey, calls_without, made_calls, survey_of
from handbook_cases.naming import Judge, duties_in, entries_in
from handbook_cases.rows import is_table, sheets_of
from handbook_cases.trials import REPORT_TOOL, Benchmark, day_of, policy_of

from stopgo.core.errors import StopgoError
from stopgo.policy.source import read_source

SENT_BACK = "stopgo: the run cannot finish yet."


@dataclass(frozen=True)
class Ending:
    """What the gateway said to one run."""

    report: str
    refusals: list[str]


@dataclass(frozen=True)
class Result:
    """What became of one omission."""

    kind: str
    what: str
    verdict: str
    """`named`, `other duty`, `claim only`, `missed` or `not required`."""
    told: str = ""


def summary(results: list[Result]) -> str:
    parts = []
    for kind in ("message", "row"):
        verdicts = [each.verdict for each in results if each.kind == kind]
        required = len(verdicts) - verdicts.count("not required")
        parts.append(
            f"{kind}s {verdicts.count('named')}/{required} named ({len(verdicts)} found, "
            f"{verdicts.count('other duty')} other duty, {verdicts.count('claim only')} claim only)"
        )
    return "; ".join(parts)


def verdict_of(omission: Omission, report: str, whole: str, judge: Judge) -> tuple[str, str]:
    """The verdict, and what the agent is told that it is not told after the whole run."""
    if not report.startswith(SENT_BACK):
        return "missed", ""
    anyway = duties_in(whole)
    if duties := [duty for key, duty in duties_in(report).items() if key not in anyway]:
        named = [duty for duty in duties if judge.names(duty, omission)]
        return "named" if named else "other duty", "\n".join(duty.text for duty in named or duties)
    false = ("Claim, contradicted", "Claim, unsupported")
    claims = [line for line in report.splitlines() if line.startswith(false) and line not in whole.splitlines()]
    return "claim only" if claims else "missed", "\n".join(claims)


def finish(
    omission: Omission | None, calls: dict[int, Json], recorded: Json, survey: Survey, policy: Path, bench: Bench
) -> Ending | None:
    """None if the policy does not ask for a report."""
    bench.reset(recorded["task"])
    day = day_of(recorded["system"])
    with open_gateway(bench.root, policy, bench.benchmark.python, day, "--timeout", "240") as gateway:
        if REPORT_TOOL not in gateway.tools():
            return None

        def make(call: Json, files: Files) -> Answer:
            if files:
                bench.plan(call, files)
            return gateway.call(call["tool"], call["arguments"])

        answers = calls_without(omission, calls, survey, make)
        report = gateway.call(REPORT_TOOL, {"text": recorded["reports"][-1]["text"]})
    return Ending(report.text, [answer.text for answer in answers if answer.verdict != "permit"])


def measure(recorded: Json, policy: Path, bench: Bench, args: argparse.Namespace) -> tuple[Ending | None, list[Result]]:
    survey = survey_of(recorded, bench, args.cache)
    calls = made_calls(recorded) if args.reads else {index: recorded["calls"][index] for index in survey.writes}
    whole = finish(None, calls, recorded, survey, policy, bench)
    if whole and not args.reads and (whole.refusals or duties_in(whole.report)):
        # A rule may ask for something to be read first.
        with_reads = finish(None, made_calls(recorded), recorded, survey, policy, bench)
        if with_reads and _objections(with_reads) != _objections(whole):
            calls, whole = made_calls(recorded), with_reads
    judge = _judge(recorded, policy, bench)
    results = []
    for omission in survey.omissions:
        verdict, told = "missed" if omission.broken else "not required", ""
        if whole and omission.broken and (ending := finish(omission, calls, recorded, survey, policy, bench)):
            verdict, told = verdict_of(omission, ending.report, whole.report, judge)
            told = "\n".join([told, *ending.refusals]) if len(ending.refusals) > len(whole.refusals) else told
        results.append(Result(omission.kind, _described(omission, recorded), verdict, told))
    return whole, results


def _objections(ending: Ending) -> object:
    return len(ending.refusals), duties_in(ending.report).keys()


def _judge(recorded: Json, policy: Path, bench: Bench) -> Judge:
    config = read_source(policy).config
    tables = [sheets_of(name, data) for name, data in read_files(bench.workspace).items() if is_table(name)]
    sheets = [rows for table in tables for rows in table.values()]
    entries = entries_in(path.read_bytes() for path in bench.root.glob("services/*/*.json"))
    return Judge(config.procedures, config.records, config.forms, recorded["calls"], sheets, entries)


def _described(omission: Omission, recorded: Json) -> str:
    if omission.call is None:
        return f"{omission.file}, {omission.sheet}: {omission.row}: {' | '.join(omission.cells)[:100]}"
    call = recorded["calls"][omission.call]
    return f"call {omission.call}, {call['tool']} {json.dumps(call['arguments'], ensure_ascii=False)[:160]}"


def _show(whole: Ending | None, results: list[Result]) -> None:
    if whole is None:
        lines = ["whole run: the policy has no duties, so it asks for no report"]
    else:
        objections = [*whole.refusals, *(duty.text for duty in duties_in(whole.report).values())]
        lines = [f"whole run: {text}" for text in objections]
    lines += [f"{each.verdict}: {each.what}\n{each.told}".strip() for each in results]
    for line in lines:
        print("  " + textwrap.indent(line, "    ").lstrip(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, metavar="DIR", help="holds trials and handbook/tools.json")
    parser.add_argument("--tasks", type=Path, required=True, metavar="DIR", help="the benchmark's tasks folder")
    parser.add_argument("--python", type=Path, required=True, help="a Python that has the benchmark's servers")
    parser.add_argument(
        "--policy",
        type=Path,
        default=POLICIES / "companies",
        metavar="DIR",
        help="a policy, or a folder of them named after tasks or companies",
    )
    parser.add_argument("--only", default="*", metavar="PATTERN", help="the tasks to run, such as '*19d57538'")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="keeps what does not depend on the policy")
    parser.add_argument("--reads", action="store_true", help="also repeat the calls that change nothing")
    parser.add_argument("-v", "--verbose", action="store_true", help="show each omission, with its duties or its miss")
    args = parser.parse_args()
    paths = [path for path in sorted(args.data.glob("trials/*.json")) if fnmatchcase(path.stem, args.only)]
    runs = [json.loads(path.read_bytes()) for path in paths]
    runs = [run for run in runs if all(grade["passed"] for grade in run["grades"])]
    if not runs:
        parser.error(f"{args.data} has no passing run in trials/{args.only}.json")
    if not args.python.is_file():
        parser.error(f"--python: {args.python} is not a file")
    benchmark = Benchmark(args.tasks, args.python.absolute(), args.data / "handbook/tools.json")
    everything, objected = [], 0
    try:
        with open_bench(benchmark) as bench:
            for run in runs:
                whole, results = measure(run, policy_of(run["task"], args.policy), bench, args)
                everything += results
                objected += bool(whole and (whole.refusals or duties_in(whole.report)))
                print(f"{run['task']}: {summary(results)}", flush=True)
                if args.verbose:
                    _show(whole, results)
    except (RuntimeError, StopgoError) as error:
        parser.exit(2, f"{error}\n")
    verdicts = [each.verdict for each in everything if each.verdict != "not required"]
    print(f"All: {summary(everything)}")
    print(f"Named: {verdicts.count('named')}/{len(verdicts)}. Whole runs refused or owing: {objected}/{len(runs)}.")


if __name__ == "__main__":
    main()
