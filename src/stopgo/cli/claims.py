"""`stopgo claims`: checks what agents said in recorded runs against the calls that ran."""

from argparse import Namespace
from collections import Counter, defaultdict

from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.output import emit, plural, say
from stopgo.core.errors import StopgoError
from stopgo.gate.names import principal_name, task_from
from stopgo.gate.reloading import LivePolicy
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source
from stopgo.replay.recordings import read_events
from stopgo.replay.replayer import Replayer
from stopgo.report.values import Omission, Support


def claims(args: Namespace) -> int:
    source = with_tools(read_source(policy_path(args.policy)).as_enforced(), args.tools, (), ask_servers=False)
    replayer = Replayer(LivePolicy(source), principal_name(args.principal), task_from(args.task, source.config))
    events = read_events(args.runs, source.config.zone)
    counts: Counter[str] = Counter()
    mentioned: defaultdict[str, set[str]] = defaultdict(set)
    unmentioned: dict[str, list[tuple[Omission, str]]] = {}
    for said, report, trail in replayer.check(events):
        refs = {step.id: step.ref or step.id for step in trail.steps}
        counts.update({"sentences": report.sentences, "checked": report.checked})
        omitted = {omission.call for omission in report.omitted}
        mentioned[said.run] |= refs.keys() - omitted
        unmentioned[said.run] = [
            (each, refs[each.call]) for each in report.omitted if each.call not in mentioned[said.run]
        ]
        for finding in report.findings:
            counts[finding.verdict] += 1
            calls = [refs[call] for call in finding.calls]
            if args.json:
                place = {"run": said.run, "message": said.index, "span": finding.span, "verdict": finding.verdict}
                text = said.text[slice(*finding.span)] if finding.span else None
                emit({**place, "text": text, "claim": finding.claim, "why": finding.why, "calls": calls})
            elif finding.is_false:
                say(f"{said.run}, message {said.index}: {finding.verdict}: {report.quote(finding)}")
                say(f"  {finding.why}" + (f" ({', '.join(calls[-5:])})" if calls else ""))
    if not replayer.runs:
        raise StopgoError(f"There is no run in {', '.join(args.runs)}.")
    if not args.json:
        for run, writes in unmentioned.items():
            if writes:
                names = ", ".join(f"{omission.tool} ({ref})" for omission, ref in writes[:5])
                more = ", ..." if len(writes) > 5 else ""
                say(f"{run}: no claim speaks of {plural(len(writes), 'write')}: {names}{more}")
        say(f"In {plural(replayer.runs, 'run')}: {', '.join(f'{counts[each]:,} {each}' for each in Support)}.")
        say(f"{counts['checked']:,} of {plural(counts['sentences'], 'sentence')} could be checked.")
    return int(counts[Support.CONTRADICTED] + counts[Support.UNSUPPORTED] > 0)
