"""`stopgo backtest`: prints what each rule would have stopped of the past, and the rules that never fired."""

import time
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from textwrap import wrap

from stopgo.authoring.backtest import run
from stopgo.authoring.backtest.findings import Findings, RuleRecord, Stop
from stopgo.authoring.backtest.mistakes import MISTAKES
from stopgo.cli.output import complain, emit, plural, say
from stopgo.cli.trying import judge_for
from stopgo.core.errors import StopgoError
from stopgo.core.text import brief
from stopgo.replay.recordings import read_events

_SHOWN_STOPS = 2
_SHOWN_GAPS = 10
_SHOWN_PLACES = 30
_PROGRESS_SECONDS = 5


def backtest(args: Namespace) -> int:
    with judge_for(args) as judge:
        events = list(read_events(args.runs, judge.policy.config.zone)) if args.runs else []
        options = run.Options(args.rule, args.by, args.last, not args.no_bend)
        findings = run.backtest(judge, events, options, _progress(time.monotonic))
    if not findings.tried.total() and not findings.gaps:
        raise StopgoError("There is nothing to try. Give --workspace DIR or --runs RUNS, or map a mail or chat server.")
    records = list(findings.records.values())
    stopping = sorted((each for each in records if each.stops), key=lambda each: (-len(each.stops), each.id))
    silent = [each for each in records if each.rule and each.fired_on is None]
    if args.json:
        _emit(findings)
    else:
        _print(findings, stopping, silent, in_full=args.all or bool(args.rule))
    has_failed = stopping or findings.blocked_forms or findings.outages
    return int(bool(has_failed or (args.strict and (silent or findings.gaps))))


def _progress(clock: Callable[[], float]) -> Callable[[str], None]:
    """A line every few seconds. It is no bar, so that a log or a pipe shows it too."""
    last = clock()

    def show(step: str) -> None:
        nonlocal last
        if clock() - last >= _PROGRESS_SECONDS:
            last = clock()
            complain(f"{step}.")

    return show


def _print(findings: Findings, stopping: list[RuleRecord], silent: list[RuleRecord], *, in_full: bool) -> None:
    for server, cause in findings.outages.items():
        say(f"The server `{server}` was down, so the rules that need it were not tried. {cause}")
    if findings.outages:
        say("Run this again once it is up. If it is slow to start, raise `start_timeout` under its [servers.NAME].")
        say()
    if stopping:
        say("These rules would have stopped past work. If that work was right, the rule is wrong.")
    for record in stopping:
        of = f" of {max(record.judged, len(record.stops)):,}" if record.rule else ""
        unknown = sum(stop.reason.unknown for stop in record.stops)
        doubt = f", {unknown:,} for want of a fact" if unknown else ""
        say(f"{_title(record)} stops {len(record.stops):,}{of}{doubt}")
        _print_stops(record.stops if in_full else record.stops[-_SHOWN_STOPS:], in_full=in_full)
    if any(stop.is_row for record in stopping for stop in record.stops):
        say()
        say("An old row is judged as if it were added today. Its approval may be older than the mail and chat that are")
        say("kept, or may have been given elsewhere, and then shows as missing. --last N tries only the newest rows.")
    _heading(
        "These forms were stopped for each record that they were filled in for. Can an honest one pass?",
        findings.blocked_forms,
    )
    for name, stops in findings.blocked_forms.items():
        say(f"{name} is stopped by {', '.join(dict.fromkeys(stop.reason.rule for stop in stops))}")
        _print_stops(stops[:1], in_full=in_full)
    unmet = [each for each in silent if not each.judged + each.bent]
    _heading("Nothing exercised these rules. Try each with `stopgo call`, or give it an example:", unmet)
    _print_names(unmet)
    quiet = [each for each in silent if each not in unmet and not each.doubt]
    _heading("These rules judged something and never fired. Bending cannot reach every case, so try those too:", quiet)
    _print_names(quiet)
    doubtful = [each for each in silent if each.doubt]
    _heading("These rules fired only for want of a fact:", doubtful)
    for record in doubtful:
        say(f"  {record.id}: {record.doubt}")
    fired = [each for each in findings.records.values() if each.rule and each.fired_on and not each.stops]
    if in_full:
        _heading("These rules stopped no past work, and fired once it was bent:", fired)
        for record in fired:
            say(f"{_title(record)}: {record.fired_on}")
    _print_mistakes(findings.gets_through, in_full=in_full)
    _heading("Not tried:", findings.gaps)
    for gap in findings.gaps if in_full else findings.gaps[-_SHOWN_GAPS:]:
        say(f"  {gap}")
    if not in_full and len(findings.gaps) > _SHOWN_GAPS:
        say(f"  And {len(findings.gaps) - _SHOWN_GAPS:,} more.")
    past = [plural(count, kind) for kind, count in findings.tried.items() if kind != "bent"]
    say()
    if own := sum(len(each.stops) for each in stopping if each.rule is None):
        say(f"stopgo itself stopped past work {plural(own, 'time')}, since it could not judge it.")
    say(f"Tried {', '.join(past) or 'no past work'}, and {plural(findings.tried['bent'], 'bent item')}.")
    counts = f"{sum(bool(each.rule) for each in stopping)} stopped past work, {len(fired)} fired only on a bent item"
    rules = plural(sum(bool(each.rule) for each in findings.records.values()), "rule")
    say(
        f"Of {rules}, {counts}, and {len(silent)} never fired."
        + ("" if in_full else " For more, give --all or --rule ID.")
    )


