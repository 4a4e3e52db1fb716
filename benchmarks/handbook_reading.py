"""Read every handbook in the data, compare the Vanguard editions, and time the longest PDF."""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Callable
from itertools import combinations
from pathlib import Path

import pypdfium2

from stopgo.handbook.editions import compare
from stopgo.parsers.handbooks import read_handbook
from stopgo.parsers.handbooks.clauses import Handbook

DATA = Path(__file__).resolve().parents[2] / "shared/data"
PATTERNS = ("handbook/cases/*/workspace/*SOP*", "handbook/editions/*", "tau/*/policy.md")
LONGEST = "handbook/editions/gear.pdf"
ROUNDS = 9


def show_handbooks(handbooks: dict[Path, Handbook], data: Path) -> None:
    print("| Handbook | Sections | Clauses | Items | Rows | Warnings |\n|---|---|---|---|---|---|")
    for path, handbook in handbooks.items():
        forms = Counter(clause.form for clause in handbook.clauses)
        sections = len({clause.sections for clause in handbook.clauses})
        cells = (path.relative_to(data), sections, forms.total(), forms["item"], forms["row"])
        print("|", " | ".join(map(str, cells)), "|", " ".join(handbook.warnings), "|")


def show_editions(editions: list[Handbook], verbose: bool) -> None:
    print("\n| Old | New | Reworded | Added, removed or renumbered |\n|---|---|---|---|")
    for old, new in combinations(editions, 2):
        changes = compare(old, new)
        reworded = sum(change.kind == "reworded" for change in changes)
        print(f"| {old.name} | {new.name} | {reworded} | {len(changes) - reworded} |")
        for change in changes if verbose else ():
            print(f"  {change.kind} {change.section or '(title page)'}: {change.difference}")


def bare_text(path: Path) -> list[str]:
    with pypdfium2.PdfDocument(path) as document:
        return [page.get_textpage().get_text_range() for page in document]


def seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def show_speed(path: Path) -> None:
    rounds = [(seconds(bare_text, path), seconds(read_handbook, path)) for _ in range(ROUNDS)]
    bare, ours = map(statistics.median, zip(*rounds, strict=True))
    ratios = sorted(ours / bare for bare, ours in rounds)
    print(f"\n{path.name}: {ours:.2f} s, bare pypdfium2 {bare:.2f} s (medians of {ROUNDS} interleaved rounds).")
    print(f"Ratio {statistics.median(ratios):.1f}, from {ratios[0]:.1f} to {ratios[-1]:.1f}. Target: at most 3.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, metavar="DIR", help="holds handbook/ and tau/")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each difference between editions")
    args = parser.parse_args()
    if not (args.data / LONGEST).is_file():
        parser.error(f"{args.data} has no {LONGEST}")
    handbooks = {path: read_handbook(path) for pattern in PATTERNS for path in sorted(args.data.glob(pattern))}
    show_handbooks(handbooks, args.data)
    show_editions([handbook for handbook in handbooks.values() if "vanguard" in handbook.name.lower()], args.verbose)
    show_speed(args.data / LONGEST)


if __name__ == "__main__":
    main()
