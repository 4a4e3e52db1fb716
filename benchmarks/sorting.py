"""Score `stopgo sort` on labelled sentences, and rank the cases' deciding clauses. See docs/benchmarks.md."""

import argparse
import json
import re
from collections import Counter
from functools import cache
from pathlib import Path

from recordings import read

from stopgo.handbook.sorting import ranked, sort_clauses
from stopgo.parsers.handbooks import read_handbook
from stopgo.parsers.handbooks.clauses import Sorted

KINDS = {"required notification": "required step"}


@cache
def sort(path: Path) -> list[Sorted]:
    return sort_clauses(read_handbook(path))


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def score(row: dict, clauses: list[Sorted]) -> Counter:
    """A sentence is found in a clause that holds it, or that is over half of it."""
    text = letters(row["text"])
    texts = ((letters(each.clause.text), each) for each in clauses)
    found = [each for other, each in texts if text in other or (other in text and 2 * len(other) > len(text))]
    called = [each for each in found if each.label == "hard"]
    hard, soft = row["label"] == "hard", row["label"] == "soft"
    return Counter(
        all=1,
        found=int(bool(found)),
        hard=int(hard),
        called=int(bool(called)),
        both=int(hard and bool(called)),
        kind=int(hard and bool(called) and called[0].kind == KINDS.get(row["kind"], row["kind"])),
        soft=int(soft),
        both_soft=int(soft and not called and any(each.label == "soft" for each in found)),
    )


def print_scores(folder: Path) -> None:
    rows: dict[str, Counter] = {}
    for row in read(folder / "clauses.jsonl"):
        if not row["flattened_table"]:
            for name in ("All", Path(row["file"]).parts[1]):
                rows.setdefault(name, Counter()).update(score(row, sort(folder / row["file"])))
    print("| Handbook | Sentences found | Hard found | Called hard, and right | Same kind | Soft found |")
    print(f"|{'---|' * 6}")
    pairs = (("found", "all"), ("both", "hard"), ("both", "called"), ("kind", "both"), ("both_soft", "soft"))
    for name, counts in rows.items():
        print(f"| {name} | {' | '.join(f'{counts[part]}/{counts[whole]}' for part, whole in pairs)} |")


def print_ranks(folder: Path, verbose: bool) -> None:
    print(
        f"\n| Case | Sections | Hard clauses | Rank of the deciding clause | Best rank in its sections |\n|{'---|' * 5}"
    )
    for path in sorted(folder.glob("cases/*/case.json")):
        case = json.loads(path.read_text(encoding="utf-8"))
        numbers = re.findall(r"§([\d.]*\d)", case["clause"])
        clauses = sort(path.parent / "workspace" / case["clause"].partition(" §")[0])
        ranks = {each.clause.id: rank for rank, each in enumerate(ranked(clauses), 1)}
        cited = [each for each in clauses if any(section.number in numbers for section in each.clause.sections)]
        if not cited:
            print(f"| {path.parent.name} | {', '.join(numbers)} | {len(ranks)} | section not found | none |")
            continue
        deciding = max(cited, key=lambda each: overlap(each.clause.text, case["rule"]))
        rank = ranks.get(deciding.clause.id, f"sorted as {deciding.label}")
        best = min((ranks[each.clause.id] for each in cited if each.label == "hard"), default="none")
        print(f"| {path.parent.name} | {', '.join(numbers)} | {len(ranks)} | {rank} | {best} |")
        if verbose:
            print(f"  rule: {case['rule']}\n  {deciding.clause.id}: {deciding.clause.text}")


def overlap(text: str, rule: str) -> float:
    ours, theirs = (set(re.findall(r"\w{4,}|\d+", each.lower())) for each in (text, rule))
    return len(ours & theirs) / len(ours | theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--verbose", action="store_true", help="show which clause was taken as the deciding one")
    args = parser.parse_args()
    print_scores(args.data / "handbook")
    print_ranks(args.data / "handbook", args.verbose)


if __name__ == "__main__":
    main()
