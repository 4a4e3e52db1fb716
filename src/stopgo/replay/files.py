"""Reads files of runs: one JSON object a line, or one JSON document."""

import io
import json
import logging
from collections.abc import Callable, Iterator
from datetime import tzinfo
from pathlib import Path
from typing import IO, Any

from stopgo.core.errors import StopgoError
from stopgo.core.text import encoding_of
from stopgo.replay import codex, gemini, lenient
from stopgo.replay.events import Event
from stopgo.replay.fields import BadRun, identifier
from stopgo.replay.messages import events_of
from stopgo.replay.names import RunNames
from stopgo.replay.responses import is_item
from stopgo.replay.transcripts import events_of_transcript, is_entry, session_of

MAX_RUN_BYTES = 64 * 1024 * 1024
Progress = Callable[[float], None]
"""Is called with the share of the work that is done, from 0 to 1."""
log = logging.getLogger("stopgo")


def runs_in_file(path: Path, zone: tzinfo, progress: Progress, names: RunNames) -> Iterator[list[Event]]:
    """The events of each run."""
    line, number = 1, 0
    try:
        with path.open("rb") as raw:
            size = path.stat().st_size if raw.seekable() else 0
            text = io.TextIOWrapper(raw, encoding_of(raw.peek(2)))
            for number, (line, run) in enumerate(_runs(text, path), 1):  # noqa: B007 - `line` names an error
                if isinstance(run, _Transcript):
                    yield list(_events_of_host(run, path, zone, names))
                    continue
                given = identifier(run.get("id")) if isinstance(run, dict) else None
                yield list(events_of(run, names.take(given or f"{path.stem}-{number}"), zone))
                progress(raw.tell() / size if size else 0)
    except OSError as error:
        raise StopgoError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeError:
        raise StopgoError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except _BadLine as error:
        raise StopgoError(f"{path}:{error.args[0]}: {error.args[1]}. Give one run a line, as JSON.") from None
    except BadRun as error:
        raise StopgoError(f'{path}:{line}: run {number}: {error}. A run is {{"id": ..., "messages": [...]}}.') from None
    if not number:
        raise StopgoError(f"There is no run in {path}. Leave the file out, or record it again.")


class _Transcript(list[Any]):
    """The entries of one transcript of a coding host."""


class _BadLine(Exception):
    """A line that cannot be read. The arguments are its number and the reason."""


class _CutOff(_BadLine):
    """The last line cannot be read, and has no line end."""


def _runs(text: IO[str], path: Path) -> Iterator[tuple[int, Any]]:
    values = _values(text)
    for line, value in values:
        items = value if isinstance(value, list) else [value]
        if _host_of(value):
            yield line, _Transcript([value, *_entries(values, path)])
        elif items and _host_of(items[0]):
            yield line, _Transcript(items)
        elif items and _is_message(items[0]):
            # Bare messages: a list of them is one run, and so is a file with one on each line.
            yield (line, {"messages": value if isinstance(value, list) else [value, *(rest for _, rest in values)]})
        else:
            yield from ((line, item) for item in items)


def _entries(values: Iterator[tuple[int, Any]], path: Path) -> Iterator[Any]:
    """Skips a last line that is cut off, since the host may still be writing it."""
    try:
        yield from (value for _, value in values)
    except _CutOff as error:
        log.warning("%s:%d: the last line is cut off, as in a live session, and was left out.", path, error.args[0])
    except UnicodeDecodeError as error:
        if error.reason != "unexpected end of data":
            raise
        log.warning("%s: the last line is cut off, as in a live session, and was left out.", path)


def _host_of(first: Any) -> str | None:
    """The coding host whose transcript starts with this entry."""
    if codex.is_rollout_line(first):
        return "codex"
    if gemini.is_session_start(first):
        return "gemini"
    return "claude-code" if is_entry(first) else None


def _events_of_host(transcript: _Transcript, path: Path, zone: tzinfo, names: RunNames) -> Iterator[Event]:
    host = _host_of(transcript[0])
    if host == "codex":
        return codex.events_of_rollout(transcript, names.take(codex.session_of(transcript) or path.stem), zone)
    name = names.take(session_of(transcript) or path.stem)
    if host == "claude-code":
        return events_of_transcript(transcript, name, zone)
    if not (project := gemini.project_of(path)):
        log.warning("%s: no %s lies beside its folder, so the workspace is unknown.", path, gemini.PROJECT_ROOT)
    return gemini.events_of_session(transcript, name, zone, project)


def _is_message(item: Any) -> bool:
    if not isinstance(item, dict) or "messages" in item:
        return False
    return "role" in item or "call_id" in item or is_item(item)


def _values(text: IO[str]) -> Iterator[tuple[int, Any]]:
    first = True
    for number, line in enumerate(iter(lambda: text.readline(MAX_RUN_BYTES + 1), ""), 1):
        if first and line.rstrip().endswith(("{", "[", ",")):
            line += text.read(MAX_RUN_BYTES)  # An indented document.
        if len(line) > MAX_RUN_BYTES:
            raise _BadLine(number, "this is over the limit of 64 MiB")
        fault = _BadLine if line.endswith("\n") else _CutOff
        line = line.removeprefix("\ufeff").rstrip()  # Files joined with `cat` keep their byte order marks.
        if not line:
            continue
        first = False
        try:
            value = lenient.loads(line)
        except json.JSONDecodeError as error:
            raise fault(number + error.lineno - 1, f"invalid JSON at column {error.colno}: {error.msg}") from None
        except RecursionError:
            raise _BadLine(number, "the JSON is nested too deep") from None
        yield number, value
