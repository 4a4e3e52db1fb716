"""Files of runs: one JSON object a line, or one JSON document."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import tzinfo
from pathlib import Path
from typing import IO, Any

from stopgo.core import jsonio
from stopgo.core.errors import StopgoError
from stopgo.core.text import encoding_of, visible
from stopgo.hosts.replay.events import Event
from stopgo.hosts.replay.messages import BadRun, events_of

MAX_RUN_BYTES = 64 * 1024 * 1024
Progress = Callable[[float], None]
"""Told what share of the recording has been read."""


def events_in_file(path: Path, zone: tzinfo, progress: Progress, seen: Counter[str]) -> Iterator[Event]:
    """`seen` counts the names of runs, so that two runs with one id keep their histories apart."""
    line = 1
    try:
        with path.open("rb") as raw:
            size = path.stat().st_size if raw.seekable() else 0
            text = io.TextIOWrapper(raw, encoding_of(raw.peek(2)))
            for number, (line, run) in enumerate(_runs(text), 1):  # noqa: B007 - `line` names an error
                given = run.get("id") if isinstance(run, dict) else None
                name = visible(f"{path.stem}-{number}" if given in (None, "") else str(given))
                seen[name] += 1
                yield from list(events_of(run, name if seen[name] == 1 else f"{name}#{seen[name]}", zone))
                progress(raw.tell() / size if size else 0)
    except OSError as error:
        raise StopgoError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise StopgoError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except _BadLine as error:
        raise StopgoError(f"{path}:{error.args[0]}: {error.args[1]}. Give one run a line, as JSON.") from None
    except BadRun as error:
        raise StopgoError(f'{path}:{line}: {error}. A run is {{"id": ..., "messages": [...]}}.') from None


class _BadLine(Exception):
    pass


def _runs(text: IO[str]) -> Iterator[tuple[int, Any]]:
    values = _values(text)
    for line, value in values:
        items = value if isinstance(value, list) else [value]
        if items and isinstance(items[0], dict) and "role" in items[0]:
            # Bare messages: a list of them is one run, and so is a file with one on each line.
            yield (line, {"messages": value if isinstance(value, list) else [value, *(rest for _, rest in values)]})
        else:
            yield from ((line, item) for item in items)


def _values(text: IO[str]) -> Iterator[tuple[int, Any]]:
    first = True
    for number, line in enumerate(iter(lambda: text.readline(MAX_RUN_BYTES + 1), ""), 1):
        line = line.removeprefix("\ufeff")  # Files joined with `cat` keep their marks.
        if not line.strip():
            continue
        if first and line.rstrip().endswith(("{", "[", ",")):
            line += text.read(MAX_RUN_BYTES)  # An indented document.
        first = False
        if len(line) > MAX_RUN_BYTES:
            raise _BadLine(number, "this is over the limit of 64 MiB")
        try:
            value = jsonio.loads(line, max_depth=jsonio.MAX_DEPTH + 16)
        except jsonio.BadJson as error:
            raise _BadLine(number, str(error).replace("line 1, ", "")) from None
        yield number, value
