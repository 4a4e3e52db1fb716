"""`stopgo coverage`: shows which control, if any, enforces each clause of the handbook."""

from argparse import Namespace
from collections import Counter
from pathlib import Path
from textwrap import shorten

from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.output import complain, emit, plural, say, table
from stopgo.handbook.coverage import Coverage, Covered, Rung, coverage_of
from stopgo.handbook.index import HandbookIndex
from stopgo.parsers.handbooks.clauses import Clause
from stopgo.policy.compiled import Policy
from stopgo.policy.folder import policy_path
from stopgo.policy.source import read_source


def coverage(args: Namespace) -> int:
    source = with_tools(read_source(policy_path(args.policy)), args.tools, (), ask_servers=True)
    handbook_index = HandbookIndex.required(source, args.handbook)
    found = coverage_of(Policy(source), handbook_index)
    for text in (*found.warnings, *found.problems):
        complain(text)
    if args.html:
        from stopgo.console.pages.handbook import export

        Path(args.html).write_text(export(found), encoding="utf-8")
    if args.json:
        for each in found.clauses:
            emit(_line(each))
        for tool in found.unguarded:
            emit({"unguarded": tool})
    else:
        _print(found, args.top)
    left = [each for each in found.in_prose if each.sorted.stakes >= args.min_stakes]
    failures = []
    if args.max_prose is not None and len(left) > args.max_prose:
        failures.append(f"{plural(len(left), 'hard clause')} in prose, and --max-prose is {args.max_prose}.")
    if args.max_unguarded is not None and len(found.unguarded) > args.max_unguarded:
        failures.append(
            f"{plural(len(found.unguarded), 'unguarded tool')}, and --max-unguarded is {args.max_unguarded}."
        )
    for failure in failures:
        complain(failure)
    return int(bool(failures or found.problems))


def _line(each: Covered) -> dict[str, object]:
    clause, sorted_as = each.sorted.clause, each.sorted
    place = {"handbook": each.handbook, "clause": clause.id, "page": clause.page, "text": clause.text}
    sorting = {"label": sorted_as.label, "kind": sorted_as.kind, "stakes": sorted_as.stakes}
    return {**place, **sorting, "rung": each.rung.word, "by": each.by, "shared": each.shared}


def _short(clause: Clause) -> str:
    """The clause in one line, with its lead-in. Alone, an item under "You must not:" would say the opposite."""
    lead_in = ""
    if clause.completes:
        colon = ":" if clause.form == "row" else ""
        lead_in = shorten(clause.completes + colon, 40, placeholder="...")
    text = f"{lead_in} {clause.text}".strip()
    return text if len(text) <= 110 else f"{text[:107]}..."


def _print(found: Coverage, top: int) -> None:
    counts = Counter((each.rung, each.sorted.label) for each in found.clauses)
    table(
        ("Rung", "Hard", "Soft"), [(rung.word, counts[rung, "hard"], counts[rung, "soft"]) for rung in reversed(Rung)]
    )
    if shared := sum(each.shared and each.sorted.label == "hard" for each in found.clauses):
        say(f"Of the hard clauses, {shared:,} count only because their whole section is cited.")
    if found.in_prose:
        say()
        say(f"Hard clauses that are only prose, highest stakes first ({min(top, len(found.in_prose))} shown):")
        rows = [(each.sorted.stakes, each.sorted.clause.id, _short(each.sorted.clause)) for each in found.in_prose]
        table(("Stakes", "Clause", "Text"), rows[:top])
    if found.unguarded:
        more = f", and {len(found.unguarded) - top:,} more (--json lists all)" if len(found.unguarded) > top else ""
        say(f"Writing tools that no forbid or route touches: {', '.join(found.unguarded[:top])}{more}")
