"""The labelled SQL statements."""

from pathlib import Path

DIALECTS = {"p": "postgres", "m": "mysql", "s": "sqlite"}


def statements():
    """The label, the dialect and the text of each."""
    for line in (Path(__file__).parent / "parsers/sql/statements.txt").read_text().splitlines():
        if not line.startswith("#"):
            label, letters, text = line.split(" ", 2)
            for letter in letters:
                yield label, DIALECTS[letter], text.replace("<LF>", "\n").replace("<CR>", "\r")
