"""Finds and removes a PDF's running headers and footers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from stopgo.parsers.formats.pdf_pages import Page, Run

_MARGIN = 0.12
_PAGE_NUMBER = re.compile(r"(?i)page \d{1,4}(?: of \d{1,4})?|[-\u2013] ?\d{1,4} ?[-\u2013]")


def body_size(pages: list[Page]) -> float:
    sizes: Counter[float] = Counter()
    for run in (run for page in pages for run in page.runs):
        sizes[run.size] += len(run.text)
    return max(sizes, key=sizes.__getitem__, default=0)


def drop_running_text(pages: list[Page], body: float) -> list[Run]:
    """Removes and returns text that recurs at one height in a margin, and small print that recurs anywhere."""
    found: defaultdict[tuple[object, ...], list[Run]] = defaultdict(list)
    dropped: set[int] = set()
    for page in pages:
        margin = _MARGIN * (page.top - page.bottom)
        for run in page.runs:
            outside = not page.bottom + margin < run.y < page.top - margin
            if (outside or run.size < body) and _PAGE_NUMBER.fullmatch(run.text):
                dropped.add(id(run))
            if outside and run.size < 1.12 * body:
                for shape in _shapes(run):
                    found["margin", run.y // 3, shape].append(run)
            if run.size < 0.9 * body and len(run.text) > 8:
                found["anywhere", run.size, run.text].append(run)
    recurring = []
    for (where, *_), runs in found.items():
        fewest = max(2, min(len(pages) / 2, 4)) if where == "margin" else max(5, 0.6 * len(pages))
        if len(runs) >= fewest and len({run.page for run in runs}) >= fewest:
            if where == "anywhere":
                dropped.update(map(id, runs))
            else:
                recurring.append(runs)
    suspects = dropped | {id(run) for runs in recurring for run in runs}
    for runs in recurring:
        if 2 * sum(_apart(run, pages[run.page - 1], suspects) for run in runs) > len(runs):
            dropped.update(map(id, runs))
    running = [run for page in pages for run in page.runs if id(run) in dropped]
    for page in pages:
        page.runs = [run for run in page.runs if id(run) not in dropped]
    return running


def _shapes(run: Run) -> Iterator[object]:
    """The forms in which a run may recur: its exact text, and its text with one number read as a page number."""
    if len(run.text) > 2:
        yield run.text
    for number in re.finditer(r"(?<![\d.$])\d{1,4}(?!\.?\d)", run.text[:300]):
        yield run.text[: number.start()], int(number[0]) - run.page, run.text[number.end() :]


def _apart(run: Run, page: Page, suspects: set[int]) -> bool:
    """Whether a run is well apart from the page's own text.

    A table's repeated header may not be, and is dropped later.
    """
    inwards = 1 if 2 * run.y > page.top + page.bottom else -1
    return all(inwards * (run.y - other.y) > 1.4 * run.size for other in page.runs if id(other) not in suspects)
