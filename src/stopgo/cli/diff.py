"""`stopgo diff`: compares two policies, and prints the result as text, JSON or Markdown."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from stopgo.authoring.diff.comparison import Comparison, add_runs, compare, load
from stopgo.authoring.diff.replays import RecordedChange
from stopgo.authoring.proofs.changes import ChangedCall, GateAnswer
from stopgo.authoring.proofs.run import ASSUMES
from stopgo.authoring.proofs.terms import Terms
from stopgo.cli.output import emit, plural, say
from stopgo.cli.prove import as_json, described
from stopgo.core.errors import StopgoError
from stopgo.core.text import visible

_MEANS = {
    "equivalent": "Every call gets the same verdict.",
    "tighter": "Nothing gets through that did not before.",
    "looser": "Some calls are held less strictly than before.",
    "not proved": "No looser call was found, but there may be one. A person must read the change.",
}
_SECTION_CHARACTERS = 12_000
"""The most that one section may take, so that all four fit in a comment on a pull request."""
Section = tuple[str, list[list[str]]]


def diff(args: Namespace) -> int:
    if args.json and args.markdown:
        raise StopgoError("Give --json or --markdown, and not both.")
    # What a policy's Python prints is not part of the answer.
    with TemporaryDirectory(prefix="stopgo-diff-") as scratch, redirect_stdout(sys.stderr):
        old = load(args.old, args.policy, args.tools, Path(scratch, "old"), is_old=True)
        new = load(args.new, args.policy, args.tools, Path(scratch, "new"))
        comparison = compare(old, new, Terms(args.timeout))
        if args.runs:
            add_runs(comparison, old, new, args.runs, args.principal, args.task)
    if args.json:
        _print_json(comparison)
    elif args.markdown:
        _print_markdown(comparison)
    else:
        _print_text(comparison)
    return int(comparison.status in ("looser", "not proved"))


def _print_json(comparison: Comparison) -> None:
    for change, examples in (("looser", comparison.looser), ("tighter", comparison.tighter)):
        for each in examples:
            before, after = ({"verdict": one.verdict, "rules": one.rules} for one in _in_order(each, change))
            how = {"by_hook": each.by_hook, "alone": each.alone}
            emit({"example": change, "call": as_json(each.call), "before": before, "after": after, **how})
    for note in comparison.notes:
        emit({"note": note.effect, "text": note.text})
    for recorded in comparison.recorded:
        emit({"recorded": "looser" if recorded.is_looser else "tighter", **asdict(recorded)})
    emit({"status": comparison.status, "recorded_calls": comparison.calls, "assumes": ASSUMES})


def _print_text(comparison: Comparison) -> None:
    for title, entries in _sections(comparison):
        say(title)
        for first, *rest in entries:
            say(f"  {first}")
            for line in rest:
                say(f"      {line}")
        say()
    say(f"{comparison.status}: {_MEANS[comparison.status]}")
    if comparison.status in ("equivalent", "tighter"):
        for line in ASSUMES:
            say(line)


def _print_markdown(comparison: Comparison) -> None:
    """Text from a policy or a recording goes in a code block, where it cannot be a link, a mention or markup."""
    print(f"## Policy change: {comparison.status}\n\n{_MEANS[comparison.status]}")
    for title, entries in _sections(comparison):
        print(f"\n### {title}")
        shown = []
        room = _SECTION_CHARACTERS
        for entry in entries:
            text = "\n    ".join(visible(line)[:2500] for line in entry)
            room -= len(text) + 1
            if room < 0:
                break
            shown.append(text)
        if body := "\n".join(shown):
            backticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
            print(f"\n{backticks}text\n{body}\n{backticks}")
        if len(shown) < len(entries):
            print(f"\nAnd {len(entries) - len(shown):,} more. Run `stopgo diff` to see them all.")
    print("\n" + " ".join(ASSUMES))


def _sections(comparison: Comparison) -> Iterator[Section]:
    if comparison.looser:
        yield "Newly let through", [_example(each, "looser") for each in comparison.looser]
    if comparison.tighter:
        yield "Newly stopped", [_example(each, "tighter") for each in comparison.tighter]
    if comparison.notes:
        notes = sorted(
            comparison.notes, key=lambda note: ("looser", "not proved", "tighter", "neutral").index(note.effect)
        )
        yield "Other changes", [[f"{note.effect:11} {note.text}"] for note in notes]
    if comparison.calls is not None:
        changed = sum(each.calls for each in comparison.recorded)
        title = f"Recorded runs: {changed:,} of {plural(comparison.calls, 'call')} would change"
        yield title, [_recorded(each) for each in sorted(comparison.recorded, key=lambda each: not each.is_looser)]


def _example(example: ChangedCall, change: str) -> list[str]:
    before, after = map(_verdict, _in_order(example, change))
    when = f" at {example.call.at}" if example.reads_clock and example.call.at else ""
    verdicts = f"{before} -> {after}"
    if example.by_hook:
        verdicts += " (through a hook)"
    if example.alone:
        verdicts += " (by the tool's own rules, without its routes)"
    return [described(example.call) + when, verdicts]


def _verdict(answer: GateAnswer) -> str:
    return f"{answer.verdict} by {', '.join(answer.rules)}" if answer.rules else answer.verdict


def _recorded(each: RecordedChange) -> list[str]:
    what = f"{plural(each.calls, 'call')} of {each.tool}: {each.before} -> {each.after} ({', '.join(each.rules)})"
    return [what, f"the first is {each.call} in {each.run}"]


def _in_order(example: ChangedCall, change: str) -> tuple[GateAnswer, GateAnswer]:
    return (example.strict, example.lax) if change == "looser" else (example.lax, example.strict)
