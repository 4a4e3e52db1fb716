"""`stopgo sort`: labels a handbook's clauses as hard, soft or none, outlines them, and saves corrections."""

import os
from argparse import Namespace
from collections import Counter
from pathlib import Path

from stopgo.cli.output import complain, emit, plural, say
from stopgo.core.errors import StopgoError
from stopgo.handbook.sorting import CORRECTIONS, correct, ranked, sort_and_place, unsorted
from stopgo.parsers.handbooks import read_handbook
from stopgo.parsers.handbooks.clauses import Handbook, Sorted
from stopgo.policy.folder import CONFIG, policy_path
from stopgo.policy.settings import settings_at

SHOWN = 20


def sort(args: Namespace) -> int:
    corrections = _corrections(args)
    handbook = read_handbook(Path(args.handbook))
    for warning in handbook.warnings:
        complain(warning)
    others = _others(corrections, Path(args.handbook)) if corrections and not args.corrections else []
    changed = correct(handbook, corrections, args.set, others) if corrections and args.set else set()
    clauses, placed = sort_and_place(handbook, corrections, others)
    for notice in filter(None, (each.notice for each in placed)):
        complain(notice)
    if args.outline or args.workspace is not None or args.tools:
        # Imported here, so that a plain sort does not load what a survey needs.
        from stopgo.cli.outline import show_outline

        show_outline(args, clauses, changed)
    else:
        _show_clauses(args, clauses, changed)
    if changed and not args.json:
        say(f"Saved {plural(len(changed), 'correction')} in {corrections}.")
    if problem := unsorted(handbook, clauses):
        complain(problem)
    return int(bool(problem) or any(each.how in ("lost", "ambiguous") for each in placed))


def _show_clauses(args: Namespace, clauses: list[Sorted], changed: set[str]) -> None:
    hard = ranked(clauses)
    ranks = {each.clause.id: rank for rank, each in enumerate(hard, 1)}
    if args.top is not None:
        shown = hard[: args.top]
    elif changed and not args.all:
        shown = [each for each in clauses if each.clause.id in changed]
    elif args.json:
        shown = clauses
    elif args.all:
        shown = hard + [each for label in ("soft", "none") for each in clauses if each.label == label]
    else:
        shown = hard[:SHOWN]
    for each in shown:
        if args.json:
            _emit(each, ranks.get(each.clause.id))
        else:
            _say(each, ranks.get(each.clause.id))
    if not args.json:
        counts = Counter(each.label for each in clauses)
        more = f" {len(shown):,} shown; `--all` lists every one." if len(shown) < len(clauses) else ""
        tally = ", ".join(f"{counts[label]:,} {label}" for label in ("hard", "soft", "none"))
        say(f"{plural(len(clauses), 'clause')}: {tally}.{more}")


def _corrections(args: Namespace) -> Path | None:
    if args.policy and args.corrections:
        raise StopgoError(f"A policy keeps its corrections in its own {CORRECTIONS}. Pass --policy or --corrections.")
    if args.corrections:
        path = Path(args.corrections)
        if not args.set and not path.exists():
            raise StopgoError(f"{path} does not exist. Check the name, or start the file with --set.")
        return path
    if args.policy or os.environ.get("STOPGO_POLICY"):
        return policy_path(args.policy) / CORRECTIONS
    if args.set:
        raise StopgoError("--set needs a file to write to. Pass --policy DIR or --corrections FILE.")
    return None


def _others(corrections: Path, handbook: Path) -> list[Handbook]:
    """The policy's other handbooks. Empty if the policy does not name this file, which may be a new edition of one."""
    folder = corrections.parent
    if not corrections.exists() or not (folder / CONFIG).exists():
        return []
    files = [folder / name for name in settings_at(folder).handbook.files]
    others = [path for path in files if path.resolve() != handbook.resolve()]
    if others == files:  # No path is the same, so go by the file's name.
        others = [path for path in files if path.name != handbook.name]
    return list(map(read_handbook, others)) if others != files else []


def _emit(each: Sorted, rank: int | None) -> None:
    clause = each.clause
    fixed = {"clause": clause.id, "text": clause.text, "label": each.label, "kind": each.kind}
    place = {"section": clause.section, "page": clause.page}
    emit({**fixed, **place, "stakes": each.stakes, "rank": rank, "why": each.why, "corrected": each.corrected})


def _say(each: Sorted, rank: int | None) -> None:
    clause = each.clause
    facts = (each.label, each.kind, rank and f"stakes {each.stakes}", clause.page and f"page {clause.page}")
    say(f"{f'{rank}.' if rank else '-':>4} {clause.id}  {', '.join(map(str, filter(None, facts)))} ({each.why})")
    if clause.completes:
        say(f"     {clause.completes}")
    say(f"     {clause.text}")
    say()
