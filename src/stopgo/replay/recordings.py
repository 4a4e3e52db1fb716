"""Merges recordings of any kind into one stream of events, in the order of time."""

import heapq
import math
import os
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from operator import itemgetter
from pathlib import Path

from stopgo.core.errors import StopgoError
from stopgo.ledger.state import FILE_NAME, URL_FILE, State, is_url
from stopgo.replay.events import Called, Event
from stopgo.replay.files import Progress, runs_in_file
from stopgo.replay.from_ledger import events_in_ledger, is_ledger
from stopgo.replay.gemini import PROJECT_ROOT
from stopgo.replay.names import RunNames

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_COMPRESSED = (".gz", ".zst", ".xz", ".bz2", ".zip")
_BESIDE_TRANSCRIPTS = ("*.meta.json", "sessions-index.json", "tool-results/*")
_READING_SHARE = 0.1
"""About the share of a replay that reading takes."""


def recording(name: str) -> Path | State:
    """A path, or the URL of a ledger."""
    if not is_url(name):
        return State.named(name) if (Path(name) / URL_FILE).is_file() else Path(name)
    state, own = State.named(name), State.named()
    if state.url and state.url.secrets:
        raise StopgoError(
            f"Other users can read a command line. Give {state}, with the password in STOPGO_STATE or ~/.pgpass."
        )
    return own if str(own) == str(state) else state


def read_events(names: Sequence[str], zone: tzinfo, progress: Progress = lambda share: None) -> Iterator[Event]:
    """The events of the recordings that a command line names."""
    return events_in([recording(name) for name in names], zone, progress)


def events_in(paths: Sequence[Path | State], zone: tzinfo, progress: Progress) -> Iterator[Event]:
    """Everything is read first, since a ceiling must count the earlier runs wherever they stand in the files."""
    files = [found for path in paths for found in _expand(path)]
    names = RunNames()
    streams: list[list[Event]] = []
    for done, path in enumerate(files):

        def advance(share: float, done: int = done) -> None:
            progress(_READING_SHARE * (done + share) / len(files))

        if isinstance(path, State) or is_ledger(path):
            streams.append(events_in_ledger(path, names))
        else:
            streams += runs_in_file(path, zone, advance, names)
    total = sum(map(len, streams))
    for done, (_, event) in enumerate(heapq.merge(*map(_timed, streams), key=itemgetter(0)), 1):
        yield event
        progress(_READING_SHARE + (1 - _READING_SHARE) * done / total)


def _timed(events: list[Event]) -> Iterator[tuple[float, Event]]:
    """Each event at the time of the latest call, so that a run or a ledger keeps its own order."""
    time = -math.inf
    for event in events:
        if isinstance(event, Called) and event.now:
            time = max(time, event.now.timestamp())
        yield time, event


def _expand(path: Path | State) -> Sequence[Path | State]:
    """A folder stands for the files of runs and the ledgers in it."""
    if isinstance(path, State) or not path.is_dir():
        return [path]
    if (path / FILE_NAME).is_file():  # A state folder's other files are not runs.
        return [path / FILE_NAME]
    found = []
    projects = {note.parent for note in path.rglob(PROJECT_ROOT)}
    for file in path.rglob("[!.]*"):
        if any(map(file.match, _BESIDE_TRANSCRIPTS)):
            continue
        if any(project in projects and not file.is_relative_to(project / "chats") for project in file.parents):
            continue  # Gemini keeps its logs and copies of files beside its sessions.
        if file.is_dir():
            if file.is_symlink() and not file.resolve().is_relative_to(path.resolve()):
                raise StopgoError(f"{file} links to another folder, which is not read. Name the folders one by one.")
            if not os.access(file, os.R_OK | os.X_OK):
                raise StopgoError(f"{file} cannot be read: Permission denied.")
        elif file.suffix.lower() in _SUFFIXES or file.name == FILE_NAME:
            found.append(file)
        elif file.suffix.lower() in _COMPRESSED and Path(file.stem).suffix.lower() in _SUFFIXES:
            raise StopgoError(f"{file} is compressed, and is not read. Unpack it, or move it out of the folder.")
    if not found:
        raise StopgoError(f"There is no run in {path}: it holds no {FILE_NAME} and no {', '.join(_SUFFIXES)} file.")
    return sorted(found)