def _print_mistakes(passed: Mapping[str, list[str]], *, in_full: bool) -> None:
    _heading("No rule stops these common mistakes. Forbid each, except where the handbook's work needs it:", passed)
    for kind in (kind for kind in MISTAKES if kind in passed):
        shown = passed[kind] if in_full else passed[kind][:_SHOWN_PLACES]
        more = f"; and {len(passed[kind]) - len(shown):,} more" if shown != passed[kind] else ""
        _print_wrapped(f"{MISTAKES[kind]}: {'; '.join(shown)}{more}", "    ")


def _heading(text: str, items: object) -> None:
    if items:
        say()
        say(text)


def _print_names(records: Sequence[RuleRecord]) -> None:
    _print_wrapped(", ".join(each.id for each in records), "  ")


def _print_wrapped(text: str, indent: str) -> None:
    for line in wrap(
        text, 118, initial_indent="  ", subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
    ):
        say(line)


def _title(record: RuleRecord) -> str:
    return record.id + (f" (clause {record.rule.cite})" if record.rule and record.rule.cite else "")


def _print_stops(stops: Sequence[Stop], *, in_full: bool) -> None:
    for stop in stops:
        reason = stop.reason
        facts = ", ".join(f"{name} = {brief(value, 400 if in_full else 120)}" for name, value in reason.facts.items())
        cause = (reason.internal or reason.detail) if reason.unknown or not facts else facts
        say(f"  {stop.item}")
        if cause:
            say(f"    {cause if in_full else cause[:400]}")


def _emit(findings: Findings) -> None:
    for record in findings.records.values():
        stops = [{"item": stop.item, "reason": stop.reason} for stop in record.stops]
        counts = {"judged": record.judged, "bent": record.bent}
        emit(
            {
                "rule": record.id,
                "cite": record.rule and record.rule.cite,
                **counts,
                "stops": stops,
                "fired_on": record.fired_on,
            }
        )
    for name, stops_of_form in findings.blocked_forms.items():
        emit({"form": name, "stopped_by": sorted({stop.reason.rule for stop in stops_of_form})})
    if findings.gets_through:
        emit({"gets_through": findings.gets_through})
    emit({"tried": dict(findings.tried), "not_tried": findings.gaps, "down": findings.outages})
