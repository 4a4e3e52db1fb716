"""Prints for all commands. Control codes and markup in what an agent or a server wrote are shown as text."""

import logging
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from stopgo.core import jsonio
from stopgo.core.text import visible

COLOURS = {"permit": "green", "deny": "red", "defer": "yellow"}


class _SafeFormatter(logging.Formatter):
    """Formats a log record with its control codes escaped."""

    def format(self, record: logging.LogRecord) -> str:
        return "stopgo: " + visible(super().format(record), keep="\n")


def start_logging() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    handler = logging.StreamHandler()
    handler.setFormatter(_SafeFormatter())
    logging.getLogger("stopgo").handlers = [handler]


def say(text: str = "") -> None:
    print(visible(text))


def complain(text: str) -> None:
    print("stopgo: " + visible(text, keep="\n"), file=sys.stderr)


def emit(fields: Any) -> None:
    print(jsonio.dumps_ascii(fields))


def report(as_json: bool, fields: Any, text: str) -> None:
    if as_json:
        emit(fields)
    else:
        say(text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table. Cells are never cut or wrapped, so that an id can be copied. Counts are aligned right."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.text import Text

    data = list(rows)
    right = [all(isinstance(row[column], int) for row in data) for column in range(len(headers))]
    lines = [
        list(headers),
        *([f"{cell:,}" if isinstance(cell, int) else visible(str(cell)) for cell in row] for row in data),
    ]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(headers))]
    console = Console()
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [gap + cell if to_right else cell + gap for cell, gap, to_right in zip(line, gaps, right, strict=True)]
        if not console.is_terminal:
            print("  ".join(cells).rstrip())
            continue
        text = Text("  ").join(Text(cell, COLOURS.get(cell.strip(), "") if number else "bold") for cell in cells)
        text.rstrip()
        console.print(text, soft_wrap=True)
