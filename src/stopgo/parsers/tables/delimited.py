"""CSV and TSV, as people and spreadsheets save them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import PurePath

from stopgo.core.errors import Unclear
from stopgo.parsers.memo import count_cells, remembered
from stopgo.parsers.tables.cells import MOST_CELLS, Cell, Grid, Sheet, folded, tidy
from stopgo.parsers.untrusted import at_most, quoted, text_of

_DELIMITERS = ",;\t|"
_DECLARED = re.compile(r'"?sep=([^\w\n"])"?[,;\t]*\n', re.IGNORECASE)
_MOST_FIELDS = 4 * MOST_CELLS
_SAMPLED_ROWS = 200


def read_delimited(data: bytes, name: str, key: Sequence[str]) -> Sheet:
    text = text_of(data, name)
    at_most(text.count("\n"), _MOST_FIELDS, "lines", name)
    if declared := _DECLARED.match(text):
        delimiter = declared[1]
        text = text[declared.end() :]
    else:
        delimiter = _delimiter(text, name, key)
    return _split(text, delimiter, name)


@remembered
def _split(text: str, delimiter: str, name: str) -> Sheet:
    at_most(text.count(delimiter), _MOST_FIELDS, "fields", name)
    grid: Grid = {}
    cells = 0
    for number, fields in enumerate(_records(text, delimiter, name), 1):
        if line := {column: Cell(field) for column, field in enumerate(fields, 1) if field}:
            grid[number] = line
            cells += len(line)
            at_most(cells, MOST_CELLS, "cells", name)
    count_cells(cells)
    return Sheet(PurePath(name).stem, grid)


def _records(text: str, delimiter: str, name: str) -> Iterator[list[str]]:
    """Splits the text into rows.

    The csv module either refuses a space after a closing quote, or accepts an open quote.
    """
    sign = re.escape(delimiter)
    field = re.compile(rf'(?: *+"((?:[^"]++|"")*+)" *+|(?! *+")([^{sign}\n]*+))({sign}|\n|\Z)')
    at = 0
    fields: list[str] = []
    while at < len(text) or fields:
        found = field.match(text, at)
        if not found:
            line = text.count("\n", 0, at) + 1
            raise Unclear(f"{quoted(name)} has a quote on line {line} that is not closed at the end of its field.")
        fields.append(tidy(found[2] if found[1] is None else found[1].replace('""', '"')))
        at = found.end()
        if found[3] != delimiter:
            yield fields
            fields = []


def _delimiter(text: str, name: str, key: Sequence[str]) -> str:
    """Picks the delimiter that makes the key a column, and then the one that gives most rows the same width."""
    usual = "\t" if name.lower().endswith(".tsv") else ","
    wanted = {folded(column) for column in key}
    scores = {}
    for delimiter in _DELIMITERS:
        sample: list[list[str]] = []
        with suppress(Unclear):
            sample.extend(islice(filter(any, _records(text[: 1 << 18], delimiter, name)), _SAMPLED_ROWS))
        widths = Counter(len(fields) for fields in sample if len(fields) > 1)
        header = next((fields for fields in sample if wanted and wanted <= set(map(folded, fields))), [])
        rows, width = max(((rows, width) for width, rows in widths.items()), default=(0, 0))
        # A stray semicolon in a file of one column is no delimiter.
        if len(header) > 1 or delimiter == usual or (not header and rows * 3 > len(sample)):
            scores[delimiter] = (min(len(header), 2), rows, width)
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and not (usual == "\t" and usual in best):
        raise Unclear(
            f"{quoted(name)} can be split at {best[0]!r} or at {best[1]!r}. Say which in a first line such as `sep=;`."
        )
    return usual if usual in best else best[0]
