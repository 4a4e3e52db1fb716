"""`stopgo coverage`: shows which control, if any, enforces each clause of the handbook."""

from argparse import Namespace
from pathlib import Path
from textwrap import shorten

from stopgo.authoring.tool_discovery import with_tools
from stopgo.cli.output import complain, emit, plural, say, table
from stopgo.handbook.coverage import Coverage, Covered, coverage_of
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
    failures = []
    prose = sum(each.sorted.stakes >= args.min_stakes for each in found.in_prose)
    apart = 0 if args.count_sections else sum(each.sorted.stakes >= args.min_stakes for each in found.through_sections)
    if args.max_prose is not None and prose + apart > args.max_prose:
        also = f" and {apart:,} covered only through a section" if apart else ""
        fix = " Cite each clause by its id, or add --count-sections." if apart else ""
        failures.append(f"{plural(prose, 'hard clause')} in prose{also}, and --max-prose is {args.max_prose}.{fix}")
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
    return {**place, **sorting, "rung": each.rung.word, "by": each.by, "shared": each.shared, "counted": each.counted}


def _short(clause: Clause) -> str:
    """The clause in one line, with its lead-in. Alone, an item under "You must not:" would say the opposite."""
    lead_in = ""
    if clause.completes:
        colon = ":" if clause.form == "row" else ""
        lead_in = shorten(clause.completes + colon, 40, placeholder="...")
    text = f"{lead_in} {clause.text}".strip()
    return text if len(text) <= 110 else f"{text[:107]}..."


def _citers(each: Covered) -> str:
    return each.by[0] if len(each.by) == 1 else f"{each.by[0]} and {len(each.by) - 1} more"


def _part(clauses: list[Covered], top: int) -> str:
    return f"{min(top, len(clauses)):,} of {len(clauses):,} shown"


def _print(found: Coverage, top: int) -> None:
    say(found.headline)
    say()
    table(("Rung", "Hard", "Soft", "Other"), found.rows)
    if apart := found.through_sections:
        say()
        say(f"Hard clauses covered only through a section, highest stakes first ({_part(apart, top)}).")
        say("Where a rule does hold one, cite the clause's id in place of its section:")
        rows = [
            (each.sorted.stakes, each.sorted.clause.id, _citers(each), _short(each.sorted.clause)) for each in apart
        ]
        table(("Stakes", "Clause", "Section cited by", "Text"), rows[:top])
    if prose := found.in_prose:
        say()
        say(f"Hard clauses that are only prose, highest stakes first ({_part(prose, top)}):")
        left = [(each.sorted.stakes, each.sorted.clause.id, _short(each.sorted.clause)) for each in prose]
        table(("Stakes", "Clause", "Text"), left[:top])
    if found.unguarded:
        more = f", and {len(found.unguarded) - top:,} more (--json lists all)" if len(found.unguarded) > top else ""
        say(f"Writing tools that no forbid or route touches: {', '.join(found.unguarded[:top])}{more}")
